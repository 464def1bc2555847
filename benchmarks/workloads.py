"""The worlds that the benchmarks plan in. Each has five actions."""

import time
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec

import numpy as np
from scipy import sparse

import intentio as it

ACTIONS = 5
TOLERANCE = 1e-6
MEAN_COST = 0.35  # Costs average 0.5 and the cheapest of five 0.17, so this binds.


def timed(work):
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def installed(peer):
    """Whether a peer's package is there. If it is not, this says so."""
    if not (found := find_spec(peer) is not None):
        print(f"{peer} is not installed, so it is left out.", flush=True)
    return found


def from_rows(weights, targets):
    """Each pair has a row of both."""
    offsets = np.arange(0, weights.size + 1, weights.shape[1], dtype=np.int32)
    parts = weights.ravel(), targets.astype(np.int32, copy=False).ravel(), offsets
    matrix = sparse.csr_array(parts, shape=(len(weights), len(weights) // ACTIONS))
    matrix.eliminate_zeros()
    matrix.sum_duplicates()
    return matrix


def random_transitions(states, rng, successors=5):
    weights = rng.dirichlet(np.ones(successors), states * ACTIONS)
    return from_rows(weights, rng.integers(states, size=weights.shape))


def grid_transitions(states, rng):
    """Staying put, or one of four moves, which slips to each side with probability 0.1."""
    side = round(states**0.5)
    row, column = np.divmod(np.arange(side * side), side)
    steps = [(-1, 0), (1, 0), (0, -1), (0, 1), (0, 0)]
    after = np.column_stack(
        [
            (row + down).clip(0, side - 1) * side + (column + right).clip(0, side - 1)
            for down, right in steps
        ]
    )
    chances = np.diag([0.8, 0.8, 0.8, 0.8, 1.0])
    chances[:2, 2:4] = chances[2:4, :2] = 0.1
    return from_rows(
        np.tile(chances, (len(row), 1)), after.astype(np.int32).repeat(ACTIONS, axis=0)
    )


WORKLOADS = {"random": random_transitions, "grid": grid_transitions}


@dataclass
class Workload:
    """A uniform start, and rewards and costs that are uniform on [0, 1]."""

    transitions: sparse.csr_array
    discount: float
    reward: np.ndarray  # (S, A)
    costs: np.ndarray  # (budgets, S, A)

    @classmethod
    def make(cls, name, states, discount=0.99, budgets=0, centroid=False):
        rng = np.random.default_rng(0)
        transitions = WORKLOADS[name](states, rng)
        numbers = rng.random((1 + budgets, transitions.shape[1], ACTIONS))
        made = cls(transitions, discount, numbers[0], numbers[1:])
        if centroid:  # Of an expert who was seen in half of the states. The rest are all ties.
            expert = np.eye(ACTIONS)[rng.integers(ACTIONS, size=made.states)]
            expert[rng.random(made.states) < 0.5] = 0
            made.reward = it.centroid(expert, made.mdp(), model="opt").values
        return made

    @property
    def states(self):
        return len(self.reward)

    @property
    def start(self):
        return np.full(self.states, 1 / self.states)

    @property
    def limit(self):
        return MEAN_COST / (1 - self.discount)

    def mdp(self):
        return it.MDP(self.transitions, start=self.start, discount=self.discount)

    def planner(self):
        rules = [it.Budget(cost, self.limit) for cost in self.costs]
        return partial(it.plan, self.mdp(), self.reward, constraints=rules, tolerance=TOLERANCE)
