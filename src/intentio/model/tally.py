"""The counts of a log that the methods need."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from intentio._support.arrays import Floats, Ints, Mask, owners, sum_by
from intentio.model.blocks import NONE, Block, Blocks
from intentio.model.sums import KeyedSums, Summing


@dataclass(frozen=True, eq=False)
class Tally:
    """Each distinct move of a log, sorted, and where its episodes began and stopped."""

    state: Ints  # (moves,)
    action: Ints
    next_state: Ints
    count: Floats
    sums: Floats  # (moves, signals)
    squares: Floats
    first_states: Floats  # (states,)
    last_states: Floats


@dataclass(frozen=True, eq=False)
class PairCounts:
    """What a log shows whatever the order of its rows. The pairs are sorted."""

    state: Ints  # (pairs,)
    action: Ints
    count: Floats
    stops: Floats  # (states,), rows with no action
    arrivals: Floats  # (states,), rows that name it as their next state

    def endings(self, ends: Mask) -> Floats | None:
        """How many episodes stopped in each of `ends`, unless that depends on the order."""
        # An ending may be recorded twice, as a next state and then as a row of its own.
        if ends[self.state].any() or (self.stops.any() and self.arrivals[ends].any()):
            return None
        return (self.stops + self.arrivals) * ends


@dataclass(frozen=True)
class Tallying:
    """The pass that gives a `Tally`. A move is one integer: its pair, and its next state plus 1."""

    states: int
    actions: int
    pairs: Ints | None = None  # the log's own, in order, if all pairs are too many to number

    @classmethod
    def of(cls, states: int, actions: int, pairs: Callable[[], Ints]) -> "Tallying":
        return cls(states, actions, None if states * actions * (states + 1) < 2**63 else pairs())

    def of_block(self, block: Block) -> list[KeyedSums]:
        firsts, lasts = block.offsets[:-1], block.offsets[1:] - 1
        move = _pair_keys(block, self.actions)
        if self.pairs is not None:
            move = np.searchsorted(self.pairs, move)
        move *= self.states + 1
        move[:-1] += block.state[1:] + 1
        move[lasts[:-1]] -= block.state[firsts[1:]] + 1
        move[lasts[block.action[lasts] == NONE]] = NONE
        width = block.signals.shape[1]
        totals = np.empty((1 + 2 * width, len(move)))
        totals[0], totals[1 : 1 + width] = 1.0, block.signals.T
        np.square(block.signals.T, out=totals[1 + width :])
        edges = (KeyedSums(block.state[at], np.ones((len(at), 1))) for at in (firsts, lasts))
        return [KeyedSums(move, totals.T), *edges]

    def merge(self, first: list[KeyedSums], second: list[KeyedSums]) -> list[KeyedSums]:
        return list(map(KeyedSums.add, first, second))

    def finish(self, sums: list[KeyedSums]) -> Tally:
        (keys, totals), *edges = (x.totals() for x in sums)
        keys, totals = keys[keys != NONE], totals[keys != NONE]
        pair, following = np.divmod(keys, self.states + 1)
        state, action = np.divmod(pair if self.pairs is None else self.pairs[pair], self.actions)
        state, action, following = (c.astype(np.int32) for c in (state, action, following - 1))
        first, last = (sum_by(at, count[:, 0], self.states) for at, count in edges)
        paid, squares = np.hsplit(totals[:, 1:], 2)
        return Tally(state, action, following, totals[:, 0], paid, squares, first, last)


def tally(blocks: Blocks, states: int, actions: int) -> Tally:
    tallying = Tallying.of(states, actions, lambda: count_pairs(blocks, actions, False)[0])
    return tallying.finish(blocks.run(tallying))


def count_pairs(blocks: Blocks, action_count: int, first_only: bool) -> tuple[Ints, Floats]:
    """Each `state * action_count + action`, and its visits, or each episode's first to a state."""
    keys, counts = blocks.run(Summing(partial(_visits, action_count, first_only))).totals()
    return keys, counts[:, 0]


def _visits(action_count: int, first_only: bool, block: Block) -> tuple[Ints, Floats]:
    counted = block.action != NONE
    if first_only:
        visit = owners(block.offsets) * np.int64(2**31 - 1) + block.state
        counted &= ~pd.Index(visit).duplicated()
    return _pair_keys(block, action_count)[counted], np.ones((counted.sum(), 1))


def _pair_keys(block: Block, action_count: int) -> Ints:
    return block.state * np.int64(action_count) + block.action
