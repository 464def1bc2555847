"""The paths that an example was chosen from, explored as far as the weights so far have needed."""

from copy import copy

import numpy as np

from intentio._support.arrays import Floats, dense
from intentio.errors import ConvergenceError
from intentio.paths.costs.sampled_set import SampledSet
from intentio.paths.search.backward import diverges
from intentio.paths.search.distribution import explore
from intentio.paths.search.explored import FRONTIER, OutOfRoomError, Subgraph
from intentio.paths.search.graphs import Keys, Source
from intentio.paths.search.softstar import Search, arrivals, check_heuristic, gap_between
from intentio.paths.sums.linear import DivergentLoopError
from intentio.paths.sums.observed import Curvature, Sums
from intentio.paths.sums.path_sums import PathSums, soft_minimum

_TYPICAL = 500  # moves, that a sampled set keeps


class ChoiceSet:
    """The paths from one start or, in a graph with no heuristic, from any number.

    After the last `include`, no method changes it: they run on other threads and processes.
    """

    def __init__(self, source: Source, max_states: int, width: int | None, seed: int) -> None:
        """With a `width`, it gives way to a `SampledSet` if it needs more than `max_states`."""
        self._width, self._seed = width, seed
        self._explored = explore(source, max_states, None)
        self._observed: list[Keys] = []
        self._starts: list[int] = []  # of those paths

    @property
    def moves(self) -> int:
        return self._explored.moves

    @property
    def is_guided(self) -> bool:
        return self._explored.source.own_heuristic is not None

    @property
    def is_whole(self) -> bool:
        return not len(self._explored.frontier())

    def include(self, path: Keys) -> None:
        """Explore along an observed path, so that it is always in its own choice set."""
        explored = self._explored
        self._observed.append(path)
        self._starts.append(explored.add(path[0]))
        while self.is_guided:  # Any other graph is listed in full.
            states = explored.index.find(path)
            states = np.unique(states[states >= 0])
            states = states[explored.slots[states] == FRONTIER]
            if not len(states):
                return
            try:
                explored.expand(states)
            except OutOfRoomError as limit:
                raise ConvergenceError(f"The observed paths alone reach {limit}.") from None

    def listed(self) -> "ChoiceSet | SampledSet":
        """This, with all that is reachable explored."""
        whole = self._copy()
        try:
            for frontier in whole._explored.frontiers():
                whole._explored.expand(frontier)
        except OutOfRoomError as limit:
            if self._width:
                return whole._sampled(self._width)
            raise ConvergenceError(
                f"Listing the graph reached {limit}. Give it a heuristic(states, weights), or "
                "raise the limit. Or give a width, to sample its paths."
            ) from None
        whole._explored.forget_costs()
        return whole

    def _sampled(self, width: int) -> SampledSet:
        source, typical = self._explored.source, self.typical_moves(_TYPICAL)
        return SampledSet(source, self._observed, width, self._seed, typical)

    def _copy(self) -> "ChoiceSet":
        made = copy(self)
        made._explored = self._explored.copy()
        return made

    def typical_moves(self, most: int) -> tuple[Floats, Floats]:
        table, rows = self._explored.features()
        subgraph = self._explored.subgraph(with_frontier=True)
        repeatable = rows if subgraph.frontier.any() else rows[subgraph.adjacency.cyclic_moves()]
        rng = np.random.default_rng(0)
        first, second = (r if len(r) <= most else rng.choice(r, most) for r in (rows, repeatable))
        return dense(table[first]), dense(table[second])

    def grown(self, weights: Floats, tolerance: float) -> "ChoiceSet | SampledSet | None":
        """This, explored until the sums at these weights are accurate. None if they already are."""
        if not self.is_guided:
            whole = self.listed()
            return whole.grown(weights, tolerance) if isinstance(whole, SampledSet) else whole
        trial = self._copy()
        trial._explored.reweigh(weights)
        try:
            Search(trial._explored).run(tolerance, sampling="by giving a width")
        except ConvergenceError:
            if not self._width:
                raise
            return trial._sampled(self._width).grown(weights, tolerance)
        trial._explored.forget_costs()
        return trial if trial._explored.expanded > self._explored.expanded else None

    def measure(self, shares: Floats, weights: Floats, wanted: Curvature) -> Sums:
        explored = self._explored
        if not explored.moves:
            return Sums.nothing(len(shares), len(weights), wanted, 0.0)
        subgraph = explored.subgraph(with_frontier=True)
        places = np.empty(len(explored), np.int64)
        places[subgraph.states] = np.arange(len(explored))
        starts, (table, rows) = places[self._starts], explored.features()
        try:
            costs = explored.costs_at(weights)[subgraph.moves]
            sums = PathSums(subgraph.adjacency, costs, subgraph.ending)
            if self.is_guided:
                counts, gap = self._bounded_counts(subgraph, sums, weights)
                counts *= shares.sum()
            else:
                counts, gap = sums.counts(starts, shares), 0.0
        except DivergentLoopError as loop:
            raise diverges(explored.name(int(subgraph.states[loop.state]))) from None
        return Sums.of(sums, (table, rows, counts), starts, shares, wanted, gap)

    def _bounded_counts(
        self, subgraph: Subgraph, sums: PathSums, weights: Floats
    ) -> tuple[Floats, float]:
        """One forward pass gives both the counts and the weight that reaches the frontier."""
        keys, adjacency = self._explored.index.keys[subgraph.states], subgraph.adjacency
        source, ahead = self._explored.source, np.zeros(len(keys))
        ahead[~subgraph.goal] = source.estimate(
            keys[~subgraph.goal], lambda states: source.own_heuristic(states, weights)
        )
        behind = arrivals(
            subgraph, sums.costs, subgraph.goal | subgraph.frontier & (ahead < np.inf)
        )
        check_heuristic(self._explored, subgraph.states, sums.to_go, ahead)
        distance, open_ends = float(sums.to_go[0]), subgraph.frontier & (behind < np.inf)
        gap = gap_between(distance, soft_minimum(behind[open_ends] + ahead[open_ends]))
        detours = behind[adjacency.sources] + sums.costs + sums.to_go[adjacency.targets] - distance
        return np.exp(-detours), gap
