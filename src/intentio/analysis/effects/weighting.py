"""Totals per episode from logged steps that are weighted by products of policy ratios.

The weights are normalised at each step, among the episodes still followed, as Kaplan and Meier
would. So an episode that was cut off biases nothing.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from intentio._support.arrays import Floats, Ints, Mask, sum_by
from intentio.analysis.effects.sampling import spread_of
from intentio.model import Block, Episodes, Summing

_LARGEST_LOG = 300.0
_LOST = 0.02  # The most episodes that may still be going when the log runs out.


class Steps(NamedTuple):
    """Those of a block, in order, each of whose episodes is unbroken from its start."""

    episode: Ints
    time: Ints
    ratio: Floats  # of the policy's probability to the logged one
    goes_on: Mask
    amounts: Floats  # (steps, totals)
    noise: Floats  # what stands for those in a variance
    at_start: Floats  # (episodes, totals)
    starts: Mask  # (episodes,), whether each begins in a state of the world
    live: Mask  # (episodes,), and in one that is not terminal


class Weighted(NamedTuple):
    totals: Floats
    half_widths: Floats
    effective_episodes: float
    runs_out: bool  # The log follows no episode of the policy to the end.


def weighted_totals(
    log: Episodes, steps_of: Callable[[Block], Steps], clusters: Ints | None, horizon: int | None
) -> Weighted:
    last, *rows = log.run(Summing(partial(_sums, steps_of))).totals()[1]
    table = np.array(rows)
    table = table[: np.argmin(np.append(table[:, 0], 0) > 0)]
    means = table[:, 1:] / table[:, :1]
    going = np.append(1.0, means[:, 0].cumprod())
    ahead = np.zeros((len(table) + 1, means.shape[1] - 1))  # from each step on, the start first
    for step in reversed(range(len(table))):
        ahead[step] = means[step, 1:] + means[step, 0] * ahead[step + 1]

    influences = partial(_influences, steps_of, table[:, 0], going, ahead)
    runs_out = going[-1] > _LOST and len(table) - 1 != horizon
    effective = float(last[0] ** 2 / last[1]) if last[1] else 0.0
    return Weighted(
        ahead[0], spread_of(log, influences, clusters).half_width(), effective, runs_out
    )


def _sums(steps_of: Callable[[Block], Steps], block: Block) -> tuple[Ints, Floats]:
    """By step, and under -1 for the start and -2 for each episode's last weight."""
    steps = steps_of(block)
    weight, width = _weights(steps), steps.amounts.shape[1]
    last = weight[np.diff(steps.episode, append=-1) != 0]
    rows = weight[:, None] * np.column_stack([np.ones(len(weight)), steps.goes_on, steps.amounts])
    first = [steps.starts.sum(), steps.live.sum(), *steps.at_start[steps.starts].sum(axis=0)]
    return np.r_[-2, -1, steps.time], np.vstack(
        [[last.sum(), last @ last, *np.zeros(width)], first, rows]
    )


def _influences(
    steps_of: Callable[[Block], Steps], weights: Floats, going: Floats, ahead: Floats, block: Block
) -> Floats:
    steps = steps_of(block)
    found = (steps.at_start + steps.live[:, None] * ahead[1] - ahead[0]) / weights[0]
    found *= steps.starts[:, None]
    kept = steps.time + 1 < len(weights)
    at = steps.time[kept] + 1
    surprise = steps.noise[kept] + steps.goes_on[kept, None] * ahead[at + 1] - ahead[at]
    share = _weights(steps)[kept] / weights[at]
    # A heavy episode pulls the mean to itself, so its surprise is taken against the others'.
    share = going[at] * share / (1 - share).clip(0.25)
    sums = [sum_by(steps.episode[kept], share * x, len(found)) for x in surprise.T]
    return np.asarray(found + np.column_stack(sums))


def _weights(steps: Steps) -> Floats:
    first = np.arange(len(steps.time)) - steps.time

    def running(values: Floats) -> Floats:
        totals = values.cumsum()
        return np.asarray(totals - (totals - values)[first])

    logs = running(np.log(np.where(steps.ratio > 0, steps.ratio, 1.0)))
    return np.asarray(
        np.exp(logs.clip(max=_LARGEST_LOG)) * (running(1.0 * (steps.ratio == 0)) == 0)
    )
