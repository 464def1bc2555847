"""Every script in benchmarks/ and experiments/ runs at a tiny size. No test judges a time."""

import ast
import concurrent.futures
import importlib
import logging
import pickle
import re
import runpy
import sys
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
FILES = sorted(
    path for folder in ("benchmarks", "experiments") for path in (ROOT / folder).rglob("*.py")
)
SCRIPTS = {path.stem: path for path in FILES if "__main__" in path.read_text("utf-8")}
PEERS = ("econirl", "imitation", "mdpsolver", "quantecon", "stormpy")
NUMBER = r"-?\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?"

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="It needs a POSIX system.")


@pytest.fixture(autouse=True)
def apart(monkeypatch, tmp_path):
    """A script works in an empty folder, finds no peers, and leaves the logger as it was."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(ROOT / "benchmarks"), *sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    for peer in PEERS:
        monkeypatch.setitem(sys.modules, peer, None)
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)
    monkeypatch.setattr(logging.getLogger("intentio"), "filters", [])


@pytest.fixture
def run(request, monkeypatch, capfd):
    """Run the script that the test is named after, and return what it printed."""

    def script(*arguments):
        path = str(SCRIPTS[request.node.originalname.removeprefix("test_")])
        monkeypatch.setattr(sys, "argv", [path, *map(str, arguments)])
        runpy.run_path(path, run_name="__main__")
        return capfd.readouterr().out

    return script


class Inline(concurrent.futures.Executor):
    """A process pool that starts no process. The work must still be fit to send to one."""

    def __init__(self, *_, **__):
        pass

    def submit(self, *call):
        function, *arguments = pickle.loads(pickle.dumps(call))
        future = concurrent.futures.Future()
        future.set_result(function(*arguments))
        return future


@pytest.fixture
def inline(monkeypatch):
    monkeypatch.setattr(concurrent.futures, "ProcessPoolExecutor", Inline)


def rows(printed, label):
    """The numbers that follow `label`, in each line that begins with it."""
    rests = re.findall(rf"^ *(?:{label})(.*)", printed, re.MULTILINE)
    assert rests, printed
    assert not re.search(r"\b(nan|inf)\b", " ".join(rests))
    return [[float(n.replace(",", "")) for n in re.findall(NUMBER, rest)] for rest in rests]


def test_every_script_has_a_tiny_run():
    assert len({path.stem for path in FILES}) == len(FILES)
    assert [name for name in SCRIPTS if f"test_{name}" not in globals()] == []


def test_every_other_module_is_imported_by_a_script():
    imported = set()
    for path in SCRIPTS.values():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module)
    assert {path.stem for path in FILES} - set(SCRIPTS) <= imported


def test_ambiguity_sizes(run):
    printed = run("--states", 9)
    assert [row[0] for row in rows(printed, "random|grid")] == [9, 9]
    assert printed.count("True") == 2


@pytest.mark.parametrize("name", ["clone", "mimic", "best_case", "worst_case", "bayesian"])
def test_baseline_sizes(run, name):
    assert re.fullmatch(rf"2×2: {NUMBER} s\s*", run(name, 2, "--slip", 0.2))


def test_bus_engines(run, data_folder):
    printed = run(data_folder / "buses", "--repeats", 1)
    assert rows(printed, "intentio")[0][1:] == pytest.approx([10.075, 2.293], abs=1e-3)
    assert "econirl is not installed" in printed


@pytest.mark.filterwarnings("ignore:No trip makes a 'u_turn':intentio.IntentioWarning")
def test_city_flows(run, tmp_path):
    printed = run("--side", 8, "--zones", 12, "--map", "map.svg")
    assert rows(printed, "sampling")[0][:2] == rows(printed, "flows of")[0][:2] == [12 * 11, 12]
    assert len(rows(printed, "fitting them.*weights")[0]) == 5
    assert "<svg" in (tmp_path / "map.svg").read_text("utf-8")


def test_feature_centroids(run):
    printed = run("--grids", 1, "--side", 3, "--states", 16, "--sides", 4)
    assert [len(row) for row in rows(printed, "(?=policy|log).{34}")] == [10] * 7
    angles = [row[-1] for row in rows(printed, "(?:random|grid) +policy")]
    assert len(angles) == 2
    assert max(angles) < 90
    assert len(rows(printed, "16 +(?=\\d)")[0]) == 2


@posix_only
def test_interrupts(run):
    printed = run("simulate", "--size", 0.002, "--seconds", 0.2)
    assert len(rows(printed, "simulate")[0]) >= 4


@posix_only
@pytest.mark.filterwarnings("ignore:There is only one match:intentio.IntentioWarning")
def test_every_long_computation_runs_at_the_size_that_warms_it_up():
    size = importlib.import_module("interrupts").WARM_UP
    for prepare in importlib.import_module("long_computations").COMPUTATIONS.values():
        prepare(size)()


@posix_only
def test_large_graphs(run):
    ((states, tolerance, expanded, moves, *_),) = rows(
        run("--graph", "puzzle", "--tolerance", 10, "--items", 4), "puzzle"
    )
    assert (states, tolerance) == (1e13, 10)
    assert 2 * expanded <= moves <= 4 * expanded


def test_estimate_coverage(run):
    assert run("--cases", 1).count("grids") == 2


def test_likelihood_gradient(run):
    printed = run("--states", 16)
    assert rows(printed, "intentio")[0][0] == 16
    assert "imitation is not installed" in printed


@posix_only
@pytest.mark.usefixtures("inline")
@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_long_log(run, kind):
    printed = run("--rows", 20_000, "--states", 10, "--repeats", 1, "--format", kind)
    assert re.findall(rf"^{kind} +(\w+)", printed, re.M) == ["centroid", "transfer", "transfer"]
    assert "The answers agree." in printed


@posix_only
@pytest.mark.usefixtures("inline")
def test_log_on_dask(run, cluster, monkeypatch):
    """The session's cluster stands in for both, and its worker is spared."""
    monkeypatch.setattr("distributed.LocalCluster", lambda **_: nullcontext())
    monkeypatch.setattr("distributed.Client", lambda _: nullcontext(cluster.client))
    monkeypatch.setattr("os.kill", lambda *_: None)
    assert "ratio" in run("--rows", 5000, "--states", 5)


