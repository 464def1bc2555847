"""The likelihood of decisions under a soft-optimal expert, and its derivatives in the reward.

With `log π = r + γ P v - v` and `n` the counts, the log-likelihood is `n · r + b · v`, where
`b = γ Pᵀ n - N` and `N` counts the states. Changing the reward by `f` changes `log π` by the
advantage of `f` under `π`. Passing `b` forwards through the policy gives weights `μ`, with which
the gradient is `n + μ π`, and the second derivative is the `μ π`-weighted product of advantages.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import repeat

import numpy as np
from scipy import sparse

from intentio._support.arrays import Floats, Ints, Matrix, Table, dense
from intentio._support.compiled import kernel
from intentio.errors import InputError
from intentio.model import MDP, Problem, layout_of
from intentio.planning import SoftOptimum, SoftSolver, backwards, reachable, surely_ending
from intentio.rewards.likelihood.decisions import Decisions

FEW_CELLS = 2**22  # pairs × weights, that are made dense at once


class SoftExpert(ABC):
    """Holds only the world's `pairs` that bear on the decisions. Arrays have a row per step."""

    def __init__(self, mdp: MDP, decisions: Decisions) -> None:
        self.problem, self.counts = Problem.of(mdp), decisions.counts
        self.pairs = np.ones(len(layout_of(mdp)), bool)

    @staticmethod
    def of(mdp: MDP, decisions: Decisions) -> "SoftExpert":
        return (EndlessExpert if decisions.horizon is None else _Timed)(mdp, decisions)

    @abstractmethod
    def solve(self, reward: Floats, near: "SoftPolicy | None" = None) -> "SoftPolicy":
        """`near` is a result for a similar reward, to start from."""

    @cached_property
    def onwards(self) -> "sparse.csc_array[np.float64]":
        return self.problem.matrix.T

    def mean(self, probabilities: Floats, table: Table) -> Floats:
        """Each state's average of the rows of `(pairs, columns)`."""
        self._averaging.data = probabilities
        return dense(self._averaging @ table)

    @cached_property
    def _averaging(self) -> Matrix:
        layout = self.problem.layout
        entries = np.ones(len(layout)), np.arange(len(layout), dtype=np.int32), layout.offsets
        return sparse.csr_array(entries, shape=self.problem.matrix.shape[::-1])


class SoftPolicy(ABC):
    """What the expert does at one reward. `loss` is the negative log-likelihood."""

    expert: SoftExpert
    probabilities: Floats
    loss: float

    @property
    def log_probabilities(self) -> Floats:
        return np.asarray(np.log(self.probabilities.clip(1e-300)))

    @abstractmethod
    def advantages(self, table: Table) -> Iterator[tuple[int, slice, Floats]]:
        """A step, some pairs, and how their `log π` moves with each column of the reward table."""

    @abstractmethod
    def passed_on(self, amounts: Floats) -> Floats:
        """`μ π`, when `amounts` stand for the counts."""

    @cached_property
    def curvature_weights(self) -> Floats:
        """`-μ π`. If the counts followed the policy exactly, this would be the counts."""
        return -self.passed_on(self.expert.counts)

    def slope(self) -> Floats:
        """The gradient of the loss in the reward."""
        return np.asarray((self.curvature_weights - self.expert.counts).sum(axis=0))

    def pulled_back(self, amounts: Floats) -> Floats:
        """The gradient of `amounts · log π` in the reward."""
        return np.asarray((amounts + self.passed_on(amounts)).sum(axis=0))


class EndlessExpert(SoftExpert):
    def __init__(self, mdp: MDP, decisions: Decisions, precision: float = 0.0) -> None:
        super().__init__(mdp, decisions)
        layout, (counts,) = layout_of(mdp), decisions.counts
        world = replace(self.problem, start=layout.per_state(counts) / counts.sum())
        if mdp.discount == 1:
            self.pairs = surely_ending(world, self.pairs)
            if (endless := (counts > 0) & ~self.pairs).any():
                raise InputError(
                    f"At discount 1 every episode must end, but the expert takes "
                    f"{layout.name(endless.argmax())}, after which no policy is sure to. "
                    "Use a discount below 1 or a horizon, or check the terminal states."
                )
        self.pairs = self.pairs & reachable(world, self.pairs)[layout.state]
        self.problem, self.counts = world.only(self.pairs), counts[self.pairs][None]
        self._solver = SoftSolver(self.problem, policy_only=True, precision=precision)

    def solve(self, reward: Floats, near: SoftPolicy | None = None) -> SoftPolicy:
        earlier = near.optimum if isinstance(near, StationaryPolicy) else None
        return StationaryPolicy(self, self._solver.solve(reward, earlier))


