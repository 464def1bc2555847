"""A hash table that numbers int64 keys in the order they are first seen."""

import numpy as np
from numpy.typing import NDArray

from intentio._support.arrays import Array, Ints
from intentio._support.compiled import kernel, prefetch

_CHUNK = 128


def with_room(array: Array, used: int, needed: int) -> Array:
    """`array`, or a longer one that starts the same. Pages not yet written take no memory."""
    if needed <= len(array):
        return array
    length = max(needed, len(array) * (4 if array.nbytes < 1 << 29 else 2))
    longer: Array = np.empty_like(array, shape=(length, *array.shape[1:]))
    longer[:used] = array[:used]
    return longer


class Index:
    """Open addressing. A slot holds the top half of a key's hash, then its number plus one."""

    def __init__(self) -> None:
        self._keys = np.empty(64, np.int64)
        self._slots = np.zeros(128, np.uint64)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_keys": self.keys}

    @property
    def keys(self) -> NDArray[np.int64]:
        return self._keys[: self._count]

    def add(self, keys: NDArray[np.int64], numbers: Ints) -> None:
        """Write each key's number to `numbers`, a uint32 array."""
        most = self._count + len(keys)
        self._keys = with_room(self._keys, self._count, most)
        if most > 0.7 * len(self._slots):
            slots = np.zeros(1 << int(most / 0.7).bit_length(), np.uint64)
            _rehash(self._slots, slots)
            self._slots = slots
        self._count = _number(self._slots, self._keys, self._count, keys, numbers, True)

    def find(self, keys: NDArray[np.int64]) -> Ints:
        """Each key's number, or -1."""
        numbers = np.empty(len(keys), np.uint32)
        _number(self._slots, self._keys, self._count, keys.copy(), numbers, False)
        return numbers.view(np.int32)


@kernel
def _rehash(old: NDArray[np.uint64], new: NDArray[np.uint64]) -> None:
    half, size = np.uint64(32), np.uint64(len(new))
    for entry in old:
        if entry:
            slot = (entry >> half) * size >> half
            while new[slot]:
                slot = (slot + np.uint64(1)) & (size - np.uint64(1))
            new[slot] = entry


@kernel
def _number(
    slots: NDArray[np.uint64],
    known: NDArray[np.int64],
    count: int,
    keys: NDArray[np.int64],
    numbers: Ints,
    add: bool,
) -> int:
    one, half, size = np.uint64(1), np.uint64(32), np.uint64(len(slots))
    tags = np.empty(_CHUNK, np.uint64)
    for first in range(0, len(keys), _CHUNK):
        last = min(first + _CHUNK, len(keys))
        for item in range(first, last):
            mixed = np.uint64(keys[item]) * np.uint64(0x9E3779B97F4A7C15)
            tags[item - first] = (mixed ^ mixed >> half) * np.uint64(0xD6E8FEB86659FD93) >> half
            prefetch(slots, tags[item - first] * size >> half)
        for item in range(first, last):  # A key that is known is most often in its first slot.
            prefetch(known, slots[tags[item - first] * size >> half] & np.uint64(2**32 - 1))
        for item in range(first, last):
            tag = tags[item - first]
            slot = tag * size >> half
            entry = slots[slot]
            while entry:
                if entry >> half == tag and known[entry - (tag << half) - one] == keys[item]:
                    break
                slot = (slot + one) & (size - one)
                entry = slots[slot]
            if not entry and add:
                known[count] = keys[item]
                count += 1
                entry = slots[slot] = tag << half | np.uint64(count)
            numbers[item] = entry - one
    return count
