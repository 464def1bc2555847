"""Moving rows between tasks, through files.

A task writes a run of rows in the order of the buckets that they are bound for. Another then
gathers one bucket from every run.
"""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from intentio._support.arrays import Ints, offsets_of, spans
from intentio._support.workers import Workers, new_file, on_threads, shares
from intentio.formats.logs.rows import CHUNK_ROWS, CodedRows, whole_episodes

BUCKET_ROWS = 2**19  # at least
SLICE_ROWS = 4096  # that a bucket takes from each run, at least

_WIDTHS = {"step": np.int64, "state": np.int32, "action": np.int32, "next_state": np.int32}
_MARKS = 64  # of a bucket
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Run(NamedTuple):
    """The file starts with the row where each bucket begins."""

    path: str
    record: np.dtype[Any]
    buckets: int


class Sorted(NamedTuple):
    """A run whose episodes are named by their first rows, in order, and some of those names."""

    run: Run
    marks: Ints


def bucket_rows(rows: int) -> int:
    return max(BUCKET_ROWS, int((rows * SLICE_ROWS) ** 0.5))


def as_records(rows: CodedRows) -> NDArray[Any]:
    """Small codes and steps take 16 bits, since the exchange waits on its writes."""

    def kind(name: str, column: NDArray[Any]) -> Any:
        may_narrow = name in _WIDTHS and column.dtype.kind == "i" and len(column)
        return (
            np.int16
            if may_narrow and -(2**15) <= column.min() <= column.max() < 2**15
            else column.dtype
        )

    names = sorted(rows, key=lambda name: name in _WIDTHS)
    record = np.dtype([(name, kind(name, rows[name])) for name in names], align=True)
    records = np.empty(len(rows["episode"]), record)
    for name, column in rows.items():
        records[name] = column
    return records


def write_run(rows: CodedRows, bucket: Ints, buckets: int, folder: Path) -> Run:
    """Within a bucket, the rows keep their order."""
    return _write(as_records(rows).take(stable_order(bucket)), offsets_of(bucket, buckets), folder)


def write_sorted(records: NDArray[Any], size: int, buckets: int, folder: Path) -> Sorted:
    """`size` is the usual one, so that each mark stands for as many rows."""
    run = _write(records, np.zeros(buckets + 1, np.int64), folder)
    return Sorted(run, records["episode"][:: max(size // _MARKS, 1)].copy())


def _write(records: NDArray[Any], offsets: Ints, folder: Path) -> Run:
    with new_file(folder) as file:
        file.write(offsets.astype(np.int64).data)
        file.write(records.view(np.uint8).data)
    return Run(file.name, records.dtype, len(offsets) - 1)


def by_first_row(found: Sequence[Sorted], workers: Workers) -> list[Run]:
    """The runs, with even buckets that follow each other in the order of the episodes."""
    runs, marks = [x.run for x in found], np.sort(np.concatenate([x.marks for x in found]))
    bounds = marks[np.arange(1, runs[0].buckets) * len(marks) // runs[0].buckets]
    list(workers.map(partial(_divide, bounds), [runs[x] for x in shares([1] * len(runs), 1)]))
    return runs


def _divide(bounds: Ints, runs: Sequence[Run]) -> None:
    """Doing so twice is harmless."""
    for path, record, buckets in runs:
        keys = np.memmap(path, record, "r", 8 * (buckets + 1))["episode"]
        with Path(path).open("r+b") as file:
            file.write(np.r_[0, keys.searchsorted(bounds), len(keys)].astype(np.int64).data)


def merged(runs: Sequence[Run], buckets: range) -> Iterator[CodedRows]:
    """Whole episodes, in order, from runs that `by_first_row` gave."""

    def pieces() -> Iterator[CodedRows]:
        for records in (gather(runs, bucket) for bucket in buckets):
            starts = np.flatnonzero(np.diff(records["episode"], prepend=-1))
            order = np.argsort(records["episode"][starts])
            rows = spans(starts[order], np.append(starts[1:], len(records))[order])[1]
            for first in range(0, len(rows), CHUNK_ROWS):
                some = records.take(rows[first : first + CHUNK_ROWS])
                columns = {name: some[name] for name in some.dtype.names or ()}
                yield {
                    k: x.astype(_WIDTHS[k]) if x.itemsize == 2 else x for k, x in columns.items()
                }

    return whole_episodes(pieces())


def gather(runs: Sequence[Run], bucket: int) -> NDArray[Any]:
    """Its records, in the order of the runs."""
    found, record = [], np.result_type(*{run.record for run in runs})
    for path, own, buckets in runs:
        with Path(path).open("rb") as file:
            file.seek(8 * bucket)
            first, end = np.frombuffer(file.read(16), np.int64).tolist()
            file.seek(8 * (buckets + 1) + first * own.itemsize)
            stored = np.frombuffer(file.read((end - first) * own.itemsize), own)
        found.append(stored.astype(record, copy=False).view(np.uint8))
    # As bytes, since NumPy would join records one field at a time.
    return np.concatenate(found).view(record)


def remove(runs: Sequence[Run]) -> None:
    for _ in on_threads(os.unlink, [run.path for run in runs]):
        pass


def scattered(keys: Ints, buckets: int) -> Ints:
    """A bucket for each key, evenly however regular the keys are."""
    mixed = keys.astype(np.uint64) * _GOLDEN >> np.uint64(32)
    return (mixed * np.uint64(buckets) >> np.uint64(32)).view(np.int64)


def stable_order(codes: Ints) -> Ints:
    """As a stable `argsort` of codes below 2³¹. Sorting plain integers is several times quicker."""
    packed = codes.astype(np.int64) << 32 | np.arange(len(codes))
    packed.sort()
    return packed & (2**32 - 1)