def test_method_growth(run):
    printed = run("--method", "clone", "--doublings", 2)
    assert re.findall(r"^clone +(\w+)", printed, re.M) == ["states", "actions", "episodes"]


def test_wide_log(run):
    assert run("--columns", 40).count("DuckDB") == 3


def test_planning_growth(run):
    found = rows(run("--states", 100), "random|grid")
    assert [row[:2] for row in found] == [[10, 0.99], [100, 0.99], [10, 0.9999]] * 2


def test_planning_speed(run):
    printed = run("--size", 1e-4, "--repeats", 1)
    assert len(rows(printed, "intentio")) == 14
    assert len(rows(printed, "highs")) == 2  # It comes with SciPy, and must agree with us.
    for peer in ("quantecon", "mdpsolver", "stormpy"):
        assert printed.count(f"{peer} is not installed") == 1


def test_reward_fit(run):
    errors = [row[-1] for row in rows(run("--size", 0.001), "random|grid")]
    assert len(errors) == 3
    assert max(errors) < 5


def test_route_models(run, data_folder):
    printed = run(data_folder, "--share", 0.02, "--only", "remote", "equilibrium", "nested")
    assert len(rows(printed, "remote origin")[0]) == 3
    assert rows(printed, "SiouxFalls")[0][1] <= 30
    assert rows(printed, "Chicago-Sketch")[0][0] <= 1e-4
    assert rows(printed, "nested")[0][0] < 0


def test_flow_coverage(run):
    printed = run("--repeats", 2, "--side", 3)
    assert [len(row) for row in rows(printed, "(?:plain|link size|nested|congested) +(?=\\d)")] == [
        5
    ] * 4


def test_route_fit(run, data_folder):
    printed = run(data_folder / "borlange", "--destinations", 30, "--repeats", 1)
    assert rows(printed, "splu and")[0][0] == 30
    assert len(rows(printed, "ratio")[0]) == 1


