"""What users implement, and the one checked view of it that the engine calls."""

from collections.abc import Callable, Hashable, Sequence
from copy import copy
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from intentio._support.arrays import Floats, Ints, Mask, Table
from intentio.errors import InputError
from intentio.model import as_floats
from intentio.paths.search.successors import Successors

Keys: TypeAlias = NDArray[np.int64]
Heuristic: TypeAlias = Callable[[Any], ArrayLike]


class Graph(Protocol):
    """A graph given a batch of states at a time. States are int64 keys of your choosing.

    One with no cycles may also have `rank(states)`: integers that every move raises. Its sums are
    then quicker.
    """

    @property
    def start(self) -> int:
        """The state where every path begins."""

    def expand(self, states: Keys, /) -> tuple[ArrayLike, ArrayLike, ArrayLike]:
        """`(parents, children, costs)`, with an entry per move. `parents` index into `states`."""

    def is_goal(self, states: Keys, /) -> ArrayLike:
        """A boolean for each of `states`. A path ends at the first goal that it reaches."""


class FeatureGraph(Graph, Protocol):
    """A `Graph` whose `expand` gives features in place of costs. A move costs `features @ weights`.

    The features are an `(M, F)` array, or `M` row numbers in the graph's `feature_table`, which may
    be sparse. The graph may also have `feature_names`, and a `heuristic(states, weights)` that
    bounds the soft cost-to-go from below, and is `-inf` where it knows no bound.
    """


@dataclass(frozen=True, eq=False)
class Weighted:
    """A `FeatureGraph` with its weights, which makes it a `Graph`."""

    features: FeatureGraph
    weights: Floats

    @property
    def start(self) -> int:
        return self.features.start

    def expand(self, states: Keys) -> tuple[ArrayLike, ArrayLike, ArrayLike]:
        return Source(self).expand(np.asarray(states, np.int64))[:3]

    def is_goal(self, states: Keys) -> ArrayLike:
        return self.features.is_goal(states)

    @property
    def heuristic(self) -> Heuristic | None:
        return Source(self).heuristic


class Moves(NamedTuple):
    parents: Ints  # in rising order
    children: Keys
    costs: Floats
    features: Any  # an (M, F) array, rows of the table, or None


