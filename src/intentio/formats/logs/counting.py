"""How often a log took each action in each state, from one scan that keeps no row.

These counts do not depend on the order of the rows, so the files can be counted apart and
anywhere, however the episodes are spread over them.
"""

import logging
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Executor
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import repeat, zip_longest
from typing import Any, NoReturn

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from intentio._support.arrays import Ints, sum_by
from intentio._support.tasks import answers
from intentio.errors import InputError
from intentio.formats.logs.pieces import Piece, over_pieces
from intentio.formats.tables.database import IRREGULAR, Database
from intentio.formats.tables.doubts import check_labels
from intentio.formats.tables.headers import INTEGERS, Header, as_text, gaps, joined
from intentio.formats.tables.sources import changed, unchanged
from intentio.formats.tables.spreadsheets import unprotect
from intentio.model import Labels, PairCounts

_log = logging.getLogger("intentio")

# Rows by state and action, rows with no action by state, and rows by next state.
_Groups = tuple[pd.DataFrame, ...]


@dataclass(frozen=True)
class LogColumns:
    """The names of the columns that make each part of a row."""

    episode: Sequence[str]
    state: Sequence[str]
    action: Sequence[str]
    next_state: Sequence[str]  # may be empty
    step: str | None
    signals: Sequence[str] | None

    @property
    def taken(self) -> list[str]:
        labels = [*self.episode, *self.state, *self.action, *self.next_state]
        return [*labels, *filter(None, [self.step]), *(self.signals or ())]


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The distinct cells of a column, and the labels that they stand for."""

    cells: NDArray[Any]  # integers or text
    labels: Labels

    @classmethod
    def of(cls, cells: NDArray[Any], kind: str, others: NDArray[Any]) -> "Vocabulary":
        """`others` are the cells of a second column with the same labels."""
        both = [column for column in (cells, others) if len(column)]
        if all(c.dtype != object and -(10**18) < c.min() <= c.max() < 10**18 for c in both):
            distinct = np.sort(pd.unique(np.concatenate(both))).astype(np.int64)
            return cls(distinct, Labels(distinct, kind))
        own, also = (list(map(str, pd.unique(column).tolist())) for column in (cells, others))
        labels = Labels.from_text(map(unprotect, own), kind, also=map(unprotect, also))
        return cls(np.array(list({*own, *also}), object), labels)

    @cached_property
    def texts(self) -> dict[str, str]:
        return {text: unprotect(text) for text in map(str, self.cells.tolist())}

    def codes(self, cells: NDArray[Any]) -> Ints:
        """The position of each cell's label."""
        if cells.dtype != object and self.labels.are_integers:
            return self.labels.locate(cells).astype(np.int32)
        found, distinct = pd.factorize(cells)
        texts = np.array([unprotect(str(cell)) for cell in distinct.tolist()], object)
        return self.labels.locate(texts).astype(np.int32)[found]


@dataclass(frozen=True, eq=False)
class Counted:
    name: str
    states: Vocabulary
    actions: Vocabulary
    pairs: PairCounts
    has_filler: bool  # whether there may be blank rows or repeated headers

    @property
    def rows(self) -> int:
        return int(self.pairs.count.sum() + self.pairs.stops.sum())

    def confirm(self, visits: Iterable[tuple[Ints, Ints, NDArray[Any]]]) -> None:
        """A second scan must find the same pairs. A file's size and date can miss a change."""

        def checksum(state: Ints, action: Ints, count: NDArray[Any]) -> int:
            keys = state * np.int64(len(self.actions.labels)) + action + 1
            return int((pd.util.hash_array(keys) * np.asarray(count, np.uint64)).sum())

        found = sum(checksum(*each) for each in visits)
        if (found - checksum(self.pairs.state, self.pairs.action, self.pairs.count)) % 2**64:
            raise changed(self.name)


def count_log(
    database: Database, header: Header, columns: LogColumns, executor: Executor | None
) -> Counted:
    if executor is None or header.parts[0].path is None:
        results = _count_here(database, header, columns)
    else:
        results = _count_elsewhere(executor, database, header, columns)
    with unchanged(header.parts), closing(results):
        held, has_filler = _merged(results)
    counted = _coded(header.name, held, has_filler)
    for names, found, also in (
        (columns.state, counted.states.cells, columns.next_state),
        (columns.action, counted.actions.cells, ()),
    ):
        if found.dtype == object:
            check_labels(header, names, found.tolist(), *also)
    return counted


