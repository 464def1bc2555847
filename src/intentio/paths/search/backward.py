"""The backward pass: the exact soft cost-to-go of each state, over the explored paths.

A ranked graph takes one sweep. In any other, most states that a search explored lie on branches
with one way out. Each of those is eliminated, and only the rest need a linear system.
"""

from functools import cached_property
from typing import Any

import numpy as np

from intentio._support.arrays import Floats, Ints
from intentio._support.compiled import loop, prefetch, step
from intentio.errors import DivergenceError
from intentio.paths.search.explored import GOAL, Explored, Subgraph
from intentio.paths.sums.adjacency import Adjacency
from intentio.paths.sums.linear import LEAST_PIVOT, WORK, DivergentLoopError
from intentio.paths.sums.path_sums import PathSums, soft_distances
from intentio.paths.sums.plain import swept_distances

_END = -1  # where the goals lead, and the states that are solved
_BLOCK = 1_024  # moves, whose exponentials are taken together
_MANY = 50_000  # states, among which it is slow to find the strongly connected parts


def diverges(where: str) -> DivergenceError:
    return DivergenceError(
        f"The sum over paths diverges: the loops through {where} return at least as much weight "
        "as they receive. That can happen with all costs positive. Raise the costs, or add a "
        "constant to each."
    )


