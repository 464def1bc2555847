"""Logs that are counted first, and read in order only when that is needed."""

import _thread
import gc
import multiprocessing
import os
import pickle
import signal
import tempfile
import threading
import warnings
from collections import Counter
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial

import duckdb
import numpy as np
import pandas as pd
import pytest
from oracles import deterministic
from raw_oracles import ward

import intentio as it
from intentio._support import tasks
from intentio.formats.logs import counting, exchange, pieces, streaming
from intentio.formats.logs import reading as logs
from intentio.formats.logs import rows as coded
from intentio.model import blocks, tally

ENDLESS = "SELECT sum(hash(i)) FROM range(20_000_000_000) AS r(i)"
STATES, END = 6, 6
WORLD = deterministic([[1, END]] * STATES + [[END, END]], discount=0.9, terminal=END)


@pytest.fixture(autouse=True)
def _every_log_is_long(monkeypatch):
    monkeypatch.setattr(logs, "LONG_LOG", 0)
    monkeypatch.setattr(streaming, "SAMPLE_ROWS", 20)
    monkeypatch.setattr(coded, "CHUNK_ROWS", 2048)
    monkeypatch.setattr(exchange, "BUCKET_ROWS", 500)
    monkeypatch.setattr(exchange, "SLICE_ROWS", 1)
    monkeypatch.setattr(pieces, "FEWEST_ROWS", 500)


def forbid(monkeypatch, *names):
    for name in names:
        monkeypatch.setattr(logs, name, lambda *_, name=name: pytest.fail(f"{name} was called"))


def draw(count, seed=0):
    """Episodes and their costs. One in three is cut off."""
    rng = np.random.default_rng(seed)
    drawn, costs = [], []
    for number, length in enumerate(rng.integers(1, 20, count)):
        states = rng.integers(STATES, size=length).tolist() + [END] * (number % 3 > 0)
        drawn.append((tuple(states), tuple(rng.integers(2, size=length).tolist())))
        costs.append(rng.integers(9, size=length) / 4)
    return it.Demonstrations(drawn, signals={"cost": costs})


def write(frame, path):
    if path.suffix == ".parquet":
        duckdb.from_df(frame).to_parquet(str(path))
    else:
        frame.to_csv(path, index=False)
    return path


def split(frame, folder, parts, kind="csv"):
    for n, rows in enumerate(np.array_split(np.arange(len(frame)), parts)):
        write(frame.iloc[rows], folder / f"part{n}.{kind}")
    return folder / f"part*.{kind}"


def with_next_states(frame):
    following = frame.groupby("episode")["state"].shift(-1).astype("Int64")
    return frame.assign(next_state=following).dropna(subset="action")


def centroid(log, **options):
    return it.centroid(log, WORLD, model="mce", **options).values


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("layout", [lambda frame: frame, with_next_states])
def test_a_centroid_needs_only_the_count(kind, layout, tmp_path, monkeypatch):
    held = draw(60)
    forbid(monkeypatch, "stream_log", "sort_log")
    shuffled = layout(held.to_frame()).sample(frac=1, random_state=0)
    log = it.read_demonstrations(split(shuffled, tmp_path, 3, kind))
    pairs = Counter(pair for episode in held for pair in zip(*episode, strict=False))
    counts = np.array([[pairs[s, a] for a in (0, 1)] for s in range(STATES)])
    np.testing.assert_allclose(centroid(log)[:STATES], np.log(counts / counts.sum(1)[:, None]))
    np.testing.assert_array_equal(centroid(log), centroid(held))
    assert repr(log) == f"<Demonstrations: {counts.sum()} steps, counted on disk>"


