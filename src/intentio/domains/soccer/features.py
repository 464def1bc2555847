"""What each part of an action costs. docs/features.md defines every feature.

A curve is a set of features that interpolate between knots, so each weight is the cost at its knot.
Left and right are treated alike.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from intentio._support.arrays import Floats, Ints
from intentio.domains.soccer.pitch import LENGTH, RANGES, STILL, WIDTH, heading, to_goal
from intentio.domains.soccer.play import KINDS, MOVING, PASS, SHOT

Columns: TypeAlias = Iterator[tuple[str, Any]]  # each feature's name and its value on each move


class Some(NamedTuple):
    """A feature's values on some of the moves. On the others it is 0."""

    moves: Ints
    values: Floats

    def times(self, column: Floats) -> "Some":
        values = self.values * column[self.moves]
        return Some(self.moves[values != 0], values[values != 0])


END = len(KINDS)
CHOICES = (*KINDS, "end")  # and the names of the constant features
RECEIPTS = (*(f"a {label} pass" for label in RANGES), "a dribble", "anything else")
OTHERWISE = len(RECEIPTS) - 1  # which includes the start of a possession

_ALONG = (0, 17, 35, 52, 70, 88, 105)
_ACROSS = (0, 12, 24, 34)
_THIRDS = (0, 35, 70, 105)
_LENGTHS = (0, 5, 10, 15, 20, 30, 45, 70)
_REACHES = (5, 15, 30, 60)
_CHANNELS = (0, 17, 34)
_PASS_LENGTHS = (5, 20, 45)
_BANDS = (0, 10, 20, 30, 40, 52, 65, 75, 85, 95, 105)
_LANES = (-32, -24, -16, -8, 0, 8, 16, 24, 32)
_SHOT_DISTANCES = (0, 8, 16, 24, 32, 48, 105)
_NEAR = 10.0  # metres over which nearness to a goal falls by a factor of e


def receipt_of(kind: Ints, reach: Ints) -> Ints:
    """How the ball came to a player who passes it."""
    return np.select(
        [kind == PASS, kind == KINDS.index("dribble")], [reach, len(RANGES)], OTHERWISE
    )


def first_choice(choice: Ints, x: Floats, y: Floats) -> Columns:
    """Choosing a kind of action with no action before it."""
    yield from _choice(choice, x, y)
    for number, name in enumerate(KINDS):
        yield from _where(f"{name}: first at", choice == number, _curve("x", x, _THIRDS))


def later_choice(
    choice: Ints, x: Floats, y: Floats, last: Ints, direction: Ints, reach: Ints
) -> Columns:
    """Choosing a kind of action, or the end, where an action of the kind `last` left the ball."""
    yield from _choice(choice, x, y)
    forward, ends = heading(direction)[0], choice == END
    for number, name in enumerate(CHOICES):
        for before, earlier in enumerate(KINDS[:MOVING]):
            yield f"{name}: after {earlier}", (choice == number) & (last == before)
        for limit, label in enumerate(RANGES):
            yield f"{name}: after {label} ball", (choice == number) & (reach == limit)
        yield f"{name}: after forward ball", (choice == number) * forward
    yield from _where("end: at", ends, _place(x, y))
    for before, earlier in enumerate(KINDS[:MOVING]):
        these = ends & (last == before)
        yield f"end: after {earlier} in place", these & (direction == STILL)
        yield f"end: after {earlier} to goal line", these & ((x == x.min()) | (x == x.max()))
        yield f"end: after {earlier} to touchline", these & ((y == y.min()) | (y == y.max()))
    thirds = list(_curve("x", x, _THIRDS))
    for limit, label in enumerate(RANGES):
        passed = (last == PASS) & (reach == limit)
        for prefix, these in (("pass:", passed), ("end: after pass,", passed & ends)):
            yield from _where(f"{prefix} {label} to", these, thirds)
            yield from _where(f"{prefix} {label} forward to", these * forward, thirds)


def arrival(kind: Ints, x: Floats, y: Floats) -> Columns:
    """Where an action sends the ball."""
    place = list(_place(x, y))
    for number, name in enumerate(KINDS[:MOVING]):
        yield from _where(f"{name}: to", kind == number, place)
    spots, spot = np.unique(x + 1j * _width(y).round(6), return_inverse=True)
    for number, centre in enumerate(spots):
        yield f"to cell x {centre.real:.1f} width {centre.imag:.1f}", spot == number


