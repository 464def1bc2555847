"""A user's table: its labels and numbers, and where a bad cell is."""

import logging
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from intentio._support.arrays import Floats, Ints
from intentio.errors import InputError
from intentio.formats.tables.database import Database, connect
from intentio.formats.tables.doubts import MISSING, check_labels
from intentio.formats.tables.headers import Columns, Header, as_names, gaps, joined, with_cells
from intentio.formats.tables.numbers import NUMBER_LIKE, POINT_GROUPS, marked_number, plain_number
from intentio.formats.tables.sources import source_name, unchanged
from intentio.formats.tables.spreadsheets import unprotect
from intentio.model import Labels

GAPS = ("na", "n/a", "#n/a", "<na>", "nan", "null")  # as R, pandas, SQL and Excel write them
_GAPS_IN_NUMBERS = (*GAPS, "none", ".")

_log = logging.getLogger("intentio")


def _is_filled(column: str, gaps: Iterable[str]) -> str:
    # DuckDB turns a long IN into a join, which loses the order of the rows.
    return f"(list_contains({list(gaps)}, lower({column})) IS false)"


_FILLED = _is_filled("cell", _GAPS_IN_NUMBERS)


@contextmanager
def open_table(
    source: Any, required: Sequence[str], encoding: str, optional: Sequence[str] = ()
) -> Iterator["Table"]:
    with connect(source_name(source)) as database:
        yield Table(database, Header.find(database, source, required, encoding, optional))


def register_codes(database: Database, alias: str, texts: dict[str, str], labels: Labels) -> None:
    """A SQL table of each `text`, and the `code` that is its label's position."""
    codes: Ints = labels.locate(np.array(list(texts.values()), object)).astype(np.int32)
    database.register(
        alias, pd.DataFrame({"text": pd.Series(list(texts), dtype=object), "code": codes})
    )


