"""Policies on a well-connected world, where a few plain sweeps forget where an episode began.

There `(γP)^k r` soon flattens to a constant, whose remaining sum is known. Only the terms' shapes
are kept, and they shrink together with their rounding, so single precision loses nothing that the
next Bellman pass does not see. That pass is in double precision, and alone gives the certificate.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from intentio._support.arrays import Floats, Ints, Matrix, csr_parts
from intentio._support.compiled import kernel, prefetch
from intentio.model import Problem
from intentio.planning.linear.chain import EPSILON
from intentio.planning.solvers.blocks import Blocks

_Singles: TypeAlias = NDArray[np.float32]
# Where each state's moves start and end, and their targets and discounted probabilities.
_Moves: TypeAlias = tuple[Ints, Ints, Ints, _Singles]

MOST_REDUCTION = 1e-6  # that single precision can be trusted with

_BATCH = 256  # states, whose rows stay in the cache between loops
_AHEAD = 12  # pairs or states, for which loads are begun
_CACHED = 250_000  # states, whose values need no such help
_SLOWEST_RATE = 0.85  # a sweep. Past it, a Krylov method is quicker.
_HEAD_START = 3.0  # The first sweeps may lag that rate by this factor.
_VISITS_CHANGE = 1e-12
_SPREADING_SWEEPS = 20  # in which visits from one state reach the whole world


class GreedyChain:
    """The latest greedy policy and its moves, in a world where episodes never stop.

    A pair that trails its state's best cannot lead until the rewards and values have drifted by
    that much (Hastings's test). It is not looked at until then, which spares most of a late pass.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, states = problem, len(problem.start)
        self._acting = slice(None) if len(problem.live) == states else problem.live
        self._blocks = Blocks(states)
        starts = _room(*problem.rows[:2])
        columns, weights = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.float32)
        self._moves = starts, starts[:-1].copy(), columns, weights
        self._terms = np.empty((3, states), np.float32)
        self._drift, self._due = 0.0, np.zeros(len(problem.layout), np.float32)
        self._seen: tuple[Floats, Floats] | None = None

    def improve(
        self, reward: Floats, values: Floats, choice: Ints, gains: Floats
    ) -> tuple[float, float]:
        """Make `choice` greedy, set `gains` to `Tv - v`, and return their range."""
        problem = self._problem
        if self._seen is None:
            choice[:] = -1
        else:
            self._drift += float(np.ptp((values - self._seen[1])[self._acting]))
            if reward is not self._seen[0]:
                self._drift += float(np.ptp(reward - self._seen[0]))
        self._seen = reward, values.copy()
        lows, highs = self._blocks.run(
            _improve, problem.rows, problem.discount, reward, values, bool(values.any()),
            self._drift, self._due, choice, gains, self._moves,
        )  # fmt: skip
        return float(lows.min()), float(highs.max())

    def add_values(self, paid: Floats, values: Floats, spread: float) -> bool:
        """Add the policy's values for `paid`, up to a residual whose range is within `spread`.

        Returns false, and adds nothing, if the policy mixes too slowly.
        """
        problem, (term, following, total) = self._problem, self._terms
        level, scale = float(paid[self._acting].mean()), float(np.ptp(paid[self._acting]))
        np.divide(paid - level, scale or np.inf, out=term, casting="same_kind")
        total[:] = 0
        size, mean, allowed = 1.0, 0.0, _HEAD_START
        while scale * size > max(spread, scale * MOST_REDUCTION):
            lows, highs, sums = self._blocks.run(
                _advance, self._moves, problem.discount, mean, term, following, total
            )
            size, mean = highs.max() - lows.min(), sums.sum() / len(problem.live)
            level += mean * scale
            term, following, allowed = following, term, allowed * _SLOWEST_RATE
            if size > allowed:
                return False
        total += term - np.float32(mean)
        _add(self._moves[0], total, scale, level / (1 - problem.discount), values)
        return True


def settled_visits(moves: Matrix, discount: float, start: Floats) -> Floats:
    """A guess at the discounted visits: right to rounding if `moves` mixes well, and never stops.

    They are the long-run shares of a chain that restarts with probability `1 - γ`. In that form no
    slowly fading total has to be waited for.
    """
    visits, arriving, parts = np.zeros(len(start)), start.copy(), csr_parts(moves)
    total, allowed = 0.0, _SLOWEST_RATE**-_SPREADING_SWEEPS
    while True:
        change, total = _pass_on(*parts, discount, start, (1 - discount) * total, arriving, visits)
        allowed *= _SLOWEST_RATE
        if not max(_VISITS_CHANGE * (1 - discount), 4 * EPSILON) < change / total <= allowed:
            break
    return visits / ((1 - discount) * float(visits.sum()))


