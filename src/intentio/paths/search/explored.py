"""The part of an implicit graph that has been seen, in arrays."""

import logging
from collections.abc import Iterator
from copy import copy, deepcopy
from dataclasses import dataclass

import numpy as np

from intentio._support.arrays import Floats, Ints, Mask, Table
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
        depths: Per state, the length of the path that found it.
        ranks: Per state, if the graph has them.
        expansions: The expanded states, in that order.
        offsets: Per expanded state, its first move.
        children, costs: Per move.

    These arrays are longer than what is in use.
    """

    def __init__(self, source: Source, max_states: int, max_moves: int) -> None:
        self.source, self.max_states, self.max_moves = source, max_states, max_moves
        self.index, self.ranks = Index(), np.empty(0, np.int64)
        self.slots, self.depths = np.empty(64, np.int32), np.zeros(64, np.int32)
        self.expansions, self.offsets = np.empty(64, np.uint32), np.zeros(65, np.uint32)
        self.children, self.costs = np.empty(64, np.uint32), np.empty(64)
        self._features = np.empty(0)  # per move: its features, or their row in the source's table
        self.expanded = self.moves = self._rounds = 0
        self._subgraphs: dict[bool, Subgraph] = {}
        self.add(source.start)

    def __len__(self) -> int:
        return len(self.index)

    def __getstate__(self) -> dict[str, object]:
        """Only what is in use, so that little is copied or sent to a worker."""
        used = {
            "slots": len(self),
            "depths": len(self),
            "ranks": len(self),
            "expansions": self.expanded,
        }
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
        known, number = len(self), np.empty(1, np.uint32)
        self.index.add(np.array([key], np.int64), number)
        self._admit(known)
        self.depths[known : len(self)] = 0
        self._subgraphs.clear()
        return int(number[0])

    def name(self, state: int) -> str:
        return self.source.name(self.index.keys[state])

    def frontier(self, first: int = 0) -> Ints:
        return first + np.flatnonzero(self.slots[first : len(self)] == FRONTIER)

    def frontiers(self) -> Iterator[Ints]:
        """Each layer of a full listing, given that the one before has been expanded."""
        first = 0
        while len(frontier := self.frontier(first)):
            first = len(self)
            yield frontier

    def expand(self, states: Ints) -> None:
        """Expand distinct frontier states, in batches."""
        self._subgraphs.clear()
        while len(states):
            if self.expanded >= self.max_states:
                raise OutOfRoomError(f"max_states={self.max_states:,}")
            self._rounds += 1
            if self._rounds > (most := max(self.max_states // 20, _LEAST_ROUNDS)):
                raise OutOfRoomError(
                    f"{most:,} calls of expand, the most for max_states={self.max_states:,},"
                )
            size = _BATCH_MOVES * (self.expanded + 1) // (self.moves + 1) + 1
            size = min(size, 4 * self.expanded + 16, self.max_states - self.expanded)
            batch, states = states[:size].astype(np.uint32), states[size:]
            self._store(batch, self.source.expand(self.index.keys[batch]))

    def _store(self, batch: Ints, found: Moves) -> None:
        known, first, last = len(self), self.moves, self.moves + len(found.parents)
        if last > self.max_moves:
            raise OutOfRoomError(f"max_moves={self.max_moves:,}")
        done = self.expanded + len(batch)
        self.expansions = with_room(self.expansions, self.expanded, done)
        self.offsets = with_room(self.offsets, self.expanded + 1, done + 1)
        self.children = with_room(self.children, first, last)
        self.costs = with_room(self.costs, first, last)
        self.costs[first:last] = found.costs
        if found.features is not None:
            if not first:
                kind = np.float64 if self.source.table is None else np.int32
                self._features = np.empty_like(found.features, kind, "C")
            self._features = with_room(self._features, first, last)
            self._features[first:last] = found.features
        self.index.add(found.children, self.children[first:last])
        self._admit(known)
        self.expansions[self.expanded : done] = batch
        _link(
            batch,
            found.parents,
            self.children[first:last],
            known,
            self.expanded,
            self.slots,
            self.depths,
            self.offsets,
        )
        self.expanded, self.moves = done, last
        if self.source.is_ranked:
            self._check_ranks(batch, found.parents, self.children[first:last])
        if first // _REPORT_MOVES != last // _REPORT_MOVES:
            _log.info("Exploring: %s states, %s moves", f"{done:,}", f"{last:,}")

    def _check_ranks(self, batch: Ints, parents: Ints, children: Ints) -> None:
        if (move := _first_fall(self.ranks, batch, parents, children)) >= 0:
            before, after = int(batch[parents[move]]), int(children[move])
            raise InputError(
                f"Every move must raise the rank, but one goes from {self.name(before)}, of rank "
                f"{self.ranks[before]}, to {self.name(after)}, of rank {self.ranks[after]}. If "
                "the graph has cycles, leave rank out."
            )

    def _admit(self, first: int) -> None:
        count = len(self)
        if count > first:
            self.slots = with_room(self.slots, first, count)
            self.depths = with_room(self.depths, first, count)
            self.slots[first:count] = FRONTIER - self.source.is_goal(self.index.keys[first:])
            if self.source.is_ranked:
                self.ranks = with_room(self.ranks, first, count)
                self.ranks[first:count] = self.source.ranks(self.index.keys[first:])

    def by_rank(self, states: Ints) -> Ints:
        """The order that sorts them, with ties as they stand, which suits the cache."""
        ranks = self.ranks[states]
        if len(ranks) and int(ranks.max()) - int(ranks.min()) < 2**16:
            return np.argsort((ranks - ranks.min()).astype(np.uint16), stable=True)  # by radix
        return np.argsort(ranks, stable=True)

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
                adjacency.follow(self.by_rank(states)[::-1])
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
def _first_fall(ranks: Ints, batch: Ints, parents: Ints, children: Ints) -> int:
    for move in range(len(parents)):
        if ranks[children[move]] <= ranks[batch[np.uint64(parents[move])]]:
            return move
    return -1


@kernel
def _link(
    batch: Ints,
    parents: Ints,
    children: Ints,
    known: int,
    expanded: int,
    slots: Ints,
    depths: Ints,
    offsets: Ints,
) -> None:
    move = 0
    for position in range(len(batch)):
        slots[batch[position]] = expanded + position
        first = move
        while move < len(parents) and parents[move] == position:
            if children[move] == known:  # New states were numbered in this same order.
                depths[known] = depths[batch[position]] + 1
                known += 1
            move += 1
        offsets[expanded + position + 1] = offsets[expanded + position] + move - first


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