def _merged(results: Iterable[tuple[_Groups, bool]]) -> tuple[Sequence[list[pd.DataFrame]], bool]:
    held: tuple[list[pd.DataFrame], ...] = ([], [], [])
    has_filler = False
    for groups, careful in results:
        has_filler |= careful
        for frames, frame in zip(held, groups, strict=True):
            frames += [frame] * bool(len(frame))
            # Merging only when the new rows outnumber the old keeps the total work linear.
            if frames and sum(map(len, frames[1:])) > len(frames[0]):
                keys = list(frame.columns[:-1])
                frames[:] = [pd.concat(frames).groupby(keys, as_index=False, sort=False).sum()]
    return held, has_filler


def _coded(name: str, held: Sequence[list[pd.DataFrame]], has_filler: bool) -> Counted:
    def column(kind: int, position: int) -> NDArray[Any]:
        pieces = [frame.iloc[:, position].to_numpy() for frame in held[kind]]
        return np.concatenate(pieces or [np.zeros(0, np.int64)])

    if not held[0]:
        if held[1]:
            raise InputError(f"No row of {name} has an action.")
        raise InputError(f"There are no rows below the header of {name}.")
    state, action, stopped, reached = column(0, 0), column(0, 1), column(1, 0), column(2, 0)
    states = Vocabulary.of(np.concatenate([state, stopped]), "state", reached)
    actions = Vocabulary.of(action, "action", action[:0])
    keys = states.codes(state) * np.int64(len(actions.labels)) + actions.codes(action)
    keys, pair = np.unique(keys, return_inverse=True)
    count = sum_by(pair, column(0, 2), len(keys))
    stops, arrivals = (
        sum_by(states.codes(cells), column(kind, 1), len(states.labels))
        for kind, cells in ((1, stopped), (2, reached))
    )
    pairs = PairCounts(*np.divmod(keys, len(actions.labels)), count, stops, arrivals)
    return Counted(name, states, actions, pairs, has_filler)


def _count_here(
    database: Database, header: Header, columns: LogColumns
) -> Generator[tuple[_Groups, bool]]:
    parts, first = header.parts, 0
    by_file = any(map(header.is_file_name, [*columns.state, *columns.action, *columns.next_state]))
    while first < len(parts):
        end = first + 1
        while end < len(parts) and not by_file and parts[first].is_like(parts[end]):
            end += 1
        counter, groups = _Counter(database, header, first, columns), None
        if end > first + 1:
            _log.info("Counting %s files of %s", f"{end - first:,}", header.name)
            with suppress(*IRREGULAR, duckdb.IOException):
                parts[first].execute(database, counter.query("true"), {}, *parts[first + 1 : end])
                groups = counter.groups()
        if groups:
            yield groups, False
        else:  # One at a time, so that a fault is told with its file.
            yield from (_Counter(database, header, n, columns).count() for n in range(first, end))
        first = end


def _count_elsewhere(
    executor: Executor, database: Database, header: Header, columns: LogColumns
) -> Generator[tuple[_Groups, bool]]:
    def run(work: Callable[[Any], Any], tasks: Sequence[Any]) -> Generator[Any]:
        return answers(executor, (partial(work, task) for task in tasks), repeat(1.0))

    with over_pieces(run, partial(_count_pieces, header, columns), database, header) as found:
        for done, (held, has_filler) in enumerate(found, 1):
            for groups in zip_longest(*held, fillvalue=pd.DataFrame()):
                yield groups, has_filler
            _log.info("Counted part %s of %s", f"{done:,}", header.name)


def _count_pieces(
    header: Header, columns: LogColumns, database: Database, pieces: Sequence[Piece]
) -> tuple[Sequence[list[pd.DataFrame]], bool]:
    return _merged(_Counter(database, header.only(*x), 0, columns).count() for x in pieces)


