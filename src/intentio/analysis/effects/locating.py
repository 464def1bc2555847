"""Finding each logged step among a world's pairs or moves."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from intentio._support.arrays import Ints, owners
from intentio._support.hashed_sums import HashedSums
from intentio.model import NONE, Block, Episodes, Problem

_FEW_STEPS = 200_000  # that are not worth compiling a search for


class Located(NamedTuple):
    """The steps of a block that the world has."""

    row: Ints
    episode: Ints
    pair: Ints
    move: Ints


class Locator:
    """A move is a place in the world's matrix if `by_move`, and otherwise just a pair."""

    def __init__(self, log: Episodes, world: Problem, by_move: bool, first_visits: bool) -> None:
        layout, matrix = world.layout, world.matrix
        self._states = layout.states.match(log.states, "the log")
        self._by_move, self._first_visits, self._actions = by_move, first_visits, len(log.actions)
        self.pair_of = owners(matrix.indptr) if by_move else np.arange(len(layout), dtype=np.int32)
        logged = _inverse(self._states, len(layout.states))
        taken = _inverse(layout.actions.match(log.actions, "the log"), len(layout.actions))
        state, action = logged[layout.state[self.pair_of]], taken[layout.action[self.pair_of]]
        after = logged[matrix.indices] if by_move else state
        known = np.flatnonzero((state >= 0) & (action >= 0) & (after >= 0))
        keys = self._keys(state[known], action[known], after[known])
        self._find: Callable[[Ints], Ints]
        if log.log.steps > _FEW_STEPS:
            self._find = HashedSums(keys, known[:, None].astype(np.float64), len(keys)).find
        else:
            self._find = partial(_looked_up, pd.Index(keys), np.append(known, -1))

    def __call__(self, block: Block) -> Located:
        move = self.moves(block)
        row = np.flatnonzero(move >= 0)
        return Located(row, owners(block.offsets)[row], self.pair_of[move[row]], move[row])

    def moves(self, block: Block) -> Ints:
        """Each row's, or -1."""
        keys = self._keys(block.state, block.action, np.roll(block.state, -1))
        last = block.offsets[1:] - 1
        keys[last if self._by_move else last[block.action[last] == NONE]] = -1
        if self._first_visits:
            visit = owners(block.offsets) * np.int64(2**31 - 1) + block.state
            keys[pd.Index(visit).duplicated()] = -1
        return self._find(keys)

    def starts(self, block: Block) -> Ints:
        """The world's state where each episode begins, or -1."""
        return self._states[block.state[block.offsets[:-1]]]

    def _keys(self, state: Ints, action: Ints, after: Ints) -> Ints:
        """Past 2⁶³ they wrap round, and are then as distinct as a 64-bit hash."""
        keys = state * np.int64(self._actions)
        keys += action
        if self._by_move:
            keys *= len(self._states)
            keys += after
        return keys


def _looked_up(index: "pd.Index[int]", moves: Ints, keys: Ints) -> Ints:
    return moves[index.get_indexer(pd.Index(keys))]


def _inverse(positions: Ints, count: int) -> Ints:
    inverse = np.full(count + 1, -1, np.int32)
    inverse[positions] = np.arange(len(positions))
    return inverse[:-1]
