import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import get_task_stream
from raw_oracles import DRUG, deaths, ward
from typer.testing import CliRunner

from intentio.cli.app import app

READ = "stays.csv --episode-column stay --step-column hour --action-column drug --outcome died"


def run(command, code=0):
    done = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done


def summary():
    return json.loads(Path("out/summary.json").read_text("utf-8"))


@pytest.fixture(autouse=True)
def stays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = ward(3000).replace({"site": {"B": "<b>B</b>"}})
    rows.to_csv("stays.csv", index=False)
    return rows


def test_one_line_goes_from_a_raw_table_to_the_report():
    options = run("transfer stays.csv --out out", 2).stderr.partition("For the command: ")[2]
    printed = run(f"transfer stays.csv {options} --ban 1 --by site --out out").stdout
    effect = summary()["effects"]["ends in died=1"]
    assert effect["lower"] < deaths(np.zeros(2)) - deaths(DRUG) < effect["upper"]
    page = Path("out/report.html").read_text("utf-8")
    assert "By site" in printed
    assert "lactate ≤" in page
    assert "&lt;b&gt;B" in page
    assert "<b>B" not in page


def test_the_policy_is_put_to_use_on_new_rows():
    run(f"transfer {READ} --bin lactate=3 --out out")
    Path("new.csv").write_text("lactate,note\n4.5,x\n1.5,y\n,z\n")
    assert "no advice for 1 row" in run("advise out new.csv --out advice.csv").stderr
    chances = pd.read_csv("advice.csv")["probability of 1"]
    assert chances.tolist() == pytest.approx([DRUG[1], DRUG[0], np.nan], abs=0.02, nan_ok=True)


def test_an_encoder_a_filter_and_memory(stays):
    run(f"transfer {READ} --quantiles lactate=2 --memory actions=1 --out first")
    run(f"transfer {READ} --encoder first/encoder.json --where site=A --out out")
    settings = summary()["settings"]
    assert settings["steps"] == (stays["site"] == "A").sum()
    assert settings["states"] == 2 * 3 + 2


def test_an_event_log():
    cases = ["apply call won", "apply lost", "apply call call won", "apply call lost"] * 30
    events = [(n, x) for n, case in enumerate(cases) for x in case.split()]
    pd.DataFrame(events, columns=["id", "what"]).to_csv("events.csv", index=False)
    run(
        "transfer events.csv --episode-column id --action-column what --ending won=sale "
        "--ending lost --decision call --ban call --out out"
    )
    effect = summary()["effects"]["ends in sale"]
    assert (effect["without_rules"], effect["with_rules"]) == pytest.approx((0.5, 0), abs=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--bin lactate=low", "lactate=2,4"),
        ("--bin lactate=3 --memory days=1", "not 'days'"),
        ("--bin lactate=3 --state-count 4", "needs --learn-states"),
        ("--bin lactat=3", "no column 'lactat'"),
        ("--bin lactate=3 --ban 1 --by pressure", "'pressure' changes within episode"),
        ("--learn-states lactate,died", "not known when a decision is made"),
    ],
)
def test_a_bad_option_is_named(options, message):
    assert message in run(f"transfer {READ} {options} --out out", 2).stderr


def test_a_scheduler_reads_the_log(cluster, monkeypatch):
    log = pd.DataFrame({"episode": np.arange(400) // 4, "state": np.arange(400) % 4})
    log.assign(action=np.random.default_rng(0).integers(2, size=400)).to_csv("log.csv", index=False)
    alone, address = (
        run("transfer log.csv --terminal 3 --out out").stdout,
        cluster.client.scheduler.address,
    )
    monkeypatch.setattr("intentio.formats.logs.reading.LONG_LOG", 0)
    with get_task_stream(cluster.client) as stream:
        assert run(f"transfer log.csv --terminal 3 --out out --scheduler {address}").stdout == alone
    assert len(stream.data) > 3
    assert (
        "No Dask scheduler" in run("transfer log.csv --out out --scheduler nonsense://", 2).stderr
    )
