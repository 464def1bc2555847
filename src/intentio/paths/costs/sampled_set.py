"""The paths that an example was chosen from, as a sample that is drawn again as the weights move.

Between draws the loss is smooth and convex, so the usual optimisers serve. The observed paths are
always in the sample, or else no loss would be too low to reach.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from intentio._support.arrays import Floats, Ints
from intentio.paths.search.estimation import check_arrived
from intentio.paths.search.graphs import Keys, Source
from intentio.paths.search.trellis import MAX_STEPS, Draw, Trellis, draw
from intentio.paths.sums.observed import Curvature, Sums
from intentio.paths.sums.path_sums import total

_NEAR = 0.05  # nats of divergence, within which a sample still serves
_CHECKS = 4  # fresh samples


class _Drawn(NamedTuple):
    trellis: Trellis
    weights: Floats
    distance: float  # the mean over its starts
    features: Floats


class Noise(NamedTuple):
    """How fresh samples, which do not know the observed paths, differ from the one in use."""

    nats: float  # in a distance
    gradients: Floats  # rows whose outer products add up to the gradient's variance


@dataclass(frozen=True, eq=False)
class SampledSet:
    """As `ChoiceSet`, whose place it takes."""

    source: Source
    observed: Sequence[Keys]
    width: int
    seed: int
    typical: tuple[Floats, Floats]
    drawn: _Drawn | None = None

    is_whole = False

    @property
    def moves(self) -> int:
        return len(self.drawn.trellis.rows if self.drawn else self.typical[0])

    @property
    def _starts(self) -> tuple[Keys, Ints]:
        """The distinct ones, and each observed path's place among them."""
        return np.unique([path[0] for path in self.observed], return_inverse=True)

    def typical_moves(self, most: int) -> tuple[Floats, Floats]:
        return self.typical[0][:most], self.typical[1][:most]

    def _draws(self, weights: Floats, repeat: int) -> tuple[list[Draw], Source]:
        """One from each start. Only those of the first repeat hold the observed paths."""
        source, rng, draws = copy(self.source), np.random.default_rng([self.seed, repeat]), []
        source.reweigh(weights)
        for start in self._starts[0].tolist():
            own = [path for path in self.observed if path[0] == start and not repeat]
            steps = range(max(map(len, own), default=0))
            pinned = [np.concatenate([path[step : step + 1] for path in own]) for step in steps]
            draws.append(
                draw(moved := source.starting_at(start), self.width, MAX_STEPS, rng, pinned)
            )
            if not repeat:
                check_arrived(draws[-1:], moved)
        return draws, source

    def grown(self, weights: Floats, tolerance: float) -> "SampledSet | None":
        if self.drawn and not self.measure(np.ones(len(self.observed)), weights, Curvature()).gap:
            return None
        trellis = Trellis.of(*self._draws(weights, 0))
        sums, even = trellis.summed(trellis.costs), np.ones(len(trellis.starts))
        features = total(trellis.table, trellis.rows, sums.counts(trellis.starts, even / len(even)))
        distance = float(sums.to_go[trellis.starts].mean())
        trellis = replace(trellis, keys=trellis.keys[:0], costs=np.empty(0))  # To save memory.
        return replace(self, drawn=_Drawn(trellis, weights, distance, features))

    def measure(self, shares: Floats, weights: Floats, wanted: Curvature) -> Sums:
        """Its gap is how far the paths' distribution has moved since they were drawn."""
        if self.drawn is None:
            return Sums.nothing(len(shares), len(weights), wanted, np.inf)
        trellis, before, distance, expected = self.drawn
        table, rows, starts = trellis.table, trellis.rows, trellis.starts[self._starts[1]]
        sums = trellis.summed(np.asarray(table @ weights)[rows])
        moved = float((weights - before) @ expected + distance - sums.to_go[trellis.starts].mean())
        gap = moved if moved > _NEAR else 0.0
        return Sums.of(
            sums, (table, rows, sums.counts(starts, shares)), starts, shares, wanted, gap
        )

    def noise(self, weights: Floats) -> Noise:
        shares, places = np.ones(len(self.observed)), self._starts[1]
        used, gaps, gradients = self.measure(shares, weights, Curvature()), [], []
        for repeat in range(1, _CHECKS + 1):
            draws, source = self._draws(weights, repeat)
            gaps.append(np.array([one.distance for one in draws])[places] - used.distances)
            if all(one.waves for one in draws):
                trellis = Trellis.of(draws, source)
                counts = trellis.sums.counts(trellis.starts[places], shares)
                gradients.append(total(trellis.table, trellis.rows, counts) - used.gradient)
        rows = np.reshape(gradients, (-1, len(weights))) / np.sqrt(2 * len(gradients) or 1)
        return Noise(float(np.sqrt(np.mean(np.square(gaps)) / 2)), rows)
