"""Fitting rewards in large worlds."""

import argparse

import numpy as np
from workloads import ACTIONS, WORKLOADS, timed

import intentio as it

FEATURES = 10
CASES = [("random", 100_000, 0.9999), ("grid", 100_000, 0.9), ("grid", 100_000, 0.9999)]


def simulated(workload, states, discount):
    """A world, random features and weights, and 100,000 soft-optimal decisions."""
    rng = np.random.default_rng(0)
    moves = WORKLOADS[workload](states, rng)
    count = moves.shape[1]
    world = it.MDP(moves, start=np.full(count, 1 / count), discount=discount)
    features, weights = rng.random((count, ACTIONS, FEATURES)), rng.normal(size=FEATURES)
    policy = it.soft_plan(world, features @ weights).policy
    return world, features, weights, it.simulate(world, policy, episodes=1000, horizon=100, seed=0)


def whole_fit(workload, states, discount):
    world, features, weights, log = simulated(workload, states, discount)
    seconds, fit = timed(lambda: it.fit_reward(log, world, features))
    return seconds, np.abs((fit.weights - weights) / fit.standard_errors).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=float, default=1.0, help="as a share of each case's states")
    size = parser.parse_args().size
    whole_fit("grid", 400, 0.9)  # Compiles, or loads the compiled kernels.
    for workload, full, discount in CASES:
        states = max(round(full * size), 16)
        seconds, error = whole_fit(workload, states, discount)
        print(
            f"{workload}, {states:,} states, discount {discount}: {seconds:.2f} s, "
            f"within {error:.1f} standard errors of the true weights"
        )


if __name__ == "__main__":
    main()
