"""A policy's outcomes as weighted averages of the logged steps, and each step's influence on them.

A step on the pair `(s, a)` weighs `π(a|s) / N(s, a)`, where `π` may be the plan of its own fold.
With `V` an outcome's values and `d` the visits in the chain that these weights make, its influence
is `d(s)` times its share of the weight in `s` times `outcome + V(s') - V(s)`.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from intentio._support.arrays import Floats, Ints, Mask, reached, sum_by
from intentio.analysis.diagnostics.measures import LONG_RUN_DISCOUNT
from intentio.analysis.effects.grouped_passes import Influence
from intentio.analysis.effects.logged import LoggedSteps
from intentio.model import Problem, signals_of
from intentio.planning import Chain, Limit, Run, closed_classes, stopped_at

MOST_ENDINGS = 20  # that get an interval. Each takes a solve.

_LEAST_SHARE = 0.02  # of its weight under the real plan, so that one looping step is no trap
_NO_WEIGHT = 0.1
_STICKING = 0.2  # of the chance of leaving a state under the real plan
_RARE = 1e-14


class _Walk(NamedTuple):
    chain: Chain
    discount: float
    visits: Floats


class _Total(NamedTuple):
    """The expected sum of one amount, and how each group, start and logged frequency moves it."""

    value: float
    of_groups: Floats
    of_frequencies: Floats
    of_starts: Floats
    signal: tuple[str, Floats] | None  # whose noise counts, and with what weight in each group


class Forecast:
    """`means` has the rows of `row_names`, and then the spend of each limit.

    Args:
        policies: `(folds, pairs)`, if `run` itself was chosen on the log.
        anticipates: Whether one state's frequencies move the choices that lead there.
    """

    def __init__(
        self,
        run: Run,
        steps: LoggedSteps,
        limits: list[Limit],
        endings: Ints,
        policies: Floats | None = None,
        anticipates: bool = False,
    ) -> None:
        self._steps, self._groups, self._expansion = steps, steps.groups, run.expansion
        self._world, self._anticipates = Problem.of(run.expansion.mdp), anticipates
        self._signals = signals_of(run.expansion.base)
        self._entries(run, policies)
        discount, whole = self._world.discount, self._walk(1.0)
        finite = not self._trapped.any()
        planning = whole if discount == 1 else self._walk(discount)
        averaging = whole if finite else planning if discount < 1 else self._walk(LONG_RUN_DISCOUNT)
        self._planning = planning
        # The share of episodes that each logged step speaks for. A stay in a state counts once.
        arrivals = np.minimum(averaging.visits * (1 - self._moves.diagonal()), 1.0)
        self.weights = self._per_step(arrivals[self._node] * self._chance)

        totals = [self._total(averaging, np.ones(len(self._node)))]
        totals += [self._total(averaging, self._paid(name), name) for name in self._signals]
        unfinished = self._trapped | (self._expansion.state < 0)
        stops = [*(self._expansion.first[endings]), unfinished]
        totals += [self._arriving(whole, stop) for stop in stops]
        if limits:
            totals.append(
                totals[0]
                if planning is averaging
                else self._total(planning, np.ones(len(self._node)))
            )
        totals += [self._total(planning, self._cost(x), x.signal) for x in limits]
        self._totals = totals
        self._combine(whole, finite, finite or discount < 1, endings, limits)

    def influences(self) -> tuple[list[Influence], Floats, Floats]:
        """On some totals, and from those to the rows: with the tilt fixed, and if the tilt follows
        the frequencies."""
        found = [Influence(x.of_groups, x.of_starts, x.signal) for x in self._totals]
        slopes = self._jacobian
        if not self._anticipates:
            return found, slopes, slopes
        found += [Influence(x.of_frequencies, np.zeros_like(x.of_starts)) for x in self._totals]
        return found, np.vstack([slopes, np.zeros_like(slopes)]), np.vstack([slopes, slopes])

    def _entries(self, run: Run, policies: Floats | None) -> None:
        """One for each copy of a group, or in a given world of a transition, that may be met."""
        groups, expansion, base = self._groups, self._expansion, self._steps.world
        pair, move, target = expansion.moves()
        if self._steps.evidence is None:
            own = np.full(len(base.layout), len(groups.pair))  # The last is for those never logged.
            own[groups.pair] = np.arange(len(groups.pair))
            group, weight = own[expansion.pair[pair]], run.expanded[pair] * base.matrix.data[move]
            fallback = real = weight
        else:
            group = np.tile(np.arange(len(groups.pair)), expansion.levels)
            copies = (base.matrix.nnz * np.arange(expansion.levels)[:, None] + groups.move).ravel()
            pair, target = pair[copies], target[copies]
            share = (groups.size / sum_by(groups.pair, groups.size, 0)[groups.pair])[group]
            fallback = real = weight = share * run.expanded[pair]
            if policies is not None:
                weight = np.maximum(
                    share * policies[groups.fold[group], pair], _LEAST_SHARE * weight
                )
                usable = np.maximum(run.expanded, policies.max(axis=0)) > 0
                fallback = fallback / 1e3 + groups.size[group] * usable[pair]
        node, size = self._world.layout.state[pair], len(self._world.start)
        # Where no step agrees with its fold's plan, or those that do seldom get out, little is
        # known of the plan. The logged steps that some plan allows stand in.
        total, leaving = (sum_by(node, weight * x, size) for x in (1, target != node))
        sticks = leaving < _STICKING * total * sum_by(node, real * (target != node), size)
        lost, ends = (total < _NO_WEIGHT) | sticks, run.lifetime[0] is not None
        while True:
            chosen = np.where(lost[node], fallback, weight)
            chance = chosen / sum_by(node, chosen, size)[node].clip(1e-300)
            met = chance > _RARE
            met &= reached(node[met], target[met], self._world.start > 0)[node]
            self._moves = sparse.csr_array((chance[met], (node[met], target[met])), (size, size))
            self._trapped = closed_classes(self._moves) >= 0
            if not ends or not (self._trapped & ~lost).any():
                break
            lost |= self._trapped
        self._node, self._target, self._chance = node[met], target[met], chance[met]
        self._pair, self._group = pair[met], group[met]

    def _walk(self, discount: float) -> _Walk:
        stopped = discount == 1 and self._trapped.any()
        chain = Chain(stopped_at(self._moves, self._trapped) if stopped else self._moves, discount)
        return _Walk(chain, discount, chain.visits(self._world.start))

    def _paid(self, signal: str) -> Floats:
        if signal in self._groups.signals:
            return np.asarray(self._groups.signals[signal][self._group])
        return np.asarray(self._signals[signal][self._expansion.pair[self._pair]])

    def _cost(self, limit: Limit) -> Floats:
        if limit.signal:
            return self._paid(limit.signal)
        if limit.on_arrival is not None:
            return np.asarray(np.append(limit.on_arrival, 0.0)[self._expansion.state[self._target]])
        return np.asarray(limit.cost[self._expansion.pair[self._pair]])

    def _arriving(self, walk: _Walk, stops: Mask | np.integer) -> _Total:
        paid = np.zeros(len(self._world.start))
        paid[stops] = 1.0
        return self._influenced(walk, walk.chain.values(paid), 0.0, None)

    def _total(self, walk: _Walk, amounts: Floats, signal: str | None = None) -> _Total:
        paid = sum_by(self._node, self._chance * amounts, len(self._world.start))
        return self._influenced(walk, walk.chain.values(paid), amounts, signal)

    def _influenced(
        self, walk: _Walk, values: Floats, amounts: Floats | float, signal: str | None
    ) -> _Total:
        node, evidence = self._node, self._steps.evidence
        surprise = amounts + walk.discount * values[self._target] - values[node]
        gains = walk.visits[node] * self._chance * surprise
        value, of_groups = float(self._world.start @ values), self._per_step(gains)
        of_starts = np.zeros(len(self._expansion.first))
        if evidence is None:
            of_groups = self._centred(of_groups)
        elif evidence.starts is not None:
            ahead = values[self._expansion.first] - value
            of_starts = ahead * (evidence.starts > 0) / evidence.starts.sum()
        later = self._anticipated(gains) if self._anticipates else np.empty(0)
        noise = (signal, self._group_weights(walk)) if signal else None
        return _Total(value, of_groups, later, of_starts, noise)

    def _anticipated(self, gains: Floats) -> Floats:
        """A frequency is a reward to the soft plan, so it also moves the choices before it.

        This is the adjoint of that, as in the gradient of the likelihood.
        """
        pair, size, groups = self._pair, len(self._world.start), self._groups
        policy = sum_by(pair, self._chance, 0)
        onwards = sum_by(pair, gains, 0)[pair] * self._chance / policy[pair]
        pull = self._planning.chain.signed_visits(
            self._planning.discount * sum_by(self._target, onwards, size)
        )
        pairs = len(self._steps.world.layout)
        moved = sum_by(self._expansion.pair[pair], pull[self._node] * self._chance, pairs)
        return self._centred(moved[groups.pair] / sum_by(groups.pair, groups.size, 0)[groups.pair])

    def _centred(self, influence: Floats) -> Floats:
        """One more of an action makes the others in its state rarer."""
        size, state = self._groups.size, self._steps.world.layout.state[self._groups.pair]
        means = sum_by(state, size * influence, 0)[state] / sum_by(state, size, 0)[state]
        return influence - means

    def _per_step(self, of_entries: Floats) -> Floats:
        size = self._groups.size
        return sum_by(self._group, of_entries, len(size))[: len(size)] / size

    def _group_weights(self, walk: _Walk) -> Floats:
        return self._per_step(walk.visits[self._node] * self._chance)

    def _combine(
        self, whole: _Walk, finite: bool, spends: bool, endings: Ints, limits: list[Limit]
    ) -> None:
        """From the totals to the rows, some of which are ratios."""
        values, signals = np.array([total.value for total in self._totals]), len(self._signals)
        unit = np.eye(len(values))

        def ratio(above: int, below: int) -> tuple[float, Floats]:
            steps = values[below] or 1.0
            return values[above] / steps, (
                unit[above] - values[above] / steps * unit[below]
            ) / steps

        def plain(total: int, known: bool = True, more: float = 0.0) -> tuple[float, Floats]:
            return values[total] + more if known else np.nan, unit[total]

        rows = [plain(total, finite) for total in range(1 + signals)]
        rows += [ratio(total, 0) for total in range(1, 1 + signals)]
        solved = dict(zip(endings.tolist(), range(1 + signals, len(values)), strict=False))
        for end in np.flatnonzero(self._steps.world.stops).tolist():
            chance = float(whole.visits[self._expansion.first[end]])
            rows.append(plain(solved[end]) if end in solved else (chance, np.zeros(len(values))))
        rows.append(plain(last := 1 + signals + len(endings)))
        for total, limit in enumerate(limits, last + 2):
            rows.append(
                ratio(total, last + 1) if limit.per_step else plain(total, spends, limit.at_start)
            )
        self.means = np.array([mean for mean, _ in rows])
        self._jacobian = np.column_stack([slope for _, slope in rows])
