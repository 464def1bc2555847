"""The link size model and the nested model, in which no factorisation serves two destinations."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from intentio._support.arrays import Floats, Ints, Mask, Matrix, offsets_of
from intentio.errors import DivergenceError, InputError
from intentio.paths.routes.chains import Chains, linear_chains, nested_chains
from intentio.paths.routes.first_passage import alone
from intentio.paths.routes.link_graph import LinkGraph
from intentio.paths.routes.recursive_logit import distinct_pairs, draw_trips
from intentio.paths.routes.route_model import Totals
from intentio.paths.search.backward import diverges
from intentio.paths.sums.batched import Pattern
from intentio.paths.sums.linear import LEAST_PIVOT, DivergentLoopError
from intentio.paths.sums.path_sums import PathSums

MAX_WORK = 50_000_000_000  # entries of factors, over all the columns

_WIDTH = 16  # columns solved side by side
_MOST_ENTRIES = 64_000_000  # in their factors
_MOST_KEPT = 64_000_000  # numbers kept from one call to the next, of each kind
_FURTHEST = 500.0  # nats that a sum in floats may span
_WIDEST_SCALE = 30.0  # of its logarithm

_log = logging.getLogger("intentio")


class Group(NamedTuple):
    """Pairs that are solved together. With link size each has a column, else each destination."""

    number: int
    pairs: Ints
    columns: Ints


class Solved(NamedTuple):
    chains: Chains
    costs: Floats  # per move and column
    sizes: Floats | None  # likewise
    scales: Floats  # per state


def adding(groups: Ints, count: int) -> Matrix:
    """Times an array, it adds up the rows of each group."""
    entries = np.ones(len(groups)), (groups, np.arange(len(groups)))
    return sparse.csr_array(entries, shape=(count, len(groups)))


class Overlapping:
    """Distinct pairs of nodes, as for `RecursiveLogit`. The weights end with the overlap's."""

    def __init__(self, link_graph: LinkGraph, origins: Ints, destinations: Ints, absorbing: bool):
        if not absorbing:
            raise InputError(
                "With link size or scales, a trip ends on first reaching its destination. Set the "
                "pass_destination option to 'trim'."
            )
        self._graph, graph = link_graph, link_graph.adjacency
        self._origins, self._goals, self.pair = distinct_pairs(link_graph, origins, destinations)
        self.starts = link_graph.origin[self._origins]
        self.leaving = adding(graph.sources, len(graph))
        ends = link_graph.arrivals_at(np.unique(self._goals))[1]
        self._useful, self._pattern = link_graph.between(self.starts, ends), Pattern(graph)
        pairs = np.flatnonzero(self._origins != self._goals)
        keys = pairs if link_graph.overlap.link_size else self._goals[pairs]
        distinct, column = np.unique(keys, return_inverse=True)
        if len(distinct) * len(self._pattern) > MAX_WORK:
            kind = "pairs" if link_graph.overlap.link_size else "destinations"
            raise InputError(
                f"This model solves each of the {len(distinct):,} {kind} apart, and on this "
                f"network the limit is {MAX_WORK // len(self._pattern):,}. Group them into zones."
            )
        width = int(np.clip(_MOST_ENTRIES // len(self._pattern), 1, _WIDTH))
        bounds = offsets_of(column // width, -(-len(distinct) // width))
        parts = map(slice, bounds[:-1], bounds[1:])
        self.groups = [Group(n, pairs[x], column[x] % width) for n, x in enumerate(parts)]
        self._sizes: dict[int, Floats] = {}
        self._to_go: dict[int, Floats] = {}
        self._connected = False
        self._link, links = link_graph.edge, len(link_graph.network.edges)
        if link_graph.overlap.links == "nodes":
            self._link, links = link_graph.node[graph.targets], len(link_graph.origin)
        self._entering = adding(self._link, links)

    def __len__(self) -> int:
        return len(self._origins)

    def _nodes(self, group: Group) -> Ints:
        return self._goals[group.pairs[np.diff(group.columns, prepend=-1) > 0]]

    def _setting_out(self, group: Group, amounts: Floats | float) -> Floats:
        found = np.zeros((len(self._graph.node), group.columns[-1] + 1))
        found[self.starts[group.pairs], group.columns] = amounts
        return found

    def _counts(self, group: Group, chains: Chains, amounts: Floats | float) -> Floats:
        visits = chains.behind(self._setting_out(group, amounts))
        return np.asarray(visits[self._graph.adjacency.sources] * chains.chances)

    def _towards(self, group: Group, costs: Floats) -> tuple[Floats, Mask]:
        """Each column's costs, with no move that leaves its destination, and its ends."""
        graph, nodes = self._graph, self._nodes(group)
        owners, states = graph.arrivals_at(nodes)
        ends = np.zeros((len(graph.node), len(nodes)), bool)
        ends[states, owners] = True
        costs = np.where(self._useful, costs, np.inf)[:, None]
        return np.where(ends[graph.adjacency.sources], np.inf, costs), ends

    def _linear(self, group: Group, costs: Floats, ends: Mask) -> Chains:
        graph, starts = self._graph, self.starts[group.pairs]
        found = linear_chains(graph.adjacency, self._pattern, costs, ends)
        sound = np.abs(found.to_go[starts, group.columns]) < _FURTHEST
        sound &= (found.batch.pivots > LEAST_PIVOT).all(axis=0) & ~np.isnan(found.to_go).any(axis=0)
        if sound.all():
            return found
        guess = found.to_go
        for k in np.flatnonzero(~sound):
            ending = np.where(ends[:, k], 0.0, np.inf)
            guess[:, k] = alone(graph, starts[k : k + 1], costs[:, k], ending).to_go
        return linear_chains(graph.adjacency, self._pattern, costs, ends, guess)

    def _link_sizes(self, group: Group) -> Floats:
        if (flows := self._sizes.get(group.number)) is None:
            try:
                chains = self._linear(group, *self._towards(group, self._graph.reference))
            except DivergenceError as error:
                raise InputError(f"The link size's reference costs are too low. {error}") from None
            flows = np.asarray(self._entering @ self._counts(group, chains, 1.0))
            if self._graph.overlap.links == "nodes":
                flows[self._origins[group.pairs], group.columns] += 1
                flows[self._goals[group.pairs], group.columns] = 0
            if (len(self._sizes) + 1) * flows.size <= _MOST_KEPT:
                self._sizes[group.number] = flows
        return np.asarray(flows[self._link])

    def _nested(self, group: Group, costs: Floats, ends: Mask, scales: Floats) -> Chains:
        graph, start = self._graph.adjacency, self._to_go.get(group.number)
        while True:
            if cold := start is None:
                first, start = self._setting_out(group, 1.0) > 0, np.empty(ends.shape)
                for k, own in enumerate(costs.T):
                    cheapest = graph.cheapest_to(np.flatnonzero(ends[:, k]), own)
                    start[:, k] = np.where(graph.reached_from(first[:, k], own), cheapest, np.inf)
            try:
                found = nested_chains(graph, self._pattern, costs, scales, start)
            except DivergentLoopError as loop:
                if cold:
                    raise diverges(self._graph.name(loop.state)) from None
                start = None
                continue
            if (group.number + 1) * found.to_go.size <= _MOST_KEPT:
                self._to_go[group.number] = found.to_go
            return found

    def solve(self, group: Group, weights: Floats) -> Solved:
        graph, width, sizes = self._graph, len(self._graph.names), None
        costs, ends = self._towards(group, graph.table @ weights[:width])
        if graph.overlap.link_size:
            costs += weights[-1] * (sizes := self._link_sizes(group))
        logs = graph.scales @ weights[width : width + graph.scales.shape[1]]
        if np.abs(logs).max() > _WIDEST_SCALE:
            raise DivergenceError(f"The scale at {graph.name(np.abs(logs).argmax())} is extreme.")
        if graph.scales.size:
            return Solved(
                self._nested(group, costs, ends, np.exp(logs)), costs, sizes, np.exp(logs)
            )
        return Solved(self._linear(group, costs, ends), costs, sizes, np.exp(logs))

    def _each(self, weights: Floats, task: str) -> Iterator[tuple[Group, Chains]]:
        if not self._connected:
            self._graph.require_routes(self._origins, self._goals)
            self._connected = True
        for group in self.groups:
            _log.info("%s: %.0f%%", task, 100 * group.number / len(self.groups))
            yield group, self.solve(group, weights).chains

    def totals(
        self, weights: Floats, demand: Floats, *, curvature: bool = False, connected: bool = False
    ) -> Totals:
        """There is no covariance: the likelihood has its own derivatives."""
        table, returns = self._graph.table, np.zeros(len(self._graph.node))
        distances, counts = np.zeros(len(self)), np.zeros(len(table))
        means = np.zeros((len(self), table.shape[1]))
        for group, chains in self._each(weights, "Routing the demand"):
            at = self.starts[group.pairs], group.columns
            distances[group.pairs] = chains.to_go[at]
            counts += (own := self._counts(group, chains, demand[group.pairs])).sum(axis=1)
            # Pivots count only some loops. All are counted at each column's busiest state.
            busiest = np.asarray(self.leaving @ own).argmax(axis=0), np.arange(own.shape[1])
            there = np.zeros(chains.to_go.shape)
            there[busiest] = 1
            np.maximum.at(returns, busiest[0], 1 - 1 / chains.ahead(there)[busiest])
            returns = np.maximum(returns, 1 - chains.batch.pivots.min(axis=1))
            for feature, values in enumerate(table.T if curvature else ()):
                next_move = self.leaving @ (chains.chances * values[:, None])
                means[group.pairs, feature] = chains.ahead(next_move)[at]
        return Totals(distances, counts, means, np.empty((0, 0)), returns)

    def sample(self, weights: Floats, pairs: Ints, rng: np.random.Generator) -> list[Ints]:
        return draw_trips(self._graph, self._walks(weights), self.starts, pairs, rng)

    def _walks(self, weights: Floats) -> Iterator[tuple[Ints, PathSums]]:
        graph = self._graph
        for group, chains in self._each(weights, "Sampling trips"):
            for column, node in enumerate(self._nodes(group)[:, None]):
                ending = np.where(graph.mask(graph.arrivals_at(node)[1]), 0.0, np.inf)
                with np.errstate(divide="ignore"):  # As costs, surprises leave no distance to go.
                    surprise = -np.log(chains.chances[:, column])
                sums = PathSums(graph.adjacency, surprise, ending, np.zeros(len(ending)))
                yield group.pairs[group.columns == column], sums
