"""Possessions as paths. Each action is three moves: its kind, its direction, and then its cell.

Listed whole, a history of two actions has billions of moves. But no feature needs more of it than
the last action's kind, direction and range, and each stage needs less than the one before. So the
same sum over possessions takes about a million.
"""

from collections.abc import Iterable
from functools import lru_cache, partial
from itertools import chain
from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from intentio._support.arrays import Floats, Ints, Mask, Matrix, offsets_of, spans
from intentio.domains.soccer import features
from intentio.domains.soccer.features import (
    CHOICES,
    END,
    OTHERWISE,
    RECEIPTS,
    Columns,
    Some,
    receipt_of,
)
from intentio.domains.soccer.pitch import (
    DIRECTIONS,
    RANGES,
    STILL,
    Pitch,
    centre_of,
    direction_of,
    range_of,
)
from intentio.domains.soccer.play import KINDS, MOVING, PASS, SHOT, Steps

ANYWHERE, AFTER_SHOT, AFTER_END = range(3)  # the start, which leads to every cell, and the goals


class PitchGraph:
    """A `paths.FeatureGraph`. Each kind of state is an array of its keys.

    Attributes:
        won: By cell, where a possession begins.
        held: By cell, and the kind, direction and range of the action that brought the ball.
        chosen: By cell, the next action's kind, the direction in which the ball came, and for a
            pass its receipt.
        aimed: By cell, and the next action's kind and direction, and for a pass its range.
        offsets: State `s` has the moves `offsets[s]` to `offsets[s + 1]`.
        sources, targets, rows: Per move. Within a state, they are in the order of their targets.
    """

    start = ANYWHERE

    def __init__(self, pitch: Pitch) -> None:
        self.pitch, self.states = pitch, AFTER_END + 1
        self.won = self._new_states(pitch.cells)
        self.held = self._new_states(pitch.cells, MOVING, DIRECTIONS, len(RANGES))
        self.chosen = self._new_states(pitch.cells, MOVING, DIRECTIONS, len(RECEIPTS))
        self.aimed = self._new_states(pitch.cells, MOVING, DIRECTIONS, len(RANGES))
        names: dict[str, int] = {name: column for column, name in enumerate(CHOICES)}
        moves, tables = [], list[Any]()
        for sources, targets, rows, count, columns in self._stages():
            moves.append((sources, targets, rows + sum(table.shape[0] for table in tables)))
            tables.append(_table(columns, count, names))
        for table in tables:
            table.resize((table.shape[0], len(names)))
        self.feature_names = tuple(names)
        self.feature_table = sparse.vstack(tables, format="csr")
        sources, targets, rows = map(np.concatenate, zip(*moves, strict=True))
        order = np.lexsort((targets, sources))
        self.sources, self.targets, self.rows = sources[order], targets[order], rows[order]
        self.offsets = offsets_of(self.sources, self.states).astype(np.int64)

    def _new_states(self, *shape: int) -> Ints:
        first, self.states = self.states, self.states + prod(shape)
        return np.arange(first, self.states).reshape(shape)

    def _stages(self) -> Iterable[tuple[Ints, Ints, Ints, int, Columns]]:
        """Each stage's sources, targets and rows, and the height and columns of its table."""
        cells, centre = self.pitch.cells, partial(centre_of, self.pitch)

        def own_rows(sources: Ints, targets: Ints, columns: Columns) -> Any:
            return sources, targets, np.arange(len(sources)), len(sources), columns

        yield own_rows(np.full(cells, ANYWHERE), self.won, iter(()))

        cell, choice = _grid(cells, len(KINDS))
        columns = features.first_choice(choice, *centre(cell))
        begun = self._after(choice, cell, STILL, OTHERWISE)
        yield own_rows(self.won[cell], begun, columns)

        kind, origin, target = _grid(MOVING, cells, cells)
        along, across = np.subtract(centre(target), centre(origin))
        landed = self.landed(kind, origin, target)
        aimed = self._aimed_at(landed, origin)
        # Flights by the same number of columns and rows share a row of the table. Passes share one
        # only with their mirror images.
        column, row = np.subtract(*(np.divmod(c, self.pitch.rows) for c in (target, origin)))
        shift = (column * 2 * self.pitch.rows + row) * MOVING + kind
        mirror = np.arange(cells).reshape(-1, self.pitch.rows)[:, ::-1].ravel()
        pair = np.minimum(origin * cells + target, mirror[origin] * cells + mirror[target])
        keys = np.where(kind == PASS, pair * MOVING + kind, shift)
        _, one, rows = np.unique(keys, return_index=True, return_inverse=True)
        columns = features.flight(kind[one], *centre(origin[one]), along[one], across[one])
        yield aimed, landed, rows, len(one), columns
        possible = np.zeros(self.states, bool)
        possible[aimed] = possible[landed] = True

        cell, kind, came, reach, choice = _grid(*self.held.shape, len(CHOICES))
        real = possible[self.held[cell, kind, came, reach]]
        cell, kind, came, reach, choice = (a[real] for a in (cell, kind, came, reach, choice))
        # An action pays for its cell here, one move late, which keeps the flights' table small.
        columns = chain(
            features.arrival(kind, *centre(cell)),
            features.later_choice(choice, *centre(cell), kind, came, reach),
        )
        after = self._after(choice, cell, came, receipt_of(kind, reach))
        yield own_rows(self.held[cell, kind, came, reach], after, columns)
        possible[after] = possible[begun] = True

        chosen = np.flatnonzero(possible[self.chosen])
        place, direction, reach = _grid(len(chosen), DIRECTIONS, len(RANGES))
        cell, kind, came, receipt = np.unravel_index(chosen[place], self.chosen.shape)
        real = possible[aimed := self.aimed[cell, kind, direction, reach]]
        cell, kind, came, receipt, direction, reach = (
            a[real] for a in (cell, kind, came, receipt, direction, reach)
        )
        columns = features.aim(kind, *centre(cell), came, receipt, direction, reach)
        yield own_rows(self.chosen[cell, kind, came, receipt], aimed[real], columns)

    def _after(self, choice: Ints, cell: Ints, came: Ints | int, receipt: Ints | int) -> Ints:
        moving = self.chosen[cell, np.minimum(choice, MOVING - 1), came, receipt * (choice == PASS)]
        return np.select([choice == SHOT, choice == END], [AFTER_SHOT, AFTER_END], moving)

    def _aimed_at(self, landed: Ints, origin: Ints) -> Ints:
        _, kind, direction, reach = self.describe(landed)
        return np.asarray(self.aimed[origin, kind, direction, reach * (kind == PASS)])

    def landed(self, kind: Ints, origin: Ints, target: Ints) -> Ints:
        along, across = np.subtract(centre_of(self.pitch, target), centre_of(self.pitch, origin))
        return np.asarray(
            self.held[target, kind, direction_of(along, across), range_of(along, across)]
        )

    def expand(self, states: Ints) -> tuple[Ints, Ints, Ints]:
        parents, moves = self.moves_from(states)
        return parents, self.targets[moves], self.rows[moves]

    def is_goal(self, states: Ints) -> Mask:
        return np.asarray((states == AFTER_SHOT) | (states == AFTER_END))

    def moves_from(self, states: Ints) -> tuple[Ints, Ints]:
        """Per move, its state's position in `states`, and its number."""
        return spans(self.offsets[states], self.offsets[states + 1])

    def costs(self, weights: Floats) -> Floats:
        return np.asarray(self.feature_table @ weights)[self.rows]

    def paths(self, steps: Steps) -> list[Ints]:
        """The states of each possession."""
        kind, shoots = np.minimum(steps.kind, MOVING - 1), steps.kind == SHOT
        landed = self.landed(kind, steps.origin, steps.target)
        _, last, came, reach = self.describe(np.roll(landed, 1))
        came = np.where(steps.first, STILL, came)
        receipt = np.where(steps.first, OTHERWISE, receipt_of(last, reach))
        stages = (
            np.where(steps.first, self.won[steps.origin], -1),
            self._after(steps.kind, steps.origin, came, receipt),
            np.where(shoots, -1, self._aimed_at(landed, steps.origin)),
            np.where(shoots, -1, landed),
            np.where(steps.last & ~shoots, AFTER_END, -1),
        )
        states = np.column_stack(stages).ravel()
        states = states[states >= 0]
        return np.split(states, np.flatnonzero(self.is_goal(states)) + 1)[:-1]

    def describe(self, held: Ints) -> tuple[Ints, ...]:
        """The cell, kind, direction and range of `held` states."""
        return np.unravel_index(held - self.held.flat[0], self.held.shape)


@lru_cache(maxsize=2)
def graph_of(pitch: Pitch) -> PitchGraph:
    return PitchGraph(pitch)


def _grid(*shape: int) -> Ints:
    return np.indices(shape).reshape(len(shape), -1)


def _table(columns: Columns, height: int, names: dict[str, int]) -> Matrix:
    """Adds any new feature to `names`."""
    rows, numbers, values = [np.empty(0, np.int32)], [np.empty(0, np.int32)], [np.empty(0)]
    for name, column in columns:
        given = column.values if isinstance(column, Some) else column
        kept = np.flatnonzero(given if given.dtype == bool else given != 0)
        rows.append((column.moves[kept] if isinstance(column, Some) else kept).astype(np.int32))
        numbers.append(np.full(len(kept), names.setdefault(name, len(names)), np.int32))
        values.append(given[kept])
    entries = np.concatenate(values), (np.concatenate(rows), np.concatenate(numbers))
    return sparse.csr_array(entries, shape=(height, len(names)))
