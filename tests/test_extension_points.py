"""A new method, objective, route model or pass over a log needs only its own class and one line."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cluster import Lengths

import intentio as it
from intentio import fitting, methods, paths
from intentio._support.workers import Workers
from intentio.domains.comparison.built_in import built_in
from intentio.methods.protocol import Inference, Method
from intentio.model import blocks
from intentio.paths.routes import models
from intentio.paths.routes.recursive_logit import RecursiveLogit


class Contrary(Method):
    def infer(self, task):
        centroid = it.centroid(task.expert, task.world, model="opt")
        return Inference(it.Reward(-centroid.values, task.world), caveats=["It disagrees."])


def test_a_method_reaches_transfer_the_report_and_the_benchmark(monkeypatch):
    monkeypatch.setattr(methods, "resolve_name", {"ours": Contrary}.get)
    monkeypatch.setitem(methods.METHODS, "contrary", methods.Entry("ours", "do the opposite"))
    world = it.MDP(np.ones((1, 2, 1)), start=0, discount=0.5)
    log = it.Demonstrations([([0, 0, 0], [1, 1])])
    with pytest.warns(it.IntentioWarning, match="never shows"):
        result = it.transfer(log, world, method="contrary")
    assert result.policy.values.tolist() == [[1, 0]]
    for text in (repr(result), it.report.to_html(result)):
        assert "do the opposite" in text
        assert "It disagrees." in text
    entered = built_in("contrary", 0)(log, world, observed_in=world, constraints=())
    assert entered.policy.values.tolist() == [[1, 0]]


class Poisson(fitting.Objective):
    def __init__(self, table, counts):
        self.table, self.counts, self.count = np.array(table, float), counts, len(counts)
        self.names, self.data = tuple("abc")[: self.table.shape[1]], (self.table, counts)

    def loss(self, weights, shares=None, *, curvature=False):
        shares = np.ones(self.count) if shares is None else shares
        rates = np.exp(self.table @ weights)
        each = rates - self.counts * np.log(rates)
        scores = (rates - self.counts)[:, None] * self.table
        hessian = self.table.T * (shares * rates) @ self.table
        sizes = np.linalg.norm(self.table, axis=0)
        return fitting.Loss(each, shares @ each, shares @ scores, hessian, scores, sizes)


def test_an_objective_gets_errors_checkpoints_and_identification(tmp_path):
    counts = np.array([1, 4, 2, 9])

    def fit(table, **settings):
        kept = fitting.Checkpoint(settings.pop("file", None))
        chosen = fitting.Settings(checkpoint=kept, **settings)
        return fitting.maximise(Poisson(table, counts), fitting.Descent(), chosen)

    found = fit(np.ones((4, 1)), file=tmp_path / "fit.npz")
    assert found.weights == pytest.approx([np.log(4)], abs=1e-4)
    assert found.covariance[0] == pytest.approx([1 / 16], rel=1e-3)
    robust = fit(np.ones((4, 1)), errors="sandwich").covariance
    assert robust[0] == pytest.approx([((counts - 4) ** 2).sum() / 16**2], rel=1e-3)
    with pytest.raises(it.InputError, match="from a fit with other data"):
        fit(np.full((4, 1), 2), file=tmp_path / "fit.npz")
    with pytest.raises(it.InputError, match="'a', 'b' are collinear"):
        fit(np.ones((4, 2)))


class Doubled(RecursiveLogit):
    def totals(self, weights, demand, **options):
        return super().totals(weights, 2 * demand, **options)


def test_a_route_model_serves_predictions(monkeypatch):
    network = paths.Network(["a"] * 2, ["b"] * 2, [[0.0], [np.log(3)]])
    monkeypatch.setitem(models.ROUTE_MODELS, "recursive_logit", Doubled)
    with pytest.warns(it.IntentioWarning, match="more than the whole demand"):
        flows = paths.CostFit([1.0]).flows(network, {("a", "b"): 4})
    assert flows.tolist() == pytest.approx([6, 2])


@pytest.mark.parametrize("where", ["here", "threads", "cluster"])
def test_a_pass_over_a_log_runs_anywhere(where, cluster, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 8)
    lengths = np.random.default_rng(0).integers(1, 9, 60).tolist()
    held = it.Demonstrations([([0] * n, [0] * n) for n in lengths])._blocks
    with ThreadPoolExecutor(2) as pool:
        workers = Workers({"here": None, "threads": pool, "cluster": cluster.executor()}[where])
        stored = blocks.Blocks([blocks.Shard.written(x, workers.folder) for x in held], workers)
        assert stored.run(Lengths()) == dict(enumerate(lengths))
