"""A log from a table whose states, actions and endings are still to be made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from intentio._support.arrays import Floats, Ints, Mask, offsets_of
from intentio._support.wording import counted, listing
from intentio.errors import InputError, warn
from intentio.formats.logs.clock import Clock
from intentio.formats.logs.encoder import Encoder, as_labels_of, encoder_of, schemes_of
from intentio.formats.logs.leftovers import Leftovers
from intentio.formats.logs.panels import Rows, plainly
from intentio.formats.logs.steps import gap_warning
from intentio.formats.tables.columns import Table
from intentio.model import (
    NONE,
    Block,
    Demonstrations,
    Description,
    Labels,
    described,
    find_heading,
    log_of_blocks,
)
from intentio.states import Bins, LearnedStates, Memory
from intentio.states.outcomes import outcomes, surviving_states
from intentio.states.panel import Coded, Panel
from intentio.states.scheme import Request, Scheme, columns_of
from intentio.states.timing import before_gaps


@dataclass(frozen=True)
class RawColumns:
    """The arguments of `read_demonstrations`."""

    clock: Clock
    state: list[Request] | Encoder
    action: list[Request]
    memory: Memory
    next_state: Sequence[str] = ()
    signals: Sequence[str] | None = None
    attributes: Sequence[str] = ()
    outcome: str | None = None
    censored: Sequence[Any] = ()
    bare_endings: bool = False  # "loan", and not "outcome=loan"
    is_part: bool = False  # of a log, which may lack a rare outcome

    @property
    def of_state(self) -> list[str]:
        if isinstance(self.state, Encoder):
            return [*(scheme := schemes_of(self.state)[0]).numbers, *scheme.texts]
        return columns_of(self.state)

    @property
    def is_plain(self) -> bool:
        """Whether the table's own cells are the labels, and its rows the steps."""
        requests = [self.state] if isinstance(self.state, Encoder) else self.state
        made = not all(isinstance(request, str) for request in (*requests, *self.action))
        timed = self.clock != Clock(self.clock.episode, self.clock.step)
        return not (
            made or timed or self.memory or self.attributes or self.outcome or self.censored
        )

    @property
    def is_fitted(self) -> bool:
        """Whether no cut or length of step depends on the rows, so any episodes can go apart."""
        infers_step = self.clock.interval is None and self.clock.gaps in ("carry", "cut")
        if infers_step or not isinstance(self.state, Encoder):
            return False
        own = schemes_of(self.state)[1]
        is_own = columns_of(self.action) == [*own.numbers, *own.texts]
        return is_own or all(isinstance(request, str) for request in self.action)

    @property
    def named(self) -> list[str]:
        labels = [*self.clock.episode, *self.of_state, *columns_of(self.action), *self.next_state]
        others = [self.clock.step, self.outcome, *(self.signals or ()), *self.attributes]
        return list(dict.fromkeys([*labels, *filter(None, others)]))


@dataclass(frozen=True)
class _Steps:
    """The columns that follow the rows as they are cut off, filled in and added to."""

    panel: Panel
    action: Coded
    signals: dict[str, Floats]
    others: dict[str, Floats]

    def take(self, rows: Ints, offsets: Ints) -> "_Steps":
        signals, others = (
            {k: x[rows] for k, x in held.items()} for held in (self.signals, self.others)
        )
        return _Steps(self.panel.take(rows, offsets), self.action[rows], signals, others)

    def with_stops(self, episodes: Mask) -> "_Steps":
        """These episodes get a copy of their last row, with no action."""
        panel = self.panel
        rows = np.insert(
            np.arange(len(panel.row)), panel.offsets[1:][episodes], panel.last[episodes]
        )
        longer = self.take(rows, panel.offsets + np.append(0, episodes.cumsum()))
        for values in longer.signals.values():
            values[longer.panel.last[episodes]] = 0.0
        longer.action.codes[longer.panel.last[episodes]] = NONE
        return longer


