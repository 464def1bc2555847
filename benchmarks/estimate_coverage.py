"""How often the 95% intervals of `paths.estimate` hold the exact sum, and how soon they narrow.

Grids have cycles, and are summed exactly by SciPy. Real skeletons are summed by an exact sweep,
and are so few that each is sampled several times.
"""

import argparse
import time
import warnings
from itertools import chain, islice
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from intentio import paths
from intentio.domains import handwriting
from intentio.domains.handwriting import PenGraph


class Grid:
    """From corner to corner, at random costs."""

    start = 0

    def __init__(self, side, rng):
        row, column = np.divmod(np.arange(side**2)[:, None], side)
        row, column = row + np.array([0, 0, 1, -1]), column + np.array([1, -1, 0, 0])
        inside = (np.minimum(row, column) >= 0) & (np.maximum(row, column) < side)
        self.costs = np.where(inside, rng.uniform(1.5, 3.5, inside.shape), np.inf)
        self.side, self.targets = side, np.where(inside, row * side + column, 0)

    def expand(self, states):
        parents = np.arange(len(states)).repeat(4)
        return parents, self.targets[states].ravel(), self.costs[states].ravel()

    def is_goal(self, states):
        return states == self.side**2 - 1

    def guess(self, states):
        """Neither a bound nor close."""
        return 1.5 * (2 * self.side - 2 - np.add(*np.divmod(states, self.side)))

    def distance(self):
        size = self.side**2
        moves = np.arange(size - 1).repeat(4), self.targets[:-1].ravel()
        weights = sparse.csc_array((np.exp(-self.costs[:-1]).ravel(), moves), shape=(size, size))
        return -np.log(
            spsolve(sparse.eye_array(size, format="csc") - weights, np.eye(1, size, size - 1)[0])[0]
        )


def report(name, cases):
    """Each case is a graph, its exact distance and the options."""
    found = []
    for seed, (graph, truth, options) in enumerate(cases):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            one = paths.estimate(graph, seed=seed, **options)
        covers = abs(one.distance - truth) <= 1.96 * one.standard_error
        found.append((covers, one.standard_error, bool(caught)))
    covered, error, warned = np.mean(found, axis=0)
    print(f"{name:28}{len(found):>6}{covered:>9.1%}{error:>12.3f}{warned:>9.1%}", flush=True)


def cut_into(edges, drawings):
    """The drawings that some fineness of cut gives so many edges."""
    for drawing in drawings:
        for bend in np.geomspace(0.01, 0.15, 20):
            if len(skeleton := handwriting.skeleton(drawing.picture, bend=bend)) == edges:
                yield skeleton
            if len(skeleton) <= edges:
                break


def pen_case(skeleton, tracked, weights, width):
    truth = PenGraph(skeleton, tracked=len(skeleton))._database(weights).distance
    return PenGraph(skeleton, tracked=tracked), truth, {"weights": weights, "width": width}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="has Omniglot's two zips")
    parser.add_argument("--cases", type=int, default=1_000)
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    print("graphs                       cases  covered  mean error   warned")
    for name, width, guided in [("grids, a rough guess", 6, True), ("grids, no guess", 14, False)]:
        grids = (Grid(6, rng) for _ in range(options.cases))
        report(
            name,
            (
                (x, x.distance(), {"width": width, "heuristic": x.guess if guided else None})
                for x in grids
            ),
        )
    if options.folder is None:
        return
    files = [options.folder / f"{kind}_background_small1.zip" for kind in ("strokes", "images")]
    drawings = handwriting.read_omniglot(*files, alphabet="Korean")
    weights = handwriting.latin_model().weights
    for name, sizes, tracked, width, runs in [
        ("skeletons of 10 to 14 edges", range(10, 15), 6, 100, 5),
        ("of 20 edges", [20], 12, 500, 10),
    ]:
        cuts = (cut_into(size, drawings[first :: len(sizes)]) for first, size in enumerate(sizes))
        cases = (
            runs * [pen_case(skeleton, tracked, weights, width)]
            for skeleton in chain.from_iterable(zip(*cuts, strict=False))
        )
        report(name, islice(chain.from_iterable(cases), options.cases))
    for skeleton in islice(cut_into(25, drawings), 10):
        began = time.perf_counter()
        found = paths.estimate(PenGraph(skeleton), weights=weights)
        print(f"25 edges: {found} in {time.perf_counter() - began:.1f} s", flush=True)


if __name__ == "__main__":
    main()
