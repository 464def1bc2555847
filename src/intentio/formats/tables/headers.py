"""The columns of a user's table by name, before any row is read."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import Any

from intentio._support.wording import listing
from intentio.errors import InputError
from intentio.formats.tables.database import Database
from intentio.formats.tables.sources import Part, find_parts, source_name
from intentio.model import heading_key

Columns = str | Sequence[str]

INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER")
# As R and NumPy write whole numbers. From 1E+11, it is a spreadsheet that has dropped digits.
_EXPONENT = r"-?[0-9](\.[0-9]+)?(e\+(0[0-9]|1[0-4])|E\+(0[0-9]|10))"
_FEW_COLUMNS = 32


class MissingColumnError(InputError):
    pass


def as_names(columns: Columns) -> list[str]:
    return list(map(str, columns)) if isinstance(columns, list | tuple) else [str(columns)]


class Header:
    """The columns of all the parts. In SQL, their trimmed text is `k0`, `k1`, ..., or NULL."""

    def __init__(self, name: str, parts: Sequence[Part], required: Sequence[str]) -> None:
        self.name, self.parts, self.required = name, parts, required
        self._first_part = 0
        self._positions = list(map(_positions, parts))
        self._headings: dict[str, str] = {}  # by key
        for part, positions in zip(parts, self._positions, strict=True):
            for key, position in positions.items():
                self._headings.setdefault(key, part.headings[position])
        self._columns = {key: f"k{n}" for n, key in enumerate(self._headings)}
        for part, positions in zip(parts, self._positions, strict=True):
            for column in required:
                if heading_key(column) not in positions and not self.is_file_name(column):
                    found = listing((repr(h[:40]) for h in part.headings if h), 12)
                    raise MissingColumnError(
                        f"There is no column {column!r} in {part.name}, which has {found}. "
                        f"It needs a header row with {', '.join(required)}."
                    )

    @staticmethod
    def find(
        database: Database,
        source: Any,
        required: Sequence[str],
        encoding: str,
        optional: Sequence[str] = (),
    ) -> "Header":
        parts = find_parts(database, source, required, encoding, optional)
        return Header(source_name(source), parts, required)

    def only(self, index: int, rows: tuple[int, int] | None) -> "Header":
        """The same columns, with just one of the parts, or a range of its rows."""
        single, part = copy(self), self.parts[index]
        single.parts = [part.between(*rows) if rows else part]
        single._positions, single._first_part = [self._positions[index]], index
        return single

    @property
    def blank(self) -> str:
        """What to call a cell that holds nothing."""
        return "NA or empty" if any(p.text and p.text.from_r for p in self.parts) else "empty"

    def has(self, name: str) -> bool:
        return heading_key(name) in self._headings

    def heading(self, name: str) -> str:
        return self._headings[heading_key(name)]

    def others(self, taken: Iterable[str]) -> list[str]:
        used = set(map(heading_key, taken))
        return [heading for key, heading in self._headings.items() if key not in used]

    def is_file_name(self, name: str) -> bool:
        return name == "filename" and not self.has(name)

    def column(self, name: str) -> str:
        return "part::VARCHAR" if self.is_file_name(name) else self._columns[heading_key(name)]

    def stored(self, index: int, name: str) -> tuple[str, str]:
        """SQL for a column just as one part stores it, and its type."""
        if self.is_file_name(name):
            return "part", "INTEGER"
        position = self._positions[index].get(heading_key(name))
        if position is None:
            return "NULL::VARCHAR", "VARCHAR"
        return f"c{position}", self.parts[index].types[position]

    def select(self, index: int, with_text: bool = True) -> str:
        """SQL for one part's rows: `part`, each column as it is stored, and each as text."""
        rows = f"SELECT {self._first_part + index} AS part, * FROM {self.parts[index].reader}"
        stored = {self.column(name): self.stored(index, name) for name in self.others([])}
        cells = {key: (x, kind, as_text(x, kind)) for key, (x, kind) in stored.items()}
        return with_cells(rows, cells) if with_text else rows

    def filler(self) -> tuple[str, dict[str, str]]:
        """A condition, with its parameters, for blank rows and repeated headers."""
        named = [name for name in self.required if self.has(name)] or self.others([])
        header = " AND ".join(f"{self.column(name)} = $h{n}" for n, name in enumerate(named))
        return (
            f"(coalesce({', '.join(self._columns.values())}) IS NULL OR ({header}) IS TRUE)",
            {f"h{n}": self.heading(name) for n, name in enumerate(named)},
        )


