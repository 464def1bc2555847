"""Reading a short log with very many columns, beside DuckDB's own read of the same file."""

import argparse
import statistics
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pandas as pd
from workloads import timed

import intentio as it


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--columns", type=int, default=1990)
    columns, rng = parser.parse_args().columns, np.random.default_rng(0)
    rows = {"episode": np.arange(100) // 10, "state": rng.integers(4, size=100), "action": 0}
    numbers = pd.DataFrame(rng.random((100, columns)).round(2)).add_prefix("c")
    cases = {
        "numbers": (numbers, {}),
        "text": (numbers.map("code {}".format), {}),
        "binned": (numbers, {"state": ["state", it.Bins({"c0": 2})]}),
    }
    with TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        for name, (cells, options) in cases.items():
            pd.concat([pd.DataFrame(rows), cells], axis=1).to_csv(path, index=False)
            jobs = (
                lambda options=options: it.read_demonstrations(path, **options),
                lambda: duckdb.connect().execute("FROM read_csv(?)", [str(path)]).df(),
            )
            rounds = [[timed(job)[0] for job in jobs] for _ in range(3)]
            ours, theirs = map(statistics.median, zip(*rounds, strict=True))
            print(f"{name:8}{ours:7.2f} s   DuckDB{theirs:7.2f} s   ratio{ours / theirs:6.1f}")


if __name__ == "__main__":
    main()
