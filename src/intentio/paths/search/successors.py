"""Graphs from plain Python functions on hashable states."""

import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from intentio.errors import InputError

_numbering = threading.Lock()  # Searches on several threads may share one graph.


def from_successors(
    start: Hashable,
    successors: Callable[[Any], Iterable[tuple[Any, Any]] | Mapping[Any, Any]],
    is_goal: Callable[[Any], bool],
    *,
    heuristic: Callable[..., float] | None = None,
    feature_names: Sequence[str] | None = None,
    rank: Callable[[Any], int] | None = None,
) -> "Successors":
    """A graph whose states are any hashable values. Paths and messages give them back.

    Python runs once per move, so this suits up to about a million states.

    Args:
        start: The first state.
        successors: Gives a state's moves as `(next_state, cost)` pairs, or as
            `(next_state, features)` for a `FeatureGraph`, or as a mapping.
        is_goal: Says whether one state is a goal.
        heuristic: A lower bound on one state's soft cost-to-go: `heuristic(state)`, or with
            features `heuristic(state, weights)`.
        feature_names: For a `FeatureGraph`.
        rank: An integer for one state, which every move raises, as in `Graph`.

    Returns:
        A graph for `softstar`, `exact`, `estimate` or `Example`.
    """
    if not (callable(successors) and callable(is_goal)):
        raise InputError("successors and is_goal must be functions of one state.")
    return Successors(start, successors, is_goal, heuristic, feature_names, rank)


class Successors:
    """Numbers the states as they are met."""

    def __init__(
        self,
        start: Hashable,
        successors: Callable[[Any], Any],
        is_goal: Callable[[Any], bool],
        bound: Callable[..., float] | None,
        feature_names: Sequence[str] | None,
        rank: Callable[[Any], int] | None = None,
    ) -> None:
        self._rank = rank
        self._successors, self._is_goal, self._bound = successors, is_goal, bound
        self._states: list[Any] = []
        self._keys: dict[Hashable, int] = {}
        self.feature_names = feature_names
        self.start = self._key(start)

    def _key(self, state: Hashable) -> int:
        try:
            key = self._keys.get(state)
        except TypeError:
            raise InputError(f"The state {state!r} is not hashable. Use a tuple.") from None
        if key is None:
            with _numbering:
                if (key := self._keys.get(state)) is None:
                    self._states.append(state)
                    key = self._keys[state] = len(self._states) - 1
        return key

    def keys(self, states: Any) -> NDArray[np.int64]:
        return np.fromiter(map(self._key, states), np.int64)

    def states(self, keys: NDArray[np.int64]) -> list[Any]:
        return [self._states[key] for key in keys.tolist()]

    def batch(self, keys: NDArray[np.int64]) -> Any:
        """States for a heuristic: an array if they are integers, as for any graph, else a list."""
        states = self.states(keys)
        plain = all(isinstance(s, int | np.integer) and abs(int(s)) < 2**63 for s in states)
        return np.array(states, np.int64) if plain else states

    def expand(self, keys: NDArray[np.int64]) -> tuple[Any, Any, Any]:
        parents, children, amounts = [], [], []
        for position, state in enumerate(self.states(keys)):
            moves = self._successors(state)
            moves = () if moves is None else moves
            for move in moves.items() if isinstance(moves, Mapping) else moves:
                if not isinstance(move, tuple | list) or len(move) != 2:
                    raise InputError(
                        f"The successors of {state!r} must be (next_state, cost) or "
                        f"(next_state, features) pairs, but one is {move!r}."
                    )
                parents.append(position)
                children.append(self._key(move[0]))
                amounts.append(move[1])
        try:
            return np.array(parents, np.int64), np.array(children), np.array(amounts, np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"Each move needs a cost, or the same number of features as the others: {error}"
            ) from None

    def is_goal(self, keys: NDArray[np.int64]) -> NDArray[np.bool_]:
        return np.array([bool(self._is_goal(state)) for state in self.states(keys)], bool)

    @property
    def rank(self) -> Callable[[NDArray[np.int64]], list[int]] | None:
        if (rank := self._rank) is None:
            return None
        return lambda keys: list(map(rank, self.states(keys)))

    @property
    def heuristic(self) -> Callable[..., list[float]] | None:
        if (bound := self._bound) is None:
            return None
        return lambda states, *weights: [
            bound(state, *weights)
            for state in (states.tolist() if isinstance(states, np.ndarray) else states)
        ]
