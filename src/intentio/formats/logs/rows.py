"""Coded rows of a log, on their way to becoming blocks of whole episodes."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from intentio._support.arrays import Floats, Ints, Mask
from intentio.errors import InputError
from intentio.formats.tables.database import Database
from intentio.formats.tables.headers import Header
from intentio.formats.tables.ordering import renumbering
from intentio.model import BLOCK_ROWS, NONE, Block

# `episode` is any integer that tells them apart, and `row` says where a row came from. Then there
# are `state`, `action` and `signal0`, ..., and perhaps `step`, `next_state` and `other0`, ...
CodedRows: TypeAlias = dict[str, NDArray[Any]]

CHUNK_ROWS = BLOCK_ROWS // 4
TIES = 'To keep such rows in the order of the file, use ties="file" (--ties file).'

_log = logging.getLogger("intentio")


def chunks(database: Database, name: str) -> Iterator[CodedRows]:
    """The result of the last query, with NaN for NULL."""
    rows = 0
    for chunk in database.chunks(CHUNK_ROWS):
        yield {str(key): column.to_numpy() for key, column in chunk.items()}
        rows += len(chunk)
        _log.info("Reading %s: %s rows", name, f"{rows:,}")


def taken(rows: CodedRows, which: slice | Ints | Mask) -> CodedRows:
    return {name: column[which] for name, column in rows.items()}


def stacked(parts: Sequence[CodedRows]) -> CodedRows:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def whole_episodes(pieces: Iterable[CodedRows]) -> Iterator[CodedRows]:
    """The same rows, cut only between episodes. The last episode comes by itself."""
    held: list[CodedRows] = []
    for chunk in pieces:
        if not len(episode := chunk["episode"]):
            continue
        others = episode[::-1] != episode[-1]
        complete = len(episode) - int(others.argmax()) if others.any() else 0
        if complete or (held and held[-1]["episode"][-1] != episode[0]):
            yield stacked([*held, taken(chunk, slice(complete))])
            held = []
        held.append(taken(chunk, slice(complete, None)))
    if held:
        yield stacked(held)


def last_rows(rows: CodedRows) -> Ints:
    episode = rows["episode"]
    return np.append(np.flatnonzero(episode[1:] != episode[:-1]), len(episode) - 1)


def first_within(found: Mask, last: Ints) -> int | None:
    """`found` says something of each row and the one below, which counts only within an episode."""
    found[last[:-1]] = False
    return int(found.argmax()) if found.any() else None


def first_breaks(rows: CodedRows, last: Ints) -> tuple[int | None, int | None, int | None]:
    """Where a step does not rise, an episode goes on after its end, or a next state strays."""
    step, following = rows.get("step"), rows.get("next_state")
    return (
        None if step is None else first_within(step[1:] <= step[:-1], last),
        first_within(rows["action"][:-1] == NONE, last),
        None
        if following is None
        else first_within((following[:-1] != NONE) & (following[:-1] != rows["state"][1:]), last),
    )


def check_order(
    rows: CodedRows,
    last: Ints,
    header: Header,
    has_steps: bool,
    place: Callable[[int], str],
    episode: Callable[[int], str],
) -> None:
    """For rows that are sorted. `place` names a row, and `episode` the episode that it is in."""
    order = "" if has_steps else " If the rows are not in time order, name a step column."
    reused = renumbering("episode") * (len(header.parts) > 1)
    faults = (
        "the same step twice: in {0} and {1}. " + (reused or TIES),
        "no action in {0}, which marks its end, but goes on in {1}." + order,
        "a next state in {0} that is not the state in {1}, its next step. If steps are "
        "missing, give the rest another episode." + order,
    )
    for number, (message, at) in enumerate(zip(faults, first_breaks(rows, last), strict=True)):
        if at is not None:
            both = rows["row"][at : at + 2].tolist()
            places = map(place, both if number else sorted(both))
            raise InputError(f"Episode {episode(both[0])!r} has {message.format(*places)}".rstrip())


def as_block(rows: CodedRows, last: Ints, signal_count: int, other_count: int = 0) -> Block:
    state, action = rows["state"], rows["action"]

    def side_by_side(kind: str, count: int) -> Floats:
        columns = np.empty((len(state), count))
        for n in range(count):
            columns[:, n] = rows[f"{kind}{n}"]
        return columns

    signals, others = side_by_side("signal", signal_count), side_by_side("other", other_count)
    signals[last[action[last] == NONE]] = 0.0
    if (following := rows.get("next_state")) is None:
        return Block(np.append(0, last + 1), state, action, signals, others)
    # A last `next_state` becomes the row where the episode stopped.
    stops = (action[last] != NONE) & (following[last] != NONE)
    at = last[stops] + 1
    return Block(
        offsets=np.append(0, last + 1 + np.cumsum(stops)),
        state=np.insert(state, at, following[at - 1]),
        action=np.insert(action, at, NONE),
        signals=np.insert(signals, at, 0.0, axis=0),
        others=np.insert(others, at, others[at - 1], axis=0),
    )
