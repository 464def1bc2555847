"""The shape of a graph whose moves are all listed, whatever they cost."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from intentio._support.arrays import Floats, Ints, Mask, offsets_of, owners, unsigned
from intentio._support.compiled import kernel
from intentio._support.reachability import steps_from


class Components(NamedTuple):
    """Strongly connected parts. Each comes after all those that it leads to."""

    order: Ints  # part `p` is the states `order[bounds[p] : bounds[p + 1]]`
    bounds: Ints

    def states(self, part: int) -> Ints:
        return self.order[self.bounds[part] : self.bounds[part + 1]]


class Adjacency:
    """State `s` has the moves `offsets[s]` to `offsets[s + 1]`. Moves may be parallel."""

    def __init__(self, offsets: Ints, targets: Ints) -> None:
        self.offsets, self.targets = unsigned(offsets), unsigned(targets)

    @classmethod
    def of(cls, sources: Ints, targets: Ints, states: int) -> tuple["Adjacency", Ints]:
        """An adjacency of moves in any order, and where each of its moves came from."""
        offsets = offsets_of(sources, states)
        moves = _grouped(unsigned(sources), unsigned(offsets))
        return cls(offsets, targets[moves]), moves

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def follow(self, order: Ints) -> None:
        """Say that each state comes after all that it leads to, so that no cycle is sought."""
        self.components = Components(unsigned(order), np.arange(len(self) + 1, dtype=np.uint32))

    @cached_property
    def sources(self) -> Ints:
        return owners(self.offsets)

    @cached_property
    def components(self) -> Components:
        part, parts = _label_components(self.offsets, self.targets)
        bounds = unsigned(offsets_of(part, parts))
        # Within a part, later states come first: in a search, those are nearer the goal.
        order = len(self) - 1 - _grouped(unsigned(part[::-1].copy()), bounds)
        return Components(unsigned(order), bounds)

    @cached_property
    def reverse(self) -> tuple["Adjacency", Ints]:
        """The graph with each move turned round, and where each of its moves came from."""
        turned, moves = Adjacency.of(self.targets, self.sources, len(self))
        order, bounds = self.components
        turned.components = Components(order[::-1].copy(), unsigned(len(self) - bounds[::-1]))
        return turned, moves

    def cyclic_moves(self) -> Mask:
        order, bounds = self.components
        part = np.empty(len(self), np.int32)
        part[order] = owners(bounds)
        return np.equal(part[self.sources], part[self.targets])

    def reached_from(self, first: Mask, costs: Floats) -> Mask:
        """The states that moves of finite cost lead to, from those in `first`."""
        return steps_from(first, self.offsets, self.targets, costs < np.inf) >= 0

    def leading_to(self, last: Mask, costs: Floats) -> Mask:
        turned, moves = self.reverse
        return turned.reached_from(last, costs[moves])

    def cheapest_to(self, last: Ints, costs: Floats) -> Floats:
        """Each state's least cost to any of `last`, with negative costs taken as 0."""
        turned, moves = self.reverse
        parts = costs[moves].clip(0), turned.targets.view(np.int32), turned.offsets.view(np.int32)
        graph = sparse.csr_array(parts, shape=(len(self), len(self)))
        return np.asarray(dijkstra(graph, indices=last, min_only=True))


@kernel
def _grouped(groups: Ints, offsets: Ints) -> Ints:
    """A stable argsort, by counting. NumPy's takes 9 times as long on 2 million moves."""
    order = np.empty(len(groups), np.int32)
    free = offsets.copy()
    for item in range(len(groups)):
        order[free[groups[item]]] = item
        free[groups[item]] += 1
    return order


# SciPy's promises no order, and takes 8 times as long on the small graphs that a fit has many of.
@kernel
def _label_components(offsets: Ints, targets: Ints) -> tuple[Ints, int]:
    """Tarjan's algorithm, which numbers each part after all those that it leads to."""
    count = len(offsets) - 1
    mark = np.zeros(count, np.int32)  # 0 unseen, its place on `waiting` from 1, or -1 - its part
    waiting = np.empty(count, np.int32)
    trail = np.empty((count, 3), np.int32)  # a state, its next move, the lowest place it reaches
    held = parts = 0
    for root in range(count - 1, -1, -1):
        state, depth = root, -1
        while mark[root] == 0 or depth >= 0:
            if mark[state] == 0:
                waiting[held] = state
                held, depth = held + 1, depth + 1
                mark[state] = held
                trail[depth, 0], trail[depth, 1], trail[depth, 2] = state, offsets[state], held
            state, move, lowest = trail[depth, 0], trail[depth, 1], trail[depth, 2]
            stop = offsets[state + 1]
            while move < stop and mark[targets[move]] != 0:
                if 0 < mark[targets[move]] < lowest:
                    lowest = mark[targets[move]]
                move += 1
            if move < stop:
                trail[depth, 1], trail[depth, 2] = move + 1, lowest
                state = targets[move]
                continue
            depth -= 1
            if lowest == mark[state]:
                while held >= lowest:
                    held -= 1
                    mark[waiting[held]] = -1 - parts
                parts += 1
            else:
                trail[depth, 2] = min(trail[depth, 2], lowest)
    return -1 - mark, parts
