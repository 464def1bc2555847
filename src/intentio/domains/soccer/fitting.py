"""Learning the ball-handler's costs from matches, and testing them on others."""

import logging
import time
from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from intentio import paths
from intentio._support.arrays import Floats
from intentio._support.wording import listing
from intentio.domains.held_out import check_held_out, count_held_out
from intentio.domains.soccer.chain import chain_log_probabilities
from intentio.domains.soccer.features import CHOICES
from intentio.domains.soccer.findings import check_findings
from intentio.domains.soccer.graph import PitchGraph, graph_of
from intentio.domains.soccer.model import Model
from intentio.domains.soccer.pitch import Pitch
from intentio.domains.soccer.play import KINDS, MOVING, SHOT, Match, Steps
from intentio.domains.soccer.result import Fit
from intentio.domains.soccer.solved import Solved
from intentio.errors import InputError, warn
from intentio.fitting.checkpoints import Checkpoint, Location
from intentio.fitting.progress import history
from intentio.model import as_generator, as_number

MAX_ACTIONS = 500_000

_FEWEST_POSSESSIONS = 10
_SCORED_STEPS = 8  # at which the held-out possessions are scored
_SIMULATED = 100_000  # possessions

_log = logging.getLogger("intentio")


def fit(
    matches: Iterable[Match],
    *,
    held_out: float | None = None,
    pitch: Pitch = Pitch(),  # noqa: B008, as it is frozen.
    l2: float = 1.0,
    seed: int | np.random.Generator | None = 0,
    executor: Executor | None = None,
    checkpoint: Location = None,
) -> Fit:
    """The costs under which the matches' possessions are likeliest.

    Args:
        matches: Each a `Match`.
        held_out: How many matches to score and not learn from or, below 1, what share. `seed`
            chooses them. By default 0.1. Of a single match, a share is of its last possessions,
            and by default 0.2.
        pitch: The grid. A coarser one is much quicker.
        l2: Pulls the weights towards 0. The features overlap, so it must be positive.
        executor, checkpoint: As for `paths.fit_examples`.
    """
    as_number(l2, "l2", "a positive number", lambda x: 0 < x < np.inf)
    if held_out is not None:
        check_held_out(held_out, "matches")
    if not isinstance(pitch, Pitch):
        raise InputError(f"The pitch is a soccer.Pitch(columns, rows), not {pitch!r}.")
    kept = Checkpoint(checkpoint, edition=1)
    rng, given = as_generator(seed), _checked(matches)
    learning, testing = _split([match for match in given if match.possessions], held_out, rng)
    training, test = (
        Steps.of([p for match in part for p in match.possessions], pitch)
        for part in (learning, testing)
    )
    examples = _check_size(training)

    graph = graph_of(pitch)
    constant = np.zeros(len(graph.feature_names))
    constant[: len(CHOICES)] = _constant_costs(training, pitch)
    plain, inherited = Solved(graph, constant), kept.inherited(graph.feature_names)
    _log.info("Fitting %d features to %s possessions", len(constant), f"{examples:,}")
    began = time.perf_counter()
    full = paths.fit_examples(
        [paths.Example(graph, path, start=path[0]) for path in graph.paths(training)],
        initial=constant if inherited is None else inherited,
        l2=l2,
        standard_errors=None,
        executor=executor,
        checkpoint=kept,
    )
    steps, seconds = history(kept)
    before = max(time.perf_counter() - began - seconds, 0)  # the optimiser's first step
    trace = [
        (0.0, -plain.log_probabilities(training).mean(), constant),
        *((before + later, log_loss, weights) for later, log_loss, weights in steps),
        (before + seconds, -(full.log_likelihood or 0) / examples, full.weights),
    ]

    _log.info("Scoring the held-out possessions")
    model = Model(dict(zip(graph.feature_names, full.weights.tolist(), strict=True)), pitch)
    losses = pd.DataFrame(
        {
            "model": -model._solved.log_probabilities(test),
            "markov": -chain_log_probabilities(training, test, pitch),
            "constant": -plain.log_probabilities(test),
        }
    )
    starts = rng.choice(training.origin[training.first], _SIMULATED)
    simulated = model._solved.draw(graph.won[starts], starts, rng)
    return Fit(
        model,
        trained_on=tuple(match.name for match in learning),
        held_out=tuple(match.name for match in testing),
        training_examples=examples,
        skipped=sum(match.skipped for match in given),
        train_log_loss=trace[-1][1],
        losses=losses,
        history=_history(trace, graph, test, losses),
        findings=check_findings(training, simulated, pitch),
        _match_sizes=tuple(len(match.possessions) for match in testing),
    )


