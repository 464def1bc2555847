"""The two passes over a log that its effects need: its groups' totals, and its influences.

A cell is a move and a fold. Its place among all of them is `move * folds + fold`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from intentio._support.arrays import Floats, Ints
from intentio._support.compiled import loop, prefetch
from intentio.analysis.effects.locating import Locator
from intentio.model import Block

_AHEAD = 24  # rows
_LINE = 16  # single-precision numbers in a line of the cache

_Steps: TypeAlias = tuple[Ints, Floats]  # each row's cell, and its signals


class Influence(NamedTuple):
    """On one expected total."""

    of_groups: Floats  # for each step in them
    of_starts: Floats
    signal: tuple[str, Floats] | None = None  # and its weight in each group, above its mean there


@dataclass(frozen=True, eq=False)
class Units:
    """Independent parts of a log: its clusters, or else its episodes.

    Episodes past the `count` join the first units in turn, so that nothing grows with the log.
    """

    count: int
    clusters: Ints | None

    def of(self, block: Block) -> Ints:
        episode = np.arange(block.first, block.first + len(block.offsets) - 1)
        return episode % self.count if self.clusters is None else self.clusters[episode]


@dataclass(frozen=True, eq=False)
class Cells:
    """As a pass, it gives each cell's count and its sum of each signal."""

    locate: Locator
    units: Units
    fold_of: Ints  # by unit
    folds: int

    def __len__(self) -> int:
        return len(self.locate.pair_of) * self.folds

    def of_block(self, block: Block) -> _Steps:
        """A row in no cell gets a negative one."""
        cell = self.locate.moves(block) * np.int64(self.folds)
        cell += self.fold_of[self.units.of(block)].repeat(np.diff(block.offsets))
        # Signals tell nothing of a given world.
        return cell, np.ascontiguousarray(block.signals[:, : None if self.folds > 1 else 0])

    def merge(self, first: Any, second: Any) -> Floats:
        totals = self.totals(first)
        if isinstance(second, tuple):
            _add_to_cells(second[0], second[1], totals)
        else:
            totals += second
        return totals

    def totals(self, found: _Steps | Floats) -> Floats:
        if not isinstance(found, tuple):
            return found
        return self.merge(np.zeros((len(self), 1 + found[1].shape[1])), found)


class EpisodeInfluences:
    """A row for each episode of a block, and a column for each of `totals @ figures`.

    The pass waits on memory, and a variance needs few digits, so its table is in single precision.
    """

    def __init__(
        self,
        cells: Cells,
        of_groups: Ints,
        totals: Sequence[Influence],
        figures: Floats,
        means: dict[int, tuple[int, Floats]],
    ) -> None:
        """`means` holds, for each total that a noisy signal adds to, its column and its means."""
        plain, weights = {}, {}
        for n, (by_group, by_start, signal) in enumerate(totals):
            if signal and n in means:
                plain[n], weights[n] = by_group - signal[1] * means[n][1], signal[1]
            elif by_group.any() or by_start.any() or not n:
                plain[n] = by_group
        columns = [*plain.values(), *weights.values()]
        scales = np.array([np.abs(column).max(initial=0.0) or 1.0 for column in columns])
        self._cells, self._table = cells, np.zeros((len(cells), len(columns)), np.float32)
        self._table[of_groups] = np.array([*map(np.divide, columns, scales)], np.float32).T
        self._signals = np.array([means[n][0] for n in weights], np.uint32)
        starts = np.column_stack([totals[n].of_starts for n in plain])
        self._starts = np.pad(starts, [(0, 1), (0, len(weights))]) / scales
        self._figures = figures[[*plain, *weights]] * scales[:, None]

    def __call__(self, block: Block) -> Floats:
        sums, offsets = self._starts[self._cells.locate.starts(block)], block.offsets
        steps = self._cells.of_block(block)
        _add_to_episodes(offsets.astype(np.int64), *steps, self._table, self._signals, sums)
        # Not a BLAS product, whose threads would spin against the other tasks.
        return np.asarray(np.einsum("et,tf->ef", sums, self._figures))


@loop
def _add_to_cells(cell: Ints, signals: Floats, totals: Floats) -> None:
    width = totals.shape[1]
    for row in range(len(cell)):
        prefetch(totals, cell[min(row + _AHEAD, len(cell) - 1)] * width)
        if cell[row] >= 0:
            own = np.uint64(cell[row])
            totals[own, 0] += 1.0
            for column in range(width - 1):
                totals[own, column + 1] += signals[row, column]


@loop
def _add_to_episodes(
    offsets: Ints, cell: Ints, signals: Floats, table: Any, paid: Ints, sums: Floats
) -> None:
    """The last columns of the table are weights for the signals in `paid`."""
    width = table.shape[1]
    plain = width - len(paid)
    for episode in range(len(offsets) - 1):
        for row in range(np.uint64(offsets[episode]), np.uint64(offsets[episode + 1])):
            ahead = cell[min(int(np.int64(row)) + _AHEAD, len(cell) - 1)] * width
            prefetch(table, ahead)
            prefetch(table, ahead + min(width - 1, _LINE))
            if cell[row] >= 0:
                own = np.uint64(cell[row])
                for column in range(plain):
                    sums[episode, column] += table[own, column]
                for n in range(len(paid)):
                    place = np.uint64(plain + n)
                    sums[episode, place] += table[own, place] * signals[row, paid[n]]
