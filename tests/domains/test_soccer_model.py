import copy
import json
import math
import re
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest
from soccer_oracles import MOVING, Naive

import intentio as it
from intentio.domains import soccer
from intentio.domains.soccer import fitting
from intentio.domains.soccer.chain import chain_log_probabilities
from intentio.domains.soccer.findings import check_findings
from intentio.domains.soccer.graph import graph_of
from intentio.domains.soccer.play import Steps

COARSE = soccer.Pitch(4, 3)


def random_model(pitch, constant):
    names = graph_of(pitch).feature_names
    weights = dict(zip(names, np.random.default_rng(0).normal(0, 0.25, len(names)), strict=True))
    return soccer.Model({**weights, **dict.fromkeys(MOVING, constant)}, pitch)


@pytest.fixture(scope="module")
def model():
    return random_model(COARSE, 4.7)


@pytest.fixture(scope="module")
def naive(model):
    return Naive(model.weights, 4, 3)


def played(model, cells, each, seed):
    return tuple(
        soccer.Possession(cell, actions)
        for number, cell in enumerate(cells)
        for actions in model.predict(*cell, samples=each, seed=100 * seed + number).possessions
    )


def test_the_staged_graph_gives_the_naive_sum(model, naive):
    possessions = played(model, naive.cells, 20, seed=0)
    assert max(len(p.actions) for p in possessions) >= 5
    expected = [naive.log_probability(p.start, p.actions) for p in possessions]
    assert model.log_probabilities(possessions) == pytest.approx(expected, abs=1e-9)
    # The others are knots and ranges that no cell of so coarse a pitch comes near.
    unused = model.weights.keys() - naive.used
    assert all(re.search(r"\d|short|no turn", name) for name in unused)


@pytest.mark.parametrize("last", [None, ("pass", 0), ("dribble", 7), ("cross", 9), ("clear", 4)])
def test_the_next_action_is_the_naive_one(model, naive, last):
    here = naive.cells[7]
    state = (last[0], naive.cells[last[1]], here) if last else (None, None, here)
    found = model.predict(here[0] + 3, here[1] - 2, after=last and (state[0], *state[1]))
    for kind, x, y, probability in found.destinations.itertuples(index=False):
        assert probability == pytest.approx(naive.chance(state, kind, (x, y)), rel=1e-9)
    for kind in ("shot", "end"):
        assert found.chances[kind] == pytest.approx(naive.chance(state, kind), rel=1e-9)
    assert found.chances.sum() == pytest.approx(1)


def test_samples_come_as_often_as_their_probability(model, naive):
    drawn = Counter(model.predict(*naive.cells[4], samples=20_000, seed=1).possessions)
    for actions, count in drawn.most_common(15):
        expected = 20_000 * math.exp(naive.log_probability(naive.cells[4], actions))
        assert abs(count - expected) < 4 * expected**0.5
    first, same, other = (model.predict(50, 30, seed=s).possessions for s in (3, 3, 4))
    assert first == same != other


def constant_log_loss(training, test, cells):
    """Each action's kind, and whether it ends play, by their frequencies."""
    runs = [p.actions for match in training for p in match.possessions]
    kinds = Counter(action.kind for run in runs for action in run)
    ending = (len(runs) - kinds["shot"] + 0.5) / (kinds.total() - kinds["shot"] + 1)
    loss = 0
    for possession in test.possessions:
        for number, (kind, *_) in enumerate(possession.actions, 1):
            loss -= math.log((kinds[kind] + 0.5) / (kinds.total() + 2.5))
            if kind != "shot":
                loss -= math.log(
                    (ending if number == len(possession.actions) else 1 - ending) / cells
                )
    return loss / len(test.possessions)


def test_the_gap_s_error_allows_for_matches_that_differ(model):
    def error(gaps):
        losses = pd.DataFrame({"model": 0.0, "markov": gaps, "constant": gaps})
        fit = soccer.Fit(model, (), (), 0, 0, 0.0, losses, losses, losses, (50, 50))
        return fit._gap_error("markov")

    assert error(np.repeat([1.0, 3.0], 50)) == pytest.approx(1)
    assert error(np.tile([1.0, 3.0], 50)) == pytest.approx(99**-0.5)


def test_a_fit_comes_close_to_the_model_that_played(monkeypatch):
    monkeypatch.setattr(fitting, "_SIMULATED", 1_000)
    model = random_model(soccer.Pitch(3, 1), 3.3)
    naive = Naive(model.weights, 3, 1)
    matches = [soccer.Match(f"m{n}", played(model, naive.cells, 80, n)) for n in range(3)]
    fit = soccer.fit(matches, pitch=model.pitch, l2=16)
    (test,) = (match for match in matches if match.name in fit.held_out)
    assert test.name not in fit.trained_on
    assert (fit.training_examples, fit.examples) == (480, 720)
    truth = -np.mean([naive.log_probability(p.start, p.actions) for p in test.possessions])
    assert truth - 0.05 < fit.test_log_loss < truth + (fit.constant_log_loss - truth) / 2
    refit = Naive(fit.model.weights, 3, 1)
    expected = [-refit.log_probability(p.start, p.actions) for p in test.possessions]
    assert fit.losses["model"].tolist() == pytest.approx(expected)
    assert fit.constant_log_loss == pytest.approx(
        constant_log_loss([m for m in matches if m is not test], test, 3), abs=1e-9
    )
    scored = fit.history["test_log_loss"].dropna()
    assert [scored.iloc[0], scored.iloc[-1]] == [fit.constant_log_loss, fit.test_log_loss]


