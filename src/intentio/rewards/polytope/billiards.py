"""Uniform draws from a set of weights, by billiard trajectories and sweeps over the axes.

The set is bounded by flat facets, and by actions that must not become better than the expert's.
Along a line, the optimal policy changes one action at a time, and each change is a rank-one update
of its matrix of visits. So the exact distance to the boundary is found with no call to a planner.

A trajectory (Polyak and Gryazina's billiard walk) crosses thin and slanted sets. A sweep draws each
weight afresh from its own chord, which is quicker where the set is nearly a box. Both leave the
uniform distribution unchanged, on a set that is not convex too, as do leaps between its pieces.
"""

import logging
from copy import deepcopy
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import linalg, sparse
from threadpoolctl import threadpool_limits

from intentio._support.arrays import Floats, Ints, Matrix, csr_parts
from intentio._support.compiled import kernel, step
from intentio._support.workers import on_threads

_log = logging.getLogger("intentio")

FACET = -1
_ROUNDING = 1e-10  # A smaller share of the values is no difference between two actions.
_REFRESH = 8  # draws, after which the rank-one updates are replaced by a fresh inverse
_WORK_PER_CALL = 5e7
_TRIAL_LEAPS = 100
_MANY_STATES = 150

_Csr: TypeAlias = tuple[Ints, Ints, Floats]
_Fixed: TypeAlias = tuple[_Csr, _Csr, Ints]  # features, effects and owner of each row
_Moving: TypeAlias = tuple[Floats, Ints, Floats, Floats]  # visits, choice, gap and slope


@dataclass(frozen=True, eq=False)
class Region:
    """The weights `x` at which no facet has a positive gap, `features @ x + effects @ v - bounds`.

    Any other row is an action of the state `owner`, its gap is its advantage, and `v` holds the
    optimal values. A polytope has no states.
    """

    features: Matrix  # (rows, F)
    effects: Matrix  # (rows, S)
    bounds: Floats
    owner: Ints
    corners: tuple[Floats, Floats] | None = None  # of a box round it, if it may be in pieces

    @classmethod
    def polytope(cls, rows: Matrix, bounds: Floats) -> "Region":
        return cls(rows, sparse.csr_array((len(bounds), 0)), bounds, np.full(len(bounds), FACET))


@dataclass(frozen=True, eq=False)
class Draws:
    points: Floats  # (draws, F)
    steadied: Floats  # (draws, F), with the same expectation and less noise


