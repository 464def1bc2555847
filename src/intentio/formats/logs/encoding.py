"""A long raw table, made into states by a fitted encoder, in tasks.

The rows are dealt to buckets by episode, and each bucket is read as a raw table of its own.
"""

import glob
import re
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
import pandas as pd

from intentio._support.arrays import Ints
from intentio._support.wording import listing
from intentio._support.workers import Workers, shares
from intentio.errors import InputError, holding_warnings, warn
from intentio.formats.logs import exchange
from intentio.formats.logs.encoder import as_labels_of
from intentio.formats.logs.panels import plainly
from intentio.formats.logs.pieces import Piece, over_pieces, place_of, row_number
from intentio.formats.logs.raw import RawColumns, check_censored, read_raw
from intentio.formats.logs.rows import as_block, last_rows
from intentio.formats.tables.columns import Table
from intentio.formats.tables.database import Database, connect
from intentio.formats.tables.headers import Header
from intentio.model import (
    NONE,
    Block,
    Blocks,
    Demonstrations,
    Description,
    Episodes,
    Labels,
    Shard,
    described,
    log_of_blocks,
)
from intentio.states.panel import Coded

_MOST_CELLS = 2**24  # in a bucket


class _Encoded(NamedTuple):
    rows: exchange.Sorted
    first_rows: Ints  # of its episodes
    states: list[str]  # by their codes in this bucket
    actions: list[str]
    signals: tuple[str, ...]
    outcomes: list[str]
    about: Description
    warnings: list[str]


