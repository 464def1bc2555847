"""Single paths through a solved graph: the likeliest, and random ones."""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from intentio._support.arrays import Floats, Ints, Mask, Table, dense, offsets_of, spans
from intentio._support.compiled import kernel
from intentio.errors import InputError
from intentio.paths.sums.path_sums import PathSums

MAX_STEPS = 200_000_000

_DRAWS = 1 << 16
_CELLS = 1 << 22  # of paths times features, held at once


def likeliest(sums: PathSums, goal: Mask, count: int) -> list[Ints]:
    """The likeliest sequences of states from state 0, best first. Parallel moves add up."""
    if goal[0]:
        return [np.zeros(1, np.int64)]
    offsets, targets, surprise, ahead, onward = _best_ways(sums, goal)
    # Each path leaves an earlier one somewhere, and takes the best way on from there.
    found: list[Ints] = []
    waiting = [(0.0, -1, 0, 0)]  # its loss, the earlier path, the states kept of it, the next state
    while waiting and len(found) < count:
        loss, earlier, kept, state = heappop(waiting)
        rest = [state]
        while not goal[rest[-1]]:
            rest.append(onward[rest[-1]])
        tail = np.array(rest)
        step, move = spans(offsets[tail[:-1]], offsets[tail[:-1] + 1])
        other = targets[move] != tail[step + 1]
        step, move = step[other], move[other]
        losses = loss + surprise[move] + ahead[targets[move]] - ahead[tail[step]]
        for best in np.argsort(losses, kind="stable")[: count - len(found) - 1]:
            heappush(
                waiting, (losses[best], len(found), kept + step[best] + 1, targets[move[best]])
            )
        found.append(np.append(found[earlier][:kept], tail) if kept else tail)
    return found


def _best_ways(sums: PathSums, goal: Mask) -> tuple[Ints, Ints, Floats, Floats, Ints]:
    """The moves, with parallel ones merged, and each state's least surprise and next state."""
    adjacency, size = sums.adjacency, len(sums.adjacency)
    live = np.flatnonzero(sums.to_go[adjacency.targets] < np.inf)
    pairs = adjacency.sources[live] * np.int64(size) + adjacency.targets[live]
    order = np.argsort(pairs)
    first = np.flatnonzero(np.diff(pairs[order], prepend=-1))
    sources, targets = np.divmod(pairs[order][first], size)
    costs = -np.logaddexp.reduceat(-sums.costs[live[order]], first)
    # Unlike a cost, a move's surprise is never negative.
    surprise = np.maximum(costs + sums.to_go[targets] - sums.to_go[sources], 0)
    # Built from triplets, it keeps the moves of length 0.
    turned = sparse.csr_array(
        (surprise, (targets.astype(np.int32), sources.astype(np.int32))), shape=(size, size)
    )
    goals = np.flatnonzero(goal)
    ahead, onward, _ = dijkstra(turned, indices=goals, return_predecessors=True, min_only=True)
    return offsets_of(sources, size), targets, surprise, ahead, onward


def draw(sums: PathSums, starts: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """A path from each start: all their moves in a row, and the offset of each path among them."""
    adjacency, ending = sums.adjacency, sums.ending
    ends = ending < np.inf
    stopping = np.zeros(len(adjacency))
    stopping[ends] = np.exp(sums.to_go[ends] - ending[ends])
    pieces: list[Ints] = [np.empty(0, np.int64)]
    lengths, steps = np.zeros(len(starts) + 1, np.int64), 0
    path, state, starts = 0, -1, starts.astype(np.int64)
    graph = adjacency.offsets, adjacency.targets, sums.chances, stopping
    while path < len(starts):
        draws = rng.random(min(_DRAWS, 256 + steps + len(starts)))
        moves, path, state = _walk(*graph, starts, lengths[1:], draws, path, state)
        pieces.append(moves)
        if (steps := steps + len(moves)) > MAX_STEPS:
            raise InputError(f"The paths would have over {MAX_STEPS:,} steps in all. Draw fewer.")
    return np.concatenate(pieces), lengths.cumsum()


def listed(
    sums: PathSums, starts: Ints, rng: np.random.Generator, labels: Callable[[Ints], list[Any]]
) -> list[list[Any]]:
    """As `draw`, but each path as its states' labels. Every start is labelled as state 0 is."""
    moves, offsets = draw(sums, starts, rng)
    start, *states = labels(np.append(0, sums.adjacency.targets[moves]))
    return [[start, *states[first:last]] for first, last in pairwise(offsets.tolist())]


def sampled_covariance(
    sums: PathSums, table: Table, rows: Ints, starts: Ints, shares: Floats, draws: int
) -> Floats:
    """Of a path's features, added up over `starts` by share, from so many paths from each."""
    width, rng = table.shape[1], np.random.default_rng(0)
    covariance = np.zeros((width, width))
    for some in np.array_split(np.arange(len(starts)), len(starts) * draws * width // _CELLS + 1):
        moves, offsets = draw(sums, starts[some].repeat(draws), rng)
        shape = len(offsets) - 1, table.shape[0]
        uses = sparse.csr_array((np.ones(len(moves)), rows[moves], offsets), shape=shape)
        totals = dense(uses @ table).reshape(len(some), draws, width)
        totals -= totals.mean(axis=1, keepdims=True)
        totals *= np.sqrt(shares[some] / (draws - 1))[:, None, None]
        # Once centred and scaled, single precision is enough, and twice as fast.
        sizes = np.maximum(totals.max(axis=(0, 1), initial=0), 1e-150)
        flat = np.divide(totals, sizes, np.empty(totals.shape, np.float32)).reshape(-1, width)
        covariance += flat.T @ flat * np.outer(sizes, sizes)
    return covariance


@kernel
def _walk(
    offsets: Ints,
    targets: Ints,
    chances: Floats,
    stopping: Floats,
    starts: Ints,
    lengths: Ints,
    draws: Floats,
    path: int,
    state: int,
) -> tuple[Ints, int, int]:
    """Go on with `path` from `state`, or from its start if that is -1, while the draws last."""
    moves, count = np.empty(len(draws), np.int64), 0
    for left in draws:
        if state < 0:
            state = starts[path]
        left -= stopping[state]
        chosen = -1
        for move in range(np.int64(offsets[state]), np.int64(offsets[state + 1])):
            if left < 0:
                break
            if chances[move] > 0:
                chosen, left = move, left - chances[move]
        if chosen >= 0:
            moves[count], state = chosen, targets[chosen]
            count += 1
            lengths[path] += 1
        else:
            path, state = path + 1, -1
            if path == len(starts):
                break
    return moves[:count], path, state
