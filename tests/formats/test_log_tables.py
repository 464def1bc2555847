import gzip
import pickle

import duckdb
import numpy as np
import pandas as pd
import pytest
from oracles import deterministic, random_world

import intentio as it
from intentio.formats.logs import rows
from intentio.formats.tables.spreadsheets import to_csv
from intentio.model import blocks

CLEAN = "episode,state,action,cost\n1,a,x,0.5\n1,b,y,2\n1,end,,\n2,b,x,1\n"
EPISODES = [(("a", "b", "end"), ("x", "y")), (("b",), ("x",))]


def check(log):
    assert sorted(log) == EPISODES
    assert sorted(log.to_frame().iloc[:, -1].dropna()) == [0.5, 1, 2]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ", "),
        CLEAN.replace("episode,state,action", " EPISODE,State ,Action"),
        "Night shift\n\n" + CLEAN,
        "Night shift,,,\n,,,\n" + CLEAN + ",,,\n\n",
        CLEAN.replace("2,b", "episode,state,action,cost\n2,b"),
        "episode,state,action,cost\n1,a,x,.5\n2,b,x,1\n1,b,y,2\n1,end,,NA\n",
        ",episode,state,action,cost,note\n0,1,a,x,.5,hi\n1,1,b,y,2,\n2,1,end,,,\n3,2,b,x,1,\n",
        "episode,step,state,action,cost\n1,10,end,,\n2,-1,b,x,1\n1,9,b,y,2\n1,8,a,x,.5\n",
        "episode,step,state,action,cost\n1,1.3,end,,\n2,0,b,x,1\n1,1.2,b,y,2\n1,1.1,a,x,.5\n",
        "episode,step,state,action,cost\n1,10:00,end,,\n2,8:00,b,x,1\n1,9:30,b,y,2\n1,9:05,a,x,.5\n",
        "episode,step,state,action,Next State,cost\n1,2024-01-02 00:05,b,y,end,2\n"
        "1,2024-01-01 23:00,a,x,b,.5\n2,2024-01-01,b,x,,1\n",
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_result(save, text):
    check(it.read_demonstrations(save(text)))


def test_other_formats_and_encodings(save, tmp_path):
    frame = pd.read_csv(save(CLEAN))
    duckdb.from_df(frame).to_parquet(str(tmp_path / "log.parquet"))
    frame.to_json(tmp_path / "log.jsonl", orient="records", lines=True)
    awkward = save(CLEAN, "it's [1] *.csv")
    zipped = save(gzip.compress(CLEAN.encode()), "log.csv.gz")
    for source in (frame, tmp_path / "log.parquet", tmp_path / "log.jsonl", awkward, zipped):
        check(it.read_demonstrations(source))
    check(it.read_demonstrations(save(CLEAN.encode("utf-16")), encoding="utf-16"))


def test_labels_stay_text_unless_all_are_plain_integers(save):
    log = it.read_demonstrations(save("episode,state,action\n1,007,1\n1,NA,-2\n1,yes,10\n1,1.0,\n"))
    assert list(log) == [(("007", "NA", "yes", "1.0"), (1, -2, 10))]


def test_whole_decimals_match_integer_labels(save):
    frame = pd.DataFrame({"episode": 1, "state": [0, 0], "action": [1, np.nan]})
    assert list(it.read_demonstrations(frame)) == [((0, 0), (1,))]
    log = it.read_demonstrations(save(frame.to_csv()))
    reward = it.centroid(log, deterministic([[0, 0]], discount=0.9), model="opt")
    assert reward.values.tolist() == [[0, 1]]


def test_columns_can_be_renamed_and_combined(save):
    path = save('trip,"x""; DROP",y,move,next_x,next_y\n1,a|b,c,go,a,b|c\n1,a,b|c,go,0,0\n')
    log = it.read_demonstrations(
        path,
        episode="trip",
        state=['x"; DROP', "y"],
        action="move",
        next_state=["next_x", "next_y"],
    )
    assert list(log) == [((r"a\|b|c", r"a|b\|c", "0|0"), ("go", "go"))]


def test_labels_that_look_like_formulas_are_inert_and_read_back_unchanged(save):
    labels = ("=1+1", "@cmd", "-x", "'=quoted", "'tis", "-1", 'say "hi", twice')
    written = to_csv(it.Demonstrations([(labels, labels)]).to_frame())
    assert pd.read_csv(save(written))["state"].tolist()[:3] == ["'=1+1", "'@cmd", "'-x"]
    assert list(it.read_demonstrations(save(written))) == [(labels, labels)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("episode,state,action\n", "no rows below the header"),
        ("episode,place,action\n1,a,x\n", "no column 'state' in .*which has 'episode', 'place'"),
        ("episode,state,State,action\n1,a,b,x\n", "two columns named 'State'"),
        ("episode,state,action\n1,a,x\n1,,x\n", "'state' is empty in row 3 of"),
        ("episode,state,action\n1,a,\n", "No row .* has an action"),
        ("episode,state,action\n1,a,x\n1,b,y,z\n1,a,x\n", "Row 3 .* different number of cells"),
        (
            "episode,state,action\n7,a,\n7,b,x\n",
            "Episode '7' has no action in row 2 .* goes on in row 3",
        ),
        ("episode,step,state,action\n1,0,a,x\n1,0,b,x\n", "same step twice: in row . .* and row ."),
        ("episode,step,state,action\n1,0,a,x\n1,one,b,x\n", "has 'one' in row 3"),
        ("episode,step,state,action\n1,01/02/2024,a,x\n", "times such as"),
        (
            "episode,state,action,next_state\n1,a,x,b\n1,c,x,d\n",
            "next state in row 2 .* not the state",
        ),
        ("episode,state,action\n1,café,x\n".encode("latin-1"), "encoding option"),
    ],
)
def test_a_bad_table_is_explained(save, content, message):
    with pytest.raises(it.InputError, match=message):
        it.read_demonstrations(save(content))


