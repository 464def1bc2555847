"""The likelihood of a log as a function of the weights, and where to start on it."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from intentio._support.arrays import Floats, Ints, Table, dense
from intentio.errors import ConvergenceError, DivergenceError, InputError
from intentio.fitting.objective import Derivatives, SolvedObjective, Wording
from intentio.fitting.starting import costly_weights, feature_scales, trying_initial
from intentio.model import MDP, Problem
from intentio.model.features import Features
from intentio.rewards.likelihood.decisions import Decisions
from intentio.rewards.likelihood.soft_expert import FEW_CELLS, SoftExpert, SoftPolicy


class Likelihood(SolvedObjective[SoftPolicy]):
    """The negative log-likelihood, plus `l2 / 2` times the squared weights."""

    def __init__(self, decisions: Decisions, features: Features, l2: float, mdp: MDP) -> None:
        self.decisions, self.features, self.l2 = decisions, features, l2
        self.expert = expert = SoftExpert.of(mdp, decisions)
        self.table = features.table if expert.pairs.all() else features.table[expert.pairs]
        self.names, self.total = features.names, float(expert.counts.sum())
        level = "the same expected total whichever action is taken"
        one_sided = "no logged decision goes the other way"
        self.wording = Wording("decision", "episode", level, one_sided, features.noun)

    @property
    def count(self) -> int:  # type: ignore[override]
        if self.decisions.log is None:
            raise InputError("Clustered errors need a log, and the expert is a policy.")
        return self.decisions.log.episodes

    def fingerprint(self, l2: Floats) -> tuple[dict[str, Any], dict[str, list[Any]]]:
        world = Problem.of(self.features.mdp)
        return {"discount": float(world.discount), "horizon": self.decisions.horizon}, {
            "dynamics": [world.layout.offsets, world.matrix],
            "features": [self.features.table],
            "decisions": [self.decisions.counts],
        }

    def independent_scores(self, scores: Floats, clusters: Ints | None) -> Floats:
        """`scores` has a row for each cell with a count."""
        counts, log = self.decisions.counts.ravel(), self.decisions.log
        cells = np.flatnonzero(counts)
        if clusters is None or log is None:
            return scores * np.sqrt(counts[cells, None])
        return log.totals(cells, scores, clusters)

    def reward(self, weights: Floats) -> Floats:
        return np.asarray(self.table @ weights)

    def at(self, weights: Floats, near: SoftPolicy | None = None) -> SoftPolicy:
        return self.expert.solve(self.reward(weights), near)

    def gradient(self, weights: Floats, policy: SoftPolicy) -> Floats:
        return np.asarray(policy.slope() @ self.table + self.l2 * weights)

    def hessian_times(self, direction: Floats, policy: SoftPolicy) -> Floats:
        amounts = policy.curvature_weights.copy()
        for step, pairs, advantages in policy.advantages(self.reward(direction)[:, None]):
            amounts[step, pairs] *= advantages[:, 0]
        return np.asarray(policy.pulled_back(amounts) @ self.table + self.l2 * direction)

    def derivatives(self, weights: Floats, policy: SoftPolicy, *, exact: bool) -> Derivatives:
        gradient, scores = self.l2 * weights, {(-1, 0): np.empty((0, len(weights)))}
        hessian, information, spread = np.repeat(self.l2 * np.eye(len(weights))[None], 3, axis=0)
        for step, pairs, advantages in policy.advantages(self._columns):
            among = slice(*self._logged[step][0].searchsorted([pairs.start, pairs.stop]))
            offered, visits, counts = (x[among] for x in self._logged[step])
            seen = advantages.take(offered - pairs.start, axis=0)
            expected = visits * policy.probabilities[step][offered]
            information += (scaled := seen * np.sqrt(expected)[:, None]).T @ scaled
            spread += seen.T @ seen
            gradient += (expected - counts) @ seen  # The first term is 0, and cancels rounding.
            if exact:
                hessian += (advantages.T * policy.curvature_weights[step, pairs]) @ advantages
                scores[step, pairs.start] = seen[counts > 0]
        stacked = np.concatenate([scores[key] for key in sorted(scores)])
        return Derivatives(
            gradient, hessian if exact else information, information, spread, stacked
        )

    def resolution(self) -> tuple[int, Floats]:
        rows = sum(len(offered) for offered, _, _ in self._logged)
        discount = self.expert.problem.discount
        share = 1e-9 + (1e-14 / (1 - discount) if discount < 1 else 0.0)
        return rows, rows * (share * dense(abs(self._columns).max(axis=0)).ravel()) ** 2

    @cached_property
    def _columns(self) -> Table:
        """A small table is quicker dense."""
        return self.table if np.prod(self.table.shape) > FEW_CELLS else self.table.toarray()

    @cached_property
    def _logged(self) -> list[tuple[Ints, Floats, Floats]]:
        """For each step, the pairs of the logged states, their states' counts, and their own."""
        layout = self.expert.problem.layout
        found: list[tuple[Ints, Floats, Floats]] = []
        for counts in self.expert.counts:
            visits = layout.per_state(counts)[layout.state]
            offered = np.flatnonzero(visits)
            found.append((offered, visits[offered], counts[offered]))
        return found


def first_point(target: Likelihood, initial: Floats | None) -> tuple[Floats, SoftPolicy]:
    """Zeros, unless the entropy bonus then keeps episodes from ending: then steps get a cost."""
    if initial is not None:
        with trying_initial():
            return initial, target.at(initial)
    problem, found, reason = target.expert.problem, None, ""
    try:
        found = (zeros := np.zeros(len(target.names))), target.at(zeros)
    except DivergenceError as error:
        reason = str(error)
    else:
        guessing = target.total * np.log(np.diff(problem.layout.offsets).max())
        if found[1].loss <= 2 * guessing or not problem.can_stop:
            return found
    for costs in _step_costs(target):
        with suppress(DivergenceError, ConvergenceError):
            policy = target.at(-costs)
            return found if found and found[1].loss < policy.loss else (-costs, policy)
    if found is None:
        raise DivergenceError(
            "No weights were found at which the expert's episodes end. Add a feature that is 1 on "
            f"every step, or give initial weights. With all weights at 0: {reason}"
        )
    return found


def _step_costs(target: Likelihood) -> Iterator[Floats]:
    """Ever larger weights that make a cost of each step which could be repeated for ever."""
    problem, count = target.expert.problem, target.table.shape[1]
    repeatable = target.table[~problem.may_enter(problem.stops)]
    if target.features.source == "states":
        yield from (np.full(count, 2.0**doubling) for doubling in range(1, 6))
    elif repeatable.nnz:
        yield from costly_weights(repeatable, feature_scales(repeatable))
