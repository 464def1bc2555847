"""Moves per second and bytes per state, while exploring part of a graph too large to list."""

import argparse
import itertools
import logging
import multiprocessing
import resource
import sys
import time

import numpy as np
from workloads import timed

from intentio import ConvergenceError, paths


class Alignment:
    """Ways to align four noisy copies of a text. A move advances in any of them. No cycles."""

    start, length, step, gap, mismatch = 0, 255, 2.0, 2.0, 2.0
    size = (length + 1) ** 4

    def __init__(self):
        rng = np.random.default_rng(0)
        noise = rng.integers(4, size=(4, 256))
        self.texts = np.where(rng.random((4, 256)) < 0.02, noise, rng.integers(4, size=256))
        steps = np.array(list(itertools.product((0, 1), repeat=4))[1:])
        self.shifts = steps @ 256 ** np.arange(4)
        # By the four letters ahead, with 4 for a text that has ended.
        self.texts[:, -1] = 4
        letters = np.array(list(itertools.product(range(5), repeat=4)))[:, None]
        self.costs = np.where(((letters == 4) & (steps == 1)).any(axis=2), np.inf, self.step)
        for a, b in itertools.combinations(range(4), 2):
            differ = (letters[..., a] != letters[..., b]) * steps[:, a] * steps[:, b]
            self.costs += self.gap * (steps[:, a] != steps[:, b]) + self.mismatch * differ
        self.alpha = paths.from_astar(np.positive, self.costs.min(axis=0))

    def places(self, states):
        return [states >> shift & 255 for shift in (0, 8, 16, 24)]

    def expand(self, states):
        ahead = 0
        for text, place in zip(self.texts, self.places(states), strict=True):
            ahead = 5 * ahead + text[place]
        parents = np.arange(len(states)).repeat(15)
        return parents, (states[:, None] + self.shifts).ravel(), self.costs[ahead].ravel()

    def is_goal(self, states):
        return states == self.size - 1

    def rank(self, states):
        return sum(self.places(states))

    def heuristic(self, states):
        places = self.places(states)
        gaps = sum(np.abs(a - b) for a, b in itertools.combinations(places, 2))
        return self.alpha(self.step * (self.length - np.minimum.reduce(places)) + self.gap * gaps)


class FifteenPuzzle:
    """Four bits per square. Every move can be undone, so all the states form one cycle."""

    solved, cost = 0x0123456789ABCDEF, 2.5
    size = 10_461_394_944_000

    def __init__(self):
        row, column = np.divmod(np.arange(16), 4)
        apart = np.abs(row - row[:, None]) + np.abs(column - column[:, None])
        self.beside = np.full((16, 4), -1)
        for square, near in enumerate(map(np.flatnonzero, apart == 1)):
            self.beside[square, : len(near)] = near
        tiles = np.arange(1 << 16)[:, None] >> 4 * np.arange(4) & 15
        squares = np.arange(16).reshape(4, 1, 4)
        self.distances = ((tiles > 0) * apart[squares, 15 - tiles]).sum(axis=2).astype(np.uint8)
        self.blanks = ((tiles == 0) * squares).sum(axis=2).astype(np.uint8)
        self.heuristic = paths.from_astar(self.manhattan, [self.cost] * 4)
        rng, seen = np.random.default_rng(0), [self.solved]
        for _ in range(28):
            children = self.expand(np.array(seen[-1:]))[1].tolist()
            seen.append(rng.choice([child for child in children if child not in seen]))
        self.start = seen[-1]

    def by_rows(self, table, states):
        return sum(table[row][states >> 16 * row & 0xFFFF] for row in range(4))

    def expand(self, states):
        blank = self.by_rows(self.blanks, states).astype(np.int64)
        beside = self.beside[blank].ravel()
        moves = np.flatnonzero(beside >= 0)
        parents, shift = moves >> 2, 4 * beside[moves]
        boards = states[parents]
        tile = boards >> shift & 15
        children = boards ^ tile << shift ^ tile << 4 * blank[parents]
        return parents, children, np.full(len(parents), self.cost)

    def is_goal(self, states):
        return states == self.solved

    def manhattan(self, states):
        return self.cost * self.by_rows(self.distances, states)


class Subsets:
    """Every order in which to take some items, at costs that depend on their places."""

    start = 0

    def __init__(self, items):
        self.bits, self.size = 1 << np.arange(items), 2**items
        self.costs = np.random.default_rng(0).uniform(1, 3, (items, items))

    def expand(self, states):
        parents, items = np.nonzero(states[:, None] & self.bits == 0)
        return (
            parents,
            states[parents] | self.bits[items],
            self.costs[self.rank(states)[parents], items],
        )

    def is_goal(self, states):
        return states == self.size - 1

    def rank(self, states):
        return np.bitwise_count(states)


