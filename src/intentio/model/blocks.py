"""Episodes in columns, held a block at a time in memory or on disk."""

import mmap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from intentio._support.arrays import Floats, Ints, Mask, offsets_of, owners
from intentio._support.workers import Workers, new_file, on_threads, shares

NONE = -1  # The action where an episode stopped, and the next state where none was recorded.
BLOCK_ROWS = 2**20

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Block:
    """Whole episodes, one row per state that was recorded, with positions for labels."""

    offsets: Ints  # (episodes + 1,)
    state: Ints  # (rows,)
    action: Ints  # (rows,)
    signals: Floats  # (rows, signals)
    others: Floats | None = (
        None  # (rows, columns) that are no signals. Text is coded; NaN is a gap.
    )
    first: int = 0  # in a pass, how many episodes came before

    def take(self, rows: Ints | Mask | slice, offsets: Ints) -> "Block":
        others = None if self.others is None else self.others[rows]
        return Block(offsets, self.state[rows], self.action[rows], self.signals[rows], others)

    @classmethod
    def joined(cls, blocks: Sequence["Block"]) -> "Block":
        lengths = np.concatenate([np.diff(block.offsets) for block in blocks])
        columns = zip(*((b.state, b.action, b.signals) for b in blocks), strict=True)
        state, action, signals = map(np.concatenate, columns)
        others = [block.others for block in blocks if block.others is not None]
        offsets = np.append(0, lengths.cumsum())
        return cls(offsets, state, action, signals, np.concatenate(others) if others else None)


class LogPass(Protocol[Result]):
    """A sum over a log of any length. It goes to the workers, so it pickles, and holds no log."""

    def of_block(self, block: Block) -> Result: ...

    def merge(self, first: Result, second: Result) -> Result:
        """`second` is of the blocks after those of `first`."""


class Shard(NamedTuple):
    """The way to a block."""

    load: Callable[[], Block]
    episodes: int
    rows: int  # at most

    @classmethod
    def written(cls, block: Block, folder: Path) -> "Shard":
        """Without its other columns."""
        codes = [x.astype(np.min_scalar_type(-2 - x.max())) for x in (block.state, block.action)]
        columns = [np.ascontiguousarray(x) for x in (block.signals, block.offsets, *codes)]
        with new_file(folder) as file:
            for column in columns:
                file.write(column.ravel().data)
        load = partial(_mapped, file.name, [(x.dtype.str, x.shape) for x in columns])
        return cls(load, len(block.offsets) - 1, len(block.state))


@dataclass(frozen=True, eq=False)
class Blocks:
    """All of a log's, in order. `workers` own the files, if there are any."""

    shards: Sequence[Shard]
    workers: Workers | None = None

    @classmethod
    def of(cls, blocks: Iterable[Block]) -> "Blocks":
        if isinstance(blocks, Blocks):
            return blocks
        pieces = (piece for block in blocks for piece in _pieces(block))
        return cls([Shard(partial(_held, x), len(x.offsets) - 1, len(x.state)) for x in pieces])

    @property
    def episodes(self) -> int:
        return sum(shard.episodes for shard in self.shards)

    def run(self, log_pass: LogPass[Result]) -> Result:
        numbered = self._numbered()
        tasks = [numbered[share] for share in shares([x.rows for x in self.shards], BLOCK_ROWS)]
        run = self.workers.map if self.workers else on_threads
        with closing(run(partial(_passed_over, log_pass), tasks)) as found:
            return reduce(log_pass.merge, found)

    def cut_short(self, ends: Mask, horizon: int | None) -> "Blocks":
        """Each episode stopped at its first state in `ends`, or at a horizon."""
        shards = [x._replace(load=partial(_cut_short, x.load, ends, horizon)) for x in self.shards]
        return Blocks(shards, self.workers)

    def only(self, episodes: Mask) -> "Blocks":
        shards = [
            Shard(partial(_selected, shard.load, kept), int(kept.sum()), shard.rows)
            for first, shard in self._numbered()
            if (kept := episodes[first : first + shard.episodes]).any()
        ]
        return Blocks(shards, self.workers)

    def _numbered(self) -> list[tuple[int, Shard]]:
        firsts = accumulate((shard.episodes for shard in self.shards), initial=0)
        return list(zip(firsts, self.shards, strict=False))

    def __iter__(self) -> Iterator[Block]:
        return _loaded(self._numbered())

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy holds the rows themselves."""
        return Blocks.of, (list(self),)


def _mapped(path: str, layout: Sequence[tuple[str, tuple[int, ...]]]) -> Block:
    with Path(path).open("rb") as file:
        view = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    columns: list[Any] = []
    for kind, shape in layout:
        columns.append(np.ndarray(shape, kind, view, sum(x.nbytes for x in columns)))
    signals, offsets, state, action = columns
    return Block(offsets, state.astype(np.int32), action.astype(np.int32), signals)


def _held(block: Block) -> Block:
    return block


def _loaded(numbered: Iterable[tuple[int, Shard]]) -> Iterator[Block]:
    return (replace(shard.load(), first=first) for first, shard in numbered)


def _passed_over(log_pass: LogPass[Result], numbered: Iterable[tuple[int, Shard]]) -> Result:
    return reduce(log_pass.merge, map(log_pass.of_block, _loaded(numbered)))


def _cut_short(load: Callable[[], Block], ends: Mask, horizon: int | None) -> Block:
    block = load()
    episode, ended = owners(block.offsets), ends[block.state]
    if horizon is not None:
        ended |= np.arange(len(episode)) - block.offsets[episode] >= horizon
    earlier: Ints = np.cumsum(ended) - ended
    kept: Mask = earlier == earlier[block.offsets[episode]]
    short = block.take(kept, offsets_of(episode[kept], len(block.offsets) - 1))
    return replace(short, action=np.where(ended, NONE, block.action)[kept])


def _selected(load: Callable[[], Block], kept: Mask) -> Block:
    block = load()
    lengths = np.diff(block.offsets)
    return block.take(np.repeat(kept, lengths), np.append(0, lengths[kept].cumsum()))


def _pieces(block: Block) -> Iterator[Block]:
    """A log that was built in memory is one block, however long."""
    rows = np.arange(0, len(block.state), BLOCK_ROWS)
    cuts = np.append(np.searchsorted(block.offsets, rows), len(block.offsets) - 1)
    for first, end in pairwise(np.unique(cuts).tolist()):
        offsets = block.offsets[first : end + 1]
        yield block.take(slice(offsets[0], offsets[-1]), offsets - offsets[0])
