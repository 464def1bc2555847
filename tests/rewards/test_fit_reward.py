import logging
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from likelihood_oracles import endless_log_policy, jacobian, timed_log_policy
from oracles import deterministic, random_world
from scipy import sparse

import intentio as it
from intentio.model import Block
from intentio.rewards.likelihood import fit as likelihood

TRUE = np.array([-1.5, 0.8, -0.6])


def case(seed, discount, horizon=None, *, terminals=None, states=8, episodes=60):
    """A world, features whose first costs every step something, and a soft-optimal log."""
    rng = np.random.default_rng(seed)
    world = random_world(rng, discount, states=states, terminals=terminals)
    features = np.stack([world.draw(rng, low, 1.5) for low in (1, -1, -1)], axis=2)
    features[..., 1:] /= 2
    mdp = world.mdp()
    policy = it.soft_plan(mdp, features @ TRUE, horizon=horizon).policy
    log = it.simulate(mdp, policy, episodes=episodes, horizon=horizon or 12, seed=seed)
    return world, mdp, features, log


def log_chances(world, features, log, horizon):
    """A function from weights to the log-probability of each logged decision."""
    rows = log.to_frame().dropna()
    step, state, action = rows[["step", "state", "action"]].to_numpy(int).T
    if horizon:
        return lambda w: timed_log_policy(world, features @ w, horizon)[0][step, state, action]
    return lambda w: endless_log_policy(world, features @ w)[state, action]


@pytest.mark.parametrize(
    ("discount", "horizon", "terminals", "states"),
    [
        (0.0, None, 0, 8),
        (0.9, None, 1, 8),
        (0.9999, None, 0, 8),
        (1.0, None, 2, 8),
        (0.7, None, 0, 160),
        (0.9, 6, 1, 8),
        (1.0, 6, 0, 8),
    ],
)
def test_the_fit_and_its_errors_match_finite_differences(discount, horizon, terminals, states):
    world, mdp, features, log = case(2, discount, horizon, terminals=terminals, states=states)
    chances, l2 = log_chances(world, features, log, horizon), 0.3

    def fitted(**more):
        return it.fit_reward(log, mdp, features, horizon=horizon, l2=l2, **more)

    fit = fitted()
    scores = jacobian(chances, fit.weights)
    assert fit.log_likelihood == pytest.approx(chances(fit.weights).sum(), abs=1e-7)
    assert fit.observations == log.steps
    np.testing.assert_allclose(scores.sum(axis=0), l2 * fit.weights, atol=1e-5)

    hessian = jacobian(lambda w: jacobian(chances, w, 1e-3).sum(axis=0), fit.weights, 1e-3)
    bread, meat = np.linalg.inv(l2 * np.eye(3) - hessian), scores.T @ scores
    np.testing.assert_allclose(fit.covariance, bread, atol=1e-5)
    outer = np.linalg.inv(meat + l2 * np.eye(3))
    np.testing.assert_allclose(fitted(standard_errors="outer").covariance, outer, atol=1e-5)
    np.testing.assert_allclose(
        fitted(standard_errors="sandwich").covariance, bread @ meat @ bread, atol=1e-5
    )
    episode = log.to_frame().dropna()["episode"].to_numpy()
    for count, more in [
        (60, {"standard_errors": "clustered"}),
        (7, {"clusters": np.arange(60) % 7}),
    ]:
        sums = np.eye(count)[episode % count].T @ scores
        expected = bread @ sums.T @ sums @ bread * count / (count - 1)
        np.testing.assert_allclose(fitted(**more).covariance, expected, atol=1e-5)


@pytest.mark.parametrize(("discount", "horizon"), [(0.9999, None), (1.0, 8)])
def test_95_percent_intervals_cover_the_truth(discount, horizon):
    _, mdp, features, _ = case(3, discount, horizon, terminals=0)
    policy, covered = it.soft_plan(mdp, features @ TRUE, horizon=horizon).policy, []
    for seed in range(120):
        log = it.simulate(mdp, policy, episodes=100, horizon=8, seed=seed)
        fit = it.fit_reward(log, mdp, features, horizon=horizon, initial=TRUE)
        covered.append(np.abs(fit.weights - TRUE) <= 1.96 * fit.standard_errors)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)


