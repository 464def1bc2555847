"""A table's columns, read into memory in the order of its episodes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from intentio._support.arrays import Floats, Ints, offsets_of
from intentio.errors import InputError
from intentio.formats.logs.episodes import coded_number
from intentio.formats.logs.rows import TIES
from intentio.formats.tables.columns import GAPS, Table
from intentio.formats.tables.doubts import check_labels
from intentio.formats.tables.ordering import (
    check_row_order,
    renumbering,
    step_order,
    ticks_per_second,
)
from intentio.formats.tables.spreadsheets import unprotect
from intentio.model import NONE, Labels
from intentio.states.panel import Coded, Panel
from intentio.states.timing import MAX_ROWS

_BATCH_CELLS = 2**22
_WHOLE = re.compile(r"(0|-?[1-9][0-9]*)\.0+")


def plainly(cell: object) -> str:
    """One spelling for a value that tools write in several ways, such as 1.0 and TRUE."""
    text = unprotect(str(cell))
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text.lower() if text.lower() in ("true", "false") else text


class Rows:
    """With no `episode`, each row is one. Times are in the step's own unit, or in seconds."""

    def __init__(
        self,
        table: Table,
        episode: Sequence[str],
        step: str | None,
        ties: bool,
        taken: Iterable[str],
    ) -> None:
        self.table, self._names, self.key = table, episode, "cells.rowid"
        if (count := table.one("SELECT count(*) FROM cells")[0]) > MAX_ROWS:
            raise InputError(
                f"{table.name} has {count:,} rows, and states are made from at most {MAX_ROWS:,}. "
                "Fit an encoder on a part, and pass it as the state, with an executor. To fill or "
                "cut gaps, give the interval too."
            )
        if episode:
            self.key = table.label(episode)
            table.check_ids(episode)
        if episode and not step:
            check_row_order(table, self.key, "episode", taken)
        firsts = f"SELECT {self.key} AS id, min(rowid) AS first FROM cells GROUP BY id"
        first = table.fetch("known.first", f"JOIN ({firsts}) AS known ON {self.key} = known.id")
        row, unit = table.fetch("rowid"), pd.factorize(first)[0]
        ticks = table.fetch(step_order(table, step)) if step else row
        self._order: Ints = np.lexsort((ticks, unit))
        unit, ticks = unit[self._order], ticks[self._order]
        offsets, per_second = (
            offsets_of(unit, int(unit[-1]) + 1),
            step and ticks_per_second(table, step),
        )
        self.has_dates = bool(per_second)
        time = (ticks - ticks[offsets[unit]]) / (per_second or 1)
        self.bare = Panel(offsets, row[self._order], time, {}, {})
        if not ties and (tied := (ticks == np.roll(ticks, -1)) & self.bare.goes_on).any():
            at = int(tied.argmax())
            advice = renumbering("episode") if len(table.parts) > 1 else ""
            raise InputError(
                f"Episode {self.name(at)!r} has the same step twice: in {self.place(at)} and "
                f"{self.place(at + 1)}. {TIES} {advice}".rstrip()
            )

    def panel(self, numbers: Iterable[str], texts: Iterable[str]) -> Panel:
        panel = replace(
            self.bare,
            numbers={name: self.numbers(name) for name in dict.fromkeys(numbers)},
            texts={name: self.texts(name) for name in dict.fromkeys(texts)},
        )
        for name, column in panel.texts.items():
            check_labels(self.table, [name], column.labels)
        return panel

    def numbers(self, name: str) -> Floats:
        return self.table.numbers(name)[self._order]

    def any_numbers(self, names: Sequence[str]) -> Iterator[tuple[str, Floats | str | None]]:
        """Each column's numbers, or else its fault if it is mostly numbers."""
        width = max(_BATCH_CELLS // len(self._order), 1)
        for some in (names[first : first + width] for first in range(0, len(names), width)):
            found = self.table.numbers_or_faults(self.table.mostly_numbers(some))
            for name, numbers in zip(some, map(found.get, some), strict=True):
                yield name, numbers[self._order] if isinstance(numbers, np.ndarray) else numbers

    def codes(self, name: str) -> Floats:
        """Numbers that tell any column's values apart."""
        code = coded_number(self.table.column(name))
        return self.table.fetch(f"coalesce({code}, 'nan')")[self._order]

    def texts(self, name: str, gaps_are_written: bool = False) -> Coded:
        """`NA` and the like are gaps among numbers, and otherwise labels, unless told."""
        table, cell = self.table, self.table.column(name)
        if table.holds_numbers(name):
            cell = f"(CASE WHEN {table.filled(name)} THEN {cell} END)"
        elif gaps_are_written:
            cell = f"(CASE WHEN {table.filled(name, GAPS)} THEN {cell} END)"
        texts = {text: plainly(text) for text in table.texts(cell)}
        labels = Labels.from_text(texts.values(), f"value of {name!r}")
        codes = table.fetch(
            f"coalesce(known.code, {NONE})", table.coded("known", cell, texts, labels)
        )
        return Coded(codes[self._order], list(map(str, labels.as_tuple)))

    def episodes(self) -> "pd.Index[Any]":
        query = f"SELECT {self.key} AS id FROM cells GROUP BY id ORDER BY min(rowid)"
        ids = self.table.database.frame(query)["id"]
        whole = ids.str.fullmatch("0|-?[1-9][0-9]{0,17}").all()
        return pd.Index(ids.astype(np.int64) if whole else ids, name="|".join(self._names))

    def in_file_order(self, values: NDArray[Any]) -> NDArray[Any]:
        return values[np.argsort(self._order)]

    def name(self, row: int) -> str:
        return str(self.table.cell(self.bare.row[row], self.key))

    def place(self, row: int) -> str:
        return self.table.place(int(self.bare.row[row]))
