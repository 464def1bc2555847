"""Where the tasks over one long log run, and the temporary folder that they share.

Rows pass between tasks as files in that folder, so the caller holds none, and a worker's death
loses only the task that it was running.
"""

import mmap
import os
import pickle
import shutil
import tempfile
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from uuid import uuid4

import numpy as np

from intentio._support.arrays import Ints
from intentio._support.tasks import answers
from intentio.errors import InputError, warn

Item = TypeVar("Item")
Answer = TypeVar("Answer")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_MOST_THREADS = 8  # Each holds its own rows, so memory grows with them.
_TASK_ROWS = 2**23
_FEWEST_TASKS, _MOST_TASKS = 16, 256  # Each sends back a summary as large as the world.


def shares(rows: Sequence[int], fewest: int) -> list[slice]:
    """Runs of items with so many rows, one for each task. No answer depends on the workers."""
    ends: Ints = np.cumsum(rows)
    total = max(int(ends[-1]), 1)
    tasks = min(np.clip(total // _TASK_ROWS, _FEWEST_TASKS, _MOST_TASKS), -(-total // fewest))
    task = (ends - np.asarray(rows) / 2) * tasks // total
    firsts = np.flatnonzero(np.diff(task, prepend=-1)).tolist()
    return list(map(slice, firsts, [*firsts[1:], len(rows)]))


def on_threads(work: Callable[[Item], Answer], items: Sequence[Item]) -> Generator[Answer]:
    threads = min(CORES, _MOST_THREADS, len(items))
    pool = ThreadPoolExecutor(threads, "intentio") if threads > 1 else None
    try:
        yield from answers(pool, (partial(work, x) for x in items), repeat(1.0), 4 * threads)
    finally:
        if pool:
            pool.shutdown(wait=False)


class Workers:
    """An executor's, or else this machine's threads. The folder goes when this object does."""

    def __init__(self, executor: Executor | None) -> None:
        with _writing(tempfile.gettempdir()):
            self.folder = Path(tempfile.mkdtemp(prefix="intentio-"))
        weakref.finalize(self, _remove, self.folder, os.getpid())
        self._executor, self._process = executor, os.getpid()

    def map(self, work: Callable[[Item], Answer], items: Sequence[Item]) -> Generator[Answer]:
        """In order. `work` and its answers must pickle. They go by way of the folder."""
        if not self._are_ready():
            yield from on_threads(work, items)
            return
        stored = _stored(work, self.folder)
        jobs = (partial(_run_stored, stored, item) for item in items)
        with closing(answers(self._executor, jobs, repeat(1.0))) as found:
            for path in found:
                yield _restored(path)
                _discard(path)
        _discard(stored)

    def _are_ready(self) -> bool:
        """A log outlives its executor, and a forked process has only a dead copy of one."""
        if self._executor is None or self._process != os.getpid():
            return False
        try:
            (shared,) = answers(self._executor, [partial(os.access, self.folder, os.W_OK)])
        except Exception:  # Each kind of executor has its own way to say that it has closed.
            self._executor = None
            return False
        if not shared:
            self._executor = None
            warn(
                f"The workers cannot write to {self.folder}, so this process reads the episodes by "
                "itself. Set TMPDIR to a folder that they all see at the same path."
            )
        return shared


@contextmanager
def new_file(folder: Path) -> Iterator[BinaryIO]:
    """Its name is its own, so a task can safely be run twice."""
    with _writing(folder), (folder / uuid4().hex).open("xb") as file:
        yield file


@contextmanager
def _writing(folder: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot keep the log's rows in {folder}: {error.strerror}. Set TMPDIR to a folder "
            "with room for them, which any workers see at the same path."
        ) from None


def _run_stored(work: Path, item: Any) -> Path:
    return _stored(_restored(work)(item), work.parent)


def _stored(value: Any, folder: Path) -> Path:
    """Its arrays lie apart, to be mapped and not copied. At the end is where all the parts are."""
    buffers: list[pickle.PickleBuffer] = []
    parts = [memoryview(pickle.dumps(value, 5, buffer_callback=buffers.append))]
    parts += [buffer.raw() for buffer in buffers]
    with new_file(folder) as file:
        places = []
        for part in parts:
            places.append((file.seek(-file.tell() % 64, os.SEEK_CUR), len(part)))
            file.write(part)
        file.write(np.append(places, len(places)).astype(np.int64).data)
    return Path(file.name)


def _restored(path: Path) -> Any:
    with path.open("rb") as file:
        view = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    count = view[-8:].cast("q")[0]
    places = np.frombuffer(view[-8 - 16 * count : -8], np.int64).reshape(count, 2).tolist()
    first, *buffers = (view[start : start + size] for start, size in places)
    return pickle.loads(first, buffers=buffers)


def _discard(path: Path) -> None:
    with suppress(OSError):  # Windows keeps a file that is mapped.
        path.unlink()


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