def read_encoded(
    database: Database, header: Header, asked: RawColumns, rows: int, executor: Executor
) -> Demonstrations:
    """`rows` is about how many there are."""
    workers = Workers(executor)
    size = min(exchange.bucket_rows(rows), _MOST_CELLS // len(header.others([])))
    job = _Job(header, replace(asked, is_part=True), size, -(-rows // size), workers.folder)
    with over_pieces(workers.map, job.deal, database, header) as dealt:
        files = list(chain(*dealt))
    tasks = [range(job.buckets)[x] for x in shares([size] * job.buckets, size)]
    found = dict(chain(*workers.map(partial(job.encode, files), tasks)))
    for file in files:
        Path(file).unlink()
    parts = list(found.values())
    if not parts:
        raise InputError(f"There are no rows below the header of {header.name}.")
    check_censored(asked, _united(part.outcomes for part in parts))
    about, signals = _description(parts), _agreed_signals(parts)
    for message in {re.sub(r"[\d,]+", "", x): x for p in parts[::-1] for x in p.warnings}.values():
        warn(f"In one of {len(parts):,} parts of the log: {message}")

    endings = list(map(str, about.endings))
    states = [x for x in _united(part.states for part in parts) if x not in endings] + endings
    actions = _united(part.actions for part in parts)
    codes = {
        "state": _positions({n: part.states for n, part in found.items()}, states),
        "action": _positions({n: part.actions for n, part in found.items()}, actions),
    }
    runs = exchange.by_first_row([part.rows for part in parts], workers)
    shards = list(chain(*workers.map(partial(job.store, runs, codes, len(signals)), tasks)))
    exchange.remove(runs)
    labels = _as_labels(states, "state"), _as_labels(actions, "action")
    return described(log_of_blocks(Blocks(shards, workers), *labels, signals), about)


@dataclass(frozen=True)
class _Job:
    header: Header
    asked: RawColumns
    size: int
    buckets: int
    folder: Path

    def deal(self, database: Database, pieces: Sequence[Piece]) -> list[str]:
        """A file for each piece, in the order of the buckets, so that one can be read alone."""
        files = []
        for piece in pieces:
            header, file = self.header.only(*piece), str(self.folder / uuid4().hex)
            episode = ", ".join(map(header.column, self.asked.clock.episode))
            cells, (filler, values) = (
                ", ".join(map(header.column, header.others([]))),
                header.filler(),
            )
            query = f"""
                COPY (
                    SELECT hash({episode}) % {self.buckets} AS bucket, row, part, {cells} FROM (
                        SELECT row_number() OVER () - 1 + {row_number(piece)} AS row, *
                        FROM ({header.select(0)})
                    ) WHERE NOT {filler} ORDER BY bucket
                ) TO $file (FORMAT parquet, ROW_GROUP_SIZE 16384)
            """
            header.parts[0].load(database, query, values | {"file": file})
            files.append(file)
        return files

    def encode(self, files: list[str], buckets: range) -> list[tuple[int, _Encoded]]:
        found = []
        for bucket in buckets:
            with connect(self.header.name, threads=1) as database:
                if len((table := _Bucket(database, self.header, files, bucket)).rows):
                    found.append((bucket, self._encoded(table, bucket)))
        return found

    def _encoded(self, table: "_Bucket", bucket: int) -> _Encoded:
        with holding_warnings() as warnings:
            log = Episodes(read_raw(table, self.asked))
        block = Block.joined(log.run(_Whole()))
        episode = table.label(self.asked.clock.episode)
        query = f"SELECT min(rowid) AS first FROM cells GROUP BY {episode} ORDER BY first"
        firsts = table.rows[table.database.frame(query)["first"].to_numpy()]
        rows = {
            "episode": firsts.repeat(np.diff(block.offsets)),
            "bucket": np.full(len(block.state), bucket, np.int32),
            "state": block.state.astype(np.int32),
            "action": block.action.astype(np.int32),
            **{f"signal{n}": column for n, column in enumerate(block.signals.T)},
        }
        outcome = self.asked.outcome
        return _Encoded(
            exchange.write_sorted(exchange.as_records(rows), self.size, self.buckets, self.folder),
            firsts,
            list(map(str, log.states.as_tuple)),
            list(map(str, log.actions.as_tuple)),
            log.log.signal_names,
            sorted(map(plainly, table.texts(table.column(outcome)))) if outcome else [],
            log.about,
            warnings,
        )

    def store(
        self,
        runs: Sequence[exchange.Run],
        codes: dict[str, tuple[Ints, Ints]],
        signals: int,
        buckets: range,
    ) -> list[Shard]:
        shards = []
        for rows in exchange.merged(runs, buckets):
            for name, (starts, positions) in codes.items():
                rows[name] = positions[starts[rows["bucket"]] + rows[name]]
            shards.append(Shard.written(as_block(rows, last_rows(rows), signals), self.folder))
        return shards


class _Bucket(Table):
    """Its faults name the rows of the user's own files."""

    def __init__(self, database: Database, header: Header, files: list[str], bucket: int) -> None:
        Header.__init__(self, header.name, header.parts, header.required)
        self.database = database
        database.execute(
            f"""
            CREATE TABLE cells AS SELECT * EXCLUDE (bucket, row), row AS origin
            FROM read_parquet(?, hive_partitioning = false) WHERE bucket = {bucket} ORDER BY row
            """,
            [list(map(glob.escape, files))],
        )
        self.rows: Ints = self.fetch("origin")

    def place(self, row: int) -> str:
        return place_of(self, int(self.rows[row]))


class _Whole:
    def of_block(self, block: Block) -> list[Block]:
        return [block]

    def merge(self, first: list[Block], second: list[Block]) -> list[Block]:
        return first + second


def _united(lists: Iterable[Sequence[Any]]) -> list[Any]:
    """In the order of the longest, which has all but the rarest."""
    return list(dict.fromkeys(chain(*sorted(lists, key=len, reverse=True))))


def _positions(own: dict[int, list[str]], labels: list[str]) -> tuple[Ints, Ints]:
    """Where each bucket's codes begin, and the position of each. Just before them is `NONE`."""
    index, starts = pd.Index(labels, dtype=object), np.zeros(max(own) + 1, np.int64)
    found = [np.append(NONE, index.get_indexer(pd.Index(x, dtype=object))) for x in own.values()]
    starts[list(own)] = np.cumsum([1, *map(len, found[:-1])])
    return starts, np.concatenate(found).astype(np.int32)


def _as_labels(texts: list[str], kind: str) -> Labels:
    return as_labels_of(Coded(np.zeros(0, np.int32), texts), kind)


def _agreed_signals(parts: Sequence[_Encoded]) -> tuple[str, ...]:
    each = [set(part.signals) for part in parts]
    if odd := sorted(set.union(*each) - set.intersection(*each)):
        reasons = (x for part in parts for x in part.warnings if repr(odd[0]) in x)
        raise InputError(
            f"{listing(map(repr, odd))} reads as a signal in only some parts of the log. Name the "
            f"signals. {next(reasons, '')}".rstrip()
        )
    return parts[0].signals


def _description(parts: Sequence[_Encoded]) -> Description:
    order = np.argsort(np.concatenate([part.first_rows for part in parts]))
    frames = [part.about.attributes for part in parts if part.about.attributes is not None]
    drawn = [
        np.zeros(len(x.first_rows), bool) if x.about.imputed is None else x.about.imputed
        for x in parts
    ]
    imputed = np.concatenate(drawn)[order]
    return replace(
        parts[0].about,
        others=(),
        finer=(),
        attributes=pd.concat(frames, join="inner").iloc[order],
        endings=tuple(_united(part.about.endings for part in parts)),
        imputed=imputed if imputed.any() else None,
    )