@pytest.mark.parametrize("cell", ["", "nan", "lots", '"1,234"'])
def test_a_column_with_a_gap_is_not_a_signal(save, cell):
    path = save(f"episode,state,action,dose\n1,a,x,1\n1,a,x,{cell}\n1,a,x,2\n")
    with pytest.warns(it.IntentioWarning, match="'dose' .* row 3 .* not used as a signal"):
        assert it.read_demonstrations(path).signal_names == ()
    with pytest.raises(it.InputError, match=r"'dose' .* row 3"):
        it.read_demonstrations(path, signals="dose")


def test_what_would_be_lost_or_split_draws_a_warning(save):
    with pytest.warns(it.IntentioWarning, match="'prize' is ignored .* row 3"):
        it.read_demonstrations(save("episode,state,action,prize\n1,a,x,0\n1,b,,1\n"))
    with pytest.warns(it.IntentioWarning, match="'Dock' differs from 'dock'"):
        it.read_demonstrations(save("episode,state,action\n1,dock,x\n1,Dock,x\n"))


def test_several_files(save, tmp_path):
    save("episode,state,action,cost\n1,a,x,.5\n", "part2.csv")
    save("state,cost,action,episode\nb,2,y,1\nend,,,1\nb,1,x,2\n", "part10.csv")
    check(it.read_demonstrations(tmp_path / "part*.csv"))
    for day in "12":
        save(CLEAN, f"day{day}.csv")
    with pytest.raises(it.InputError, match="'filename'"):
        it.read_demonstrations(tmp_path / "day*.csv")
    log = it.read_demonstrations(tmp_path / "day*.csv", episode=["filename", "episode"])
    assert list(log) == EPISODES * 2
    with pytest.raises(it.InputError, match="There is no file"):
        it.read_demonstrations(tmp_path / "night*.csv")


def test_a_log_of_many_blocks_counts_as_one_in_memory(save, monkeypatch):
    monkeypatch.setattr(rows, "CHUNK_ROWS", 2048)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", 2048)
    rng = np.random.default_rng(0)
    world = random_world(rng, 0.9, terminals=0)
    mdp, policy = world.mdp(), world.random_policy(rng)
    episodes = [*it.simulate(mdp, policy, episodes=900, horizon=9, seed=0)]
    episodes[400:401] = it.simulate(mdp, policy, episodes=1, horizon=7000, seed=1)
    held = it.Demonstrations(episodes)
    path = save(held.to_frame().sample(frac=1, random_state=0).to_csv(index=False))
    read = it.read_demonstrations(path)
    path.unlink()

    assert len(read._blocks.shards) > 3
    assert sorted(pickle.loads(pickle.dumps(read))) == sorted(read) == sorted(episodes)
    for visits in ("all", "first"):
        ours, theirs = (it.centroid(log, mdp, model="mce", visits=visits) for log in (read, held))
        np.testing.assert_array_equal(ours.values, theirs.values)
    ours, theirs = (it.estimate_mdp(log, discount=0.9).to_frame() for log in (read, held))
    pd.testing.assert_frame_equal(ours, theirs)


def test_times_that_run_backwards_within_an_episode_draw_a_warning(save):
    header, early, late = "episode,at,state,action\n", "2024-01-01 09:00", "2024-01-01 10:00"
    backwards = save(f"{header}1,{late},b,go\n2,{late},c,go\n1,{early},a,go\n")
    with pytest.warns(it.IntentioWarning, match="'at' run backwards .* row 4 .* step column"):
        it.read_demonstrations(backwards)
    assert next(iter(it.read_demonstrations(backwards, step="at")))[0] == ("a", "b")
    it.read_demonstrations(save(f"{header}1,{late},a,go\n2,{early},c,go\n1,{late},b,go\n"))


def test_each_of_many_columns_is_read_as_it_would_be_alone(save):
    kinds = [["1.5", "2"], ["1,5", " 2"], ["true", "1e+02"], ["left", "3_1"]]
    wide = {f"x{n}": kinds[n % 4] for n in range(160)}
    rows = pd.DataFrame({"episode": 1, "state": ["a", "b"], "action": "go", **wide})
    for options in ({}, {"memory": 1}):
        path = save(rows.assign(x159=["left", "3"]).to_csv(index=False))
        with pytest.warns(it.IntentioWarning, match="'x159' has 'left'"):
            found = it.read_demonstrations(path, **options).to_frame().filter(like="x")
        assert list(found) == [f"x{n}" for n in range(160) if n % 4 < 3]
        assert found.to_numpy().tolist() == [[1.5, 1.5, 1] * 40, [2, 2, 100] * 40]
