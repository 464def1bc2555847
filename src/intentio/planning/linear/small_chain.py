"""A policy's equations in a small world, where elimination costs less than a sparse set-up."""

import numpy as np

from intentio._support.arrays import Floats, Ints
from intentio._support.compiled import kernel
from intentio.model import Problem

FEW_STATES = 150


class SmallChain:
    """As `Chain`, below discount 1. The matrix is diagonally dominant, so nothing is pivoted."""

    def __init__(self, problem: Problem, probabilities: Floats) -> None:
        self._factors = _factorise(*problem.rows, problem.discount, probabilities)

    def values(self, reward: Floats, residual: float = 0.0) -> Floats:
        return _solve(*self._factors, reward.copy(), False)

    def values_of(self, rewards: Floats) -> Floats:
        for column in rewards.T:
            column[:] = self.values(column)
        return rewards

    def signed_visits(self, start: Floats) -> Floats:
        return _solve(*self._factors, start.copy(), True)

    visits = signed_visits


@kernel
def _factorise(
    offsets: Ints, indptr: Ints, indices: Ints, data: Floats, discount: float, policy: Floats
) -> tuple[Ints, Ints, Ints, Floats]:
    """Sparse `U L` factors of `I - discount * moves`, a row at a time from the last.

    Row `s` holds `U` from `ends[s + 1]`, the pivot at `pivots[s]`, and then `L` up to `ends[s]`.
    Eliminating upwards makes no fill where states advance and restart, as wear and queues do.
    """
    count = len(offsets) - 1
    ends, pivots = np.zeros(count + 1, np.uint32), np.empty(count, np.uint32)
    columns, entries = np.empty(count * count, np.uint32), np.empty(count * count)
    row, size = np.zeros(count), 0
    for state in range(count - 1, -1, -1):
        row[state], highest = 1.0, np.int64(state)
        for pair in range(offsets[state], offsets[state + 1]):
            for entry in range(indptr[pair], indptr[pair + 1]):
                row[indices[entry]] -= discount * policy[pair] * data[entry]
                highest = max(highest, np.int64(indices[entry]))
        for column in range(highest, -1, -1):
            value = row[column]
            if value != 0:
                row[column] = 0.0
                if column > state:
                    value /= entries[pivots[column]]
                    for entry in range(pivots[column] + 1, ends[column]):
                        row[columns[entry]] -= value * entries[entry]
                elif column == state:
                    pivots[state] = size
                columns[size], entries[size] = column, value
                size += 1
        ends[state] = size
    return ends, pivots, columns, entries


@kernel
def _solve(
    ends: Ints, pivots: Ints, columns: Ints, entries: Floats, vector: Floats, transposed: bool
) -> Floats:
    for state in range(len(vector) - 1, -1, -1):
        if transposed:
            vector[state] /= entries[pivots[state]]
            for entry in range(pivots[state] + 1, ends[state]):
                vector[columns[entry]] -= entries[entry] * vector[state]
        else:
            for entry in range(ends[state + 1], pivots[state]):
                vector[state] -= entries[entry] * vector[columns[entry]]
    for state in range(len(vector)):
        if transposed:
            for entry in range(ends[state + 1], pivots[state]):
                vector[columns[entry]] -= entries[entry] * vector[state]
        else:
            for entry in range(pivots[state] + 1, ends[state]):
                vector[state] -= entries[entry] * vector[columns[entry]]
            vector[state] /= entries[pivots[state]]
    return vector
