"""Minimising a loss whose Hessian is dear, in units where each feature's typical size is 1."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from intentio._support.arrays import Floats
from intentio.errors import ConvergenceError, DivergenceError, InputError
from intentio.fitting.driver import Settings
from intentio.fitting.identification import check_curvature, stopped_short
from intentio.fitting.objective import FLATTEST, Loss, Objective, Optimum, Penalised
from intentio.fitting.progress import Progress
from intentio.fitting.starting import find_start
from intentio.model import as_count, as_number

_MOST_STEPS = 1_000
_FIRST_REFRESH = 30  # steps, after which the curvature at the start is a poor guide
_MANY_WEIGHTS = 100
_CLOSE, _NEAR = 1e-4, 1e-2  # standard errors from the optimum, by an exact and a rough Hessian


class Descent:
    """Quasi-Newton steps, or else Adagrad's."""

    def __init__(self, stochastic: "Adagrad | None" = None) -> None:
        if not isinstance(stochastic, Adagrad | None):
            raise InputError(f"The optimizer is None or paths.Adagrad(), not {stochastic!r}.")
        self._stochastic = stochastic

    def identity(self) -> dict[str, Any]:
        own = self._stochastic
        return {
            "method": "quasi-Newton" if own is None else "Adagrad",
            "rate, momentum, batch size and seed": own
            and [float(x or 0) for x in (own.rate, own.momentum, own.batch_size, own.seed)],
        }

    def minimise(self, objective: Objective, initial: Floats | None, settings: Settings) -> Optimum:
        scales, candidates = objective.survey()
        target = Penalised(objective, scales, settings.l2 + settings.extra_l2)
        progress = Progress(target, settings)
        if progress.saved:
            point = progress.saved["point"]
        else:
            start, loss = find_start(objective, initial, candidates)
            progress.keep(point := start * scales, loss)
        if self._stochastic is None:
            point, loss = _quasi_newton(target, point, progress)
        else:
            point, loss = _adagrad(self._stochastic, target, point, progress)
        if not settings.l2:
            check_curvature(target, point, loss)
        hessian = loss.hessian * np.outer(scales, scales)
        return Optimum(point / scales, -float(loss.each.sum()), hessian, loss.scores * scales)


def _step(gradient: Floats, hessian: Floats, radius: float) -> tuple[Floats, float]:
    """The best step within the radius, and how many standard errors away the optimum looks."""
    if len(gradient) > _MANY_WEIGHTS:
        with suppress(linalg.LinAlgError):
            return _factored_step(gradient, hessian, radius)
    values, vectors = np.linalg.eigh(hessian)
    values, slope = np.maximum(np.abs(values), FLATTEST), gradient @ vectors
    low, damping = 0.0, 0.0
    if np.linalg.norm(slope / values) > radius:
        damping = float(np.linalg.norm(slope)) / radius
        for _ in range(60):
            middle = (low + damping) / 2
            if np.linalg.norm(slope / (values + middle)) > radius:
                low = middle
            else:
                damping = middle
    return -vectors @ (slope / (values + damping)), float(np.sqrt(slope @ (slope / values)))


def _factored_step(gradient: Floats, hessian: Floats, radius: float) -> tuple[Floats, float]:
    """As `_step`, to within a tenth of the radius, and far sooner (Moré and Sorensen)."""
    damping, distance = FLATTEST, None
    while True:
        lower = linalg.cholesky(hessian + damping * np.eye(len(hessian)), lower=True)
        step = -linalg.cho_solve((lower, True), gradient, check_finite=False)
        distance = float(np.sqrt(-step @ gradient)) if distance is None else distance
        if not (length := float(np.linalg.norm(step))) > 1.1 * radius:
            return step, distance
        slope = linalg.solve_triangular(lower, step, lower=True, check_finite=False)
        damping += length**2 / float(slope @ slope) * (length / radius - 1)


