"""Maximum-likelihood rewards: maximum causal entropy IRL, or the nested fixed point estimator."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from intentio._support.arrays import Floats, read_only
from intentio.errors import DivergenceError, InputError, IntentioError
from intentio.fitting import Checkpoint, Errors, Location, Settings, maximise
from intentio.fitting.newton import Newton, newton, seldom_forms_hessian
from intentio.model import MDP, Demonstrations, check_mdp, layout_of
from intentio.model.features import Features, is_labelled
from intentio.planning import as_horizon
from intentio.rewards.likelihood.decisions import Decisions
from intentio.rewards.likelihood.discounts import with_best_discount
from intentio.rewards.likelihood.objective import Likelihood, first_point
from intentio.rewards.likelihood.pooled import Policies, Pooled
from intentio.rewards.likelihood.result import LikelihoodFit
from intentio.rewards.likelihood.soft_expert import SoftPolicy

# Past any of these the Hessian is never formed.
MAX_WEIGHTS = 2_000
MAX_CELLS = 100_000_000  # pairs × weights
MAX_PRODUCTS = 10**11  # steps × pairs × weights²

_MANY_STATES = 1_000


def fit_reward(
    expert: Any,
    observed_in: MDP,
    features: Any,
    *,
    horizon: int | None = None,
    initial: ArrayLike | Mapping[Any, float] | None = None,
    l2: float = 0.0,
    held_out: Any = None,
    standard_errors: Errors = "hessian",
    clusters: Iterable[Any] | None = None,
    checkpoint: Location = None,
    also: Iterable[tuple[Any, ...]] = (),
    discount: float | Literal["fit"] | None = None,
) -> LikelihoodFit:
    """The weights that make the expert's actions likeliest, if it is soft-optimal.

    This maximises `Σ log π(a|s)` over the logged decisions, where `π` is the policy that
    `soft_plan` gives for the reward `features @ weights`, at temperature 1.

    Args:
        expert: `Demonstrations`. Or a `Policy` or an `(S, A)` array, whose decisions then count
            as often as it makes them in an average episode, discounted.
        observed_in: The world where it acted. Its discount is the expert's.
        features: Signal names; an `(S, A, F)` or `(S, F)` array; a mapping from name to an
            `(S, A)` or `(S,)` array; a data frame indexed by state; or `None` for one weight per
            state. A terminal state's features are paid once, on arriving.
        horizon: The expert knew that each episode would stop this many steps after its first row.
            Leave it out if the log was merely cut off.
        initial: Weights to start from. By default, some are found.
        l2: Subtracts `l2 / 2` times the squared weights from the summed log-likelihood.
        held_out: A log to score, and not to learn from.
        standard_errors: From the `"hessian"`, from the `"outer"` product of the decisions'
            gradients, from the `"sandwich"` of the two, or from that `"clustered"` by episode.
        clusters: A label per episode, such as its driver, to cluster by that.
        checkpoint: A file that keeps the fit's progress. The same call resumes from it.
        also: More `(log, world)` pairs, which share the weights. Add a third item if that world
            has arrays of features of its own. `clusters` then runs through the logs in order.
        discount: The expert's, in place of the worlds' own. With `"fit"` it is fitted too, and
            the weights' errors allow for that.

    Raises:
        InputError: Some features are collinear, or separate the data.
        DivergenceError: At discount 1, no weights were found at which episodes end.
    """
    check_mdp(observed_in)
    settings = Settings(initial, l2, standard_errors, clusters, Checkpoint(checkpoint))
    horizon = None if horizon is None else as_horizon(horizon, layout_of(observed_in))
    studies = [(expert, observed_in, features), *_more_studies(also, features)]
    if not (isinstance(discount, str) and discount == "fit"):
        return _fit(studies, discount, horizon, held_out, settings)
    if checkpoint is not None or not isinstance(expert, Demonstrations):
        raise InputError("Fitting the discount needs a log, and takes no checkpoint.")
    if clusters is not None and not isinstance(clusters, str):
        settings = replace(settings, clusters=list(clusters))

    def fit_at(discount: float, start: Floats | None) -> LikelihoodFit:
        own = replace(
            settings, initial=initial if start is None else start, checkpoint=Checkpoint()
        )
        return _fit(studies, discount, horizon, held_out, own)

    return with_best_discount(fit_at)


def _more_studies(also: Iterable[Any], features: Any) -> Iterator[tuple[Any, MDP, Any]]:
    for study in also:
        if not isinstance(study, tuple | list) or len(study) not in (2, 3):
            raise InputError("Give also as a list of (log, world), or of (log, world, features).")
        check_mdp(study[1])
        yield (
            study[0],
            study[1],
            study[2] if len(study) > 2 else features if is_labelled(features) else None,
        )


def _tables(studies: list[tuple[Any, MDP, Any]]) -> list[Features]:
    (_, first, features), *others = studies
    if features is None and others:
        states = layout_of(first).states
        for _, world, _ in others:
            states = states.union(layout_of(world).states, "another world")
        return [Features.per_state(states, world) for _, world, _ in studies]
    table = Features.of(features, first)
    return [table, *(table.in_world(world, own) for _, world, own in others)]


def _fit(
    studies: list[tuple[Any, MDP, Any]],
    discount: float | None,
    horizon: int | None,
    held_out: Any,
    settings: Settings,
) -> LikelihoodFit:
    if discount is not None:
        studies = [(log, world.replace(discount=discount), x) for log, world, x in studies]
    parts: list[Likelihood] = []
    for (log, world, _), table in zip(studies, _tables(studies), strict=True):
        source = f"log {len(parts)} of also" if parts else "the log"
        decisions = Decisions.of(log, world, horizon, source)
        parts.append(Likelihood(decisions, table, 0.0 if parts else float(settings.l2), world))
    target, table, tests = Pooled(parts), parts[0].features, None
    if held_out is not None:
        unseen = Decisions.of(held_out, table.mdp, horizon, "the held-out log")
        tests = Likelihood(unseen, table, 0.0, table.mdp)
    logged = all(part.decisions.log for part in parts)
    if not logged and settings.clusters is None and settings.errors != "clustered":
        settings = replace(settings, errors="hessian")  # A policy's fit has none.

    optimizer = Newton(partial(_shared_start, target, settings.checkpoint), _has_hessian(parts))
    weights, covariance, log_likelihood = maximise(target, optimizer, settings)
    if covariance is None or not logged:
        covariance, errors = None, np.full(len(weights), np.nan)
    else:
        covariance, errors = read_only(covariance), covariance.diagonal() ** 0.5
    tested = None if tests is None else tests.at(weights).loss
    return LikelihoodFit(
        weights=weights,
        standard_errors=errors,
        _features=table,
        covariance=covariance,
        log_likelihood=log_likelihood,
        observations=int(target.total) if logged else target.total,
        held_out_log_likelihood=None if tested is None else -tested,
        held_out_log_loss=None if tested is None or tests is None else tested / tests.total,
        l2=target.l2,
        horizon=horizon,
    )


def _has_hessian(parts: list[Likelihood]) -> bool:
    target, pairs = parts[0], sum(part.table.shape[0] for part in parts)
    count = len(target.names)
    products = (target.decisions.horizon or 1) * pairs * count**2
    has_hessian = count <= MAX_WEIGHTS and pairs * count <= MAX_CELLS and products <= MAX_PRODUCTS
    if not has_hessian and not target.l2:
        raise InputError(
            f"In a world of this size, {count:,} weights are too many to check that the decisions "
            "fix them all. Set l2 above 0, which gives no standard errors, or use fewer features."
        )
    return has_hessian


def _shared_start(
    target: Pooled, checkpoint: Checkpoint, initial: Floats | None
) -> tuple[Floats, Policies]:
    """The start of some world that serves the others too."""
    if len(target.parts) == 1:
        weights, policy = _start(target.parts[0], checkpoint, initial)
        return weights, Policies([policy], policy.loss)
    for part in target.parts[:-1]:
        weights = first_point(part, initial)[0]
        with suppress(DivergenceError):
            return weights, target.at(weights)
    weights = first_point(target.parts[-1], initial)[0]
    return weights, target.at(weights)


def _start(
    target: Likelihood, checkpoint: Checkpoint, initial: Floats | None
) -> tuple[Floats, SoftPolicy]:
    """From the fit at a low discount, where that helps.

    In a large world near discount 1, poor weights send the policy to ever different far-off places.
    That makes the likelihood rugged, and each solve slow. If the fit at 0.9 is no better than no
    weights, one at a tenth of the horizon comes between.
    """
    mdp, decisions = target.features.mdp, target.decisions
    rugged = not decisions.horizon and 0.98 < mdp.discount < 1 and len(mdp.start) >= _MANY_STATES
    if (
        initial is not None
        or not rugged
        or seldom_forms_hessian(target)
        or not _has_hessian([target])
    ):
        return first_point(target, initial)
    saved, plain = checkpoint.state, first_point(target, None)
    weights, reached = saved.get("weights"), int(saved.get("short_sighted", 1))
    discounts = [0.9, 1 - 10 * (1 - mdp.discount)][: 1 + (mdp.discount > 0.999)]
    for stage, discount in list(enumerate(discounts, 1))[reached - 1 :]:
        easier = Likelihood(decisions, target.features, target.l2, mdp.replace(discount=discount))
        save = partial(checkpoint.save, short_sighted=stage)
        try:
            weights = newton(easier, *first_point(easier, weights), saved, save, roughly=True)[0]
            found, saved = (weights, target.at(weights)), {}
        except IntentioError:
            break
        if target.loss(*found) < target.loss(*plain):
            return found
    return plain