@pytest.mark.parametrize(
    "rows",
    [
        "1,0,0,1\n2,0,1,2\n3,0,1,2\n",
        "1,0,0,\n1,1,,\n2,0,1,\n2,2,,\n3,2,,\n",
        "1,0,0,1\n1,1,,\n2,0,1,2\n2,2,,\n3,0,1,2\n",  # recorded twice
        "1,0,0,1\n1,1,0,2\n2,0,1,2\n3,0,1,2\n",  # goes on past an ending
    ],
)
def test_each_ending_counts_once(rows, save):
    world = deterministic([[1, 2], [1, 1], [2, 2]], discount=0.9, terminal=[1, 2])
    log = it.read_demonstrations(save("episode,state,action,next_state\n" + rows))
    with pytest.warns(it.IntentioWarning, match=r"2 \(2 episodes\), 1 \(1 episode\)"):
        it.centroid(log, world, model="mce")


@pytest.mark.parametrize(
    ("kind", "layout"),
    [
        ("csv", lambda frame: frame),
        ("parquet", with_next_states),
        ("csv", lambda frame: with_next_states(frame).drop(columns="step")),
        ("parquet", lambda frame: frame.astype({"episode": str, "state": str, "action": float})),
    ],
)
def test_a_log_in_order_is_not_sorted(kind, layout, tmp_path, monkeypatch):
    held = draw(700)
    forbid(monkeypatch, "sort_log")
    log = it.read_demonstrations(split(layout(held.to_frame()), tmp_path, 3, kind))
    pd.testing.assert_frame_equal(log.to_frame(), held.to_frame())
    assert len(log._blocks.shards) > 3


def outcome(path):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            found = it.read_demonstrations(path).to_frame().to_csv()
        except it.InputError as error:
            found = str(error)
    return found, [str(warning.message) for warning in caught]


@pytest.mark.parametrize(
    ("tail", "told"),
    [
        (",,,,\n\nepisode,step,state,action,cost\n 29,1,b,x,1\n", "29,1,b,x,1.0"),
        ("0,1,b,x,1\n", "0,1,b,x,1.0"),
        ("29,-1,b,x,1\n", "29,0,b,x,1.0"),
        ("29,0.4,b,x,1\n", "29,1,b,x,1.0"),
        ('29,1,b,x,"0,5"\r\n', "29,1,b,x,0.5"),
        ("29,1,b,,3\n", "'cost' is ignored in rows without one, such as row 32"),
        ("29,1,b,x,\n", "'cost' is empty in row 32"),
        ("29,0,b,x,1\n", "the same step twice"),
        ("29,,b,x,1\n", "'step' is empty in row 32"),
        ("\n29,1,,x,1\n", "'state' is empty in row 33"),
        (",1,b,x,1\n", "'episode' is empty in row 32"),
        ("29,1,b,,\n29,2,b,x,1\n", "no action in row 32"),
        ("29,1,b", "Row 32 of"),
    ],
)
def test_a_surprise_far_down_is_treated_as_in_a_short_log(tail, told, save, monkeypatch):
    top = "".join(f"{n},0,a,x,1\n" for n in range(30))
    path = save(f"episode,step,state,action,cost\n{top}{tail}")
    long = outcome(path)
    assert told in long[0] + "".join(long[1])
    monkeypatch.setattr(logs, "LONG_LOG", 1000)
    assert outcome(path) == long


def test_times_that_run_backwards_far_down_draw_a_warning(save):
    rows = "".join(f"1,a,x,2024-01-01 09:{minute:02}\n" for minute in [*range(30), 5])
    with pytest.warns(it.IntentioWarning, match="'at' run backwards .* row 32"):
        len(it.read_demonstrations(save("episode,state,action,at\n" + rows)))


