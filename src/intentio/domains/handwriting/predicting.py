"""The likeliest stroke orders of a character."""

import logging
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from intentio import paths
from intentio._support.arrays import Floats
from intentio._support.stored import model_from_json
from intentio._support.wording import counted
from intentio.domains.handwriting.approximate import SHARPNESS, best_in_beam
from intentio.domains.handwriting.curves import bends
from intentio.domains.handwriting.graph import PenGraph
from intentio.domains.handwriting.ink import Picture
from intentio.domains.handwriting.skeletons import Skeleton, skeleton
from intentio.errors import ConvergenceError, DivergenceError, InputError, warn
from intentio.model import as_count

MAX_ORDERS = 100

_LISTED_EDGES = 12  # up to which every state is listed
_EXACT_EDGES = 20  # up to which the database tracks them all
_TRACKED = 16  # beyond that
_MOST_STATES = 300_000
_REPEATS = 10
_DETAIL = 0.01  # of the character's size

_log = logging.getLogger("intentio")


@dataclass(frozen=True, eq=False)
class StrokeOrder:
    """One way to draw a character.

    Attributes:
        probability: That a person draws it this way.
        strokes: In the order drawn, each as `(x, y)` in the picture's pixels.
    """

    probability: float
    strokes: tuple[Floats, ...] = field(repr=False)


@dataclass(frozen=True, eq=False, repr=False)
class Prediction:
    """How a character may be drawn.

    Attributes:
        skeleton: The `Skeleton` found in the picture.
        orders: Each a `StrokeOrder`, likeliest first.
        exact: False if the character was too large for that. The orders are then the best that
            were found, and their probabilities share one estimated factor.
    """

    skeleton: Skeleton
    orders: tuple[StrokeOrder, ...]
    exact: bool

    def to_dict(self) -> dict[str, Any]:
        """In plain types. Each stroke keeps only the points that its shape needs."""
        tolerance = _DETAIL * self.skeleton._frame[1]

        def outline(stroke: Floats) -> Any:
            return stroke[bends(stroke, tolerance)[: len(stroke)]].round(2).tolist()

        orders = [
            {"probability": o.probability, "strokes": list(map(outline, o.strokes))}
            for o in self.orders
        ]
        edges = len(self.skeleton)
        return {"format_version": 1, "edges": edges, "exact": self.exact, "orders": orders}

    def __repr__(self) -> str:
        lines = ["Probability  Strokes, from (x, y) to (x, y)"]
        for order in self.orders:
            ends = (" to ".join(f"({x:.0f}, {y:.0f})" for x, y in _ends(s)) for s in order.strokes)
            lines.append(f"{order.probability:>11.3g}  {', '.join(ends)}")
        return "\n".join(lines)


def _ends(stroke: Floats) -> Floats:
    return np.rint(stroke[[0, -1][: len(stroke)]]) + 0.0  # Adding 0 turns -0 into 0.


def latin_model() -> paths.CostFit:
    """The weights that `fit` learns from Omniglot's Latin alphabet."""
    file = Path(__file__).with_name("latin.json")
    return model_from_json(paths.CostFit, file.read_bytes(), file.name)


def predict(
    picture: Picture | Skeleton,
    model: paths.CostFit | None = None,
    *,
    orders: int = 5,
    seed: int | np.random.Generator | None = 0,
) -> Prediction:
    """The likeliest ways in which a person would draw the character in a picture.

    Args:
        picture: A file, a Pillow image, an array or a `Skeleton`.
        model: From `fit`. By default `latin_model()`.
        orders: How many to give. A very simple character has fewer.
        seed: For characters of over 20 edges, whose probabilities are estimated.

    Raises:
        InputError: The picture is blank, noise, or too large.
        DivergenceError: Going round the character's loops never becomes unlikely.
    """
    if as_count(orders, "number of orders") > MAX_ORDERS:
        raise InputError(f"The number of orders can be at most {MAX_ORDERS}, not {orders:,}.")
    model = latin_model() if model is None else model
    if not isinstance(model, paths.CostFit):
        raise InputError("The model must be a paths.CostFit, such as the `model` of a fit.")
    found = picture if isinstance(picture, Skeleton) else skeleton(picture)
    graph, weights = guided_graph(found, model), model.weights
    _log.info("Summing over the ways to draw %s", counted(len(found), "edge"))
    if (distance := graph._database(weights).distance) == -np.inf:
        raise DivergenceError(
            "Under this model, going over this character's lines again and again costs too little, "
            "so its stroke orders have no probabilities. Fit a model to characters more like it."
        )
    if len(found) > _EXACT_EDGES:
        distance = paths.estimate(graph, weights=weights, seed=seed, repeats=_REPEATS).distance
    best, exact = likeliest(graph, weights, orders)
    if not exact:
        warn(
            f"This character has {len(found)} edges, too many for an exact answer. These are the "
            "best orders found, and their probabilities are estimates."
        )
    chances = [min(float(np.exp(distance - graph._totals(path) @ weights)), 1.0) for path in best]
    return Prediction(found, tuple(map(StrokeOrder, chances, map(graph.strokes, best))), exact)


def guided_graph(found: Skeleton, model: paths.CostFit) -> PenGraph:
    tracked = _EXACT_EDGES if len(found) <= _EXACT_EDGES else _TRACKED
    return PenGraph(found, features=model.feature_names, tracked=tracked)


def likeliest(graph: PenGraph, weights: Floats, count: int) -> tuple[list[list[int]], bool]:
    """The best paths that were found, and whether they are proven the best."""
    if len(graph.skeleton) <= _LISTED_EDGES:
        return paths.exact(graph, weights=weights).best_paths(count), True
    if len(graph.skeleton) <= _EXACT_EDGES:
        with suppress(ConvergenceError):
            if (best := _proven_best(graph, weights, count)) is not None:
                return best, True
    return best_in_beam(graph, weights, count), False


def _proven_best(graph: PenGraph, weights: Floats, count: int) -> list[list[int]] | None:
    """Search until the paths not explored weigh less, all together, than the last one kept."""
    tolerance = 1e-3
    while tolerance > 1e-11:
        found = paths.softstar(
            graph, weights=SHARPNESS * weights, tolerance=tolerance, max_states=_MOST_STATES
        )
        best = found.best_paths(count)
        least = np.exp(found.log_probability(best[-1]))
        if len(best) == count and least >= found.missed:
            return best
        tolerance = min(least, tolerance / 10)
    return None