def test_clustering_sees_through_copied_episodes():
    _, mdp, features, log = case(4, 0.9)
    once = it.fit_reward(log, mdp, features, standard_errors="clustered")
    copies = it.Demonstrations(4 * list(log))
    again = it.fit_reward(copies, mdp, features, clusters=[f"driver {n % 60}" for n in range(240)])
    np.testing.assert_allclose(again.standard_errors, once.standard_errors, rtol=1e-5)


@pytest.mark.parametrize(("discount", "horizon"), [(1 - 1e-9, None), (1.0, None), (0.9, 5)])
def test_a_policy_gives_its_weights_back(discount, horizon):
    _, mdp, features, _ = case(2, min(discount, 0.9), terminals=int(discount == 1))
    mdp = mdp.replace(discount=discount)
    policy = it.soft_plan(mdp, features @ TRUE, horizon=horizon, tolerance=1e-4).policy
    fit = it.fit_reward(policy, mdp, features, horizon=horizon)
    np.testing.assert_allclose(fit.weights, TRUE, atol=1e-4)
    assert np.isnan(fit.standard_errors).all()


def test_a_long_corridor_near_discount_1_gives_its_weights_back():
    """Iterating on its equations is too slow, so they are factorised."""
    count = 1500
    steps = np.clip(np.arange(count)[:, None] + [-1, 1], 0, count - 1).ravel()
    moves = sparse.csr_array((np.ones(2 * count), (np.arange(2 * count), steps)))
    mdp = it.MDP(moves, start=np.full(count, 1 / count), discount=0.9999)
    features = np.random.default_rng(0).random((count, 2, 3)) / 10
    fit = it.fit_reward(it.soft_plan(mdp, features @ TRUE).policy, mdp, features)
    np.testing.assert_allclose(fit.weights, TRUE, atol=1e-6)


def test_units_and_a_poor_start_change_nothing():
    _, mdp, features, log = case(5, 0.99)
    fit, units = it.fit_reward(log, mdp, features), np.array([1e7, 1, 1e-7])
    scaled = it.fit_reward(log, mdp, features * units)
    np.testing.assert_allclose(scaled.weights * units, fit.weights, atol=1e-6)
    np.testing.assert_allclose(scaled.standard_errors * units, fit.standard_errors, rtol=1e-5)
    far = it.fit_reward(log, mdp, features, initial=[300, -300, 300])
    np.testing.assert_allclose(far.weights, fit.weights, atol=1e-6)


def test_held_out_decisions_are_scored_and_progress_is_logged(caplog):
    world, mdp, features, log = case(6, 0.9)
    train, test = it.Demonstrations(list(log)[:40]), it.Demonstrations(list(log)[40:])
    with caplog.at_level(logging.INFO, "intentio"):
        fit = it.fit_reward(train, mdp, features, held_out=test)
    expected = log_chances(world, features, test, None)(fit.weights)
    assert fit.held_out_log_likelihood == pytest.approx(expected.sum())
    assert f"{-expected.mean():.4f} held out" in str(fit)
    assert fit.weights.tolist() == it.fit_reward(train, mdp, features).weights.tolist()
    assert f"log-loss {fit.log_loss:.6f}" in caplog.text


@pytest.mark.parametrize(("discount", "horizon"), [(0.9, None), (1.0, None), (1.0, 6)])
def test_too_many_weights_for_a_hessian_give_the_same_fit(discount, horizon, monkeypatch):
    _, mdp, _, log = case(2, discount, horizon, terminals=2)
    direct = it.fit_reward(log, mdp, None, horizon=horizon, l2=0.5)
    monkeypatch.setattr(likelihood, "MAX_WEIGHTS", 4)
    iterative = it.fit_reward(log, mdp, None, horizon=horizon, l2=0.5)
    np.testing.assert_allclose(iterative.weights, direct.weights, atol=2e-4)
    assert iterative.covariance is None
    with pytest.raises(it.InputError, match="8 weights are too many"):
        it.fit_reward(log, mdp, None)


