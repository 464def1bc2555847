"""Logs of behaviour, from tables."""

from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias

from intentio._support.tasks import check_executor
from intentio._support.wording import listing
from intentio._support.workers import Workers
from intentio.errors import InputError, warn
from intentio.formats.logs.clock import Clock
from intentio.formats.logs.counting import Counted, LogColumns, count_log
from intentio.formats.logs.encoder import Encoder
from intentio.formats.logs.encoding import read_encoded
from intentio.formats.logs.episodes import describes_episodes, sort_log
from intentio.formats.logs.guessing import SAMPLE_ROWS, suggestion
from intentio.formats.logs.pieces import sized_pieces
from intentio.formats.logs.raw import RawColumns, read_raw
from intentio.formats.logs.streaming import stream_log
from intentio.formats.logs.unused import is_weight
from intentio.formats.tables.columns import Table
from intentio.formats.tables.database import Database, connect
from intentio.formats.tables.headers import Columns, Header, MissingColumnError, as_names
from intentio.formats.tables.sources import Source, find_parts, source_name, unchanged
from intentio.formats.tables.spreadsheets import unprotect
from intentio.model import (
    Block,
    Demonstrations,
    Description,
    Label,
    ReadLog,
    check_signal_name,
    described,
    log_of_blocks,
    log_of_counts,
)
from intentio.states import Bins, LearnedStates, Memory
from intentio.states.memory import as_memory
from intentio.states.scheme import as_requests, columns_of
from intentio.states.timing import MAX_ROWS

Made: TypeAlias = str | Bins | Sequence[str | Bins | LearnedStates]

LONG_LOG = 1_000_000  # rows


def read_demonstrations(
    source: Source,
    *,
    episode: Columns = "episode",
    state: Made | LearnedStates | Encoder = "state",
    action: Made = "action",
    step: str | None = None,
    next_state: Columns | None = None,
    signals: Columns | None = None,
    encoding: str = "utf-8",
    executor: Executor | None = None,
    outcome: str | None = None,
    censored: Any = (),
    memory: int | Memory = 0,
    attributes: Columns = (),
    ties: Literal["file", "error"] | None = None,
    gaps: Literal["carry", "cut", "ignore"] | None = None,
    interval: float | str | timedelta | None = None,
    idle: Label | None = None,
) -> Demonstrations:
    """Read a log with one row per step. A row with no action records where an episode stopped.

    The keywords name the columns. Several columns may together make a label, joined by `|`.

    Files of over a million rows in all are only counted, which is all that `centroid` needs. They
    are read again, and their order and signals checked, when something first needs the episodes.
    Until then they must not change. With made states, or any keyword from `outcome` on, the table
    is read into memory at once, up to 50 million rows. With an `Encoder` as the state and an
    `executor`, it is encoded in tasks, however long.

    Args:
        source: A path or glob (CSV, TSV, Parquet or JSON Lines), or a pandas data frame.
        episode: `"filename"` stands for the file that a row is in.
        state, action: A column, `Bins`, or a list of them. The state may also be or include
            `LearnedStates`, or be another log's `encoder`.
        step: Numbers or times that order each episode. By default the column `step` if there
            is one, and otherwise the order of the rows.
        next_state: By default the column `next_state`, if there is one.
        signals: By default, every other column of numbers.
        encoding: Of a CSV or TSV file: any that Python knows, such as `"cp1252"` or `"utf-16"`.
        executor: Runs the count, and while it stays open, every later pass over a long log. Its
            workers must see the files, and this process's temporary folder, at the same paths.
        outcome: A column such as `died`, constant in each episode or set on its last row. It gives
            terminal states such as `died=1`. Where it is empty, the episode was cut off.
        censored: One or more outcomes that also mean cut off.
        memory: So many earlier states join the state, or all that a `Memory` names.
        attributes: Columns that describe an episode, and are never summed.
        ties: `"file"` keeps rows with the same step in the order of the file.
        gaps: Where evenly spaced rows skip a step, `"carry"` fills it from the row before, `"cut"`
            stops the episode, and `"ignore"` counts the gap as one step.
        interval: The length of a step, such as `4` or `"4h"`, for rows at uneven times. A step
            takes its first action and the sum of its signals.
        idle: The action of a row or a step that has none. Without it, a filled step repeats
            the one before.

    Raises:
        InputError: The table is malformed or ambiguous.
    """
    check_executor(executor)
    states = state if isinstance(state, Encoder) else as_requests(state, "state")
    actions, remembered = as_requests(action, "action"), as_memory(memory)
    if not (as_names(episode) and states and actions):
        raise InputError("The episode, the state and the action each need at least one column.")
    if isinstance(states, Encoder) and remembered:
        raise InputError("An encoder brings its own memory, so leave that argument out.")
    asked = RawColumns(
        Clock(tuple(as_names(episode)), step),
        states,
        actions,
        remembered,
        next_state=() if next_state is None else as_names(next_state),
        signals=None if signals is None else as_names(signals),
        attributes=as_names(attributes),
        outcome=outcome,
        censored=list(censored) if isinstance(censored, list | tuple | set) else [censored],
    )
    with connect(source_name(source)) as database:
        header = _header(database, source, asked, encoding)
        step = step or ("step" if header.has("step") else None)
        asked = replace(
            asked,
            clock=Clock(asked.clock.episode, step, ties, gaps, interval, idle),
            next_state=asked.next_state or ["next_state"] * header.has("next_state"),
        )
        if executor and asked.is_fitted:
            rows = sum(sized_pieces(database, header).values())
            if rows > LONG_LOG and header.parts[0].path:
                # A part may lack the cell that settles how dates or numbers are written.
                with suppress(*[InputError] * (rows <= MAX_ROWS)):
                    return read_encoded(database, header, asked, rows, executor)
        if not asked.is_plain:
            return read_raw(Table(database, header), asked)
        return _read_plain(database, header, asked, executor)


