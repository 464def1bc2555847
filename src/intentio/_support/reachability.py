"""Breadth-first search, for planning and for sums over paths."""

import numpy as np

from intentio._support.arrays import Ints, Mask
from intentio._support.compiled import loop


# SciPy's takes one source and no mask, and its `dijkstra` takes 9 times as long on a large grid.
def steps_from(first: Mask, offsets: Ints, targets: Ints, usable: Mask) -> Ints:
    """The fewest usable edges from a node in `first` to each node, or -1. Edges are in CSR form."""
    steps, queue = np.empty(len(first), np.int32), np.empty(len(first), np.uint32)
    _search(first, offsets, targets, usable, steps, queue)
    return steps


@loop
def _search(
    first: Mask, offsets: Ints, targets: Ints, usable: Mask, steps: Ints, queue: Ints
) -> None:
    head = tail = 0
    for node in range(len(first)):
        steps[node] = 0 if first[node] else -1
        if first[node]:
            queue[tail] = node
            tail += 1
    while head < tail < len(first):
        source = queue[head]
        head += 1
        for edge in range(offsets[source], offsets[source + 1]):
            if usable[edge] and steps[targets[edge]] < 0:
                steps[targets[edge]] = steps[source] + 1
                queue[tail] = targets[edge]
                tail += 1
