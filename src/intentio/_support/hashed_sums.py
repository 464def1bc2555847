"""Sums by key in an open hash table, for more rows than pandas adds up quickly."""

import numpy as np

from intentio._support.arrays import Floats, Ints
from intentio._support.compiled import loop, prefetch, step

_FREE = np.iinfo(np.int64).min
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_AHEAD = 24  # rows


class HashedSums:
    """A slot holds a key's bits and then its sums, so that a row costs one miss of the cache."""

    def __init__(self, keys: Ints, values: Floats, expected: int = 2**12) -> None:
        self._slots, self._count = _free_slots(2 << expected.bit_length(), values.shape[1]), 0
        self.add(keys, values)

    def add(self, keys: Ints, values: Floats) -> None:
        keys, columns = keys.astype(np.int64, order="C", copy=False), np.ascontiguousarray(values.T)
        done = 0
        while done < len(keys):
            slots = self._slots
            done, self._count = _add(slots, slots.view(np.int64), self._count, keys, columns, done)
            if done < len(keys):
                held = self.totals()
                self._slots, self._count = (
                    _free_slots(len(slots) * (8 if len(slots) < 2**16 else 2), len(columns)),
                    0,
                )
                self.add(*held)

    def find(self, keys: Ints) -> Ints:
        """Each key's first sum, as an integer, or -1."""
        found = np.empty(len(keys), np.int32)
        _find(self._slots, self._slots.view(np.int64), keys, found)
        return found

    def totals(self) -> tuple[Ints, Floats]:
        used = np.compress(self._slots.view(np.int64)[:, 0] != _FREE, self._slots, axis=0)
        return used.view(np.int64)[:, 0], used[:, 1:]


def _free_slots(count: int, width: int) -> Floats:
    slots = np.empty((count, 1 + width))  # Unlike `zeros`, this asks for huge pages.
    slots[:] = 0.0
    slots.view(np.int64)[:, 0] = _FREE
    return slots


@step
def _home(key: int, slots: int) -> np.uint64:
    # Keys that arrive in the order of another table's slots would pile up under the same hash.
    mixed = np.uint64(key) * (_GOLDEN * np.uint64(2 * slots + 1))
    return ((mixed ^ (mixed >> np.uint64(29))) * _GOLDEN >> np.uint64(32)) & np.uint64(slots - 1)


@loop
def _add(
    slots: Floats, bits: Ints, count: int, keys: Ints, columns: Floats, first: int
) -> tuple[int, int]:
    """From row `first` until the table is crowded. Returns the next row, and the keys held."""
    size, width = slots.shape
    for row in range(first, len(keys)):
        if row + _AHEAD < len(keys):
            prefetch(slots, _home(keys[row + _AHEAD], size) * np.uint64(width))
        slot = _home(keys[row], size)
        while bits[slot, 0] != keys[row]:
            if bits[slot, 0] == _FREE:
                if 2 * count > size:
                    return row, count
                bits[slot, 0], count = keys[row], count + 1
                break
            slot = (slot + np.uint64(1)) & np.uint64(size - 1)
        for column in range(width - 1):
            slots[slot, column + 1] += columns[column, row]
    return len(keys), count


@loop
def _find(slots: Floats, bits: Ints, keys: Ints, found: Ints) -> None:
    size, width = slots.shape
    for row in range(len(keys)):
        if row + _AHEAD < len(keys):
            prefetch(slots, _home(keys[row + _AHEAD], size) * np.uint64(width))
        slot = _home(keys[row], size)
        while bits[slot, 0] != keys[row] and bits[slot, 0] != _FREE:
            slot = (slot + np.uint64(1)) & np.uint64(size - 1)
        found[row] = slots[slot, 1] if bits[slot, 0] == keys[row] else -1