def read_raw(table: Table, asked: RawColumns, name: str | None = None) -> Demonstrations:
    if asked.outcome and find_heading(asked.outcome, [*asked.of_state, *columns_of(asked.action)]):
        raise InputError(
            f"The outcome {asked.outcome!r} is not known when a decision is made, so it cannot be "
            "part of the state or the action."
        )
    rows = Rows(table, asked.clock.episode, asked.clock.step, asked.clock.allows_ties, asked.named)
    clock = asked.clock.settled(rows)
    panel, scheme, of_action = _loaded(rows, asked)
    action = _actions(rows, panel, of_action, clock)
    ending = _endings(rows, panel, asked)

    rest, idle = Leftovers(rows, action), action.texts() == (clock.idle or object())
    rest.take_attributes(asked.attributes)
    rest.take_signals(asked.signals or (), idle)
    rest.sort_out(
        [*scheme.texts, *scheme.numbers, *of_action.texts, *_apart(asked)],
        idle,
        asked.signals is None,
    )
    rest.check_by_attributes(asked.of_state)
    steps = _Steps(panel, action, rest.signals, rest.others)
    if asked.next_state:
        steps = _with_next_states(steps, rows, asked, scheme, clock)
    steps, ending = _evenly_spaced(steps, ending, rows, clock)

    panel, finer = steps.panel, dict[str | None, Any]()
    requests = [] if isinstance(asked.state, Encoder) else asked.state
    for request in requests:
        if isinstance(request, LearnedStates):
            scheme, finer[None] = scheme.grown(
                request, panel, steps.action, ending.codes, steps.signals.values()
            )
    state = scheme.states(panel, steps.action)
    finer |= {name: half for name, half in scheme.halves(panel, state).items() if half.any()}
    bare = replace(panel, numbers={}, texts={"state": state})
    more = {f"\0{n}": codes for n, codes in enumerate(finer.values())}
    about = Description(
        name or (None if table.parts[0].path is None else Path(table.name).name),
        others=tuple(steps.others),
        finer=tuple(finer),
        steps_back=scheme.memory.states,
        attributes=pd.DataFrame(rest.attributes, rows.episodes()),
        encoder=encoder_of(scheme, of_action, clock),
    )
    return _as_log(replace(steps, panel=bare, others=steps.others | more), ending, about)


def _apart(asked: RawColumns) -> list[str]:
    """The named columns, less the amounts that were cut into actions, which are worth a sum."""
    amounts = set(columns_of(asked.action, Bins)) - {*(asked.signals or ()), *asked.attributes}
    return [x for x in asked.named if asked.signals is not None or x not in amounts]


def _loaded(rows: Rows, asked: RawColumns) -> tuple[Panel, Scheme, Scheme]:
    """With the schemes of the state and the action."""
    fitted = schemes_of(asked.state) if isinstance(asked.state, Encoder) else None
    requests = [*(() if isinstance(asked.state, Encoder) else asked.state), *asked.action]
    if fitted and columns_of(asked.action) == [*fitted[1].numbers, *fitted[1].texts]:
        requests = []
    kept = list(fitted[: 1 if requests else 2]) if fitted else []
    learned = columns_of(requests, LearnedStates)
    numbers = [*columns_of(requests, Bins), *filter(rows.table.holds_numbers, learned)]
    texts = [*columns_of(requests, str), *(name for name in learned if name not in numbers)]
    panel = rows.panel(
        [*numbers, *(x for scheme in kept for x in scheme.numbers)],
        [*texts, *(x for scheme in kept for x in scheme.texts)],
    )
    if not isinstance(asked.state, Encoder):
        kept.append(Scheme.of(asked.state, panel, asked.memory))
    return panel, kept[0], kept[1] if kept[1:] else Scheme.of(asked.action, panel, Memory())


def _actions(rows: Rows, panel: Panel, scheme: Scheme, clock: Clock) -> Coded:
    action = clock.with_idle(scheme.actions(panel, clock.idle is not None), panel)
    if (early := (action.codes == NONE) & panel.goes_on).any():
        at = int(early.argmax())
        raise InputError(
            f"Episode {rows.name(at)!r} has no action in {rows.place(at)}, where "
            f"{listing(map(repr, scheme.texts))} is empty, but goes on in {rows.place(at + 1)}. If "
            'nothing was done there, give that a name with idle="wait" (--idle wait).'
        )
    if (action.codes == NONE).all():
        raise InputError(f"No row of {rows.table.name} has an action.")
    return action


def _endings(rows: Rows, panel: Panel, asked: RawColumns) -> Coded:
    if (name := asked.outcome) is None:
        if len(asked.censored):
            raise InputError("To say which outcomes mean cut off, name the outcome column.")
        return Coded(np.full(len(panel.last), NONE), [])
    column = rows.texts(name, gaps_are_written=not asked.bare_endings)
    found = outcomes(replace(panel, texts={name: column}), name, rows.place)
    censored = list(map(plainly, asked.censored))
    if not asked.is_part:
        check_censored(asked, found.labels)
    cut_off = np.array([*(label in censored for label in found.labels), True])[found.codes]
    labels = [label if asked.bare_endings else f"{name}={label}" for label in found.labels]
    return Coded(np.where(cut_off, NONE, found.codes), labels).used()


