from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial

import cloudpickle
import numpy as np
import pytest
from pen_oracles import LETTERS, drawn

import intentio as it
from intentio import paths
from intentio._support import tasks
from intentio.domains import handwriting
from intentio.paths.costs import examples as learning


def ladders():
    """One infinite graph, made of functions that only Dask can send to another process."""

    def heuristic(height, weights):
        round_trip = np.exp(-2 * weights[0] - weights[1])
        if round_trip >= 0.25:
            return -np.inf
        return height * (weights[0] + np.log(0.5 + np.sqrt(0.25 - round_trip))) - 1

    graph = paths.from_successors(
        1, lambda h: [(h - 1, (1, 0)), (h + 1, (1, 1))], lambda h: h == 0, heuristic=heuristic
    )
    trips = [[*[h, h + 1] * n, *range(h, -1, -1)] for h in (1, 2, 4) for n in (0, 1, 5)]
    return [paths.Example(graph, trip, start=trip[0]) for trip in trips]


@pytest.fixture
def small_tasks(monkeypatch):
    monkeypatch.setattr(learning, "_TASK_MOVES", 1)


def test_a_cluster_gives_the_serial_fit_though_a_worker_dies(cluster, small_tasks):
    fit = partial(paths.fit_examples, l2=0.1, initial=[1, 0.2])
    serial = fit(ladders()).to_dict()
    with pytest.raises(it.ConvergenceError, match=r"In example 3: .* max_states=6") as refused:
        fit(ladders(), executor=cluster.executor(), max_states=6)
    assert -np.inf < refused.value.lower < refused.value.upper < np.inf
    with cluster.killing_a_worker(at_task=11):  # Nine tasks come before the first step.
        assert fit(ladders(), executor=cluster.executor()).to_dict() == serial


def test_a_handwriting_fit_can_send_all_its_work_away():
    shapes = [LETTERS["L"], LETTERS["T"], LETTERS["L"]]
    own = [handwriting.Drawing(f"d{n}", n, drawn(shape), shape) for n, shape in enumerate(shapes)]
    with Counting(2) as executor:
        serial, found = (handwriting.fit(own, l2=5, executor=e) for e in (None, executor))
    assert executor.submitted > len(found.history)
    assert found.model.to_dict() == serial.model.to_dict()
    assert found.history["test_log_loss"].tolist() == serial.history["test_log_loss"].tolist()
    assert found.ranked_first == serial.ranked_first


class Counting(ThreadPoolExecutor):
    """Also pickles each task, as a pool of processes would."""

    submitted = 0

    def submit(self, *call):
        self.submitted += 1
        return super().submit(*cloudpickle.loads(cloudpickle.dumps(call)))


def test_small_graphs_share_a_task_and_a_large_one_is_split_by_feature(monkeypatch):
    def tasks_for_a_hessian():
        with Counting(2) as executor:
            objective = learning._Examples(1e-4, 1000, None, executor, ladders(), "example")
            objective.refine(weights)
            executor.submitted = 0
            return objective.loss(weights, curvature=True), executor.submitted

    weights = np.array([1, 0.2])
    whole, few = tasks_for_a_hessian()
    monkeypatch.setattr(learning, "_TASK_MOVES", 1)
    monkeypatch.setattr(learning, "_TASK_FEATURES", 1)
    split, many = tasks_for_a_hessian()
    assert (few, many) == (1, 6)
    for first, second in zip(whole, split, strict=True):
        assert first == pytest.approx(second, rel=1e-12)


def test_answers_come_in_order_and_an_error_cancels_the_rest(monkeypatch):
    def job(number):
        if number == 4:
            raise it.DivergenceError("four")
        return number

    class Slow(Executor):
        def submit(self, function, task):
            futures.append(Future())
            if len(futures) <= 3:
                futures[-1].set_result(function(task))
            return futures[-1]

    monkeypatch.setattr(tasks, "_MOST_IN_FLIGHT", 2)
    futures, found = [], []
    with pytest.raises(it.DivergenceError, match="four"):
        found.extend(tasks.answers(Slow(), [partial(job, n) for n in range(20)], [0.5] * 20))
    assert found == [0, 1, 2, 3]
    assert [future.cancelled() for future in futures] == [False, False, False, True]


def test_a_client_is_not_an_executor(cluster):
    with pytest.raises(it.InputError, match=r"client.get_executor\(\)"):
        paths.fit_examples(ladders(), executor=cluster.client)
