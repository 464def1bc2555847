"""Questions that depend only on which moves are possible, not on how likely they are."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from intentio._support.arrays import Floats, Ints, Mask, Matrix, csr_parts, owners
from intentio._support.compiled import loop
from intentio._support.reachability import steps_from
from intentio.model import Problem


def reachable(problem: Problem, allowed: Mask) -> Mask:
    """The states that the start can lead to, through the allowed pairs."""
    if (starts := problem.start > 0).all():
        return starts
    offsets, indptr, indices, _ = problem.rows
    usable = allowed.repeat(np.diff(indptr))
    return steps_from(starts, indptr[offsets], indices, usable) >= 0


def keeping_out(problem: Problem, allowed: Mask, avoided: Mask) -> Mask:
    """The allowed pairs after which the avoided states can be kept out of for ever."""
    kept = allowed & ~avoided[problem.layout.state]
    options = np.bincount(problem.layout.state[kept], minlength=len(avoided))
    lost = np.flatnonzero(avoided | (~problem.stops & (options == 0)))
    _remove_risky_pairs(
        *problem.arrivals, kept, options, np.pad(lost, (0, len(avoided))), len(lost)
    )
    return kept


def surely_ending(problem: Problem, allowed: Mask) -> Mask:
    """The allowed pairs after which some policy stops with probability 1."""
    indptr, indices, _ = csr_parts(problem.matrix)
    waits = (np.diff(indptr) == 1) & (indices[indptr[:-1]] == problem.layout.state)
    # Waiting never helps, and counting it as a way out would remove only one state a round.
    kept = allowed & ~waits
    while True:
        lost = _steps_to_stop(problem, kept) < 0
        narrowed = keeping_out(problem, kept, lost)
        if np.array_equal(narrowed, kept):
            return np.asarray(kept | (allowed & waits & ~lost[problem.layout.state]))
        kept = narrowed


def towards_stopping(problem: Problem, allowed: Mask) -> Ints:
    """For each state, an allowed pair that may bring a stop nearer, or -1 if there is none."""
    choice = np.empty(len(problem.start), np.int64)
    _descend(*problem.rows, allowed, _steps_to_stop(problem, allowed), choice)
    return choice


def closed_classes(moves: Matrix) -> Ints:
    """Number the sets of states that a chain never leaves. Other states, and stops, get -1."""
    count, component = connected_components(moves, connection="strong")
    source = component[owners(moves.indptr)]
    closed = np.zeros(count, bool)
    closed[source] = True
    closed[source[source != component[moves.indices]]] = False
    return np.where(closed, np.cumsum(closed) - 1, -1)[component]


def _steps_to_stop(problem: Problem, allowed: Mask) -> Ints:
    """The fewest steps in which luck can bring each state to a stop, or -1."""
    offsets, arriving, owner = problem.arrivals
    return steps_from(problem.stops, offsets, owner[arriving], allowed[arriving])


@loop
def _remove_risky_pairs(
    offsets: Ints, arriving: Ints, owner: Ints, kept: Mask, options: Ints, lost: Ints, count: int
) -> None:
    """`lost` is a stack of `count` states, with room for all."""
    while count:
        count -= 1
        state = lost[count]
        for entry in range(offsets[state], offsets[state + 1]):
            pair = arriving[entry]
            if kept[pair]:
                kept[pair] = False
                options[owner[pair]] -= 1
                if options[owner[pair]] == 0:
                    lost[count], count = owner[pair], count + 1


@loop
def _descend(
    offsets: Ints,
    indptr: Ints,
    indices: Ints,
    data: Floats,
    allowed: Mask,
    distance: Ints,
    choice: Ints,
) -> None:
    """Among the pairs that may lower the distance, take the one that lowers it most on average."""
    for state in range(len(distance)):
        choice[state], least = -1, np.inf
        for pair in range(offsets[state], offsets[state + 1]):
            if allowed[pair]:
                mean, nearer = 0.0, False
                for entry in range(indptr[pair], indptr[pair + 1]):
                    after = distance[indices[entry]]
                    mean += data[entry] * (after if after >= 0 else len(distance))
                    nearer |= 0 <= after < distance[state]
                if nearer and mean < least:
                    choice[state], least = pair, mean
