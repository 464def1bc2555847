"""Policy iteration with a head start, for large worlds at a discount below 1.

A well-connected world whose episodes never stop is solved by plain sweeps alone. On any other, such
as a grid, Gauss-Seidel value iteration gets nearly every choice right before a system is solved.
"""

import numpy as np
from numpy.typing import NDArray

from intentio._support.arrays import Floats, Ints
from intentio._support.compiled import kernel
from intentio.model import Problem
from intentio.planning.linear.chain import EPSILON, is_local
from intentio.planning.solvers.bellman import PolicyIteration
from intentio.planning.solvers.responses import Occupancy, Solver
from intentio.planning.solvers.value_iteration import MOST_REDUCTION, GreedyChain, settled_visits

LARGE = 1_000  # states. With fewer, nothing is gained that is worth compiling more kernels for.

_FORCING = 0.1  # An evaluation's residual, as a share of the improvement before it.
_MOST_PASSES = 30
_MOST_SWEEPS = 100
_FEW_SWITCHES = 0.002  # of the states, in one sweep


def best_solver(problem: Problem) -> Solver:
    suited = len(problem.live) >= LARGE and problem.discount < 1
    return Sweeping(problem) if suited else PolicyIteration(problem)


class Sweeping(PolicyIteration):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        may_mix = not (problem.can_stop or is_local(problem.matrix, problem.layout.state))
        self._greedy = GreedyChain(problem) if may_mix else None  # until it proves slow
        self._gains = np.zeros(len(problem.start))
        self._lingering: NDArray[np.float32] | None = None

    def solve(self, reward: Floats, tolerance: float) -> tuple[Floats, Floats, float]:
        """Where episodes never stop: a policy, its values and a bound. Visits are seldom found."""
        found = self._settle(reward, tolerance, tolerance)
        assert not isinstance(found, Occupancy)
        problem, values, (bound, noise) = self._problem, self._values, found
        if np.any(noise):  # Near discount 1, what was taken for a tie can add up.
            bound += float((self._visits() * noise).sum())
        # No more digits are sought than a sum over this many states can be sure of.
        error = min(10 * EPSILON * len(values), 1e-9, tolerance / 10) * max(abs(bound), 1.0)
        residual = error * (1 - problem.discount)
        added = self._greedy and self._greedy.add_values(self._gains, values, residual)
        if not added or residual < 10 * MOST_REDUCTION * np.ptp(self._gains[problem.live]):
            values = self._chain().values(self._chosen(reward), values, residual)
        return problem.as_probabilities(self._choice), values, bound

    def estimate(self, reward: Floats, cost: Floats, accuracy: float) -> tuple[float, Floats]:
        """Roughly: the best value of `reward`, and what its policy spends from each state."""
        if self._head_start(reward, accuracy, accuracy) is None and accuracy < _FEW_SWITCHES:
            super()._settle(reward, accuracy, accuracy)
        paid, spent = self._chosen(cost), np.zeros(len(self._values))
        residual = accuracy * float(np.ptp(paid))
        if not (self._greedy and self._greedy.add_values(paid, spent, residual)):
            spent = self._chain().values(paid, None, residual)
        return self._from_start(), spent

    def expect(self, change: Floats) -> None:
        """Say how the next reward will change the present policy's values."""
        self._values = self._values + change

    def _settle(
        self, reward: Floats, absolute: float, relative: float
    ) -> tuple[float, Floats | float] | Occupancy:
        bound = self._head_start(reward, absolute, relative)
        return super()._settle(reward, absolute, relative) if bound is None else (bound, 0.0)

    def _head_start(self, reward: Floats, absolute: float, relative: float) -> float | None:
        """Improve the policy by sweeps. Returns a bound if they were enough to prove one."""
        self._values = self._values.copy()  # An earlier response holds the old ones.
        if self._greedy:
            bound = self._settle_plainly(self._greedy, reward, absolute, relative)
            if bound is not None:
                return bound
            self._greedy = None
        self._sweep(reward, max(absolute, relative) * (1 - self._problem.discount))
        return None

    def _settle_plainly(
        self, greedy: GreedyChain, reward: Floats, absolute: float, relative: float
    ) -> float | None:
        horizon, values = 1 / (1 - self._problem.discount), self._values
        for _ in range(_MOST_PASSES):
            low, high = greedy.improve(reward, values, self._choice, self._gains)
            expected = self._from_start()
            least, most, enough = self._span_bounds(expected, low, high, absolute, relative)
            if high - low <= enough:
                return most
            if enough < 100 * EPSILON * abs(expected):  # Rounding needs an exact solver's care.
                break
            share = min(_FORCING, (high - low) / max(abs(least), abs(most)) * horizon)
            if not greedy.add_values(self._gains, values, max(share * (high - low), enough / 2)):
                break
        return None

    def _sweep(self, reward: Floats, negligible: float) -> None:
        """Values rise quickly from below. From above, they fade only as fast as the discount."""
        problem = self._problem
        if self._lingering is None:
            self._lingering = _lingering(*problem.rows, problem.discount)
            self._values[problem.live] = min(reward.min(), 0.0) / (1 - problem.discount)
        else:
            residual = 0.01 * float(np.ptp(reward))
            self._values = self._chain().values(self._chosen(reward), self._values, residual)
        for sweep in range(_MOST_SWEEPS):
            switches = _sweep_in_place(
                *problem.rows, problem.discount, reward, self._lingering,
                self._values, self._choice, negligible, sweep % 2 == 1,
            )  # fmt: skip
            if switches <= _FEW_SWITCHES * len(problem.live):
                break

    def _visits(self) -> Floats:
        problem, chain = self._problem, self._chain()
        if not self._greedy:
            return chain.visits(problem.start)
        guess = settled_visits(chain.moves, problem.discount, problem.start)
        return chain.visits(problem.start, guess)


@kernel
def _lingering(
    offsets: Ints, indptr: Ints, indices: Ints, data: Floats, discount: float
) -> NDArray[np.float32]:
    """The discounted number of times that each pair is taken in a row before its state is left."""
    times = np.empty(len(indptr) - 1, np.float32)
    for state in range(len(offsets) - 1):
        for pair in range(np.int64(offsets[state]), np.int64(offsets[state + 1])):
            stays = 0.0
            for entry in range(indptr[pair], indptr[pair + 1]):
                stays += data[entry] if indices[entry] == state else 0.0
            times[pair] = 1 / (1 - discount * min(stays, 1.0))
    return times


@kernel
def _sweep_in_place(
    offsets: Ints,
    indptr: Ints,
    indices: Ints,
    data: Floats,
    discount: float,
    reward: Floats,
    lingering: NDArray[np.float32],
    values: Floats,
    choice: Ints,
    negligible: float,
    backwards: bool,
) -> int:
    """Give each state its best value, with the others' held. Counts the switches that matter."""
    switches, one = 0, np.uint64(1)
    for step in range(len(values)):
        state = np.uint64(len(values) - 1 - step if backwards else step)
        best, best_pair, own = -np.inf, np.uint64(0), values[state]
        for pair in range(np.uint64(offsets[state]), np.uint64(offsets[state + one])):
            ahead = 0.0
            for entry in range(indptr[pair], indptr[pair + one]):
                ahead += data[entry] * values[indices[entry]]
            gain = (reward[pair] - own + discount * ahead) * lingering[pair]
            best_pair = np.uint64(pair) if gain > best else best_pair
            best = max(best, gain)
        if offsets[state] < offsets[state + one]:
            switches += (choice[state] != np.int64(best_pair)) & (best > negligible)
            values[state], choice[state] = own + best, best_pair
    return switches
