"""A world in which the expert was seen, and how its actions compare under given weights."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from intentio._support.arrays import Floats, Ints, Mask, Matrix, sum_by
from intentio._support.wording import percent
from intentio.errors import InputError, warn
from intentio.model import MDP, Problem, layout_of
from intentio.planning import Chain, PolicyIteration, SolverHint, reachable, surely_ending
from intentio.rewards.counts import Behaviour, require_shown

TIE = 1e-11  # A smaller share of the values is rounding.
NO_STATE = -1


@dataclass(frozen=True, eq=False)
class ExpertProblem:
    """The part of a world that can follow what the expert showed."""

    problem: Problem
    table: Matrix  # (pairs, F)
    weight: Floats  # (pairs,), how often the expert took each
    is_log: bool

    @classmethod
    def of(cls, expert: Any, mdp: MDP, table: Matrix) -> "ExpertProblem":
        world, layout = Problem.of(mdp), layout_of(mdp)
        behaviour = Behaviour.of(expert, layout)
        weight, is_log = behaviour.shown_in(world), behaviour.is_log
        require_shown(weight, world)
        usable = np.ones(len(layout), bool)
        if mdp.discount == 1:
            usable = surely_ending(world, usable)
            if not weight[usable].any():
                raise InputError(
                    f"At discount 1 every episode must end, but after the actions in "
                    f"{behaviour.source} no policy is sure to. Use a discount below 1, or check "
                    "the terminal states."
                )
            if (endless := (weight > 0) & ~usable).any():
                warn(
                    f"At discount 1 every episode must end, but no policy is sure to after "
                    f"{percent(weight[endless].sum() / weight.sum())} of {behaviour.source}, such "
                    f"as {layout.name(endless.argmax())}. That part is ignored."
                )
        world = replace(world, start=world.start + layout.per_state(weight))
        pairs = usable & reachable(world, usable)[layout.state]
        part = world.only(pairs)
        part = replace(part, start=~part.stops / len(part.live))
        return cls(part, table[np.flatnonzero(pairs)], weight[pairs], is_log)

    @cached_property
    def watched(self) -> Ints:
        """Every pair of each state where the expert was seen."""
        layout = self.problem.layout
        return np.flatnonzero(layout.per_state(self.weight)[layout.state] > 0)

    def in_state(self, per_pair: Floats | Mask) -> Floats:
        """For each pair, the sum over its state."""
        layout = self.problem.layout
        return layout.per_state(per_pair)[layout.state]

    def feature_values(self, probabilities: Floats) -> Floats:
        """`(watched, F)`: each feature's sum, on taking a pair and then following the policy."""
        problem, watched = self.problem, self.watched
        taken = np.flatnonzero(probabilities)
        entries = problem.layout.state[taken], taken
        policy = sparse.csr_array((probabilities[taken], entries), shape=problem.matrix.shape[::-1])
        moves, paid, live = problem.moves(probabilities), policy @ self.table, problem.live
        ahead = np.zeros(paid.shape)
        if len(live) <= min(200 + 40 * paid.shape[1], 3000):  # One dense solve serves them all.
            system = np.eye(len(live)) - problem.discount * moves[live][:, live].toarray()
            ahead[live] = np.linalg.solve(system, paid[live].toarray())
        else:
            ahead = Chain(moves, problem.discount, self._hint).values_of(paid.toarray())
        future = problem.discount * (problem.matrix[watched] @ ahead)
        return np.asarray(self.table[watched].toarray() + future)

    @cached_property
    def _hint(self) -> SolverHint:
        return SolverHint()


@dataclass(frozen=True, eq=False)
class Separation:
    """The best policy for some weights. If a loop pays for ever, only `loop` holds."""

    taken: Mask  # (pairs,)
    advantage: Floats  # (pairs,), exactly 0 for a tie
    loop: Floats | None = None  # (F,), its features per step


class SeparationOracle:
    """Plans among the `allowed` pairs. The weights are feasible if no other pair is better."""

    def __init__(self, world: ExpertProblem, allowed: Mask) -> None:
        self.world, self.allowed = world, allowed
        self._part = world.problem.only(allowed)
        self._pairs = np.flatnonzero(allowed)
        self._solver: PolicyIteration | None = None
        self._last: tuple[Mask, Floats] | None = None

    @classmethod
    def requiring(cls, world: ExpertProblem, pairs: Mask) -> "SeparationOracle":
        """A state that has any of these pairs must choose among them."""
        return cls(world, pairs | (world.in_state(pairs) == 0))

    def steps_in(self, state: int) -> float:
        pairs = slice(*self.world.problem.layout.offsets[state : state + 2])
        return float(self.world.weight[pairs] @ self.allowed[pairs])

    @property
    def can_end(self) -> bool:
        part = self._part
        if part.discount < 1:
            return True
        ending = surely_ending(part, np.ones(len(part.layout), bool))
        return bool(part.layout.per_state(ending)[part.live].all())

    @property
    def is_closed(self) -> bool:
        """Whether the required actions leave no choice later on, which makes the set convex."""
        layout = self.world.problem.layout
        bound = layout.per_state(~self.allowed) > 0
        problem = replace(self.world.problem, start=bound.astype(float))
        after = reachable(problem, self.allowed)
        return bool((layout.per_state(self.allowed)[after] <= 1).all())

    def plan(self, weights: Floats) -> Separation:
        world, problem = self.world, self.world.problem
        self._solver = self._solver or PolicyIteration(self._part)
        reward = np.asarray(world.table @ weights)
        response = self._solver.respond(reward[self._pairs], 0.0)
        taken = np.zeros(len(reward), bool)
        if response.flow.is_loop:
            loop = response.flow.amounts @ world.table[self._pairs[response.flow.pairs]]
            return Separation(taken, np.zeros(len(reward)), np.asarray(loop))
        taken[self._pairs] = response.probabilities > 0
        action_values = reward + problem.discount * (problem.matrix @ response.values)
        state = problem.layout.state
        advantage = (
            action_values - sum_by(state[taken], action_values[taken], len(problem.start))[state]
        )
        advantage[np.abs(advantage) <= TIE * np.abs(action_values).max()] = 0.0
        return Separation(taken, advantage)

    def cuts(self, separation: Separation) -> tuple[Floats, Ints]:
        """Rows whose product with the weights must not be positive, and the state of each."""
        if separation.loop is not None:
            return separation.loop[None], np.array([NO_STATE])
        rows, watched = self._advantages(separation.taken), self.world.watched
        excluded = ~self.allowed[watched] & rows.any(axis=1)
        return rows[excluded], self.world.problem.layout.state[watched[excluded]]

    def _advantages(self, taken: Mask) -> Floats:
        """`(watched, F)`: each pair's advantage under a policy, per unit of each weight."""
        if self._last is None or not np.array_equal(self._last[0], taken):
            world = self.world
            values = world.feature_values(taken.astype(np.float64))
            _, group = np.unique(world.problem.layout.state[world.watched], return_inverse=True)
            rows = values - values[taken[world.watched]][group]
            rows[np.abs(rows) <= TIE * np.maximum(np.abs(values).max(axis=0), 1.0)] = 0.0
            self._last = taken, rows
        return self._last[1]
