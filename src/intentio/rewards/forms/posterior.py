"""One form's most probable weights, by Gauss-Newton steps, and its evidence by Laplace's method.

No matrix of pairs by weights is formed: a product with the information takes two sparse solves.
"""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import eigh_tridiagonal
from scipy.sparse.linalg import LinearOperator, cg

from intentio._support.arrays import Floats, Matrix
from intentio.errors import ConvergenceError, DivergenceError
from intentio.model import MDP
from intentio.rewards.forms.habits import Choices, Straying
from intentio.rewards.forms.terms import Form
from intentio.rewards.likelihood.decisions import Decisions
from intentio.rewards.likelihood.soft_expert import EndlessExpert, SoftPolicy

_PRECISION = 1e-6  # of each solve
_SETTLED = 0.03  # nats gained by a step
_MOST_STEPS, _MOST_HALVINGS, _MOST_PRODUCTS = 25, 6, 30
_EXACT_WORK = 500_000  # states × products, up to which a determinant is exact
_EXACT_SIZE = 600
_PROBES, _LANCZOS_STEPS = 3, 16


class Observed:
    """The counts of a world's pairs, and what every form's fit to them shares."""

    def __init__(self, mdp: MDP, counts: Floats) -> None:
        self.mdp, self.counts = mdp, counts
        self.expert = EndlessExpert(mdp, Decisions(None, counts[None], None), _PRECISION)
        self.choices = Choices(self.expert.problem.layout, self.expert.counts[0])

    def with_counts(self, counts: Floats) -> "Observed":
        """Of some of the episodes."""
        part = copy(self)
        part.counts = counts
        part.choices = Choices(self.expert.problem.layout, counts[self.expert.pairs])
        return part

    def table(self, form: Form) -> Matrix:
        return form.features(self.mdp).table[self.expert.pairs]


