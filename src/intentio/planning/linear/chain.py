"""The linear equations of one policy: its values, and its visits."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from intentio._support.arrays import Floats, Ints, Mask, Matrix, csr_parts, sum_by
from intentio._support.compiled import loop, step
from intentio._support.sparse_lu import SparseLU
from intentio.errors import ConvergenceError
from intentio.planning.linear.krylov import Krylov

EPSILON = float(np.finfo(np.float64).eps)
# Within double precision's reach, and far beyond any episode that a person would wait for.
NEARLY_ONE = 1 - 1e-9

_MAX_REFINEMENTS = 12
_MAX_REDUCTION = 1e-11  # that one iterative solve is asked for
_VISITS_RESIDUAL = 1e-12
_MANY_COLUMNS = 40
_MOST_DENSE = 3000  # states


@dataclass
class SolverHint:
    """What a solver has learned about its chains: that iterating on them is the slow way."""

    factorise: bool = False
    precision: float = 0.0  # a relative residual that is good enough


class Chain:
    """`moves` is an `(S, S)` transition matrix, whose empty rows are stops.

    Iteration is quick on well-connected worlds, whose LU factors would be dense, and slow on
    corridors and grids at discounts near 1, whose factors are sparse. So it goes first, for about
    as long as factorising a grid would take. Either way, answers are refined against a residual
    that is free of cancellation.
    """

    def __init__(self, moves: Matrix, discount: float, hint: SolverHint | None = None) -> None:
        self.moves = moves
        self._discount = discount
        self._hint = hint or SolverHint()
        self._patience = 50 + int(np.sqrt(moves.shape[0]))  # iterations
        self._iterations, self._is_reused = 0, False

    def values_of(self, rewards: Floats) -> Floats:
        """For each column, in place. Many columns repay a factorisation."""
        states, columns = rewards.shape
        if columns >= _MANY_COLUMNS and states <= min(40 * columns, _MOST_DENSE):
            rewards[:] = np.linalg.solve(self._system().toarray(), rewards)
            return rewards
        for done, column in enumerate(rewards.T, 1):
            before = self._iterations
            column[:] = self.values(column.copy())
            ahead = (self._iterations - before) * (columns - done)
            if ahead > self._patience and not self._is_reused:
                self._is_reused = is_local(self.moves, np.arange(states))
        return rewards

    def values(self, reward: Floats, guess: Floats | None = None, residual: float = 0.0) -> Floats:
        """Solve `v = reward + discount * moves @ v` to a largest residual, or to rounding."""
        # A guess could only shrink towards an answer of all zeros, and never get there.
        values = np.zeros(len(reward)) if guess is None or not reward.any() else guess.copy()
        error = np.empty(len(reward))
        previous, residual = 0.0, max(residual, self._hint.precision * np.abs(reward).max())
        for attempt in range(_MAX_REFINEMENTS):
            _value_residual(*csr_parts(self.moves), self._discount, reward, values, error)
            size = np.abs(error).max()
            if size <= residual:
                return values
            correction = self._solve(error, False, 0.1**attempt * 0.3 * residual / size)
            values += correction
            step, scale = np.abs(correction).max(), np.abs(values).max()
            # The next correction should be smaller than this by as much as this was than the last.
            if step <= 4 * EPSILON * scale or step * step <= 1e-3 * EPSILON * scale * previous:
                return values
            if not residual and 0 < previous < 2 * step:
                break
            previous = step
        # Where gains and losses cancel, the rounding of the reward is all that is left of a value.
        if not (step <= 1e-9 * scale or size <= 1e-13 * np.abs(reward).max()):
            if self._hint.factorise:
                raise _too_slow()
            self._hint.factorise = True
            return self.values(reward, None, residual)
        return values

    def visits(self, start: Floats, guess: Floats | None = None) -> Floats:
        """Expected discounted visits. For a stop, that is the discounted chance of reaching it."""
        return np.maximum(self.signed_visits(start, guess), 0.0)

    def signed_visits(self, start: Floats, guess: Floats | None = None) -> Floats:
        """As `visits`, from amounts of either sign."""
        visits, error = np.zeros(len(start)), start
        allowed = max(_VISITS_RESIDUAL, self._hint.precision) * np.abs(start).sum()
        of_one_sign = start.min() >= 0
        if guess is not None:
            visits += guess
            error = self._visits_residual(start, visits)
        for attempt in range(2 * _MAX_REFINEMENTS):
            size = np.abs(error).sum()
            conserved = not of_one_sign or abs(error.sum()) <= allowed
            if conserved and size <= allowed + 4 * EPSILON * np.abs(visits).sum():
                return visits
            self._hint.factorise |= attempt == _MAX_REFINEMENTS
            visits += self._solve(error, True, 0.1 * allowed / size)
            error = self._visits_residual(start, visits)
        raise _too_slow()

    def _visits_residual(self, start: Floats, visits: Floats) -> Floats:
        residual, carry = start.copy(), np.zeros(len(start))
        _add_flows(*csr_parts(self.moves), self._discount, visits, residual, carry)
        return residual + carry

    def _solve(self, rhs: Floats, transposed: bool, reduction: float) -> Floats:
        if not (self._hint.factorise or self._is_reused):
            reduction = min(max(reduction, _MAX_REDUCTION), 0.1)
            solution = self._krylov.solve(rhs, transposed, reduction, self._patience)
            self._iterations = self._krylov.iterations
            if solution is not None:
                return _bounded(solution)
            self._hint.factorise = True
        return _bounded(np.asarray(self._factors.solve(rhs, "T" if transposed else "N")))

    @cached_property
    def _krylov(self) -> Krylov:
        return Krylov(self.moves, self._discount)

    def _system(self) -> Any:
        leaving = self._discount * (self.moves - sparse.diags_array(self.moves.diagonal()))
        diagonal = np.where(np.diff(self.moves.indptr), 1 - self._discount, 1) + leaving.sum(axis=1)
        return sparse.diags_array(diagonal) - leaving

    @cached_property
    def _factors(self) -> Any:
        try:
            # The matrix is diagonally dominant, so pivoting would only add fill.
            return SparseLU(self._system())
        except RuntimeError:
            raise _too_slow() from None


def is_local(moves: Matrix, state: Ints) -> bool:
    """Whether a sample of rows lead only near the number of their `state`, as on a plane.

    Such a world mixes slowly, and its factors are sparse.
    """
    rows = np.arange(0, len(state), len(state) // 200 | 1)
    some = moves[rows]
    jumps = np.abs(some.indices - state[rows].repeat(np.diff(some.indptr)))
    return bool(jumps.max(initial=0) <= 4 * np.sqrt(moves.shape[1]))


def stopped_at(moves: Matrix, states: Mask) -> Matrix:
    return sparse.csr_array(sparse.diags_array((~states).astype(np.float64)) @ moves)


def long_run_shares(moves: Matrix, classes: Ints) -> Floats:
    """The stationary distribution within each closed class, and 0 outside them."""
    inside = classes >= 0
    members = np.flatnonzero(inside)
    # Returns to a rarely visited state could take too long to count, so find a common one.
    often = Chain(stopped_at(moves, ~inside), 1 - 1e-6).visits(inside.astype(np.float64))
    members = members[np.argsort(-often[members], kind="stable")]
    anchors = np.zeros(len(classes), bool)
    anchors[members[np.unique(classes[members], return_index=True)[1]]] = True
    lap = Chain(stopped_at(moves, anchors | ~inside), 1.0).visits(moves.T @ anchors.astype(float))
    lengths = sum_by(classes[inside], lap[inside], 0)
    return np.where(inside, lap / lengths[classes], 0.0)


def _bounded(solution: Floats) -> Floats:
    if not max(solution.max(), -solution.min()) < 1e150:
        raise _too_slow()
    return solution


def _too_slow() -> ConvergenceError:
    return ConvergenceError(
        "A policy's episodes last too long to be evaluated in double precision. "
        "Use a lower discount, such as 0.9999, or give each step a cost."
    )


@loop
def _value_residual(
    indptr: Ints,
    indices: Ints,
    data: Floats,
    discount: float,
    reward: Floats,
    values: Floats,
    residual: Floats,
) -> None:
    """Written in differences between states, so that a large common part cancels exactly."""
    for state in range(len(values)):
        change = 0.0
        for entry in range(indptr[state], indptr[state + 1]):
            change += data[entry] * (values[indices[entry]] - values[state])
        lost = 1 - discount if indptr[state + 1] > indptr[state] else 1.0
        residual[state] = reward[state] - lost * values[state] + discount * change


@loop
def _add_flows(
    indptr: Ints,
    indices: Ints,
    data: Floats,
    discount: float,
    visits: Floats,
    residual: Floats,
    carry: Floats,
) -> None:
    """Written in flows, with compensated sums, so that no mass is made or lost by rounding."""
    for state in range(len(visits)):
        lost = 1 - discount if indptr[state + 1] > indptr[state] else 1.0
        _add(residual, carry, state, -lost * visits[state])
        for entry in range(indptr[state], indptr[state + 1]):
            flow = discount * data[entry] * visits[state]
            _add(residual, carry, state, -flow)
            _add(residual, carry, np.int64(indices[entry]), flow)


@step
def _add(sums: Floats, carry: Floats, position: int | np.int64, term: float) -> None:
    before = sums[position]
    sums[position] = before + term
    added = sums[position] - before
    carry[position] += (before - (sums[position] - added)) + (term - added)
