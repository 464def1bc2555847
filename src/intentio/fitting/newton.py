"""Newton's method, for a likelihood whose exact Hessian costs less than a new point.

One factorisation of a policy's equations gives the Hessian, while each new point costs several.
So few, well-aimed steps beat a quasi-Newton method's many.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic

import numpy as np
from scipy import linalg
from scipy.optimize import minimize

from intentio._support.arrays import Floats
from intentio.errors import ConvergenceError, DivergenceError
from intentio.fitting.checkpoints import State
from intentio.fitting.driver import Settings
from intentio.fitting.identification import check_spread, stopped_short
from intentio.fitting.objective import FLATTEST, Derivatives, Optimum, Point, SolvedObjective

_MOST_STEPS = 200
_MANY_WEIGHTS = 250
_FIRM = 1e-3  # a penalty
_CLOSE = 1e-6  # standard errors from the optimum
_FLAT = 1e-12  # curvature, as a share of the largest
_COLLINEAR = 3e-15  # Features that agree to 7 digits. A year and its square do to 6.

_log = logging.getLogger("intentio")


@dataclass(frozen=True)
class Newton(Generic[Point]):
    """`start` finds a first point, from the initial weights if any. It may save `short_sighted`."""

    start: Callable[[Floats | None], tuple[Floats, Point]]
    has_hessian: bool

    def identity(self) -> dict[str, Any]:
        return {"method": "fit_reward"}

    def minimise(
        self, target: SolvedObjective[Point], initial: Floats | None, settings: Settings
    ) -> Optimum:
        saved, save = settings.checkpoint.state, settings.checkpoint.save
        if saved and "short_sighted" not in saved:
            weights, here = saved["weights"], target.at(saved["weights"])
        else:
            saved, (weights, here) = {}, self.start(initial)
        if not self.has_hessian:
            weights, here = _newton_cg(target, weights, here, save)
            return Optimum(weights, -here.loss, None, np.empty(0))
        if seldom_forms_hessian(target):
            with suppress(ConvergenceError, linalg.LinAlgError):
                weights, here = _newton_cg(target, weights, here, save)
                found, saved = target.derivatives(weights, here, exact=True), {}
                weights = weights - linalg.cho_solve(
                    linalg.cho_factor(found.hessian), found.gradient
                )
                return Optimum(weights, -target.at(weights, here).loss, found.hessian, found.scores)
        weights, here, found = newton(target, weights, here, saved, save)
        return Optimum(weights, -here.loss, found.hessian, found.scores)


def seldom_forms_hessian(target: SolvedObjective[Any]) -> bool:
    """Its cost is cubic in the weights. If a penalty fixes them all, only their errors need it."""
    return len(target.names) > _MANY_WEIGHTS and target.l2 >= _FIRM


def newton(
    target: SolvedObjective[Point],
    weights: Floats,
    here: Point,
    saved: State,
    save: Callable[..., None],
    roughly: bool = False,
) -> tuple[Floats, Point, Derivatives]:
    """`saved` is empty, or what `save` was given at these weights.

    `roughly` stops within a standard error, and checks nothing.
    """
    search, exact = _LineSearch(target), bool(saved.get("exact", False))
    rows, rounding = target.resolution()
    radius = float(saved.get("radius", 20 * rows**0.5))
    for number in range(int(saved.get("steps", 0)), _MOST_STEPS):
        save(weights=weights, exact=exact, radius=radius, steps=number)
        _log.info("Fitting: log-loss %.6f", here.loss / target.total)
        derivatives = target.derivatives(weights, here, exact=exact)
        basis, unseen = _basis(derivatives.spread, rounding)
        signed, axes = np.linalg.eigh(basis.T @ derivatives.hessian @ basis)
        floor, axes = _FLAT * signed.max(initial=1e-3), basis @ axes
        slope, curvatures = derivatives.gradient @ axes, np.maximum(np.abs(signed), floor)
        distance = float(slope @ (slope / curvatures)) ** 0.5
        if roughly and distance < 1:
            return weights, here, derivatives
        # After so many steps, what keeps it from coming closer is rounding.
        done = distance < (_CLOSE * (1 + 1e-3 * target.total**0.5) if number < 100 else 1e-3)
        if done and exact:
            check_spread(target, derivatives, basis, unseen)
            if signed.min(initial=0.0) < -floor:
                raise ConvergenceError(
                    "The fit stopped at a saddle of the likelihood. Try other initial weights."
                )
            return weights, here, derivatives
        if distance < 1e-3 and curvatures.min(initial=1.0) < FLATTEST:
            check_spread(target, derivatives, basis, unseen)
        share = 1.0
        if not done:
            # Where choices are nearly certain the loss is nearly straight, so limit the step.
            move = (-slope / curvatures).clip(-radius, radius)
            share, there = search.along(weights, here, axes @ move, -float(slope @ move))
            if not share:
                break
            weights, here, length = weights + share * (axes @ move), there, np.abs(move).max()
            radius = max(radius, 3 * share * length) if share >= 1 else 2 * share * length
        # The loss is not convex, so far from the optimum the information is the better guide.
        exact = exact or share < 1 or distance**2 < max(here.loss / 20, _CLOSE)
    if min(distance, here.loss) < 1:
        check_spread(target, derivatives, basis, unseen)
    raise stopped_short(distance, search.obstacle)


class _LineSearch(Generic[Point]):
    def __init__(self, target: SolvedObjective[Point]) -> None:
        self._target = target
        self.obstacle: Exception | None = None

    def along(
        self, weights: Floats, here: Point, step: Floats, hoped: float
    ) -> tuple[float, Point]:
        """How much of the step to take, or 0. `hoped` is the loss's rate of fall along it."""
        loss, share = self._target.loss(weights, here), 1.0
        noise = 1e-10 * (self._target.total + loss)
        for _ in range(40):
            there, lower = self._tried(weights + share * step, here)
            if loss - lower >= share * hoped / 100 - noise:
                break
            share /= 3
        else:
            return 0.0, here
        # A parabola gains half of what is hoped. More means an exponential tail, as rare actions
        # give, down which Newton's steps are too short.
        if share == 1 and loss - lower > max(0.56 * hoped, 0.1, 100 * noise):
            further, lowest = self._tried(weights + 2 * step, there)
            if lowest < lower:
                return 2.0, further
        return share, there

    def _tried(self, weights: Floats, near: Point) -> tuple[Point, float]:
        try:
            there = self._target.at(weights, near)
        except (DivergenceError, ConvergenceError) as error:
            self.obstacle = error
            return near, np.inf
        return there, self._target.loss(weights, there)