def _header(database: Database, source: Source, asked: RawColumns, encoding: str) -> Header:
    parts = find_parts(database, source, asked.named, encoding, ["step", "next_state"])
    try:
        return Header(source_name(source), parts, asked.named)
    except MissingColumnError as error:
        advice, first = "", Header(source_name(source), parts[:1], [])
        if not all(map(first.has, {"episode", "state", "action"}.intersection(asked.named))):
            with suppress(InputError):
                advice = suggestion(Table(database, first, SAMPLE_ROWS))
        raise InputError(f"{error}{advice}") from None


def _read_plain(
    database: Database, header: Header, asked: RawColumns, executor: Executor | None
) -> Demonstrations:
    episode, step, action = asked.clock.episode, asked.clock.step, columns_of(asked.action)
    columns = LogColumns(episode, asked.of_state, action, asked.next_state, step, asked.signals)
    counted = count_log(database, header, columns, executor)
    states, actions = counted.states.labels, counted.actions.labels
    about = Description(None if header.parts[0].path is None else Path(header.name).name)
    if counted.rows > LONG_LOG and about.name is not None:
        later = partial(_read_again, header, columns, counted, executor)
        return described(log_of_counts(counted.pairs, states, actions, later), about)
    found, others = _episodes(database, header, columns, counted, None)
    log = log_of_blocks(found.blocks, states, actions, found.signals, found.tally)
    return described(log, replace(about, others=others))


def _read_again(
    header: Header, columns: LogColumns, counted: Counted, executor: Executor | None
) -> ReadLog:
    with connect(header.name) as database:
        return _episodes(database, header, columns, counted, executor)[0]


def _episodes(
    database: Database,
    header: Header,
    columns: LogColumns,
    counted: Counted,
    executor: Executor | None,
) -> tuple[ReadLog, tuple[str, ...]]:
    """With the names of the blocks' other columns, of which a long log keeps none."""
    workers = Workers(executor) if counted.rows > LONG_LOG else None
    with unchanged(header.parts):
        found = workers and stream_log(database, header, columns, counted, workers)
        found = found or sort_log(Table(database, header), columns, counted, workers)
    for message in found.warnings:
        warn(message)
    if columns.signals is None:
        _warn_of_attributes(
            max(found.blocks.shards[:3], key=lambda x: x.rows).load(), found.signals
        )
    signals = tuple(check_signal_name(unprotect(name)) for name in found.signals)
    return ReadLog(found.blocks, signals, found.tally), tuple(map(unprotect, found.others))


def _warn_of_attributes(block: Block, signals: Sequence[str]) -> None:
    columns = zip(signals, block.signals.T, strict=True)
    if names := [
        x
        for x, v in columns
        if not is_weight(x) and describes_episodes(v, block.offsets, block.action)
    ]:
        warn(
            f"{listing(map(repr, names))} never changes within an episode, but is summed over its "
            f"steps as a signal. If it describes the episode, use attributes={names!r} "
            "(--attribute). If it is a signal, name it as one."
        )
