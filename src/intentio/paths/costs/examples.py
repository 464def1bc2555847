"""Learning costs from paths that each have their own implicit graph."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import closing, contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from intentio._support.arrays import Floats, Ints, Table
from intentio._support.tasks import answers, check_executor
from intentio.errors import ConvergenceError, DivergenceError, InputError, IntentioError, warn
from intentio.fitting import Adagrad, Callback, Checkpoint, Descent, Errors, Location, Settings
from intentio.model import as_count
from intentio.paths.costs.choice_set import ChoiceSet
from intentio.paths.costs.fitted import CostFit, fit_costs
from intentio.paths.costs.objective import PathObjective
from intentio.paths.costs.sampled_set import Noise, SampledSet
from intentio.paths.routes.columns import feature_names
from intentio.paths.search.distribution import as_tolerance
from intentio.paths.search.graphs import FeatureGraph, Source
from intentio.paths.sums.observed import Curvature, Measure, ObservedPaths, Sums
from intentio.paths.sums.path_sums import summed_covariance

_LOOSEST = 1.0  # nats of mean error past which a step has outrun what was explored
_FLATTERY = 0.05  # nats by which sampling may lower a held-out log-loss without a warning
_TASK_MOVES = 200_000  # to sum over, which is worth the cost of a task
_GRAPH_MOVES = 3_000  # that the call on one graph costs as much as
_FEW_GRAPHS = 32
_TASK_FEATURES = 32  # of one large graph's curvature. Each such task repeats the graph's gradient.
_WIDER = "Raise the width, or give a better heuristic."

Answer = TypeVar("Answer")


@dataclass(frozen=True, eq=False)
class Example:
    """An observed path, and the graph that it is in.

    Examples with the same graph object share the work on it: all of them if it has no heuristic,
    and else those with the same start.

    Args:
        graph: A `FeatureGraph`.
        path: Its states, from the start to a goal.
        start: Replaces the graph's own.
    """

    graph: FeatureGraph
    path: Any
    _: KW_ONLY
    start: Any = None


def fit_examples(
    examples: Iterable[Example],
    *,
    initial: ArrayLike | None = None,
    l2: float = 0.0,
    executor: Executor | None = None,
    held_out: Iterable[Example] | None = None,
    optimizer: Adagrad | None = None,
    standard_errors: Errors | None = "hessian",
    clusters: Iterable[Any] | None = None,
    callback: Callback | None = None,
    tolerance: float = 1e-4,
    max_states: int = 1_000_000,
    checkpoint: Location | Checkpoint = None,
    width: int | None = None,
) -> CostFit:
    """The maximum-likelihood weights, when a path's probability goes as `exp(-features @ weights)`.

    Each graph is searched with its own `heuristic(states, weights)`, or listed in full if it has
    none. What was explored is kept from step to step.

    Args:
        examples: Each an `Example`.
        initial, l2, optimizer, clusters, callback, checkpoint: As in `fit`.
        standard_errors: As in `fit`. `None` gives none, and spares a solve for each feature:
            sampled paths steer the optimiser, to about 0.01 standard errors. It needs an `l2`.
        executor: Runs the work on each graph. For processes, the graphs must pickle.
        held_out: Examples to score, for `held_out_log_loss`, and not to learn from.
        tolerance: The most error in each example's log-probability, in nats.
        max_states: The most states to expand in each graph.
        width: With this, a graph that needs more than `max_states` is sampled as by `estimate`,
            once at this width. `tolerance` does not bind it, and the weights' standard errors
            include its noise, but not the bias of too small a width.

    Raises:
        InputError: A path is not in its graph, or some features are collinear or separate the data.
        ConvergenceError: A graph needs more than `max_states`, and `width` is absent or too small.
    """
    check_executor(executor)
    errors = "hessian" if (is_rough := standard_errors is None) else standard_errors
    settings = Settings(initial, l2, errors, clusters, Checkpoint.of(checkpoint), callback)
    if is_rough and not l2:
        raise InputError(
            "With standard_errors=None nothing checks that the data fix the weights. Give an l2."
        )
    if is_rough and clusters is not None:
        raise InputError("Clusters serve only the standard errors, so give both or neither.")
    descent = Descent(optimizer)
    width = None if width is None else as_count(width, "width")
    build = partial(_Examples, as_tolerance(tolerance), max_states, width, executor)
    objective = build(examples, "example")
    objective.has_cheap_curvature = is_rough
    tests = None if held_out is None else build(held_out, "held-out example", objective.names)
    try:
        fitted = fit_costs(objective, descent, settings)
    except ConvergenceError as error:
        if objective.sampled() and _WIDER not in str(error):
            error.args = (f"{error} Some sums are sampled, and may be too noisy. {_WIDER}",)
        raise
    fitted = replace(fitted, covariance=None) if is_rough else fitted
    if tests is None:
        return fitted
    return replace(fitted, held_out_log_loss=tests.score(fitted.weights))


class _Examples(PathObjective):
    def __init__(
        self,
        tolerance: float,
        max_states: int,
        width: int | None,
        executor: Executor | None,
        examples: Iterable[Example],
        kind: str,
        names: tuple[str, ...] | None = None,
    ) -> None:
        listed = list(examples) if isinstance(examples, Iterable) else []
        if not listed or not all(isinstance(example, Example) for example in listed):
            raise InputError(f"The {kind}s must be a list of one or more paths.Example.")
        self.tolerance, self._executor, self.count = tolerance, executor, len(listed)
        sources: dict[int, Source] = {}
        groups: dict[tuple[int, int | None], int] = {}
        self._group = np.empty(len(listed), np.int64)
        self._titles: list[str] = []
        sets: list[ChoiceSet] = []  # per group
        features: list[tuple[Source, list[Any]]] = []  # of each run of examples in one graph
        lengths, steps, before = [], [], 0
        for number, example in enumerate(listed):
            with _blaming(f"{kind} {number}"):
                if id(example.graph) not in sources:
                    sources[id(example.graph)] = Source(example.graph, has_features=True)
                source = sources[id(example.graph)]
                start = source.start if example.start is None else source.keys([example.start])[0]
                keys, moves = source.follow(example.path, "The path", start)
                shared = id(source), None if source.own_heuristic is None else start
                group = self._group[number] = groups.setdefault(shared, len(groups))
                if group == len(sets):
                    self._titles.append(f"{kind} {number}")
                    sets.append(ChoiceSet(source.starting_at(start), max_states, width, group))
                sets[group].include(keys)
                if moves.features is not None:
                    if not features or features[-1][0] is not source:
                        own = getattr(source.graph, "feature_names", None)
                        names = _agreed(names, own, source.width or 0)
                        features.append((source, []))
                    features[-1][1].append(moves.features)
            lengths.append(len(keys) - 1)
            steps.append(before + moves.parents)
            before += len(keys) - 1
        if not features or names is None:
            raise InputError(f"No {kind} has a move, so there is nothing to learn from.")
        self._sets: list[ChoiceSet | SampledSet] = [*sets]
        self.names, step = names, np.concatenate(steps)
        rows, anywhere = np.arange(len(step)), np.zeros(len(step), np.int64)
        table = _stacked(features)
        self._observed = ObservedPaths(table, np.array(lengths), step, anywhere, anywhere, rows)
        self.data = table, step, np.array(lengths), self._group
        self.data += (np.array([width, max_states]),) if width else ()
        order = np.argsort(self._group, kind="stable")
        self._members = np.split(order, np.bincount(self._group).cumsum()[:-1])
        self._gaps, self._gaps_at = np.full(len(self._sets), np.inf), np.empty(0)
        self._grown_at: list[Floats] = []
        self._grown: list[Ints] = []  # rows of a position in `_grown_at`, and a group

    def _amounts(self, shares: Floats | None) -> Floats:
        return np.bincount(self._group, shares).astype(np.float64)

    def _each(
        self,
        groups: Sequence[int],
        jobs: Sequence[Callable[[], Answer]],
        efforts: Iterable[float] | None = None,
    ) -> Iterator[tuple[int, Answer]]:
        with closing(answers(self._executor, jobs, efforts)) as found:
            for group in groups:
                with _blaming(self._titles[group]):
                    answer = next(found)
                yield group, answer

    def _measured(
        self, groups: Sequence[int], weights: Floats, shares: Floats, features: range
    ) -> Iterator[tuple[int, list[Sums]]]:
        """Where graphs are too few to keep an executor busy, it shares out their features too."""
        owners, jobs, efforts = [], [], []
        draws = self.has_cheap_curvature * bool(features) * (4 + 8 * len(weights) // self.count)
        few = self._executor is not None and len(groups) < _FEW_GRAPHS
        for group in groups:
            paths, own = self._sets[group], shares[self._members[group]]
            is_large = paths.moves * _TASK_FEATURES >= _TASK_MOVES
            size = _TASK_FEATURES if few and is_large and not draws else len(weights)
            for first in range(0, len(features) or 1, size):
                some = features[first : first + size]
                owners.append(group)
                jobs.append(partial(paths.measure, own, weights, Curvature(some, draws)))
                efforts.append((paths.moves + _GRAPH_MOVES) * (1 + len(some) / 4) / _TASK_MOVES)
        for group, parts in groupby(self._each(owners, jobs, efforts), itemgetter(0)):
            yield group, [sums for _, sums in parts]

    def all_paths(self, weights: Floats, shares: Floats, curvature: bool) -> Measure:
        amounts, width = self._amounts(shares), len(weights)
        groups = np.flatnonzero(amounts).tolist()
        distances, means = np.zeros(self.count), np.zeros((self.count, width))
        gradient, covariance = np.zeros(width), np.zeros((width, width))
        self._gaps[:], self._gaps_at = np.inf, weights
        for group, parts in self._measured(groups, weights, shares, range(width * curvature)):
            members = self._members[group]
            distances[members], self._gaps[group] = parts[0].distances, parts[0].gap
            gradient += parts[0].gradient
            if curvature and self.has_cheap_curvature:
                covariance += 2 * parts[0].later
            elif curvature:
                means[members] = own = np.hstack([part.means for part in parts])
                later = np.vstack([part.later for part in parts])
                covariance += summed_covariance(own, later, shares[members])
        if np.average(self._gaps[groups], weights=amounts[groups]) > _LOOSEST + self.tolerance:
            raise DivergenceError(
                f"In {self._titles[groups[self._gaps[groups].argmax()]]}, the heuristic does not "
                "bound the paths left out."
            )
        return Measure(distances, gradient, means, covariance)

    def observed_paths(self, weights: Floats, shares: Floats, curvature: bool) -> Measure:
        return self._observed.measure(weights, shares, curvature)

    def refine(self, weights: Floats, shares: Floats | None = None) -> bool:
        tight = (self._gaps <= self.tolerance) & np.array_equal(self._gaps_at, weights)
        return self._grow(np.flatnonzero(~tight & (self._amounts(shares) > 0)).tolist(), weights)

    def _grow(self, groups: list[int], weights: Floats) -> bool:
        groups = [group for group in groups if not self._sets[group].is_whole]
        # Going further than needed spares most later steps from having to explore at all.
        jobs = [partial(self._sets[g].grown, weights, self.tolerance / 2) for g in groups]
        changed = []
        try:
            for group, grown in self._each(groups, jobs):
                if grown is not None:
                    self._sets[group], self._gaps[group] = grown, np.inf
                    changed.append((len(self._grown_at), group))
        finally:
            if changed:
                self._grown_at.append(weights)
                self._grown.append(np.array(changed))
        return bool(changed)

    def sampled(self) -> dict[int, SampledSet]:
        return {group: x for group, x in enumerate(self._sets) if isinstance(x, SampledSet)}

    def _noises(self, weights: Floats) -> dict[int, Noise]:
        jobs = {group: partial(paths.noise, weights) for group, paths in self.sampled().items()}
        return dict(self._each(list(jobs), list(jobs.values())))

    def score(self, weights: Floats) -> float:
        """The mean log-loss. The log of a sampled sum falls short by about half its variance."""
        self.refine(weights)
        noises = self._noises(weights).items()
        variance = sum(len(self._members[group]) * x.nats**2 for group, x in noises) / self.count
        if variance / 2 > _FLATTERY:
            warn(f"The held-out log-loss is too low, as its samples miss some weight. {_WIDER}")
        return float(self.loss(weights).each.mean())

    def sampling_noise(self, weights: Floats) -> Floats:
        found = self._noises(weights)
        if poor := [group for group, noise in found.items() if noise.nats > _LOOSEST]:
            count = sum(len(self._members[group]) for group in poor)
            told = (
                f"The samples miss much of the weight in {count:,} of {self.count:,} examples, "
                f"such as {self._titles[poor[0]]}: fresh ones differ by over a nat. {_WIDER}"
            )
            if 2 * count > self.count:
                raise ConvergenceError(told)
            warn(told)
        return np.vstack([super().sampling_noise(weights), *(x.gradients for x in found.values())])

    def growth(self) -> dict[str, Any]:
        """The searches that found something. Their results would take gigabytes."""
        grown = np.vstack([np.empty((0, 2), np.int64), *self._grown])
        return {"grown_at": np.reshape(self._grown_at, (-1, len(self.names))), "grown": grown}

    def regrow(self, growth: Mapping[str, Any]) -> None:
        searches, groups = growth["grown"].T
        for number, weights in enumerate(growth["grown_at"]):
            self._grow(groups[searches == number].tolist(), weights)

    def typical_moves(self) -> tuple[Table, Table]:
        jobs = {
            group: paths.listed
            for group, paths in enumerate(self._sets)
            if isinstance(paths, ChoiceSet) and not paths.is_guided
        }
        for group, listed in self._each(list(jobs), list(jobs.values())):
            self._sets[group] = listed
        most = max(4_000_000 // (len(self._sets) * len(self.names)), 16)
        samples = (paths.typical_moves(most) for paths in self._sets if paths.moves)
        moves, repeatable = zip(*samples, strict=True)
        return np.concatenate(moves), np.concatenate(repeatable)


def _stacked(runs: list[tuple[Source, list[Any]]]) -> Table:
    joined = ((source.table, np.concatenate(features)) for source, features in runs)
    tables = [features if table is None else table[features] for table, features in joined]
    if any(map(sparse.issparse, tables)):
        return sparse.vstack([sparse.csr_array(table) for table in tables], format="csr")
    return np.concatenate(tables)


def _agreed(names: tuple[str, ...] | None, own: Any, width: int) -> tuple[str, ...]:
    found = feature_names(own, width)
    if names is not None and (len(names) != width or (own is not None and found != names)):
        raise InputError(f"Its graph has the features {found}, but the first has {names}.")
    return names or found


@contextmanager
def _blaming(title: str) -> Iterator[None]:
    try:
        yield
    except IntentioError as error:
        error.args = (f"In {title}: {error}",)
        raise