@posix_only
@pytest.mark.usefixtures("inline")
def test_search_growth(run):
    printed = run("--states", 300)
    for graph in ("puzzle", "alignment", "grid"):
        assert [row[0] for row in rows(printed, rf"{graph} +(?=\d)")] == [300, 900, 3000]
    assert printed.count("exponent of time") == 3


def test_skeletons(run, data_folder):
    sizes = "--each", 1, "--edges", 6, "--untracked", 2, "--cuts", 3
    printed = run(data_folder / "omniglot", *sizes)
    found = rows(printed, r"(?:Korean|Latin) +\S+")
    assert len(found) == 2
    for edges, states, _, expanded, *_ in found:
        assert edges in (6, 7)
        assert 0 < expanded <= states
    assert len(rows(printed, r"(?:Softstar|Exact sweep), .*: (?=\d+ edges)")) == 3


def test_start_up(run):
    printed = run("--warm", "--repeats", 1)
    assert [len(row) for row in rows(printed, "intentio (?:--help|demo)")] == [3, 3]


def test_transfer_regret(run, tmp_path):
    kinds = "--worlds grid --rewards goal --changes reversed --experts exact --against opt clone"
    printed = run(*kinds.split(), "--problems", 1, "--save", "runs.csv")
    assert pd.read_csv(tmp_path / "runs.csv")["method"].tolist() == ["opt", "clone"]
    assert len(rows(printed, "opt")) == 1
    assert run("--load", "runs.csv") == printed.partition("\n")[2]


def test_centroid_figures(run, tmp_path):
    run("figures", "--figure", 2, "--format", "svg")
    (drawn,) = (tmp_path / "figures").iterdir()
    assert "After Figure 2." in drawn.read_text("utf-8")


def test_softstar_appendix_b(run, tmp_path):
    found = rows(run("figure.svg", "--states", 100), r"(?=\d)")
    assert [row[0] for row in found] == [0, 0.25, 0.5, 0.625, 0.75, 0.875, 1]
    assert found[-1][1] <= found[0][1] <= 100  # A tighter heuristic expands no more.
    assert "100 fully connected states" in (tmp_path / "figure.svg").read_text("utf-8")


def test_what_to_demonstrate(run):
    found = rows(
        run("--trials", 2, "--samples", 2), "any state|unseen state|by occupancy|by samples"
    )
    assert len(found) == 5 * 4
    for first in range(0, len(found), 4):  # The strategies meet the same trials.
        assert len({row[0] for row in found[first : first + 4]}) == 1


def test_effect_coverage(run, inline, sepsis_folder):
    printed = run(sepsis_folder, "--runs", 1, "--stays", 500, "--large-log", 2_000)
    assert len(rows(printed, "chosen on noise|rule|sites|off-policy|wear|given world|sepsis")) == 18
    assert "coarse states (1 runs): memory fails 100.00%" in printed


@posix_only
def test_raw_tables(run, inline):
    printed = run("--stays", 600, "--seeds", 0, "--fresh", 2000, "--rows", 2000, "--columns", 9)
    (found,) = rows(printed, "seed 0")
    assert found[4] > 0  # Halving the drug really costs lives.
    assert "of 9 columns" in printed


@posix_only
def test_studies(run, data_folder):
    printed = run(data_folder, "--splits", 1)
    curve = rows(printed, r"day \d+:")
    assert [row[1] for row in curve] == [0.514, 0.321, 0.288]
    assert all(low < ours < high for ours, _, low, high in curve)
    ((ours, logit),) = rows(printed, "held-out log-loss")
    assert max(ours, logit) < 0.95  # which the last choice alone gives


def test_learning(run, data_folder):
    small = "--mazes 2 --episodes 4 --sides 3 --runs 1 --only mazes times coverage"
    printed = run(data_folder, *small.split())
    (ours,), (replayed,) = (rows(printed, f"mazes, {x}, all:") for x in ("no options", "closest"))
    assert ours[0] > replayed[0]  # More arrive,
    assert ours[1] < replayed[1]  # and their moves are better predicted.
    assert len(rows(printed, "time|coverage")) == 4
