"""What a likelihood must offer in order to be maximised."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import pandas as pd

from intentio._support.arrays import Floats, Ints, Mask
from intentio._support.wording import listing

FLATTEST = 1e-9  # the least curvature that counts


class Wording(NamedTuple):
    """The observations in their user's words, for messages."""

    observation: str = "observation"
    unit: str = "observation"  # that a cluster is made of
    level: str = "the same total whatever is chosen"  # what a feature with no effect has
    one_sided: str = "no observation goes the other way"
    weight: str = "feature"  # what there is a weight for


class Observations(ABC):
    """What `maximise` needs, whichever the optimiser.

    Attributes:
        names: Of the weights.
        count: Of the units that clusters are made of.
    """

    names: tuple[Any, ...]
    count: int
    wording = Wording()

    @abstractmethod
    def fingerprint(self, l2: Floats) -> tuple[dict[str, Any], dict[str, list[Any]]]:
        """Settings and arrays that tell these observations from others, for a checkpoint."""

    def independent_scores(self, scores: Floats, clusters: Ints | None) -> Floats:
        """Rows whose outer products add up to the variance of the gradient."""
        return (
            scores if clusters is None else pd.DataFrame(scores).groupby(clusters).sum().to_numpy()
        )

    def sampling_noise(self, weights: Floats) -> Floats:
        """Likewise for the variance that comes from sampling the sums, if any are."""
        return np.empty((0, len(weights)))

    def describe(self, weights: Mask) -> str:
        names = [repr(name) for name, named in zip(self.names, weights, strict=True) if named]
        return f"{self.wording.weight}{'s' * (len(names) > 1)} {listing(names, 12)}"


class Loss(NamedTuple):
    """The negative log-likelihood. The last three are valid only if curvature was asked for."""

    each: Floats
    total: float
    gradient: Floats
    hessian: Floats
    scores: Floats  # each observation's gradient
    magnitude: Floats  # per feature, the root of its summed squares, which sets the rounding error


class Objective(Observations):
    """For `Descent`. Weights at which the loss cannot be bounded raise `DivergenceError`.

    Attributes:
        tolerance: The most error in one observation's loss, once refined.
        has_cheap_curvature: It is rough and gives no scores, so it can be renewed often.
        data: Arrays that tell this objective from others.
    """

    tolerance = 0.0
    has_cheap_curvature = False
    data: tuple[Any, ...]

    @abstractmethod
    def loss(
        self, weights: Floats, shares: Floats | None = None, *, curvature: bool = False
    ) -> Loss:
        """`shares` says how much each observation counts. Those with none may be skipped."""

    def survey(self) -> tuple[Floats, Iterator[Floats]]:
        """Each feature's typical size, and weights to try until the loss is finite at some."""
        return np.ones(len(self.names)), iter([np.zeros(len(self.names))])

    def fingerprint(self, l2: Floats) -> tuple[dict[str, Any], dict[str, list[Any]]]:
        sizes = {"features": self.names, f"{self.wording.unit}s": self.count}
        return sizes | {"tolerance": self.tolerance}, {"data": [*self.data, l2]}

    def refine(self, weights: Floats, shares: Floats | None = None) -> bool:
        """Make the loss accurate at these weights. True if that changed it."""
        return False

    def growth(self) -> dict[str, Any]:
        """Arrays from which `regrow` repeats all that `refine` has changed."""
        return {}

    def regrow(self, growth: Mapping[str, Any]) -> None:
        return


class Penalised:
    """An objective in scaled units, with `l2 / 2` times the squared weights added."""

    def __init__(self, objective: Objective, scales: Floats, l2: float | Floats) -> None:
        self.objective, self.scales = objective, scales
        self.count, self.stiffness = objective.count, l2 / scales**2

    def loss(self, point: Floats, shares: Floats | None = None, curvature: bool = False) -> Loss:
        scales = self.scales
        found = self.objective.loss(point / scales, shares, curvature=curvature)
        pull = self.stiffness * point * (1 if shares is None else shares.mean())
        return Loss(
            found.each,
            found.total + float(pull @ point) / 2,
            found.gradient / scales + pull,
            found.hessian / np.outer(scales, scales) + np.diag(self.stiffness),
            found.scores / scales,
            found.magnitude / scales,
        )

    def refine(self, point: Floats, shares: Floats | None = None) -> bool:
        return self.objective.refine(point / self.scales, shares)


class Derivatives(NamedTuple):
    """Of the penalised loss, in the weights."""

    gradient: Floats
    hessian: Floats
    information: Floats  # the Hessian expected of the logged states, which is never negative
    spread: Floats  # of the advantages in the logged states, however rare their actions are
    scores: Floats


class Solved(Protocol):
    loss: float  # with no penalty


Point = TypeVar("Point", bound=Solved)


class SolvedObjective(Observations, Generic[Point]):
    """For `Newton`: each new point costs a solve, after which its derivatives are cheap.

    Attributes:
        total: How many observations the loss adds up.
    """

    l2: float
    total: float

    @abstractmethod
    def at(self, weights: Floats, near: Point | None = None) -> Point: ...

    def loss(self, weights: Floats, point: Point) -> float:
        return point.loss + self.l2 * float(weights @ weights) / 2

    @abstractmethod
    def gradient(self, weights: Floats, point: Point) -> Floats: ...

    @abstractmethod
    def hessian_times(self, direction: Floats, point: Point) -> Floats: ...

    @abstractmethod
    def derivatives(self, weights: Floats, point: Point, *, exact: bool) -> Derivatives:
        """Unless `exact`, the information stands in for the Hessian, and there are no scores."""

    @abstractmethod
    def resolution(self) -> tuple[int, Floats]:
        """How many terms the spread sums, and for each weight a spread too small to be real."""


class Optimum(NamedTuple):
    weights: Floats
    log_likelihood: float
    hessian: Floats | None  # of the penalised loss, unless the weights are too many
    scores: Floats