def _newton_cg(
    target: SolvedObjective[Point], weights: Floats, here: Point, save: Callable[..., None]
) -> tuple[Floats, Point]:
    """For more weights than a Hessian can hold. Its products take two passes each. Needs l2."""
    solved = {weights.tobytes(): here}

    def at(point: Floats) -> Point:
        return solved[point.tobytes()]

    def loss(point: Floats) -> float:
        if point.tobytes() not in solved:
            try:
                solved[point.tobytes()] = target.at(point, next(iter(solved.values())))
            except (DivergenceError, ConvergenceError):
                return np.inf
        return target.loss(point, at(point))

    def keep_only(point: Floats) -> None:
        for key in solved.keys() - {point.tobytes()}:
            del solved[key]
        save(weights=point)
        _log.info("Fitting: log-loss %.6f", at(point).loss / target.total)

    # The penalty alone curves the loss by l2, so this is a distance in standard errors, or more.
    unit = target.l2**0.5
    found = minimize(  # type: ignore[call-overload]
        loss,
        weights,
        method="trust-ncg",
        jac=lambda point: target.gradient(point, at(point)),
        hessp=lambda point, direction: target.hessian_times(direction, at(point)),
        callback=keep_only,
        options={"gtol": 1e-4 * unit, "maxiter": 5 * _MOST_STEPS},
    )
    if (distance := float(np.linalg.norm(found.jac)) / unit) > 1e-2:
        raise stopped_short(distance, None)
    return found.x, at(found.x)


def _basis(spread: Floats, rounding: Floats) -> tuple[Floats, Floats]:
    """Changes of the weights that move the advantages by 1, and those that move none."""
    squares = spread.diagonal()
    scales = np.where(squares > rounding, 1 / np.sqrt(squares.clip(1e-300)), 0.0)
    values, vectors = np.linalg.eigh(spread * scales * scales[:, None])
    seen = values > _COLLINEAR * len(values)
    return scales[:, None] * vectors[:, seen] / np.sqrt(values[seen]), vectors[:, ~seen]
