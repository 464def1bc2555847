"""A private DuckDB database that Ctrl-C stops, and whose errors are the library's own."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import duckdb
import pandas as pd

from intentio._support.interrupts import interruptibly
from intentio.errors import InputError

Answer = TypeVar("Answer")

MEMORY = "1GB"  # Past it, DuckDB spills to the temporary folder.
IRREGULAR = (duckdb.InvalidInputException, duckdb.NotImplementedException)  # rows of a CSV file
_VECTOR = 2048  # DuckDB hands over rows in multiples of this.
# Left to itself, DuckDB takes the machine's zone and calendar, and types objects from a sample.
_SESSION = f"""
    SET enable_progress_bar = false; SET TimeZone = 'UTC'; SET Calendar = 'gregorian';
    SET pandas_analyze_sample = {2**62}
"""


class Database:
    """DuckDB can go seconds without a look at signals, so each call is waited for from outside."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection, self._busy, self._stopped = connection, threading.Lock(), False

    def execute(self, query: str, values: Any = None) -> None:
        self._call(lambda: self._connection.execute(query, values))

    def rows(self, query: str, values: Any = None) -> list[tuple[Any, ...]]:
        return self._call(lambda: self._connection.execute(query, values).fetchall())

    def frame(self, query: str) -> pd.DataFrame:
        return self._call(lambda: self._connection.execute(query).df())

    def chunks(self, rows: int) -> Iterator[pd.DataFrame]:
        """The result of the last `execute`, about so many rows at a time."""
        vectors = max(rows // _VECTOR, 1)
        while len(chunk := self._call(lambda: self._connection.fetch_df_chunk(vectors))):
            yield chunk

    def register(self, name: str, frame: pd.DataFrame) -> None:
        self._call(lambda: self._connection.register(name, frame))

    def stop(self) -> None:
        """End the running query and refuse any more. Any thread may call this."""
        self._stopped = True
        while not self._busy.acquire(timeout=0.01):
            with suppress(duckdb.Error):
                self._connection.interrupt()
        self._busy.release()

    def _call(self, work: Callable[[], Answer]) -> Answer:
        def alone() -> Answer:
            with self._busy:
                if self._stopped:
                    raise duckdb.InterruptException("Interrupted")
                return work()

        return interruptibly(alone)


@contextmanager
def connect(source: str, threads: int | None = None) -> Iterator[Database]:
    with TemporaryDirectory(prefix="intentio-") as spill:
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "enable_external_file_cache": False,  # It would hold all that was read of a file.
            "memory_limit": MEMORY,
            "temp_directory": spill,
        }
        settings |= {"threads": threads} if threads else {}
        with duckdb.connect(config=settings) as connection, explained(source):
            database = Database(connection)
            try:
                database.execute(_SESSION)
                yield database
            finally:
                database.stop()


@contextmanager
def explained(source: str) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        text = str(error)
        lines = text.split("\n\n")[0].split("Possible")[0].strip().splitlines()
        reason = "; ".join(line[:200] for line in lines[:3]).rstrip(".")
        if "invalid UTF-8" in text:
            reason += ". Save it as UTF-8: the encoding option is only for CSV and TSV"
        if isinstance(error, duckdb.OutOfMemoryException):
            reason += ". If the temporary folder is full, set TMPDIR to a larger one"
        raise InputError(f"Cannot read {source}: {reason}.") from None
