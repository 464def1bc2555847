"""Reading any log into episodes, by way of a copy of its cells that DuckDB sorts."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from intentio._support.arrays import Floats, Ints
from intentio._support.workers import Workers
from intentio.formats.logs.counting import Counted, LogColumns
from intentio.formats.logs.rows import as_block, check_order, chunks, last_rows, whole_episodes
from intentio.formats.logs.steps import skipped_steps
from intentio.formats.logs.unused import unused_columns
from intentio.formats.tables.columns import Table
from intentio.formats.tables.headers import with_cells
from intentio.formats.tables.ordering import check_row_order, step_order
from intentio.formats.tables.sources import changed
from intentio.model import NONE, Block, Blocks, Shard, Tally

MOST_OTHERS = 50  # columns that are kept, to check the states by and to cluster by

_FEWEST_EPISODES = 10  # of several steps, to tell that a column is constant by design

_log = logging.getLogger("intentio")


@dataclass(frozen=True)
class OrderedLog:
    blocks: Blocks
    signals: Sequence[str]  # headings
    warnings: Sequence[str]
    others: Sequence[str] = ()
    tally: Tally | None = None


class Expressions:
    """The SQL for each part of a row, chosen to fit the cells of a table."""

    def __init__(self, table: Table, columns: LogColumns) -> None:
        self.episode = table.label(columns.episode)
        self.state = table.label(columns.state)
        self.action = table.label(columns.action, needed=False)
        following = columns.next_state
        self.next_state = table.label(following, needed=False) if following else "NULL::VARCHAR"
        self.step = step_order(table, columns.step) if columns.step else None
        acted = f"{self.action} IS NOT NULL"
        self.signals, self.flawed = table.signals(columns.signals, columns.taken, acted)
        self.warnings = [
            f"{table.not_a_number(heading, row)} It is not used as a signal."
            for heading, row in self.flawed.items()
        ]
        self.warnings += unused_columns(table, self.episode, columns.taken, columns.signals is None)
        table.check_ids(columns.episode)


def unpaid(heading: str, place: str) -> str:
    return (
        f"A signal belongs to an action, so {heading!r} is ignored in rows without one, "
        f"such as {place}. To count it, move it to the row before."
    )


def sort_log(
    table: Table, columns: LogColumns, counted: Counted, workers: Workers | None
) -> OrderedLog:
    """Takes the rows in any order, and names those at fault. `workers` keep a long log's blocks."""
    sql, states, actions = Expressions(table, columns), counted.states, counted.actions
    warnings = list(sql.warnings)
    for rule, names in _by_rule(table, sql.signals).items():
        found = table.firsts(names, f"{sql.action} IS NULL", f"{rule} != 0 AND isfinite({rule})")
        warnings += [unpaid(x, table.place(row)) for x, (row,) in found.items() if row is not None]
    if not sql.step:
        check_row_order(table, sql.episode, "episode", columns.taken)

    _log.info("Sorting %s into episodes", table.name)
    signals = {
        f"signal{n}": (table.column(name), "VARCHAR", number)
        for n, (name, number) in enumerate(sql.signals.items())
    }
    kept = table.others([*columns.taken, *sql.signals, "step"])[: 0 if workers else MOST_OTHERS]
    rest = {
        f"other{n}": (column, "VARCHAR", coded_number(column))
        for n, column in enumerate(map(table.column, kept))
    }
    more = "".join(f", {name}" for name in signals | rest)
    query = f"""
        SELECT episodes.first AS episode, {sql.step or "cells.rowid"} AS step, cells.rowid AS row,
               coalesce(states.code, {NONE}) AS state, coalesce(actions.code, {NONE}) AS action,
               coalesce(next_states.code, {NONE}) AS next_state {more}
        FROM ({with_cells("SELECT rowid, * FROM cells", signals | rest)}) AS cells
        LEFT JOIN (SELECT {sql.episode} AS id, min(rowid) AS first FROM cells GROUP BY id)
            AS episodes ON {sql.episode} = episodes.id
        {table.coded("states", sql.state, states.texts, states.labels)}
        {table.coded("actions", sql.action, actions.texts, actions.labels)}
        {table.coded("next_states", sql.next_state, states.texts, states.labels)}
        ORDER BY episode, step
    """

    def blocks() -> Iterator[Block]:
        table.database.execute(query)
        skipped, name = None, partial(table.cell, expression=sql.episode)
        for rows in whole_episodes(chunks(table.database, table.name)):
            last = last_rows(rows)
            check_order(rows, last, table, bool(sql.step), table.place, name)
            if (rows["state"] == NONE).any():
                raise changed(table.name)
            if columns.step and not skipped:
                skipped = skipped_steps(columns.step, rows, last, table.place)
                warnings.extend(filter(None, [skipped]))
            yield as_block(rows, last, len(signals), len(kept))

    if workers is None:
        held = Blocks.of([Block.joined(list(blocks()))])
    else:
        held = Blocks([Shard.written(block, workers.folder) for block in blocks()], workers)
    counted.confirm((block.state, block.action, block.action != NONE) for block in held)
    return OrderedLog(held, list(sql.signals), warnings, kept)


def _by_rule(table: Table, numbers: dict[str, str]) -> dict[str, list[str]]:
    """The columns that are read in each way, by the SQL for a `cell`."""
    found: dict[str, list[str]] = {}
    for name, number in numbers.items():
        found.setdefault(number.replace(table.column(name), "cell"), []).append(name)
    return found


def describes_episodes(values: Floats, offsets: Ints, action: Ints) -> bool:
    """Whether a column plainly belongs to episodes, as an age does, and not to their steps."""
    shown = np.where(action == NONE, np.nan, values)
    least, most = (f.reduceat(shown, offsets[:-1]) for f in (np.fmin, np.fmax))
    several = np.add.reduceat(~np.isnan(shown), offsets[:-1], dtype=np.int64) > 1
    if (least < most).any() or several.sum() < _FEWEST_EPISODES:
        return False
    # What an action costs is constant too, where episodes keep to one action.
    return bool((pd.Series(shown).groupby(action).nunique() > 1).any())


def coded_number(column: str) -> str:
    """Text only needs telling apart, which 52 bits of its hash do."""
    number = f"try_cast({column} AS DOUBLE)"
    text = f"CASE WHEN {column} IS NOT NULL THEN (hash({column}) >> 12)::DOUBLE END"
    plain = f"abs({number}) < {2**53} AND NOT contains({column}, '_')"
    return f"CASE WHEN {plain} THEN {number} ELSE {text} END"