def _quasi_newton(target: Penalised, point: Floats, progress: Progress) -> tuple[Floats, Loss]:
    """BFGS in a trust region, from the exact Hessian. Convergence is confirmed with it too."""

    def state(tried: int) -> dict[str, Any]:
        return {"hessian": hessian, "radius": radius, "counts": [tried, age, patience]}

    if "hessian" in (saved := progress.saved):
        here, has_curvature = target.loss(point), False
        hessian, radius = saved["hessian"], float(saved["radius"])
        first, age, patience = saved["counts"].tolist()
    else:
        here, has_curvature = target.loss(point, curvature=True), True
        hessian, radius = here.hessian, max(1.0, float(np.linalg.norm(point)) / 2)
        first, age, patience = 0, 0, _FIRST_REFRESH
        progress.keep(point, here, **state(0))
    is_rough = target.objective.has_cheap_curvature
    close = _NEAR if is_rough else _CLOSE
    obstacle, distance = None, _step(here.gradient, hessian, np.inf)[1]
    for tried in range(first + 1, _MOST_STEPS + 1):
        step, distance = _step(here.gradient, hessian, radius)
        if distance < close and not age:
            return point, here if has_curvature else target.loss(point, curvature=True)
        is_stale = is_rough and age > 1 and distance**2 > len(point)
        if distance < close or is_stale or age > min(2 * len(point) + 12, patience):
            here, has_curvature = target.loss(point, curvature=True), True
            hessian, age, patience = here.hessian, 0, min(8 * patience, _MOST_STEPS)
            progress.keep(point, here, **state(tried))
            continue
        length = float(np.linalg.norm(step))
        if length < 1e-11 * (1 + np.linalg.norm(point)):
            break
        try:
            there = target.loss(point + step)
            turn, expected = there.gradient - here.gradient, hessian @ step
            hoped = -(here.gradient + expected / 2) @ step
            gained = here.total - there.total
            if abs(hoped) < 1e-9 * (1 + abs(here.total)):  # Rounding would swamp the difference.
                gained = -float((here.gradient + turn / 2) @ step)
            if gained > 0 and target.refine(point + step):
                there = target.loss(point + step)
        except (DivergenceError, ConvergenceError) as error:
            radius, obstacle = length / 3, error
            if target.refine(point):
                here, age = target.loss(point), age + 1
            continue
        if min(turn @ step, expected @ step) > FLATTEST * length**2 / 1e3:
            hessian = hessian + np.outer(turn, turn) / (turn @ step)
            hessian -= np.outer(expected, expected) / (expected @ step)
        age += 1
        if gained < hoped / 10:
            radius = length / 3
        elif gained > hoped / 2:
            radius = max(radius, 2 * length)
        if gained > 0:
            point, here = point + step, there
            progress.stepped(point, here, **state(tried))
    raise stopped_short(distance, obstacle)


@dataclass(frozen=True, kw_only=True)
class Adagrad:
    """Stochastic gradient descent with Adagrad's rates and Nesterov momentum.

    Each epoch gives the mean of its iterates. Fitting stops when that is close enough to the best
    weights, and it is an error if the epochs run out first.

    Attributes:
        rate: The first step, as a change in the cost of a move with typical features.
        momentum: From 0, for none, to below 1.
        batch_size: Paths per step. By default a twentieth of them.
        epochs: The most passes over the paths.
        tolerance: How close is enough, in standard errors.
        seed: For the order of the paths.
    """

    rate: float = 0.2
    momentum: float = 0.8
    batch_size: int | None = None
    epochs: int = 500
    tolerance: float = 0.1
    seed: int = 0

    def __post_init__(self) -> None:
        as_number(self.rate, "rate", "a positive number", lambda x: x > 0)
        as_number(self.momentum, "momentum", "at least 0 and below 1", lambda x: 0 <= x < 1)
        as_number(self.tolerance, "tolerance", "a positive number", lambda x: x > 0)
        as_count(self.epochs, "number of epochs")
        as_count(1 if self.batch_size is None else self.batch_size, "batch_size")
        as_count(self.seed, "seed", 0)


def _adagrad(
    settings: Adagrad, target: Penalised, point: Floats, progress: Progress
) -> tuple[Floats, Loss]:
    rng = np.random.default_rng(settings.seed)
    batches = -(-target.count // (settings.batch_size or -(-target.count // 20)))
    velocity, squares = np.zeros(len(point)), np.full(len(point), 1e-12)
    safe, distance = point, np.inf  # All the sums converge at `safe`.
    hessian, done, here = np.eye(len(point)), 0, None
    if "hessian" in (saved := progress.saved):
        hessian, done, here = saved["hessian"], int(saved["epochs"]), target.loss(safe)
        point, velocity, squares = saved["iterate"]
        for _ in range(done):
            rng.permutation(target.count)
    while True:
        if here is not None:
            stale = (done - 1).bit_count() <= 1
            if stale or (distance := _step(here.gradient, hessian, np.inf)[1]) < settings.tolerance:
                here = target.loss(safe, curvature=True)
                hessian, distance = here.hessian, _step(here.gradient, here.hessian, np.inf)[1]
                if distance < settings.tolerance:
                    return safe, here
        if done >= settings.epochs:
            break
        visited = []
        for batch in np.array_split(rng.permutation(target.count), batches):
            shares = np.bincount(batch, minlength=target.count).astype(np.float64)
            ahead = point + settings.momentum * velocity
            reached, found = _retreating(target, ahead, safe, shares)
            if reached is not ahead:
                point, velocity = reached, 0 * velocity
            squares += found.gradient**2
            velocity = settings.momentum * velocity - settings.rate * found.gradient / squares**0.5
            point = point + velocity
            visited.append(reached)
        safe, here = _retreating(target, np.mean(visited, axis=0), safe, None)
        done, iterate = done + 1, [point, velocity, squares]
        progress.stepped(safe, here, hessian=hessian, epochs=done, iterate=iterate)
    raise ConvergenceError(
        f"After {done} epochs, Adagrad is about {distance:.2g} standard errors from the "
        "best weights. Allow more epochs or change the rate. The default optimizer also names any "
        "feature that separates the data."
    )


def _retreating(
    target: Penalised, point: Floats, safe: Floats, shares: Floats | None
) -> tuple[Floats, Loss]:
    """The loss at `point`, or as near it as the sums allow on the way to `safe`."""
    for _ in range(20):
        try:
            found = target.loss(point, shares)
            return point, target.loss(point, shares) if target.refine(point, shares) else found
        except (DivergenceError, ConvergenceError):
            point = (point + safe) / 2
    target.refine(safe, shares)
    return safe, target.loss(safe, shares)