def check_censored(asked: RawColumns, outcomes: Sequence[str]) -> None:
    if unknown := set(map(plainly, asked.censored)) - set(outcomes):
        raise InputError(
            f"The outcome {asked.outcome!r} is never {min(unknown)!r}, which was to mean cut off. "
            f"It holds {listing(map(repr, outcomes))}."
        )


def _with_next_states(
    steps: _Steps, rows: Rows, asked: RawColumns, scheme: Scheme, clock: Clock
) -> _Steps:
    if (
        not scheme.is_plain
        or len(asked.next_state) != len(scheme.texts)
        or clock.interval
        or clock.gaps in ("carry", "cut")
    ):
        raise InputError(
            f"The next state, {listing(map(repr, asked.next_state))}, needs a plain column of the "
            "state for each of its own, and no interval or filled gaps. Drop it, or rename it: "
            "each row's next state is the row below."
        )
    panel, acted = steps.panel, steps.action.codes != NONE
    following = {own: rows.texts(x) for own, x in zip(scheme.texts, asked.next_state, strict=True)}
    given = acted & np.all([column.codes != NONE for column in following.values()], axis=0)
    for name, column in following.items():
        below = np.roll(panel.texts[name].texts(), -1)
        if (strays := given & panel.goes_on & (column.texts() != below)).any():
            at = int(strays.argmax())
            raise InputError(
                f"Episode {rows.name(at)!r} has a next state in {rows.place(at)} that is not the "
                f"state in {rows.place(at + 1)}, its next step."
            )
    longer = steps.with_stops(stops := given[panel.last])
    for name, column in following.items():
        texts = longer.panel.texts
        texts[name] = texts[name].putting(longer.panel.last[stops], column[panel.last[stops]])
    return longer


def _evenly_spaced(steps: _Steps, ending: Coded, rows: Rows, clock: Clock) -> tuple[_Steps, Coded]:
    if (times := clock.steps(steps.panel)) is None:
        if clock.step and clock.gaps is None:
            message = gap_warning(clock.step, rows.bare, rows.table.place, whole=True)
            if message:
                warn(message)
        return steps, ending
    if clock.gaps == "cut":
        kept, panel = before_gaps(steps.panel, times), steps.panel
        ending = Coded(np.where(kept[panel.last], ending.codes, NONE), ending.labels)
        offsets = offsets_of(panel.episode[kept], len(panel.last))
        steps, times = steps.take(np.flatnonzero(kept), offsets), times[kept]
    grid = clock.grid(steps.panel, times, steps.action, ending.codes != NONE)
    if grid.crowded:
        warn(
            f"Several actions fall in each of {counted(grid.crowded, 'step')}, and only the first "
            "is kept. A shorter interval would keep more."
        )
    signals = {name: grid.totals(x, clock.idle is None) for name, x in steps.signals.items()}
    others = {name: values[grid.source] for name, values in steps.others.items()}
    return _Steps(grid.panel, Coded(grid.action, steps.action.labels), signals, others), ending


def _as_log(steps: _Steps, ending: Coded, about: Description) -> Demonstrations:
    """Each episode closes with its ending, or with where it was when it was cut off."""
    panel, action = steps.panel, steps.action.codes
    state, ended, open_ = panel.texts["state"], ending.codes != NONE, action[panel.last] != NONE
    drawn = np.full(len(ended), NONE)
    if ending.labels:
        ends_next = np.isin(np.arange(1, len(action) + 1), panel.last[ended])
        goes_on = panel.goes_on & ~(ends_next & (np.roll(action, -1) == NONE))
        lost = open_ & ~ended
        drawn[lost] = surviving_states(state.codes, action, goes_on, panel.last[lost])
    steps = steps.with_stops(open_ & (ended | (drawn != NONE)))
    codes, last = steps.panel.texts["state"].codes, steps.panel.last
    codes[last] = np.where(ended, NONE, np.where(drawn == NONE, codes[last], drawn))
    state, taken = Coded(codes, state.labels).used(), steps.action.used()
    state.codes[last[ended]] = len(state.labels) + ending.codes[ended]
    states = Labels.given([*as_labels_of(state, "state").as_tuple, *ending.labels], None, "state")

    def side_by_side(columns: dict[str, Floats]) -> Floats:
        return np.column_stack([np.empty((len(codes), 0)), *columns.values()])

    signals = side_by_side(steps.signals) * (taken.codes != NONE)[:, None]
    block = Block(
        steps.panel.offsets, state.codes, taken.codes, signals, side_by_side(steps.others)
    )
    log = log_of_blocks([block], states, as_labels_of(taken, "action"), steps.signals)
    imputed = drawn != NONE if (drawn != NONE).any() else None
    return described(log, replace(about, endings=tuple(ending.labels), imputed=imputed))
