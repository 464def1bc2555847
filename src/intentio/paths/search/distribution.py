"""`softstar` and `exact`, and the distribution over paths that they return."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from intentio._support import display
from intentio._support.arrays import Floats, read_only
from intentio.errors import InputError
from intentio.model import as_count, as_floats, as_generator, as_number
from intentio.paths.search.backward import Solved
from intentio.paths.search.expectations import Missed, Tilted
from intentio.paths.search.explored import Explored, Subgraph
from intentio.paths.search.graphs import Graph, Heuristic, Source
from intentio.paths.search.heuristics import Converted
from intentio.paths.search.softstar import Search
from intentio.paths.sums import walks
from intentio.paths.sums.path_sums import PathSums, total

MAX_STATES = 5_000_000
MAX_SAMPLED_PATHS = 10_000_000
MAX_BEST_PATHS = 100_000

_MOST_MOVES = 2**31 - 2  # Moves are numbered with 32 bits.
_ANY = (-np.inf, np.inf)


def softstar(
    graph: Graph,
    *,
    heuristic: Heuristic | None = None,
    tolerance: float = 1e-3,
    weights: ArrayLike | None = None,
    max_states: int = MAX_STATES,
    max_moves: int | None = None,
) -> "PathDistribution":
    """Bound the soft distance `-log Σ exp(-cost(path))`, over the paths from the start to a goal.

    The graph may be cyclic or infinite. The search expands the states through which the most
    weight may still reach a goal, until the bounds are within `tolerance` nats of each other.

    Args:
        graph: A `Graph` or a `FeatureGraph`.
        heuristic: Gives, for a batch of states, lower bounds on their soft cost-to-go. With `None`
            all that is reachable is explored, unless a `FeatureGraph` or a graph from
            `from_successors` has a heuristic of its own.
        tolerance: The most by which `upper` may exceed `lower`.
        weights: For a `FeatureGraph`.
        max_states: The most states to expand.
        max_moves: The most moves to store. By default 30 times `max_states`, or 100 million if
            that is more.

    Raises:
        InfeasibleError: No goal can be reached.
        DivergenceError: The sum is infinite.
        InputError: The heuristic is proven to overestimate.
        ConvergenceError: A limit was reached. Its `lower` and `upper` are the bounds so far.
    """
    tolerance = as_tolerance(tolerance)
    return _search(Source(graph, weights, heuristic), tolerance, max_states, max_moves)


def exact(
    graph: Graph,
    *,
    weights: ArrayLike | None = None,
    max_states: int = MAX_STATES,
    max_moves: int | None = None,
) -> "PathDistribution":
    """List every reachable state, ignoring any heuristic, and solve the sparse linear system.

    Args:
        graph, weights, max_states, max_moves: As in `softstar`, whose errors it also raises.
    """
    source = Source(graph, weights)
    source.uses_own_heuristic = False
    return _search(source, np.inf, max_states, max_moves)


def as_tolerance(given: object) -> float:
    return as_number(given, "tolerance", "a positive number of nats", lambda x: x > 0)


def explore(source: Source, max_states: int, max_moves: int | None) -> Explored:
    max_states = _limit(max_states, "max_states")
    if max_moves is None:
        max_moves = max(30 * max_states, 100_000_000)
    return Explored(source, max_states, min(_limit(max_moves, "max_moves"), _MOST_MOVES))


def _limit(given: object, name: str) -> int:
    return int(as_number(given, name, "a number of at least 1", lambda x: x >= 1))


def as_path_count(given: object, least: int, most: int) -> int:
    if (count := as_count(given, "number of paths", least)) > most:
        raise InputError(f"The number of paths can be at most {most:,}, not {count:,}.")
    return count


def _as_range(within: Any, size: int) -> tuple[Floats, Floats]:
    try:
        least, most = (np.broadcast_to(as_floats(end, "the range"), size) for end in within)
    except (TypeError, ValueError):
        raise InputError(f"within must be (least, most), not {within!r}.") from None
    return least, most


def _search(
    source: Source, tolerance: float, max_states: int, max_moves: int | None
) -> "PathDistribution":
    explored = explore(source, max_states, max_moves)
    search = Search(explored)
    solved = search.run(0.98 * tolerance)
    upper = float(solved.to_go[0])
    lower = min(float(search.lower), upper)
    rounding = min(1e-10 + 1e-13 * abs(upper), tolerance / 200)
    missed = Missed(explored, upper, upper - lower)
    return PathDistribution(
        lower - rounding, upper + rounding, explored.expanded, explored, solved, missed
    )


@dataclass(frozen=True, eq=False)
class PathDistribution:
    """The paths that a search explored, each with probability proportional to `exp(-cost)`.

    A path is a list of states, from the start to a goal. Expectations are exact over the explored
    paths, which hold all but `missed` of the true probability.

    Attributes:
        lower, upper: Bounds on the soft distance. The lower one rests on the heuristic.
        expanded: The number of distinct states expanded.
    """

    lower: float
    upper: float
    expanded: int
    _explored: Explored = field(repr=False)
    _solved: Solved = field(repr=False)
    _missed: Missed = field(repr=False)  # with no allowance for rounding

    @property
    def _subgraph(self) -> Subgraph:
        return self._solved.subgraph

    @property
    def _sums(self) -> PathSums:
        return self._solved.sums

    @property
    def moves(self) -> int:
        """The number of moves stored."""
        return self._explored.moves

    @property
    def missed(self) -> float:
        """The most probability that the paths not explored can have."""
        return self._missed.probability

    @cached_property
    def _counts(self) -> Floats:
        return self._sums.counts(np.zeros(1, np.int64), np.ones(1))

    @property
    def expected_cost(self) -> float:
        """The mean cost of a path."""
        return float(self._counts @ self._sums.costs)

    @property
    def entropy(self) -> float:
        """In nats, over sequences of moves. It equals the expected cost less the soft distance."""
        used = self._counts > 0
        return max(0.0, float(-self._counts[used] @ np.log(self._sums.chances[used])))

    @cached_property
    def expected_features(self) -> Floats:
        """The mean of each feature's total over a path, for a `FeatureGraph`."""
        if not self._explored.source.has_features:
            raise InputError("This graph gives costs, not features.")
        table, rows = self._explored.features()
        return read_only(total(table, rows[self._subgraph.moves], self._counts))

    def expected_counts(self, *, max_uses: float = np.inf) -> pd.DataFrame:
        """A row per move on the explored paths: `source, target, cost, count, lower, upper`.

        Args:
            max_uses: How often one path can take the same move: 1 in a graph without cycles.
                If paths were missed, `upper` is finite only when this is.
        """
        if not (isinstance(max_uses, float) and max_uses == np.inf):
            _limit(max_uses, "max_uses")
        adjacency, counts = self._sums.adjacency, self._counts
        keys = self._explored.index.keys[self._subgraph.states]
        states = self._explored.source.label_array(keys)
        room = np.maximum(max_uses - counts, 0)
        table = {
            "source": states[adjacency.sources],
            "target": states[adjacency.targets],
            "cost": self._sums.costs,
            "count": counts,
            "lower": counts * (1 - self.missed),
            "upper": counts + self.missed * room if self.missed else counts,
        }
        return pd.DataFrame(table)[counts > 0].reset_index(drop=True)

    def expected_cost_bounds(
        self,
        *,
        within: tuple[float, float] = _ANY,
        heuristic: Callable[[Any, float], ArrayLike] | None = None,
    ) -> tuple[float, float]:
        """Bounds on the expected cost over all paths, explored or not.

        Rare paths may cost any amount, so the upper bound is infinite unless something limits
        them: either argument, a heuristic from `from_astar`, or a `FeatureGraph`'s own.

        Args:
            within: A range that holds every path's cost.
            heuristic: `heuristic(states, scale)`, admissible when all costs are `scale` times
                as large.
        """
        source, ((least,), (most,)) = self._explored.source, _as_range(within, 1)
        if heuristic is not None and not callable(heuristic):
            raise InputError(f"The heuristic is a function of states and scale, not {heuristic!r}.")
        if heuristic is None and isinstance(source.heuristic, Converted):
            heuristic = source.heuristic
        tilted = self._tilted(source.weights)
        if (scaled := heuristic) is not None:
            tilted = lambda tilt: lambda states: scaled(states, 1 - tilt)  # noqa: E731
        costs = self._explored.costs[: self.moves]
        ends = float(least), float(most)
        lower, upper = self._missed.bounds(self.expected_cost, costs, ends, tilted)
        if self._missed.gap:  # No missed path weighs more than all of them together.
            cheapest = self._missed.distance - np.log(np.expm1(self._missed.gap))
            fall = self.missed * max(self.expected_cost - cheapest, 0)
            lower = max(lower, self.expected_cost - float(fall) - 1e-9 * (1 + abs(cheapest)))
        return lower, upper

    def expected_feature_bounds(
        self, *, within: tuple[ArrayLike, ArrayLike] = _ANY
    ) -> tuple[Floats, Floats]:
        """Bounds on `expected_features` over all paths, explored or not.

        They come from the graph's `heuristic(states, weights)` at nearby weights, and from
        `within`, the least and the most that each feature can total on one path.
        """
        means, found = self.expected_features, []
        least, most = _as_range(within, len(means))
        for feature, direction in enumerate(np.eye(len(means))):
            values = self._explored.costs_at(direction)
            ends = float(least[feature]), float(most[feature])
            found.append(self._missed.bounds(means[feature], values, ends, self._tilted(direction)))
        lower, upper = np.array(found).T
        return lower, upper

    def _tilted(self, direction: Floats | None) -> Tilted | None:
        own, weights = self._explored.source.own_heuristic, self._explored.source.weights
        if own is None or weights is None or direction is None:
            return None
        return lambda tilt: lambda states: own(states, weights - tilt * direction)

    def cost_to_go(self, states: Any) -> Floats:
        """The soft cost-to-go of each of a batch of `states`, over the explored paths.

        It is an upper bound, and infinite where no explored path leads on. After `exact` it is the
        true value in every reachable state.
        """
        found = self._explored.index.find(self._explored.source.keys(states))
        return np.where(found >= 0, self._solved.to_go[found], np.inf)

    def sample(self, n: int, *, seed: int | np.random.Generator | None = 0) -> list[list[Any]]:
        """A list of `n` independent paths."""
        starts = np.zeros(as_path_count(n, 0, MAX_SAMPLED_PATHS), np.int64)
        return walks.listed(self._sums, starts, as_generator(seed), self._labels)

    def best_path(self) -> list[Any]:
        """The likeliest explored path. No other beats it if its probability is above `missed`."""
        return self.best_paths(1)[0]

    def best_paths(self, n: int) -> list[list[Any]]:
        """The `n` likeliest explored paths, best first, or all of them if there are fewer."""
        found = walks.likeliest(
            self._sums, self._subgraph.goal, as_path_count(n, 1, MAX_BEST_PATHS)
        )
        return [self._labels(path) for path in found]

    def log_probability(self, path: Any) -> float:
        """Of any `path`, explored or not, over parallel moves. At most `upper - lower` too high."""
        source = self._explored.source
        _, moves = source.follow(path, "The path", source.start)
        first = np.flatnonzero(np.diff(moves.parents, prepend=-1))
        weight = np.logaddexp.reduceat(-moves.costs, first).sum() if len(first) else 0.0
        return min(self._missed.distance + float(weight), 0.0)

    def _repr_html_(self) -> str:
        facts = {
            "soft distance": f"{self.lower:.8g} to {self.upper:.8g}",
            "probability not explored": f"at most {self.missed:.2g}",
            "states expanded": f"{self.expanded:,}",
            "moves stored": f"{self.moves:,}",
        }
        return display.card("PathDistribution", display.facts(facts))

    def _labels(self, states: Any) -> list[Any]:
        return self._explored.source.labels(
            self._explored.index.keys[self._subgraph.states[states]]
        )
