"""How the time and memory of `intentio.plan` grow with the states, the budgets and the discount.

Memory is the transition matrix plus the peak of what planning allocates, over that matrix.
"""

import argparse
import statistics
import tracemalloc

from workloads import WORKLOADS, Workload, timed


def measure(name, states, **case):
    work = Workload.make(name, states, **case)
    planner = work.planner()
    matrix = 12 * work.transitions.nnz + 4 * work.reward.size  # with 32-bit indices, as we hold it
    tracemalloc.start()
    planner()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return statistics.median(timed(planner)[0] for _ in range(3)), 1 + peak / matrix


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--states", type=int, default=10**6)
    parser.add_argument("--once", action="store_true", help="Only time one plan with no budget.")
    options = parser.parse_args()
    states = options.states
    if options.once:
        for name in WORKLOADS:
            Workload.make(name, 2_000).planner()()
            seconds, plan = timed(Workload.make(name, states).planner())
            print(f"{name:8}{states:>11,}{seconds:>8.1f} s   gap {plan.gap:.1e}", flush=True)
        return
    print("workload     states  discount   no budget  memory  one budget  memory   ratio")
    for name in WORKLOADS:
        Workload.make(name, 2_000, budgets=1).planner()()
        for size, discount in ((states // 10, 0.99), (states, 0.99), (states // 10, 0.9999)):
            free, free_memory = measure(name, size, discount=discount)
            bound, bound_memory = measure(name, size, discount=discount, budgets=1)
            print(
                f"{name:8}{size:>11,}{discount:>10}{free:>10.3f} s{free_memory:>8.1f}"
                f"{bound:>10.3f} s{bound_memory:>8.1f}{bound / free:>8.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
