"""Solving `x = b + W x` for non-negative move weights, one strongly connected part at a time."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import gcrotmk

from intentio._support.arrays import Floats, Ints, Mask, Matrix
from intentio._support.compiled import kernel
from intentio._support.sparse_lu import SparseLU
from intentio.errors import ConvergenceError, DivergenceError
from intentio.paths.sums.adjacency import Adjacency

LEAST_PIVOT = 1e-12  # A loop that keeps more of its weight than this leaves counts as diverging.
CEILING = 1e100
WELL_SCALED = 100.0  # the largest entry at which Krylov answers are trusted
WORK = 1 << 23  # moves visited between returns to Python

_ACCURACY = 1e-13
_SMALL = 200  # states in a part that dense elimination may take
_WIDEST_BAND = 2_000  # past which a sparse factorisation would fill in
_SWEEPS = 12
_MIXED = 6  # pairs of sweeps
_LARGE = 50_000  # states in a part whose factors would take far more memory than its moves
_SWEEPS_PER_BAND = 4  # that cost about as much as factorising such a part
_STALLS = 4  # rounds of sweeps that may gain little, since the far corners settle late


class DivergentLoopError(DivergenceError):
    """Names a state by its position. Whoever knows the user's labels rewords it."""

    def __init__(self, state: int) -> None:
        super().__init__(state)
        self.state = int(state)


class _OverflowedError(DivergentLoopError):
    """A factorisation left the range of a float, which need not mean that the sum is infinite."""


def factorise(weights: Matrix) -> SparseLU:
    """LU factors of `I - W`. Without row exchanges, all pivots are positive just if W converges."""
    try:
        made = SparseLU(sparse.eye_array(weights.shape[0], format="csc") - weights, Equil=False)
    except RuntimeError:  # A pivot is exactly 0, or not a number.
        raise _OverflowedError(int(weights.sum(axis=1).argmax())) from None
    pivots = made.factors.U.diagonal()
    if (failed := np.flatnonzero(~(pivots > LEAST_PIVOT))).size:
        kind = DivergentLoopError if np.isfinite(pivots[failed[0]]) else _OverflowedError
        raise kind(int((made.place == failed[0]).argmax()))
    return made


def refuse_growth(adjacency: Adjacency, weights: Floats, states: Ints, gained: Floats) -> None:
    """A vector that `W` does not shrink anywhere proves divergence. Look for one in `gained`."""
    if _sustains_itself(adjacency.offsets, adjacency.targets, weights, states, gained):
        raise DivergentLoopError(states[gained[states].argmax()])


