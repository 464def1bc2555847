"""`intentio.plan` beside QuantEcon, mdpsolver, Storm and HiGHS, in the same run.

A peer's likely settings are raced on a world a tenth of the size, and the winner is timed. The run
fails if an answer disagrees with ours by more than the tolerance that both were given.
"""

import argparse
import os
import statistics
import sys
from contextlib import contextmanager

import numpy as np
import planning_peers as peers
from workloads import ACTIONS, TOLERANCE, WORKLOADS, Workload, installed, timed

import intentio as it

SETTINGS = {
    peers.quantecon: [{"sweeps": sweeps} for sweeps in (3, 5, 10, 20, 50, 100, 300, 1000)],
    peers.mdpsolver: [
        {"update": update, "parallel": parallel, "parIterLim": sweeps}
        for update, parallel in (("standard", True), ("standard", False), ("gs", False))
        for sweeps in (5, 20, 100)
    ],
    # Its value iteration, topological solver and sound methods are all slower here.
    peers.storm: [{"method": "POLICY_ITERATION", "sound": False}],
    peers.highs: [{"method": "highs-ipm"}],  # Its simplex wins only in small worlds.
}
UNCONSTRAINED = [peers.quantecon, peers.mdpsolver]
CASES = {
    "free": [
        (UNCONSTRAINED, {"states": 10**5}),
        (UNCONSTRAINED, {"states": 10**6}),
        (UNCONSTRAINED, {"states": 10**5, "centroid": True}),
        ([peers.quantecon], {"states": 10**5, "discount": 0.9999}),
    ],
    "one-budget": [
        ([peers.storm], {"states": 10**4, "budgets": 1}),
        ([peers.storm], {"states": 10**5, "budgets": 1}),
        ([peers.storm], {"states": 10**4, "budgets": 1, "centroid": True}),
    ],
    "three-budgets": [([peers.storm, peers.highs], {"states": 10**4, "budgets": 3})],
}
FEWEST_STATES = 225  # In smaller worlds a budget may not bind.
PATIENCE = 6.0  # Seconds for which a solve is repeated, up to --repeats times.


@contextmanager
def silenced():
    """Storm's C++ writes a warning for every price that it tries."""
    sys.stdout.flush()
    kept = os.dup(1)
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 1)
        try:
            yield
        finally:
            os.dup2(kept, 1)
            os.close(kept)


def take_turns(solve, planner, repeats):
    """Their median time and ours, and their answer. Turns even out a machine's slow spells."""
    theirs, ours = [], [timed(planner)[0]]
    while len(theirs) < repeats and sum(theirs) < PATIENCE:
        seconds, answer = solve()
        theirs.append(seconds)
        ours.append(timed(planner)[0])
    return statistics.median(theirs), statistics.median(ours), answer


def allowed_error(plan):
    return TOLERANCE * max(1, abs(plan.value))


def best_settings(peer, work):
    if len(SETTINGS[peer]) == 1:
        return SETTINGS[peer][0]
    error = allowed_error(work.planner()())
    if peer is peers.quantecon:  # It compiles too.
        peer(work, error, sweeps=100)()
    return min(SETTINGS[peer], key=lambda settings: peer(work, error, **settings)()[0])


def compare(name, rivals, case, repeats):
    work = Workload.make(name, **case)
    small = Workload.make(name, **case | {"states": case["states"] // 10})
    planner = work.planner()
    plan = planner()
    if not all(price > 0 for price in plan.prices.values()):
        raise SystemExit(f"A budget does not bind: {plan}")
    print(f"{name}, {', '.join(f'{key} {value:,}' for key, value in case.items())}")
    if not rivals:
        print(f"  intentio{statistics.median(timed(planner)[0] for _ in range(repeats)):>7.3f} s")
    for peer in rivals:
        with silenced():
            settings = best_settings(peer, small)
            solve = peer(work, allowed_error(plan), **settings)
            theirs, ours, answer = take_turns(solve, planner, repeats)
        if isinstance(answer, np.ndarray):
            answer = it.evaluate(work.mdp(), np.eye(ACTIONS)[answer], work.reward).value
        difference = answer - plan.value
        print(
            f"  {peer.__name__:10}{theirs:>9.3f} s   intentio{ours:>7.3f} s   "
            f"ratio{theirs / ours:>7.1f}   values differ by {difference:8.1e}   {settings}",
            flush=True,
        )
        if not abs(difference) <= allowed_error(plan):
            raise SystemExit(f"{peer.__name__} found {answer}, but we found {plan}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(CASES), action="append")
    parser.add_argument("--most-states", type=int, default=10**6)
    parser.add_argument("--size", type=float, default=1.0, help="as a share of each case's states")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--peer", choices=list(peers.PACKAGES), action="append")
    options = parser.parse_args()
    wanted = [peer for peer in SETTINGS if peer.__name__ in (options.peer or peers.PACKAGES)]
    present = [peer for peer in wanted if installed(peers.PACKAGES[peer.__name__])]
    for group in options.only or CASES:
        for rivals, case in CASES[group]:
            states = max(round(case["states"] * options.size), FEWEST_STATES)
            racing = [peer for peer in rivals if peer in present]
            for name in WORKLOADS if states <= options.most_states else ():
                compare(name, racing, case | {"states": states}, options.repeats)


if __name__ == "__main__":
    main()
