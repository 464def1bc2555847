"""A log as other packages see it: in positions, a block at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from intentio._support.arrays import Floats, Ints, Mask, sum_by
from intentio._support.wording import listing
from intentio.errors import InputError
from intentio.model.attributes import attribute
from intentio.model.blocks import NONE, Block, LogPass
from intentio.model.checks import cluster_codes
from intentio.model.demonstrations import Demonstrations, Description, ReadLog
from intentio.model.labels import Labels, find_heading
from intentio.model.layout import Layout
from intentio.model.tally import PairCounts, Tally, count_pairs

Result = TypeVar("Result")

log_of_blocks = Demonstrations._from_blocks


def log_of_counts(
    counts: PairCounts,
    states: Labels,
    actions: Labels,
    read: Callable[[], ReadLog],
) -> Demonstrations:
    """`read` is called when the episodes are first needed."""
    log = Demonstrations.__new__(Demonstrations)
    log._counts, log._states, log._actions, log._read = counts, states, actions, read
    return log


def described(log: Demonstrations, about: Description) -> Demonstrations:
    """For a log that is still being made."""
    log._about = about
    return log


@dataclass(frozen=True)
class OtherColumns:
    """All that a block holds besides states and actions, by name."""

    signals: tuple[str, ...]
    others: tuple[str, ...]

    def __call__(self, block: Block) -> dict[str, Floats]:
        others = () if block.others is None else block.others.T
        signals = dict(zip(self.signals, block.signals.T, strict=True))
        return signals | dict(zip(self.others, others, strict=False))


class Episodes:
    def __init__(self, log: Demonstrations) -> None:
        self.log, self.states, self.actions = log, log._states, log._actions
        self.about, self.name = log._about, log._about.name

    @property
    def tally(self) -> Tally:
        return self.log._tally

    def run(self, log_pass: LogPass[Result]) -> Result:
        return self.log._blocks.run(log_pass)

    @property
    def other_columns(self) -> OtherColumns:
        return OtherColumns(self.log.signal_names, self.about.others)

    def finer_states(self, block: Block) -> dict[str | None, Floats]:
        """Codes that would divide the states further, as `Description.finer` names them."""
        codes = () if block.others is None else block.others.T[len(self.about.others) :]
        return dict(zip(self.about.finer, codes, strict=True))

    def only(self, kept: Mask, what: str) -> Demonstrations:
        return self.log._only(kept, what)

    def heading(self, name: str, purpose: str) -> str:
        """Of one of `other_columns`, however it is spelt."""
        known = [*self.log.signal_names, *self.about.others]
        if (found := find_heading(name, known)) is None:
            raise InputError(
                f"The log has no column {name!r} to {purpose}. Besides its states and actions, "
                f"it has {listing(map(repr, known), 12) or 'none'}. Of a log of over a million "
                "rows, only the signals are kept."
            )
        return found

    def clusters(self, given: Any) -> Ints | None:
        """A code for each episode, from a label for each or the name of a column."""
        if given is None:
            return None
        known = self.about.attributes
        if (
            isinstance(given, str)
            and known is not None
            and find_heading(given, list(known.columns))
        ):
            if (given := attribute(known, given)).isna().any():
                raise InputError(
                    f"To cluster by {given.name!r}, it needs a value in each episode, and it is "
                    f"empty in episode {given.isna().idxmax()!r}."
                )
        elif isinstance(given, str):
            column = _Attribute(self.other_columns, self.heading(given, "cluster by"))
            given = np.concatenate(self.run(column))
        return cluster_codes(given, len(self.log), "episode")

    def visits(self, first_only: bool) -> tuple[Ints, Ints, Floats]:
        """State, action and count. A pair may appear more than once."""
        if first_only:
            keys, count = count_pairs(self.log._blocks, len(self.actions), first_only)
            return *np.divmod(keys, len(self.actions)), count
        counts = self.log._counts or self.tally
        return counts.state, counts.action, counts.count

    def endings(self, world: Layout) -> Floats:
        """By state of the log, how many episodes ended there, if it is terminal in `world`."""
        ends, counts = self._terminal(world), self.log._counts
        known = counts.endings(ends) if counts else None
        return self.until_terminal(world).tally.last_states * ends if known is None else known

    def stops(self, world: Layout) -> Floats:
        """By state of `world`, how many episodes stopped there, whether ended or cut off."""
        state = world.states.match(self.states, "the log")
        stops = self.until_terminal(world).tally.last_states
        return sum_by(state[state >= 0], stops[state >= 0], len(world.states))

    def until_terminal(self, world: Layout, horizon: int | None = None) -> "Episodes":
        """Each episode stopped at the horizon, or in its first state that `world` ends in."""
        ends, log = self._terminal(world), self.log
        if horizon is None and not ends[self.visits(False)[0]].any():
            return self
        blocks = log._blocks.cut_short(ends, horizon)
        short = log_of_blocks(blocks, self.states, self.actions, log.signal_names)
        return Episodes(described(short, self.about))

    def _terminal(self, world: Layout) -> Mask:
        state = world.states.match(self.states, "the log")
        return (state >= 0) & world.terminal[state]


@dataclass(frozen=True)
class _Attribute:
    """The value of a column in each episode."""

    columns: OtherColumns
    name: str

    def of_block(self, block: Block) -> list[Floats]:
        values = self.columns(block)[self.name]
        if self.name in self.columns.signals:
            values = np.where(block.action == NONE, np.nan, values)
        least, most = (f.reduceat(values, block.offsets[:-1]) for f in (np.fmin, np.fmax))
        # An episode with no action has no signal, and next to no influence.
        acts = np.logical_or.reduceat(block.action != NONE, block.offsets[:-1])
        if (odd := (least != most) & acts).any():
            fault = "is empty" if np.isnan(least[odd.argmax()]) else "changes"
            raise InputError(
                f"To cluster by {self.name!r}, it needs one value in each episode, and it {fault} "
                f"in episode {block.first + odd.argmax():,}, counting from 0."
            )
        return [np.where(np.isnan(least), np.fmin.reduce(least), least)]

    def merge(self, first: list[Floats], second: list[Floats]) -> list[Floats]:
        return first + second
