"""The file from which a long fit resumes: NumPy's `.npz`, read with pickles refused.

`header` is JSON, with the settings and digests of the data for each stage of the fit. The other
arrays are the stages' states, named `0.point`, `1.hessian` and so on.
"""

import hashlib
import json
import logging
import os
import time
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from intentio._support.files import write_files
from intentio.errors import InputError

FORMAT_VERSION = 1

State: TypeAlias = dict[str, NDArray[Any]]
Location: TypeAlias = str | os.PathLike[str] | None

_KIND = "intentio.checkpoint"
_PAUSE = 2.0  # seconds between writes, at least
_PAUSE_PER_WRITE = 20  # times as long as the last one took
_CHUNK = 1 << 20

_log = logging.getLogger("intentio")


class Checkpoint:
    """A job made of several fits passes one of these to each, and each is a stage.

    With no path, states are kept only in memory. A job raises its `edition` when a release changes
    what it fits, so that the stages of earlier ones are told apart.

    Attributes:
        state: The latest of the stage begun last. Empty if it has none yet.
    """

    def __init__(self, path: Location = None, edition: int = 0) -> None:
        if not isinstance(path, str | os.PathLike | None):
            raise InputError(f"The checkpoint is the path of a file, not {path!r}.")
        self._path = None if path is None else Path(path)
        self._stages = [] if self._path is None else _read(self._path)
        self._begun, self._due, self._unwritten = 0, 0.0, False
        self._identity: dict[str, Any] = {}
        self.state: State = {}
        self._edition = {"edition": edition} if edition else {}

    def inherited(self, names: Sequence[str]) -> NDArray[np.float64] | None:
        """Pass over the stages of earlier editions, and give the fullest weights that they reached.

        A convex fit ends at the same place from any start, so their data need not be the same.
        """
        reached: dict[str, float] = {}
        for identity, state in self._stages:
            if identity.get("edition", 0) >= self._edition["edition"]:
                break
            features, self._begun = identity.get("features"), self._begun + 1
            if not isinstance(features, list) or not set(features) <= set(names):
                raise self.refusal("other features")
            if len(state.get("steps", ())) and len(features) > len(reached):
                reached = dict(zip(features, state["steps"][-1, 2:], strict=True))
        return np.array([reached.get(name, 0.0) for name in names]) if reached else None

    @classmethod
    def of(cls, given: "Location | Checkpoint") -> "Checkpoint":
        return given if isinstance(given, Checkpoint) else cls(given)

    @contextmanager
    def stage(
        self, settings: Mapping[str, Any], data: Mapping[str, Iterable[Any]]
    ) -> Iterator[None]:
        """Take up the next stage. However the block ends, the last state saved is on disk."""
        self.state = {}
        if self._path is not None:
            digests = {name: _digest(arrays) for name, arrays in data.items()}
            self._identity = json.loads(json.dumps({**settings, **digests, **self._edition}))
            if self._begun < len(self._stages):
                identity, self.state = self._stages[self._begun]
                self._compare(identity)
                _log.info("Resuming from %s", self._path)
            else:  # A place that cannot be written should not wait for the first step.
                self._write(self._path)
                self._due = 0.0
        self._begun += 1
        try:
            yield
        finally:
            if self._path is not None and self._unwritten:
                self._write(self._path)

    def save(self, **state: ArrayLike) -> None:
        self.state = {name: np.array(value) for name, value in state.items()}
        if self._path is not None:
            self._stages[self._begun - 1 : self._begun] = [(self._identity, self.state)]
            self._unwritten = True
            if time.monotonic() >= self._due:
                self._write(self._path)

    def refusal(self, difference: str) -> InputError:
        return InputError(
            f"The checkpoint {self._path} is from a fit with {difference}. Delete it to start "
            "afresh, or name another file."
        )

    def _compare(self, identity: dict[str, Any]) -> None:
        for name, value in self._identity.items():
            if (earlier := identity.get(name)) != value:
                is_brief = len(repr([earlier, value])) < 100  # Two digests are longer.
                raise self.refusal(
                    f"{name} {earlier!r}, not {value!r}" if is_brief else f"other {name}"
                )

    def _write(self, path: Path) -> None:
        began, stages = time.monotonic(), [identity for identity, _ in self._stages]
        header = json.dumps({"kind": _KIND, "format_version": FORMAT_VERSION, "stages": stages})
        arrays: dict[str, Any] = {
            f"{number}.{name}": value
            for number, (_, state) in enumerate(self._stages)
            for name, value in state.items()
        }
        arrays["header"] = np.array(header.encode())
        write_files({path.name: partial(np.savez, **arrays)}, path.parent)
        now, self._unwritten = time.monotonic(), False
        self._due = now + max(_PAUSE, _PAUSE_PER_WRITE * (now - began))


def _read(path: Path) -> list[tuple[dict[str, Any], State]]:
    foreign = f"{path} is not a checkpoint, or is damaged. It was left as it is. Name another file."
    try:
        if not path.exists() or (path.is_file() and not path.stat().st_size):
            return []
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            header = json.loads(arrays["header"].item())
            kind, version = header["kind"], header["format_version"]
            if (kind, version) == (_KIND, FORMAT_VERSION):
                stages = [(dict(identity), State()) for identity in header["stages"]]
                for key in arrays.keys() - {"header"}:
                    number, name = key.split(".")
                    stages[int(number)][1][name] = arrays[key]
                return stages
    except OSError as error:
        raise InputError(f"Cannot read the checkpoint {path}: {error.strerror}.") from None
    except (zipfile.BadZipFile, EOFError, LookupError, TypeError, ValueError):
        raise InputError(foreign) from None
    if kind != _KIND:
        raise InputError(foreign)
    raise InputError(
        f"The checkpoint {path} has format version {version!r}, and this release reads "
        f"{FORMAT_VERSION}. Upgrade intentio."
    )


def _digest(data: Iterable[Any]) -> str:
    """Of arrays, dense or CSR. Floats are rounded, since machines differ in their last bits."""
    digest = hashlib.sha256()
    for given in data:
        parts = (given.indptr, given.indices, given.data) if hasattr(given, "indptr") else (given,)
        for part in map(np.asarray, parts):
            digest.update(repr(part.shape).encode())
            flat, kind = part.ravel(), "<f4" if part.dtype.kind == "f" else "<i8"
            for first in range(0, len(flat), _CHUNK):
                with np.errstate(over="ignore"):
                    digest.update(flat[first : first + _CHUNK].astype(kind).tobytes())
    return digest.hexdigest()
