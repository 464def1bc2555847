"""The whole job of `long_log.py` on a Dask cluster of one single-threaded worker, and of two.

It prints the time that the passes over the log take, the bytes that each task carries and returns,
and whether the answer survives the death of a worker.
"""

import argparse
import logging
import os
import pickle
import signal
import statistics
import time
from concurrent.futures import Executor
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from distributed import Client, LocalCluster
from long_log import apart, peak_gigabytes, transfer, write


class Watching(Executor):
    """Notes when tasks are out. It calls `strike` as it sends the task with that number."""

    def __init__(self, executor, strike=None, number=0):
        self.executor, self.strike, self.number = executor, strike, number
        self.sent, self.returned, self.spans, self.files = [], [], [], [0]

    def submit(self, *call):
        def done(future):
            self.spans.append((began, time.perf_counter()))
            if not future.cancelled() and future.exception() is None:
                self.returned.append(len(pickle.dumps(future.result())))

        began, future = time.perf_counter(), self.executor.submit(*call)
        future.add_done_callback(done)
        self.sent.append(len(pickle.dumps(call)))
        if len(self.sent) == self.number:
            self.strike()
        return future

    def discard(self, path):
        self.files.append(path.stat().st_size)
        path.unlink()

    @property
    def busy(self):
        """Seconds in which some task was out."""
        total = reached = 0.0
        for began, ended in sorted(self.spans):
            total, reached = total + max(ended - max(began, reached), 0), max(reached, ended)
        return total


def on_cluster(workers, path, small, options):
    """The median times, the answer, and a watch on the last run."""
    with (
        LocalCluster(
            n_workers=workers, threads_per_worker=1, host="127.0.0.1", memory_limit=0,
            dashboard_address=None, silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as client,
    ):  # fmt: skip
        transfer(None, small, options.states, client.get_executor())
        times = []
        for _ in range(options.repeats):
            began, watch = time.perf_counter(), Watching(client.get_executor())
            with mock.patch("intentio._support.workers._discard", watch.discard):
                effects = transfer(None, path, options.states, watch)
            times.append((time.perf_counter() - began, watch.busy))
        if workers > 1:
            victim = min(client.run(os.getpid).values())

            def strike():
                time.sleep(watch.busy / 20)
                os.kill(victim, signal.SIGKILL)

            struck = Watching(client.get_executor(), strike, max(len(watch.sent) * 2 // 5, 1))
            if not transfer(None, path, options.states, struck).equals(effects):
                raise SystemExit("Killing a worker changed the answer.")
            print("A worker was killed, and the answer is the same to the last bit.")
    return [statistics.median(x) for x in zip(*times, strict=True)], effects, watch


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=float, default=1e8)
    parser.add_argument("--states", type=int, default=10_000)
    parser.add_argument("--shuffled", action="store_true")
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        path, mixed, small = (Path(folder, f"{name}.parquet") for name in ("log", "mixed", "small"))
        apart(write, small, min(int(options.rows), 1_200_000), options.states)
        apart(write, path, int(options.rows), options.states, mixed if options.shuffled else None)
        (one, first, _), (two, second, watch) = (
            on_cluster(workers, mixed if options.shuffled else path, small, options)
            for workers in (1, 2)
        )
    if not first.equals(second):
        raise SystemExit("The number of workers changed the answer.")
    for name, alone, both in zip(("whole job", "passes"), one, two, strict=True):
        print(f"{name:10} one worker{alone:7.1f} s   two{both:7.1f} s   ratio{alone / both:6.2f}")
    print(
        f"{len(watch.sent)} tasks. Bytes sent: median {statistics.median(watch.sent):,.0f}, most "
        f"{max(watch.sent):,}. Returned: mean {statistics.mean(watch.returned):,.0f}, most "
        f"{max(watch.returned):,}. Summaries by way of the folder: {sum(watch.files):,} in all, "
        f"most {max(watch.files):,}. The caller's peak: {peak_gigabytes():.2f} GB."
    )


if __name__ == "__main__":
    main()
