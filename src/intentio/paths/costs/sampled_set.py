"""The paths that an example was chosen from, as a sample that is drawn again as the weights move.

Between draws the loss is smooth and convex, so the usual optimisers serve.
"""

from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from intentio._support.arrays import Floats, Ints
from intentio.paths.search.estimation import check_arrived
from intentio.paths.search.graphs import Keys, Source
from intentio.paths.search.trellis import MAX_STEPS, Trellis, draw
from intentio.paths.sums.observed import Sums
from intentio.paths.sums.path_sums import total

_NEAR = 0.05  # nats of divergence, within which a sample still serves


class _Drawn(NamedTuple):
    trellis: Trellis
    weights: Floats
    distance: float  # the mean over its starts
    features: Floats


@dataclass(frozen=True, eq=False)
class SampledSet:
    """As `ChoiceSet`, whose place it takes. `starts` has a key for each path."""

    source: Source
    starts: Keys
    width: int
    seed: int
    typical: tuple[Floats, Floats]
    drawn: _Drawn | None = None

    is_whole = False

    @property
    def moves(self) -> int:
        return len(self.drawn.trellis.rows if self.drawn else self.typical[0])

    def typical_moves(self, most: int) -> tuple[Floats, Floats]:
        return self.typical[0][:most], self.typical[1][:most]

    def grown(self, weights: Floats, tolerance: float) -> "SampledSet | None":
        if self.drawn and not self.measure(np.ones(len(self.starts)), weights, range(0)).gap:
            return None
        source, rng, draws = copy(self.source), np.random.default_rng(self.seed), []
        source.reweigh(weights)
        for start in np.unique(self.starts).tolist():
            draws.append(draw(own := source.starting_at(start), self.width, MAX_STEPS, rng))
            check_arrived(draws[-1:], own)
        trellis = Trellis.of(draws, source)
        sums, even = trellis.summed(trellis.costs), np.full(len(draws), 1 / len(draws))
        features = total(trellis.table, trellis.rows, sums.counts(trellis.starts, even))
        distance = float(sums.to_go[trellis.starts].mean())
        trellis = replace(trellis, keys=trellis.keys[:0], costs=np.empty(0))  # To save memory.
        return replace(self, drawn=_Drawn(trellis, weights, distance, features))

    def measure(self, shares: Floats, weights: Floats, features: range) -> Sums:
        """Its gap is how far the paths' distribution has moved since they were drawn."""
        if self.drawn is None:
            means, later = (
                np.zeros((len(shares), len(features))),
                np.zeros((len(features), len(weights))),
            )
            return Sums(0 * shares, 0 * weights, means, later, np.inf)
        trellis, before, distance, expected = self.drawn
        table, rows = trellis.table, trellis.rows
        starts: Ints = trellis.starts[np.unique(self.starts, return_inverse=True)[1]]
        sums = trellis.summed(np.asarray(table @ weights)[rows])
        counts = sums.counts(starts, shares)
        means, later = sums.moment_terms(table, rows, counts, starts, features)
        moved = float((weights - before) @ expected + distance - sums.to_go[trellis.starts].mean())
        gap = moved if moved > _NEAR else 0.0
        return Sums(sums.to_go[starts], total(table, rows, counts), means, later, gap)
