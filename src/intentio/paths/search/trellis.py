"""A sample of a graph's paths, whose weights add up to an unbiased estimate of the whole sum.

Each step expands a bounded wave of weighted states, and merges equal children. Those that promise
most are kept, and the rest are drawn systematically, each survivor taking on the weight of those
that fell (Fearnhead and Clifford). A state that is met at two steps is two nodes of the trellis.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from intentio._support.arrays import Floats, Ints, Mask, Table, offsets_of, sum_by
from intentio.errors import ConvergenceError
from intentio.paths.search.backward import diverges
from intentio.paths.search.graphs import Keys, Source
from intentio.paths.search.index import Index
from intentio.paths.sums.adjacency import Adjacency
from intentio.paths.sums.linear import DivergentLoopError
from intentio.paths.sums.path_sums import PathSums, soft_distances, soft_minimum

MAX_STEPS = 10_000

# While every wave fits, weight is drawn for only after so many steps, and so many nats behind what
# has arrived. A dear start may lead to very many paths.
_PATIENCE, _SPENT = 256, 25.0
_FIRST_CHECK = 128  # steps, after which a diverging loop is looked for
_CHECKED_WAVES = 32


class _Wave(NamedTuple):
    """Nodes, and the moves into them from the wave before."""

    keys: Keys
    goal: Mask
    chances: Floats  # with which each was kept
    parents: Ints
    children: Ints
    costs: Floats
    features: Any

    def only(self, kept: Mask) -> "_Wave":
        moves = np.flatnonzero(kept[self.children])
        return _Wave(
            self.keys[kept],
            self.goal[kept],
            self.chances[kept],
            self.parents[moves],
            (np.cumsum(kept, dtype=np.int32) - 1)[self.children[moves]],
            self.costs[moves],
            None if self.features is None else self.features[moves],
        )


class Draw(NamedTuple):
    distance: float
    waves: list[_Wave]  # of only the nodes that lead to a goal
    is_exact: bool  # No wave was wider than allowed.


def draw(
    source: Source,
    width: int,
    max_steps: int,
    rng: np.random.Generator,
    pinned: Sequence[Keys] = (),
) -> Draw:
    """`pinned` has, for each step, states that are kept for certain. That brings no bias."""
    keys, none = np.array([source.start], np.int64), np.zeros(0, np.int32)
    waves = [_Wave(keys, source.is_goal(keys), np.ones(1), none, none, np.zeros(0), None)]
    spent, distance = np.zeros(1), 0.0 if waves[0].goal[0] else np.inf
    is_exact, check = True, _FIRST_CHECK
    while len(live := np.flatnonzero(~waves[-1].goal).astype(np.int32)):
        if len(waves) in (check, max_steps + 1):
            _refuse_divergence(source, waves[-_CHECKED_WAVES:])
            check *= 4
        if len(waves) > max_steps:
            raise _endless(source, max_steps, distance)
        moves, index = source.expand(waves[-1].keys[live]), Index()
        index.add(moves.children, children := np.empty(len(moves.children), np.uint32))
        keys, parents, children = index.keys, live[moves.parents], children.view(np.int32)
        spent = _merged(spent[parents] + moves.costs, children, len(keys))
        goal = source.is_goal(keys) if len(keys) else np.zeros(0, bool)
        distance = soft_minimum(np.append(spent[goal], distance))
        promise = spent[~goal] + _guesses(source, keys[~goal])
        is_exact &= bool(np.count_nonzero(promise < np.inf) <= width)
        # Once a wave has been thinned, more care would be lost in the noise.
        margin = (_SPENT if len(waves) > _PATIENCE else np.inf) if is_exact else np.log(10 * width)
        chances = np.ones(len(keys))
        chances[~goal] = _chances(promise, width, distance + margin)
        if len(waves) < len(pinned):
            chances[np.isin(keys, pinned[len(waves)])] = 1
        kept = np.ones(len(keys), bool)
        if len(drawn := np.flatnonzero(chances < 1)):
            kept[drawn] = np.diff(np.floor(chances[drawn].cumsum() + rng.random()), prepend=0) > 0
        wave = _Wave(keys, goal, chances, parents, children, moves.costs, moves.features)
        waves.append(wave.only(kept))
        spent = spent[kept] + np.log(chances[kept])
    return Draw(distance, _pruned(waves), is_exact)


def _merged(spent: Floats, nodes: Ints, count: int) -> Floats:
    least = np.full(count, np.inf)
    np.minimum.at(least, nodes, spent)
    return np.asarray(least - np.log(sum_by(nodes, np.exp(least[nodes] - spent), count)))


def _guesses(source: Source, keys: Keys) -> Floats:
    """Where the heuristic knows nothing, its most hopeful answer stands in."""
    guesses = source.estimate(keys)
    if (unknown := guesses == -np.inf).any():
        known = guesses[np.isfinite(guesses)]
        return np.where(unknown, known.min() if len(known) else 0.0, guesses)
    return guesses


def _chances(promise: Floats, width: int, spent: float) -> Floats:
    """In proportion to `exp(-promise)`, up to 1. They add up to `width` at most."""
    if (hopeful := np.count_nonzero(promise < np.inf)) > width:
        best = np.partition(promise, width)
        best[:width].sort()
        # With the best k kept for certain, the rest share `width - k` places.
        rests = np.logaddexp.accumulate(
            np.append(-soft_minimum(best[width:]), -best[width - 1 :: -1])
        )
        levels = np.log(np.arange(width, 0, -1)) - rests[:0:-1]
        spent = min(spent, float(levels[np.argmax(best[:width] >= levels)]))
    if spent == np.inf or not hopeful:
        return np.asarray(1.0 * (promise < np.inf))
    return np.asarray(np.exp(np.minimum(spent - promise, 0.0)))


def _pruned(waves: list[_Wave]) -> list[_Wave]:
    found: list[_Wave] = []
    for wave in reversed(waves):
        useful = wave.goal.copy()
        if found:
            useful[found[-1].parents] = True
            places = np.cumsum(useful, dtype=np.int32) - 1
            found[-1] = found[-1]._replace(parents=places[found[-1].parents])
        if useful.any():
            found.append(wave.only(useful))
    return found[::-1]


def _refuse_divergence(source: Source, waves: Sequence[_Wave]) -> None:
    """Solve exactly among the states of the last waves."""
    keys = np.unique(np.concatenate([wave.keys[~wave.goal] for wave in waves]))
    moves = source.expand(keys)
    targets = np.searchsorted(keys, moves.children).clip(max=len(keys) - 1)
    inner = keys[targets] == moves.children
    adjacency = Adjacency(offsets_of(moves.parents[inner], len(keys)), targets[inner])
    try:
        soft_distances(adjacency, moves.costs[inner], np.zeros(len(keys)))
    except DivergentLoopError as loop:
        error = diverges(source.name(keys[loop.state]))
        error.add_note("If they lead to no goal, give a heuristic that is infinite there.")
        raise error from None


def _endless(source: Source, max_steps: int, distance: float) -> ConvergenceError:
    advice = "No goal has been met: check is_goal, or give a heuristic that leads to one"
    if distance < np.inf:
        advice = "The sum may diverge, or nearly: raise the costs"
    return ConvergenceError(
        f"Paths from {source.name(source.start)} were still going after max_steps={max_steps:,}. "
        f"{advice}, or raise the limit."
    )


@dataclass(frozen=True, eq=False)
class Trellis:
    """Several draws side by side. A move's `surcharge` is the log of its target's chance."""

    starts: Ints
    keys: Keys
    goal: Mask
    adjacency: Adjacency
    costs: Floats
    surcharges: Floats
    table: Table  # None if the graph gives costs
    rows: Ints

    @classmethod
    def of(cls, draws: Sequence[Draw], source: Source) -> "Trellis":
        """Each must have reached a goal."""
        waves = [wave for one in draws for wave in one.waves]
        firsts = np.cumsum([0, 0, *(len(wave.keys) for wave in waves)])
        keys, goal, chances, _, _, costs = map(np.concatenate, list(zip(*waves, strict=True))[:6])
        sources = np.concatenate([x.parents + firsts[n] for n, x in enumerate(waves)])
        targets = np.concatenate([x.children + firsts[n + 1] for n, x in enumerate(waves)])
        adjacency = Adjacency(offsets_of(sources, len(keys)), targets)
        adjacency.follow(np.arange(len(keys))[::-1])
        features = [wave.features for wave in waves if wave.features is not None]
        table, rows = source.table, np.arange(len(costs))
        if table is not None:
            rows = np.concatenate([rows[:0], *features])
        elif source.has_features:
            table = np.concatenate([np.empty((0, source.width or 0)), *features])
        starts = firsts[1 + np.cumsum([0, *(len(one.waves) for one in draws[:-1])])]
        surcharges = np.log(chances)[targets]
        return cls(starts, keys, goal, adjacency, costs, surcharges, table, rows.astype(np.int32))

    @cached_property
    def sums(self) -> PathSums:
        """At the costs that it was drawn with."""
        return self.summed(self.costs)

    def summed(self, costs: Floats) -> PathSums:
        """The estimate is unbiased at any costs, though less precise far from its own."""
        return PathSums(self.adjacency, costs + self.surcharges, np.where(self.goal, 0.0, np.inf))
