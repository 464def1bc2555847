"""The weight of observed paths, summed over the parallel moves that they may have taken."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from intentio._support.arrays import Floats, Ints, Mask, Table, dense
from intentio.errors import InputError
from intentio.paths.sums.adjacency import Adjacency
from intentio.paths.sums.path_sums import PathSums, total
from intentio.paths.sums.walks import sampled_covariance

MAX_FEATURES = 2_500  # A Hessian takes a solve for each.
MAX_CELLS = 250_000_000  # paths × features


class Curvature(NamedTuple):
    """Which of its terms are wanted."""

    features: range = range(0)
    draws: int = 0  # paths from each start, from which to estimate all of it, with no means


class Sums(NamedTuple):
    """For each path included, or added up by share. See `PathSums.moment_terms`."""

    distances: Floats
    gradient: Floats
    means: Floats
    later: Floats
    gap: float  # the most error in a distance

    @classmethod
    def nothing(cls, count: int, width: int, wanted: Curvature, gap: float) -> "Sums":
        terms = len(wanted.features)
        means, later = np.zeros((count, terms)), np.zeros((terms, width))
        return cls(np.zeros(count), np.zeros(width), means, later, gap)

    @classmethod
    def of(
        cls,
        sums: PathSums,
        moves: tuple[Table, Ints, Floats],
        starts: Ints,
        shares: Floats,
        wanted: Curvature,
        gap: float,
    ) -> "Sums":
        """`moves` is a table of features, each move's row in it, and its expected uses."""
        if wanted.draws:
            means = np.zeros((len(starts), 0))
            later = sampled_covariance(sums, *moves[:2], starts, shares, wanted.draws) / 2
        else:
            means, later = sums.moment_terms(*moves, starts, wanted.features)
        return cls(sums.to_go[starts], total(*moves), means, later, gap)


class Measure(NamedTuple):
    """Sums over a set of paths for each observation. The last two are valid only if asked for."""

    distances: Floats  # per observation
    gradient: Floats  # of the distances, added up by share
    means: Floats  # per observation, the features of a path
    covariance: Floats  # of those features, added up by share


class Layers:
    """The candidate moves of some paths, as a graph with a layer of states for each step.

    Args:
        path, steps: Per candidate, in rising order. Steps are counted across all the paths.
        sources, targets, last: Per candidate, its two states and whether it ends its path.

    Attributes:
        paths, starts: Those that have a candidate, and each one's first state.
        order: The candidate that each move of this graph is.
    """

    def __init__(self, path: Ints, steps: Ints, sources: Ints, targets: Ints, last: Mask) -> None:
        layers = np.concatenate([steps + path, steps + path + 1])
        width = int(max(sources.max(initial=0), targets.max(initial=0))) + 1
        keys, nodes = np.unique(layers * width + np.append(sources, targets), return_inverse=True)
        before, after = nodes.reshape(2, -1)
        self._adjacency, self.order = Adjacency.of(before, after, len(keys))
        self.paths, first = np.unique(path, return_index=True)
        self.starts = before[first]
        self._ending = np.full(len(keys), np.inf)
        self._ending[after[last]] = 0

    def sums(self, costs: Floats) -> PathSums:
        """`costs` is per candidate."""
        return PathSums(self._adjacency, costs[self.order], self._ending)


class ObservedPaths:
    """Each step of each path has one or more candidate moves.

    Args:
        table: The features of moves.
        lengths: Steps per path.
        steps: Per candidate, in rising order, its step, counted across all the paths.
        sources, targets, rows: Per candidate, its two states and its row of the table.
    """

    def __init__(
        self, table: Table, lengths: Ints, steps: Ints, sources: Ints, targets: Ints, rows: Ints
    ) -> None:
        self._table, count = table, len(lengths)
        if (width := table.shape[1]) > MAX_FEATURES or count * width > MAX_CELLS:
            raise InputError(
                f"There are {width:,} features and {count:,} paths. The limit is {MAX_FEATURES:,} "
                f"features, and {MAX_CELLS:,} for features times paths. Use fewer."
            )
        path = np.repeat(np.arange(count), lengths)[steps]
        open_choice = np.bincount(path, minlength=count) > lengths
        sure = ~open_choice[path]
        uses = np.ones(sure.sum()), (path[sure], rows[sure])
        self._totals = dense(sparse.csr_array(uses, shape=(count, table.shape[0])) @ table)

        path, steps, self._rows = path[~sure], steps[~sure], rows[~sure]
        last = steps == lengths.cumsum()[path] - 1
        self._unsure = Layers(path, steps, sources[~sure], targets[~sure], last)

    def measure(self, weights: Floats, shares: Floats, curvature: bool) -> Measure:
        """As for all paths, but of those that match each observation."""
        distances, gradient = self._totals @ weights, shares @ self._totals
        means, covariance = self._totals, np.zeros((len(weights), len(weights)))
        if len(unsure := self._unsure.paths):
            starts, rows = self._unsure.starts, self._rows[self._unsure.order]
            sums = self._unsure.sums(np.asarray(self._table @ weights)[self._rows])
            distances[unsure], counts = sums.to_go[starts], sums.counts(starts, shares[unsure])
            gradient = gradient + total(self._table, rows, counts)
            if curvature:
                means = means.copy()
                means[unsure], covariance = sums.moments(
                    self._table, rows, counts, starts, shares[unsure]
                )
        return Measure(distances, gradient, means, covariance)
