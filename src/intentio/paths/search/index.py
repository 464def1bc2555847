"""A hash table that numbers int64 keys in the order they are first seen."""

import numpy as np
from numpy.typing import NDArray

from intentio._support.arrays import Array, Ints
from intentio._support.compiled import kernel, prefetch

_CHUNK = 256
_AMPLE = 1 << 31  # bytes, past which an array grows by less
_LARGE = 1 << 24  # slots, from which memory matters more than short probes


def with_room(array: Array, used: int, needed: int) -> Array:
    """`array`, or a longer one that starts the same. Pages not yet written take no memory."""
    if needed <= len(array):
        return array
    length = max(
        needed, 2 * len(array), len(array) * min(8 * array.nbytes, _AMPLE) // (array.nbytes or 1)
    )
    longer: Array = np.empty_like(array, shape=(length, *array.shape[1:]))
    longer[:used] = array[:used]
    return longer


class Index:
    """Open addressing. A slot holds a key's number plus one, and its hash in the bits left over."""

    def __init__(self) -> None:
        self._keys = np.empty(64, np.int64)
        self._slots = np.zeros(0, np.uint32)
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
        self._keys = with_room(self._keys, self._count, self._count + len(keys))
        slots = self._table(self._count + len(keys))
        self._count = _number(slots, self._keys, self._count, keys, numbers, True)

    def find(self, keys: NDArray[np.int64]) -> Ints:
        """Each key's number, or -1."""
        numbers = np.empty(len(keys), np.uint32)
        _number(self._table(self._count), self._keys, self._count, keys.copy(), numbers, False)
        return numbers.view(np.int32)

    def shrink(self) -> None:
        """Free the table until it is next needed."""
        self._slots = np.zeros(0, np.uint32)

    def _table(self, keys: int) -> Ints:
        if keys >= len(slots := self._slots) * (0.7 if len(slots) >= _LARGE else 0.35):
            del slots
            self.shrink()
            size = max(min(4 * keys, _LARGE - 1), int(keys / 0.7), 64)
            slots, numbers = (
                np.zeros(1 << size.bit_length(), np.uint32),
                np.empty(1 << 16, np.uint32),
            )
            for first in range(0, self._count, len(numbers)):
                again = self.keys[first : first + len(numbers)]
                _number(slots, self._keys, first, again, numbers, True)
            self._slots = slots
        return slots


@kernel
def _number(
    slots: Ints,
    known: NDArray[np.int64],
    count: int,
    keys: NDArray[np.int64],
    numbers: Ints,
    add: bool,
) -> int:
    one, half, last = np.uint64(1), np.uint64(32), np.uint64(len(slots) - 1)
    low, hashes = np.uint32(last), np.empty(_CHUNK, np.uint64)
    for first in range(0, len(keys), _CHUNK):
        some, found = keys[first : first + _CHUNK], numbers[first : first + _CHUNK]
        for item in range(len(some)):
            mixed = np.uint64(some[item]) * np.uint64(0x9E3779B97F4A7C15)
            hashes[item] = (mixed ^ mixed >> half) * np.uint64(0xD6E8FEB86659FD93)
            prefetch(slots, hashes[item] >> half & last)
        for item in range(len(some)):
            slot, tag = hashes[item] >> half & last, np.uint32(hashes[item]) & ~low
            entry = slots[slot]
            while entry:
                if entry & ~low == tag and known[np.uint64(entry & low) - one] == some[item]:
                    break
                slot = slot + one & last
                entry = slots[slot]
            if not entry and add:
                known[count] = some[item]
                count += 1
                entry = slots[slot] = tag | np.uint32(count)
            found[item] = (entry & low) - 1
    return count
