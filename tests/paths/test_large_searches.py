"""What only large searches do, brought on in graphs small enough to solve densely."""

import threading
from importlib import import_module

import numba
import numpy as np
import pytest
from path_oracles import Dense, Listed, random_graph
from scipy import special

import intentio as it
from intentio import paths
from intentio.paths.search import backward, explored, pushing
from intentio.paths.search.index import Index
from intentio.paths.sums import linear

softstar = import_module("intentio.paths.search.softstar")


def spied(monkeypatch, owner, name):
    """The list of what it returns."""
    answers, own = [], getattr(owner, name)

    def spy(*arguments):
        answers.append(own(*arguments))
        return answers[-1]

    monkeypatch.setattr(owner, name, spy)
    return answers


def test_plain_sweeps_give_the_true_sums_or_stand_aside(monkeypatch):
    monkeypatch.setattr(backward, "_MANY", 0)
    answers, rng = spied(monkeypatch, backward, "swept_distances"), np.random.default_rng(0)
    for _ in range(150):
        graph = random_graph(rng, int(rng.integers(3, 40)), low=-0.5, high=rng.choice([2, 5, 10]))
        truth = Dense(graph, graph.amounts)
        if truth.feasible and truth.radius < 0.99:
            assert paths.exact(graph).upper == pytest.approx(truth.distance, abs=1e-9)
        elif not truth.feasible or truth.radius > 1.01:
            with pytest.raises(it.DivergenceError if truth.feasible else it.InfeasibleError):
                paths.exact(graph)
    assert 10 < sum(answer is None for answer in answers) < len(answers) - 10


def test_batches_overlap_though_the_graph_reuses_its_arrays(monkeypatch):
    monkeypatch.setattr(explored, "_BATCH_MOVES", 8)
    graph = random_graph(np.random.default_rng(1), 300, low=2)
    truth, own, callers = Dense(graph, graph.amounts), graph.expand, set()
    buffers = np.empty(2000, int), np.empty(2000, int), np.empty(2000)

    def expand(states):
        callers.add(threading.current_thread())
        moves = own(states)
        for buffer, part in zip(buffers, moves, strict=True):
            buffer[:] = 0
            buffer[: len(part)] = part
        return tuple(buffer[: len(moves[0])] for buffer in buffers)

    graph.expand = expand
    assert paths.exact(graph).upper == pytest.approx(truth.distance, abs=1e-9)
    assert callers == {threading.current_thread()}
    with pytest.raises(it.ConvergenceError, match="max_moves=200") as stopped:
        paths.exact(graph, max_moves=200)
    assert stopped.value.upper >= truth.distance


class Lattice:
    """Up and right to a corner, so the paths are a binomial coefficient."""

    start, side, cost = 0, 150, 2.0

    def expand(self, states):
        room = np.column_stack(np.divmod(states, 1000)) < self.side
        parents, way = room.nonzero()
        return parents, states[parents] + np.array([1000, 1])[way], np.full(len(way), self.cost)

    def is_goal(self, states):
        return states == 1001 * self.side

    def rank(self, states):
        return np.add(*np.divmod(states, 1000))

    def to_go(self, states):
        up, right = self.side - np.array(np.divmod(states, 1000))
        return self.cost * (up + right) - np.log(special.binom(up + right, up))


def test_a_dive_spares_phases_and_keeps_the_bounds(monkeypatch):
    graph, phases = Lattice(), spied(monkeypatch, softstar.Search, "_phase")

    def work():
        phases.clear()
        found = paths.softstar(graph, heuristic=lambda states: 0.8 * graph.to_go(states))
        assert found.lower <= graph.to_go(0) <= found.upper <= found.lower + 1e-3
        return sum(moves for moves, _ in phases)

    without = work()
    monkeypatch.setattr(softstar, "_MOVES_PER_STEP", 3)
    assert work() < 0.8 * without


def test_weight_in_flight_is_never_rounded_down():
    pairs = np.random.default_rng(0).uniform(0, [[0.1], [3], [60]], (2000, 3, 2)).reshape(-1, 2)
    pairs = np.vstack([pairs, [[1, np.inf], [np.inf, 1]]])
    joined = pushing._joined
    ours = numba.njit(lambda rows: [joined(row[0], row[1]) for row in rows])(pairs)
    excess = -np.logaddexp(*-pairs.T) - ours
    assert -1e-14 < excess.min() <= excess.max() < 1e-5


def test_rounding_along_a_long_path_does_not_widen_the_bounds(monkeypatch):
    """Forty parallel moves make each step, and a dear way out of the start is never explored."""
    steps, passes = 2_000, spied(monkeypatch, softstar, "Solved")
    costs = np.random.default_rng(0).uniform(0, 0.1, (steps, 40))
    sources = np.append(np.arange(steps).repeat(40), [0, steps + 1])
    targets = np.append(sources[:-2] + 1, [steps + 1, steps])
    chain = -np.log(np.exp(-costs).sum(axis=1))
    graph = Listed(sources, targets, np.append(costs, [chain.sum() + 6.917, 0]), [steps])
    bounds = np.append(chain[::-1].cumsum()[::-1] - 30, [0, 0])
    found = paths.softstar(graph, heuristic=bounds.take)
    truth = chain.sum() - np.log1p(np.exp(-6.917))
    assert found.lower <= truth <= found.upper <= found.lower + 1e-3
    assert len(passes) == 2


def test_an_index_that_gave_up_its_table_still_finds_and_adds():
    keys, index = np.random.default_rng(0).integers(-(2**63), 2**63, 70_000), Index()
    index.add(keys[:-5].repeat(2), numbers := np.empty(2 * len(keys) - 10, np.uint32))
    assert (numbers == np.arange(len(keys) - 5).repeat(2)).all()
    index.shrink()
    assert index.find(keys[-7:]).tolist() == [69_993, 69_994, *[-1] * 5]
    index.add(keys[::-1].copy(), numbers[: len(keys)])
    assert sorted(numbers[: len(keys)]) == list(range(len(keys)))


def mixing(kept):
    """Every state keeps this share of its weight, over random moves, and has a way out."""
    size, rng = 600, np.random.default_rng(0)
    sources = np.arange(size).repeat(5)
    targets = np.where(np.arange(5 * size) % 5, rng.integers(size, size=5 * size), size)
    return Listed(sources, targets, np.where(targets == size, 0, -np.log(kept / 4)), [size])


def test_a_graph_that_mixes_well_needs_no_direct_solve(monkeypatch):
    monkeypatch.delattr(linear.System, "_solve_directly")
    assert paths.exact(mixing(0.93)).upper == pytest.approx(np.log(0.07), abs=1e-9)


@pytest.mark.parametrize("kept", [1.02, 3, 12])
def test_such_a_graph_s_divergence_is_not_extrapolated_away(kept):
    with pytest.raises(it.DivergenceError):
        paths.exact(mixing(kept))


def test_a_search_goes_on_when_no_helper_can_start(monkeypatch):
    monkeypatch.setattr(explored, "_BATCH_MOVES", 8)
    # The end of the main thread sets this.
    monkeypatch.setattr("concurrent.futures.thread._shutdown", True)
    graph = random_graph(np.random.default_rng(1), 300, low=2)
    assert paths.exact(graph).upper == pytest.approx(Dense(graph, graph.amounts).distance)
