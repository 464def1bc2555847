"""Moving rows between tasks, through files.

A task writes a run of rows in the order of the buckets that they are bound for. Another then
gathers one bucket from every run.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from intentio._support.arrays import Ints, offsets_of
from intentio._support.workers import new_file, on_threads
from intentio.formats.logs.rows import CodedRows

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Run(NamedTuple):
    """The file starts with the row where each bucket begins."""

    path: str
    record: np.dtype[Any]
    buckets: int


def write_run(rows: CodedRows, bucket: Ints, buckets: int, folder: Path) -> Run:
    """Within a bucket, the rows keep their order."""
    record = np.dtype([(name, column.dtype) for name, column in rows.items()], align=True)
    records = np.empty(len(bucket), record)
    for name, column in rows.items():
        records[name] = column
    return write_records(records.take(stable_order(bucket)), offsets_of(bucket, buckets), folder)


def write_records(records: NDArray[Any], offsets: Ints, folder: Path) -> Run:
    with new_file(folder) as file:
        file.write(offsets.astype(np.int64).data)
        file.write(records.view(np.uint8).data)
    return Run(file.name, records.dtype, len(offsets) - 1)


def divide(column: str, bounds: Ints, runs: Sequence[Run]) -> None:
    """Give new buckets to runs that are sorted by a column. Doing so twice is harmless."""
    for path, record, buckets in runs:
        keys = np.memmap(path, record, "r", 8 * (buckets + 1))[column]
        with Path(path).open("r+b") as file:
            file.write(np.r_[0, keys.searchsorted(bounds), len(keys)].astype(np.int64).data)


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
