"""Small rewards are solved in a unit of their own size, so that a tolerance means the same."""

from dataclasses import dataclass

import numpy as np

from intentio._support.arrays import Floats
from intentio.model import Payoff

_SAMPLE = 10_000


@dataclass(frozen=True, eq=False)
class Scaled:
    """`pay` and `temperature` are in multiples of `unit`. It is a power of 2, so nothing rounds."""

    pay: Payoff
    temperature: float
    unit: float
    size: float  # in the user's units: below it, a value's error is not measured against the value

    @classmethod
    def of(cls, pay: Payoff, temperature: float) -> "Scaled":
        typical, largest = (
            max(size, temperature) for size in _sizes(np.atleast_2d(pay.per_pair)[0])
        )
        size = max(typical, min(largest, 1.0)) or 1.0
        typical = max(typical, 1e-3 * min(largest, 1.0))  # Most of a reward may be mere dust.
        if not 1e-290 < typical < 1:
            return cls(pay, temperature, 1.0, size)
        unit = float(2 ** np.floor(np.log2(typical)))
        # One row that stands for every step is not copied for each.
        given = pay.per_pair
        repeats = given.ndim == 2 and not given.strides[0]
        per_pair = np.broadcast_to(given[0] / unit, given.shape) if repeats else given / unit
        return cls(Payoff(per_pair, pay.constant / unit), temperature / unit, unit, size)


def _sizes(reward: Floats) -> tuple[float, float]:
    """The median size, apart from zeros and their rounding errors, and the largest."""
    largest = float(max(reward.max(), -reward.min()))
    for some in (reward[:: len(reward) // _SAMPLE | 1], reward):  # Most of it may be zeros.
        if len(sizes := np.abs(some[np.abs(some) > 1e-14 * largest])) > _SAMPLE // 10:
            break
    return float(np.median(sizes[:: len(sizes) // _SAMPLE + 1])) if largest else 0.0, largest
