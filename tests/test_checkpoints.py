import io
import json
import logging
import shutil
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from oracles import random_world
from path_oracles import Walk
from pen_oracles import LETTERS, drawn
from typer.testing import CliRunner

import intentio as it
from intentio import paths
from intentio.cli.app import app
from intentio.domains import handwriting, soccer
from intentio.domains.soccer import fitting
from intentio.fitting import checkpoints
from intentio.rewards.likelihood import fit as likelihood


@pytest.fixture
def file(tmp_path):
    return tmp_path / "fit.npz"


@contextmanager
def steps(stop=None, act=None):
    """Lists the steps that a fit reports. At step `stop` it acts, or else presses Ctrl-C."""

    class Listener(logging.Handler):
        def emit(self, record):
            if record.getMessage().startswith("Fitting: "):
                seen.append(record.args[0])
                if len(seen) == stop:
                    if act is None:
                        raise KeyboardInterrupt
                    act()

    seen, listener, logger = [], Listener(), logging.getLogger("intentio")
    logger.addHandler(listener)
    logger.setLevel(logging.INFO)
    try:
        yield seen
    finally:
        logger.removeHandler(listener)
        logger.setLevel(logging.NOTSET)


def resumed(fit, file, stop):
    """The uninterrupted result and the resumed one, which takes just the steps left."""
    with steps() as every:
        whole = fit()
    with steps(stop), pytest.raises(KeyboardInterrupt):
        fit(checkpoint=file)
    with steps() as later:
        found = fit(checkpoint=file)
    assert later == every[stop:] != []
    return whole, found


def walks(kind=Walk):
    trips = [[2, 1, 0], [2, 3, 2, 1, 0], [2, 1, 2, 3, 2, 1, 0], [3, 2, 1, 0], [3, 4, 3, 2, 1, 0]]
    graphs = {start: kind(start) for start in (2, 3)}
    return [paths.Example(graphs[trip[0]], trip) for trip in trips]


def roads(taken=(4, 2, 1), **options):
    """Three parallel roads, so the best weights are logarithms of ratios of the counts."""
    network = paths.Network(["a"] * 3, ["b"] * 3, [[0, 0], [1, 0], [0, 1]])
    return paths.fit(network, np.arange(3).repeat(taken)[:, None], by="edges", **options)


@pytest.mark.parametrize(
    ("optimizer", "stop"), [(None, 1), (None, 4), (paths.Adagrad(batch_size=3, rate=0.5), 2)]
)
def test_a_fit_on_infinite_graphs_resumes_to_the_last_bit(file, optimizer, stop):
    def fit(**more):
        return paths.fit_examples(walks(), l2=0.1, optimizer=optimizer, **more)

    whole, found = resumed(fit, file, stop)
    assert found.to_dict() == whole.to_dict()
    assert len(np.load(file)["0.grown"]) > 2
    with steps() as again:
        assert fit(checkpoint=file).to_dict() == whole.to_dict()
    assert not again


def test_a_fit_that_is_killed_resumes_from_what_was_on_disk(file, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_PAUSE", 0)
    monkeypatch.setattr(checkpoints, "_PAUSE_PER_WRITE", 0)
    with steps(2, partial(shutil.copy, file, tmp_path / "left")) as every:
        whole = roads(checkpoint=file)
    with steps() as later:
        assert roads(checkpoint=tmp_path / "left").to_dict() == whole.to_dict()
    assert later == every[2:] != []


def test_adagrad_goes_on_when_given_more_epochs(file):
    with pytest.raises(it.ConvergenceError, match="After 2 epochs"):
        roads(optimizer=paths.Adagrad(epochs=2, tolerance=0.01), checkpoint=file)
    fit = partial(roads, optimizer=paths.Adagrad(tolerance=0.01))
    assert fit(checkpoint=file).to_dict() == fit().to_dict()


def test_a_checkpoint_of_format_version_1_still_resumes(file):
    shutil.copy(Path(__file__).with_name("checkpoint_version_1.npz"), file)
    with steps() as every:
        roads()
    with steps() as later:
        assert roads(checkpoint=file).weights == pytest.approx(np.log([2, 4]), abs=1e-4)
    assert 0 < len(later) < len(every)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (partial(roads, (4, 1, 2)), "other data"),
        (partial(roads, (4, 2, 2)), "paths 7, not 8"),
        (partial(roads, l2=1), "l2 0.0, not 1.0"),
        (partial(roads, initial=[1, 1]), "other initial weights"),
        (partial(roads, optimizer=paths.Adagrad()), "method 'quasi-Newton', not 'Adagrad'"),
    ],
)
def test_the_checkpoint_of_another_fit_is_refused_and_kept(file, other, message):
    roads(checkpoint=file)
    before = file.read_bytes()
    with pytest.raises(it.InputError, match=f"from a fit with {message}. Delete it"):
        other(checkpoint=file)
    assert file.read_bytes() == before


def test_a_graph_that_differs_only_off_the_observed_paths_is_refused(file):
    class Capped(Walk):
        def expand(self, states):
            parents, children, features = super().expand(states)
            return parents[children < 5], children[children < 5], features[children < 5]

    paths.fit_examples(walks(), l2=0.1, checkpoint=file)
    with pytest.raises(it.InputError, match="other graphs"):
        paths.fit_examples(walks(Capped), l2=0.1, checkpoint=file)


