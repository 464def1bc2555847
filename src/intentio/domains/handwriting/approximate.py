"""The likeliest orders of characters with too many edges to sum over."""

import numpy as np

from intentio import paths
from intentio._support.arrays import Floats, Ints
from intentio.domains.handwriting.graph import PenGraph

SHARPNESS = 3.0  # Multiplying the costs keeps the paths' ranks, and brings out the best.

_BEAM = 1_000
_RETRACED = 2  # arcs in a row


def best_in_beam(graph: PenGraph, weights: Floats, count: int) -> list[list[int]]:
    """The likeliest paths through the states that look best, for each number of edges drawn."""

    def best(states: Ints, spent: Floats) -> tuple[Ints, Floats]:
        estimate = SHARPNESS * spent + graph._bound(states, SHARPNESS * weights)
        ranked = np.argsort(estimate)[: 4 * _BEAM]
        kept = ranked[np.sort(np.unique(states[ranked], return_index=True)[1])][:_BEAM]
        return states[kept], spent[kept]

    states, spent, seen = np.array([graph.start]), np.zeros(1), []
    for drawn in range(len(graph.skeleton)):
        further, dearer = [], []
        for _ in range(1 + _RETRACED):
            seen.append(states)
            children, costs = _onward(graph, weights, states, spent)
            new = graph._edges_drawn(children) > drawn
            further.append(children[new])
            dearer.append(costs[new])
            states, spent = best(children[~new], costs[~new])
        states, spent = best(np.concatenate(further), np.concatenate(dearer))
    return paths.exact(_Within(graph, weights, np.unique(np.concatenate(seen)))).best_paths(count)


def _onward(graph: PenGraph, weights: Floats, states: Ints, spent: Floats) -> tuple[Ints, Floats]:
    parents, children, rows = graph.expand(states)
    return children, spent[parents] + (graph.feature_table @ weights)[rows]


class _Within:
    """The moves that end the drawing, or lead to one of some sorted states."""

    def __init__(self, graph: PenGraph, weights: Floats, allowed: Ints) -> None:
        self._graph, self._weights, self._allowed = graph, weights, allowed
        self.start, self.is_goal = graph.start, graph.is_goal

    def expand(self, states: Ints) -> tuple[Ints, Ints, Floats]:
        parents, children, rows = self._graph.expand(states)
        nearest = self._allowed.take(np.searchsorted(self._allowed, children), mode="clip")
        kept = (nearest == children) | self.is_goal(children)
        costs = self._graph.feature_table @ self._weights
        return parents[kept], children[kept], costs[rows[kept]]
