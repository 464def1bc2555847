"""The part of an implicit graph that has been seen, in arrays."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import dataclass
from functools import partial

import numpy as np

from intentio._support.arrays import Floats, Ints, Mask, Table, spans
from intentio._support.compiled import kernel, loop
from intentio.errors import InputError
from intentio.paths.search.graphs import Moves, Source
from intentio.paths.search.index import Index, with_room
from intentio.paths.sums.adjacency import Adjacency

FRONTIER, GOAL = -1, -2

_BATCH_MOVES = 1 << 16  # so that the user's arrays stay in the processor's cache
_REPORT_MOVES = 1 << 20
_LEAST_ROUNDS = 200_000  # Without a limit, an endless corridor would be walked for many minutes.

_log = logging.getLogger("intentio")


class OutOfRoomError(Exception):
    """Holds the limit that a search has reached, as its user would write it."""


@dataclass(frozen=True, eq=False)
class Subgraph:
    """Explored states, renumbered so that the expanded come first, and the start first of all."""

    states: Ints
    adjacency: Adjacency
    moves: Mask | slice  # which of the explored moves these are
    goal: Mask
    frontier: Mask

    @property
    def ending(self) -> Floats:
        return np.where(self.goal, 0.0, np.inf)


class Explored:
    """States are numbered as they are found, and moves as their sources are expanded.

    Attributes:
        slots: Per state, `FRONTIER`, `GOAL`, or its place among the expanded.
        levels: Per state, its rank or, with none, the length of the path that found it, up to
            65,535.
        expansions: The expanded states, in that order.
        offsets: Per expanded state, its first move.
        children, costs: Per move.

    These arrays are longer than what is in use.
    """

    def __init__(self, source: Source, max_states: int, max_moves: int) -> None:
        self.source, self.max_states, self.max_moves = source, max_states, max_moves
        self.index, self.slots = Index(), np.empty(64, np.int32)
        self.levels: Ints = np.empty(64, np.int64 if source.is_ranked else np.uint16)
        self.expansions, self.offsets = np.empty(64, np.uint32), np.zeros(65, np.uint32)
        self.children, self.costs = np.empty(64, np.uint32), np.empty(64)
        self._features = np.empty(0)  # per move: its features, or their row in the source's table
        self.expanded = self.moves = self._rounds = self._admitted = 0
        self._subgraphs: dict[bool, Subgraph] = {}
        self.add(source.start)

    def __len__(self) -> int:
        return len(self.index)

    def __getstate__(self) -> dict[str, object]:
        """Only what is in use, so that little is copied or sent to a worker."""
        used = {"slots": len(self), "levels": len(self), "expansions": self.expanded}
        used |= dict.fromkeys(("children", "costs", "_features"), self.moves)
        used["offsets"] = self.expanded + 1
        trimmed = {name: getattr(self, name)[:length] for name, length in used.items()}
        return vars(self) | trimmed | {"_subgraphs": {}}

    def copy(self) -> "Explored":
        """Arrays and weights of its own, on the same graph."""
        made = deepcopy(self, {id(self.source): copy(self.source)})
        made._subgraphs.update(self._subgraphs)
        return made

    def add(self, key: int) -> int:
        """The number of a state, which joins the frontier if it is new."""
        number = np.empty(1, np.uint32)
        self.index.add(np.array([key], np.int64), number)
        self._admit()
        self._subgraphs.clear()
        return int(number[0])

    def name(self, state: int) -> str:
        return self.source.name(self.index.keys[state])

    def frontier(self, first: int = 0) -> Ints:
        return first + np.flatnonzero(self.slots[first : len(self)] == FRONTIER)

    def moves_of(self, states: Ints) -> tuple[Ints, Ints]:
        """Per move of some expanded states, its source's position among them, and its number."""
        slots = self.slots[states]
        return spans(*self.offsets[[slots, slots + 1]].astype(np.int64))

    def frontiers(self) -> Iterator[Ints]:
        """Each layer of a full listing, given that the one before has been expanded."""
        first = 0
        while len(frontier := self.frontier(first)):
            first = len(self)
            yield frontier

    def expand(self, states: Ints) -> None:
        """Expand distinct frontier states, in batches."""
        self._subgraphs.clear()
        batches = self._batches(states)
        if 2 * len(states) * (self.moves + 1) < _BATCH_MOVES * (self.expanded + 1):
            for batch, found in batches:
                self.index.add(found.children, self._room_for(found))
                self._store(found)
                self._link(batch, found.parents)
            return
        # A helper numbers one batch's children while the graph makes the next. The graph's code
        # stays on the caller's thread, and may use its arrays again.
        with ThreadPoolExecutor(1) as helper:
            ahead = next(batches, None)
            while ahead is not None:
                batch, found = ahead
                finish = partial(self.index.add, found.children.copy(), self._room_for(found))
                with suppress(RuntimeError):  # Once the main thread has ended, no helper may start.
                    finish = partial(helper.submit(finish).result)
                parents = found.parents.copy()
                self._store(found)
                try:
                    ahead = next(batches, None)
                finally:
                    finish()
                    self._link(batch, parents)

    def _batches(self, states: Ints) -> Iterator[tuple[Ints, Moves]]:
        expanded, moves, keys = self.expanded, self.moves, self.index.keys
        while len(states):
            if expanded >= self.max_states:
                raise OutOfRoomError(f"max_states={self.max_states:,}")
            self._rounds += 1
            if self._rounds > (most := max(self.max_states // 20, _LEAST_ROUNDS)):
                raise OutOfRoomError(
                    f"{most:,} calls of expand, the most for max_states={self.max_states:,},"
                )
            size = _BATCH_MOVES * (expanded + 1) // (moves + 1) + 1
            size = min(size, 4 * expanded + 16, self.max_states - expanded)
            batch, states = states[:size].astype(np.uint32), states[size:]
            found = self.source.expand(keys[batch])
            expanded, moves = expanded + len(batch), moves + len(found.parents)
            if moves > self.max_moves:
                raise OutOfRoomError(f"max_moves={self.max_moves:,}")
            yield batch, found

    def make_room(self, moves: int) -> None:
        self.children = with_room(self.children, self.moves, min(moves, self.max_moves))
        self.costs = with_room(self.costs, self.moves, min(moves, self.max_moves))

    def _room_for(self, found: Moves) -> Ints:
        self.make_room(last := self.moves + len(found.parents))
        return self.children[self.moves : last]

    def _store(self, found: Moves) -> None:
        first, last = self.moves, self.moves + len(found.parents)
        self.costs[first:last] = found.costs
        if found.features is not None:
            if not first:
                kind = np.float64 if self.source.table is None else np.int32
                self._features = np.empty_like(found.features, kind, "C")
            self._features = with_room(self._features, first, last)
            self._features[first:last] = found.features

    def _link(self, batch: Ints, parents: Ints) -> None:
        """Give the moves just stored to their sources."""
        known, first, last = self._admitted, self.moves, self.moves + len(parents)
        done = self.expanded + len(batch)
        self.expansions = with_room(self.expansions, self.expanded, done)
        self.offsets = with_room(self.offsets, self.expanded + 1, done + 1)
        self._admit()
        self.expansions[self.expanded : done] = batch
        children, offsets = self.children[first:last], self.offsets[self.expanded : done + 1]
        self.slots[batch] = np.arange(self.expanded, done, dtype=np.int32)
        ranked = self.source.is_ranked
        fall = _attach(batch, parents, children, known, self.levels, ranked, offsets)
        self.expanded, self.moves = done, last
        if fall >= 0:
            raise self._falling(int(batch[parents[fall]]), int(children[fall]))
        if first // _REPORT_MOVES != last // _REPORT_MOVES:
            _log.info("Exploring: %s states, %s moves", f"{done:,}", f"{last:,}")

    def _falling(self, before: int, after: int) -> InputError:
        return InputError(
            f"Every move must raise the rank, but one goes from {self.name(before)}, of rank "
            f"{self.levels[before]}, to {self.name(after)}, of rank {self.levels[after]}. If "
            "the graph has cycles, leave rank out."
        )

    def _admit(self) -> None:
        first, count, self._admitted = self._admitted, len(self), len(self)
        if count > first:
            self.slots = with_room(self.slots, first, count)
            self.levels, keys = with_room(self.levels, first, count), self.index.keys[first:]
            self.slots[first:count] = FRONTIER - self.source.is_goal(keys)
            self.levels[first:count] = self.source.ranks(keys) if self.source.is_ranked else 0

    def by_level(self, states: Ints) -> Ints:
        """Sorted, with ties as they stand, which suits the cache."""
        states = np.ascontiguousarray(states, np.uint32)
        if len(counted := _counting_sort(states, self.levels)) == len(states):
            return counted
        return states[np.argsort(self.levels[states], stable=True)]

    def features(self) -> tuple[Table, Ints]:
        """A table of features, and each move's row in it."""
        if self.source.table is not None:
            return self.source.table, self._features[: self.moves].astype(np.int32, copy=False)
        table = self._features[: self.moves].reshape(self.moves, self.source.width or 0)
        return table, np.arange(self.moves, dtype=np.int32)

    def costs_at(self, weights: Floats) -> Floats:
        table, rows = self.features()
        return np.asarray(table @ weights)[rows]

    def reweigh(self, weights: Floats) -> None:
        self.source.reweigh(weights)
        self.costs = self.costs_at(weights) if self.moves else np.empty(0)

    def forget_costs(self) -> None:
        """To save memory. Only `reweigh` lets the exploring go on."""
        self.costs = np.empty(0)

    def subgraph(self, *, with_frontier: bool) -> Subgraph:
        slots = self.slots[: len(self)]
        with_frontier = with_frontier or not (slots == FRONTIER).any()
        if with_frontier not in self._subgraphs:
            others = np.flatnonzero(slots < 0 if with_frontier else slots == GOAL)
            states = np.concatenate([self.expansions[: self.expanded], others.astype(np.uint32)])
            place = slots.copy()
            place[others] = np.arange(self.expanded, len(states))
            offsets = np.empty(len(states) + 1, np.uint32)
            targets, kept = np.empty(self.moves, np.uint32), np.empty(self.moves, bool)
            count = _renumber(
                self.offsets[: self.expanded + 1], self.children, place, offsets, targets, kept
            )
            adjacency = Adjacency(offsets, targets[:count])
            if self.source.is_ranked:
                adjacency.follow(place[self.by_level(states)[::-1]])
            self._subgraphs[with_frontier] = Subgraph(
                states,
                adjacency,
                slice(None) if count == self.moves else kept,
                slots[states] == GOAL,
                slots[states] == FRONTIER,
            )
        return self._subgraphs[with_frontier]

    def costs_in(self, subgraph: Subgraph) -> Floats:
        return self.costs[: self.moves][subgraph.moves]


@loop
def _attach(
    batch: Ints,
    parents: Ints,
    children: Ints,
    known: int,
    levels: Ints,
    is_ranked: bool,
    offsets: Ints,
) -> int:
    """Fill in the batch's offsets and its children's depths. Returns a move that fails to rise."""
    for place in range(len(batch)):
        offsets[place + 1] = offsets[0]
    for move in range(len(parents)):
        position = np.uint64(parents[move])
        offsets[position + np.uint64(1)] = offsets[0] + move + 1
        level = levels[batch[position]]
        if is_ranked:
            if levels[children[move]] <= level:
                return move
        else:  # New states were numbered in this same order.
            is_new = children[move] == known
            levels[children[move]] += min(level + 1, 2**16 - 1) * is_new
            known += is_new
    for place in range(len(batch)):  # for states with no moves
        offsets[place + 1] = max(offsets[place + 1], offsets[place])
    return -1


@kernel
def _counting_sort(states: Ints, levels: Ints) -> Ints:
    """Nothing, if the levels are too far apart."""
    lowest, highest = np.inf, -np.inf
    for state in states:
        lowest, highest = min(lowest, levels[state]), max(highest, levels[state])
    if not -(2.0**52) < lowest <= highest < min(lowest + 4 * len(states) + 256, 2.0**52):
        return np.empty(0, np.uint32)
    base, ordered = np.int64(lowest), np.empty(len(states), np.uint32)
    free = np.zeros(int(highest - lowest) + 2, np.uint32)
    for state in states:
        free[levels[state] - base + 1] += 1
    for level in range(1, len(free)):
        free[level] += free[level - 1]
    for state in states:
        ordered[free[levels[state] - base]] = state
        free[levels[state] - base] += 1
    return ordered


@kernel
def _renumber(
    old_offsets: Ints, children: Ints, place: Ints, offsets: Ints, targets: Ints, kept: Mask
) -> int:
    count = 0
    for state in range(len(old_offsets) - 1):
        offsets[state] = count
        for move in range(old_offsets[state], old_offsets[state + 1]):
            target = place[children[move]]
            kept[move] = target >= 0
            targets[count] = target
            count += target >= 0
    offsets[len(old_offsets) - 1 :] = count
    return count
