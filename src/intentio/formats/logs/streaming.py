"""A long log, read into episodes and tallied by tasks that keep its rows on disk.

If each episode's rows are together and in order, one scan does it. Otherwise the rows are dealt to
buckets by episode and sorted there, and then dealt again so that the episodes come in the order of
their first rows.
"""

import logging
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial, reduce
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd

from intentio._support.arrays import Ints
from intentio._support.workers import Workers, shares
from intentio.errors import InputError
from intentio.formats.logs.counting import Counted, LogColumns
from intentio.formats.logs.episodes import OrderedLog, unpaid
from intentio.formats.logs.exchange import (
    Run,
    Sorted,
    bucket_rows,
    by_first_row,
    gather,
    merged,
    remove,
    scattered,
    stable_order,
    write_run,
    write_sorted,
)
from intentio.formats.logs.pieces import Piece, over_pieces
from intentio.formats.logs.rows import (
    CodedRows,
    as_block,
    check_order,
    first_breaks,
    first_within,
    last_rows,
    stacked,
    taken,
    whole_episodes,
)
from intentio.formats.logs.scanning import Scan, UnfitError, require
from intentio.formats.logs.steps import skipped_steps
from intentio.formats.tables.columns import Table
from intentio.formats.tables.database import IRREGULAR, Database, connect
from intentio.formats.tables.headers import Header
from intentio.model import NONE, Blocks, KeyedSums, Shard, Tallying

SAMPLE_ROWS = 50_000


_log = logging.getLogger("intentio")


class _OutOfOrderError(UnfitError):
    pass


