"""`estimate`, for sums over paths that no bound can close."""

import logging
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax, stdtrit

from intentio._support import display
from intentio._support.arrays import Floats, read_only
from intentio.errors import ConvergenceError, InfeasibleError, InputError, warn
from intentio.model import as_count, as_generator
from intentio.paths.search.distribution import MAX_SAMPLED_PATHS, as_path_count
from intentio.paths.search.graphs import Graph, Heuristic, Source
from intentio.paths.search.trellis import MAX_STEPS, Draw, Trellis, draw
from intentio.paths.sums import walks
from intentio.paths.sums.path_sums import soft_minimum, total

_UNEVEN = 1.0  # nats of spread between the repeats, past which their error is itself unsure

_log = logging.getLogger("intentio")


def estimate(
    graph: Graph,
    *,
    heuristic: Heuristic | None = None,
    weights: ArrayLike | None = None,
    seed: int | np.random.Generator | None = 0,
    width: int = 2_000,
    repeats: int = 32,
    max_steps: int = MAX_STEPS,
) -> "PathEstimate":
    """Estimate the soft distance `-log Σ exp(-cost(path))` by sampling, with a standard error.

    It suits graphs whose probability is spread over too many states for `softstar`. They may be
    cyclic or infinite. The estimate of the sum is unbiased, whatever the heuristic.

    Args:
        graph, weights: As in `softstar`.
        heuristic: A guess at the soft cost-to-go of each of a batch of states, which need not be a
            bound. The better it is, the smaller the error. Infinity rules a state out. By
            default the graph's own, as in `softstar`.
        seed: For which states are kept.
        width: The most states that are expanded at each step.
        repeats: Independent estimates, whose spread gives the standard error.
        max_steps: The most moves in a path.

    Raises:
        InfeasibleError: No goal can be reached.
        DivergenceError: Some loops return as much weight as they receive.
        ConvergenceError: No sampled path reached a goal, or some passed `max_steps`.
    """
    source, rng = Source(graph, weights, heuristic), as_generator(seed)
    limits = as_count(width, "width"), as_count(max_steps, "max_steps")
    repeats = as_count(repeats, "number of repeats", 2)
    draws = [draw(source, *limits, rng)]
    while len(draws) < repeats and not draws[0].is_exact:
        _log.info("Sampling paths: repeat %d of %d", len(draws) + 1, repeats)
        draws.append(draw(source, *limits, rng))
    check_arrived(draws, source)
    distances = np.array([one.distance for one in draws])
    distance = soft_minimum(distances) + float(np.log(len(draws)))
    error = 1e-9 + 1e-13 * abs(distance) + (_error(distances) if draws[1:] else 0.0)
    return PathEstimate(distance, error, [one for one in draws if one.waves], source)


def check_arrived(draws: list[Draw], source: Source) -> None:
    if any(one.waves for one in draws):
        return
    if draws[0].is_exact:
        raise InfeasibleError(
            f"No goal can be reached from {source.name(source.start)}. Check is_goal, the moves "
            "and any heuristic."
        )
    raise ConvergenceError(
        f"No sampled path from {source.name(source.start)} reached a goal. Give a heuristic that "
        "leads to one, or raise the width."
    )


def _error(distances: Floats) -> float:
    """Repeats are skewed, and those that miss their rare large values also look too alike.

    So this is the larger of their own error and that of a lognormal with their spread. It is
    widened for their number, so that 1.96 of it make a 95% interval.
    """
    count, arrived = len(distances), distances[distances < np.inf]
    variance = float(np.var(count * softmax(-distances), ddof=1))
    spread = float(np.std(arrived, ddof=1)) if len(arrived) > 1 else np.inf
    if spread > _UNEVEN or variance > np.expm1(_UNEVEN**2):
        warn(
            "The repeats differ too widely for their standard error to be trusted, and the "
            "distance is probably too high. Raise the width, or give a better heuristic."
        )
    variance = max(variance, float(np.expm1(min(spread, 2 * _UNEVEN) ** 2)))
    return float(np.sqrt(variance / count) * stdtrit(count - 1, 0.975) / 1.96)


@dataclass(frozen=True, eq=False)
class PathEstimate:
    """The paths that `estimate` sampled, weighted to stand for them all.

    Attributes:
        distance: The soft distance. `exp(-distance)` is unbiased.
        standard_error: Of the distance, in nats. 1.96 of it on each side make a 95% interval.
    """

    distance: float
    standard_error: float
    _draws: list[Draw] = field(repr=False)
    _source: Source = field(repr=False)

    @cached_property
    def _trellis(self) -> Trellis:
        return Trellis.of(self._draws, self._source)

    @property
    def _shares(self) -> Floats:
        return np.asarray(softmax([-one.distance for one in self._draws]))

    @cached_property
    def _counts(self) -> Floats:
        return self._trellis.sums.counts(self._trellis.starts, self._shares)

    @property
    def expected_cost(self) -> float:
        """The mean cost of a path."""
        return float(self._counts @ self._trellis.costs)

    @cached_property
    def expected_features(self) -> Floats:
        """The mean of each feature's total over a path, for a `FeatureGraph`."""
        if not self._source.has_features:
            raise InputError("This graph gives costs, not features.")
        return read_only(total(self._trellis.table, self._trellis.rows, self._counts))

    def sample(self, n: int, *, seed: int | np.random.Generator | None = 0) -> list[list[Any]]:
        """A list of `n` paths, drawn by their weights from among those that were sampled."""
        trellis, rng = self._trellis, as_generator(seed)
        starts = rng.choice(trellis.starts, as_path_count(n, 0, MAX_SAMPLED_PATHS), p=self._shares)
        return walks.listed(
            trellis.sums, starts, rng, lambda x: self._source.labels(trellis.keys[x])
        )

    def _repr_html_(self) -> str:
        facts = {
            "soft distance": f"{self.distance:.8g}",
            "standard error": f"{self.standard_error:.2g}",
        }
        return display.card("PathEstimate", display.facts(facts))
