from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from path_oracles import Dense, Listed, Walk, random_graph
from scipy import sparse
from scipy.optimize import approx_fprime, minimize

import intentio as it
from intentio import paths
from intentio.paths.costs.examples import _Examples

TRUE = np.array([1.2, 0.7, 0.9])


def draw(seed, graphs=6, each=25):
    rng, examples = np.random.default_rng(seed), []
    while len(examples) < graphs * each:
        graph = random_graph(rng, 10, features=3, low=0.0, high=1.5)
        truth = Dense(graph, graph.amounts @ TRUE)
        if truth.feasible and truth.radius < 0.7:
            drawn = paths.exact(graph, weights=TRUE).sample(each, seed=rng)
            examples += [paths.Example(graph, path) for path in drawn]
    return examples


def losses(examples, weights):
    solved = {graph: Dense(graph, graph.amounts @ weights) for graph in {e.graph for e in examples}}
    found = []
    for example in examples:
        graph, path = example.graph, np.array(example.path)
        taken = (graph.sources == path[:-1, None]) & (graph.targets == path[1:, None])
        cost = -np.log(taken @ np.exp(-graph.amounts @ weights)).sum()
        found.append(cost - solved[graph].distance if solved[graph].radius < 1 else 1e9)
    return np.array(found)


def slopes(function, point, step=1e-4):
    return (
        np.array([function(point + d) - function(point - d) for d in step * np.eye(3)]) / 2 / step
    )


@pytest.fixture(scope="module")
def examples():
    return draw(0)


def test_the_gradient_and_the_hessian_match_finite_differences(examples):
    def total(weights):
        return losses(examples, weights).sum()

    objective, weights = _Examples(1e-4, 1000, None, None, examples, "example"), TRUE + 0.2
    objective.refine(weights)
    found = objective.loss(weights, curvature=True)
    assert found.each == pytest.approx(losses(examples, weights))
    assert found.gradient == pytest.approx(slopes(total, weights), rel=1e-6)
    assert found.hessian == pytest.approx(slopes(lambda w: slopes(total, w), weights), rel=1e-4)


@pytest.mark.parametrize("l2", [0.0, 5.0])
def test_the_fit_is_the_optimum_of_the_dense_likelihood(examples, l2):
    def penalised(weights):
        return losses(examples, weights).sum() + l2 / 2 * weights @ weights

    best, held_out, steps = minimize(penalised, TRUE).x, draw(1, graphs=2), []
    fit = paths.fit_examples(
        examples, l2=l2, held_out=held_out, callback=lambda _, loss: steps.append(loss)
    )
    hessian = slopes(lambda w: slopes(penalised, w), best)
    assert fit.weights == pytest.approx(best, abs=1e-4)
    assert fit.standard_errors == pytest.approx(np.linalg.inv(hessian).diagonal() ** 0.5, rel=1e-3)
    assert fit.log_likelihood == pytest.approx(-losses(examples, fit.weights).sum())
    assert fit.held_out_log_loss == pytest.approx(losses(held_out, fit.weights).mean())
    assert steps[0] > steps[-1] == pytest.approx(fit.log_loss)


