"""Other rewards that the log could as well have given, for plans that have no useful derivative.

A hard plan jumps as its reward moves. So the reward is moved both ways along a few directions of
its sampling error, and the plans are made again.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from intentio._support.arrays import Floats, Ints
from intentio.analysis.effects.grouped_passes import Units
from intentio.analysis.effects.locating import Locator
from intentio.analysis.effects.logged import LoggedSteps
from intentio.analysis.effects.sampling import LEVEL
from intentio.methods.protocol import Inference
from intentio.model import Block, Reward, RewardData, Summing
from intentio.rewards import ClosedForm
from intentio.rewards.forms.selection import DRAWS

_REACH = 1.96  # standard errors


class Probes(NamedTuple):
    pairs: list[tuple[Inference, Inference]]
    scale: float  # from the root of the summed squares of their shifts, to a 95% half-width


def probes_of(found: Inference, steps: LoggedSteps, rng: np.random.Generator) -> Probes:
    """There are none for a method that takes the expert to be optimal."""
    at_random = float(stdtrit(DRAWS, (1 + LEVEL) / 2)) / _REACH / DRAWS**0.5
    if found.probe is not None:
        errors = _count_errors(steps, rng)[:-1].T
        return Probes([found.probe(draw, x) for draw, x in enumerate(errors)], at_random)
    covariance, reward_at = getattr(found.fit, "covariance", None), found.reward_at
    if found.fit is not None and covariance is not None and reward_at is not None:
        sizes, axes = np.linalg.eigh(covariance)
        shifts, few = _REACH * axes * np.sqrt(sizes.clip(0)), len(sizes) <= DRAWS
        shifts = shifts if few else shifts @ rng.normal(size=(len(sizes), DRAWS))
        rewards = [
            [reward_at(found.fit.weights + x) for x in (shift, -shift)] for shift in shifts.T
        ]
        return _paired(found, rewards, 1.0 if few else at_random)
    recipe = RewardData.of(found.reward).recompute
    if not isinstance(recipe, ClosedForm) or recipe.model == "opt":
        return Probes([], 1.0)
    layout, logged = steps.world.layout, recipe.behaviour
    shifts = _count_errors(steps, rng)[layout.match(logged.pairs, "the log")]

    def shifted(logs: Floats) -> Reward:
        counts = replace(logged, weight=logged.weight * np.exp(logs))
        return replace(recipe, behaviour=counts)(layout).reward()

    return _paired(found, [[shifted(x), shifted(-x)] for x in shifts.T], at_random)


def _paired(found: Inference, rewards: list[list[Reward]], scale: float) -> Probes:
    return Probes([(replace(found, reward=a), replace(found, reward=b)) for a, b in rewards], scale)


def _count_errors(steps: LoggedSteps, rng: np.random.Generator) -> Floats:
    """In the logarithm of each pair's count. The last row is for pairs that the world lacks."""
    errors = np.zeros((len(steps.world.layout) + 1, DRAWS))
    errors[steps.groups.pair] = _REACH * _reweighted(steps, rng)
    return errors


def _reweighted(steps: LoggedSteps, rng: np.random.Generator) -> Floats:
    """The relative change in each pair's count, if each episode's weight gets a normal error."""
    rows = partial(_errors, steps.locate, steps.units, rng.normal(size=(steps.units.count, DRAWS)))
    return np.asarray(steps.log.run(Summing(rows)).totals()[1] / steps.groups.size[:, None])


def _errors(locate: Locator, units: Units, errors: Floats, block: Block) -> tuple[Ints, Floats]:
    found = locate(block)
    return found.pair, errors[units.of(block)][found.episode]