def test_other_files_are_never_overwritten_or_unpickled(file, tmp_path):
    def packed(header):
        np.savez(content := io.BytesIO(), header=header)
        return content.getvalue()

    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    file.touch()  # as a temporary file begins
    roads(checkpoint=file)
    whole = file.read_bytes()
    flipped = whole.replace(np.load(file)["0.hessian"].tobytes(), bytes(32))
    newer = json.dumps({"kind": "intentio.checkpoint", "format_version": 2})
    for content, message in [
        (b"trip,node\n1,a\n", "not a checkpoint"),
        (whole[:-40], "damaged"),
        (flipped, "damaged"),
        (packed(np.array(Trap())), "not a checkpoint"),
        (packed(newer), "format version 2"),
    ]:
        file.write_bytes(content)
        with pytest.raises(it.InputError, match=message):
            roads(checkpoint=file)
        assert file.read_bytes() == content
    assert not (tmp_path / "unpickled").exists()
    for place, message in [(tmp_path, "Cannot read"), (file / "x", "Cannot write"), (True, "path")]:
        with steps() as taken, pytest.raises(it.InputError, match=message):
            roads(checkpoint=place)
        assert not taken


@pytest.mark.parametrize(
    ("horizon", "limit", "stop"),
    [(6, None, 3), (None, "MAX_WEIGHTS", 2), (None, "_MANY_STATES", 2), (None, "_MANY_STATES", 7)],
)
def test_a_reward_fit_resumes(file, horizon, limit, stop, monkeypatch):
    if limit:  # No Hessian, or a first fit at a low discount.
        monkeypatch.setattr(likelihood, limit, 1)
    rng = np.random.default_rng(0)
    mdp = random_world(rng, 0.99, states=8, terminals=0).mdp()
    features = rng.normal(size=(len(mdp.states), len(mdp.actions), 3))
    policy = it.soft_plan(mdp, features @ [-1.5, 0.8, -0.6], horizon=horizon).policy
    log, other = (it.simulate(mdp, policy, episodes=60, horizon=6, seed=n) for n in (0, 1))
    fit = partial(it.fit_reward, observed_in=mdp, features=features, horizon=horizon, l2=0.1)
    with steps() as every:
        whole = fit(log)
    with steps(stop), pytest.raises(KeyboardInterrupt):
        fit(log, checkpoint=file)
    with steps() as later:
        found = fit(log, checkpoint=file)
    assert later[0] <= every[stop - 1] + 1e-9
    assert len(later) < len(every)
    assert found.weights == pytest.approx(whole.weights, abs=1e-5)
    assert found.standard_errors == pytest.approx(whole.standard_errors, nan_ok=True)
    with pytest.raises(it.InputError, match="other decisions"):
        fit(other, checkpoint=file)


def check_same_but_for_time(found, whole):
    assert found.history["seconds"].is_monotonic_increasing
    for fit in (found, whole):
        fit.history["seconds"] = 0.0
    assert found.to_dict() == whole.to_dict()


def letters(**options):
    own = [handwriting.Drawing(f"L{n}", n, drawn(LETTERS["L"]), LETTERS["L"]) for n in range(3)]
    return handwriting.fit(own, l2=1, **options)


def passes(**options):
    plays = [soccer.Possession((20, 30), (("pass", 80, 30),) * n) for n in (1, 2, 3) * 4]
    match = soccer.Match("a", plays)
    return soccer.fit([match], held_out=0, pitch=soccer.Pitch(2, 1), l2=30, **options)


def test_a_handwriting_fit_resumes_with_its_history(file):
    check_same_but_for_time(*resumed(letters, file, 3)[::-1])


def test_a_soccer_fit_resumes_with_its_history(file, monkeypatch):
    monkeypatch.setattr(fitting, "_SIMULATED", 100)
    whole, found = resumed(passes, file, 3)
    check_same_but_for_time(found, whole)
    assert found.model.weights == whole.model.weights


@pytest.mark.parametrize(("name", "fit"), [("handwriting", letters), ("soccer", passes)])
def test_the_first_release_s_checkpoint_gives_the_start(file, name, fit, monkeypatch):
    monkeypatch.setattr(fitting, "_SIMULATED", 100)
    shutil.copy(Path(__file__).with_name(f"checkpoint_version_1_{name}.npz"), file)
    before = dict(np.load(file))
    with steps() as every:
        whole = fit()
    with steps() as later:
        found = fit(checkpoint=file)
    assert found.train_log_loss == pytest.approx(whole.train_log_loss, abs=0.01)
    assert later[0] != every[0]
    assert fit(checkpoint=file).train_log_loss == found.train_log_loss
    after = np.load(file)
    assert all(np.array_equal(after[key], before[key]) for key in before.keys() - {"header"})


def test_inherited_weights_that_diverge_are_passed_over(file):
    saved = dict(np.load(Path(__file__).with_name("checkpoint_version_1_handwriting.npz")))
    for key in saved:
        if key.endswith("steps"):
            saved[key][:, 2:] = -5
    np.savez(file, **saved)
    assert letters(checkpoint=file).train_log_loss == letters().train_log_loss


def test_a_domain_refuses_the_checkpoint_of_another_fit(file):
    roads(checkpoint=file)
    with pytest.raises(it.InputError, match="other features"):
        letters(checkpoint=file)


def test_a_command_resumes_after_ctrl_c(save, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("edge,source,target,toll\nx,a,b,0\ny,a,b,1\n", "edges.csv")
    save("trip,edge\n1,x\n2,x\n3,x\n4,y\n", "trips.csv")
    command = "routes fit edges.csv trips.csv --feature toll --out out --checkpoint out/fit.npz"
    with steps(1) as before:
        assert CliRunner().invoke(app, command).exit_code == 130
    with steps() as later:
        assert CliRunner().invoke(app, command).exit_code == 0
    assert max(later) < before[0]
    assert it.load("out/model.json").weights == pytest.approx([np.log(3)], abs=1e-4)
