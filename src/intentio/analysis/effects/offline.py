"""What any policy would bring, from a log alone."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from intentio._support.arrays import Floats, Ints, sum_by
from intentio._support.wording import listing, percent
from intentio.analysis.checks.sample import Sample, codes_of, combined, cuts_of
from intentio.analysis.checks.support import FEWEST_EPISODES, effective_episodes
from intentio.analysis.diagnostics.measures import row_names, step_shares
from intentio.analysis.effects.forecast import MOST_ENDINGS, Forecast
from intentio.analysis.effects.given_policy import pairs_and_probabilities
from intentio.analysis.effects.logged import LoggedSteps
from intentio.analysis.effects.weighting import Steps, weighted_totals
from intentio.baselines.cloning import cloned_run
from intentio.errors import InputError, warn
from intentio.model import (
    Block,
    Demonstrations,
    Episodes,
    Layout,
    OneOrMore,
    Problem,
    Summing,
    as_count,
    check_log,
    estimate_mdp,
    layout_of,
    signals_of,
)
from intentio.planning import Chain, Expansion, Run, reachable, run_in
from intentio.rewards import Behaviour, Frequencies

_UNSUPPORTED = 0.005  # of the policy's steps


def off_policy(
    log: Demonstrations,
    policy: Any,
    *,
    terminal: OneOrMore = (),
    horizon: int | None = None,
    adjust_for: str | Iterable[str] = (),
    clusters: str | Iterable[Any] | None = None,
) -> pd.DataFrame:
    """A policy's outcomes per episode, by three estimators, with 95% intervals.

    `model` follows the policy in the world that the log gives. `importance` weighs the logged
    episodes by how likely the policy is to act as they did, and needs no Markov state.
    `doubly_robust` corrects the first by the second. Where they disagree, trust none.

    Args:
        log: `Demonstrations`. A policy that was chosen on the same episodes flatters itself.
        policy: A `Policy`, a `TimedPolicy`, or a data frame of `state, action, probability`,
            with a `step` from 0 if it depends on that.
        terminal: The states that end an episode. One that stops elsewhere was cut off.
        horizon: Count only this many steps. It is needed if episodes may never end.
        adjust_for: Columns of the log, outside the state, on which the logged choices depended.
            The two weighted estimators allow for them. Numbers are cut at their quartiles.
        clusters: As in `transfer`.

    Returns:
        `estimate`, `lower`, `upper` and `effective_episodes`, indexed by `outcome` and `estimator`.
        An estimate is NaN if no logged episode follows the policy for long enough. Of many endings,
        the 20 likeliest are given.

    Raises:
        InputError: The log shows too little of what the policy does.
    """
    check_log(log)
    pairs, given = pairs_and_probabilities(policy)
    if horizon is None and given.ndim == 2:
        horizon = len(given)
    horizon = None if horizon is None else as_count(horizon, "horizon")
    world = estimate_mdp(log, discount=0 if horizon else 1, terminal=terminal).replace(discount=1)
    seen = Behaviour.of(log, layout_of(world)).in_world(layout_of(world))
    run = _followed(pairs, given, Expansion(world, [], horizon), seen)
    if run.lifetime[0] is None:
        raise InputError(
            "In the world that the log gives, this policy's episodes may never end. Name the "
            "terminal states, or give a horizon."
        )
    codes = Episodes(log).clusters(clusters)
    steps = LoggedSteps(log, world, codes, np.random.default_rng(0), first_visits=False)
    chances = np.array([*run.lifetime[1].values()][:-1])
    likeliest = np.sort(np.argsort(-chances, kind="stable")[:MOST_ENDINGS])
    ends, signals = np.flatnonzero(steps.world.stops)[likeliest], len(log.signal_names)
    rows = np.r_[: 1 + signals, 1 + 2 * signals + likeliest]

    forecast = Forecast(run, steps, [], ends)
    spread = steps.spread(*forecast.influences()[:2])
    effective = effective_episodes(run.collapsed, seen, len(log))[0]
    names = [adjust_for] if isinstance(adjust_for, str) else list(adjust_for)
    found = weighted_totals(steps.log, _Weigher(run, steps, ends, names), codes, horizon)
    weighted, doubly = np.split(np.array([found.totals, found.half_widths]), 2, axis=1)
    estimates = {
        "model": (forecast.means[rows], spread.half_width()[rows], effective),
        "importance": (*weighted * (np.nan if found.runs_out else 1), found.effective_episodes),
        "doubly_robust": (*doubly, found.effective_episodes),
    }
    if found.effective_episodes < FEWEST_EPISODES:
        warn(
            f"The weighted estimates rest on the equal of {found.effective_episodes:.0f} episodes, "
            "too few to rely on them or their intervals."
        )
    outcomes = np.array(row_names(world), object)[rows]
    table = [
        (outcome, name, x[row], x[row] - half[row], x[row] + half[row], count)
        for row, outcome in enumerate(outcomes)
        for name, (x, half, count) in estimates.items()
    ]
    columns = ["outcome", "estimator", "estimate", "lower", "upper", "effective_episodes"]
    return pd.DataFrame(table, columns=columns).set_index(columns[:2])


def _followed(pairs: Layout, given: Floats, expansion: Expansion, seen: Frequencies) -> Run:
    """The policy among the logged pairs. Where it takes none of those, the log stands in."""
    layout, horizon = layout_of(expansion.base), expansion.horizon or 1
    pair = layout.match(pairs, "the policy")
    if given.ndim == 2 and len(given) < horizon:
        raise InputError(
            f"The policy covers {len(given):,} steps, so it cannot run for {horizon:,}."
        )
    by_step = np.zeros((horizon, len(layout)))
    by_step[:, pair[pair >= 0]] = np.atleast_2d(given)[:horizon, pair >= 0]
    wanted, counted = by_step[::-1].ravel(), layout_of(expansion.mdp)
    covered = counted.per_state(wanted)[counted.state]
    run = run_in(
        expansion,
        cloned_run(
            np.where(covered > 0, wanted, seen.weight[expansion.pair]), expansion.mdp
        ).probabilities,
    )
    lacking = step_shares(Run(expansion.mdp, run.expanded)) * (1 - covered)
    if (share := float(lacking.sum())) > _UNSUPPORTED:
        where = layout.states[layout.state[expansion.pair[lacking.argmax()]]]
        said = (
            f"In {percent(share)} of the policy's steps, such as in {where!r}, it takes an action "
            "that the log never shows there, or has none."
        )
        if share > 0.5 and any(str(s).startswith(f"{where}|") for s in pairs.states.values):
            raise InputError(
                f"The policy's states have more parts than the log's, such as {where!r}. If it was "
                "planned under a Cap, they count what was used, which off_policy does not follow."
            )
        if share > 0.5:
            raise InputError(f"{said} A log cannot say what that would bring.")
        warn(f"{said} Its other actions stand in, or else the logged ones.")
    return run


class _Weigher:
    """A block's steps with their outcomes, and then those less what the model expects."""

    def __init__(self, run: Run, steps: LoggedSteps, ends: Ints, adjust_for: list[str]) -> None:
        self._expansion, self._policy, self._world = run.expansion, run.expanded, steps.world
        self._locate, self._columns, self._ends = steps.locate, steps.log.other_columns, ends
        self._cuts = _cuts(steps, adjust_for)
        self._counts = sum_by(steps.groups.pair, steps.groups.size, 0)
        self._propensities = self._logged_chances(steps.log, run.collapsed)
        expansion, world = run.expansion, Problem.of(run.expansion.mdp)
        acting = np.column_stack([np.ones(len(world.layout)), *signals_of(expansion.mdp).values()])
        paid = np.pad(acting, [(0, 0), (0, len(ends))])
        at_stops = np.zeros((len(world.start), paid.shape[1]))
        at_stops[expansion.first[ends], acting.shape[1] + np.arange(len(ends))] = 1
        self._at_stops = at_stops
        used = run.expanded * reachable(world, run.expanded > 0)[world.layout.state]
        chain = Chain(world.moves(used), 1.0)
        rewards = [
            world.layout.per_state(used * x) + y for x, y in zip(paid.T, at_stops.T, strict=True)
        ]
        self._values = np.column_stack([chain.values(reward) for reward in rewards])
        self._action_values = paid + world.matrix @ self._values

    def __call__(self, block: Block) -> Steps:
        expansion, world = self._expansion, self._world
        found, horizon = self._locate(block), expansion.horizon
        time = found.row - block.offsets[found.episode]
        unbroken = time == np.arange(len(time)) - np.searchsorted(found.episode, found.episode)
        kept = unbroken & (time < (horizon or np.inf))
        row, episode, pair, time = (
            found.row[kept],
            found.episode[kept],
            found.pair[kept],
            time[kept],
        )
        level = horizon - 1 - time if horizon else 0 * time
        after = world.matrix.indices[found.move[kept]]
        copy, target = (
            level * len(world.layout) + pair,
            expansion.copy_of(level - bool(horizon), after),
        )
        outcomes = np.pad(
            np.c_[np.ones(len(row)), block.signals[row]], [(0, 0), (0, len(self._ends))]
        )
        onwards = outcomes + self._values[target]
        residual = onwards - self._action_values[copy]
        # A pair's own steps fitted its value, which hides their noise: all of it, if there is one.
        count, node = self._counts[pair, None], expansion.copy_of(level, world.layout.state[pair])
        noise = np.where(
            count > 1, residual * np.sqrt(count / (count - 1).clip(1)), onwards - self._values[node]
        )
        outcomes = outcomes + self._at_stops[target]
        keys, chances = self._propensities
        first = self._locate.starts(block)
        begins = expansion.first[first]
        return Steps(
            episode,
            time,
            ratio=self._policy[copy] / chances[np.searchsorted(keys, self._keys(block, row, pair))],
            goes_on=~world.stops[after],
            amounts=np.hstack([outcomes, residual]),
            noise=np.hstack([outcomes, noise]),
            at_start=np.hstack([self._at_stops[begins], self._values[begins]]),
            starts=first >= 0,
            live=(first >= 0) & ~world.stops[first],
        )

    def _keys(self, block: Block, row: Ints, pair: Ints) -> Ints:
        """The cell of the columns to adjust for, and then the pair."""
        cell, columns = np.zeros(len(row), np.int64), self._columns(block)
        for name, cuts in self._cuts.items():
            cell = cell * (len(cuts) + 1) + codes_of(columns[name][row], cuts)
        return cell * len(self._world.layout) + pair

    def _uses(self, block: Block) -> tuple[Ints, Floats]:
        found = self._locate(block)
        return self._keys(block, found.row, found.pair), np.ones((len(found.row), 1))

    def _logged_chances(self, log: Episodes, run: Run) -> tuple[Ints, Floats]:
        """Each key, and the logged frequency of its action in its state and cell."""
        layout = self._world.layout
        keys, counts = log.run(Summing(self._uses)).totals()
        cell, pair = np.divmod(keys, len(layout))
        place = combined(pd.factorize(cell)[0], layout.state[pair])
        totals = sum_by(place, counts[:, 0], 0)[place]
        weight = layout.per_state(step_shares(run)) / layout.per_state(self._counts).clip(1)
        shown = float((weight[layout.state[pair]] * totals) @ run.probabilities[pair])
        if shown < 0.95:
            warn(
                f"Given {listing(map(repr, self._cuts))}, the log never shows {percent(1 - shown)} "
                "of the policy's steps, so the weighted estimates leave those out. Adjust for less."
            )
        return keys, counts[:, 0] / totals


def _cuts(steps: LoggedSteps, names: list[str]) -> dict[str, Floats]:
    if not names:
        return {}
    if len(names) > 8:
        raise InputError(f"At most 8 columns can be adjusted for, not {len(names):,}.")
    sample = Sample(steps)
    columns = steps.log.other_columns(sample.block)
    return {
        found: cuts_of(columns[found][sample.steps])
        for found in (steps.log.heading(name, "adjust for") for name in names)
    }