@pytest.mark.parametrize("change", ["grows", "goes", "keeps its size and date"])
def test_a_file_that_changed_since_it_was_counted_is_noticed(change, save):
    text = "episode,state,action\n1,0,0\n1,1,1\n2,0,0\n"
    path = save(text)
    log, before = it.read_demonstrations(path), path.stat()
    if change == "goes":
        path.unlink()
    else:
        save(text + "3,0,0\n" if change == "grows" else text.replace("2,0,0", "2,1,0"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert log.steps == 3
    with pytest.raises(it.InputError, match=r"table\.csv has changed or gone"):
        len(log)


def test_a_copy_outlives_the_file_and_a_log_outlives_the_working_folder(tmp_path, monkeypatch):
    held = draw(5)
    path = write(held.to_frame(), tmp_path / "log.csv")
    monkeypatch.chdir(tmp_path)
    log = it.read_demonstrations("log.csv")
    monkeypatch.chdir(tmp_path.parent)
    copy = pickle.dumps(log)
    path.unlink()
    assert pickle.loads(copy).to_frame().equals(held.to_frame())


def test_files_may_store_a_label_in_different_ways(save, tmp_path):
    write(pd.DataFrame({"episode": 1, "state": [1, 2], "action": 0}), tmp_path / "a.parquet")
    save("action,episode,state\n0,1,2\n,1,end\n", "b.csv")
    save('{"episode": 2, "state": 1, "action": 0}\n{"episode": 2, "state": "end"}\n', "c.jsonl")
    expected = [(("1", "2", "2", "end"), (0, 0, 0)), (("1", "end"), (0,))]
    assert list(it.read_demonstrations(tmp_path / "*.*")) == expected


@pytest.mark.parametrize("states", [STATES + 1, 2**31 - 1])
def test_moves_are_tallied_in_pieces_and_past_64_bits(states, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 16)
    held = draw(30)
    found = tally.tally(held._blocks, min(states, 10**5), states)
    moves = zip(found.state, found.action, found.next_state, strict=True)
    expected = Counter(m for s, a in held for m in zip(s, a, [*s[1:], -1], strict=False))
    assert list(zip(moves, found.count, strict=True)) == sorted(expected.items())


def whole_job(files, executor=None):
    """Between them, these make every kind of pass over a log."""
    log, ban = it.read_demonstrations(files, executor=executor), [it.Avoid(pairs=[(0, 1)])]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?!The workers)", it.IntentioWarning)
        estimated = it.transfer(log, terminal=END, constraints=ban)
        given = it.transfer(
            log, estimated.world.replace(discount=0.9), method="mce", constraints=ban
        )
        judged = it.off_policy(log, estimated.policy, terminal=END, adjust_for="cost", horizon=5)
        fit = it.fit_reward(log, estimated.world, ["cost"], standard_errors="clustered")
    firsts = centroid(log.split(0.5)[0], visits="first")
    figures = estimated.effects, given.effects, judged, fit.standard_errors, firsts
    return np.concatenate([np.ravel(x) for x in figures])


class Counting(Executor):
    def __init__(self, executor):
        self.executor, self.sizes = executor, []

    def submit(self, *call):
        self.sizes.append(len(pickle.dumps(call)))
        return self.executor.submit(*call)


@pytest.mark.parametrize("shuffled", [False, True])
def test_tasks_give_what_the_log_in_memory_does_and_carry_no_rows(shuffled, tmp_path, monkeypatch):
    frame = draw(700).to_frame()
    frame = frame.sample(frac=1, random_state=1) if shuffled else frame
    frame.to_parquet(path := tmp_path / "log.parquet", row_group_size=900)
    with monkeypatch.context() as short:
        short.setattr(logs, "LONG_LOG", 10**6)
        expected, rows = whole_job(frame), it.read_demonstrations(frame).to_frame()
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 1000)
    monkeypatch.setattr("intentio.analysis.effects.locating._FEW_STEPS", 0)
    forbid(monkeypatch, "sort_log")
    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_allclose(whole_job(path, sent := Counting(pool)), expected, 1e-5, 1e-7)
        log = it.read_demonstrations(path, executor=pool)
    assert len(sent.sizes) > 70
    assert max(sent.sizes) < 4000 < frame.memory_usage().sum() / 50
    pd.testing.assert_frame_equal(log.to_frame(), rows)  # The pool has closed.