def test_the_other_kinds_of_standard_error(examples):
    fit = paths.fit_examples(examples)
    scores = approx_fprime(fit.weights, lambda weights: losses(examples, weights))
    pairs = scores.reshape(-1, 2, 3).sum(axis=1) * (75 / 74) ** 0.5
    for options, wanted in [
        ({"standard_errors": "outer"}, np.linalg.inv(scores.T @ scores)),
        ({"standard_errors": "sandwich"}, fit.covariance @ scores.T @ scores @ fit.covariance),
        ({"clusters": np.arange(150) // 2}, fit.covariance @ pairs.T @ pairs @ fit.covariance),
    ]:
        found = paths.fit_examples(examples, initial=fit.weights, **options)
        assert found.covariance == pytest.approx(wanted, rel=1e-4, abs=1e-7)


def test_adagrad_reaches_the_same_weights_or_says_that_it_did_not(examples):
    fit = paths.fit_examples(examples)
    found = paths.fit_examples(examples, optimizer=paths.Adagrad(batch_size=30))
    assert (np.abs(found.weights - fit.weights) < 0.11 * fit.standard_errors).all()
    with pytest.raises(it.ConvergenceError, match="After 1 epoch"):
        paths.fit_examples(examples, optimizer=paths.Adagrad(epochs=1, rate=1e-4))


def test_features_as_rows_of_a_sparse_table(examples):
    tabled = {}
    for graph in {example.graph for example in examples}:
        tabled[graph] = Listed(graph.sources, graph.targets, graph.amounts, graph.goals)
        tabled[graph].amounts = np.arange(len(graph.amounts))
        tabled[graph].feature_table = sparse.csr_array(graph.amounts)
    fit = paths.fit_examples(paths.Example(tabled[e.graph], e.path) for e in examples)
    assert fit.weights == pytest.approx(paths.fit_examples(examples).weights, abs=1e-4)


@pytest.fixture(scope="module")
def walks():
    examples = []
    for start in (3, 8):
        graph = Walk(start)
        drawn = paths.softstar(graph, weights=[1.0, 0.3], tolerance=1e-6).sample(100, seed=start)
        examples += [paths.Example(graph, path) for path in drawn]
    return examples


def test_learning_on_infinite_graphs_matches_the_closed_form(walks):
    # Going down a level takes `2 k + 1` steps. Only the cost of a step up and back matters to `k`.
    levels = sum(example.path[0] for example in walks)
    steps = sum(len(example.path) - 1 for example in walks)
    round_trip = -np.log((1 - (levels / steps) ** 2) / 4)
    fit = paths.fit_examples(walks, l2=1e-6, tolerance=1e-7)
    assert fit.weights @ [2, 1] == pytest.approx(round_trip, abs=1e-4)
    with pytest.raises(it.InputError, match="'step', 'up' are collinear"):
        paths.fit_examples(walks)
    searched = paths.softstar(fit.graph(Walk(5)))
    assert searched.expected_features[0] == pytest.approx(5 * steps / levels, rel=0.01)


@pytest.mark.parametrize("guided", [False, True])
def test_examples_that_share_a_graph_and_start_in_different_states(examples, guided):
    graph = examples[0].graph
    tails = [e.path[n % len(e.path) :] for n, e in enumerate(examples) if e.graph is graph]
    assert len({tail[0] for tail in tails}) > 2
    moves = graph.sources, graph.targets, graph.amounts, graph.goals
    apart = [paths.Example(Listed(*moves, start=tail[0]), tail) for tail in tails]
    shared = Listed(*moves)
    if guided:
        shared.heuristic = lambda states, weights: -10.0
    together = [paths.Example(shared, tail, start=tail[0]) for tail in tails]
    fit, wanted = (
        paths.fit_examples(e, l2=0.5, standard_errors="sandwich") for e in (together, apart)
    )
    assert fit.log_likelihood == pytest.approx(-losses(apart, fit.weights).sum(), abs=1e-3)
    assert fit.weights == pytest.approx(wanted.weights, abs=1e-3)
    assert fit.standard_errors == pytest.approx(wanted.standard_errors, rel=1e-3)


def test_threads_and_processes_give_the_serial_result(walks):
    serial = paths.fit_examples(walks, l2=1.0)
    for executor in (ThreadPoolExecutor(2), ProcessPoolExecutor(1, get_context("spawn"))):
        with executor:
            found = paths.fit_examples(walks, l2=1.0, executor=executor)
        assert found.weights.tolist() == serial.weights.tolist()


def choice(*taken, features=((1, 0), (0, 1), (0, 0))):
    moves = {"start": list(enumerate(features))}
    graph = paths.from_successors(
        "start", moves.get, lambda state: state != "start", feature_names=["toll", "hill"]
    )
    return [paths.Example(graph, ["start", option]) for option in taken]


def test_one_choice_is_a_multinomial_logit():
    fit = paths.fit_examples(choice(0, 1, 1, 2, 2, 2, 2))
    assert fit.to_frame()["weight"].to_dict() == pytest.approx(
        {"toll": np.log(4), "hill": np.log(2)}, abs=1e-4
    )


def test_large_features_that_differ_little_are_not_taken_to_separate():
    fit = paths.fit_examples(choice(0, 1, 1, 2, features=[(5001, 0), (5000, 0), (5000, 1)]))
    assert fit.weights == pytest.approx([np.log(2)] * 2, abs=1e-3)


def test_paths_that_all_agree_need_not_separate():
    fit = paths.fit_examples(choice(3, 3, features=[(3, 0), (0, 3), (0, 0), (1, 1)]))
    assert fit.weights == pytest.approx([0, 0], abs=1e-3)


@pytest.mark.parametrize("optimizer", [None, paths.Adagrad(rate=2)])
def test_a_feature_that_separates_the_data_is_named(optimizer):
    with pytest.raises(it.InputError, match="feature 'toll' separates the data"):
        paths.fit_examples(choice(1, 2, 2), optimizer=optimizer)
    assert paths.fit_examples(choice(1, 2, 2), l2=1.0).weights[0] < 2


def test_a_bad_example_is_named():
    with pytest.raises(it.InputError, match=r"In example 1: .* no such move"):
        paths.fit_examples(choice(0, 5))


def test_initial_weights_that_diverge(examples):
    with pytest.raises(it.DivergenceError, match="initial weights cannot be used"):
        paths.fit_examples(examples, initial=[-1, -1, -1])


def test_no_weights_converge():
    graph = Listed([0, 0], [0, 1], [[0], [1]], [1])
    with pytest.raises(it.DivergenceError, match="Add a feature that is 1 on every move"):
        paths.fit_examples([paths.Example(graph, [0, 1])])


def test_without_standard_errors_the_optimum_is_the_same(examples):
    best = minimize(lambda w: losses(examples, w).sum() + w @ w / 2, TRUE).x
    fit = paths.fit_examples(examples, l2=1, standard_errors=None)
    assert fit.weights == pytest.approx(best, abs=3e-3)
    assert fit.covariance is None
    with pytest.raises(it.InputError, match="Give an l2"):
        paths.fit_examples(examples, standard_errors=None)
    with pytest.raises(it.InputError, match="Clusters serve only"):
        paths.fit_examples(examples, l2=1, standard_errors=None, clusters=range(len(examples)))


def test_sampled_curvature_is_near_the_true_one(examples):
    objective = _Examples(1e-4, 1000, None, None, examples * 20, "example")
    objective.refine(TRUE)
    objective.has_cheap_curvature = True
    true = slopes(lambda w: slopes(lambda v: losses(examples, v).sum(), w), TRUE)
    found = objective.loss(TRUE, curvature=True).hessian / 20
    assert found == pytest.approx(true, abs=0.1 * true.max())


@pytest.mark.parametrize("initial", [None, [400] * 119])
def test_many_weights_reach_a_logit_s_closed_form(initial):
    counts = np.random.default_rng(0).integers(1, 6, 120)
    table = np.eye(120)[:, 1:]
    graph = paths.from_successors(-1, lambda _: list(enumerate(table)), lambda state: state >= 0)
    taken = [paths.Example(graph, [-1, end]) for end in np.arange(120).repeat(counts).tolist()]
    assert paths.fit_examples(taken, initial=initial).weights == pytest.approx(
        np.log(counts[0] / counts[1:]), abs=1e-3
    )