def _checked(matches: Iterable[Match]) -> list[Match]:
    given: list[Any] = list(matches) if isinstance(matches, Iterable) else [matches]
    if not all(isinstance(match, Match) for match in given):
        raise InputError("fit takes matches, as read_matches and from_kloppy give them.")
    seen: dict[object, Match] = {}
    for match in given:
        # A match under two names could be held out and learnt from at once.
        actions = tuple((p.start, p.actions) for p in match.possessions)
        if actions in seen:
            names = listing(dict.fromkeys([seen[actions].name, match.name]))
            raise InputError(f"The same match is given twice: {names}. Give it once.")
        if actions:
            seen[actions] = match
    return given


def _split(
    matches: list[Match], held_out: float | None, rng: np.random.Generator
) -> tuple[list[Match], list[Match]]:
    if not matches:
        raise InputError("There is no open-play possession to learn from.")
    if held_out is None:
        held_out = 0.1 if len(matches) > 1 else 0.2
    if 0 < held_out < 1 and len(matches) == 1:
        (match,), total = matches, len(matches[0].possessions)
        last = count_held_out(held_out, total, 1)
        warn(
            f"There is only one match, so the last {last:,} of its {total:,} possessions are held "
            "out. That says little about other matches."
        )
        earlier = replace(match, possessions=match.possessions[:-last])
        return [earlier], [Match(f"{match.name}, last {last}", match.possessions[-last:])]
    if (count := count_held_out(held_out, len(matches), 1)) >= len(matches):
        raise InputError(
            f"Holding out {count:,} of {len(matches):,} leaves no match to learn from. Hold out "
            "fewer, or give more."
        )
    chosen = set(rng.permutation(len(matches))[:count].tolist())
    training = [match for number, match in enumerate(matches) if number not in chosen]
    return training, [matches[number] for number in sorted(chosen)]


def _check_size(training: Steps) -> int:
    if (possessions := int(training.first.sum())) < _FEWEST_POSSESSIONS:
        raise InputError(
            f"Learning needs {_FEWEST_POSSESSIONS} or more open-play possessions, and has "
            f"{possessions}. Give whole matches."
        )
    if len(training.kind) > MAX_ACTIONS:
        raise InputError(
            f"Learning takes up to {MAX_ACTIONS:,} actions, or about 500 matches, and these have "
            f"{len(training.kind):,}. Give fewer."
        )
    return possessions


def _constant_costs(steps: Steps, pitch: Pitch) -> Floats:
    """With no other feature all cells are alike, so the likeliest costs are the surprise of each
    choice. Half a count of each keeps them finite."""
    kinds, moved = np.bincount(steps.kind, minlength=len(KINDS)) + 0.5, steps.kind != SHOT
    ending = (np.count_nonzero(steps.last & moved) + 0.5) / (np.count_nonzero(moved) + 1)
    kinds *= (1 - ending) / kinds.sum()
    kinds[:MOVING] /= pitch.cells
    return np.asarray(-np.log([*kinds, ending]))


def _history(
    trace: list[tuple[float, float, Floats]], graph: PitchGraph, test: Steps, losses: pd.DataFrame
) -> pd.DataFrame:
    """Scored after training, so that scoring takes none of the time that is plotted."""
    scores = np.full(len(trace), np.nan)
    if len(losses):
        scores[[0, -1]] = losses["constant"].mean(), losses["model"].mean()
        for step in np.unique(np.geomspace(1, len(trace) - 1, _SCORED_STEPS).astype(int))[:-1]:
            scores[step] = -Solved(graph, trace[step][2]).log_probabilities(test).mean()
    table = pd.DataFrame([point[:2] for point in trace], columns=["seconds", "train_log_loss"])
    return table.assign(test_log_loss=scores)
