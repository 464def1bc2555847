"""Recorded pen strokes, as a walk over a skeleton's arcs."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from intentio._support.arrays import Floats, Mask, owners
from intentio.domains.handwriting.curves import length, resampled
from intentio.domains.handwriting.skeletons import Skeleton
from intentio.errors import InputError

# As shares of the character's size.
_SPACING = 0.03
_FURTHEST = 0.2  # that the pen may be from the skeleton
_SNAP = 0.3  # that a stroke may be stretched to reach a node, and that ink may be from the pen

_PER_ARC = 0.02  # so that, of two walks that fit alike, the shorter wins
_ASTRAY = "a stroke runs where the skeleton has no edge"
_MISSED = "no stroke follows one of the edges"


class UnmappedError(InputError):
    """Its text is the reason, worded to be counted."""


class _Visit(NamedTuple):
    arc: int
    share: float  # of the arc, which is 1 unless the stroke starts or stops far from its nodes
    nearest: Floats  # that the pen came meanwhile to each of the skeleton's points


def map_strokes(skeleton: Skeleton, strokes: Iterable[Floats]) -> list[int]:
    """The arcs in the order drawn, as a path that `PenGraph` allows.

    Ink that a stroke goes over again before it adds any is left out, as is all that follows the
    last new edge. So is a stroke's lesser part of an edge, if another draws more of it.
    """
    matcher, edge_of = _Matcher(skeleton), skeleton._edge_of
    walks = [matcher.walk(skeleton._framed(stroke)) for stroke in strokes]
    if not walks or np.min([v.nearest for walk in walks for v in walk], axis=0).max() > _SNAP:
        raise UnmappedError(_MISSED)
    most = np.zeros(len(skeleton))
    for visit in (visit for walk in walks for visit in walk):
        most[edge_of[visit.arc]] = max(most[edge_of[visit.arc]], visit.share)
    walks = [[v for v in walk if v.share >= min(most[edge_of[v.arc]], 0.5)] for walk in walks]
    while not most.all():
        most[edge_of[matcher.add_detour(walks, most[edge_of] == 0)]] = 1

    order, covered = list[int](), set[int]()
    for arc in (visit.arc for walk in walks for visit in walk):
        edge = int(edge_of[arc])
        if len(covered) < len(skeleton) and (
            edge not in covered or skeleton._pen_down[order[-1], arc]
        ):
            order.append(arc)
            covered.add(edge)
    return order


class _Matcher:
    """Dynamic time warping of a stroke against every walk over whole arcs at once."""

    def __init__(self, skeleton: Skeleton) -> None:
        arcs = [resampled(skeleton._framed(arc), _SPACING) for arc in skeleton._arcs]
        self._points, offsets = np.concatenate(arcs), np.cumsum([0, *map(len, arcs)])
        self._arc, self._first, self._last = owners(offsets), offsets[:-1], offsets[1:] - 1
        self._joining = np.where(skeleton._pen_down[:-1], _PER_ARC, np.inf)
        self._leads_to, edge_of = skeleton._pen_down, skeleton._edge_of
        self._reverse = np.searchsorted(edge_of, edge_of) + np.searchsorted(
            edge_of, edge_of, "right"
        )
        self._reverse -= 1 + np.arange(len(edge_of))

    def walk(self, stroke: Floats) -> list[_Visit]:
        if np.abs(stroke - 0.5).max() > 2:
            raise UnmappedError(_ASTRAY)
        pen = resampled(stroke, _SPACING / 2)
        apart = np.linalg.norm(pen[:, None] - self._points, axis=2)
        off = apart.min(axis=1)
        if off.max() > _FURTHEST or (length(stroke) > _SNAP and np.median(off) > _FURTHEST / 3):
            raise UnmappedError(_ASTRAY)
        places = np.array(self._places(apart))
        arcs = self._arc[places]
        entered = np.flatnonzero(np.append(True, (np.diff(places) < 0) | (np.diff(arcs) != 0)))
        left, arcs = np.append(entered[1:], len(places)) - 1, arcs[entered]
        shares = (places[left] - places[entered] + 1) / (self._last - self._first + 1)[arcs]
        snaps = np.maximum(apart[entered, self._first[arcs]], apart[left, self._last[arcs]])
        shares[snaps <= _SNAP] = 1
        return list(map(_Visit, arcs.tolist(), shares, np.minimum.reduceat(apart, entered)))

    def add_detour(self, walks: list[list[_Visit]], missed: Mask) -> int:
        """Take in one of the `missed` arcs, from the node where the pen comes nearest to its end.

        At a sharp turn the ink runs on past the pen, and thins to a spur that no stroke follows.
        """
        ways = []
        for number, walk in enumerate(walks):
            for place, (arc, _, nearest) in enumerate(walk):
                for after, arriving in enumerate((self._reverse[arc], arc)):
                    for way in np.flatnonzero(missed & self._leads_to[arriving]).tolist():
                        ways.append((nearest[self._last[way]], number, place + after, way, place))
        if not ways or min(ways)[0] > _SNAP:
            raise UnmappedError(_MISSED)
        _, number, place, way, beside = min(ways)
        walk = walks[number]
        there_and_back = [way, int(self._reverse[way])][place == 0 : 2 - (place == len(walk))]
        walk[place:place] = [walk[beside]._replace(arc=arc) for arc in there_and_back]
        return int(way)

    def _places(self, apart: Floats) -> list[int]:
        """For each point of the pen, its point on an arc."""
        first, last, everywhere = self._first, self._last, np.arange(apart.shape[1])
        # The pen's first and last points also answer for what they skip of their arcs.
        opening, closing = apart[0].cumsum(), apart[-1].cumsum()
        cost = opening - (opening - apart[0])[first][self._arc]
        came_from = np.empty(apart.shape, np.int64)
        for step in range(1, len(apart)):
            before = everywhere - 1
            entering = cost[last, None] + self._joining
            before[first] = last[entering.argmin(axis=0)]
            moved = cost[before]
            moved[first] = entering.min(axis=0)
            came_from[step] = np.where(moved < cost, before, everywhere)
            cost = np.minimum(moved, cost) + apart[step]
        places = [int((cost + closing[last][self._arc] - closing).argmin())]
        for step in range(len(apart) - 1, 0, -1):
            places.append(int(came_from[step, places[-1]]))
        return places[::-1]