@dataclass(frozen=True, eq=False)
class Point:
    observed: Observed
    form: Form
    table: Matrix
    scores: Floats
    straying: Straying
    policy: SoftPolicy

    @classmethod
    def at(cls, observed: Observed, form: Form, weights: Floats, straying: Straying) -> "Point":
        table, scores = observed.table(form), form.scores(weights)
        policy = observed.expert.solve(np.asarray(table @ form.weights(scores)[0]))
        return cls(observed, form, table, scores, straying, policy)

    @property
    def weights(self) -> Floats:
        return self.form.weights(self.scores)[0]

    @property
    def probabilities(self) -> Floats:
        return np.asarray(self.policy.probabilities[0])

    @cached_property
    def loss(self) -> float:
        fit = self.observed.choices.loss(self.probabilities, self.straying)
        return fit + float(self.scores @ self.scores) / 2

    def with_form(self, form: Form) -> "Point":
        """The same reward, under another scale or with more terms at 0."""
        same = form.terms == self.form.terms
        table = self.table if same else self.observed.table(form)
        return replace(self, form=form, table=table, scores=form.scores(self.weights))

    def settled(self) -> "Point":
        point, habits = self, "pair" not in self.form.kinds  # A weight per pair is its own habit.
        for _ in range(_MOST_STEPS):
            before, point = point.loss, point.stepped()
            straying = self.observed.choices.best_straying(
                point.probabilities, point.straying, habits
            )
            point = replace(point, straying=straying)
            if before - point.loss < _SETTLED + 1e-4 * before:
                break
        return point

    def evidence(self, rng: np.random.Generator) -> float:
        """The logarithm of the counts' probability under this form, whatever its weights."""
        rows = np.flatnonzero(self._slopes[1] > 1e-4)
        root = np.sqrt(self._slopes[1][rows])

        def by_rows(amounts: Floats) -> Floats:
            spread = np.zeros(len(self.probabilities))
            spread[rows] = root * amounts
            return root * self._forwards(self._backwards(spread))[rows]

        size, product = (
            (len(rows), by_rows)
            if len(rows) < len(self.scores)
            else (len(self.scores), self._informed)
        )
        if size <= min(_EXACT_SIZE, _EXACT_WORK // len(self.observed.mdp.start)):
            return -self.loss - float(np.log1p(_spectrum(product, size)[0]).sum()) / 2
        return -self.loss - _log_determinant(product, size, rng) / 2

    def covariance(self) -> Floats:
        """Of the weights, which must be few."""
        sizes, axes = _spectrum(self._informed, len(self.scores))
        axes = self._weight_slopes[:, None] * axes
        return np.asarray(axes / (1 + sizes) @ axes.T)

    def draw(self, rng: np.random.Generator) -> Floats:
        """A move of the scores, from their posterior's normal approximation."""
        noise = np.sqrt(self._slopes[1]) * rng.normal(size=len(self.probabilities))
        pushed = rng.normal(size=len(self.scores)) + self._backwards(noise)
        return np.asarray(cg(self._curvature(), pushed, rtol=1e-3, maxiter=4 * _MOST_PRODUCTS)[0])

    def _curvature(self) -> "LinearOperator[np.float64]":
        size = len(self.scores)
        return LinearOperator((size, size), lambda x: x + self._informed(x), dtype=np.float64)

    def reward_slopes(self) -> Floats:
        """Of the log-likelihood, in each pair's reward."""
        return self.policy.pulled_back(self._slopes[0][None])

    def stepped(self) -> "Point":
        ascent = self._backwards(self._slopes[0]) - self.scores
        step = cg(
            self._curvature(),
            ascent,
            rtol=0.03 if len(ascent) > 8 else 1e-4,
            maxiter=_MOST_PRODUCTS,
        )[0]
        step /= max(1.0, 1.5 * np.abs(step[self.form.curved]).max(initial=0))
        for halvings in range(_MOST_HALVINGS):
            with suppress(DivergenceError, ConvergenceError):
                scores = self.scores + step / 2**halvings
                reward = np.asarray(self.table @ self.form.weights(scores)[0])
                policy = self.observed.expert.solve(reward, self.policy)
                if (moved := replace(self, scores=scores, policy=policy)).loss < self.loss:
                    return moved
        return self

    @cached_property
    def _slopes(self) -> tuple[Floats, Floats]:
        return self.observed.choices.slopes(self.probabilities, self.straying)

    @cached_property
    def _weight_slopes(self) -> Floats:
        return self.form.weights(self.scores)[1]

    @cached_property
    def _transposed(self) -> Matrix:
        return self.table.T.tocsr()

    def _forwards(self, direction: Floats) -> Floats:
        """How each log-probability moves with the scores."""
        reward = np.asarray(self.table @ (self._weight_slopes * direction))
        return np.concatenate([x[:, 0] for *_, x in self.policy.advantages(reward[:, None])])

    def _backwards(self, amounts: Floats) -> Floats:
        pulled = self._transposed @ self.policy.pulled_back(amounts[None])
        return np.asarray(self._weight_slopes * pulled)

    def _informed(self, direction: Floats) -> Floats:
        return self._backwards(self._slopes[1] * self._forwards(direction))


def _spectrum(product: Callable[[Floats], Floats], size: int) -> tuple[Floats, Floats]:
    sizes, axes = np.linalg.eigh(np.reshape([*map(product, np.eye(size))], (size, size)))
    return sizes.clip(0), axes


def _log_determinant(
    product: Callable[[Floats], Floats], size: int, rng: np.random.Generator
) -> float:
    """Of the identity plus a positive matrix, by Lanczos quadrature on random signs."""
    total = 0.0
    for vector in rng.choice([-1.0, 1.0], (_PROBES, size)) / size**0.5:
        basis, diagonal, beside = [vector], [], []
        for _ in range(_LANCZOS_STEPS):
            image = product(basis[-1])
            diagonal.append(image @ basis[-1])
            image -= (np.array(basis) @ image) @ np.array(basis)
            beside.append(np.linalg.norm(image))
            if beside[-1] < 1e-8:
                break
            basis.append(image / beside[-1])
        nodes, vectors = eigh_tridiagonal(np.array(diagonal), np.array(beside[:-1]))
        total += vectors[0] ** 2 @ np.log1p(nodes.clip(0))
    return total * size / _PROBES
