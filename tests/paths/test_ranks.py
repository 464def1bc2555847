"""Graphs whose every move raises a rank."""

from collections import Counter

import numba
import numpy as np
import pytest
from path_oracles import Dense, Listed

import intentio as it
from intentio import paths
from intentio.paths.search.backward import fading


class Ranked(Listed):
    def __init__(self, rng, size, spacing):
        self.ranks = np.sort(rng.integers(size // 3, size=size)) * spacing - 7 * spacing
        self.ranks[0] -= 1
        ends = np.sort(rng.integers(size, size=(8 * size, 2)), axis=1)
        ends = np.vstack([[0, 1], [0, size - 1], ends[np.ptp(self.ranks[ends], axis=1) > 0]])
        super().__init__(*ends.T, rng.uniform(-0.5, 6, len(ends)), [size - 1, size - 2])
        self.expansions = Counter()

    def rank(self, states):
        return self.ranks[states]

    def expand(self, states):
        self.expansions.update(states.tolist())
        return super().expand(states)


@pytest.mark.parametrize("spacing", [1, 10**15])
@pytest.mark.parametrize("seed", range(6))
def test_ranked_sums_are_the_true_ones(seed, spacing):
    rng = np.random.default_rng(seed)
    graph = Ranked(rng, 40 * (seed + 1), spacing)
    truth = Dense(graph, graph.amounts)
    bounds = np.where(np.isfinite(truth.to_go), truth.to_go, 0) - rng.uniform(0, 2, graph.size)
    found = paths.softstar(graph, heuristic=bounds.take, tolerance=0.05)
    assert found.lower <= truth.distance <= found.upper <= found.lower + 0.05
    assert set(graph.expansions.values()) == {1}

    whole, live = paths.exact(graph), np.flatnonzero(np.isfinite(truth.to_go))
    np.testing.assert_allclose(whole.cost_to_go(live), truth.to_go[live], atol=1e-12)
    assert whole.expected_cost == pytest.approx(truth.counts @ graph.amounts)
    with pytest.raises(it.InputError, match="not admissible"):
        paths.softstar(graph, heuristic=lambda states: np.full(len(states), 50.0))


@pytest.mark.parametrize(
    ("rank", "told"),
    [
        (lambda s: min(s, 2), "from state 2, of rank 2, to state 3, of rank 2"),
        (lambda s: s / 2, "ranks must be a flat array of integers"),
    ],
)
def test_a_rank_is_checked(rank, told):
    graph = paths.from_successors(0, lambda s: [(s + 1, 1)], lambda s: s == 5, rank=rank)
    with pytest.raises(it.InputError, match=told):
        paths.exact(graph)


def test_our_exponential_is_the_c_librarys_to_rounding():
    nats = np.random.default_rng(0).uniform(0, [1e-9, 1, 300], (1000, 3)).ravel()
    ours = numba.njit(lambda values: [fading(x) for x in values])(nats)
    np.testing.assert_allclose(ours, np.exp(-nats), rtol=1e-15)