def test_workers_that_cannot_see_the_folder_are_left_out(tmp_path, monkeypatch):
    held = draw(50)
    monkeypatch.setattr(os, "access", lambda *_: False)
    with ThreadPoolExecutor(1) as pool, pytest.warns(it.IntentioWarning, match="Set TMPDIR"):
        assert list(it.read_demonstrations(split(held.to_frame(), tmp_path, 2), executor=pool)) == [
            *held
        ]


@pytest.mark.parametrize("names", [int, "patient {}".format])
def test_an_episode_that_returns_in_a_later_file_is_one(names, tmp_path, monkeypatch):
    held = draw(400)
    frame = held.to_frame()
    late = (frame["episode"] == 17) & (frame["step"] > 0)
    rows = pd.concat([frame[:3000][~late[:3000]], frame[late], frame[3000:]])
    rows = rows.assign(episode=rows["episode"].map(names))
    forbid(monkeypatch, "sort_log")
    assert list(it.read_demonstrations(split(rows, tmp_path, 4, "parquet"))) == list(held)
    rows.iloc[-1, :2] = names(17), 0
    with pytest.raises(it.InputError, match=r"17' has the same step twice: .*part0.* and .*part3"):
        len(it.read_demonstrations(split(rows, tmp_path, 4, "parquet")))


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_an_encoder_makes_the_same_log_in_tasks(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "MAX_ROWS", 0)
    rows = ward(300).sample(frac=1, random_state=0).reset_index(drop=True)
    rows.loc[rows["stay"] == rows["stay"][7], "died"] = 9  # Only one bucket will see this.
    names = {"episode": "stay", "step": "hour", "action": "drug", "outcome": "died", "censored": 9}
    files = split(rows, tmp_path, 3, kind)
    held = it.read_demonstrations(files, state=it.Bins({"lactate": 3}), memory=1, **names)
    with ThreadPoolExecutor(2) as pool:
        read = partial(it.read_demonstrations, state=held.encoder, executor=pool, **names)
        log = read(files)
        assert len(log._blocks.shards) > 2
        pd.testing.assert_frame_equal(log.to_frame(), held.to_frame())
        pd.testing.assert_frame_equal(log.attributes, held.attributes)
        assert sorted(log.endings) == sorted(held.endings)
        with pytest.raises(it.InputError, match="never '7'"):
            read(files, censored=7)
        rows.iloc[-1] = rows.iloc[1]
        first = 2 + (kind == "csv")
        with pytest.raises(it.InputError, match=rf"twice: in row {first} of .*part0.* and .*part2"):
            read(split(rows, tmp_path, 3, kind))


@pytest.mark.parametrize("doubt", ["the length of a step", "the decimal mark"])
def test_what_only_the_whole_table_settles_is_not_left_to_a_part(doubt, tmp_path):
    episode, step = np.divmod(np.arange(1600), 400)
    rows = pd.DataFrame({"episode": episode, "step": step, "x": step % 7, "action": step % 2})
    if doubt == "the decimal mark":
        rows["cost"], options = np.where(episode, "1,250", "0,5"), {"signals": "cost"}
    else:
        rows["step"], options = step * np.where(episode, 1, 2), {"gaps": "carry"}
    path = write(rows, tmp_path / "log.csv")
    held = it.read_demonstrations(path, state=it.Bins({"x": 2}), **options)
    with ThreadPoolExecutor(2) as pool:
        log = it.read_demonstrations(path, state=held.encoder, executor=pool, **options)
    pd.testing.assert_frame_equal(log.to_frame(), held.to_frame())


def test_the_rows_on_disk_go_with_the_log(tmp_path, monkeypatch):
    path = write(draw(300).to_frame().sample(frac=1, random_state=0), tmp_path / "log.csv")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    log = it.read_demonstrations(path)
    half = log.split(0.5)[0]
    stored = [x for x in tmp_path.glob("intentio-*/**/*") if x.is_file()]
    assert len(stored) == len(log._blocks.shards)
    del log
    gc.collect()
    assert len(list(half)) == 150
    del half
    gc.collect()
    assert list(tmp_path.iterdir()) == [path]


