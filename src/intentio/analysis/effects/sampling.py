"""From each episode's influence on some figures, to the half-widths of their intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from intentio._support.arrays import Floats, Ints
from intentio.model import Block, Episodes, Summing

LEVEL = 0.95


class Spread(NamedTuple):
    variance: Floats
    freedom: Floats  # degrees of it. They are few if a few episodes carry most of the variance.

    @classmethod
    def of_sums(cls, squares: Floats, fourths: Floats, count: int) -> "Spread":
        """Satterthwaite's approximation, from the powers of independent influences."""
        if count < 2:
            return cls(np.full(len(squares), np.nan), np.ones(len(squares)))
        uneven = np.maximum(fourths - squares**2 / count, 1e-300)
        freedom = np.clip(2 * np.maximum(squares**2, 1e-300) / uneven, 2, None).clip(max=count - 1)
        return cls(squares * count / (count - 1), freedom)

    def half_width(self, more_variance: Floats | float = 0.0) -> Floats:
        quantile = stdtrit(self.freedom, (1 + LEVEL) / 2)
        return np.asarray(np.sqrt(quantile**2 * self.variance + 1.96**2 * more_variance))


def spread_of(
    log: Episodes, influences: Callable[[Block], Floats], clusters: Ints | None
) -> Spread:
    """`influences` gives a row for each episode of a block."""
    sums = log.run(Summing(_Powers(influences, clusters))).totals()[1]
    if clusters is None:
        return Spread.of_sums(sums[0], sums[1], len(log.log))
    return Spread.of_sums((sums**2).sum(axis=0), (sums**4).sum(axis=0), len(sums))


@dataclass(frozen=True)
class _Powers:
    """By cluster, or else already summed, so that memory does not grow with the episodes."""

    influences: Callable[[Block], Floats]
    clusters: Ints | None

    def __call__(self, block: Block) -> tuple[Ints, Floats]:
        found = np.nan_to_num(self.influences(block))
        if self.clusters is not None:
            return self.clusters[block.first : block.first + len(found)], found
        squares = found * found
        return np.arange(2), np.array([squares.sum(axis=0), (squares * squares).sum(axis=0)])