@kernel
def _room(offsets: Ints, indptr: Ints) -> Ints:
    """Where each state's moves begin, if each has room for its longest pair."""
    starts = np.zeros(len(offsets), np.uint32)
    for state in range(len(offsets) - 1):
        longest = np.uint32(0)
        for pair in range(offsets[state], offsets[state + 1]):
            longest = max(longest, np.uint32(indptr[pair + np.uint32(1)] - indptr[pair]))
        starts[state + 1] = starts[state] + longest
    return starts


@kernel
def _improve(
    first: int,
    end: int,
    rows: tuple[Ints, Ints, Ints, Floats],
    discount: float,
    reward: Floats,
    values: Floats,
    has_values: bool,
    drift: float,
    due: _Singles,
    choice: Ints,
    gains: Floats,
    moves: _Moves,
) -> tuple[float, float]:
    """Listing the due pairs first keeps unpredictable branches away from the slow loads."""
    offsets, indptr, indices, data = rows
    starts, ends, columns, weights = moves
    low, high, one = np.inf, -np.inf, np.uint64(1)
    room = np.int64(offsets[end] - offsets[first]) + 1
    looked_at, action_values = np.empty(room, np.uint32), np.empty(room)
    marks = np.zeros(_BATCH + 1, np.uint64)
    for batch in range(first, end, _BATCH):
        count, size = np.uint64(0), min(_BATCH, end - batch)
        for place in range(size):
            for pair in range(offsets[batch + place], offsets[batch + place + 1]):
                looked_at[count] = pair
                count += np.uint64(due[pair] <= drift)
            marks[place + 1] = count
        for item in range(count):
            ahead, row = 0.0, np.uint64(looked_at[item])
            if has_values:
                if len(values) > _CACHED:
                    coming = np.uint64(looked_at[min(item + np.uint64(_AHEAD), count - one)])
                    for entry in range(indptr[coming], indptr[coming + one]):
                        prefetch(values, indices[entry])
                for entry in range(indptr[row], indptr[row + one]):
                    ahead += data[entry] * values[indices[entry]]
            action_values[item] = reward[row] + discount * ahead
        for place in range(size):
            state, best, row = np.uint64(batch + place), -np.inf, np.uint64(0)
            if marks[place] == marks[place + 1]:
                continue
            for item in range(marks[place], marks[place + 1]):
                row = np.uint64(looked_at[item]) if action_values[item] > best else row
                best = max(best, action_values[item])
            for item in range(marks[place], marks[place + 1]):
                # Shrunk and capped, so that single precision can only make it early.
                until = min(0.999999 * (drift + (best - action_values[item])), 1e38)
                due[looked_at[item]] = until if until > 1e-37 else 0.0
            gains[state] = best - values[state]
            low, high = min(low, gains[state]), max(high, gains[state])
            if choice[state] != np.int64(row):
                choice[state], kept = row, np.uint64(starts[state])
                for entry in range(indptr[row], indptr[row + one]):
                    columns[kept], weights[kept] = indices[entry], discount * data[entry]
                    kept += one
                ends[state] = kept
    return low, high


@kernel
def _advance(
    first: int,
    end: int,
    moves: _Moves,
    discount: float,
    mean: float,
    term: _Singles,
    following: _Singles,
    total: _Singles,
) -> tuple[float, float, float]:
    """Add `term - mean` to the total, and find the term after it: its range and its sum."""
    starts, ends, columns, weights = moves
    low, high, added = np.float32(np.inf), np.float32(-np.inf), 0.0
    for state in range(np.uint64(first), np.uint64(end)):
        ahead, coming = np.float32(-discount * mean), state + np.uint64(_AHEAD)
        if len(term) > 4 * _CACHED and coming < end:
            for entry in range(starts[coming], ends[coming]):
                prefetch(term, columns[entry])
        for entry in range(starts[state], ends[state]):
            ahead += weights[entry] * term[columns[entry]]
        following[state] = ahead
        total[state] += term[state] - np.float32(mean)
        if starts[state] < ends[state]:
            low, high, added = min(low, ahead), max(high, ahead), added + float(ahead)
    return float(low), float(high), added


@kernel
def _add(starts: Ints, shape: _Singles, scale: float, level: float, values: Floats) -> None:
    for state in range(len(values)):
        if starts[state] < starts[state + 1]:
            values[state] += level + scale * shape[state]


@kernel
def _pass_on(
    indptr: Ints,
    indices: Ints,
    data: Floats,
    discount: float,
    start: Floats,
    restarts: float,
    arriving: Floats,
    visits: Floats,
) -> tuple[float, float]:
    """A Gauss-Seidel sweep. Returns the change in the visits, and their sum."""
    change = total = 0.0
    for state in range(len(start)):
        amount = arriving[state] + restarts * start[state]
        change += abs(amount - visits[state])
        total += amount
        visits[state], arriving[state] = amount, 0.0
        amount *= discount
        for entry in range(indptr[state], indptr[state + 1]):
            arriving[indices[entry]] += amount * data[entry]
    return change, total
