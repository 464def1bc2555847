"""Sampled sums, against dense linear algebra, enumeration and closed forms."""

import warnings
from collections import Counter
from math import comb

import numpy as np
import pytest
from path_oracles import Dense, Listed, every_path, random_graph

import intentio as it
from intentio import paths
from intentio.paths.costs.examples import _Examples

unsure = pytest.mark.filterwarnings("ignore:The repeats differ")


def layered(rng, layers, size, features=None):
    """Each state leads to three of the next layer. The last layer are goals."""
    sources = np.arange(layers * size).repeat(3)
    targets = (sources // size + 1) * size + rng.integers(size, size=len(sources))
    amounts = rng.uniform(0, 2, (len(sources), features) if features else len(sources))
    return Listed(sources, targets, amounts, range(layers * size, (layers + 1) * size))


@unsure
@pytest.mark.parametrize("seed", [0, 2, 5])
@pytest.mark.parametrize("guided", [False, True])
def test_the_sum_is_unbiased_with_cycles_and_a_misleading_guess(seed, guided):
    rng = np.random.default_rng(seed)
    graph = random_graph(rng, 8, low=1.2, high=2.5)
    truth, guesses = Dense(graph, graph.amounts), rng.uniform(-1, 1, graph.size)
    found = paths.estimate(graph, heuristic=guesses.take if guided else None, width=1, repeats=200)
    assert 1e-4 < found.standard_error < 0.25
    assert abs(found.distance - truth.distance) < 3.5 * found.standard_error


def test_a_graph_narrower_than_the_width_is_summed_exactly():
    graph = layered(np.random.default_rng(0), 5, 6, features=3)
    weights = np.array([1.0, -300.0, 0.5])
    found, costs = paths.estimate(graph, weights=weights), graph.amounts @ weights
    every = np.array([cost for _, cost in every_path(graph, costs)])
    assert found.distance == pytest.approx(-np.logaddexp.reduce(-every), abs=1e-9)
    assert found.standard_error < 1e-8
    assert found.expected_cost == pytest.approx(np.exp(found.distance - every) @ every)


def test_features_and_samples_follow_the_true_distribution():
    graph, weights = layered(np.random.default_rng(1), 4, 12, features=2), np.array([1.0, 0.5])
    truth = Dense(graph, graph.amounts @ weights)
    found = paths.estimate(graph, weights=weights, width=3, repeats=400)
    np.testing.assert_allclose(found.expected_features, truth.counts @ graph.amounts, rtol=0.02)
    chances = Counter()
    for states, cost in every_path(graph, graph.amounts @ weights):
        chances[states] += np.exp(truth.distance - cost)
    drawn = Counter(map(tuple, found.sample(20_000)))
    assert drawn.keys() <= chances.keys()
    assert max(abs(drawn[path] / 20_000 - chance) for path, chance in chances.items()) < 0.02


def test_a_search_that_runs_out_points_to_it():
    def onwards(taken):
        return [(taken | {item}, 1.0) for item in range(16) if item not in taken]

    graph = paths.from_successors(frozenset(), onwards, lambda taken: len(taken) == 8)
    with pytest.raises(it.ConvergenceError, match=r"paths\.estimate"):
        paths.softstar(graph, max_states=100)
    found = paths.estimate(graph, width=20, repeats=3)
    assert found.distance == pytest.approx(8 - np.log(comb(16, 8) * 40_320))
    assert [len(state) for state in found.sample(1)[0]] == list(range(9))


@pytest.mark.parametrize(
    ("successors", "error", "told"),
    [
        (lambda s: [(0, 0.5), (0, 0.5), (-1, 1)], it.DivergenceError, "loops through state 0"),
        (lambda s: [(s + 1, 1)] * (s < 3), it.InfeasibleError, "No goal can be reached"),
        (lambda s: [(s + 1, 1)], it.ConvergenceError, "max_steps=300. No goal has been met"),
        (lambda s: [(2 * s + 1, 1), (2 * s + 2, 1)] * (s < 99), it.ConvergenceError, "the width"),
    ],
)
def test_a_sum_with_no_value_is_refused(successors, error, told):
    with pytest.raises(error, match=told):
        paths.estimate(
            paths.from_successors(0, successors, lambda s: s < 0), width=4, max_steps=300
        )


def test_a_dear_start_is_followed_to_the_many_paths_behind_it():
    def onwards(step):
        return [(step + 1, 0.1)] * 2 if step else [(101, 1), (1, 40)]

    found = paths.estimate(paths.from_successors(0, onwards, lambda step: step == 101))
    assert found.distance == pytest.approx(-np.logaddexp(-1, 100 * np.log(2) - 50))


def test_a_fit_whose_samples_miss_its_own_paths_is_refused(monkeypatch):
    monkeypatch.setattr("intentio.fitting.descent._MOST_STEPS", 20)
    rng = np.random.default_rng(0)
    graph = layered(rng, 12, 60, features=2)
    drawn = paths.exact(graph, weights=[6.0, -6.0]).sample(10)
    examples = [paths.Example(graph, path) for path in drawn]
    with pytest.raises(it.ConvergenceError, match="Raise the width"):
        paths.fit_examples(examples, l2=10, max_states=5, width=1)
    objective, weights = _Examples(1e-4, 5, 1, None, examples, "example"), np.array([6.0, -6.0])
    objective.refine(weights)
    assert objective.loss(weights).each.min() >= 0
    with pytest.raises(it.ConvergenceError, match="miss much of the weight in 10 of 10"):
        objective.sampling_noise(weights)


def test_a_start_that_is_a_goal_has_one_path():
    found = paths.estimate(paths.from_successors("here", lambda _: [], lambda _: True))
    assert (found.distance, found.sample(2)) == (0, [["here"]] * 2)


def test_repeats_that_disagree_draw_a_warning():
    graph = layered(np.random.default_rng(0), 12, 50)
    graph.amounts *= 6
    with pytest.warns(it.IntentioWarning, match="Raise the width"):
        paths.estimate(graph, width=1)


@pytest.mark.parametrize("guided", [False, True])
def test_a_fit_on_sampled_paths_is_near_the_exact_one(guided, tmp_path):
    rng, examples = np.random.default_rng(0), []
    for _ in range(6):
        graph = layered(rng, 6, 60, features=2)
        drawn = paths.exact(graph, weights=[1.5, -0.5]).sample(4, seed=rng)
        examples += [paths.Example(graph, path) for path in drawn]
    exact = paths.fit_examples(examples)
    for example in examples * guided:
        example.graph.heuristic = lambda states, weights: np.full(len(states), -200.0)
    with pytest.raises(it.ConvergenceError, match="a width"):
        paths.fit_examples(examples, max_states=20)
    options = {"max_states": 20, "width": 25, "checkpoint": tmp_path / "fit.npz"}
    fit = paths.fit_examples(examples, held_out=examples, **options)
    assert 0 < np.abs((fit.weights - exact.weights) / exact.standard_errors).max() < 0.3
    np.testing.assert_allclose(fit.standard_errors, exact.standard_errors, rtol=0.1)
    assert fit.held_out_log_loss == pytest.approx(-exact.log_likelihood / 24, abs=0.05)
    np.testing.assert_array_equal(paths.fit_examples(examples, **options).weights, fit.weights)


def test_a_sampled_fit_s_standard_errors_include_its_noise():
    rng = np.random.default_rng(0)
    graph = layered(rng, 4, 40, features=2)
    drawn = paths.exact(graph, weights=[0.5, -0.5]).sample(3, seed=rng)
    examples = [paths.Example(graph, path) for path in drawn] * 400
    exact = paths.fit_examples(examples)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", it.IntentioWarning)
        fit = paths.fit_examples(examples, max_states=5, width=6)
    assert (fit.standard_errors > 1.5 * exact.standard_errors).all()
    assert (np.abs(fit.weights - exact.weights) < 3 * fit.standard_errors).all()


def test_a_flattering_held_out_loss_draws_a_warning():
    rng = np.random.default_rng(0)
    small, large = (layered(rng, *shape, features=2) for shape in [(2, 3), (12, 60)])
    learnt, held = (
        [paths.Example(graph, path) for path in paths.exact(graph, weights=[2, -2]).sample(count)]
        for graph, count in [(small, 200), (large, 2)]
    )
    exact = paths.fit_examples(learnt, held_out=held).held_out_log_loss
    with pytest.warns(it.IntentioWarning, match="held-out log-loss is too low"):
        fit = paths.fit_examples(learnt, held_out=held, max_states=20, width=2)
    assert fit.held_out_log_loss < exact - 0.05
