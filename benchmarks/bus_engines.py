"""Fitting Rust's group 4 buses at discount 0.9999, beside the estimators of `econirl`.

Both sides start from the same decisions and dynamics in memory, and are timed after a first run
that compiles. Only estimators that give our answer are rivals. Ours includes standard errors.
"""

import argparse
import contextlib
import io
import statistics
from functools import partial

import numpy as np
import pandas as pd
from workloads import installed, timed

import intentio as it

# Newton's method inside, and tolerances as loose as still give three decimals.
TUNED = {"optimizer": "BHHH", "inner_solver": "nk", "inner_tol": 1e-6, "outer_tol": 1e-7}
PATIENCE = 8  # seconds, for which a fit is repeated
NPL = {"mode": "npl", "convergence_tol": 1e-5}
BARE = {"compute_hessian": False}
SETTINGS = {
    "NFXP, Hessian errors": TUNED,
    "NFXP, outer-product errors": TUNED | {"se_method": "full_likelihood_bhhh"},
    "NFXP, no errors": TUNED | BARE,
    "CCP, iterated": NPL,
    "CCP, iterated, no errors": NPL | BARE,
    **{f"CCP, {n} steps, no errors": {"num_policy_iterations": n} | BARE for n in (1, 4)},
    "MPEC, Hessian errors": {},
    "MPEC, no errors": BARE,
    "UFXP, no errors": BARE,
}


def their_fit(world, log):
    """A function from an estimator's name and settings to econirl's result."""
    from econirl import estimation
    from econirl.environments.rust_bus import RustBusEnvironment
    from econirl.preferences.linear import LinearUtility
    from econirl.replication.rust1987.tables import _df_to_panel

    steps = log.to_frame()
    replaced = (steps["action"] == "replace").astype(int)
    columns = {"bus_id": steps["episode"], "period": steps["step"], "mileage_bin": steps["state"]}
    panel = _df_to_panel(pd.DataFrame(columns | {"replaced": replaced}))
    chances = tuple(world.transitions[[0]].data)
    environment = RustBusEnvironment(
        mileage_transition_probs=chances, discount_factor=world.discount
    )
    utility = LinearUtility.from_environment(environment)
    # Its outer product also scores each month's advance. The log lacks each bus's first.
    before = (steps["state"] * (1 - replaced)).groupby(steps["episode"]).shift()
    advances = (steps["state"] - before).fillna(1).to_numpy(int)

    def fit(name, settings):
        with contextlib.redirect_stderr(io.StringIO()):  # its progress bars
            return getattr(estimation, f"{name.split(',')[0]}Estimator")(**settings).estimate(
                panel,
                utility,
                environment.problem_spec,
                environment.transition_matrices,
                transition_probabilities=chances,
                transition_increments=advances,
            )

    return fit


def median_time(work, repeats):
    result, times = work(), []
    while len(times) < repeats and sum(times) < PATIENCE:
        times.append(timed(work)[0])
    return statistics.median(times), result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="holds a530875.asc")
    parser.add_argument("--defaults", action="store_true", help="also time econirl's own defaults")
    parser.add_argument("--repeats", type=int, default=101, help="of our fit")
    arguments = parser.parse_args()
    world, log = it.domains.buses(arguments.folder)
    ours, fit = median_time(
        lambda: it.fit_reward(log, world, ["replacement", "mileage"]), arguments.repeats
    )
    print(f"{'intentio, Hessian errors':40}{ours:9.4f} s  costs {-fit.weights.round(4)}")
    if not installed("econirl"):
        return

    estimate, times = their_fit(world, log), {}
    defaults = {"NFXP, defaults": {}} if arguments.defaults else {}
    for name, settings in (SETTINGS | defaults).items():
        seconds, result = median_time(partial(estimate, name, settings), 3)
        costs = np.asarray(result.parameters, float)[::-1] * [1, 1000]
        verdict = "another answer"
        if max(*abs(costs + fit.weights), abs(result.log_likelihood - fit.log_likelihood)) <= 1e-3:
            verdict, times[name] = f"{seconds / ours:,.0f}×", seconds
        print(f"econirl, {name:31}{seconds:9.4f} s  costs {costs.round(4)}  {verdict}", flush=True)
    if not (full := [seconds for name, seconds in times.items() if "no errors" not in name]):
        raise SystemExit("No estimator of econirl's gave our answer, with standard errors.")
    print(
        f"ratio {min(full) / ours:.0f} to its fastest fit with standard errors, and "
        f"{min(times.values()) / ours:.0f} to its fastest of all"
    )


if __name__ == "__main__":
    main()
