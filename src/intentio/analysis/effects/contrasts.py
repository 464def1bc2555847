"""The effect of the rules on each outcome: with them minus without, with a 95% interval."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from intentio._support.arrays import Floats, Ints
from intentio.analysis.diagnostics.measures import follows_log, row_names
from intentio.analysis.effects.folds import Folds
from intentio.analysis.effects.forecast import MOST_ENDINGS, Forecast
from intentio.analysis.effects.logged import FOLDS, LoggedSteps
from intentio.analysis.effects.probes import probes_of
from intentio.analysis.effects.sampling import Spread
from intentio.analysis.effects.scenarios import Effect, Scenario
from intentio.errors import ConvergenceError, IntentioError, quietly
from intentio.methods.protocol import Inference, Method
from intentio.planning import Avoid, Budget, Plan, Rules
from intentio.rewards import Frequencies

MOST_RULES = 8  # that each get intervals of their own

_SLIGHT = 0.1  # of a half-width: so little flattery leaves the plan's own figure standing

_log = logging.getLogger("intentio")


@dataclass(frozen=True, eq=False)
class Effects:
    overall: Effect
    of_rules: list[Effect]
    spending: dict[str, tuple[float, float, float]]  # on other data: an estimate, and its interval
    covers: str  # the source of error, as `answer` words it


class _Estimates(NamedTuple):
    means: dict[Scenario, Floats]  # on episodes that did not choose the plan
    reach: dict[Scenario, Floats]  # below and above the effect against that scenario
    spending: dict[str, tuple[float, float, float]]
    covers: str


class Study:
    """`others` holds the plan without any rule, and then the plan without each."""

    def __init__(
        self,
        method: Method,
        found: Inference,
        steps: LoggedSteps,
        seen: Frequencies,
        ruled: Scenario,
        others: list[Scenario],
        rng: np.random.Generator,
    ) -> None:
        self._method, self._found, self._steps, self._seen = method, found, steps, seen
        self._ruled, self._others, self._rng = ruled, others, rng
        self._world = ruled.run.expansion.base
        self._limits = Rules.of(
            [r for r in ruled.rules if isinstance(r, Budget)], self._world
        ).limits
        self._names = row_names(self._world)
        self._compared = others if len(others) <= 1 + MOST_RULES else others[:1]
        self._scenarios = list(dict.fromkeys([ruled, *self._compared]))
        self._own = {one: one.means(self._limits) for one in dict.fromkeys([ruled, *others])}

    def effects(self) -> Effects:
        _log.info("Working out the effects")
        ruled, estimated = self._ruled, self._steps.evidence is not None
        found = _Estimates(self._own, {}, {}, "world" if estimated else "frequencies")
        needed = len(self._scenarios) > 1 or (estimated and (self._limits or self._chosen(ruled)))
        with quietly(), suppress(ConvergenceError):  # Episodes may be too long for the solves.
            if needed:
                smooth = estimated or (self._method.follows_frequencies and not self._found.probe)
                found = self._from_influences() if smooth else self._from_probes()
                found = self._with_rivals(found)
        overall, *each = (self._effect(other, found) for other in self._others)
        return Effects(overall, each, found.spending, found.covers)

    def outcomes_by_form(self) -> dict[str, dict[str, float]]:
        """Without the rules."""
        return {
            form: dict(zip(self._names, means[self._others[0]].tolist(), strict=False))
            for form, means in self._rivals.items()
        }

    @cached_property
    def _rivals(self) -> dict[str, dict[Scenario, Floats]]:
        """The outcomes of each scenario, under each plausible form of the reward alone."""
        if len(rivals := self._found.rivals) == 1:
            return dict.fromkeys(rivals, self._own)
        with quietly():
            return {name: self._planned_on(found) for name, found in rivals.items()}

    def _planned_on(self, found: Inference) -> dict[Scenario, Floats]:
        _log.info("Planning on other rewards that the log allows")
        means = {}
        for one in self._scenarios:
            try:
                again = Scenario(one.rules, self._method.act(found, self._world, one.rules))
            except IntentioError:
                again = one
            means[one] = again.means(self._limits)
        return means

    def _shifts(self, means: dict[Scenario, Floats]) -> Floats:
        """How far the effect against each of the other scenarios moves."""
        moved = np.array([means[one] - self._own[one] for one in self._scenarios])
        return np.asarray(np.nan_to_num(moved[0] - moved))

    def _with_rivals(self, found: _Estimates) -> _Estimates:
        """Each interval reaches as far again as any plausible form moves the effect."""
        if len(self._found.rivals) < 2:
            return found
        shifts = np.array([*map(self._shifts, self._rivals.values())])
        further = np.maximum([-shifts.min(axis=0), shifts.max(axis=0)], 0).swapaxes(0, 1)
        more = dict(zip(self._scenarios, further, strict=True))
        return found._replace(reach={one: x + more[one] for one, x in found.reach.items()})

    def _effect(self, other: Scenario, found: _Estimates) -> Effect:
        own, means = self._own, found.means
        fair, without = means[self._ruled] - means[other], means[other]
        unknown = np.full((2, len(fair)), 0.0 if other is self._ruled else np.nan)
        below, above = found.reach.get(other, unknown)
        change, slight = (
            own[self._ruled] - own[other],
            _SLIGHT * np.fmax(np.minimum(below, above), 0),
        )
        flattered = np.abs(change - fair) > slight + 1e-9
        moved = np.abs(own[other] - without) > slight + 1e-6 * np.abs(without)
        change, without = np.where(flattered, fair, change), np.where(moved, without, own[other])
        figures = without, change, fair - below, fair + above
        return Effect(self._names, *(x[: len(self._names)] for x in figures))

    def _chosen(self, scenario: Scenario) -> bool:
        """Whether its policy depends on how the logged steps turned out."""
        return isinstance(scenario.outcome, Plan) and not follows_log(scenario.run, self._seen)

    def _forecasts(self, endings: Ints) -> tuple[dict[Scenario, Forecast], bool]:
        """And whether every plan could be judged apart from the episodes that chose it."""
        steps, method, folds = self._steps, self._method, None
        avoided = [x for r in self._ruled.rules if isinstance(r, Avoid) for x in r.states]
        # Reacting to a ban or a cap takes no notice of where actions lead.
        blind = method.response == "react" and not avoided and not self._limits
        if steps.evidence is not None and isinstance(self._ruled.outcome, Plan) and not blind:
            layout = steps.world.layout
            unsafe = np.zeros(len(layout.states), bool)
            unsafe[layout.states.require([*avoided, *self._ruled.outcome.unsafe])] = True
            folds = Folds(steps, self._world, self._ruled.rules, unsafe, self._rng)
        anticipates = method.follows_frequencies and method.response == "anticipate"
        forecasts, solve = {}, partial(method.act, self._found)
        for one in self._scenarios:
            chosen, policies = self._chosen(one), None
            if folds and chosen:
                policies = folds.policies(solve, one.rules, one.run, self._others[0].run)
            forecasts[one] = Forecast(
                one.run, steps, self._limits, endings, policies, anticipates and chosen
            )
        return forecasts, folds is None or folds.complete

    def _from_influences(self) -> _Estimates:
        ruled, own, spends = self._ruled, self._own, slice(len(self._names), None)
        stops = np.flatnonzero(self._steps.world.stops)
        ends = np.arange(len(self._names) - 1 - len(stops), len(self._names) - 1)
        likeliest = np.argsort(-np.max([own[one][ends] for one in self._scenarios], axis=0))
        forecasts, apart = self._forecasts(stops[likeliest[:MOST_ENDINGS]])
        slopes = {one: self._slopes(one) for one in forecasts}

        def contrasted(values: list[Floats]) -> list[Floats]:
            """The plan under the rules, and then that less each of the others."""
            return [values[0], *(values[0] - other for other in values[1:])]

        totals, rows = [], []
        for one, forecast in forecasts.items():
            influences, fixed, moving = forecast.influences()
            totals += influences
            rows.append(np.hstack([fixed, moving - moving[:, spends] @ slopes[one]]))
        figures = np.hstack(contrasted(np.hsplit(block_diag(*rows), len(rows))))
        # By contrast; for the plan as it stands, and as other frequencies would tilt it; by row.
        spread = Spread(*(x.reshape(len(rows), 2, -1) for x in self._steps.spread(totals, figures)))
        spread.variance[..., ends[likeliest[MOST_ENDINGS:]]] = np.nan
        if self._steps.evidence is None:
            halves = spread.half_width()[1:, [1, 1]]
            return _Estimates(
                own, dict(zip(self._scenarios[1:], halves, strict=True)), {}, "frequencies"
            )

        means = own | {
            one: np.where(np.isnan(x.means), own[one], x.means) for one, x in forecasts.items()
        }
        flattery = np.array(contrasted([np.nan_to_num(own[one] - means[one]) for one in forecasts]))
        # The folds' plans share data, which where noise decides them doubles the variance.
        more = np.fmin(spread.variance, flattery[:, None] ** 2)
        # An ending that a rare step never met is not impossible: allow for one more of it.
        heaviest = np.abs(contrasted([x.weights for x in forecasts.values()])).max(axis=1)
        in_doubt = np.abs([own[one][ends] - 0.5 for one in forecasts]) < 0.5 - 1e-9
        more[..., ends] += (heaviest.clip(max=0.5)[:, None] ** 2 * (in_doubt | in_doubt[0]))[
            :, None
        ]
        halves = spread.half_width(more)
        # Having more data than theirs, the real plan may be that much less flattered.
        nearer = flattery / FOLDS
        standing = halves[:, 0] + np.maximum([-nearer, nearer], 0)
        reach = np.maximum(standing, halves[:, 1]).swapaxes(0, 1)
        spent = np.vstack([means[ruled], *(means[ruled] + standing[:, 0] * [[-1], [1]])])[:, spends]
        spending = {
            limit.name: (x, low, high)
            for limit, (x, low, high) in zip(self._limits, spent.T.tolist(), strict=True)
            if np.isfinite(high)
        }
        return _Estimates(
            means,
            dict(zip(self._scenarios[1:], reach[1:], strict=True)),
            spending,
            "world" if apart else "world, in part",
        )

    def _slopes(self, scenario: Scenario) -> Floats:
        """How each row moves with the spend of each budget that binds, by its secant."""
        prices, own = getattr(scenario.outcome, "prices", {}), self._own
        slopes = np.zeros((len(self._limits), len(own[scenario])))
        rules = zip(self._ruled.rules, self._others[1:], strict=True)
        budgets = [(rule, lifted) for rule, lifted in rules if isinstance(rule, Budget)]
        kept = dict(
            zip([r for r in scenario.rules if isinstance(r, Budget)], prices.values(), strict=False)
        )
        for number, (budget, lifted) in enumerate(budgets):
            change = own[self._ruled] - own[lifted]
            if kept.get(budget) and abs(saved := change[len(self._names) + number]) > 1e-12:
                slopes[number] = np.nan_to_num(change / saved, posinf=0.0, neginf=0.0)
        return slopes

    def _from_probes(self) -> _Estimates:
        probes, own = probes_of(self._found, self._steps, self._rng), self._own
        shape = len(probes.pairs), 2, len(self._scenarios), len(own[self._ruled])
        moves = np.reshape(
            [[self._shifts(self._planned_on(x)) for x in pair] for pair in probes.pairs], shape
        )
        sides = [np.maximum(sign * moves, 0).max(axis=1) for sign in (-1, 1)]
        below, above = (
            np.maximum(probes.scale * np.sqrt((side**2).sum(axis=0)), side.max(axis=0, initial=0))
            for side in sides
        )
        covers = "nothing" if not probes.pairs else "weights" if self._found.fit else "frequencies"
        reach = {one: np.array([below[n], above[n]]) for n, one in enumerate(self._scenarios)}
        return _Estimates(own, reach, {}, covers)