class Table(Header):
    """The SQL table `cells`, whose `rowid` is the order of the rows. It can spill to disk.

    With a `limit`, it holds only that many rows from the top of each part.
    """

    def __init__(self, database: Database, header: Header, limit: int | None = None) -> None:
        super().__init__(header.name, header.parts, header.required)
        self.database = database
        self._first_rows: list[int] = []
        columns = ", ".join(self._columns.values())
        typed = ", ".join(f"{column} VARCHAR" for column in self._columns.values())
        database.execute(f"CREATE OR REPLACE TABLE cells (part INTEGER, {typed})")
        with unchanged(self.parts):
            for index, part in enumerate(self.parts):
                _log.info("Reading %s", part.name)
                self._first_rows.append(self.one("SELECT count(*) FROM cells")[0])
                rows = f"SELECT part, {columns} FROM ({self.select(index)})"
                part.load(database, f"INSERT INTO cells {rows} LIMIT {limit or 'ALL'}", {})
        filler, values = self.filler()
        database.execute(f"DELETE FROM cells WHERE {filler}", values)
        if self.first("true") is None:
            raise InputError(f"There are no rows below the header of {self.name}.")

    def one(self, query: str) -> tuple[Any, ...]:
        return self.database.rows(query)[0]

    def first(self, condition: str) -> int | None:
        # DuckDB keeps the order of the rows, so it can stop at the first.
        query = f"SELECT rowid FROM cells WHERE {condition} LIMIT 1"
        found = self.database.rows(query)
        return found[0][0] if found else None

    def across(self, names: Sequence[str], where: str, *sums: str) -> dict[str, tuple[Any, ...]]:
        """Aggregates of each column's `cell` and `row`, in one query however many there are."""
        if not names:
            return {}
        cells = f"unnest([{', '.join(map(self.column, names))}])"
        of_row, of_cell = ("true", where) if where == _FILLED else (where, "true")
        query = f"""
            SELECT n, {", ".join(sums)} FROM (
                SELECT rowid AS row, {cells if names[1:] else self.column(names[0])} AS cell,
                       {f"unnest(range({len(names)}))" if names[1:] else 0} AS n
                FROM cells WHERE {of_row}
            ) WHERE {of_cell} GROUP BY n
        """
        found = {n: tuple(rest) for n, *rest in self.database.rows(query)}
        return {name: found.get(n, (None,) * len(sums)) for n, name in enumerate(names)}

    def firsts(self, names: Sequence[str], where: str, *tests: str) -> dict[str, tuple[Any, ...]]:
        """For each column, the first row whose `cell` meets each test, or None."""
        return self.across(names, where, *(f"min(row) FILTER ({test})" for test in tests))

    @cached_property
    def first_cells(self) -> dict[str, str]:
        """By the SQL name of each column."""
        columns = list(self._columns.values())
        (found,) = self.one(f"SELECT [{', '.join(columns)}] FROM cells LIMIT 1")
        return {column: cell or "" for column, cell in zip(columns, found, strict=True)}

    def cell(self, row: int, expression: str) -> Any:
        return self.one(f"SELECT {expression} FROM cells WHERE rowid = {int(row)}")[0]

    def place(self, row: int) -> str:
        index = bisect_right(self._first_rows, row) - 1
        return self.parts[index].place(int(row) - self._first_rows[index])

    def label(self, names: Sequence[str], needed: bool = True) -> str:
        """SQL for a label. Several columns are joined by `|`, and are given or blank together."""
        columns = list(map(self.column, names))
        for name, gap in zip(names, gaps(columns, needed), strict=True):
            if (needed or len(names) > 1) and (blank := self.first(gap)) is not None:
                raise InputError(f"The column {name!r} is {self.blank} in {self.place(blank)}.")
        return joined(columns)

    def check_ids(self, names: Sequence[str], words: bool = True) -> None:
        """As `check_labels`, on the most doubtful cells of columns that may have very many."""
        for name in names:
            query = f"""
                SELECT id FROM (SELECT DISTINCT {self.column(name)} AS id FROM cells)
                WHERE id IS NOT NULL
                ORDER BY list_contains(?, id) OR contains(id, 'E+') DESC, length(id) DESC, id
                LIMIT 500
            """
            cells = [cell for (cell,) in self.database.rows(query, [list(MISSING)])]
            check_labels(self, [name], cells, words=words)

    def texts(self, label: str) -> dict[str, str]:
        """Each distinct cell, and the label that it stands for."""
        query = f"SELECT DISTINCT {label} AS text FROM cells WHERE text IS NOT NULL"
        return {text: unprotect(text) for (text,) in self.database.rows(query)}

    def coded(self, alias: str, label: str, texts: dict[str, str], labels: Labels) -> str:
        """A SQL join that gives `alias.code`, the position of a row's label."""
        register_codes(self.database, alias, texts, labels)
        return f"LEFT JOIN {alias} ON {label} = {alias}.text::VARCHAR"

    def labels(self, label: str, kind: str, among: Labels | None = None) -> NDArray[Any]:
        """Each row's label, which `among` must hold if it is given."""
        texts = self.texts(label)
        names = [name for name in self.others([]) if label == joined([self.column(name)])]
        check_labels(self, names, texts, words=False)
        among = among or Labels.from_text(texts.values(), kind)
        return among.values.take(self.fetch("known.code", self.coded("known", label, texts, among)))

    def fetch(self, expression: str, join: str = "") -> NDArray[Any]:
        """Each row's value, which must not be NULL."""
        query = f"SELECT {expression} AS value FROM cells {join} ORDER BY cells.rowid"
        return self.database.frame(query)["value"].to_numpy(copy=True)

    def number(self, name: str, where: str = "true") -> str:
        """SQL for a column that must hold a finite number in each row `where`."""
        return self.signals([name], (), where)[0][name]

    def filled(self, name: str, gaps: Iterable[str] = _GAPS_IN_NUMBERS) -> str:
        """SQL for whether a cell holds something, by default in a column of numbers."""
        return _is_filled(self.column(name), gaps)

    def holds_numbers(self, name: str) -> bool:
        """Mostly, and leaving gaps aside."""
        return bool(self.mostly_numbers([name]))

    def numbers(self, name: str) -> Floats:
        """Each row's number, with NaN for a gap."""
        if isinstance(found := self.numbers_or_faults([name])[name], str):
            raise InputError(found)
        return found

    def numbers_or_faults(self, names: Sequence[str]) -> dict[str, Floats | str]:
        """As `numbers`, with a sentence for a column that cannot be read."""
        parsed, cells = self._parse(names, _FILLED), {}
        for name, (number, bad) in parsed.items():
            if bad is None:
                sql = f"CASE WHEN {self.filled(name)} THEN {number} ELSE 'nan' END"
                cells[f"of_{self.column(name)}"] = self.column(name), "VARCHAR", sql
        rows = with_cells("SELECT rowid AS row, * FROM cells", cells)
        query = f"SELECT {', '.join(cells)} FROM ({rows}) ORDER BY row"
        found = self.database.frame(query) if cells else pd.DataFrame()
        return {
            name: found[f"of_{self.column(name)}"].to_numpy(copy=True)
            if bad is None
            else self.not_a_number(name, bad)
            for name, (_, bad) in parsed.items()
        }

    def signals(
        self, named: Columns | None, taken: Iterable[str], where: str = "true"
    ) -> tuple[dict[str, str], dict[str, int]]:
        """SQL for the named columns, or else for each other column of numbers.

        Also each column that is only mostly numbers, with the first row that holds none.
        """
        reserved = ("episode", "step", "state", "action", "next_state", "probability")
        names = self.numeric([*taken, *reserved], where) if named is None else as_names(named)
        parsed = self._parse(names, where)
        flawed = {name: bad for name, (_, bad) in parsed.items() if bad is not None}
        if flawed and named is not None:
            raise InputError(self.not_a_number(*next(iter(flawed.items()))))
        return {name: number for name, (number, bad) in parsed.items() if bad is None}, flawed

    def numeric(self, taken: Iterable[str], where: str = "true") -> list[str]:
        """The headings of the other columns that are mostly numbers."""
        return self.mostly_numbers(self.others(taken), where)

    def mostly_numbers(self, names: Sequence[str], where: str = _FILLED) -> list[str]:
        like = f"count(*) FILTER (regexp_full_match(cell, '{NUMBER_LIKE}'))"
        found = self.across(names, where, like, "count(cell)")
        return [
            name for name, (numbers, filled) in found.items() if filled and 2 * numbers >= filled
        ]

    def _parse(self, names: Sequence[str], where: str) -> dict[str, tuple[str, int | None]]:
        """SQL for each column's numbers, and the first row from which they cannot be read."""

        def unread(number: str) -> str:
            return f"isfinite({number}) IS NOT TRUE"

        found: dict[str, tuple[str, int | None]] = {}
        for unclear, some in self._by_doubt(names, where).items():
            number = plain_number("cell", unclear)
            found |= {
                x: (number, bad) for x, (bad,) in self.firsts(some, where, unread(number)).items()
            }
        readings = [marked_number("cell", decimal) for decimal in ".,"]
        odd = [name for name in names if found[name][1] is not None]
        tests = *map(unread, readings), " != ".join(readings)
        for name, (*faults, differs) in self.firsts(odd, where, *tests).items():
            number, bad = found[name]
            if None in faults:
                found[name] = (
                    readings[faults.index(None)],
                    differs if faults == [None] * 2 else None,
                )
            else:
                found[name] = number, max(bad or 0, *faults)
        return {x: (found[x][0].replace("cell", self.column(x)), found[x][1]) for x in names}

    def _by_doubt(self, names: Sequence[str], where: str) -> dict[str, Sequence[str]]:
        """By SQL for a cell like 1.200, which is 1200 to a spreadsheet that uses semicolons."""
        if not any(part.text and part.text.separator == ";" for part in self.parts):
            return {"false": names}
        pointed, grouped = "contains(cell, '.')", f"regexp_full_match(cell, '{POINT_GROUPS}')"
        settled = self.firsts(names, where, f"{pointed} AND NOT {grouped}")
        return {
            "false": [name for name in names if settled[name] != (None,)],
            f"({pointed} AND {grouped})": [name for name in names if settled[name] == (None,)],
        }

    def not_a_number(self, name: str, row: int) -> str:
        cell = self.cell(row, self.column(name))
        found = f"is {self.blank}" if cell is None else f"has {cell[:40]!r}"
        marked = cell and any(map(str.isdigit, cell)) and ("," in cell or "." in cell)
        hint = " Use a decimal point throughout, with no thousands separators or units."
        if cell and re.fullmatch(POINT_GROUPS, cell) and cell.count(".") == 1:
            hint = (
                f" Its point may mark thousands. Write {cell.replace('.', '')} if it does, and "
                "otherwise give the column another number of decimals."
            )
        if cell and re.fullmatch(r"[+−-]?[1-9][0-9]{0,2},[0-9]{3}", cell):
            hint = f" Its comma may mark thousands or decimals.{hint}"
        return (
            f"The column {name!r} {found} in {self.place(row)}, where it needs a number."
            f"{hint if marked else ''}"
        )
