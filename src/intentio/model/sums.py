"""Adding up rows by key, over the blocks of a log."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from intentio._support.arrays import Floats, Ints
from intentio.model.blocks import Block

if TYPE_CHECKING:
    from intentio._support.hashed_sums import HashedSums


class KeyedSums:
    """Rows of values, added up by an integer key."""

    def __init__(self, keys: Ints, values: Floats) -> None:
        self._rows = keys, values
        self._table: HashedSums | None = None

    def add(self, other: "KeyedSums") -> "KeyedSums":
        if self._table is None:
            # Imported here, since a log of one block is read without Numba.
            from intentio._support.hashed_sums import HashedSums

            self._table = HashedSums(*self._rows)
        self._table.add(*other._held())
        return self

    def totals(self) -> tuple[Ints, Floats]:
        """In the order of the keys."""
        keys, values = self._held()
        if self._table is not None:
            order = np.argsort(keys)
            return keys[order], values[order]
        sums = pd.DataFrame(values, copy=False).groupby(keys).sum()
        return sums.index.to_numpy(), sums.to_numpy()

    def _held(self) -> tuple[Ints, Floats]:
        return self._rows if self._table is None else self._table.totals()

    def __reduce__(self) -> tuple[Any, ...]:
        return KeyedSums, self.totals() if self._table is None else self._table.totals()


@dataclass(frozen=True)
class Summing:
    """The pass that adds up the keyed rows that a function finds in each block."""

    rows: Callable[[Block], tuple[Ints, Floats]]

    def of_block(self, block: Block) -> KeyedSums:
        return KeyedSums(*self.rows(block))

    def merge(self, first: KeyedSums, second: KeyedSums) -> KeyedSums:
        return first.add(second)
