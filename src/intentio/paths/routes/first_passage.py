"""Sums over the paths from some states to some goals, which share their factorisations."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from intentio._support.arrays import Floats, Ints, Mask, offsets_of, sum_by
from intentio.paths.routes.factored import Block, Factors
from intentio.paths.routes.link_graph import LinkGraph
from intentio.paths.routes.route_model import Totals
from intentio.paths.search.backward import diverges
from intentio.paths.sums.linear import DivergentLoopError
from intentio.paths.sums.path_sums import PathSums

_BLOCK = 32  # goals solved together
_LEAST_COST = -30.0  # Below it, weights that underflow could be multiplied back into range.
_RADIUS = 300.0  # of a region. The weight of a way right across it is still a float.

_log = logging.getLogger("intentio")


class FirstPassage(ABC):
    """Pairs of a state and a goal, sorted by goal. `near` is a node at each pair's goal.

    One factorisation serves all the goals of a region. A goal is solved alone, in logarithms, if
    its sums leave the range of a float, or if the network diverges when nothing absorbs.
    """

    def __init__(
        self, link_graph: LinkGraph, starts: Ints, goals: Ints, near: Ints, absorbing: bool
    ) -> None:
        self._link_graph, self._absorbing = link_graph, absorbing
        self._starts, self._goals, self._near = starts, goals, near
        self._useful = link_graph.between(starts, self._ends(np.unique(goals))[1])

    def __len__(self) -> int:
        return len(self._starts)

    @abstractmethod
    def _ends(self, goals: Ints) -> tuple[Ints, Ints, Mask]:
        """Each state that ends a path, after its goal's position, and whether such paths count."""

    def _check_connected(self, pairs: Ints) -> None:
        return

    def _costs(self, weights: Floats) -> Floats:
        return np.where(self._useful, self._link_graph.table @ weights, np.inf)

    def _by_goal(self, pairs: Ints, together: int) -> Iterator[tuple[Ints, Ints, Ints]]:
        """Groups of pairs, with their goals and each pair's position among those."""
        goals, position = np.unique(self._goals[pairs], return_inverse=True)
        offsets = offsets_of(position, len(goals))
        for first in range(0, len(goals), together):
            last = min(first + together, len(goals))
            group = slice(offsets[first], offsets[last])
            yield pairs[group], goals[first:last], position[group] - first

    def totals(
        self, weights: Floats, demand: Floats, *, curvature: bool = False, connected: bool = False
    ) -> Totals:
        table, width, costs = self._link_graph.table, len(weights), self._costs(weights)
        distances, counts = np.zeros(len(self)), np.zeros(len(costs))
        means, covariance = np.zeros((len(self), width)), np.zeros((width, width))
        left, returns = demand > 0, np.zeros(len(self._link_graph.node))
        shared: Factors | None = None
        for pairs, block, factors in self._together(np.flatnonzero(left), costs, demand):
            distances[pairs], left[pairs] = block.distances, ~block.solved
            counts += block.counts
            shared = factors
            if not connected:  # A fit reports its own progress.
                _log.info("Routing the demand: %.0f%%", 100 - 100 * left.mean())
            if curvature:
                means[pairs], spread = block.moments(table)
                covariance += spread

        if shared and not connected:  # Scaling leaves loops alone, so any region's factors serve.
            returns = shared.returns(
                sum_by(self._link_graph.adjacency.sources, counts, len(returns))
            )
        if not connected:
            self._check_connected(np.flatnonzero(left))
        for pairs, sums in self._one_by_one(np.flatnonzero(left), costs):
            starts = self._starts[pairs]
            distances[pairs], found = sums.to_go[starts], sums.counts(starts, demand[pairs])
            counts += found
            if curvature:
                rows = np.arange(len(table))
                means[pairs], spread = sums.moments(table, rows, found, starts, demand[pairs])
                covariance += spread
        return Totals(distances, counts, means, covariance, returns)

    def _regions(self, pairs: Ints, costs: Floats) -> Iterator[Ints]:
        """Groups of pairs whose goals are near each other. A stray goal is in none."""
        graph, network, first = self._link_graph, self._link_graph.network, True
        # Both ways along a street count, so that a way that is dear in one direction is far.
        lengths, size = np.full(len(network.edges), np.inf), len(network.nodes)
        np.minimum.at(lengths, graph.edge, costs.clip(0))
        used = lengths < np.inf
        ends = network._source[used].astype(np.int32), network._target[used].astype(np.int32)
        streets = sparse.csr_array((lengths[used] + 1e-9, ends), shape=(size, size))
        streets = streets.maximum(streets.T)
        while len(pairs):
            centre = self._near[pairs[len(pairs) // 2]]
            inside = dijkstra(streets, indices=centre, limit=_RADIUS)[self._near[pairs]] < np.inf
            region, pairs = pairs[inside], pairs[~inside]
            if np.ptp(self._goals[region]) or (first and not len(pairs)):
                yield region
            first = False

    def _together(
        self, wanted: Ints, costs: Floats, demand: Floats
    ) -> Iterator[tuple[Ints, Block, Factors]]:
        """Groups of pairs, some of which a shared factorisation has solved."""
        if costs.min(initial=0) <= _LEAST_COST:
            return
        for region in self._regions(wanted, costs):
            last = self._ends(np.unique(self._goals[region]))[1]
            if not len(last):
                continue
            try:
                factors = Factors(self._link_graph.adjacency, costs, last)
            except DivergentLoopError:
                return
            for pairs, goals, columns in self._by_goal(region, _BLOCK):
                trips = self._starts[pairs], columns, demand[pairs]
                with np.errstate(all="ignore"):
                    block = Block(factors, *self._ends(goals), *trips, self._absorbing)
                if block.solved.any() and np.isfinite(block.counts).all():
                    yield pairs, block, factors

    def _towards(self, goal: Ints, costs: Floats) -> tuple[Floats, Floats]:
        """The cost of each move, and of ending in each state, for paths to one goal."""
        graph, (_, ends, counted) = self._link_graph, self._ends(goal)
        leaving = graph.mask(ends)[graph.adjacency.sources] & self._absorbing
        return np.where(leaving, np.inf, costs), np.where(graph.mask(ends[counted]), 0.0, np.inf)

    def _one_by_one(self, wanted: Ints, costs: Floats) -> Iterator[tuple[Ints, PathSums]]:
        for done, (pairs, goal, _) in enumerate(self._by_goal(wanted, 1)):
            _log.info("Solving destinations one at a time: %s", f"{done + 1:,}")
            yield pairs, alone(self._link_graph, self._starts[pairs], *self._towards(goal, costs))


def alone(link_graph: LinkGraph, starts: Ints, costs: Floats, ending: Floats) -> PathSums:
    """In logarithms. Loops that these starts do not lead to may diverge."""
    graph = link_graph.adjacency
    reached = graph.reached_from(link_graph.mask(starts), costs)[graph.sources]
    try:
        return PathSums(graph, np.where(reached, costs, np.inf), ending)
    except DivergentLoopError as loop:
        raise diverges(link_graph.name(loop.state)) from None
