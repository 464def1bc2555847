"""The centroid of a solid set of weights, with its Monte Carlo error."""

import logging
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from intentio._support.arrays import Floats, Mask, Matrix
from intentio.errors import ConvergenceError
from intentio.rewards.polytope.billiards import FACET, Region, analytic_centre, draw_from
from intentio.rewards.polytope.explanation import Explanation

_log = logging.getLogger("intentio")

_BATCHES = 20
_MOST_WEIGHTS_TO_LEAP = 12
_PROBES = 64
_MAX_OUTSIDE = 6  # probes, past which the polytope is cut further
_MAX_ROUNDS = 200


@dataclass(frozen=True, eq=False)
class Estimate:
    """`terms` has a row for each batch of draws, and their mean is the centroid."""

    terms: Floats
    points: Floats


def by_walking(
    found: Explanation, box: Matrix, bounds: Floats, draws: int, rng: np.random.Generator
) -> Estimate:
    """Walk in the set itself. Each change of policy costs the square of the number of states."""
    point = _inside_box(found.point, box, bounds)
    tables, effects, owners = [box], [sparse.csr_array((len(bounds), 0))], []
    taken: list[Mask] = []
    for oracle in found.oracles:
        problem = oracle.world.problem
        state = np.searchsorted(problem.live, problem.layout.state)
        own = sparse.eye_array(len(problem.live), format="csr")[state]
        tables.append(oracle.world.table)
        effects.append(problem.discount * problem.matrix[:, problem.live] - own)
        owners.append(np.where(oracle.allowed, state + sum(map(np.sum, taken)), FACET))
        taken.append(oracle.plan(point).taken)
    owner = np.concatenate([np.full(len(bounds), FACET), *owners])
    region = Region(
        sparse.csr_array(sparse.vstack(tables)),
        sparse.csr_array(sparse.block_diag(effects)),
        np.pad(bounds, (0, len(owner) - len(bounds))),
        owner,
        _corners(found, box, bounds),
    )
    choice = len(bounds) + np.flatnonzero(np.concatenate(taken))
    drawn = draw_from(region, point, choice, draws, rng)
    return Estimate(_batch_means(drawn.steadied), drawn.points)


def by_cutting(
    found: Explanation, box: Matrix, bounds: Floats, draws: int, rng: np.random.Generator
) -> Estimate:
    """Walk in a polytope round the set, and cut off the draws that the planner finds outside.

    The few that are still outside at the end are taken out of the mean, and add to its error.
    """
    point = _inside_box(found.point, box, bounds)
    cuts = _nearest_cuts(found, point, box, bounds)
    for done in range(_MAX_ROUNDS):
        _log.info("Sampling rewards: round %d, with %d cuts", done + 1, len(cuts))
        rows = sparse.csr_array(sparse.vstack([box, sparse.csr_array(cuts)]))
        region = Region.polytope(rows, np.pad(bounds, (0, len(cuts))))
        drawn = draw_from(region, point, np.empty(0, int), draws, rng)
        probes = drawn.points[np.linspace(0, draws - 1, _PROBES).astype(int)]
        inside: list[Floats] = []
        outside: list[Floats] = []
        for probe in probes:
            crossed = _crossed_cuts(found, probe)
            (outside if len(crossed) else inside).append(probe)
            cuts = np.vstack([cuts, crossed])
            if len(outside) > 2 * _MAX_OUTSIDE:
                break
        if len(outside) <= _MAX_OUTSIDE:
            terms = _batch_means(drawn.steadied)
            pull = np.zeros((_BATCHES, len(point)))
            pull[: len(outside)] = terms.mean(axis=0) - np.reshape(outside, (-1, len(point)))
            return Estimate(terms + pull * _BATCHES / len(inside), drawn.points)
        point = _within(cuts, [*inside, point])
        cuts = cuts[cuts @ point < 0]
    raise ConvergenceError(
        f"The feasible set was not enclosed after {len(cuts):,} cuts. Use fewer features, or "
        "more demonstrations."
    )


def standard_errors(terms: Floats, spread: Floats, draws: int) -> Floats:
    """Of the mean of the batches, allowing for the likeness of each to the next."""
    centred = terms - terms.mean(axis=0)
    squares = (centred**2).sum(axis=0)
    likeness = ((centred[1:] * centred[:-1]).sum(axis=0) / squares.clip(1e-300)).clip(0, 0.9)
    variance = squares / (len(terms) * (len(terms) - 1)) * (1 + likeness) / (1 - likeness)
    # A facet that is met once in so many draws may not have been met at all.
    return np.asarray(np.sqrt(variance + (2 * spread / draws) ** 2))


def _inside_box(point: Floats, box: Matrix, bounds: Floats) -> Floats:
    reach = np.asarray(box @ point)[bounds > 0] / bounds[bounds > 0]
    return point / (2 * float(reach.max()))


def _corners(found: Explanation, box: Matrix, bounds: Floats) -> tuple[Floats, Floats] | None:
    """A box to leap within, if the set may be in pieces and a leap may land in it."""
    if len(found.point) > _MOST_WEIGHTS_TO_LEAP or all(o.is_closed for o in found.oracles):
        return None
    rows = box.toarray()
    alone = (rows != 0) & ((rows != 0).sum(axis=1, keepdims=True) == 1)
    ends = bounds[:, None] / np.where(alone, rows, 1.0)
    low = np.where(alone & (rows < 0), ends, -np.inf).max(axis=0)
    return low, np.where(alone & (rows > 0), ends, np.inf).min(axis=0)


def _nearest_cuts(found: Explanation, point: Floats, box: Matrix, bounds: Floats) -> Floats:
    cuts = np.vstack([oracle.cuts(oracle.plan(point))[0] for oracle in found.oracles])
    cuts = cuts[cuts @ point < 0]
    rows = np.vstack([box.toarray(), cuts])
    step, basis = analytic_centre(rows, np.pad(bounds, (0, len(cuts))) - rows @ point)
    distance = -(cuts @ (point + step)) / np.linalg.norm(cuts @ basis, axis=1)
    _, first = np.unique(distance.astype(np.float32), return_index=True)
    return np.asarray(cuts[first[: 20 * len(point)]])


def _crossed_cuts(found: Explanation, probe: Floats) -> Floats:
    crossed = [np.empty((0, len(probe)))]
    for oracle in found.oracles:
        separation = oracle.plan(probe)
        if separation.loop is not None or (separation.advantage[~oracle.allowed] > 0).any():
            cuts, _ = oracle.cuts(separation)
            depth = cuts @ probe / np.linalg.norm(cuts, axis=1)
            crossed.append(cuts[np.argsort(-depth)[: min(len(probe), (depth > 0).sum())]])
    return np.vstack(crossed)


def _within(cuts: Floats, feasible: list[Floats]) -> Floats:
    """Where the set is not convex, a cut can take off feasible points too."""
    return min(feasible, key=lambda point: int((cuts @ point >= 0).sum()))


def _batch_means(values: Floats) -> Floats:
    return np.array([batch.mean(axis=0) for batch in np.array_split(values, _BATCHES)])
