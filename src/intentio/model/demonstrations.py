"""A log of what someone did."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from intentio._support import display
from intentio._support.arrays import Floats, Ints, Mask, owners
from intentio._support.wording import counted, listing
from intentio.errors import InputError
from intentio.model.attributes import attribute, matching
from intentio.model.blocks import NONE, Block, Blocks
from intentio.model.checks import as_floats, as_generator, as_number
from intentio.model.labels import Label, Labels, as_labels
from intentio.model.tally import PairCounts, Tally, tally

_TABLE_COLUMNS = ("episode", "step", "state", "action", "next_state", "probability")


class StateEncoder(Protocol):
    def assign(self, source: Any, *, encoding: str = ...) -> "pd.Series[Any]": ...


@dataclass(frozen=True, eq=False)
class Description:
    """What a reader knew of a log, besides its episodes."""

    name: str | None = None  # of its file
    others: tuple[str, ...] = ()  # the first columns of `Block.others`
    finer: tuple[str | None, ...] = ()  # the rest: each halves a binned column, or grows the tree
    steps_back: int = 0  # how many earlier states each one holds
    later: tuple[str, ...] = ()  # signals that are known only after the decision
    attributes: pd.DataFrame | None = None
    endings: tuple[Label, ...] = ()
    encoder: StateEncoder | None = None
    imputed: Mask | None = None  # the episodes whose last state was drawn, and not logged

    def of_episodes(self, kept: Mask) -> "Description":
        attributes, imputed = (x if x is None else x[kept] for x in (self.attributes, self.imputed))
        return replace(self, attributes=attributes, imputed=imputed)  # type: ignore[arg-type]


class ReadLog(NamedTuple):
    blocks: Blocks
    signals: tuple[str, ...]
    tally: Tally | None = None  # if it was made on the way


class Demonstrations:
    """Episodes of states and actions. `len` counts the episodes, and iterating gives them back.

    Args:
        episodes: Each is `(states, actions)` in labels, of any length. One more state than
            actions records where the episode stopped.
        signals: For each name, one sequence per episode, with a number for each action.
    """

    _states: Labels
    _actions: Labels
    _about = Description()
    _counts: PairCounts | None = None  # for a log whose episodes are read only when needed
    _read: Callable[[], ReadLog]

    def __init__(
        self,
        episodes: Iterable[tuple[Iterable[Label], Iterable[Label]]],
        *,
        signals: Mapping[str, Sequence[Any]] | None = None,
    ) -> None:
        if isinstance(episodes, str | pd.DataFrame):
            raise InputError("Use read_demonstrations for a file or a data frame.")
        checked = [_checked_episode(number, episode) for number, episode in enumerate(episodes)]
        steps = np.array([len(actions) for _, actions in checked], np.int64)
        if not steps.any():
            raise InputError("The log has no step: no episode holds an action.")
        offsets = np.cumsum([0, *(len(states) for states, _ in checked)])
        episode = owners(offsets)
        acted = np.arange(len(episode)) - offsets[episode] < steps[episode]

        self._states, state = Labels.encode(np.concatenate([s for s, _ in checked]), "state")
        self._actions, taken = Labels.encode(np.concatenate([a for _, a in checked]), "action")
        action = np.full(len(state), NONE, np.int32)
        action[acted] = taken
        names = tuple(map(check_signal_name, signals or ()))
        values = np.zeros((len(state), len(names)))
        for column, (name, given) in enumerate((signals or {}).items()):
            values[acted, column] = _checked_signal(name, given, steps)
        self._episodes = ReadLog(Blocks.of([Block(offsets, state, action, values)]), names)

    @classmethod
    def _from_blocks(
        cls,
        blocks: Iterable[Block],
        states: Labels,
        actions: Labels,
        signals: Iterable[str],
        tallied: Tally | None = None,
    ) -> "Demonstrations":
        log = cls.__new__(cls)
        log._states, log._actions = states, actions
        log._episodes = ReadLog(Blocks.of(blocks), tuple(signals), tallied)
        return log

    @cached_property
    def _episodes(self) -> ReadLog:
        return self._read()

    @cached_property
    def _tally(self) -> Tally:
        found = self._episodes
        return found.tally or tally(found.blocks, len(self._states), len(self._actions))

    @property
    def _blocks(self) -> Blocks:
        return self._episodes.blocks

    def __getstate__(self) -> dict[str, Any]:
        """A copy holds the episodes, so it does not depend on the files."""
        episodes = {"_episodes": self._episodes}
        return {key: value for key, value in vars(self).items() if key != "_read"} | episodes

    @property
    def steps(self) -> int:
        """The number of actions in all the episodes."""
        return int((self._counts or self._tally).count.sum())

    @property
    def signal_names(self) -> tuple[str, ...]:
        """The names of the signals."""
        return self._episodes.signals

    @property
    def attributes(self) -> pd.DataFrame:
        """A row for each episode, with the columns that describe it."""
        known = self._about.attributes
        return pd.DataFrame(index=pd.RangeIndex(len(self))) if known is None else known.copy()

    @property
    def endings(self) -> tuple[Label, ...]:
        """The terminal states that came from an outcome column, or from the endings of events."""
        return self._about.endings

    @property
    def encoder(self) -> StateEncoder | None:
        """The `Encoder` that made its states from a table's columns, and can label new rows."""
        return self._about.encoder

    def split(
        self, share: float, *, seed: int | np.random.Generator = 0
    ) -> tuple["Demonstrations", "Demonstrations"]:
        """A log of this `share` of the episodes, drawn by `seed`, and a log of the rest."""
        share = as_number(share, "share", "between 0 and 1", lambda value: 0 < value < 1)
        count = min(max(round(share * len(self)), 1), len(self) - 1)
        first = as_generator(seed).permutation(len(self)) < count
        return self._only(first, "the first part"), self._only(~first, "the second part")

    def where(self, /, **attributes: Any) -> "Demonstrations":
        """The episodes whose `attributes` all match, as in `where(site="A", age=lambda x: x > 65)`.

        Each is a value, several values, or a function from the column to True and False. `None`
        matches a gap.
        """
        kept = np.ones(len(self), bool)
        for name, wanted in attributes.items():
            kept &= matching(attribute(self.attributes, name), wanted)
        return self._only(kept, "the selection")

    def _only(self, kept: Mask, what: str) -> "Demonstrations":
        blocks = self._blocks.only(kept)
        if not any((block.action != NONE).any() for block in blocks):
            raise InputError(f"No episode with an action is left in {what}.")
        log = self._from_blocks(blocks, self._states, self._actions, self.signal_names)
        log._about = self._about.of_episodes(kept)
        return log

    def _as_logged(self) -> Iterator[Block]:
        imputed = self._about.imputed
        for block in self._blocks:
            if imputed is not None:
                drawn = imputed[block.first : block.first + len(block.offsets) - 1]
                rows = np.delete(np.arange(len(block.state)), block.offsets[1:][drawn] - 1)
                yield block.take(rows, block.offsets - np.append(0, drawn.cumsum()))
            else:
                yield block

    def __len__(self) -> int:
        return self._blocks.episodes

    def __iter__(self) -> Iterator[tuple[tuple[Label, ...], tuple[Label, ...]]]:
        for block in self._as_logged():
            for first, end in pairwise(block.offsets):
                action = block.action[first:end]
                states = self._states.take(block.state[first:end])
                yield states, self._actions.take(action[action != NONE])

    def to_frame(self) -> pd.DataFrame:
        """The table that `read_demonstrations` reads, with episodes numbered from 0.

        The row where an episode stopped has no action and no signals.
        """
        with_gaps: Any = "Int64" if self._actions.are_integers else object
        actions = pd.array(self._actions.values, with_gaps)
        frames, earlier = [], 0
        for block in self._as_logged():
            episode = owners(block.offsets).astype(np.int64)
            columns = {
                "episode": episode + earlier,
                "step": np.arange(len(episode)) - block.offsets[episode],
                "state": self._states.values[block.state],
                "action": actions.take(block.action, allow_fill=True),
            }
            signals = np.where(block.action == NONE, np.nan, block.signals.T)
            frames.append(
                pd.DataFrame(columns | dict(zip(self.signal_names, signals, strict=True)))
            )
            earlier += len(block.offsets) - 1
        return pd.concat(frames, ignore_index=True)

    def __repr__(self) -> str:
        if "_episodes" not in vars(self):
            return f"<Demonstrations: {counted(self.steps, 'step')}, counted on disk>"
        return (
            f"<Demonstrations: {counted(len(self), 'episode')}, {counted(self.steps, 'step')}, "
            f"signals: {listing(self.signal_names) or 'none'}{self._made_from_columns()}>"
        )

    def _made_from_columns(self) -> str:
        if self._about.attributes is None:
            return ""
        named: dict[str, list[Any]] = {
            "endings": list(self.endings),
            "attributes": list(self._about.attributes.columns),
        }
        lists = (f"; {kind}: {listing(map(str, names))}" for kind, names in named.items() if names)
        return f"{''.join(lists)}; {counted(len(self._states) - len(self.endings), 'state')}"

    def _repr_html_(self) -> str:
        loaded = "_episodes" in vars(self)  # Showing a log must not read it again.
        facts = {
            "episodes": f"{len(self):,}" if loaded else None,
            "steps": f"{self.steps:,}",
            "states": display.labels(self._states.values),
            "actions": display.labels(self._actions.values),
            "signals": display.labels(self.signal_names) if loaded else None,
        }
        return display.card("Demonstrations", display.facts(facts))