class _Counter:
    """Groups the cells as they are stored, and then turns only the groups into labels."""

    def __init__(self, database: Database, header: Header, index: int, columns: LogColumns):
        self._database, self._header, self._index = database, header, index
        self._names = {"s": columns.state, "a": columns.action, "n": columns.next_state}
        self._stored = {
            role: {f"{role}{n}": header.stored(index, name) for n, name in enumerate(names)}
            for role, names in self._names.items()
        }

    def count(self) -> tuple[_Groups, bool]:
        """The groups, and whether it took a second scan to tell filler from faults."""
        part = self._header.parts[self._index]
        _log.info("Counting %s", part.name)
        part.load(self._database, self.query("true"), {})
        if groups := self.groups():
            return groups, False
        filler, values = self._header.filler()
        part.load(self._database, self.query(f"NOT {filler}"), values)
        return self.groups(filtered=True) or self._refuse_gap(), True

    def query(self, where: str) -> str:
        cells = [f"{sql} AS {k}" for role in self._stored.values() for k, (sql, _) in role.items()]
        pair, following = [*self._stored["s"], *self._stored["a"]], list(self._stored["n"])
        sets = ", ".join(f"({', '.join(keys)})" for keys in (pair, following) if keys)
        stored = self._header.select(self._index, with_text=where != "true")
        rows = f"SELECT {', '.join(cells)} FROM ({stored}) WHERE {where}"
        return f"""
            CREATE OR REPLACE TABLE counts AS
            SELECT {", ".join(pair + following)}, count(*) AS n,
                   {"grouping(s0) = 0" if following else "true"} AS is_pair
            FROM ({rows}) GROUP BY GROUPING SETS ({sets})
        """

    def groups(self, filtered: bool = False) -> _Groups | None:
        """None if a label has a gap, or if there may be a repeated header."""
        state, action, following = texts = [
            [as_text(key, kind) for key, (_, kind) in self._stored[role].items()] for role in "san"
        ]
        odd = [f"is_pair AND {gap}" for gap in gaps(state, True) + gaps(action, False)]
        odd += [f"NOT is_pair AND {gap}" for gap in gaps(following, False)]
        values = []
        if not filtered and self._header.has(name := self._names["s"][0]):
            odd, values = [*odd, f"{state[0]} = ?"], [self._header.heading(name)]
        if self._database.rows(f"SELECT 1 FROM counts WHERE {' OR '.join(odd)} LIMIT 1", values):
            return None
        s, a, n = map(self._label, "san", texts)
        pairs, stops, arrivals = (
            self._database.frame(f"SELECT {cells}, n::DOUBLE AS n FROM counts WHERE {where}")
            for cells, where in (
                (f"{s} AS state, {a} AS action", f"is_pair AND {a} IS NOT NULL"),
                (f"{s} AS state", f"is_pair AND {a} IS NULL"),
                (f"{n} AS state", f"NOT is_pair AND {n} IS NOT NULL"),
            )
        )
        return pairs, stops, arrivals

    def _label(self, role: str, texts: list[str]) -> str:
        if [kind in INTEGERS for _, kind in self._stored[role].values()] == [True]:
            return f"{role}0::BIGINT"
        return joined(texts) if texts else "NULL::VARCHAR"

    def _refuse_gap(self) -> NoReturn:
        header, part = self._header, self._header.parts[self._index]
        names: list[str] = []
        cases = []
        for role, columns in self._names.items():
            names += columns
            cases += gaps(list(map(header.column, columns)), role == "s")
        which = " ".join(f"WHEN {gap} THEN {n}" for n, gap in enumerate(cases))
        filler, values = header.filler()
        query = f"""
            CREATE OR REPLACE TABLE fault AS SELECT row, CASE {which} END AS which
            FROM (SELECT row_number() OVER () - 1 AS row, * FROM ({header.select(self._index)}))
            WHERE NOT {filler} AND which IS NOT NULL LIMIT 1
        """
        part.load(self._database, query, values)
        for row, column in self._database.rows("FROM fault"):
            raise InputError(
                f"The column {names[column]!r} is {header.blank} in {part.place(row)}."
            )
        raise changed(part.name)
