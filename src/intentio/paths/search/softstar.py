"""Softstar: explore where the most weight may still be, until little can be missing."""

import logging

import numpy as np

from intentio._support.arrays import Floats, Ints, Mask
from intentio.errors import ConvergenceError, InfeasibleError, InputError
from intentio.paths.search.backward import Solved, diverges
from intentio.paths.search.explored import FRONTIER, GOAL, Explored, OutOfRoomError, Subgraph
from intentio.paths.search.index import with_room
from intentio.paths.search.pushing import ESTIMATE, SPENT, promising, push, survey
from intentio.paths.sums.linear import WORK, DivergentLoopError
from intentio.paths.sums.path_sums import soft_distances

_LEAST_BAND = 0.7  # nats below the best promise that a phase takes in
_NEAR = 4.0  # times the tolerance
_PUSHES_PER_SOLVE = 24  # passes over the explored moves that cost about as much as solving them
_FAR = 20.0  # nats between the bounds, past which a ranked search dives for a goal
_BEAM, _MOVES_PER_STEP = 64, 5_000  # A dive's states, and the moves explored that pay for a step.
_LEAP = 7.0  # growth in a phase, once a dive has shown how far there is to go
_ESTIMATES = 1 << 14  # in one call of the heuristic, whose arrays then stay in the cache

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


