"""The kernels that pass weight on through the explored graph.

A state's row of `pending` is `(spent, estimate)`. The weight that has arrived and not been passed
on is at most `exp(-spent)`, and `estimate` is the heuristic. Their sum is its promise: the least
soft cost of the paths that it may still make. These only steer the search and bound what it misses,
so they are rounded the safe way and need not be exact.
"""

import numpy as np

from intentio._support.arrays import Floats, Ints, Mask
from intentio._support.compiled import kernel, prefetch, step
from intentio.paths.search.explored import FRONTIER, GOAL

SPENT, ESTIMATE = range(2)

# What a weight gains in nats from another so many nats lighter. It is convex, so chords lie above.
_KNOTS, _LIGHTEST = 64, 32.0  # to a nat, and nats
_GAINS = np.logaddexp(0, -np.arange(_KNOTS * _LIGHTEST + 2) / _KNOTS)


@step
def _joined(one: float, other: float) -> float:
    """Their soft minimum, or up to 1e-5 less. There is no branch, since none could be predicted."""
    apart = abs(one - other)  # NaN if both are infinite
    apart = (apart if apart < _LIGHTEST else _LIGHTEST) * _KNOTS
    knot = np.uint32(apart)
    gain = _GAINS[knot] + (apart - knot) * (_GAINS[knot + np.uint32(1)] - _GAINS[knot])
    return float(min(one, other) - gain)


@kernel
def survey(pending: Floats, slots: Ints) -> tuple[float, float, float, int]:
    """`-log Z`, `-log U`, the best promise, and how many frontier states may lead to a goal."""
    found, best, open_states = np.inf, np.inf, 0
    missed = np.full(8, np.inf)  # Sums side by side need not wait for each other.
    for state in range(len(slots)):
        open_states += (slots[state] == FRONTIER) & (pending[state, ESTIMATE] < np.inf)
        promise = pending[state, SPENT] + pending[state, ESTIMATE]
        if slots[state] == GOAL:
            found = -np.logaddexp(-found, -promise)
        else:
            promise = promise if promise < np.inf else np.inf
            best = min(best, promise)
            missed[state & 7] = _joined(missed[state & 7], promise)
    total = np.inf
    for part in missed:
        total = _joined(total, part)
    return found, total, best, open_states


@kernel
def promising(pending: Floats, slots: Ints, threshold: float, ties: int) -> tuple[Ints, int]:
    """The states whose promise is within the threshold, and how many are on the frontier.

    Of those on the frontier that just equal it, only the first `ties` are taken.
    """
    states, count, unexpanded = np.empty(len(slots) + 1, np.uint32), 0, 0
    for state in range(len(slots)):
        states[count] = state
        promise, is_new = pending[state, SPENT] + pending[state, ESTIMATE], slots[state] == FRONTIER
        is_tied = is_new & (promise == threshold)
        ties -= is_tied
        taken = (slots[state] != GOAL) & (promise <= threshold) & ~(is_tied & (ties < 0))
        count, unexpanded = count + taken, unexpanded + (taken & is_new)
    return states[:count], unexpanded


@step
def _look_ahead(
    offsets: Ints,
    children: Ints,
    costs: Floats,
    slots: Ints,
    pending: Floats,
    wave: Ints,
    place: int,
) -> None:
    """Each load that a state needs gives the address of the next, so they are begun in stages."""
    if place + 16 < len(wave):
        prefetch(slots, wave[place + 16])
        prefetch(pending, 2 * np.int64(wave[place + 16]))
        prefetch(offsets, slots[wave[place + 12]])
        first = offsets[slots[wave[place + 8]]]
        prefetch(children, first)
        prefetch(costs, first)
        near = slots[wave[place + 3]]
        for move in range(offsets[near], offsets[near + 1]):
            prefetch(pending, 2 * np.int64(children[move]))


@kernel
def push(
    offsets: Ints,
    children: Ints,
    costs: Floats,
    slots: Ints,
    levels: Ints,
    is_ranked: bool,
    pending: Floats,
    queued: Mask,
    waves: Ints,
    held: int,
    wave: Ints,
    seeds: Ints,
    depth: int,
    threshold: float,
    most_work: int,
) -> tuple[Ints, Ints, Ints, int, int, int]:
    """Push `wave`, then the states that it lifts within the threshold, and so on.

    Seeds join as the waves reach their depth, so that weight going the same way travels together.
    If the `levels` are ranks, a state waits for its own in `waves[:held]`, and passes on once.
    Stops at a wave with frontier states in it. Returns that wave, the frontier states in it or
    held, the seeds left, the depth, how many are held, and the number of moves pushed along.
    """
    work = 0
    while True:
        size = held
        for place, state in enumerate(wave):
            _look_ahead(offsets, children, costs, slots, pending, wave, place)
            queued[state] = False
            arrived, pending[state, SPENT] = pending[state, SPENT], np.inf
            first, last = offsets[slots[state]], offsets[slots[state] + 1]
            work += 1 + int(last - first)
            for move in range(first, last):
                child = children[move]
                spent = pending[child, SPENT] = _joined(
                    pending[child, SPENT], arrived + costs[move]
                )
                joins = (spent + pending[child, ESTIMATE] <= threshold) > queued[child]
                queued[child] |= joins
                waves[size] = child
                size += joins
        depth = levels[seeds[0]] if len(seeds) and (is_ranked or not size) else depth + 1
        held = 0
        if is_ranked and size:
            held, depth = _hold_back(levels, waves, size, depth if len(seeds) else levels[waves[0]])
        while len(seeds) and levels[seeds[0]] <= depth:
            waves[size] = seeds[0]
            seeds, size = seeds[1:], size + 1
        wave = waves[held:size].copy()
        unexpanded = 0
        for state in wave:
            unexpanded += slots[state] == FRONTIER
        if unexpanded or not size or work >= most_work:
            frontier, unexpanded = np.empty(size, np.uint32), 0
            for state in waves[:size]:
                frontier[unexpanded] = state
                unexpanded += slots[state] == FRONTIER
            return wave, frontier[:unexpanded], seeds, depth, held, work


@step
def _hold_back(ranks: Ints, waves: Ints, size: int, lowest: int) -> tuple[int, int]:
    """Move the states that must wait to the front. Returns their number, and the next rank.

    If nearly every state has a rank of its own, each wave would read them all to move a few. Then
    the lowest sixty-fourth of their range goes together, and some states pass on twice.
    """
    highest = lowest
    for place in range(size):
        lowest, highest = min(lowest, ranks[waves[place]]), max(highest, ranks[waves[place]])
    lowest += max((highest >> 6) - (lowest >> 6) - 1, 0)
    held = 0
    for place in range(size):
        state = waves[place]
        waves[place], waves[held] = waves[held], state
        held += ranks[state] > lowest
    return held, lowest