def _positions(part: Part) -> dict[str, int]:
    positions: dict[str, int] = {}
    for position, heading in enumerate(part.headings):
        key = heading_key(heading)
        if key in positions:
            raise InputError(f"{part.name} has two columns named {heading!r}. Rename one.")
        # A saved pandas index is not data.
        if key and not key.startswith("unnamed:") and not heading.startswith("__index_level_"):
            positions[key] = position
    return positions


def with_cells(rows: str, cells: Mapping[str, tuple[str, str, str]]) -> str:
    """A query with more columns. Each is made from one other: its name, its type, and the SQL.

    DuckDB's planning is quadratic in the number of expressions, so many alike become one.
    """
    alike: dict[tuple[str, str], list[str]] = {}
    for key, (column, kind, sql) in cells.items():
        alike.setdefault((kind, sql.replace(column, "cell")), []).append(key)
    lists, made = ["*"], ["*"]
    for (_, rule), keys in alike.items():
        if len(keys) > _FEW_COLUMNS:
            name, columns = f"from_{keys[0]}", ", ".join(cells[key][0] for key in keys)
            lists.append(f"list_transform([{columns}], lambda cell: {rule}) AS {name}")
            made += [f"{name}[{n}] AS {key}" for n, key in enumerate(keys, 1)]
        else:
            made += [f"{cells[key][2]} AS {key}" for key in keys]
    return f"SELECT {', '.join(made)} FROM (SELECT {', '.join(lists)} FROM ({rows}))"


def as_text(column: str, kind: str) -> str:
    if kind in INTEGERS:
        return f"{column}::VARCHAR"
    if kind in ("DOUBLE", "FLOAT") or kind.startswith("DECIMAL"):
        # Integers with a gap among them are stored as floats, and are still integers.
        return (
            f"CASE WHEN isnan({column}) THEN NULL "
            f"WHEN {column} = trunc({column}) AND abs({column}) < 1e18 "
            f"THEN {column}::BIGINT::VARCHAR ELSE {column}::VARCHAR END"
        )
    if kind == "INTERVAL":
        # DuckDB makes months of 30 days, and years of 12 of those, that it reads back as longer.
        months = f"(12 * year({column}) + month({column}))::INTEGER"
        return f"({column} - to_months({months}) + to_days(30 * {months}))::VARCHAR"
    text = f"trim({column}::VARCHAR)"
    return (
        f"CASE WHEN contains({column}::VARCHAR, '+') AND regexp_full_match({text}, '{_EXPONENT}') "
        f"AND try_cast({text} AS DOUBLE) % 1 = 0 THEN {text}::DOUBLE::BIGINT::VARCHAR "
        f"ELSE nullif({text}, '') END"
    )


def joined(texts: Sequence[str]) -> str:
    """SQL for the label that several columns make together."""
    if len(texts) > 1:
        texts = [rf"replace(replace({text}, '\', '\\'), '|', '\|')" for text in texts]
    return "(" + " || '|' || ".join(texts) + ")"


def gaps(texts: Sequence[str], needed: bool) -> list[str]:
    """For each column of a label, a condition for its lack. They are given or blank together."""
    partly = "true" if needed else f"coalesce({', '.join(texts)}) IS NOT NULL"
    return [f"({text} IS NULL AND {partly})" for text in texts]