def stream_log(
    database: Database, header: Header, columns: LogColumns, counted: Counted, workers: Workers
) -> OrderedLog | None:
    """None if the log needs `sort_log`."""
    if not all(part.looks_regular for part in header.parts):
        return None
    try:
        sample = Table(database, header, limit=SAMPLE_ROWS // len(header.parts) + 1)
        scan = Scan(header, sample, columns, counted)
    except (UnfitError, InputError, *IRREGULAR):
        return None
    states, actions, pairs = len(counted.states.labels), len(counted.actions.labels), counted.pairs
    tallying = Tallying.of(states, actions, lambda: pairs.state * np.int64(actions) + pairs.action)
    size = bucket_rows(counted.rows)
    job = partial(_Job, scan, tallying, size, -(-counted.rows // size))
    try:
        try:
            with _subfolder(workers) as folder:
                shelf = job(folder).read_in_order(database, workers)
        except _OutOfOrderError:
            # With no step, only `sort_log` can tell whether the order of the rows is credible.
            require(columns.step or (len(header.parts) == 1 and not scan.clocks))
            with _subfolder(workers) as folder:
                shelf = job(folder).read_in_any_order(database, workers)
    except UnfitError:
        return None
    tally, signals = tallying.finish(shelf.sums), list(scan.sql.signals)
    counted.confirm([(tally.state, tally.action, tally.count)])
    lost = [unpaid(x, scan.place(shelf.unpaid[x])) for x in signals if x in shelf.unpaid]
    warnings = [*scan.sql.warnings, *lost, *filter(None, [shelf.skipped])]
    return OrderedLog(Blocks(shelf.shards, workers), signals, warnings, tally=tally)


@contextmanager
def _subfolder(workers: Workers) -> Iterator[Path]:
    """It goes if the attempt fails."""
    folder = Path(mkdtemp(dir=workers.folder))
    shutil.copymode(workers.folder, folder)
    try:
        yield folder
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


@dataclass
class _Shelf:
    """Episodes that have been stored, and what was seen in them."""

    shards: list[Shard] = field(default_factory=list)
    sums: list[KeyedSums] = field(default_factory=list)
    unpaid: dict[str, int] = field(default_factory=dict)  # by signal, its first row with no action
    skipped: str | None = None

    def extend(self, later: "_Shelf") -> "_Shelf":
        self.shards += later.shards
        self.sums = list(map(KeyedSums.add, self.sums, later.sums)) or self.sums or later.sums
        self.unpaid |= {x: min(row, self.unpaid.get(x, row)) for x, row in later.unpaid.items()}
        self.skipped = self.skipped or later.skipped
        return self


@dataclass(frozen=True)
class _Job:
    scan: Scan
    tallying: Tallying
    size: int  # of a run or a bucket, in rows
    buckets: int
    folder: Path

    def read_in_order(self, database: Database, workers: Workers) -> _Shelf:
        shelf, runs = _Shelf(), []
        loose: list[CodedRows] = []  # episodes that may go on in the next task
        names: list[Ints] = []
        with over_pieces(workers.map, self._scan_in_order, database, self.scan.header) as found:
            for head, body, tail, run in found:
                loose += head
                if body.shards:
                    self._shelve_in_order(shelf, whole_episodes(loose), names)
                    shelf, loose = shelf.extend(body), []
                    runs.append(run)
                loose += tail
        self._shelve_in_order(shelf, whole_episodes(loose), names)
        runs.append(self._run_of_names(names))
        tasks = [range(self.buckets)[x] for x in shares([self.size] * self.buckets, 64 * self.size)]
        if not all(workers.map(partial(_all_distinct, runs), tasks)):
            raise _OutOfOrderError
        remove(runs)
        is_one = sum(shard.episodes for shard in shelf.shards) == 1
        require(not is_one or len(self.scan.header.parts) == 1 or self.scan.sql.step)
        return shelf

    def _scan_in_order(
        self, database: Database, pieces: Sequence[Piece]
    ) -> tuple[list[CodedRows], _Shelf, list[CodedRows], Run]:
        """The first and the last episode come back as they are."""
        head: list[CodedRows] = []
        tail: list[CodedRows] = []

        def inner() -> Iterator[CodedRows]:
            for rows in whole_episodes(self.scan.rows(database, pieces)):
                if not head:
                    end = last_rows(rows)[0] + 1
                    head.append(stacked([taken(rows, slice(end))]))
                    rows = taken(rows, slice(end, None))
                yield from tail
                tail[:] = [rows] * bool(len(rows["row"]))

        shelf, names = _Shelf(), list[Ints]()
        self._shelve_in_order(shelf, inner(), names)
        return head, shelf, tail, self._run_of_names(names)

    def _shelve_in_order(
        self, shelf: _Shelf, parts: Iterable[CodedRows], names: list[Ints]
    ) -> None:
        for rows in parts:
            names.append(rows["episode"][last := last_rows(rows)])
            if first_breaks(rows, last) != (None,) * 3 or not pd.Index(names[-1]).is_unique:
                raise _OutOfOrderError
            for clock in self.scan.clocks:
                require(first_within(rows[clock][1:] < rows[clock][:-1], last) is None)
            self._shelve(shelf, rows, last)

    def _run_of_names(self, names: list[Ints]) -> Run:
        episode = np.concatenate([np.zeros(0, np.int64), *names])
        bucket = scattered(episode, self.buckets)
        return write_run({"episode": episode}, bucket, self.buckets, self.folder)

    def read_in_any_order(self, database: Database, workers: Workers) -> _Shelf:
        _log.info("Sorting %s into episodes", self.scan.header.name)
        with over_pieces(workers.map, self._deal, database, self.scan.header) as found:
            dealt = [run for runs in found for run in runs]
        tasks = [range(self.buckets)[x] for x in shares([self.size] * self.buckets, self.size)]
        ordered = [run for some in workers.map(partial(self._sort, dealt), tasks) for run in some]
        remove(dealt)
        runs = by_first_row(ordered, workers)
        shelf = reduce(_Shelf.extend, workers.map(partial(self._merge, runs), tasks))
        remove(runs)
        return shelf

    def _deal(self, database: Database, pieces: Sequence[Piece]) -> list[Run]:
        runs, held = [], list[CodedRows]()

        def flush() -> None:
            rows = stacked(held)
            bucket = scattered(rows["episode"], self.buckets)
            runs.append(write_run(rows, bucket, self.buckets, self.folder))
            held.clear()

        for rows in self.scan.rows(database, pieces):
            held.append(rows)
            if sum(len(x["row"]) for x in held) >= self.size:
                flush()
        if held:
            flush()
        return runs

    def _sort(self, dealt: Sequence[Run], buckets: range) -> list[Sorted]:
        runs = []
        for bucket in buckets:
            if not len(records := gather(dealt, bucket)):
                continue
            episode = pd.factorize(records["episode"])[0]
            if self.scan.columns.step:
                step = records["step"]  # NumPy's stable sort of 16 bits is by radix.
                by_step: Ints = np.argsort(step, stable=step.itemsize == 2)
                order = by_step[stable_order(episode[by_step])]
            else:
                order = stable_order(episode)
            records, lengths = records.take(order), np.bincount(episode)
            firsts = np.minimum.reduceat(records["row"], lengths.cumsum() - lengths)
            records["episode"] = firsts.repeat(lengths)
            runs.append(write_sorted(records, self.size, self.buckets, self.folder))
        return runs

    def _merge(self, runs: Sequence[Run], buckets: range) -> _Shelf:
        shelf, scan = _Shelf(), self.scan
        for rows in merged(runs, buckets):
            last, has_steps = last_rows(rows), bool(scan.columns.step)
            check_order(rows, last, scan.header, has_steps, scan.place, self._episode_in)
            self._shelve(shelf, rows, last)
        return shelf

    def _shelve(self, shelf: _Shelf, rows: CodedRows, last: Ints) -> None:
        scan, stops, found = self.scan, last[rows["action"][last] == NONE], _Shelf()
        for n, heading in enumerate(scan.sql.signals):
            paid = rows[f"signal{n}"][stops]
            if (lost := np.isfinite(paid) & (paid != 0)).any():
                found.unpaid[heading] = int(rows["row"][stops[lost]].min())
        if scan.columns.step and not shelf.skipped:
            found.skipped = skipped_steps(scan.columns.step, rows, last, scan.place)
        block = as_block(rows, last, len(scan.sql.signals))
        require(np.isfinite(block.signals).all())
        found.shards, found.sums = (
            [Shard.written(block, self.folder)],
            self.tallying.of_block(block),
        )
        shelf.extend(found)

    def _episode_in(self, row: int) -> str:
        if self.scan.header.parts[0].path is None:
            raise UnfitError
        with connect(self.scan.header.name) as database:
            return self.scan.episode_in(database, row)


def _all_distinct(runs: Sequence[Run], buckets: range) -> bool:
    return all(pd.Index(gather(runs, bucket)["episode"]).is_unique for bucket in buckets)
