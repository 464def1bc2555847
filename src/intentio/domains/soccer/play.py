"""Matches, their possessions, and the actions in those."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from intentio._support.arrays import Ints, Mask
from intentio.domains.soccer.pitch import LENGTH, WIDTH, Pitch, cell_at
from intentio.errors import InputError

KINDS = ("pass", "dribble", "cross", "clear", "shot")
SHOT = MOVING = KINDS.index("shot")  # The kinds before it send the ball to a cell.
PASS = KINDS.index("pass")
GOAL_MOUTH = (LENGTH, WIDTH / 2)


class Action(NamedTuple):
    """What was done with the ball, and where it went.

    Attributes:
        kind: `pass`, `dribble`, `cross`, `clear` or `shot`.
        x, y: In metres on the `Pitch`. A shot goes to the goal.
    """

    kind: str
    x: float
    y: float


@dataclass(frozen=True)
class Possession:
    """One team's unbroken run of actions in open play.

    Attributes:
        start: Where it began, as `(x, y)` on the `Pitch`.
        actions: Each an `Action`, or `(kind, x, y)`. A shot can only come last.
        team: Its name, or its id where names do not tell the two apart.
    """

    start: tuple[float, float]
    actions: tuple[Action, ...]
    team: str = ""

    def __post_init__(self) -> None:
        try:
            (x, y), actions = self.start, tuple(Action(*action) for action in self.actions)
        except (TypeError, ValueError):
            raise InputError(
                "A possession needs a start (x, y), and actions that are each (kind, x, y)."
            ) from None
        if not actions or any(action.kind == "shot" for action in actions[:-1]):
            raise InputError("A possession has one or more actions, and a shot ends it.")
        if unknown := [action.kind for action in actions if action.kind not in KINDS]:
            raise InputError(f"An action is one of {', '.join(KINDS)}, not {unknown[0]!r}.")
        for spot in ((x, y), *(action[1:] for action in actions)):
            check_spot(*spot)
        object.__setattr__(self, "start", (x, y))
        object.__setattr__(self, "actions", actions)


@dataclass(frozen=True, repr=False)
class Match:
    """Both teams' play in one match.

    Attributes:
        name: For messages, and for `Fit.held_out`.
        possessions: Each a `Possession`.
        skipped: How many were left out for want of coordinates.
    """

    name: str
    possessions: tuple[Possession, ...]
    skipped: int = 0

    def __repr__(self) -> str:
        return f"<Match {self.name!r}: {len(self.possessions)} possessions, {self.skipped} skipped>"


def check_spot(x: Any, y: Any) -> None:
    numbers = all(isinstance(value, Real) and isfinite(value) for value in (x, y))
    if not (numbers and 0 <= x <= LENGTH and 0 <= y <= WIDTH):
        raise InputError(
            f"The spot ({x!r}, {y!r}) is not on the pitch. In metres, x runs from 0 at the team's "
            f"own goal line to {LENGTH:g}, and y from 0 at its left touchline to {WIDTH:g}."
        )


class Steps(NamedTuple):
    """The actions of some possessions, in order, between cells."""

    possession: Ints
    kind: Ints
    origin: Ints
    target: Ints

    @classmethod
    def of(cls, possessions: Sequence[Possession], pitch: Pitch) -> "Steps":
        rows = [
            (number, KINDS.index(action.kind), *before[-2:], action.x, action.y)
            for number, possession in enumerate(possessions)
            for before, action in zip(
                (possession.start, *possession.actions), possession.actions, strict=False
            )
        ]
        number, kind, *spots = np.array(rows, np.float64).reshape(-1, 6).T
        origin, target = cell_at(pitch, spots[0], spots[1]), cell_at(pitch, spots[2], spots[3])
        return cls(number.astype(np.int64), kind.astype(np.int64), origin, target)

    @property
    def first(self) -> Mask:
        return np.diff(self.possession, prepend=-1) > 0

    @property
    def last(self) -> Mask:
        return np.diff(self.possession, append=np.inf) > 0
