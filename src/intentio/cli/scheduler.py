"""Reaching a Dask cluster from the command line."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from importlib import import_module

from intentio.errors import InputError, warn

_PATIENCE = 10  # seconds


@contextmanager
def executor_at(address: str) -> Iterator[Executor]:
    try:
        distributed = import_module("distributed")
    except ImportError:
        raise InputError("--scheduler needs Dask. Run `pip install 'intentio[dask]'`.") from None
    try:
        client = distributed.Client(address, timeout=_PATIENCE, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r}: {error}. `dask scheduler` starts one, and "
            "prints its address."
        ) from None
    with client:
        if not client.nthreads():
            warn(f"The scheduler has no workers. Waiting for one: `dask worker {address}`.")
        yield client.get_executor(pure=False)
