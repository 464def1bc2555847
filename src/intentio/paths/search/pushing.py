"""The kernels that pass weight on through the explored graph.

A state's row of `pending` is `(least, multiple, estimate)`. The weight that has arrived and not
been passed on is `multiple * exp(-least)`, which cannot underflow, and `estimate` is the heuristic.
Its promise is `-log(weight) + estimate`: the least soft cost of the paths that it may still make.
"""

import numpy as np

from intentio._support.arrays import Floats, Ints, Mask
from intentio._support.compiled import kernel, loop, prefetch, step
from intentio.paths.search.explored import FRONTIER, GOAL
from intentio.paths.sums.path_sums import NEGLIGIBLE

LEAST, MULTIPLE, ESTIMATE = range(3)


@step
def fading(nats: float) -> float:
    """`exp(-nats)` to rounding, from 0 to 300. Unlike the C library's, its calls overlap."""
    power = -min(nats, 300.0) * 1.4426950408889634
    shifted = power + 6755399441055744.0  # This leaves the nearest integer in the last bits.
    whole = shifted - 6755399441055744.0
    x = (-min(nats, 300.0) - whole * 0.6931471803691238) - whole * 1.9082149292705877e-10
    square = x * x
    fourth = square * square
    low = (1 + x) + square * (1 / 2 + x * (1 / 6))
    middle = (1 / 24 + x * (1 / 120)) + square * (1 / 720 + x * (1 / 5040))
    high = (1 / 40320 + x * (1 / 362880)) + square * (1 / 3628800 + x * (1 / 39916800))
    series = low + fourth * (middle + fourth * (high + fourth * (1 / 479001600)))
    scale = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    return float(series * scale)


@step
def _rough_log(value: float) -> float:
    """Never above `log(value)`, nor 0.06 below it. A float's bits are nearly its logarithm."""
    return float(np.float64(value).view(np.int64) * 2.0**-52 - 1023) * 0.6931471805599453


@step
def _promise(pending: Floats, state: int) -> float:
    least, multiple = pending[state, LEAST], pending[state, MULTIPLE]
    return float(least + pending[state, ESTIMATE] - _rough_log(multiple))


@step
def _receive(pending: Floats, state: int, cost: float) -> float:
    """Returns its new promise. There is no branch, since none could be predicted."""
    gain = pending[state, LEAST] - cost
    share, lowers = fading(abs(gain)), np.float64(gain > 0)
    kept, added = max(share, 1 - lowers), max(share, lowers)
    pending[state, LEAST] = min(pending[state, LEAST], cost)
    pending[state, MULTIPLE] = pending[state, MULTIPLE] * kept + added
    return _promise(pending, state)


@kernel
def survey(pending: Floats, slots: Ints) -> tuple[float, float, float, int]:
    """`-log Z`, `-log U`, the best promise, and how many frontier states may lead to a goal."""
    least, terms = np.full(2, np.inf), np.zeros(2)
    best, open_states = np.inf, 0
    for state in range(len(slots)):
        open_states += slots[state] == FRONTIER and pending[state, ESTIMATE] < np.inf
        cost = pending[state, LEAST] + pending[state, ESTIMATE]
        if not cost < np.inf:
            continue
        side = 0 if slots[state] == GOAL else 1
        if side:
            best = min(best, _promise(pending, state))
        if cost < least[side]:
            terms[side] = terms[side] * np.exp(cost - least[side]) + pending[state, MULTIPLE]
            least[side] = cost
        elif cost - least[side] < 2 * NEGLIGIBLE:
            terms[side] += pending[state, MULTIPLE] * np.exp(least[side] - cost)
    return least[0] - np.log(terms[0]), least[1] - np.log(terms[1]), best, open_states


@kernel
def promising(pending: Floats, slots: Ints, threshold: float) -> tuple[Ints, Floats]:
    """The states whose promise is within the threshold, and those promises."""
    states, promises = np.empty(len(slots), np.uint32), np.empty(len(slots))
    count = 0
    for state in range(len(slots)):
        promise = _promise(pending, state)
        if slots[state] != GOAL and promise <= threshold:
            states[count], promises[count] = state, promise
            count += 1
    return states[:count], promises[:count]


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
        prefetch(pending, 3 * np.int64(wave[place + 16]))
        prefetch(offsets, slots[wave[place + 12]])
        first = offsets[slots[wave[place + 8]]]
        prefetch(children, first)
        prefetch(costs, first)
        near = slots[wave[place + 3]]
        for move in range(offsets[near], offsets[near + 1]):
            prefetch(pending, 3 * np.int64(children[move]))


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
            arrived = pending[state, LEAST] - np.log(pending[state, MULTIPLE])
            pending[state, LEAST], pending[state, MULTIPLE] = np.inf, 1.0
            first, last = offsets[slots[state]], offsets[slots[state] + 1]
            work += 1 + int(last - first)
            for move in range(first, last):
                child = children[move]
                joins = (_receive(pending, child, arrived + costs[move]) <= threshold) > queued[
                    child
                ]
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


@loop
def sweep_back(
    offsets: Ints, children: Ints, costs: Floats, states: Ints, slots: Ints, to_go: Floats
) -> None:
    """The soft cost-to-go of the expanded states in `slots`, each after all that it leads to."""
    for place in range(len(slots)):
        slot = slots[place]
        if place + 8 < len(slots):
            prefetch(offsets, slots[place + 8])
            prefetch(children, offsets[slots[place + 4]])
            prefetch(costs, offsets[slots[place + 4]])
        least, terms = np.inf, 0.0
        for move in range(offsets[slot], offsets[slot + 1]):
            least = min(least, costs[move] + to_go[children[move]])
        if least < np.inf:
            for move in range(offsets[slot], offsets[slot + 1]):
                terms += fading(costs[move] + to_go[children[move]] - least)
            to_go[states[slot]] = least - np.log(terms)
