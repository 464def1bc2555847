"""The columns of a raw table that make no label: signals, attributes and others."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from intentio._support.arrays import Floats, Mask
from intentio.errors import InputError, warn
from intentio.formats.logs.episodes import MOST_OTHERS, describes_episodes, unpaid
from intentio.formats.logs.panels import Rows
from intentio.formats.logs.unused import unused_columns
from intentio.formats.tables.spreadsheets import unprotect
from intentio.model import NONE, check_signal_name
from intentio.states.outcomes import last_filled
from intentio.states.panel import Coded, Column, as_numbers

_RESERVED = ("episode", "step", "state", "action", "next_state", "probability")
_CHECKED_ROWS = 1_000_000  # Past this, no column is kept just to check the states by.


@dataclass
class Leftovers:
    rows: Rows
    action: Coded
    signals: dict[str, Floats] = field(default_factory=dict)
    others: dict[str, Floats] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)  # a value for each episode

    @property
    def _acted(self) -> Mask:
        return np.asarray(self.action.codes != NONE)

    def take_signals(self, names: Sequence[str], idle: Mask) -> None:
        """An idle row may leave a signal empty, for 0."""
        for name in names:
            values = self.rows.numbers(name)
            if (empty := np.isnan(values) & self._acted & ~idle).any():
                row = self.rows.bare.row[empty.argmax()]
                raise InputError(self.rows.table.not_a_number(name, row))
            self._add_signal(name, values)

    def take_attributes(self, names: Sequence[str]) -> None:
        rows = self.rows
        for name in names:
            padded = f"regexp_matches({rows.table.column(name)}, '^0[0-9]|^[0-9]{{16}}')"
            column: Column | None = None
            if rows.table.holds_numbers(name) and rows.table.first(padded) is None:
                with suppress(InputError):
                    column = rows.numbers(name)
            column = rows.texts(name) if column is None else column
            last, differs = last_filled(rows.bare, column)
            if differs.any():
                at = int(differs.argmax())
                raise InputError(
                    f"The attribute {name!r} changes within episode {rows.name(at)!r}: it differs "
                    f"between {rows.place(at)} and {rows.place(int(last[rows.bare.episode[at]]))}."
                )
            found = column[last]
            if not isinstance(found, Coded) and (found == found.clip(-1e18, 1e18).round()).all():
                self.attributes[name] = found.astype(np.int64)
            else:
                self.attributes[name] = found.texts() if isinstance(found, Coded) else found

    def sort_out(self, taken: Sequence[str], idle: Mask, as_signals: bool) -> None:
        """Each column that was not named is an attribute, a signal, or only for the checks."""
        table, panel = self.rows.table, self.rows.bare
        for message in unused_columns(table, self.rows.key, taken, as_signals):
            warn(message)
        for name, numbers in self.rows.any_numbers(table.others([*taken, *_RESERVED])):
            numeric, flaw = numbers is not None, numbers if isinstance(numbers, str) else ""
            values = numbers if isinstance(numbers, np.ndarray) else self.rows.codes(name)
            if not last_filled(panel, values)[1].any() and (
                not (numeric and as_signals)
                or describes_episodes(values, panel.offsets, self.action.codes)
            ):
                self.take_attributes([name])
                continue
            if numeric and as_signals:
                if not flaw and (empty := np.isnan(values) & self._acted & ~idle).any():
                    flaw = table.not_a_number(name, panel.row[empty.argmax()])
                if not flaw:
                    self._add_signal(name, values)
                    continue
                warn(f"{flaw} It is not used as a signal.")
            self._add_other(name, values)

    def check_by_attributes(self, used: Sequence[str]) -> None:
        for name, values in self.attributes.items():
            if name not in used:
                codes = (
                    Coded(pd.factorize(values)[0], []) if values.dtype == object else 1.0 * values
                )
                self._add_other(name, as_numbers(codes)[self.rows.bare.episode])

    def _add_other(self, name: str, values: Floats) -> None:
        if len(self.others) < MOST_OTHERS and len(values) <= _CHECKED_ROWS:
            self.others[unprotect(name)] = values

    def _add_signal(self, name: str, values: Floats) -> None:
        values = np.nan_to_num(values)
        if (lost := (values != 0) & ~self._acted).any():
            warn(unpaid(name, self.rows.place(int(lost.argmax()))))
        self.signals[check_signal_name(unprotect(name))] = values * self._acted