class System:
    """Sweeps solve most parts. One that they settle too slowly is solved directly.

    Args:
        patience: Lets the sweeps go on in large parts, when `x` starts below the answer. It holds
            how many each has left, so that they add up over systems that differ only in scale.
    """

    def __init__(
        self, adjacency: Adjacency, weights: Floats, patience: dict[int, int] | None = None
    ) -> None:
        self._adjacency, self._weights, self._patience = adjacency, weights, patience
        self._parts = adjacency.offsets, adjacency.targets, weights
        self._direct: dict[int, tuple[Matrix, Callable[[Floats], Floats]]] = {}
        self._scratch = np.zeros(len(adjacency))
        self.iterated = False  # Krylov answers are accurate only relative to their largest entry.
        self.outgrown = False  # Patient sweeps stopped, so that the caller can rescale by `x`.

    def solve(self, given: Floats, x: Floats, *, may_diverge: bool = False) -> bool:
        """Improve `x` in place. Once an entry passes `CEILING`, returns False with `x` spoilt."""
        order, bounds = self._adjacency.components
        part = 0
        while part < len(bounds) - 1:
            part, looping, overflowed = _solve_small(
                *self._parts, order, bounds, given, x, self._scratch, part
            )
            if looping >= 0:
                raise DivergentLoopError(looping)
            if overflowed:
                return False
            if part < len(bounds) - 1 and bounds[part + 1] - bounds[part] > _SMALL:
                states = self._adjacency.components.states(part)
                if part in self._direct or not self._relax(states, given, x, may_diverge):
                    if not self._persevere(part, states, given, x):
                        self._solve_directly(part, states, given, x, may_diverge)
                    if self.outgrown:
                        return True
                if not np.abs(x[states]).max() < CEILING:
                    return False
                part += 1
        return True

    def _relax(self, states: Ints, given: Floats, x: Floats, may_diverge: bool) -> bool:
        last_change, stalls = 1.0, 0
        while stalls < _STALLS:
            before = x[states]
            if (change := self._sweeps(states, given, x)) <= _ACCURACY:
                return True
            stalls += not change < last_change / 8
            is_steady = stalls == 1 and last_change / 8 <= change < last_change / 2
            if is_steady and self._extrapolate(states, given, x, may_diverge):
                return True
            last_change = change
            # A sum that multiplies with each sweep would overflow before the last round.
            if may_diverge and (stalls == _STALLS or change > 0.5):
                self._scratch[states] = np.maximum(x[states] - before, 0)
                refuse_growth(self._adjacency, self._weights, states, self._scratch)
                self._scratch[states] = 0
        return False

    def _extrapolate(self, states: Ints, given: Floats, x: Floats, may_diverge: bool) -> bool:
        """Where paths mix well, few patterns of error are slow, and a mix of sweeps cancels them.

        Unless that settles the part, `x` is left as it was, since it must stay below the answer.
        """
        start, last_change = x[states], np.inf
        steps, some = np.empty((_MIXED, len(states))), slice(None, None, len(states) // _LARGE + 1)
        while True:
            for step in steps:
                step[:] = -x[states]
                change = self._sweeps(states, given, x, 2)
                step += x[states]
            if change <= _ACCURACY and not (may_diverge and x[states].min() < 0):
                return True
            if not _ACCURACY < change < last_change / 8:
                x[states] = start
                return False
            sizes = np.abs(x[states[some]]) + np.abs(steps[:, some]).max(axis=0)
            relative, last_change = steps[:, some] / np.maximum(sizes, 1 / CEILING), change
            mix = np.linalg.lstsq(np.diff(relative, axis=0).T, relative[-1])[0]
            x[states] -= mix @ steps[1:]

    def _persevere(self, part: int, states: Ints, given: Floats, x: Floats) -> bool:
        """On a flat graph, sweeps need about as many rounds as it is wide, and no more memory."""
        if (left := self._patience) is None or len(states) < _LARGE:
            return False
        if part not in left:
            band = _bandwidth(self._rows(states, self._weights > 0)[:, states])
            left[part] = _SWEEPS_PER_BAND * band if band**2 < 16 * len(states) else 0
        while left[part] > 0:
            left[part] -= _SWEEPS
            if x[states].max() > CEILING**0.6:
                self.outgrown = True
                return True
            if self._sweeps(states, given, x) <= _ACCURACY:
                return True
        return False

    def _sweeps(self, states: Ints, given: Floats, x: Floats, most: int = _SWEEPS) -> float:
        for sweep in range(most):
            if (change := _sweep(*self._parts, states, given, x, sweep % 2 == 1)) <= _ACCURACY:
                break
        return change

    def _solve_directly(
        self, part: int, states: Ints, given: Floats, x: Floats, may_diverge: bool
    ) -> None:
        try:
            if part not in self._direct:
                self._direct[part] = self._prepare(states)
            rows, solve = self._direct[part]
            if may_diverge and self.iterated and x[states].max() > WELL_SCALED:
                return  # It would stagnate. The caller rescales by what the sweeps found.
            x[states] = 0
            found = solve(given[states] + rows @ x)
            if may_diverge and found.min() < -1e-6 * np.abs(found).max():
                raise DivergentLoopError(int(found.argmin()))
        except DivergentLoopError as loop:
            if not (may_diverge and isinstance(loop, _OverflowedError)):
                raise DivergentLoopError(states[loop.state]) from None
            found = np.full(len(states), CEILING)
        x[states] = np.nan_to_num(found, nan=CEILING).clip(-CEILING, CEILING)

    def _rows(self, states: Ints, entries: Floats | Mask) -> Matrix:
        offsets, targets = (a.view(np.int32) for a in self._parts[:2])
        size = len(self._adjacency)
        rows = sparse.csr_array((entries, targets, offsets), shape=(size, size))[states]
        rows.eliminate_zeros()
        return rows

    def _prepare(self, states: Ints) -> tuple[Matrix, Callable[[Floats], Floats]]:
        rows = self._rows(states, self._weights)
        if _bandwidth(inner := rows[:, states]) <= _WIDEST_BAND:
            return rows, factorise(inner).solve
        self.iterated = True
        return rows, partial(_iterate, sparse.eye_array(len(states), format="csr") - inner)


def _bandwidth(matrix: Matrix) -> int:
    place = np.argsort(reverse_cuthill_mckee(matrix)).astype(np.int32)
    apart = place[matrix.indices] - place.repeat(np.diff(matrix.indptr))
    return int(np.abs(apart, apart).max(initial=0))


def _iterate(matrix: Matrix, given: Floats) -> Floats:
    x = np.zeros(len(given))
    for _ in range(30):
        residual = given - matrix @ x
        if np.abs(residual).max() <= _ACCURACY * np.abs(x).max():
            return x
        x += gcrotmk(matrix, residual, rtol=1e-8, maxiter=10, m=15, k=10)[0]
    raise ConvergenceError(
        f"The sum over paths did not settle among {len(x):,} states that all lead to each other. "
        "It is close to diverging. Raise the costs."
    )


@kernel
def _sweep(
    offsets: Ints,
    targets: Ints,
    weights: Floats,
    states: Ints,
    given: Floats,
    x: Floats,
    backwards: bool,
) -> float:
    """One Gauss-Seidel sweep. Returns the largest change, relative to the terms that made it."""
    change = 0.0
    for step in range(len(states)):
        state = states[len(states) - 1 - step if backwards else step]
        total, size = given[state], abs(given[state])
        for move in range(offsets[state], offsets[state + 1]):
            term = weights[move] * x[targets[move]]
            total += term
            size += abs(term)
        if abs(total - x[state]) > change * size:
            change = abs(total - x[state]) / size
        x[state] = min(total, CEILING)
    return change


@kernel
def _solve_small(
    offsets: Ints,
    targets: Ints,
    weights: Floats,
    order: Ints,
    bounds: Ints,
    given: Floats,
    x: Floats,
    scratch: Floats,
    first: int,
) -> tuple[int, int, bool]:
    """Returns the next part, a state on a diverging loop or -1, and whether x overflowed."""
    work = 0
    for part in range(first, len(bounds) - 1):
        states = order[bounds[part] : bounds[part + 1]]
        if len(states) > _SMALL or work > WORK:
            return part, -1, False
        work += 8 * len(states) ** 2
        if len(states) == 1:
            state = states[0]
            total, pivot = given[state], 1.0
            for move in range(offsets[state], offsets[state + 1]):
                if targets[move] == state:
                    pivot -= weights[move]
                else:
                    total += weights[move] * x[targets[move]]
            x[state] = min(total / pivot, CEILING)
        else:
            for sweep in range(len(states) // 2):
                if _sweep(offsets, targets, weights, states, given, x, sweep % 2 == 1) <= _ACCURACY:
                    break
            else:
                looping = _eliminate(offsets, targets, weights, states, given, x, scratch)
                if looping >= 0:
                    return part, looping, False
        for state in states:
            if x[state] >= CEILING:
                return part, -1, True
    return len(bounds) - 1, -1, False


@kernel
def _eliminate(
    offsets: Ints,
    targets: Ints,
    weights: Floats,
    states: Ints,
    given: Floats,
    x: Floats,
    place: Floats,
) -> int:
    """Gaussian elimination on one part. `place` is scratch space, all zero before and after."""
    size = len(states)
    dense = np.zeros((size, size + 1))
    for row in range(size):
        place[states[row]] = row + 1
    for row in range(size):
        dense[row, size] = given[states[row]]
        for move in range(offsets[states[row]], offsets[states[row] + 1]):
            if place[targets[move]]:
                dense[row, int(place[targets[move]]) - 1] += weights[move]
            else:
                dense[row, size] += weights[move] * x[targets[move]]
    for state in states:
        place[state] = 0
    for row in range(size):
        if not 1 - dense[row, row] > LEAST_PIVOT:
            return int(states[row])
        for below in range(row + 1, size):
            share = dense[below, row] / (1 - dense[row, row])
            if share:
                for column in range(row + 1, size + 1):
                    dense[below, column] += share * dense[row, column]
    for row in range(size - 1, -1, -1):
        total = dense[row, size]
        for column in range(row + 1, size):
            total += dense[row, column] * x[states[column]]
        x[states[row]] = min(total / (1 - dense[row, row]), CEILING)
    return -1


@kernel
def _sustains_itself(
    offsets: Ints, targets: Ints, weights: Floats, states: Ints, x: Floats
) -> bool:
    """Zero the entries of `x` that `W x` falls short of. True if some never have to be."""
    for attempt in range(12):
        dropped = kept = 0
        for step in range(len(states)):
            state = states[len(states) - 1 - step if attempt % 2 else step]
            if x[state] > 0:
                total = 0.0
                for move in range(offsets[state], offsets[state + 1]):
                    if x[targets[move]] > 0:
                        total += weights[move] * x[targets[move]]
                if total < x[state] * (1 - LEAST_PIVOT):
                    x[state] = 0
                    dropped += 1
                else:
                    kept += 1
        if not dropped or not kept:
            return kept > 0
    return False