def check_log(given: object) -> None:
    if not isinstance(given, Demonstrations):
        raise InputError(
            f"Expected Demonstrations, not {type(given).__name__}. "
            "Use read_demonstrations for a file or a data frame."
        )


def check_signal_name(name: object) -> str:
    if not isinstance(name, str) or not name or name in _TABLE_COLUMNS:
        raise InputError(
            f"A signal cannot be named {name!r}. Use any text but {', '.join(_TABLE_COLUMNS)}."
        )
    return name


def _checked_episode(number: int, episode: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    try:
        states, actions = episode
    except (TypeError, ValueError):
        raise InputError(f"Episode {number} must be a pair (states, actions).") from None
    try:
        states, actions = as_labels(states, "state"), as_labels(actions, "action")
    except InputError as error:
        raise InputError(f"Episode {number}: {error}") from None
    if not len(states) or len(states) - len(actions) not in (0, 1):
        raise InputError(
            f"Episode {number} has {counted(len(states), 'state')} and "
            f"{counted(len(actions), 'action')}. It needs at least one state, and either as "
            "many states as actions or one more."
        )
    return states, actions


def _checked_signal(name: str, given: Sequence[Any], steps: Ints) -> Floats:
    what = f"the signal {name!r}"
    if len(given) != len(steps):
        raise InputError(f"Give {what} as one sequence for each of the {len(steps)} episodes.")
    parts = [as_floats(values, what) for values in given]
    for number, (values, count) in enumerate(zip(parts, steps, strict=True)):
        if values.shape != (count,) or not np.isfinite(values).all():
            raise InputError(
                f"In episode {number}, {what} needs a finite number for each of its "
                f"{counted(count, 'action')}."
            )
    return np.concatenate(parts)