class Solved:
    """`to_go` is per state."""

    def __init__(self, explored: Explored) -> None:
        self._explored, states = explored, explored.expansions[: explored.expanded]
        self.to_go = np.where(explored.slots[: len(explored)] == GOAL, 0.0, np.inf)
        self._moves = explored.offsets, explored.children, explored.costs, states
        if explored.source.is_ranked:
            terms = np.empty(_BLOCK + np.diff(explored.offsets[: len(states) + 1]).max(initial=0))
            for some in self._pieces(explored.slots[explored.by_level(states)[::-1]]):
                _sweep_back(*self._moves, some, explored.levels, terms, self.to_go)
        else:
            self._solve(states)

    def _pieces(self, slots: Ints) -> list[Ints]:
        return np.array_split(slots.astype(np.uint32), self._explored.moves // WORK + 1)

    def _solve(self, states: Ints) -> None:
        """Meanwhile `to_go` is the soft cost from each state to the one that it leads `onto`."""
        explored, to_go = self._explored, self.to_go
        onto = np.full(len(explored), _END, np.int32)
        onto[states], to_go[states] = states, 0
        for some in self._pieces(np.arange(len(states), dtype=np.uint32)[::-1]):
            _eliminate(*self._moves, some, onto, to_go)
        del some
        slots = explored.by_level(states[onto[states] == states.view(np.int32)])
        slots, most = explored.slots[slots].view(np.uint32), explored.moves
        offsets, targets = np.empty(len(slots) + 2, np.uint32), np.empty(most, np.uint32)
        costs = np.empty(most)
        count = _remaining(*self._moves, slots, onto, to_go, offsets, targets, costs)
        rest = Adjacency(offsets, targets[:count]), costs[:count]
        try:
            if len(slots) < _MANY or (found := swept_distances(*rest)) is None:
                found = soft_distances(*rest, np.append(np.full(len(slots), np.inf), 0))
        except DivergentLoopError as error:
            raise diverges(explored.name(int(states[slots[error.state]]))) from None
        del rest, offsets, targets, costs
        onto[states[slots]], to_go[states[slots]] = _END, found[:-1]
        _substitute(states, onto, to_go)

    @property
    def subgraph(self) -> Subgraph:
        return self._explored.subgraph(with_frontier=False)

    @cached_property
    def sums(self) -> PathSums:
        subgraph, costs = self.subgraph, self._explored.costs_in(self.subgraph)
        return PathSums(subgraph.adjacency, costs, subgraph.ending, self.to_go[subgraph.states])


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


@loop
def _sweep_back(
    offsets: Ints,
    children: Ints,
    costs: Floats,
    states: Ints,
    slots: Ints,
    ranks: Ints,
    terms: Floats,
    to_go: Floats,
) -> None:
    """The soft cost-to-go of the states in `slots`, whose ranks fall. Equal ranks go together."""
    last, one = 0, np.uint64(1)
    while last < len(slots):
        first, count, rank = last, np.uint64(0), ranks[states[slots[last]]]
        while last < len(slots) and count < _BLOCK and ranks[states[slots[last]]] == rank:
            if last + 8 < len(slots):
                prefetch(offsets, slots[last + 8])
                prefetch(children, offsets[slots[last + 4]])
                prefetch(costs, offsets[slots[last + 4]])
            slot, least, begun = slots[last], np.inf, count
            for move in range(offsets[slot], offsets[slot + one]):
                terms[count] = cost = costs[move] + to_go[children[move]]
                least, count = cost if cost < least else least, count + one
            for term in range(begun, count):
                terms[term] -= least if least < np.inf else 0.0
            to_go[states[slot]], last = least, last + 1
        for term in range(count):
            terms[term] = fading(terms[term])
        count = np.uint64(0)
        for slot in slots[first:last]:
            begun, count, total = count, count + offsets[slot + one] - offsets[slot], 0.0
            for term in range(begun, count):
                total += terms[term]
            to_go[states[slot]] -= np.log(max(total, 1.0))


@step
def _followed(state: Any, onto: Ints, to_go: Floats) -> tuple[int, float]:
    """The state not eliminated that this one leads to, and at what cost. It halves the way."""
    cost = 0.0
    while state >= 0 and onto[state] != state:
        ahead = onto[state]
        if ahead >= 0:
            to_go[state] += to_go[ahead]
            onto[state] = onto[ahead]
        cost += to_go[state]
        state = onto[state]
    return state, cost


@step
def _fetch(offsets: Ints, children: Ints, slot: int, onto: Ints, to_go: Floats) -> None:
    for move in range(offsets[slot], offsets[slot + 1]):
        prefetch(onto, children[move])
        prefetch(to_go, children[move])


@loop
def _eliminate(
    offsets: Ints,
    children: Ints,
    costs: Floats,
    states: Ints,
    slots: Ints,
    onto: Ints,
    to_go: Floats,
) -> None:
    """Each state whose moves all come back to it, or lead to one other state, or lead nowhere."""
    for place in range(len(slots)):
        _fetch(offsets, children, slots[min(place + 8, len(slots) - 1)], onto, to_go)
        slot = slots[place]
        state, way, least, terms, staying = np.int64(states[slot]), _END, np.inf, 1.0, 0.0
        for move in range(offsets[slot], offsets[slot + 1]):
            target, cost = _followed(np.int64(children[move]), onto, to_go)
            cost += costs[move]
            if target == state:
                staying += np.exp(-cost)
            elif least == np.inf:
                way, least = target, cost
            elif cost < np.inf:
                if target != way:
                    break
                share = fading(abs(cost - least))
                terms, least = (
                    terms * share + 1 if cost < least else terms + share,
                    min(cost, least),
                )
        else:
            if least == np.inf:
                onto[state], to_go[state] = _END, np.inf
            elif 1 - staying > LEAST_PIVOT:
                onto[state], to_go[state] = way, least - np.log(terms / (1 - staying))


@loop
def _remaining(
    offsets: Ints,
    children: Ints,
    costs: Floats,
    states: Ints,
    slots: Ints,
    onto: Ints,
    to_go: Floats,
    new_offsets: Ints,
    targets: Ints,
    new_costs: Floats,
) -> int:
    """The moves among the states in `slots`, by their places there. The end comes after them."""
    count = 0
    for place in range(len(slots)):
        _fetch(offsets, children, slots[min(place + 8, len(slots) - 1)], onto, to_go)
        slot = slots[place]
        new_offsets[place], staying = count, 0.0
        for move in range(offsets[slot], offsets[slot + 1]):
            target, cost = _followed(np.int64(children[move]), onto, to_go)
            cost += costs[move]
            if target == states[slot] and staying + np.exp(-cost) < 0.5:
                staying += np.exp(-cost)
            elif cost < np.inf:
                targets[count], new_costs[count] = target + 1, cost
                count += 1
        if staying:
            leaving = np.log1p(-staying)
            for move in range(new_offsets[place], count):
                new_costs[move] += leaving
    new_offsets[len(slots)] = new_offsets[len(slots) + 1] = count
    for place in range(len(slots)):  # `onto` lends its room for their new numbers.
        onto[states[slots[place]]] = place
    for move in range(count):
        targets[move] = onto[targets[move] - 1] if targets[move] else len(slots)
    return count


@loop
def _substitute(states: Ints, onto: Ints, to_go: Floats) -> None:
    for state in states:
        to_go[state] = _followed(np.int64(state), onto, to_go)[1]
        onto[state] = _END
