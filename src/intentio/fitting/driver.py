"""From observations to fitted weights and their covariance."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, TypeVar, cast, get_args

import numpy as np
import pandas as pd
from scipy import linalg

from intentio._support.arrays import Floats, Ints
from intentio.errors import InputError
from intentio.fitting.checkpoints import Checkpoint
from intentio.fitting.objective import Observations, Optimum
from intentio.model import as_floats, as_number, check_choice, cluster_codes

Errors: TypeAlias = Literal["hessian", "outer", "sandwich", "clustered"]
Callback: TypeAlias = Callable[[Floats, float], object]
Target = TypeVar("Target", bound=Observations)
Target_contra = TypeVar("Target_contra", bound=Observations, contravariant=True)


@dataclass(frozen=True)
class Settings:
    """The arguments that every fit takes."""

    initial: Any = None
    l2: float = 0.0
    errors: Errors = "hessian"
    clusters: Any = None
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    callback: Callback | None = None
    extra_l2: Floats | float = 0.0  # may differ by weight

    def __post_init__(self) -> None:
        as_number(self.l2, "l2", "a number of at least 0", lambda x: x >= 0)
        check_choice(self.errors, "kind of standard errors", get_args(Errors))
        if self.callback is not None and not callable(self.callback):
            raise InputError(
                f"The callback is a function of the weights and the loss, not {self.callback!r}."
            )


class Optimizer(Protocol[Target_contra]):
    def identity(self) -> dict[str, Any]:
        """What decides the steps. A fit may resume with more epochs, or other standard errors."""

    def minimise(
        self, target: Target_contra, initial: Floats | None, settings: Settings
    ) -> Optimum:
        """Resumes from the checkpoint's state, and refuses weights that the data do not fix."""


class Estimate(NamedTuple):
    weights: Floats
    covariance: Floats | None
    log_likelihood: float


def maximise(target: Target, optimizer: Optimizer[Target], settings: Settings) -> Estimate:
    clusters = None
    if settings.clusters is not None or settings.errors == "clustered":
        labels = range(target.count) if settings.clusters is None else settings.clusters
        clusters = cluster_codes(labels, target.count, target.wording.unit)
    initial = None if settings.initial is None else _in_order(settings.initial, target)
    l2 = settings.l2 + np.zeros(len(target.names)) + settings.extra_l2
    facts, data = target.fingerprint(l2)
    data["initial weights"] = [] if initial is None else [initial]
    identity = optimizer.identity() | facts | {"l2": float(settings.l2)}
    with settings.checkpoint.stage(identity, data):
        found = optimizer.minimise(target, initial, settings)
    covariance = _covariance(found, target, l2, settings.errors, clusters)
    noise = target.sampling_noise(found.weights)
    if len(noise) and covariance is not None:
        pulls = noise @ cast(Floats, _covariance(found, target, l2, "hessian", None))
        covariance = covariance + pulls.T @ pulls
    return Estimate(found.weights, covariance, found.log_likelihood)


def _in_order(initial: Any, target: Observations) -> Floats:
    names = target.names
    if isinstance(initial, Mapping | pd.Series):
        given = dict(initial.items())
        initial = [given[name] for name in names] if given.keys() == set(names) else ()
    weights = as_floats(initial, "the initial weights")
    if weights.shape != (len(names),) or not np.isfinite(weights).all():
        raise InputError(
            "initial needs a finite number for each weight, in order or by name: the "
            f"{target.describe(np.ones(len(names), bool))}."
        )
    return weights


def _covariance(
    found: Optimum, observations: Observations, l2: Floats, kind: Errors, clusters: Ints | None
) -> Floats | None:
    if found.hessian is None:
        return None
    # In these units, a feature's own unit costs no digits.
    sizes = np.sqrt(np.abs(found.hessian.diagonal()).clip(1e-300))
    units = np.outer(sizes, sizes)
    try:
        inverse = linalg.cho_solve(linalg.cho_factor(found.hessian / units), np.eye(len(units)))
        inverse = (inverse + inverse.T) / 2
    except linalg.LinAlgError:  # Rounding can leave a flat direction a little negative.
        inverse = np.linalg.pinv(found.hessian / units, rcond=0, hermitian=True)
    if kind == "hessian" and clusters is None:
        return np.asarray(inverse / units)
    scores = observations.independent_scores(found.scores, clusters) / sizes
    scores *= 1 if clusters is None else (len(scores) / (len(scores) - 1)) ** 0.5
    if kind != "outer":
        pulls = scores @ inverse
        return np.asarray(pulls.T @ pulls / units)
    outer = scores.T @ scores + np.diag(l2 / sizes**2)
    # Features that are nearly collinear make the Hessian as flat as this, through no fault of data.
    if np.linalg.eigvalsh(outer)[0] < min(1e-10, 0.01 / np.abs(inverse).max()):
        raise InputError(
            f"Too few {observations.wording.observation}s differ for outer-product errors. "
            "Use the Hessian's."
        )
    return np.asarray(np.linalg.inv(outer) / units)
