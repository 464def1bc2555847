"""The logged steps, grouped by all that a forecast can tell apart.

In a given world a group is a pair, since only the choices are data. In an estimated one it is a
transition and the fold of its episode.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from intentio._support.arrays import Floats, Ints, owners, sum_by
from intentio.analysis.effects.grouped_passes import Cells, EpisodeInfluences, Influence, Units
from intentio.analysis.effects.locating import Locator
from intentio.analysis.effects.sampling import Spread, spread_of
from intentio.model import (
    MDP,
    Demonstrations,
    Episodes,
    Evidence,
    Problem,
    evidence_of,
)

FOLDS = 4

_MOST_UNITS = 2**17


class LoggedSteps:
    def __init__(
        self,
        log: Demonstrations,
        world: MDP,
        clusters: Ints | None,
        rng: np.random.Generator,
        first_visits: bool,
    ) -> None:
        self.world, self.evidence, self.clusters = Problem.of(world), evidence_of(world), clusters
        self.log = Episodes(log).until_terminal(self.world.layout)
        self._rng, estimated = rng, self.evidence is not None
        self.locate = Locator(self.log, self.world, estimated, first_visits and not estimated)
        count = min(len(log), _MOST_UNITS) if clusters is None else int(clusters.max()) + 1
        self.units = Units(count, clusters)
        folds = (rng.permutation(count) % FOLDS).astype(np.int8)
        self._cells = Cells(self.locate, self.units, folds * estimated, FOLDS if estimated else 1)

    @cached_property
    def groups(self) -> "Groups":
        matrix, evidence = self.world.matrix, self.evidence
        sums = self._cells.totals(self.log.run(self._cells))
        key: Ints = np.flatnonzero(sums[:, 0])
        sums = sums[key]
        if evidence is None:
            return Groups(key, sums[:, 0], key, key, {}, own=True)
        counts = sum_by(key // FOLDS, sums[:, 0], matrix.nnz)
        logged = dict(zip(self.log.log.signal_names, sums[:, 1:].T / sums[:, 0], strict=True))
        if (
            own := np.array_equal(counts, evidence.counts)
            and evidence.signals.keys() <= logged.keys()
        ):
            count, means = sums[:, 0], {name: logged[name] for name in evidence.signals}
        else:
            key, count, means = _dealt(evidence, self._rng)
        move, fold = np.divmod(key, FOLDS)
        return Groups(owners(matrix.indptr)[move], count, move, fold, means, own)

    def spread(self, totals: Sequence[Influence], figures: Floats) -> Spread:
        """Of the figures that are `totals @ figures`."""
        if not self.groups.own:
            variance = self._variance_of_steps(totals, figures)
            return Spread(variance, np.full(len(variance), np.inf))
        groups, names = self.groups, self.log.log.signal_names
        means = {
            n: (names.index(x.signal[0]), groups.signals[x.signal[0]])
            for n, x in enumerate(totals)
            if x.signal and x.signal[0] in self._noisy
        }
        cells = groups.pair if self.evidence is None else groups.move * FOLDS + groups.fold
        influences = EpisodeInfluences(self._cells, cells, totals, figures, means)
        return spread_of(self.log, influences, self.clusters)

    def _variance_of_steps(self, totals: Sequence[Influence], figures: Floats) -> Floats:
        """With only another log's counts, steps are the units, which under Markov's assumption
        gives the same variance."""
        evidence, groups = self.evidence, self.groups
        assert evidence is not None

        def squares(weights: Floats, columns: dict[int, Floats]) -> Floats:
            moved = np.column_stack([*columns.values()]) @ figures[[*columns]]
            return np.asarray(weights @ moved**2)

        variance = squares(groups.size, {n: x.of_groups for n, x in enumerate(totals)})
        if evidence.starts is not None:
            variance += squares(evidence.starts, {n: x.of_starts for n, x in enumerate(totals)})
        for name in sorted(self._noisy):
            paid = {
                n: x.signal[1] for n, x in enumerate(totals) if x.signal and x.signal[0] == name
            }
            if paid:
                variance += squares(groups.size * evidence.signals[name][1][groups.move], paid)
        return variance

    @cached_property
    def _noisy(self) -> set[str]:
        signals = self.evidence.signals if self.evidence else {}
        return {
            name for name, (mean, variance) in signals.items() if (variance > 1e-12 * mean**2).any()
        }


class Groups(NamedTuple):
    pair: Ints
    size: Floats
    move: Ints
    fold: Ints
    signals: dict[str, Floats]  # means
    own: bool  # False if the world was estimated from another log


def _dealt(evidence: Evidence, rng: np.random.Generator) -> tuple[Ints, Floats, dict[str, Floats]]:
    """Counts dealt to the folds at random, with the signals' means as they might have fallen."""
    counts = rng.multinomial(evidence.counts.astype(np.int64), np.full(FOLDS, 1 / FOLDS))
    key, means = np.flatnonzero(counts), {}
    for name, (mean, variance) in evidence.signals.items():
        noise = rng.normal(size=counts.shape) * np.sqrt(variance[:, None] / counts.clip(1))
        noise -= np.average(noise, axis=1, weights=counts, keepdims=True)
        means[name] = (mean[:, None] + noise).ravel()[key]
    return key, counts.ravel()[key].astype(np.float64), means