class Search:
    """The weight in flight on an explored graph. It explores more of the graph as needed."""

    def __init__(self, explored: Explored) -> None:
        self._explored = explored
        self.lower, self._missed = -np.inf, np.inf  # The second is `-log U`.
        self._forget()

    def _forget(self) -> None:
        self._pending = np.empty((64, 2))
        self._queued, self._waves = np.empty(64, bool), np.empty(65, np.uint32)
        self._known = self._held = 0
        self._pushed = 0  # moves, since the last exact solve

    def run(self, tolerance: float, sampling: str = "with paths.estimate") -> Solved:
        """Explore until `lower` is within the tolerance, and solve what was explored."""
        explored, aim = self._explored, tolerance
        while True:
            try:
                if explored.source.heuristic is None:
                    self._exhaust()
                else:
                    self._guide(aim)
            except OutOfRoomError as limit:
                raise self._too_large(str(limit), tolerance, sampling) from None
            solved = self._backward_pass()
            upper = float(solved.to_go[0])
            self.lower = max(self.lower, float(-np.logaddexp(-upper, -self._missed)))
            if self._missed == np.inf or upper - self.lower <= tolerance * 1.005:
                break
            aim /= 2  # Along very many moves, the weight that arrived was rounded up too far.
        if self.lower == np.inf:
            pruned = " The heuristic ruled out the rest." if len(explored.frontier()) else ""
            raise InfeasibleError(
                f"No goal can be reached from {explored.name(0)}: there is none among the "
                f"{len(explored):,} states found.{pruned} Check is_goal and the moves."
            )
        return solved

    def _admit(self) -> None:
        """Make room for newly found states, and ask the heuristic about them."""
        explored, count = self._explored, len(self._explored)
        if count > len(self._pending):
            self._pending = with_room(self._pending, self._known, count)
            self._queued = with_room(self._queued, self._known, count)
            self._waves = with_room(self._waves, self._held, len(self._pending) + 1)
        while (first := self._known) < count:
            some = slice(first, min(first + _ESTIMATES, count))
            fresh, keys = self._pending[some], explored.index.keys[some]
            fresh[:, SPENT] = np.inf
            goals = explored.slots[some] == GOAL
            self._queued[some] = goals  # So that a goal never joins a wave.
            if goals.any():
                fresh[goals, ESTIMATE] = 0
                fresh[~goals, ESTIMATE] = explored.source.estimate(keys[~goals])
            else:
                fresh[:, ESTIMATE] = explored.source.estimate(keys)
            self._known = some.stop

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
        checked_moves, highest, next_dive = 0, -np.inf, 100 * _MOVES_PER_STEP
        self._admit()
        self._pending[0, SPENT] = 0
        if explored.expanded:
            self._settle()
        while True:
            slots = explored.slots[: len(explored)]
            found, missed, best, open_states = survey(self._pending, slots)
            gap = gap_between(found, missed)
            self.lower = float(-np.logaddexp(-found, -missed))
            self._missed = missed if open_states else np.inf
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
            is_far = explored.source.is_ranked and found - missed > _FAR
            if is_far and explored.moves > next_dive:
                next_dive = 3 * explored.moves
                self._dive(best)
                continue
            # Each phase pushes through much of the graph, so there should be few of them. But the
            # last should not go far past the tolerance.
            needed = found - missed - np.log(np.expm1(min(tolerance, 100)))
            before, growth = explored.expanded, 1.0 if needed > np.log(_NEAR) else 0.25
            reach = min(band, _LEAST_BAND + needed * stretch)
            # A dive may mislead, so a leap leaves room to go on without it.
            leap = min(_LEAP, explored.max_states / (2 * before + 1) - 1)
            if leaps := is_far and found < np.inf and leap > 1:
                growth, reach = leap, needed + 2 if needed < 2 * band else band
                # Growing now copies little.
                explored.make_room(min(int(growth * explored.moves), 1 << 28))
            work, finished = self._phase(best + reach, growth)
            if not finished:
                band = max(0.4 * reach if leaps else 0.7 * band, _LEAST_BAND)
            elif explored.expanded < before * (1 + growth / 2):
                band *= 2 if leaps else 1.5
            # A survey reads every state, so the phase between two must be worth it.
            stretch = 2 * stretch if work < len(explored) / 8 - 500 else 1

    def _dive(self, best: float) -> None:
        """Follow a narrow beam on from the furthest states, to learn how dear the goal is."""
        explored, found = self._explored, np.inf
        wave = promising(self._pending, explored.slots[: len(explored)], best + 2, len(explored))[0]
        wave = explored.by_level(wave)[-_BEAM:]
        room = (explored.max_states - explored.expanded) // (4 * _BEAM)
        for _ in range(min(explored.moves // _MOVES_PER_STEP, room)):
            explored.expand(wave[explored.slots[wave] == FRONTIER])
            self._admit()
            spent, (owners, moves) = self._pending[:, SPENT], explored.moves_of(wave)
            arriving, spent[wave] = spent[wave][owners] + explored.costs[moves], np.inf
            wave, places = np.unique(explored.children[moves], return_inverse=True)
            np.logaddexp.at(weights := -spent[wave], places, -arriving)
            spent[wave], promises = -weights, self._pending[wave, ESTIMATE] - weights
            goals = explored.slots[wave] == GOAL
            found = promises[goals].min(initial=found)
            hopeful = np.flatnonzero(~goals & (promises < found + 2))
            if not len(wave := wave[hopeful[np.argsort(promises[hopeful])[:_BEAM]]]):
                return

    def _phase(self, threshold: float, growth: float) -> tuple[int, bool]:
        """Push all that is within the threshold, unless that would grow the graph by too much."""
        explored = self._explored
        room = explored.max_states - explored.expanded
        allowed = max(min(8 + int(growth * explored.expanded), room), 1)
        seeds, threshold, finished = self._seeds(threshold, allowed)
        self._queued[seeds], is_ranked = True, explored.source.is_ranked
        wave, depth, self._held, work = seeds[:0], 0, 0, 0
        most_work = int((3 + max(growth, 1)) * explored.moves) + 5_000
        while True:
            wave, frontier, seeds, depth, self._held, pushed = push(
                explored.offsets,
                explored.children,
                explored.costs,
                explored.slots,
                explored.levels,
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
        states, unexpanded = promising(self._pending, slots, threshold, len(slots))
        if crowded := unexpanded > allowed:
            states = states[slots[states] == FRONTIER]
            promises = self._pending[states, SPENT]
            promises += self._pending[states, ESTIMATE]
            promises.partition(allowed - 1)
            threshold = float(promises[allowed - 1])
            ties = allowed - int(np.count_nonzero(promises < threshold))
            states = promising(self._pending, slots, threshold, ties)[0]
        return self._explored.by_level(states), threshold, not crowded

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
        self._pending[subgraph.states, SPENT] = np.where(ends, distance, np.inf)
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
            moves = explored.moves_of(wave[explored.slots[wave] >= 0])[1]
            beyond = set(explored.children[moves].tolist()) - seen
            seen |= beyond
            wave = np.array(sorted(beyond), np.int64)

    def _backward_pass(self) -> Solved:
        explored = self._explored
        _log.info("Summing over the paths through %s states", f"{explored.expanded:,}")
        if explored.source.heuristic is None:
            return Solved(explored)
        self._admit()
        explored.index.shrink()
        states = explored.expansions[: explored.expanded]
        with np.errstate(over="ignore"):  # Rounded up, in half the memory.
            estimates = np.nextafter(self._pending[states, ESTIMATE], np.inf, dtype=np.float32)
        self._forget()
        solved = Solved(explored)
        suspects = states[estimates > solved.to_go[states]]
        estimates = explored.source.estimate(explored.index.keys[suspects])
        check_heuristic(explored, suspects, solved.to_go[suspects], estimates)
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


def check_heuristic(explored: Explored, states: Ints, to_go: Floats, estimates: Floats) -> None:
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
