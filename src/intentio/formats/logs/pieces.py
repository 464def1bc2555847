"""Sharing out the files of a log among tasks, each with a database of its own."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import accumulate, groupby, pairwise
from typing import Any, NamedTuple, TypeVar
from uuid import uuid4

from intentio._support.workers import CORES, shares
from intentio.errors import InputError
from intentio.formats.tables.database import Database, connect
from intentio.formats.tables.headers import Header
from intentio.formats.tables.sources import unchanged

Answer = TypeVar("Answer")

FEWEST_ROWS = 2**19  # that are worth a task
PART_ROWS = 2**40  # More than a file has, so that one number gives the file and the row.

_ROW_BYTES = 24  # A guess for text, which only balances the tasks.
_open: dict[Database, str] = {}  # and the job of each, so that Ctrl-C reaches its threads


class Piece(NamedTuple):
    part: int
    rows: tuple[int, int] | None  # None for all


def row_number(piece: Piece) -> int:
    """Of its first row, among those of all the files."""
    return piece.part * PART_ROWS + (piece.rows or (0,))[0]


def place_of(header: Header, row: int) -> str:
    return header.parts[row // PART_ROWS].place(row % PART_ROWS)


def sized_pieces(database: Database, header: Header) -> dict[Piece, int]:
    """In order, with about how many rows each has. Parquet is cut between row groups."""
    found: dict[Piece, int] = {}
    guesses = [(part.stamp or (0,))[0] // _ROW_BYTES + 1 for part in header.parts]
    total = sum(guesses)
    for index, (part, guess) in enumerate(zip(header.parts, guesses, strict=True)):
        # Among many files, none needs to be cut.
        groups = part.row_groups(database) if 64 * guess > total else []
        ranges = pairwise(accumulate(groups, initial=0))
        found |= {Piece(index, x): x[1] - x[0] for x in ranges} or {Piece(index, None): guess}
    return found


def pieces_by_task(database: Database, header: Header) -> list[list[Piece]]:
    pieces, sizes = zip(*sized_pieces(database, header).items(), strict=True)

    def joined(part: int, run: list[Piece]) -> Piece:
        first, last = run[0].rows, run[-1].rows
        return Piece(part, first and last and (first[0], last[1]))

    return [
        [joined(part, list(run)) for part, run in groupby(pieces[share], lambda x: x.part)]
        for share in shares(sizes, FEWEST_ROWS)
    ]


@contextmanager
def over_pieces(
    run: Callable[[Any, Any], Generator[Any]],
    work: Callable[[Database, Sequence[Piece]], Answer],
    database: Database,
    header: Header,
) -> Iterator[Iterator[Answer]]:
    """The answer of each task. `run` maps a function over items, somewhere."""
    if header.parts[0].path is None:  # Only this database knows the data frame.
        yield iter([work(database, [Piece(0, None)])])
        return
    job, tasks = uuid4().hex, pieces_by_task(database, header)
    try:
        with closing(run(partial(_task, job, header, work, len(tasks)), tasks)) as found:
            yield found
    finally:
        for running, owner in _open.copy().items():
            if owner == job:
                running.stop()


def _task(
    job: str,
    header: Header,
    work: Callable[[Database, Sequence[Piece]], Answer],
    tasks: int,
    pieces: Sequence[Piece],
) -> Answer:
    parts = [header.parts[piece.part] for piece in pieces]
    for part in parts:
        if part.path and not part.path.exists():
            raise InputError(
                f"A worker cannot find {part.path}. Put the log where all of them see it."
            )
    with connect(header.name, max(CORES // tasks, 1)) as database, unchanged(parts):
        _open[database] = job
        try:
            return work(database, pieces)
        finally:
            del _open[database]
