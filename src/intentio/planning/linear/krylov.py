"""BiCGSTAB for a Markov chain's equations, preconditioned by symmetric Gauss-Seidel.

The system is `I - discount * P = D (I - L - U)`, with `L` and `U` strictly triangular in an order
that puts each state after its likeliest successor. Most of the weight then falls in `L`, and a
chain without cycles is solved in one sweep however its states are numbered. By Eisenstat's
identity, the two sweeps of the preconditioner also do the work of the matrix product.
"""

from functools import cached_property, lru_cache
from typing import TypeAlias

import numpy as np

from intentio._support.arrays import Floats, Ints, Mask, Matrix, csr_parts
from intentio._support.compiled import loop, step

# The row, the column and the weight of each entry, by row. Rows are a few entries long, so a loop
# over each would end where the processor cannot predict.
_Triangle: TypeAlias = tuple[Ints, Ints, Floats]


class Krylov:
    iterations = 0  # in all its solves

    def __init__(self, moves: Matrix, discount: float) -> None:
        self._order, rank = np.empty((2, moves.shape[0]), np.uint32)
        _successors_first(*csr_parts(moves), np.zeros(len(rank), bool), self._order, rank)
        rows, columns = np.empty((2, moves.nnz), np.uint32)
        weights, self._diagonal = np.empty(moves.nnz), np.empty(len(rank))
        low, high = _split(
            *csr_parts(moves), discount, self._order, rank, rows, columns, weights, self._diagonal
        )
        # `L` from its first row down, and `U` from its last row up, as each is solved.
        self._lower = rows[:low], columns[:low], weights[:low]
        self._upper = rows[high:], columns[high:], weights[high:]

    @cached_property
    def _transposed(self) -> list[_Triangle]:
        return [
            (columns[::-1].copy(), rows[::-1].copy(), weights[::-1].copy())
            for rows, columns, weights in (self._upper, self._lower)
        ]

    def solve(
        self, rhs: Floats, transposed: bool, reduction: float, patience: int
    ) -> Floats | None:
        """Shrink the residual by `reduction`, or give up after `patience` iterations."""
        scale = np.abs(rhs).max()
        work = np.zeros((6, len(rhs)))  # solution, residual, and four vectors of the iteration
        work[1] = rhs[self._order] / (scale if transposed else scale * self._diagonal)
        lower, upper = self._transposed if transposed else (self._lower, self._upper)
        _substitute(lower, work[1])
        shadow = _shadow(len(rhs))
        scalars = np.array([1, 1, 1, (shadow * work[1]).sum()])  # rho, alpha, omega, the next rho
        target = reduction * np.abs(work[1]).max()
        for _ in range(patience):
            self.iterations += 1
            size = _iterate(lower, upper, work, shadow, scalars)
            if size <= target:
                _substitute(upper, work[0])
                solution = np.empty(len(rhs))
                solution[self._order] = work[0] * (scale / self._diagonal if transposed else scale)
                return solution
            if not np.isfinite(size):
                break
        return None


@lru_cache(maxsize=1)
def _shadow(size: int) -> Floats:
    """The usual choice, the first residual, breaks down when that has a single non-zero."""
    return np.random.default_rng(0).random(size) - 0.25


@loop
def _successors_first(
    indptr: Ints, indices: Ints, data: Floats, seen: Mask, order: Ints, rank: Ints
) -> None:
    placed = 0
    for first in range(len(order)):
        state, length = np.uint32(first), 0
        while not seen[state]:  # `rank` holds the path until the end.
            seen[state], rank[length], length = True, state, length + 1
            likeliest, most = state, 0.0
            for entry in range(indptr[state], indptr[state + np.uint32(1)]):
                chance = data[entry] * (indices[entry] != state)
                likeliest, most = indices[entry] if chance > most else likeliest, max(chance, most)
            state = likeliest
        for back in range(length):
            order[placed + back] = rank[length - 1 - back]
        placed += length
    for row in range(len(order)):
        rank[order[row]] = row


@loop
def _split(
    indptr: Ints,
    indices: Ints,
    data: Floats,
    discount: float,
    order: Ints,
    rank: Ints,
    rows: Ints,
    columns: Ints,
    weights: Floats,
    diagonal: Floats,
) -> tuple[int, int]:
    """Puts `L` at the front of the entries and `U` at the back. Returns where each stops."""
    low, high = 0, len(data)
    for row in range(len(order)):
        state = order[row]
        first, end, leaving = indptr[state], indptr[state + np.uint32(1)], 0.0
        for entry in range(first, end):
            leaving += data[entry] * (indices[entry] != state)
        # Summing what leaves, not subtracting what stays, keeps a rare exit exact.
        diagonal[row] = (1 - discount) + discount * leaving if end > first else 1.0
        share = discount / diagonal[row]
        for entry in range(first, end):
            column = rank[indices[entry]]
            at = np.uint64(low if column < row else high - 1)
            rows[at], columns[at], weights[at] = row, column, share * data[entry]
            low, high = low + (column < row), high - (column > row)
    return low, high


@loop
def _substitute(triangle: _Triangle, vector: Floats) -> None:
    """Solve in place by the identity less the triangle."""
    rows, columns, weights = triangle
    for entry in range(len(rows)):
        vector[rows[entry]] += weights[entry] * vector[columns[entry]]


@loop
def _iterate(
    lower: _Triangle, upper: _Triangle, work: Floats, shadow: Floats, scalars: Floats
) -> float:
    """One iteration of van der Vorst's method. Returns the largest residual, or infinity.

    The preconditioned product with `x` is `t + lower⁻¹ (x - t)`, where `t = upper⁻¹ x`. Each is
    started and finished within the loops around it.
    """
    solution, residual, direction, image = work[0], work[1], work[2], work[3]
    half_image, spare = work[4], work[5]
    rho, old_omega = scalars[3], scalars[2]
    beta = (rho / scalars[0]) * (scalars[1] / old_omega)
    for row in range(len(shadow)):
        spare[row] = residual[row] + beta * (direction[row] - old_omega * image[row])
        direction[row] = spare[row]
    _solve_both(lower, upper, direction, spare, image)
    along = 0.0
    for row in range(len(shadow)):
        image[row] += spare[row]
        along += shadow[row] * image[row]
    alpha = rho / along
    for row in range(len(shadow)):
        residual[row] -= alpha * image[row]
        spare[row] = residual[row]
    _solve_both(lower, upper, residual, spare, half_image)
    length = along = 0.0
    for row in range(len(shadow)):
        half_image[row] += spare[row]
        length += half_image[row] * half_image[row]
        along += half_image[row] * residual[row]
    omega = along / length if length > 0 else 0.0
    if not np.isfinite(alpha + omega + length):
        return np.inf
    largest = along = 0.0
    for row in range(len(shadow)):
        solution[row] += alpha * direction[row] + omega * residual[row]
        residual[row] -= omega * half_image[row]
        largest = max(largest, abs(residual[row]))
        along += shadow[row] * residual[row]
    scalars[0], scalars[1], scalars[2], scalars[3] = rho, alpha, omega, along
    return largest


@step
def _solve_both(
    lower: _Triangle, upper: _Triangle, vector: Floats, copy: Floats, rest: Floats
) -> None:
    """The `copy` of the vector becomes `t`, and `rest` becomes `lower⁻¹ (vector - t)`."""
    _substitute(upper, copy)
    for row in range(len(vector)):
        rest[row] = vector[row] - copy[row]
    _substitute(lower, rest)
