"""How often the expert took each pair of a world, and at which step if that matters."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from intentio._support.arrays import Floats, Ints, offsets_of, owners, sum_by
from intentio._support.wording import counted, percent
from intentio.errors import InputError, warn
from intentio.model import (
    MDP,
    NONE,
    Block,
    Demonstrations,
    Episodes,
    Layout,
    Summing,
    TimedPolicy,
    layout_of,
)
from intentio.planning import Run, TimedRun
from intentio.rewards.counts import check_expert

_log = logging.getLogger("intentio")


@dataclass(frozen=True, eq=False)
class Decisions:
    """A cell is a position in the flattened `counts`, which has one row if there is no horizon."""

    horizon: int | None
    counts: Floats  # (steps, pairs)
    log: "LogCells | None"  # None for a policy

    @classmethod
    def of(cls, expert: Any, mdp: MDP, horizon: int | None, source: str) -> "Decisions":
        check_expert(expert)
        if not isinstance(expert, Demonstrations):
            return cls(horizon, _expected_counts(expert, mdp, horizon), None)
        log = LogCells(expert, layout_of(mdp), horizon, source)
        return cls(horizon, log.counts().reshape(horizon or 1, -1), log)

    def scores(self, log_probabilities: Floats) -> "pd.Series[float]":
        """Each episode's sum of them, which follow `counts`."""
        assert self.log is not None
        cells, episodes = np.flatnonzero(self.counts), np.arange(self.log.episodes)
        totals = self.log.totals(cells, log_probabilities.ravel()[cells, None], episodes)
        return pd.Series(totals[:, 0], self.log.index, name="log_likelihood")


class LogCells:
    """Finds the cell of each logged decision."""

    def __init__(
        self, given: Demonstrations, world: Layout, horizon: int | None, source: str
    ) -> None:
        log, self.episodes = Episodes(given), len(given)
        self._log, self._world = log.until_terminal(world), world
        self._given, self._horizon, self._source = given, horizon, source
        self._cells = _Cells(log, world, horizon, source)

    @property
    def index(self) -> "pd.Index[Any]":
        """Of the episodes."""
        index = self._given.attributes.index
        return index.rename(index.name or "episode")

    def sequences(self) -> tuple[Ints, Ints]:
        """Where each episode's decisions begin, and their cells, in order."""
        episode, cell = map(
            np.concatenate, zip(*self._log.run(_InOrder(self._cells.of)), strict=True)
        )
        return offsets_of(episode, self.episodes), cell.astype(np.int32)

    def counts(self) -> Floats:
        log, world, source = self._log, self._world, self._source
        state, action, count = log.visits(first_only=False)
        unknown = world.find(self._cells.states[state], self._cells.actions[action]) < 0
        if unknown.all():
            raise InputError(
                f"No decision in {source} is available in the world. It has the states "
                f"{log.states.describe()} and actions {log.actions.describe()}; the world has "
                f"{world.states.describe()} and {world.actions.describe()}, and the "
                f"terminal states are {world.states.describe(world.terminal) or 'none'}."
            )
        cells, uses = log.run(Summing(self._cells.uses)).totals()
        if unknown.any():
            example = Layout(log.states, log.actions, state, action).name(unknown.argmax())
            warn(
                f"The world does not offer {percent(count[unknown].sum() / count.sum())} of the "
                f"decisions in {source}, such as {example}. They are ignored."
            )
        return sum_by(cells, uses[:, 0], (self._horizon or 1) * len(world))

    def totals(self, cells: Ints, per_cell: Floats, clusters: Ints) -> Floats:
        """Each cluster's sum, over its decisions, of the rows that follow `cells`."""
        summing = Summing(partial(self._cells.by_cluster, cells, per_cell, clusters))
        return self._log.run(summing).totals()[1]


class _Cells:
    def __init__(self, log: Episodes, world: Layout, horizon: int | None, source: str) -> None:
        self._world, self._horizon, self._source = world, horizon, source
        self.states = world.states.match(log.states, source)
        self.actions = world.actions.match(log.actions, source)

    def by_cluster(
        self, cells: Ints, per_cell: Floats, clusters: Ints, block: Block
    ) -> tuple[Ints, Floats]:
        (episode, cell), count = self.of(block), len(block.offsets) - 1
        entries = np.ones(len(cell)), (episode, np.searchsorted(cells, cell))
        uses = sparse.csr_array(entries, (count, len(cells)))
        return clusters[block.first : block.first + count], np.asarray(uses @ per_cell)

    def uses(self, block: Block) -> tuple[Ints, Floats]:
        _log.info("Counting the decisions, from episode %s", f"{block.first + 1:,}")
        cell = self.of(block)[1]
        return cell, np.ones((len(cell), 1))

    def of(self, block: Block) -> tuple[Ints, Ints]:
        """The episode and the cell of each decision that the world offers."""
        row = np.flatnonzero(block.action != NONE)
        episode = owners(block.offsets)[row]
        pair = self._world.find(self.states[block.state[row]], self.actions[block.action[row]])
        step = (row - block.offsets[episode]) * (self._horizon is not None)
        if self._horizon is not None and (step >= self._horizon).any():
            raise InputError(
                f"An episode in {self._source} has {counted(int(step.max()) + 1, 'step')}, "
                f"but the horizon is {self._horizon:,}. Raise it, or leave it out."
            )
        return episode[pair >= 0], (step * len(self._world) + pair)[pair >= 0]


@dataclass(frozen=True)
class _InOrder:
    cells_of: Callable[[Block], tuple[Ints, Ints]]

    def of_block(self, block: Block) -> list[tuple[Ints, Ints]]:
        episode, cell = self.cells_of(block)
        return [(episode + block.first, cell)]

    def merge(self, first: list[Any], second: list[Any]) -> list[Any]:
        return first + second


def _expected_counts(policy: Any, mdp: MDP, horizon: int | None) -> Floats:
    """A policy's discounted uses of each pair, in one episode from the start."""
    if horizon is not None:
        steps = TimedRun.until(mdp, policy, horizon).flows()
        counts = np.array([mdp.discount**step * uses for step, uses in enumerate(steps)])
    elif isinstance(policy, TimedPolicy):
        raise InputError(f"The policy depends on the step, so pass horizon={policy.horizon}.")
    else:
        counts = Run.of(mdp, policy).flow[None]
    if np.isinf(counts).any():
        raise InputError(
            f"At discount 1 the expert's policy can repeat {layout_of(mdp).name(counts.argmax())} "
            "for ever. Use a discount below 1, or a horizon."
        )
    if not counts.any():
        raise InputError("Every episode starts in a terminal state, so the expert never acts.")
    return counts