def draw_from(
    region: Region, point: Floats, choice: Ints, count: int, rng: np.random.Generator
) -> Draws:
    """In a large world, from two walks on two threads, each with a warm-up of half the length."""
    if len(choice) <= _MANY_STATES:
        return BilliardWalk(region, point, choice, rng).run(count)
    walks = [BilliardWalk(region, point, choice, own) for own in rng.spawn(2)]
    try:
        with threadpool_limits(1):  # BLAS's idle threads would spin against the walks.
            drawn = list(on_threads(lambda walk: walk.run(-(-count // 2)), walks))
    finally:
        for walk in walks:
            walk.is_wanted = False
    return Draws(np.vstack([x.points for x in drawn]), np.vstack([x.steadied for x in drawn]))


class BilliardWalk:
    """`point` is inside the region, and `choice` holds the optimal row of each state there."""

    is_wanted = True  # After Ctrl-C, a walk on another thread must end by itself.
    _choice: Ints
    _moving: _Moving
    _near: float  # A gap within this of zero is closed.

    def __init__(
        self, region: Region, point: Floats, choice: Ints, rng: np.random.Generator
    ) -> None:
        self._region, self._rng = region, rng
        self._fixed = (
            csr_parts(region.features),
            csr_parts(region.effects),
            region.owner.astype(np.int64),
        )
        self._point, self._choice = point.copy(), choice.astype(np.int64)
        self._refresh()
        size = len(point)
        cost = 1e3 + len(choice) ** 2 + size**2 + region.features.nnz + region.effects.nnz
        # The bounces and changes of policy that a trajectory should have.
        self._events = min(10 + size + max(size, len(choice)) // 2, int(_WORK_PER_CALL / cost) + 50)
        self._axes_per_call = max(1, int(_WORK_PER_CALL / cost))
        self._length, self._leaps, self._metric = 1.0, False, np.eye(size)

    def run(self, count: int) -> Draws:
        """Warm up, for a fifth as long, and then draw."""
        self._leaps = sum(self._leap() for _ in range(_TRIAL_LEAPS)) > 0
        for stage in range(2):
            self._round(move=stage == 0)
            warm, _ = self._draw(max(count // 10, 10), tune=True)
        if len(warm) >= 10 * len(self._point):
            spread = np.linalg.qr(warm - warm.mean(axis=0)).R.T / np.sqrt(len(warm))
            self._set_basis(np.hstack([spread, 0.1 * self._basis]))
            self._draw(20, tune=True)
        points, luck = self._draw(count, tune=False)
        # Each weight's first proposal has a known mean, so its luck can be taken out. That is done
        # only for weights that are nearly free: it could push the others out of a thin set.
        centred, squares = points - points.mean(axis=0), (luck**2).sum(axis=0).clip(1e-300)
        pull = (centred * luck).sum(axis=0) / squares
        is_free = pull**2 * squares > (centred**2).sum(axis=0) / 4
        return Draws(points, points - luck * pull * is_free)

    def _draw(self, count: int, tune: bool) -> tuple[Floats, Floats]:
        size = len(self._point)
        points, luck = np.empty((2, count, size))
        for draw in range(count):
            if draw % _REFRESH == 0 and len(self._choice):
                _log.info("Sampling rewards: draw %d of %d", draw, count)
                self._refresh()
            if self._leaps:
                self._leap()
            self._bounce(tune)
            shares = self._rng.random((size, 3))
            for first in range(0, size, self._axes_per_call):
                if not self.is_wanted:
                    raise KeyboardInterrupt
                end = min(first + self._axes_per_call, size)
                _sweep(
                    self._fixed, self._moving, self._near,
                    self._point, luck[draw], shares, first, end,
                )  # fmt: skip
            points[draw] = self._point
        return points, luck

    def _bounce(self, tune: bool) -> None:
        normal = self._rng.standard_normal(self._basis.shape[1])
        velocity = self._basis @ normal / np.sqrt(len(self._point))
        before = self._point.copy(), self._choice.copy()
        left = length = self._length * self._rng.uniform(0.5, 1.5)
        events = 0
        while left > 0 and events < (2 if tune else 10) * self._events:
            left, more = _fly(
                self._fixed, self._moving, self._near,
                self._point, velocity, self._metric, left, self._events,
            )  # fmt: skip
            events += more
        if tune:
            wanted = (length - left) * self._events / (events + 1)
            self._length *= np.sqrt(np.clip(wanted / self._length, 0.1, 100))
        elif left > 0:  # Stopping early would favour corners. Going back favours nothing.
            self._point, self._choice = before
            self._refresh()

    def _leap(self) -> bool:
        """Propose any point of the box, through the facets, so as to reach the other pieces."""
        if self._region.corners is None:
            return False
        before, cuts = (self._point, self._moving, self._near), self._region.owner == FACET
        visits, choice, gap, slope = deepcopy(self._moving)
        gap[cuts] = -np.inf
        self._point, self._choice = self._point.copy(), choice
        way = self._rng.uniform(*self._region.corners) - self._point
        moving = visits, choice, gap, slope
        left, _ = _fly(self._fixed, moving, self._near, self._point, way, self._metric, 1.0, 1)
        if left == 0:
            self._refresh()
            if (self._moving[2][cuts] <= self._near).all():
                return True
        self._point, self._moving, self._near = before
        self._choice = self._moving[1]
        return False

    def _refresh(self) -> None:
        region, choice = self._region, self._choice
        paid = np.asarray(region.features @ self._point)
        visits = np.ascontiguousarray(np.linalg.inv(-region.effects[choice].toarray().T), float)
        values = paid[choice] @ visits
        gap = paid + region.effects @ values - region.bounds
        self._near = 10 * _ROUNDING * float(np.abs(values).max(initial=0.0))
        self._moving = visits, choice, gap, np.zeros(len(gap))

    def _round(self, move: bool) -> None:
        """Measure distance by the facets of the present policy, so that a thin set looks round."""
        region, cuts = self._region, np.flatnonzero(self._region.owner == FACET)
        ahead = np.asarray(self._moving[0].T @ region.features[self._choice])
        rows = region.features[cuts].toarray() + region.effects[cuts] @ ahead
        room = -self._moving[2][cuts]
        # An action that is tied with the expert's under every reward bounds nothing.
        real = np.abs(rows).max(axis=1) > _ROUNDING * np.abs(ahead).max(initial=0.0)
        real = (real | (np.diff(region.effects.indptr)[cuts] == 0)) & (room > 0)
        step, basis = analytic_centre(rows[real], room[real])
        self._set_basis(basis)
        if move:
            _fly(self._fixed, self._moving, self._near, self._point, step, self._metric, 1.0, 1)

    def _set_basis(self, basis: Floats) -> None:
        self._basis, self._metric = basis, basis @ basis.T


def analytic_centre(rows: Floats, room: Floats) -> tuple[Floats, Floats]:
    """The `x` that maximises `Σ log(room - rows @ x)`, roughly, and axes of an ellipsoid there."""
    centre = np.zeros(rows.shape[1])
    lengths = 1.5 ** np.arange(-30.0, 1)
    for _ in range(100):
        scaled = rows / (room - rows @ centre)[:, None]
        curvature = scaled.T @ scaled
        curvature[np.diag_indices(len(centre))] *= 1 + 1e-13
        factor = np.linalg.cholesky(curvature).T
        step = -linalg.cho_solve((factor, False), scaled.sum(axis=0))
        used = scaled @ step
        if used @ used < 0.25:
            break
        tried = 0.95 * lengths / used.max()
        centre += step * tried[np.log1p(-np.outer(tried, used)).sum(axis=1).argmax()]
    return centre, linalg.solve_triangular(factor, np.eye(len(centre)))


@step
def _times(matrix: _Csr, row: int, vector: Floats) -> float:
    indptr, indices, data = matrix
    total = 0.0
    for entry in range(indptr[row], indptr[row + 1]):
        total += data[entry] * vector[indices[entry]]
    return total


@kernel
def _aim(fixed: _Fixed, moving: _Moving, direction: Floats) -> float:
    """Set each gap's slope along a direction. Returns the size of the terms in a slope."""
    features, effects, _ = fixed
    visits, choice, _, slope = moving
    for row in range(len(slope)):
        slope[row] = _times(features, row, direction)
    values = np.zeros(len(choice))
    for state in range(len(choice)):
        paid, column = slope[choice[state]], visits[state]
        if paid != 0:
            for other in range(len(values)):
                values[other] += paid * column[other]
    size = 0.0
    for value in values:
        size = max(size, abs(value))
    for row in range(len(slope)):
        slope[row] += _times(effects, row, values)
    return size


@kernel
def _advance(
    fixed: _Fixed, moving: _Moving, near: float, size: float, limit: float
) -> tuple[float, int, float, int]:
    """Go to the limit or a facet. Returns the distance, the facet or -1, `size` and events."""
    _, effects, owner = fixed
    visits, choice, gap, slope = moving
    gone, facet, events = 0.0, -1, 0
    while events < 100 + 10 * len(gap):
        events += 1
        to_facet, to_switch, facet, switch = limit - gone, np.inf, -1, -1
        horizon = to_facet
        for row in range(len(gap)):
            if gap[row] + horizon * slope[row] < -near:
                continue
            rate, room = slope[row], max(-gap[row], 0.0)
            if rate > _ROUNDING * size or (rate > 0 and effects[0][row] == effects[0][row + 1]):
                if owner[row] == FACET:
                    if room < to_facet * rate:
                        to_facet, facet = room / rate, row
                elif room < to_switch * rate:
                    to_switch, switch = room / rate, row
                horizon = min(to_facet, to_switch)
        step = min(to_facet, to_switch)
        gone += step
        for row in range(len(gap)):
            gap[row] += step * slope[row]
        # A facet that is met along with a switch may be gone after it, so the switch goes first.
        if switch < 0 or (to_switch > to_facet and (facet < 0 or gap[switch] < -near)):
            break
        state, facet = owner[switch], switch
        column = visits[state].copy()  # A view might overlap each row, and so not vectorise.
        leaves = -_times(effects, switch, column)
        if leaves < _ROUNDING:  # At discount 1, a loop that would pay for ever.
            break
        ahead, rate = gap[switch], slope[switch]
        for other in range(len(choice)):
            visits[state, other] = column[other] = column[other] / leaves
        size = max(size, rate * column[state])
        for other in range(len(choice)):
            share = 0.0
            for entry in range(effects[0][switch], effects[0][switch + 1]):
                share += effects[2][entry] * visits[other, effects[1][entry]]
            if other != state and abs(share) > 1e-15:
                for source in range(len(choice)):
                    visits[other, source] += share * column[source]
        for row in range(len(gap)):
            effect = _times(effects, row, column)
            gap[row] += ahead * effect
            slope[row] += rate * effect
        choice[state] = switch
    return gone, facet, size, events


@kernel
def _sweep(
    fixed: _Fixed,
    moving: _Moving,
    near: float,
    point: Floats,
    luck: Floats,
    shares: Floats,
    first: int,
    end: int,
) -> None:
    """Propose within the flat facets. If a facet is met on the way, propose again short of it."""
    _, _, gap, slope = moving
    starts, direction = fixed[1][0], np.zeros(len(point))
    for axis in range(first, end):
        direction[axis] = 1.0
        size = _aim(fixed, moving, direction)
        direction[axis], low, high = 0.0, -np.inf, np.inf
        for row in range(len(gap)):
            if starts[row] == starts[row + 1] and slope[row] != 0:
                reach = max(-gap[row], 0.0) / slope[row]
                low, high = (low, min(high, reach)) if slope[row] > 0 else (max(low, reach), high)
        luck[axis] = (shares[axis, 0] - 0.5) * (high - low)
        here, sign = 0.0, 1.0
        for share in shares[axis]:
            way = low + share * (high - low) - here
            if way * sign < 0:
                sign = -sign
                for row in range(len(slope)):
                    slope[row] = -slope[row]
            gone, facet, size, _ = _advance(fixed, moving, near, size, abs(way))
            here += sign * gone
            if facet < 0:
                break
            low, high = (low, here) if sign > 0 else (here, high)
        point[axis] += here


@kernel
def _fly(
    fixed: _Fixed,
    moving: _Moving,
    near: float,
    point: Floats,
    velocity: Floats,
    metric: Floats,
    left: float,
    most: int,
) -> tuple[float, int]:
    """Fly for the time `left`, or for `most` events. Returns the time left, and the events."""
    (indptr, indices, data), effects, _ = fixed
    visits, choice, _, _ = moving
    events = 0
    while events < most:
        gone, facet, _, more = _advance(fixed, moving, near, _aim(fixed, moving, velocity), left)
        events += more
        for axis in range(len(point)):
            point[axis] += gone * velocity[axis]
        left -= gone
        if facet < 0:
            return 0.0, events
        normal, image = np.zeros(len(point)), np.zeros(len(point))
        for state in range(-1, len(choice)):
            row = facet if state < 0 else choice[state]
            share = 1.0 if state < 0 else _times(effects, facet, visits[state])
            for entry in range(indptr[row], indptr[row + 1]):
                normal[indices[entry]] += share * data[entry]
        speed = length = 0.0
        for axis in range(len(point)):
            part, column = normal[axis], metric[axis]
            if part != 0:
                speed += part * velocity[axis]
                for other in range(len(point)):
                    image[other] += part * column[other]
        for axis in range(len(point)):
            length += normal[axis] * image[axis]
        if length > 0:
            for axis in range(len(point)):
                velocity[axis] -= 2 * speed / length * image[axis]
    return left, events