def beside_expand(items):
    """The whole search, over the time that it spends in the graph's own `expand`."""
    graph, spent = Subsets(items), []

    def timed_expand(states):
        seconds, moves = timed(lambda: Subsets.expand(graph, states))
        spent.append(seconds)
        return moves

    paths.exact(Subsets(3))
    graph.expand = timed_expand
    seconds, found = timed(lambda: paths.exact(graph))
    print(
        f"Subsets of {items}: {found.moves:,} moves in {seconds:.2f} s, which is "
        f"{seconds / sum(spent):.1f} times the graph's own expand."
    )


class Plain:
    """A square to cross from corner to corner, with hills. Every move can be undone."""

    start, feature_names = 0, ("step", "hill")

    def __init__(self, states):
        self.side = max(int(states**0.5), 5)

    def expand(self, states):
        row, column = np.divmod(states[:, None], self.side)
        row, column = row + np.array([0, 0, 1, -1]), column + np.array([1, -1, 0, 0])
        inside = (np.minimum(row, column) >= 0) & (np.maximum(row, column) < self.side)
        children = (row * self.side + column)[inside]
        return inside.nonzero()[0], children, np.c_[np.ones(len(children)), children % 7 == 0]

    def is_goal(self, states):
        return states == self.side**2 - 1

    def search(self):
        return paths.exact(self, weights=[1.6, 0.5])


def search_up_to(graph, states):
    """Stopping at the limit takes the backward pass too, for the error's upper bound."""
    try:
        paths.softstar(graph, heuristic=graph.heuristic, tolerance=1e-12, max_states=states)
    except ConvergenceError:
        return
    raise SystemExit(f"The search finished within {states:,} states.")


GRAPHS = {"alignment": Alignment, "puzzle": FifteenPuzzle}
TOLERANCES = {"alignment": [1e-3], "puzzle": [1e-1, 1e-3, 1e-5]}


def peak_bytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


class Stopwatch(logging.Handler):
    """The library's progress messages mark where the search ends and the backward pass begins."""

    def emit(self, record):
        if record.getMessage().startswith("Summing"):
            self.searched = time.perf_counter()


def measure(name, tolerance):
    stopwatch = Stopwatch()
    logging.getLogger("intentio").addHandler(stopwatch)
    logging.getLogger("intentio").setLevel(logging.INFO)
    warm_up = paths.from_successors(0, lambda s: [(s + 1, 2), (s // 2, 2)], lambda s: s == 300)
    paths.softstar(warm_up, heuristic=np.zeros_like)
    paths.softstar(Subsets(8), heuristic=lambda states: np.full(len(states), -20.0))
    before, began = peak_bytes(), time.perf_counter()
    graph = GRAPHS[name]()  # which builds the heuristic's tables
    found = paths.softstar(graph, heuristic=graph.heuristic, tolerance=tolerance, max_states=10**8)
    seconds, used = time.perf_counter() - began, peak_bytes() - before
    print(
        f"{name:10}{graph.size:>9.1e}{tolerance:>10.0e}{found.expanded:>12,}{found.moves:>13,}"
        f"{seconds:>9.1f}{found.moves / (stopwatch.searched - began) / 1e6:>12.1f}"
        f"{found.moves / seconds / 1e6:>10.1f}{used / found.expanded:>13.0f}",
        flush=True,
    )


def alone(job, *arguments):
    """A process starts with its parent's peak memory, so the parent must do no work."""
    run = multiprocessing.get_context("spawn").Process(target=job, args=arguments)
    run.start()
    run.join()
    if run.exitcode:
        raise SystemExit(run.exitcode)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graph", choices=list(GRAPHS), action="append")
    parser.add_argument("--tolerance", type=float, action="append")
    parser.add_argument("--items", type=int, default=20, help="to take subsets of")
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    for _ in range(options.repeats):
        alone(beside_expand, options.items)
    print(f"{'':65}million moves/s")
    print(
        "graph        states tolerance    expanded        moves  seconds   searching    in all"
        "  bytes/state"
    )
    for name in options.graph or GRAPHS:
        for tolerance in options.tolerance or TOLERANCES[name]:
            for _ in range(options.repeats):
                alone(measure, name, tolerance)


if __name__ == "__main__":
    main()