class StationaryPolicy(SoftPolicy):
    def __init__(self, expert: SoftExpert, optimum: SoftOptimum) -> None:
        self.expert, self.optimum, self.probabilities = expert, optimum, optimum.probabilities[None]
        self.loss = -float((expert.counts * optimum.log_probabilities).sum())

    @property
    def log_probabilities(self) -> Floats:
        return self.optimum.log_probabilities[None]

    def advantages(self, table: Table) -> Iterator[tuple[int, slice, Floats]]:
        problem, optimum = self.expert.problem, self.optimum
        values = optimum.chain.values_of(self.expert.mean(optimum.probabilities, table))
        size = max(FEW_CELLS // table.shape[1], 1)
        for first in range(0, table.shape[0], size):
            pairs, is_all = slice(first, first + size), size >= table.shape[0]
            advantages = (problem.matrix if is_all else problem.matrix[pairs]) @ values
            advantages *= problem.discount
            advantages -= values.take(problem.layout.state[pairs], axis=0)
            advantages += dense(table[pairs])
            yield 0, pairs, advantages

    def passed_on(self, amounts: Floats) -> Floats:
        problem, (row,) = self.expert.problem, amounts
        excess = problem.discount * (self.expert.onwards @ row) - problem.layout.per_state(row)
        return self.optimum.chain.signed_visits(excess)[problem.layout.state] * self.probabilities


class _Timed(SoftExpert):
    def solve(self, reward: Floats, near: SoftPolicy | None = None) -> SoftPolicy:
        return _TimedPolicy(self, reward)


class _TimedPolicy(SoftPolicy):
    def __init__(self, expert: _Timed, reward: Floats) -> None:
        self.expert, self.probabilities, self.loss = expert, np.empty(expert.counts.shape), 0.0
        problem, rewards = expert.problem, np.broadcast_to(reward, expert.counts.shape)
        offsets = problem.rows[0]
        for step, action_values, values in backwards(problem, rewards, 1.0, self.probabilities):
            self.loss += _surprise(offsets, expert.counts[step], action_values, values)

    def advantages(self, table: Table) -> Iterator[tuple[int, slice, Floats]]:
        problem, table = self.expert.problem, dense(table)
        values = np.zeros((len(problem.start), table.shape[1]))
        for step in reversed(range(len(self.probabilities))):
            action_values = problem.matrix @ (problem.discount * values)
            action_values += table
            values = self.expert.mean(self.probabilities[step], action_values)
            action_values -= values.take(problem.layout.state, axis=0)
            yield step, slice(0, len(table)), action_values

    def passed_on(self, amounts: Floats) -> Floats:
        passed = np.empty(amounts.shape)
        self._forwards(amounts, passed)
        return passed

    def slope(self) -> Floats:
        return -self.pulled_back(self.expert.counts)

    def pulled_back(self, amounts: Floats) -> Floats:
        return self._forwards(amounts, repeat(np.empty(amounts.shape[1])))

    def _forwards(self, amounts: Floats, passed: Iterable[Floats]) -> Floats:
        """Fills in a row of `passed` at each step, and returns the sum of those and the amounts."""
        problem = self.expert.problem
        rows, arriving = problem.rows, np.zeros(len(problem.start))
        total = np.zeros(amounts.shape[1])
        for row, policy, out in zip(amounts, self.probabilities, passed, strict=False):
            arriving = _pass_on(*rows, problem.discount, arriving, row, policy, out, total)
        return total


@kernel
def _surprise(offsets: Ints, counts: Floats, action_values: Floats, values: Floats) -> float:
    total = 0.0
    for state in range(len(values)):
        here = 0.0
        for pair in range(offsets[state], offsets[state + 1]):
            here += counts[pair] * (values[state] - action_values[pair])
        total += here
    return total


@kernel
def _pass_on(
    offsets: Ints,
    indptr: Ints,
    indices: Ints,
    data: Floats,
    discount: float,
    arriving: Floats,
    amounts: Floats,
    policy: Floats,
    passed: Floats,
    total: Floats,
) -> Floats:
    """One step. Returns what arrives at the next."""
    onwards = np.zeros(len(arriving))
    for state in range(len(arriving)):
        excess = arriving[state]
        for pair in range(offsets[state], offsets[state + 1]):
            excess -= amounts[pair]
        for pair in range(offsets[state], offsets[state + 1]):
            passed[pair] = share = excess * policy[pair]
            uses = amounts[pair] + share
            total[pair] += uses
            uses *= discount
            for entry in range(indptr[pair], indptr[pair + 1]):
                onwards[indices[entry]] += data[entry] * uses
    return onwards
