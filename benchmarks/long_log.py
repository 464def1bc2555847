"""From a long log on disk to a centroid, and to a plan with its effects and checks, beside DuckDB.

Each job is timed in a process of its own, whose peak memory is reported. A centroid is set against
a GROUP BY of the state and the action. The whole job is set against one that reads every column,
or if the rows are shuffled, against the window query that finds each row's next state.
"""

import argparse
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numba
import numpy as np
import pandas as pd
from scipy import sparse

import intentio as it

ACTIONS, SUCCESSORS, LENGTH = 5, 3, 50
FLOOR = 1e-6
BATCH = 5_000_000

QUERIES = {
    "GROUP BY": "SELECT state, action, count(*) AS n FROM {} GROUP BY ALL",
    "all columns": """
        SELECT state, action, count(*), sum(cost), max(episode), max(step) FROM {} GROUP BY ALL
    """,
    "window": """
        SELECT state, action, after, count(*), sum(cost) FROM (
            SELECT *, lead(state) OVER (PARTITION BY episode ORDER BY step) AS after FROM {}
        ) GROUP BY ALL
    """,
}


@numba.njit
def walk(successors, rows, rng):
    """The episode, step, state and action of each row. The last two states are endings."""
    found, states = np.empty((4, rows), np.int64), len(successors)
    episode, step, state = 0, 0, rng.integers(0, states)
    for row in range(rows):
        action = int(rng.random() * ACTIONS) if state < states else -1
        found[0, row], found[1, row], found[2, row], found[3, row] = episode, step, state, action
        if action < 0:
            episode, step, state = episode + 1, 0, int(rng.random() * states)
        elif rng.random() < 1 / (LENGTH - 1):
            step, state = step + 1, states + (rng.random() < (action + 1) / (ACTIONS + 1))
        else:
            step, state = step + 1, successors[state, action, int(rng.random() * SUCCESSORS)]
    return found


def write(path, rows, states, shuffled=None, names=False):
    """Episodes in a random world, whose higher actions cost more and end better."""
    rng, episodes = np.random.default_rng(0), 0
    successors = rng.integers(states, size=(states, ACTIONS, SUCCESSORS))
    episode = "md5(episode::VARCHAR)" if names else "episode"
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        for first in range(0, rows, BATCH):
            batch = pd.DataFrame(
                walk(successors, min(BATCH, rows - first), rng).T,
                columns=["episode", "step", "state", "action"],
            )
            batch["episode"] += episodes
            batch["noise"], episodes = (
                rng.integers(500, size=len(batch)),
                batch["episode"].max() + 1,
            )
            database.register("batch", batch)
            database.execute(
                f"""
                {"INSERT INTO log" if first else "CREATE TABLE log AS"}
                SELECT {episode} AS episode, step, state, nullif(action, -1) AS action,
                       nullif(action, -1) + noise / 100 AS cost FROM batch
                """
            )
        database.execute("COPY log TO $path", {"path": str(path)})
        if shuffled:
            rows = "FROM log ORDER BY hash(episode, step)"
            database.execute(f"COPY ({rows}) TO $path", {"path": str(shuffled)})


def query(name, path, states):
    reader = "read_csv" if path.suffix == ".csv" else "read_parquet"
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        return database.execute(QUERIES[name].format(f"{reader}(?)"), [str(path)]).fetchnumpy()


def centroid(_, path, states):
    pairs = np.arange(states * ACTIONS)
    moves = np.ones(len(pairs)), (pairs, pairs // ACTIONS + 1)
    transitions = sparse.csr_array(moves, shape=((states + 2) * ACTIONS, states + 2))
    world = it.MDP(transitions, start=0, discount=0.99, terminal=[states, states + 1])
    return it.centroid(
        it.read_demonstrations(path), world, model="mce", goals=world.terminal
    ).values


def transfer(_, path, states, executor=None):
    """The effects of banning the dearest action, once the summary has been written."""
    log = it.read_demonstrations(path, executor=executor)
    ban = it.Avoid(actions=ACTIONS - 1)
    endings = [states, states + 1]
    result = it.transfer(log, terminal=endings, goals=endings, constraints=[ban])
    str(result)
    return result.effects


def expected(groups, states):
    """The centroid, from DuckDB's counts."""
    acted = ~np.ma.getmaskarray(groups["action"])
    counts = np.zeros((states, ACTIONS))
    counts[groups["state"][acted], groups["action"][acted]] = groups["n"][acted]
    return np.log(np.maximum(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1), FLOOR))


def check_effects(effects):
    """The ban takes the mean action from 2 to 1.5, and changes no episode's chance of ending."""
    for outcome, truth in [("cost per step", -0.5), ("steps per episode", 0.0)]:
        low, high = effects.loc[outcome, ["lower", "upper"]]
        if abs((low + high) / 2 - truth) > high - low + 0.01:
            raise SystemExit(f"The effect on {outcome} is {truth}, far from {low} to {high}.")


def run(job, name, path, warm_up, states, repeats):
    times = []
    job(name, warm_up, states)
    for _ in range(repeats):
        began = time.perf_counter(), time.process_time()
        answer = job(name, path, states)
        times.append((time.perf_counter() - began[0], time.process_time() - began[1]))
    return answer, *map(statistics.median, zip(*times, strict=True)), peak_gigabytes()


def peak_gigabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def apart(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def compare(folder, kind, options):
    states, rows = options.states, int(options.rows)
    path, mixed, small = (folder / f"{name}.{kind}" for name in ("log", "mixed", "small"))
    apart(write, small, min(rows, 1_200_000), states)
    apart(write, path, rows, states, None if options.in_order else mixed, options.names)
    contests = [("GROUP BY", centroid, path), ("all columns", transfer, path)]
    for rival, job, file in contests + [("window", transfer, mixed)] * (not options.in_order):
        repeats = 1 if rival == "window" else options.repeats
        theirs, *base = apart(run, query, rival, file, small, states, repeats)
        ours, *cost = apart(run, job, rival, file, small, states, repeats)
        print(
            f"{kind:9}{job.__name__:10}{cost[0]:>7.2f} s{cost[2]:>6.2f} GB  {rival:12}"
            f"{base[0]:>7.2f} s{base[2]:>6.2f} GB"
            f"{cost[0] / base[0]:>8.2f}{cost[1] / base[1]:>11.2f}",
            flush=True,
        )
        if job is transfer:
            check_effects(ours)
        elif not np.allclose(ours[:states], expected(theirs, states), 0, 1e-12):
            raise SystemExit("The centroid differs from that of DuckDB's counts.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, default=1e8)
    parser.add_argument("--states", type=int, default=10_000)
    parser.add_argument("--format", choices=["parquet", "csv"], action="append")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--in-order", action="store_true", help="Skip the shuffled log.")
    parser.add_argument("--names", action="store_true", help="Episodes have 32-letter names.")
    options = parser.parse_args()
    print(
        "format   job            time     peak  DuckDB           time     peak   ratio  CPU ratio"
    )
    for kind in options.format or ["parquet", "csv"]:
        with TemporaryDirectory() as folder:
            compare(Path(folder), kind, options)
    print("The answers agree.")


if __name__ == "__main__":
    main()
