import numpy as np
import pytest
from path_oracles import Listed, Walk
from scipy import sparse

import intentio as it
from intentio import paths


def searched():
    return paths.softstar(Walk(2), weights=[1, 0.2])


def fitted(**options):
    network = paths.Network(["a", "a"], ["b", "b"], [[0], [1]])
    return paths.fit(network, [[0], [1]], by="edges", **options)


def too_wide():
    graph = Listed([0], [1], [[1.0]], [1])
    graph.amounts, graph.feature_table = np.array([0]), sparse.eye_array(1, 10**6, format="csr")
    return paths.fit_examples([paths.Example(graph, [0, 1])])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: searched().sample(1, seed=-1), "seed must be an integer of at least 0"),
        (lambda: searched().sample(10**10), "at most 10,000,000"),
        (lambda: searched().best_paths(10**10), "at most 100,000"),
        (lambda: searched().expected_counts(max_uses=None), "max_uses must be a number"),
        (lambda: searched().expected_cost_bounds(within=5), r"must be \(least, most\)"),
        (lambda: searched().expected_feature_bounds(within=(0, [1, 2, 3])), "within must be"),
        (lambda: searched().log_probability([[2, 1], [0]]), "flat array of integers"),
        (lambda: paths.softstar(Walk(2), weights=[]), "list of finite numbers"),
        (lambda: fitted(features=1), "list of the network's feature names"),
        (lambda: fitted(clusters=[[1], [2]]), "a label for each of the 2 paths"),
        (lambda: fitted(clusters=["x", "x"]), "two or more clusters"),
        (lambda: fitted(callback="print"), "callback is a function"),
        (too_wide, "1,000,000 features .* limit is 2,500"),
    ],
)
def test_a_bad_argument_of_a_search_or_fit_is_named(call, message):
    with pytest.raises(it.InputError, match=message):
        call()
