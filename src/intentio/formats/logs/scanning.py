"""Coding the rows of a long log as they are read, with no copy of their text.

The first rows decide how to read the rest. At the first cell that does not fit, this gives up, and
`sort_log` reads the log or names the fault.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from intentio._support.arrays import Ints
from intentio.errors import IntentioError
from intentio.formats.logs.counting import Counted, LogColumns, Vocabulary
from intentio.formats.logs.episodes import Expressions
from intentio.formats.logs.pieces import PART_ROWS, Piece, place_of, row_number
from intentio.formats.logs.rows import CodedRows, chunks, taken
from intentio.formats.tables.columns import Table, register_codes
from intentio.formats.tables.database import IRREGULAR, Database
from intentio.formats.tables.headers import INTEGERS, Header, as_text, with_cells
from intentio.formats.tables.numbers import plain_number, whole_number
from intentio.formats.tables.ordering import possible_clocks
from intentio.formats.tables.sources import changed
from intentio.model import NONE

_BLANK = -(2**63) + 1  # No integer label is so small.
_SAME = _BLANK + 1  # episode as in the row above
# Its threads read on while a chunk is handled. And it would work out each fallback in every row.
_SETTINGS = "SET streaming_buffer_size = '16MB'; SET disabled_optimizers = 'common_subexpressions'"

_Decoder = Callable[[NDArray[Any]], Ints]


class UnfitError(IntentioError):
    pass


def require(condition: object) -> None:
    if not condition:
        raise UnfitError


class Scan:
    """Holds no database, so that it can go to the workers."""

    def __init__(self, header: Header, sample: Table, columns: LogColumns, counted: Counted):
        self.header, self.columns = header, columns
        self.sql = sql = Expressions(sample, columns)
        self._states, self._actions = counted.states, counted.actions
        self._has_filler = counted.has_filler
        self._has_names = sample.first(f"{whole_number(sql.episode)} IS NULL") is not None
        # Later rows could show that a mark is a decimal one, or that a blank column has numbers.
        for heading, row in sql.flawed.items():
            require({",", "."}.isdisjoint(sample.cell(row, sample.column(heading)) or ""))
        if columns.signals is None:
            acted, others = f"{sql.action} IS NOT NULL", sample.others(columns.taken)
            require((None,) not in sample.firsts(others, acted, "cell IS NOT NULL").values())
        clocks = {} if sql.step else possible_clocks(sample, sql.episode, columns.taken)
        self.clocks = {f"clock{n}": readings[0] for n, readings in enumerate(clocks.values())}

    def place(self, row: int) -> str:
        return place_of(self.header, row)

    def episode_in(self, database: Database, row: int) -> str:
        index, position = divmod(row, PART_ROWS)
        rows = f"({self.header.select(index)})"
        query = f"SELECT {self.sql.episode} AS name FROM {rows} LIMIT 1 OFFSET {position}"
        self.header.parts[index].execute(database, query, {})
        return str(next(database.chunks(1))["name"].iloc[0])

    def rows(self, database: Database, pieces: Sequence[Piece]) -> Iterator[CodedRows]:
        enums: dict[str, Ints] = {}
        database.execute(_SETTINGS)
        for piece in pieces:
            header = self.header.only(*piece)
            part = header.parts[0]
            cells, decoders = self._labels(database, header, enums)
            cells |= self._order(header)
            signals = {
                f"signal{n}": self._signal(header, x) for n, x in enumerate(self.sql.signals)
            }
            cells |= {name: name for name in signals}
            values: dict[str, str] = {}
            if self._has_filler:
                cells["filler"], values = header.filler()
            wanted = ", ".join(f"{cell} AS {name}" for name, cell in cells.items())
            first, latest = row_number(piece), _BLANK
            try:
                source = with_cells(header.select(0), signals)
                part.execute(database, f"SELECT {wanted} FROM ({source})", values)
                for rows in chunks(database, part.name):
                    rows["row"] = np.arange(first, first := first + len(rows["episode"]))
                    if self._has_names:
                        rows["episode"] = _filled_in(rows["episode"], latest)
                        latest = rows["episode"][-1]
                    yield self._checked(rows, decoders)
            except IRREGULAR:
                raise UnfitError from None

    def _checked(self, rows: CodedRows, decoders: dict[str, _Decoder]) -> CodedRows:
        if self._has_filler:
            rows = taken(rows, ~rows.pop("filler"))
        for name, decode in decoders.items():
            rows[name] = decode(rows[name]).astype(np.int32, copy=False)
        require((rows["episode"] != _BLANK).all())
        if (step := rows.get("step")) is not None:
            require(step.dtype.kind == "i" or np.isfinite(step).all())
        if (rows["state"] == NONE).any():
            raise changed(self.header.name)
        return rows

    def _labels(
        self, database: Database, header: Header, enums: dict[str, Ints]
    ) -> tuple[dict[str, str], dict[str, _Decoder]]:
        columns, sql, cells, decoders = self.columns, self.sql, {}, dict[str, _Decoder]()
        for role, names, text, vocabulary in (
            ("state", columns.state, sql.state, self._states),
            ("action", columns.action, sql.action, self._actions),
            ("next_state", columns.next_state, sql.next_state, self._states),
        ):
            labels, number = vocabulary.labels, _stored(header, names, *INTEGERS, "DOUBLE")
            if number and labels.are_integers:
                low, high = int(labels.values[0]), int(labels.values[-1])
                if (low, high) == (0, len(labels) - 1):
                    cells[role] = f"coalesce(try_cast({number} AS INTEGER), -1)"
                    decoders[role] = partial(_up_to, high)
                else:
                    cells[role] = f"coalesce(try_cast({number} AS BIGINT), {_BLANK})"
                    decoders[role] = pd.Index(labels.values).get_indexer
            elif names:
                if labels.kind not in enums:
                    enums[labels.kind] = _enum(database, vocabulary)
                code = f"enum_code(try_cast({{}} AS {labels.kind}s))::INTEGER".format
                cells[role] = f"coalesce({_untrimmed_first(header, names, code, code(text))}, -1)"
                decoders[role] = enums[labels.kind].take
        return cells, decoders

    def _order(self, header: Header) -> dict[str, str]:
        columns, sql = self.columns, self.sql
        # An episode is its own number, or else 63 bits of a hash of its name.
        named = f"(md5_number_lower({sql.episode}) >> 1)::BIGINT"
        episode = _stored(header, columns.episode, *INTEGERS) or _untrimmed_first(
            header, columns.episode, whole_number, f"coalesce({whole_number(sql.episode)}, {named})"
        )
        episode = f"coalesce(({episode})::BIGINT, {_BLANK})"
        if self._has_names:  # The hash costs more than all the rest of a row.
            stored = (header.stored(0, name)[0] for name in columns.episode)
            same = " AND ".join(f"{column} = lag({column}) OVER ()" for column in stored)
            episode = f"CASE WHEN {same} THEN {_SAME} ELSE {episode} END"
        cells = {"episode": episode}
        if columns.step and (step := _stored(header, [columns.step], *INTEGERS)):
            cells["step"] = f"{step}::BIGINT"
        elif columns.step and sql.step == whole_number(header.column(columns.step)):
            cells["step"] = _untrimmed_first(header, [columns.step], whole_number, sql.step)
        elif sql.step:
            cells["step"] = sql.step
        return cells | {name: f"({time})::DOUBLE" for name, time in self.clocks.items()}

    def _signal(self, header: Header, name: str) -> tuple[str, str, str]:
        if column := _stored(header, [name], "DOUBLE", *INTEGERS):
            return column, header.stored(0, name)[1], f"coalesce({column}::DOUBLE, 'nan')"
        number, column = self.sql.signals[name], _stored(header, [name], "VARCHAR")
        if column and number == plain_number(header.column(name)):
            quick = "CASE WHEN NOT contains({0}, '_') THEN try_cast({0} AS DOUBLE) END".format
            return column, "VARCHAR", _untrimmed_first(header, [name], quick, number)
        return header.column(name), "VARCHAR", number


def _stored(header: Header, names: Sequence[str], *kinds: str) -> str | None:
    """One column of such a type, which needs no detour through text."""
    column, kind = header.stored(0, names[0]) if len(names) == 1 else (None, None)
    return column if kind in kinds else None


def _untrimmed_first(
    header: Header, names: Sequence[str], quick: Callable[[str], str], thorough: str
) -> str:
    """SQL for `thorough`, which cleans only the cells that `quick` cannot read as they stand."""
    if (column := _stored(header, names, "VARCHAR")) is None:
        return thorough
    cleaned = thorough.replace(header.column(names[0]), f"({as_text(column, 'VARCHAR')})")
    return f"coalesce({quick(column)}, {cleaned})"


def _filled_in(episode: Ints, above: int) -> Ints:
    named = np.flatnonzero(episode != _SAME)
    return np.append(above, episode[named]).repeat(np.diff(named, prepend=0, append=len(episode)))


def _up_to(highest: int, codes: Ints) -> Ints:
    require(codes.min(initial=0) >= NONE and codes.max(initial=0) <= highest)
    return codes


def _enum(database: Database, vocabulary: Vocabulary) -> Ints:
    """The code of each member of a SQL enum, which unlike a join keeps the rows in order."""
    kind = vocabulary.labels.kind
    register_codes(database, "members", vocabulary.texts, vocabulary.labels)
    database.execute(f"CREATE OR REPLACE TYPE {kind}s AS ENUM (SELECT text::VARCHAR FROM members)")
    found = database.frame(f"SELECT code FROM members ORDER BY text::VARCHAR::{kind}s")
    return np.append(found["code"], NONE).astype(np.int32)
