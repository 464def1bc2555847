"""Learning the costs of a pen's moves from recorded drawings."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from intentio import paths
from intentio._support.arrays import Floats
from intentio._support.tasks import answers, check_executor
from intentio._support.wording import counted, listing
from intentio.domains.handwriting.features import FEATURE_NAMES
from intentio.domains.handwriting.findings import findings
from intentio.domains.handwriting.graph import MAX_EDGES, PenGraph
from intentio.domains.handwriting.ink import UnreadableError
from intentio.domains.handwriting.mapping import UnmappedError
from intentio.domains.handwriting.omniglot import Drawing
from intentio.domains.handwriting.predicting import guided_graph, likeliest
from intentio.domains.handwriting.result import Fit
from intentio.domains.handwriting.skeletons import BEND, skeleton
from intentio.domains.held_out import check_held_out, count_held_out
from intentio.errors import ConvergenceError, DivergenceError, InputError
from intentio.fitting.checkpoints import Checkpoint, Location
from intentio.fitting.progress import history
from intentio.model import as_generator, as_number
from intentio.paths.search.graphs import Source
from intentio.paths.search.trellis import MAX_STEPS, draw

_CONSTANTS = ("draw_constant", "lift_constant")
_MOST_EDGES = 16  # whose sum is exact
_TRACKED = 12  # edges, by the heuristic of a skeleton that is sampled
_WIDTH = 1_000
_SEVERAL = 5  # orders

_log = logging.getLogger("intentio")


class _Mapped(NamedTuple):
    name: str
    drawer: str
    graph: PenGraph
    path: list[int]


def fit(
    drawings: Iterable[Drawing],
    *,
    held_out: float = 0.2,
    l2: float = 0.1,
    max_edges: int = 12,
    bend: float = BEND,
    seed: int | np.random.Generator | None = 0,
    executor: Executor | None = None,
    checkpoint: Location = None,
) -> Fit:
    """Learn the 28 features' weights, and test them on drawers that were held out.

    Args:
        drawings: Each a `Drawing`.
        held_out: How many drawers to test on or, below 1, what share. `seed` chooses them.
        l2: As for `paths.fit_examples`. It cannot be 0, since the features are collinear.
        max_edges: The largest skeleton whose orders are listed in learning. Each further edge
            doubles the work on one. Those of larger skeletons are sampled.
        bend: As for `skeleton`.
        executor, checkpoint: As for `paths.fit_examples`. The executor also maps and scores.
    """
    check_held_out(held_out, "drawers")
    if not held_out:
        raise InputError("A handwriting fit is always tested. Hold out one drawer or more.")
    as_number(l2, "l2", "above 0, since the features are collinear", lambda x: 0 < x < np.inf)
    as_number(max_edges, "max_edges", f"from 1 to {_MOST_EDGES}", lambda x: 1 <= x <= _MOST_EDGES)
    check_executor(executor)
    kept = Checkpoint(checkpoint, edition=1)
    mapped, unmapped = _map_all(drawings, bend, executor)
    drawers = sorted({one.drawer for one in mapped})
    if len(drawers) < 3:
        reasons = [f"{why} ({n:,})" for why, n in Counter(unmapped.values()).most_common()]
        raise InputError(
            "Fitting needs drawings by three or more drawers, so that one can be held out, but "
            f"has {counted(len(mapped), 'drawing')} by {len(drawers)}."
            + (f" The rest were left out: {'; '.join(reasons)}." if reasons else "")
        )
    if (count := count_held_out(held_out, len(drawers), 2)) > len(drawers) - 2:
        raise InputError(
            f"Holding out {count:,} of {len(drawers):,} drawers leaves fewer than two to learn "
            "from. Hold out fewer, or a share such as 0.2."
        )
    test_drawers = sorted(as_generator(seed).permutation(drawers)[:count].tolist())
    training = [one for one in mapped if one.drawer not in test_drawers]
    tests = [one for one in mapped if one.drawer in test_drawers]

    inherited = kept.inherited(FEATURE_NAMES)
    if inherited is not None and np.isinf(_log_losses(training, [inherited], executor)).any():
        inherited = None  # They diverge on a drawing that they were not learnt from.
    learn = partial(_learn, training, int(max_edges), l2, executor, kept)
    model, steps = learn(FEATURE_NAMES, inherited)
    _log.info("Fitting the model with constant features")
    constant = learn(_CONSTANTS, None)[0].to_dict()["weights"]
    _log.info("Scoring the held-out drawings")
    seconds, losses, weights = zip(*steps, strict=True)
    plain = np.array([constant.get(name, 0.0) for name in FEATURE_NAMES])
    scores = _log_losses(tests, [plain, *weights], executor, reported=(0, len(weights)))
    if diverging := [
        x.name for x, loss in zip(tests, scores[:, -1], strict=True) if loss == np.inf
    ]:
        raise DivergenceError(
            f"Under the weights learnt, going over the lines of {listing(diverging, 3)} again and "
            "again costs too little. Learn from drawings more like those, or leave them out."
        )
    constant_log_loss, *held = scores.mean(axis=0).tolist()
    model = replace(model, held_out_log_loss=held[-1])
    losses = (_log_losses(training, weights[:1], executor).mean(), *losses[1:])
    curves = {"seconds": seconds, "train_log_loss": losses, "test_log_loss": held}
    best = answers(executor, [partial(_likeliest, model, one.graph) for one in tests])
    ranked = [(one.path == few[0], one.path in few) for one, few in zip(tests, best, strict=True)]
    first, among = np.mean(ranked, axis=0).tolist()
    starts = [graph.skeleton._framed(graph.strokes(path)[0][0]) for *_, graph, path in mapped]
    left, top = np.mean(np.array(starts) < 0.5, axis=0).tolist()
    return Fit(
        model,
        training_examples=len(training),
        test_examples=len(tests),
        held_out=tuple(test_drawers),
        test_log_loss=held[-1],
        constant_log_loss=constant_log_loss,
        ranked_first=first,
        ranked_in_five=among,
        start_top=top,
        start_left=left,
        unmapped=unmapped,
        history=pd.DataFrame(curves),
        findings=findings(model, [one.graph for one in training], len(drawers) - count),
    )


def _map_all(
    given: Iterable[Drawing], bend: float, executor: Executor | None = None
) -> tuple[list[_Mapped], dict[str, str]]:
    drawings: list[Any] = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(drawing, Drawing) for drawing in drawings):
        raise InputError("The drawings must be a list of Drawing, as read_omniglot gives.")
    if twice := [str(name) for name, n in Counter(d.name for d in drawings).items() if n > 1]:
        raise InputError(f"Each drawing needs its own name, but these repeat: {listing(twice, 3)}.")
    mapped, unmapped = [], {}
    found = answers(executor, [partial(_map, drawing, bend) for drawing in drawings])
    for number, (drawing, one) in enumerate(zip(drawings, found, strict=True), 1):
        _log.info("Mapping strokes onto skeletons: %s of %s", number, len(drawings))
        if isinstance(one, str):
            unmapped[drawing.name] = one
        else:
            mapped.append(one)
    return mapped, unmapped


def _map(drawing: Drawing, bend: float) -> _Mapped | str:
    """Or the reason why not."""
    try:
        found = skeleton(drawing.picture, bend=bend)
        if len(found) > MAX_EDGES:
            return f"the skeleton has over {MAX_EDGES} edges"
        graph = PenGraph(found, tracked=None)
        return _Mapped(drawing.name, drawing.drawer, graph, graph.path(drawing.strokes))
    except UnreadableError:
        return "the picture is blank, damaged or not one character"
    except UnmappedError as error:
        return str(error)


def _learn(
    training: Sequence[_Mapped],
    max_edges: int,
    l2: float,
    executor: Executor | None,
    checkpoint: Checkpoint,
    features: Sequence[str],
    initial: Floats | None,
) -> tuple[paths.CostFit, list[tuple[float, float, Floats]]]:
    """The model, and the time, the log-loss and the weights at the start and after each step."""

    def example(one: _Mapped) -> paths.Example:
        found = one.graph.skeleton
        tracked = _TRACKED if len(found) > max_edges else None
        return paths.Example(PenGraph(found, features=features, tracked=tracked), one.path)

    if initial is None:
        # Only going over old ink can loop. At this cost no node's arcs return all of its weight.
        most = max(one.graph.skeleton._pen_down.sum(axis=1).max() for one in training)
        initial = (1 + np.log(most + 1)) * np.isin(features, _CONSTANTS)
    model = paths.fit_examples(
        map(example, training),
        initial=initial,
        l2=l2,
        standard_errors="sandwich",
        clusters=[one.drawer for one in training],
        max_states=max((max_edges << max_edges) + 1, _WIDTH),
        width=_WIDTH,
        executor=executor,
        checkpoint=checkpoint,
    )
    return model, [(0.0, np.nan, initial), *history(checkpoint)[0]]


def _likeliest(model: paths.CostFit, graph: PenGraph) -> list[list[int]]:
    return likeliest(guided_graph(graph.skeleton, model), model.weights, _SEVERAL)[0]


def _log_losses(
    drawings: Sequence[_Mapped],
    weights: Sequence[Floats],
    executor: Executor | None,
    reported: Sequence[int] = (),
) -> Floats:
    """Of each drawing, at each of the weights. Those at the `reported` places get more samples."""
    jobs = [partial(_log_loss, one, np.array(weights), reported) for one in drawings]
    return np.array(list(answers(executor, jobs)))


def _log_loss(drawing: _Mapped, weights: Floats, reported: Sequence[int]) -> Floats:
    found = drawing.graph.skeleton
    graph = PenGraph(found, tracked=len(found) if len(found) <= _MOST_EDGES else _TRACKED)
    distances = [_distance(graph, w, n in reported) for n, w in enumerate(weights)]
    return weights @ graph._totals(drawing.path) - distances


def _distance(graph: PenGraph, weights: Floats, is_reported: bool) -> float:
    """A database that tracks every edge is exact, and quick. One draw is enough for a plot."""
    if len(graph.skeleton) <= _MOST_EDGES:
        return graph._database(weights).distance
    try:
        if is_reported:
            return paths.estimate(graph, weights=weights, width=_WIDTH).distance
        return draw(Source(graph, weights), _WIDTH, MAX_STEPS, np.random.default_rng(0)).distance
    except (ConvergenceError, DivergenceError):
        return -np.inf
