"""Sums by plain sweeps, with no scaling and no search for strongly connected parts.

That serves where loops keep little weight and the sums stay well within a float's range. No product
then underflows, so a sum of 0 is a true dead end.
"""

import numpy as np

from intentio._support.arrays import Floats, Ints
from intentio._support.compiled import loop, prefetch
from intentio.paths.sums.adjacency import Adjacency

_ACCURACY = 1e-13
_RANGE = 300.0  # nats either way, in a cost or a distance
_MOST_SWEEPS = 96
_ROUGH_SWEEPS = 36  # in which each sum must come within a tenth
_AHEAD = 48  # moves


def swept_distances(adjacency: Adjacency, costs: Floats) -> Floats | None:
    """Soft distances to the last state. It overwrites `costs`, unless it gives up."""
    if not -_RANGE <= costs.min(initial=0) <= costs.max(initial=0) <= _RANGE:
        return None
    weights, x = np.exp(np.negative(costs, costs), costs), np.zeros(len(adjacency))
    x[-1] = 1
    for sweep in range(_MOST_SWEEPS):
        change = _sweep(adjacency.offsets, adjacency.targets, weights, x, sweep % 2 == 0)
        if change <= _ACCURACY or (sweep == _ROUGH_SWEEPS and change > 0.1):
            break
    least, most = x.min(where=x > 0, initial=1), x.max()
    if change > _ACCURACY or not np.exp(-_RANGE) <= least <= most <= np.exp(_RANGE):
        np.negative(np.log(weights, costs), costs)
        return None
    with np.errstate(divide="ignore"):
        return np.asarray(np.negative(np.log(x, x), x))


@loop
def _sweep(offsets: Ints, targets: Ints, weights: Floats, x: Floats, backwards: bool) -> float:
    """Over all but the last state. Returns the largest rise, as a share."""
    change, ahead, last = 0.0, -_AHEAD if backwards else _AHEAD, np.uint64(len(targets) - 1)
    for step in range(len(x) - 1):
        state, total = np.uint64(len(x) - 2 - step if backwards else step), 0.0
        for move in range(offsets[state], offsets[state + np.uint64(1)]):
            later = np.uint64(np.int64(move) + ahead)  # Before the first, it wraps round.
            prefetch(x, targets[later if later < last else last])
            total += weights[move] * x[targets[move]]
        if total - x[state] > change * total:
            change = (total - x[state]) / total
        x[state] = total
    return change