def test_a_cluster_does_as_one_machine_does_even_if_a_worker_dies(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "FEWEST_ROWS", 50)
    held = draw(100)
    files = split(held.to_frame().sample(frac=1, random_state=1), tmp_path, 6)
    serial = it.read_demonstrations(files)
    spread = it.read_demonstrations(files, executor=cluster.executor())
    with cluster.killing_a_worker(at_task=3):  # during the count
        survived = it.read_demonstrations(files, executor=cluster.executor())
    for log in (serial, spread, survived):
        assert log.steps == held.steps
        np.testing.assert_array_equal(centroid(log), centroid(held))
    assert sorted(survived) == sorted(held)
    with cluster.killing_a_worker(at_task=4):  # while the episodes are put in order
        episodes = list(spread)
    assert episodes == list(serial)

    (tmp_path / "part4.csv").write_text("episode,step,state,action\n1,99,0,0\n1,100,,0\n")
    with pytest.raises(it.InputError, match=r"'state' is empty in row 3 of .*part4\.csv"):
        it.read_demonstrations(files, executor=cluster.executor())


def test_ctrl_c_stops_the_running_count_and_cancels_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "FEWEST_ROWS", 1)
    files, running, futures = split(draw(9).to_frame(), tmp_path, 3), threading.Event(), []

    def endless(counter):
        running.set()
        counter._database.rows(ENDLESS)

    def interrupt(*_):
        assert running.wait(60)
        raise KeyboardInterrupt

    class Recording(ThreadPoolExecutor):
        def submit(self, *arguments):
            futures.append(super().submit(*arguments))
            return futures[-1]

    monkeypatch.setattr(counting._Counter, "count", endless)
    monkeypatch.setattr(tasks, "wait", interrupt)
    with Recording(1) as pool, pytest.raises(KeyboardInterrupt):
        it.read_demonstrations(files, executor=pool)
    assert "interrupt" in str(futures[0].exception()).lower()
    assert all(map(Future.cancelled, futures[1:]))


def test_ctrl_c_stops_a_query_and_leaves_no_file(save, tmp_path, monkeypatch):
    path, outcomes = save("episode,state,action\n1,0,0\n"), []
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def endless(counter):
        def work():
            _thread.interrupt_main()
            try:
                counter._database._connection.execute(ENDLESS).fetchall()
            except duckdb.Error as error:
                outcomes.append(type(error))

        counter._database._call(work)

    monkeypatch.setattr(counting._Counter, "count", endless)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        it.read_demonstrations(path)
    signal.signal(signal.SIGINT, before)
    assert outcomes == [duckdb.InterruptException]
    assert list(tmp_path.iterdir()) == [path]


def test_later_rows_decide_whether_a_point_marks_thousands(save):
    def costs(first, last):
        rows = [f"{n};a;go;{cost}\n" for n, cost in enumerate([first, *[9] * 50, last])]
        return it.read_demonstrations(
            save("episode;state;action;cost\n" + "".join(rows))
        ).to_frame()

    assert costs("1.200", "0.5")["cost"].iloc[[0, -1]].tolist() == [1.2, 0.5]
    with pytest.warns(it.IntentioWarning, match=r"'1\.200' in row 53 .* thousands"):
        assert "cost" not in costs("9", "1.200")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("read_first", [True, False])
def test_forked_workers_can_share_a_long_log(read_first, tmp_path):
    row = np.arange(200_000)
    table = pd.DataFrame({"episode": row // 8, "state": row % 2, "action": 0, "cost": row % 5})
    table.to_parquet(tmp_path / "log.parquet")
    log = it.read_demonstrations(tmp_path / "log.parquet")
    if read_first:
        len(log)
    forking = multiprocessing.get_context("fork")
    totals = forking.Array("d", 4)

    def work(number):
        totals[number] = sum(log.to_frame()["cost"].sum() for _ in range(3))

    workers = [forking.Process(target=work, args=[n], daemon=True) for n in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(60)
    assert list(totals) == [3 * 400_000] * 4
