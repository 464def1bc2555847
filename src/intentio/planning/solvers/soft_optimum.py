"""Newton's method on the soft Bellman equation, `v = τ log Σ_a exp((r + γ P v) / τ)`.

Fitting and pricing both solve one world for many nearby rewards, so a solve starts from another.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from intentio._support.arrays import Floats, Ints
from intentio._support.compiled import loop
from intentio.errors import ConvergenceError
from intentio.model import Problem
from intentio.planning import graph
from intentio.planning.linear.chain import EPSILON, Chain, SolverHint
from intentio.planning.linear.small_chain import FEW_STATES, SmallChain
from intentio.planning.solvers.responses import Occupancy, best_loop, pays_for_ever
from intentio.planning.solvers.sweeping import best_solver

_MAX_ITERATIONS = 500
_RARE = 1e-8  # A loop whose exits are all rarer than this is examined before it is evaluated.
_ROUGH = 0.1  # A residual above this many temperatures means that the policy has far to move.


@dataclass(frozen=True, eq=False)
class SoftOptimum:
    solver: "SoftSolver"
    reward: Floats
    values: Floats
    slack: Floats  # (S,), the most by which one more backup could raise the values
    probabilities: Floats
    log_probabilities: Floats

    @cached_property
    def chain(self) -> Chain | SmallChain:
        return self.solver.chain(self.probabilities)


class SoftSolver:
    """With `policy_only`, the reward and values may be shifted, and are solved to fewer digits."""

    def __init__(
        self,
        problem: Problem,
        temperature: float = 1.0,
        *,
        policy_only: bool = False,
        precision: float = 0.0,
    ) -> None:
        self._problem, self._temperature, self._hint = (
            problem,
            temperature,
            SolverHint(precision=precision),
        )
        self._settled = temperature * max(1e-11 if policy_only else 2e-14, precision)
        # Where nothing stops, a common part of the values changes no choice and only costs digits.
        self._recentres = policy_only and not problem.can_stop
        few = len(problem.start) <= FEW_STATES
        self._ways_out: Ints | None = None  # pairs by which every state is known to stop
        self._small = policy_only and few and problem.discount <= 1 - 1e-7

    def chain(self, probabilities: Floats) -> Chain | SmallChain:
        if self._small:
            return SmallChain(self._problem, probabilities)
        return Chain(self._problem.moves(probabilities), self._problem.discount, self._hint)

    def solve(self, reward: Floats, near: SoftOptimum | None = None) -> SoftOptimum:
        if isinstance(found := self.optimum_or_loop(reward, near), Occupancy):
            raise pays_for_ever(self._problem, found, self._temperature)
        return found

    def optimum_or_loop(self, reward: Floats, near: SoftOptimum | None) -> SoftOptimum | Occupancy:
        """At discount 1, a loop may pay for ever."""
        problem, temperature, reward = self._problem, self._temperature, reward.copy()
        if isinstance(values := self._first_values(reward, near), Occupancy):
            return values
        probabilities, logs = np.empty((2, len(reward)))
        error, noise = np.zeros((2, len(values)))
        world = *problem.rows, problem.discount, temperature, reward, values
        for iteration in range(_MAX_ITERATIONS):
            if self._recentres:
                level = values[problem.live[0]]
                values[problem.live] -= level
                reward -= (1 - problem.discount) * level
            size, excess = _back_up(*world, probabilities, logs, error, noise, 2.0 + iteration)
            if loop := self._paying_loop(reward, probabilities):
                return loop
            if excess <= self._settled:
                slack = np.maximum(error, 0) + noise + 1e-14 * temperature
                return SoftOptimum(self, reward, values, slack, probabilities, logs)
            # At discount 1, only exact steps are sure to keep the policy ending.
            residual = min(size / temperature, 1e-3) * size / 100 if problem.discount < 1 else 0.0
            if self._hint.factorise and problem.discount < 1 and size > _ROUGH * temperature:
                # On a grid, Newton's steps carry news of a better region only a few states each.
                # So plain sweeps come first, for about the price of a factorisation.
                for _ in range(1 + int(len(values) ** 0.5) // 10):
                    values += error
                    _back_up(*world, probabilities, logs, error, noise, 0.0)
            values += self.chain(probabilities).values(error, residual=residual)
        raise ConvergenceError(
            f"The soft values did not settle in {_MAX_ITERATIONS} iterations. "
            "Try a lower discount or, in a plan, a higher temperature."
        )

    def _first_values(self, reward: Floats, near: SoftOptimum | None) -> Floats | Occupancy:
        problem, layout = self._problem, self._problem.layout
        if near is not None:
            change = layout.per_state(near.probabilities * (reward - near.reward))
            return near.values + near.chain.values(change)
        if problem.discount < 1 and (self._small or not reward.any()):
            return np.zeros(len(problem.start))
        # The hard optimum ends, and crosses long corridors quickly.
        hard = best_solver(problem).respond(reward, 0.0, 1e-3)
        if hard.flow.is_loop:
            return hard.flow
        chain = Chain(problem.moves(hard.probabilities), problem.discount, self._hint)
        return chain.values(layout.per_state(hard.probabilities * reward), hard.values)

    def _paying_loop(self, reward: Floats, probabilities: Floats) -> Occupancy | None:
        """At discount 1, one that loses nothing. Ever rarer exits would earn unlimited entropy."""
        problem, layout, temperature = self._problem.usual, self._problem.layout, self._temperature
        if problem.discount < 1:
            return None
        if self._ways_out is not None and (probabilities[self._ways_out] > _RARE).all():
            return None
        usual = np.where(probabilities > _RARE, probabilities, 0.0)
        usual /= layout.per_state(usual)[layout.state]
        classes = graph.closed_classes(problem.moves(usual))
        if classes.max() < 0:
            self._ways_out = np.flatnonzero(usual)
            return None
        bonus = -temperature * np.log(np.where(usual > 0, usual, 1.0))
        pairs, shares, _ = best_loop(problem, usual, classes, reward + bonus)
        loop = Occupancy(pairs, shares, float(shares @ bonus[pairs]), is_loop=True)
        return loop if loop.total(reward) + loop.bonus >= -1e-13 * temperature else None


@loop
def _back_up(
    offsets: Ints,
    indptr: Ints,
    indices: Ints,
    data: Floats,
    discount: float,
    temperature: float,
    reward: Floats,
    values: Floats,
    probabilities: Floats,
    logs: Floats,
    error: Floats,
    noise: Floats,
    patience: float,
) -> tuple[float, float]:
    """Fills in the softmax policy, and each state's residual and rounding error.

    Returns the largest residual, and the most by which one passes `patience` times its rounding.
    """
    largest = excess = floor = 0.0
    for state in range(len(values)):
        floor = max(floor, 1e-3 * abs(values[state]))
    for state in range(len(values)):
        first, end = offsets[state], offsets[state + 1]
        best, total, terms = -np.inf, 0.0, 0.0
        for pair in range(first, end):
            ahead = size = 0.0
            for entry in range(indptr[pair], indptr[pair + 1]):
                term = data[entry] * values[indices[entry]]
                ahead, size = ahead + term, size + abs(term)
            logs[pair], probabilities[pair] = reward[pair] + discount * ahead, size
            best = max(best, logs[pair])
        for pair in range(first, end):
            logs[pair], size = (logs[pair] - best) / temperature, probabilities[pair]
            # Below this a probability changes nothing, and products of it are subnormal.
            probabilities[pair] = np.exp(logs[pair]) if logs[pair] > -230 else 0.0
            total += probabilities[pair]
            terms += probabilities[pair] * (size + abs(reward[pair]))
        if end > first:
            spread = np.log(total)
            for pair in range(first, end):
                probabilities[pair], logs[pair] = probabilities[pair] / total, logs[pair] - spread
            error[state] = best + temperature * spread - values[state]
            noise[state] = EPSILON * (8 * (terms / total + abs(values[state])) + floor)
            largest = max(largest, abs(error[state]))
            excess = max(excess, abs(error[state]) - patience * noise[state])
    return largest, excess
