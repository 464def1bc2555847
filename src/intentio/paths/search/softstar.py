"""Softstar: explore where the most weight may still be, until little can be missing."""

import logging
from functools import cached_property

import numpy as np

from intentio._support.arrays import Floats, Ints, Mask, spans
from intentio.errors import ConvergenceError, DivergenceError, InfeasibleError, InputError
from intentio.paths.search.explored import FRONTIER, GOAL, Explored, OutOfRoomError, Subgraph
from intentio.paths.search.index import with_room
from intentio.paths.search.pushing import (
    ESTIMATE,
    LEAST,
    MULTIPLE,
    promising,
    push,
    survey,
    sweep_back,
)
from intentio.paths.sums.linear import WORK, DivergentLoopError
from intentio.paths.sums.path_sums import PathSums, soft_distances

_LEAST_BAND = 0.7  # nats below the best promise that a phase takes in
_NEAR = 4.0  # times the tolerance
_PUSHES_PER_SOLVE = 24  # passes over the explored moves that cost about as much as solving them

_log = logging.getLogger("intentio")


def gap_between(found: float, missed: float) -> float:
    """`log(1 + U/Z)`, from `-log Z` and `-log U`."""
    return 0.0 if missed == np.inf else float(np.logaddexp(0, found - missed))


def arrivals(subgraph: Subgraph, costs: Floats, ends: Mask) -> Floats:
    """The soft distance from the start to each state that leads to one of `ends`."""
    adjacency = subgraph.adjacency
    costs = np.where(adjacency.leading_to(ends, costs)[adjacency.targets], costs, np.inf)
    turned, moves = adjacency.reverse
    return soft_distances(turned, costs[moves], np.append(0.0, np.full(len(adjacency) - 1, np.inf)))


def diverges(where: str) -> DivergenceError:
    return DivergenceError(
        f"The sum over paths diverges: the loops through {where} return at least as much weight "
        "as they receive. That can happen with all costs positive. Raise the costs, or add a "
        "constant to each."
    )


