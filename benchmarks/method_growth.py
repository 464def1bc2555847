"""How the time of `transfer` grows with each size of a problem, for each method.

One size is doubled at a time, until a run passes the patience or a stated limit. Growth is the
power of the size that the time follows: over the last doubling, and the steepest of any.
"""

import argparse
import warnings

import numpy as np
from scipy import sparse
from workloads import timed

import intentio as it

BASE = {"states": 60, "actions": 4, "episodes": 200, "features": 0}
FIRST = BASE | {"features": 2}
MOST = {"states": 2 * 10**5, "actions": 300, "episodes": 5 * 10**5, "features": 300}
LEARNERS = ("features", "likelihood", "auto")
METHODS = ("opt", "mce", "birl", "closest", "clone", *LEARNERS)
LENGTH, SUCCESSORS = 30, 3


def job(method, states, actions, episodes, features):
    """A random world and a noisy expert. With no features, learners have a weight per state."""
    rng, pairs = np.random.default_rng(0), states * actions
    chances = rng.dirichlet(np.ones(SUCCESSORS), pairs).ravel()
    moves = np.arange(pairs).repeat(SUCCESSORS), rng.integers(states, size=len(chances))
    matrix = sparse.csr_array((chances, moves), shape=(pairs, states))
    world = it.MDP(matrix, start=np.full(states, 1 / states), discount=0.95)
    table = rng.random((states, actions, features)) if features else None
    reward = table @ rng.normal(size=features) if features else 3 * rng.random(states)
    expert = (it.plan if method == "opt" else it.soft_plan)(world, reward).policy
    log = it.simulate(world, expert, episodes=max(episodes, states // 4), horizon=LENGTH, seed=0)
    options = {"observed_in": world, "features": table} if method in LEARNERS else {}
    ban = [it.Avoid(actions=0)]
    return lambda: str(it.transfer(log, world, method=method, constraints=ban, **options))


def sweep(method, name, options):
    sizes, times, ending = [], [], ""
    size = FIRST[name]
    while (
        size <= MOST[name] and len(sizes) < options.doublings and sum(times[-1:]) < options.patience
    ):
        try:
            times.append(timed(job(method, **BASE | {name: size}))[0])
        except it.InputError:
            ending = f"; refused at {size:,}"
            break
        sizes.append(size)
        size *= 2
    growth = np.log2(np.divide(times[1:], times[:-1]))
    print(
        f"{method:11}{name:9}{growth[-1]:>6.1f}{growth.max():>10.1f}   "
        + ", ".join(
            f"{size:,}: {time:.2f}" for size, time in list(zip(sizes, times, strict=True))[-4:]
        )
        + ending,
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", choices=METHODS, action="append")
    parser.add_argument("--size", choices=list(BASE), action="append")
    parser.add_argument("--patience", type=float, default=3.0, help="seconds")
    parser.add_argument("--doublings", type=int, default=20)
    options = parser.parse_args()
    warnings.simplefilter("ignore", it.IntentioWarning)
    print("method     size     growth  steepest   the last sizes, and their seconds")
    for method in options.method or METHODS:
        for features in (0, 2)[: 1 + (method in LEARNERS)]:  # Compiles.
            job(method, **BASE | {"features": features, "states": 20})()
        for name in options.size or BASE:
            if name != "features" or method in LEARNERS:
                sweep(method, name, options)


if __name__ == "__main__":
    main()