@pytest.mark.parametrize(
    ("held_out", "count"), [(None, 2), (0, 0), (1.0, 1), (0.25, 5), (0.99, 19)]
)
def test_held_out_is_a_count_or_a_share(held_out, count):
    matches = [soccer.Match(str(number), ()) for number in range(20)]
    learning, testing = fitting._split(matches, held_out, np.random.default_rng(0))
    assert (len(learning), len(testing)) == (20 - count, count)


def test_the_markov_chain_is_a_distribution_and_learns():
    pitch = soccer.Pitch(3, 1)
    left, middle, right = cells = [(17.5, 34), (52.5, 34), (87.5, 34)]
    habit = soccer.Possession(left, [("pass", *middle), ("dribble", *right), ("shot", 105, 34)])
    moves = [(kind, *cell) for kind in MOVING for cell in cells]
    every = [
        soccer.Possession(left, [*run, last])
        for length in range(3)
        for run in product(moves, repeat=length)
        for last in [*moves, ("shot", 105, 34)]
    ]
    steps = Steps.of([habit] * 300, pitch), Steps.of(every, pitch)
    chances = np.exp(chain_log_probabilities(*steps, pitch))
    assert chances.min() > 0
    assert chances[every.index(habit)] > 0.98
    assert 0.995 < chances.sum() < 1  # The rest is in longer possessions.


def test_findings_fail_on_play_that_contradicts_them():
    def steps(*runs):
        return Steps.of([soccer.Possession(s, [a]) for s, a in runs] * 50, soccer.Pitch())

    shot = ("shot", 105, 34)
    usual = steps(((97, 34), shot), ((80, 34), ("pass", 88, 34)), ((95, 20), ("pass", 99, 25)))
    odd = steps(((80, 34), shot), ((97, 34), ("pass", 20, 34)))
    assert check_findings(usual, usual, soccer.Pitch())["holds"].tolist() == [1, 1, 0, 1, 1]
    for play, drawn in ((odd, odd), (usual, odd), (odd, usual)):
        assert not check_findings(play, drawn, soccer.Pitch())["holds"].any()


def test_the_bundled_model_shoots_near_goal_and_crosses_from_the_wing():
    model = soccer.world_cup_model()
    assert model.weights.keys() == set(graph_of(soccer.Pitch()).feature_names)
    assert "CC BY 4.0" in model.credit
    assert model.predict(97, 34).chances.idxmax() == "shot"
    assert model.predict(40, 34).chances["shot"] < 0.005
    left, right = model.predict(100, 10), model.predict(100, 58)
    assert left.chances["cross"] == pytest.approx(right.chances["cross"])
    assert left.chances["cross"] > 0.2


def test_a_model_survives_saving_and_copying(model, tmp_path):
    it.save(model, tmp_path / "m.json")
    for again in (it.load(tmp_path / "m.json"), copy.deepcopy(model)):
        assert (again.weights, again.pitch) == (model.weights, COARSE)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind": "intentio.other"}, "of the kind .intentio.other."),
        ({"format_version": 2}, "Upgrade"),
        ({"weights": {"tackle": 1}}, "no feature 'tackle'"),
        ({"weights": {"pass": math.nan}}, "finite"),
        ({"rows": 10**6}, "at most 1,000 cells"),
    ],
)
def test_a_damaged_model_is_refused(model, save, change, message):
    path = save(json.dumps(json.loads(model._to_json()) | change), "m.json")
    with pytest.raises(it.InputError, match=message):
        it.load(path)


def test_bad_requests_are_refused(model, naive):
    for spot in ((106, 3), (50, -1), (math.nan, 3), ("50", 3)):
        with pytest.raises(it.InputError, match="not on the pitch"):
            model.predict(*spot)
    with pytest.raises(it.InputError, match="brought the ball"):
        model.predict(50, 3, after=("shot", 1, 1))
    with pytest.raises(it.DivergenceError, match="never ends"):
        soccer.Model({}, COARSE).predict(50, 3)
    match = soccer.Match("a", played(model, naive.cells, 1, 0))
    with pytest.raises(it.InputError, match="given twice: a, b"):
        soccer.fit([match, soccer.Match("b", match.possessions)])
    with pytest.raises(it.InputError, match="no match to learn from"):
        soccer.fit([match], held_out=1)
    for held_out in (1.5, -1, math.inf, math.nan, "2"):
        with pytest.raises(it.InputError, match="whole number of matches, or a share"):
            soccer.fit([match], held_out=held_out)
    with pytest.raises(it.InputError, match="10 or more"):
        soccer.fit([soccer.Match("a", match.possessions[:3])], held_out=0)