class Solved:
    """The soft cost-to-go of each explored state. A ranked graph's needs no copy of its moves."""

    def __init__(self, explored: Explored) -> None:
        self._explored = explored
        self.to_go = np.where(explored.slots[: len(explored)] == GOAL, 0.0, np.inf)
        if not explored.source.is_ranked:
            self.to_go[self.subgraph.states] = self.sums.to_go
            return
        slots = explored.by_rank(states := explored.expansions[: explored.expanded])[::-1]
        for some in np.array_split(slots, explored.moves // WORK + 1):
            moves = explored.offsets, explored.children, explored.costs
            sweep_back(*moves, states, some.astype(np.uint32), self.to_go)

    @property
    def subgraph(self) -> Subgraph:
        return self._explored.subgraph(with_frontier=False)

    @cached_property
    def sums(self) -> PathSums:
        explored, subgraph = self._explored, self.subgraph
        known = self.to_go[subgraph.states] if explored.source.is_ranked else None
        try:
            return PathSums(subgraph.adjacency, explored.costs_in(subgraph), subgraph.ending, known)
        except DivergentLoopError as loop:
            raise diverges(explored.name(int(subgraph.states[loop.state]))) from None


class Search:
    """The weight in flight on an explored graph. It explores more of the graph as needed."""

    def __init__(self, explored: Explored) -> None:
        self._explored = explored
        self._pending = np.empty((64, 3))
        self._queued, self._waves = np.empty(64, bool), np.empty(65, np.uint32)
        self._known = self._held = 0
        self._pushed = 0  # moves, since the last exact solve
        self.lower = -np.inf
        self._admit()
        self._pending[0, LEAST] = 0

    def run(self, tolerance: float, sampling: str = "with paths.estimate") -> Solved:
        """Explore until `lower` is within the tolerance, and solve what was explored."""
        explored = self._explored
        try:
            if explored.source.heuristic is None:
                self._exhaust()
            else:
                self._guide(tolerance)
        except OutOfRoomError as limit:
            raise self._too_large(str(limit), tolerance, sampling) from None
        solved = self._backward_pass()
        if not (self._pending[explored.frontier(), ESTIMATE] < np.inf).any():
            self.lower = solved.to_go[0]
        if self.lower == np.inf:
            pruned = " The heuristic ruled out the rest." if len(explored.frontier()) else ""
            raise InfeasibleError(
                f"No goal can be reached from {explored.name(0)}: there is none among the "
                f"{len(explored):,} states found.{pruned} Check is_goal and the moves."
            )
        return solved

    def _admit(self) -> None:
        """Make room for newly found states, and ask the heuristic about them."""
        explored, first, last = self._explored, self._known, len(self._explored)
        if last == first:
            return
        if last > len(self._pending):
            self._pending = with_room(self._pending, first, last)
            self._queued = with_room(self._queued, first, last)
            self._waves = with_room(self._waves, self._held, len(self._pending) + 1)
        fresh, keys = self._pending[first:last], explored.index.keys[first:]
        fresh[:, LEAST], fresh[:, MULTIPLE] = np.inf, 1.0
        goals = explored.slots[first:last] == GOAL
        self._queued[first:last] = goals  # So that a goal never joins a wave.
        if goals.any():
            fresh[goals, ESTIMATE] = 0
            fresh[~goals, ESTIMATE] = explored.source.estimate(keys[~goals])
        else:
            fresh[:, ESTIMATE] = explored.source.estimate(keys)
        self._known = last

    def _exhaust(self) -> None:
        explored, next_check = self._explored, 4096
        for frontier in explored.frontiers():
            # The graph may be infinite, and diverge too.
            if explored.expanded >= next_check and not explored.source.is_ranked:
                next_check = 16 * explored.expanded
                self._backward_pass()
            explored.expand(frontier)

    def _guide(self, tolerance: float) -> None:
        explored, band, stretch = self._explored, _LEAST_BAND, 1
        checked_moves, highest = 0, -np.inf
        if explored.expanded:
            self._settle()
        while True:
            slots = explored.slots[: len(explored)]
            found, missed, best, open_states = survey(self._pending, slots)
            gap = gap_between(found, missed)
            self.lower = float(-np.logaddexp(-found, -missed))
            if gap <= tolerance or not open_states:
                return
            _log.info("Searching: %s states, within %.3g nats", f"{explored.expanded:,}", gap)
            # Under a monotone heuristic the lower bound never falls, but divergence makes it fall.
            highest = max(highest, self.lower)
            suspect = self.lower < highest - 1 and explored.moves > 4 * checked_moves + 256
            slow = self._pushed > _PUSHES_PER_SOLVE * explored.moves + 20_000
            last_chance = explored.expanded == explored.max_states and gap < _NEAR * tolerance
            if suspect or slow or (self._pushed and last_chance):
                checked_moves = explored.moves
                self._settle()
                continue
            # Each phase pushes through much of the graph, so there should be few of them. But the
            # last should not go far past the tolerance.
            needed = found - missed - np.log(np.expm1(min(tolerance, 100)))
            before, growth = explored.expanded, 1.0 if needed > np.log(_NEAR) else 0.25
            work, finished = self._phase(best + min(band, _LEAST_BAND + needed * stretch), growth)
            if not finished:
                band = max(band * 0.7, _LEAST_BAND)
            elif explored.expanded < before * (1 + growth / 2):
                band *= 1.5
            # A survey reads every state, so the phase between two must be worth it.
            stretch = 2 * stretch if work < len(explored) / 8 - 500 else 1

    def _phase(self, threshold: float, growth: float) -> tuple[int, bool]:
        """Push all that is within the threshold, unless that would grow the graph by too much."""
        explored = self._explored
        room = explored.max_states - explored.expanded
        allowed = max(min(8 + int(growth * explored.expanded), room), 1)
        seeds, threshold, finished = self._seeds(threshold, allowed)
        self._queued[seeds], is_ranked = True, explored.source.is_ranked
        wave, depth, self._held, work, most_work = seeds[:0], 0, 0, 0, 4 * explored.moves + 5_000
        while True:
            wave, frontier, seeds, depth, self._held, pushed = push(
                explored.offsets,
                explored.children,
                explored.costs,
                explored.slots,
                explored.ranks if is_ranked else explored.depths,
                is_ranked,
                self._pending,
                self._queued,
                self._waves,
                self._held,
                wave,
                seeds,
                depth,
                threshold,
                min(most_work - work, WORK),
            )
            work += pushed
            allowed -= len(frontier)
            if not len(wave) or (work and allowed < 0) or work >= most_work:
                break
            if len(frontier):
                explored.expand(frontier)
                self._admit()
        self._queued[wave] = self._queued[seeds] = self._queued[self._waves[: self._held]] = False
        self._pushed += work + 100  # A phase has a cost of its own.
        return work, finished and not len(wave)

    def _seeds(self, threshold: float, allowed: int) -> tuple[Ints, float, bool]:
        slots = self._explored.slots[: len(self._explored)]
        states, promises = promising(self._pending, slots, threshold)
        unexpanded = np.flatnonzero(slots[states] == FRONTIER)
        if crowded := len(unexpanded) > allowed:
            ranked = unexpanded[np.argpartition(promises[unexpanded], allowed - 1)]
            threshold = promises[ranked[allowed - 1]]
            kept = promises <= threshold
            kept[ranked[allowed:]] = False
            states = states[kept]
        if self._explored.source.is_ranked:
            order = self._explored.by_rank(states)
        else:
            order = np.argsort(self._explored.depths[states], kind="stable")
        return states[order], threshold, not crowded

    def _settle(self) -> None:
        """Move all the weight to the goals and the frontier, by an exact solve."""
        explored = self._explored
        while True:
            subgraph = explored.subgraph(with_frontier=True)
            hopeful = self._pending[subgraph.states, ESTIMATE] < np.inf
            ends = subgraph.goal | (subgraph.frontier & hopeful)
            try:
                distance = arrivals(subgraph, explored.costs_in(subgraph), ends)
                break
            except DivergentLoopError as loop:
                self._close_off(int(subgraph.states[loop.state]))
        self._pending[subgraph.states, LEAST] = np.where(ends, distance, np.inf)
        self._pending[subgraph.states, MULTIPLE] = 1
        self._pushed = 0

    def _close_off(self, looping: int) -> None:
        """A diverging loop counts only if it leads to a goal, so explore all that it leads to."""
        explored, seen = self._explored, {looping}
        wave = np.array([looping])
        while len(wave):
            if (explored.slots[wave] == GOAL).any():
                raise diverges(explored.name(looping))
            unexpanded = explored.slots[wave] == FRONTIER
            explored.expand(wave[unexpanded & (self._pending[wave, ESTIMATE] < np.inf)])
            self._admit()
            slots = explored.slots[wave][explored.slots[wave] >= 0]
            starts, stops = explored.offsets[[slots, slots + 1]].astype(np.int64)
            beyond = set(explored.children[spans(starts, stops)[1]].tolist()) - seen
            seen |= beyond
            wave = np.array(sorted(beyond), np.int64)

    def _backward_pass(self) -> Solved:
        explored = self._explored
        _log.info("Summing over the paths through %s states", f"{explored.expanded:,}")
        solved = Solved(explored)
        if explored.source.heuristic is not None:
            self._admit()
            estimates = self._pending[: len(explored), ESTIMATE]
            check_heuristic(explored, range(len(explored)), solved.to_go, estimates)
        else:
            self._pending = np.broadcast_to(-np.inf, (len(explored), 3))
        return solved

    def _too_large(self, limit: str, tolerance: float, sampling: str) -> ConvergenceError:
        upper = float(self._backward_pass().to_go[0])
        if self._explored.source.heuristic is None:
            advice = "With no heuristic, all that is reachable must be explored. Give one"
        elif upper == np.inf:
            advice = "No goal has been found. Check is_goal, give a tighter heuristic"
        else:
            advice = f"Allow a tolerance above {tolerance:.3g}, give a tighter heuristic"
        error = ConvergenceError(
            f"The search reached {limit} with the soft distance between {self.lower:.6g} and "
            f"{upper:.6g}. {advice}, or raise the limit. Or sample the sum, {sampling}."
        )
        error.lower, error.upper = min(self.lower, upper), upper
        return error


def check_heuristic(
    explored: Explored, states: Ints | range, to_go: Floats, estimates: Floats
) -> None:
    """More paths can only lower a cost-to-go, so an estimate above one found is proven wrong."""
    above = np.flatnonzero(estimates > to_go)
    excess = estimates[above] - to_go[above] - 1e-9 * (1 + np.abs(to_go[above]))
    if (excess > 0).any():
        worst = int(above[excess.argmax()])
        raise InputError(
            f"The heuristic is not admissible: it gives {estimates[worst]:.8g} at "
            f"{explored.name(int(states[worst]))}, whose soft cost-to-go is at most "
            f"{to_go[worst]:.8g}. It must bound the sum over all paths, which can be below "
            "the best path's cost, and below 0. To convert an A* heuristic, use from_astar."
        )