def aim(
    kind: Ints, x: Floats, y: Floats, before: Ints, receipt: Ints, direction: Ints, reach: Ints
) -> Columns:
    """Choosing a direction and a pass's range, when the ball came in the direction `before`."""
    eighths = np.minimum((direction - before) % STILL, (before - direction) % STILL)
    turn = np.where((before == STILL) | (direction == STILL), -1, eighths)
    turns = [(f"turn {45 * number}", turn == number) for number in range(5)]
    forward, right = heading(direction)
    side = 2 * y / WIDTH - 1
    for number, name in enumerate(KINDS[:MOVING]):
        chosen = kind == number
        yield from _where(f"{name}:", chosen, turns)
        ways = {"forward": forward, "outward": right * side}
        if number == PASS:  # Only passes are common enough for more.
            ways["lengthwise"], ways["forward wide"] = forward**2, forward * np.abs(side)
            ways["lengthwise wide"] = forward**2 * np.abs(side)
            ways["forward outward"] = forward * right * side
        along = list(_curve("x", x, _ALONG if number == PASS else _THIRDS))
        for label, value in ways.items():
            yield from _where(f"{name}: {label} from", chosen * value, along)
    came, goes = (
        [*_bearing(word, y, *heading(way)), (f"{word} in place", way == STILL)]
        for word, way in (("came", before), ("goes", direction))
    )
    yield from _where("pass:", kind == PASS, came, goes, _curve("width", _width(y), (0, 34)))
    receipts = [(f"after {label},", receipt == number) for number, label in enumerate(RECEIPTS)]
    ranges = [(label, reach == number) for number, label in enumerate(RANGES)]
    yield from _where("pass:", kind == PASS, receipts, ranges, [*turns, ("no turn", turn < 0)])


def flight(kind: Ints, x: Floats, y: Floats, along: Floats, across: Floats) -> Columns:
    """Sending the ball so many metres from a spot."""
    length = np.hypot(along, across)
    cosine = along / np.where(length > 0, length, 1)
    for number, name in enumerate(KINDS[:MOVING]):
        chosen = kind == number
        yield from _where(f"{name}:", chosen, _curve("length", length, _LENGTHS))
        for label, value in (("forward", cosine), ("lengthwise", cosine**2)):
            yield from _where(
                f"{name}: {label} at", chosen * value, _curve("length", length, _REACHES)
            )
    passes, width = kind == PASS, _width(y)
    origin = _curve("x", x, _THIRDS), _curve("width", width, _CHANNELS)
    way = _bearing("bearing", y, along, across), _curve("length", length, _PASS_LENGTHS)
    yield from _where("pass: from", passes, *origin, *way)
    yield from _where("pass: from", passes, _curve("x", x, _BANDS), _curve("to", x + along, _BANDS))
    lanes = _curve("width", width, _LANES[4:]), _curve("to", width + _outward(y, across), _LANES)
    yield from _where("pass: from", passes, *lanes)


def _choice(choice: Ints, x: Floats, y: Floats) -> Columns:
    for number, name in enumerate(CHOICES):
        yield name, choice == number
    place = list(_place(x, y))
    for number, name in enumerate(KINDS[:MOVING]):
        yield from _where(f"{name}: from", choice == number, place)
    shoots = choice == SHOT
    yield from _where("shot:", shoots, _curve("distance", to_goal(x, y), _SHOT_DISTANCES))
    yield "shot: angle", shoots * np.arctan2(_width(y), LENGTH - x) ** 2


def _place(x: Floats, y: Floats) -> Columns:
    yield from _curve("x", x, _ALONG)
    yield from _curve("width", _width(y), _ACROSS)
    yield "near goal", np.exp(-to_goal(x, y) / _NEAR)
    yield "near own goal", np.exp(-to_goal(LENGTH - x, y) / _NEAR)


def _curve(name: str, values: Floats, knots: Sequence[int]) -> Columns:
    for knot, heights in zip(knots, np.eye(len(knots)), strict=True):
        yield f"{name} {knot}", np.interp(values, knots, heights)


def _width(y: Floats) -> Floats:
    return np.abs(y - WIDTH / 2)


def _outward(y: Floats, across: Floats) -> Floats:
    """Towards the nearer touchline. On the long axis, both are as near."""
    return np.where(_width(y) < 1e-9, np.abs(across), across * np.sign(y - WIDTH / 2))


def _bearing(name: str, y: Floats, along: Floats, across: Floats) -> Columns:
    """A curve round the compass, from forward through outward."""
    eighths, moves = (
        np.arctan2(_outward(y, across), along) / (np.pi / 4),
        np.hypot(along, across) > 0,
    )
    for knot in range(8):
        height = 1 - np.abs((eighths - knot + 4) % 8 - 4)
        yield f"{name} {45 * knot}", np.where(moves & (height > 1e-9), height, 0.0)


def _where(prefix: str, factor: Any, *families: Iterable[tuple[str, Any]]) -> Columns:
    """`factor` times one column from each family, in every combination."""
    moves = np.flatnonzero(factor)
    products = [(prefix, Some(moves, factor[moves] * 1.0))]
    for family in map(list, families):
        products = [
            (f"{a} {b}", some.times(values)) for a, some in products for b, values in family
        ]
    return iter(products)