@pytest.mark.parametrize(("discount", "horizon"), [(0.9, None), (1.0, None), (1.0, 6)])
def test_the_ways_for_many_weights_give_the_same_fit_and_errors(discount, horizon, monkeypatch):
    _, mdp, _, log = case(2, discount, horizon, terminals=2)
    options = {"horizon": horizon, "l2": 0.5, "standard_errors": "clustered"}
    direct = it.fit_reward(log, mdp, None, **options)
    monkeypatch.setattr("intentio.fitting.newton._MANY_WEIGHTS", 4)
    monkeypatch.setattr("intentio.planning.linear.chain._MANY_COLUMNS", 4)
    for module in ("objective", "soft_expert"):
        monkeypatch.setattr(f"intentio.rewards.likelihood.{module}.FEW_CELLS", 24)
    found = it.fit_reward(log, mdp, None, **options)
    np.testing.assert_allclose(found.weights, direct.weights, atol=1e-6)
    np.testing.assert_allclose(found.standard_errors, direct.standard_errors, rtol=1e-3)


def test_a_log_is_counted_a_block_at_a_time():
    _, mdp, features, log = case(7, 0.9, 6)
    (whole,) = log._blocks
    cut = whole.offsets[25]
    blocks = [
        Block(offsets - offsets[0], whole.state[rows], whole.action[rows], whole.signals[rows])
        for offsets, rows in [
            (whole.offsets[:26], slice(cut)),
            (whole.offsets[25:], slice(cut, None)),
        ]
    ]
    split = it.Demonstrations._from_blocks(blocks, log._states, log._actions, ())
    fits = [
        it.fit_reward(x, mdp, features, horizon=6, standard_errors="clustered")
        for x in (log, split)
    ]
    np.testing.assert_allclose(fits[0].covariance, fits[1].covariance)


def test_a_sparse_world_of_100_000_states():
    """Every state offers the same toll, so the fit is a plain logit."""
    count = 100_000
    after = (np.arange(count)[:, None] + [1, 7]).ravel() % count
    moves = sparse.csr_array((np.ones(2 * count), (np.arange(2 * count), after)))
    mdp = it.MDP(moves, start=0, discount=0.9999, signals={"toll": np.tile([0, 1], (count, 1))})
    fit = it.fit_reward(it.Demonstrations([([0, 1, 2, 3], [0, 0, 0, 1])]), mdp, "toll")
    assert fit.weights == pytest.approx([np.log(1 / 3)])
    assert fit.standard_errors == pytest.approx([(4 / 3) ** 0.5])


def test_a_goal_that_ends_the_episode_gets_a_weight():
    fork = deterministic([[1, 2], [None, None], [None, None]], discount=0.5, terminal=[1, 2])
    log = it.Demonstrations([([0, 1], [0])] * 3 + [([0, 2, 0, 1], [1, 0, 0])])
    fit = it.fit_reward(log, fork, {"home": [0, 1, 0]})
    assert fit.observations == 4  # Nothing counts after the end.
    assert fit.weights == pytest.approx([np.log(3) / 0.5])


@pytest.mark.parametrize("discount", [0.9, 0.9999])
def test_features_without_a_best_weight_are_named(discount):
    world, mdp, features, log = case(2, discount, terminals=0)
    good = {"a": features[..., 0], "b": features[..., 1], "c": features[..., 2]}
    potential = np.random.default_rng(0).random(8)
    shaping = (discount * world.moves @ potential - potential[:, None]) * world.available
    for extra, message in [
        (np.ones(8), "depends on the feature 'd'"),
        (shaping, "depends on the feature 'd'"),
        (2 * good["a"] - good["c"] + shaping, "features 'a', 'c', 'd' are collinear"),
    ]:
        with pytest.raises(it.InputError, match=message):
            it.fit_reward(log, mdp, good | {"d": extra})
        assert np.abs(it.fit_reward(log, mdp, good | {"d": extra}, l2=1).weights).max() < 5
    with pytest.raises(it.InputError, match="one weight per state"):
        it.fit_reward(log, mdp, None)


@pytest.mark.parametrize("horizon", [None, 3])
@pytest.mark.parametrize("copies", [1, 3000])
def test_a_feature_that_separates_the_data_is_named(copies, horizon):
    mdp = deterministic([[0, 0, 0]], discount=0.99)
    log = it.Demonstrations([([0, 0, 0], [0, 1, 1])] * copies)
    features = {"left": [[1, 0, 0]], "never": [[0, 0, 1]]}
    with pytest.raises(it.InputError, match="feature 'never' separates"):
        it.fit_reward(log, mdp, features, horizon=horizon)
    assert it.fit_reward(log, mdp, features, horizon=horizon, l2=0.1).weights[1] < -1