class Source:
    """A user's graph, with every answer checked. Feature graphs cost 0 until they get weights."""

    def __init__(
        self,
        graph: Graph,
        weights: ArrayLike | None = None,
        heuristic: Heuristic | None = None,
        *,
        has_features: bool = False,
    ) -> None:
        if isinstance(graph, Weighted):
            weights = graph.weights if weights is None else weights
            graph = graph.features
        if lacking := [name for name in ("start", "expand", "is_goal") if not hasattr(graph, name)]:
            raise InputError(
                f"A graph needs start, expand and is_goal, but this {type(graph).__name__} has no "
                f"{lacking[0]}. To build one from plain functions, use from_successors."
            )
        if not isinstance(graph.start, Integral) or not -(2**63) <= graph.start < 2**63:
            raise InputError(
                f"The start must be an int64 key, not {graph.start!r}. For other kinds of state, "
                "use from_successors."
            )
        if heuristic is not None and not callable(heuristic):
            raise InputError(f"The heuristic must be a function of states, not {heuristic!r}.")
        self.graph: Graph = graph
        self.start: int = int(graph.start)
        self._given: Heuristic | None = heuristic
        self.has_features: bool = has_features or weights is not None
        # A plain `Graph` is searched with a heuristic only if it is passed one.
        self.uses_own_heuristic: bool = self.has_features or isinstance(graph, Successors)
        self.is_ranked: bool = callable(getattr(graph, "rank", None))
        self.table: Table = _as_table(getattr(graph, "feature_table", None))
        self.width: int | None = None if self.table is None else self.table.shape[1]
        self.weights: Floats | None = None
        self._row_costs: Floats = np.empty(0)
        if weights is not None:
            self.reweigh(weights)
        elif self.table is not None and not has_features:
            raise InputError(_NO_WEIGHTS)

    def starting_at(self, start: int) -> "Source":
        moved = copy(self)
        moved.start = start
        return moved

    def reweigh(self, weights: ArrayLike) -> None:
        self.weights = as_floats(self._in_order(weights), "the weights").copy()
        if self.weights.ndim != 1 or not self.weights.size or not np.isfinite(self.weights).all():
            raise InputError(f"The weights must be a list of finite numbers, not {weights!r}.")
        self._check_width(len(self.weights))
        if self.table is not None:
            self._row_costs = self.table @ self.weights

    def _in_order(self, weights: Any) -> Any:
        names = getattr(self.graph, "feature_names", None)
        if (
            names is None
            or not hasattr(weights, "keys")
            or set(weights.keys()) == set(range(len(names)))
        ):
            return weights
        if set(weights.keys()) != set(names):
            raise InputError(f"The weights must name each of the graph's features: {list(names)}.")
        return [weights[name] for name in names]

    def _check_width(self, width: int) -> None:
        if self.width not in (None, width):
            raise InputError(
                "Every move needs one feature per weight, but the graph and the weights mix "
                f"lengths {self.width} and {width}."
            )
        self.width = width

    @property
    def own_heuristic(self) -> Any:
        return getattr(self.graph, "heuristic", None) if self.uses_own_heuristic else None

    @property
    def heuristic(self) -> Heuristic | None:
        own, weights = self.own_heuristic, self.weights
        if self._given is not None or own is None:
            return self._given
        return (lambda states: own(states, weights)) if self.has_features else own

    def estimate(self, keys: Keys, heuristic: Heuristic | None = None) -> Floats:
        heuristic = heuristic or self.heuristic
        if heuristic is None or not len(keys):
            return np.full(len(keys), -np.inf)
        states = self.graph.batch(keys) if isinstance(self.graph, Successors) else keys.copy()
        try:
            answer = heuristic(states)
        except (TypeError, ValueError, IndexError) as error:
            error.add_note("A heuristic is given a batch of states, and returns a number for each.")
            raise
        bounds = as_floats(answer, "the heuristic's answer")
        if bounds.shape not in ((), keys.shape):
            raise InputError(
                f"The heuristic takes a batch of states and gives one number for each, but for "
                f"{len(keys)} it gave the shape {bounds.shape}."
            )
        bounds = np.broadcast_to(bounds, keys.shape)
        if np.isnan(bounds).any():
            raise InputError(f"The heuristic is NaN at {self.name(keys[np.isnan(bounds)][0])}.")
        return bounds

    def is_goal(self, keys: Keys) -> Mask:
        goals = np.asarray(self.graph.is_goal(keys.copy()))
        if goals.shape != keys.shape or goals.dtype != bool:
            raise InputError(
                f"is_goal must give one boolean per state, but for {len(keys)} it gave "
                f"{goals.dtype} values of shape {goals.shape}."
            )
        return goals

    def ranks(self, keys: Keys) -> Keys:
        ranks = _integers(self.graph.rank(keys.copy()), "ranks")  # type: ignore[attr-defined]
        if ranks.shape != keys.shape:
            raise InputError(
                f"rank must give one integer per state, but for {len(keys)} it gave {len(ranks)}."
            )
        return ranks

    def expand(self, keys: Keys) -> Moves:
        answer = self.graph.expand(keys.copy())
        if not isinstance(answer, tuple | list) or len(answer) != 3:
            raise InputError("expand must return three arrays: parents, children and costs.")
        parents, children = _integers(answer[0], "parents"), _integers(answer[1], "children")
        third = np.asarray(answer[2])
        if not (len(parents),) == children.shape == third.shape[:1]:
            raise InputError(
                "expand must give one parent, child and cost per move, but their shapes are "
                f"{parents.shape}, {children.shape} and {third.shape}."
            )
        if not len(parents):
            return Moves(parents, children, np.empty(0), None)
        if (parents[1:] < parents[:-1]).any():
            order = np.argsort(parents, kind="stable")
            parents, children, third = parents[order], children[order], third[order]
        if parents[0] < 0 or parents[-1] >= len(keys):
            raise InputError(
                f"The parents from expand must be positions in its batch of {len(keys)} states, "
                f"not the states themselves, but they run from {parents[0]} to {parents[-1]}."
            )
        moves = Moves(parents, children, *self._price(third))
        if np.isfinite(moves.costs).all():
            return moves
        absent = (moves.costs == np.inf) & (not self.has_features)
        if (bad := np.flatnonzero(~np.isfinite(moves.costs) & ~absent)).size:
            raise InputError(
                f"The move from {self.name(keys[parents[bad[0]]])} to "
                f"{self.name(children[bad[0]])} has "
                + ("a feature that is not finite." if self.has_features else "a NaN or -inf cost.")
            )
        return Moves(parents[~absent], children[~absent], moves.costs[~absent], None)

    def _price(self, third: NDArray[Any]) -> tuple[Floats, Any]:
        if not self.has_features:
            if third.ndim != 1:
                raise InputError(_NO_WEIGHTS)
            return as_floats(third, "the costs from expand"), None
        if self.table is not None:
            rows = _integers(third, "rows of the feature_table")
            if rows.min() < 0 or rows.max() >= self.table.shape[0]:
                raise InputError(
                    f"expand gave rows from {rows.min()} to {rows.max()}, but the feature_table "
                    f"has {self.table.shape[0]}."
                )
            return (np.zeros(len(rows)) if self.weights is None else self._row_costs[rows]), rows
        if third.ndim != 2:
            raise InputError(
                "A feature graph's expand must give an (M, F) array of features, or rows of its "
                f"feature_table. This one gave the shape {third.shape}, and has no such table."
            )
        features = as_floats(third, "the features from expand")
        self._check_width(features.shape[1])
        with np.errstate(invalid="ignore"):
            weights = np.zeros(features.shape[1]) if self.weights is None else self.weights
            return features @ weights, features

    def labels(self, keys: Keys) -> list[Any]:
        return self.graph.states(keys) if isinstance(self.graph, Successors) else keys.tolist()

    def label_array(self, keys: Keys) -> NDArray[Any]:
        is_plain = not isinstance(self.graph, Successors)
        return keys if is_plain else pd.Series(self.labels(keys)).to_numpy()

    def keys(self, states: Sequence[Hashable] | ArrayLike) -> Keys:
        if isinstance(self.graph, Successors):
            return self.graph.keys(states)
        return _integers(states, "states")

    def name(self, key: int | np.integer[Any]) -> str:
        return f"state {self.labels(np.array([key], np.int64))[0]!r}"

    def follow(self, path: Any, what: str, start: int) -> tuple[Keys, Moves]:
        """A whole path's keys, and the moves that could make each step. Parents are the steps."""
        keys = self.keys(path)
        if not len(keys) or keys[0] != start:
            raise InputError(f"{what} must begin at the start, {self.name(start)}.")
        goals = self.is_goal(keys)
        if goals[:-1].any():
            raise InputError(f"{what} goes on past a goal, {self.name(keys[goals.argmax()])}.")
        if not goals[-1]:
            raise InputError(f"{what} ends at {self.name(keys[-1])}, which is not a goal.")
        if len(keys) == 1:
            return keys, Moves(keys[:0], keys[:0], np.empty(0), None)
        moves = self.expand(keys[:-1])
        taken = moves.children == keys[moves.parents + 1]
        if (
            missing := np.flatnonzero(np.bincount(moves.parents[taken], None, len(keys) - 1) == 0)
        ).size:
            before, after = keys[missing[0] : missing[0] + 2]
            raise InputError(
                f"{what} goes from {self.name(before)} to {self.name(after)} in step "
                f"{missing[0] + 1}, but the graph has no such move."
            )
        features = None if moves.features is None else moves.features[taken]
        return keys, Moves(
            moves.parents[taken], moves.children[taken], moves.costs[taken], features
        )


_NO_WEIGHTS = "This graph gives features, not costs. Pass weights, or search fit.graph(graph)."


def _integers(given: Any, what: str) -> Keys:
    try:
        array = np.asarray(given)
    except ValueError:
        raise InputError(f"The {what} must be a flat array of integers, not nested.") from None
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise InputError(
            f"The {what} must be a flat array of integers, not {array.dtype} values of shape "
            f"{array.shape}."
        )
    return np.ascontiguousarray(array, np.int64)


def _as_table(given: Any) -> Table:
    if given is None:
        return None
    is_sparse = sparse.issparse(given)
    table = given.tocsr() if is_sparse else as_floats(given, "the feature_table")
    if table.ndim != 2 or not np.isfinite(table.data if is_sparse else table).all():
        raise InputError("The feature_table must be a two-dimensional array of finite numbers.")
    return table