def test_bad_arguments_and_logs_are_explained():
    mdp = deterministic([[0, 0, 1, 2], [None] * 4, [2, None, None, None]], discount=1.0, terminal=1)
    log = it.Demonstrations([([0, 0, 0, 1], [0, 1, 2])])
    steps = {"step": [1, 0, 1]}
    # Two loops of weight w and an exit: the three decisions have the chance w² (1 - 2w).
    assert it.fit_reward(log, mdp, steps).weights == pytest.approx([np.log(1 / 3)])
    with pytest.warns(it.IntentioWarning, match="25.0% of the decisions.*action 9 in state 0"):
        it.fit_reward(it.Demonstrations([*log, ([0], [9])]), mdp, steps)
    for changes, error, message in [
        ({"initial": [0]}, it.DivergenceError, "initial weights cannot be used"),
        ({"features": {"home": [0, 1, 0]}}, it.DivergenceError, "1 on every step"),
        ({"initial": {"stop": 1}}, it.InputError, "feature 'step'"),
        ({"horizon": 2}, it.InputError, "has 3 steps, but the horizon is 2"),
        ({"l2": -1}, it.InputError, "at least 0"),
        ({"standard_errors": "robust"}, it.InputError, "'sandwich'"),
        ({"standard_errors": "clustered"}, it.InputError, "two or more clusters"),
        ({"clusters": [1, 2]}, it.InputError, "each of the 1 episode"),
        ({"expert": it.Demonstrations([([0], [3])])}, it.InputError, "action 3 in state 0"),
        ({"expert": it.Demonstrations([([7], [0])])}, it.InputError, "No decision in the log"),
        ({"expert": "log.csv"}, it.InputError, "read_demonstrations"),
        ({"expert": Path("log.csv")}, it.InputError, "read_demonstrations"),
        ({"expert": it.plan(mdp, [-1, 0, -1])}, it.InputError, r"Plan's \.policy"),
    ]:
        with pytest.raises(error, match=message):
            it.fit_reward(**{"expert": log, "observed_in": mdp, "features": steps} | changes)


def test_the_bus_data_give_rusts_table_ix(data_folder):
    world, log = it.domains.buses(data_folder / "buses")
    assert world.transitions[[0]].data * log.steps == pytest.approx([1682, 2555, 55])
    fit = it.fit_reward(log, world, ["replacement", "mileage"])
    assert (-fit.weights).round(3).tolist() == [10.075, 2.293]
    assert round(fit.log_likelihood, 3) == -163.584
    assert fit.standard_errors.round(3).tolist() == [1.351, 0.554]
    outer = it.fit_reward(log, world, ["replacement", "mileage"], standard_errors="outer")
    assert outer.standard_errors.round(3).tolist() == [1.582, 0.638]
    myopic = it.fit_reward(log, world.replace(discount=0), ["replacement", "mileage"])
    assert (-myopic.weights).round(3).tolist() == [7.636, 71.513]


def test_the_bus_example(data_folder, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", str(data_folder / "buses")])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "bus_engines.py"))
    assert "outer product: [1.582 0.638]" in capsys.readouterr().out


def test_bus_files_are_read_as_published_or_refused(save, tmp_path):
    header = [1, 5, 83, 1, 84, 31_000, 0, 0, 0, 5, 83]
    numbers = [f" {number}\r\n" for number in [*header, *range(0, 100_000, 4_000)]]
    save("".join(numbers) + "\x1a", "G870.ASC")
    ((states, actions),) = it.domains.buses(tmp_path, groups=1).log
    assert states[:10] == (0, 1, 2, 3, 4, 4, 5, 0, 1, 1)
    assert [month for month, action in enumerate(actions) if action == "replace"] == [6]
    save("".join(numbers), "rt50.asc")
    for groups, message in [(2, "not 60 for each bus"), (4, "a530875.asc"), (9, "1, 2, 3 and 4")]:
        with pytest.raises(it.InputError, match=message):
            it.domains.buses(tmp_path, groups=groups)
