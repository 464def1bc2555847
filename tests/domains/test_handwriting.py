import json
import sys
import zipfile

import numpy as np
import pytest
from pen_oracles import LETTERS, drawn, png
from PIL import Image
from typer.testing import CliRunner

import intentio as it
from intentio import InputError, IntentioWarning, paths
from intentio.cli.handwriting_command import app
from intentio.domains import handwriting
from intentio.domains.handwriting import PenGraph, Skeleton, fitting
from intentio.domains.handwriting.skeletons import BEND


def ends(strokes):
    return np.array([np.asarray(stroke, float)[[0, -1]] for stroke in strokes])


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.mark.parametrize(
    ("letter", "edges"), [("L", 2), ("T", 3), ("t", 4), ("i", 2), ("h", 4), ("Z", 3)]
)
def test_recorded_strokes_come_back_from_the_skeleton(letter, edges):
    graph = PenGraph(handwriting.skeleton(drawn(LETTERS[letter])))
    assert len(graph.skeleton) == edges
    for strokes in (LETTERS[letter], [stroke[::-1] for stroke in LETTERS[letter][::-1]]):
        path = graph.path([np.array(stroke, float) for stroke in strokes])
        assert ends(graph.strokes(path)) == pytest.approx(ends(strokes), abs=5)
        assert len(path) - 1 == edges + (letter == "h")  # whose stem is gone over twice


@pytest.mark.parametrize(
    ("strokes", "reason"),
    [
        ([[(25, 15), (25, 85)]], "no stroke follows"),
        ([[(25, 15), (90, 15)]], "has no edge"),
        ([[(25, 15), (1e9, 15)]], "has no edge"),
        ([[(25, 50), (25, 85), (80, 85)]], "no stroke follows"),
    ],
)
def test_strokes_that_do_not_fit_say_why(strokes, reason):
    graph = PenGraph(handwriting.skeleton(drawn(LETTERS["L"])))
    with pytest.raises(InputError, match=reason):
        graph.path(np.array(strokes, float))


@pytest.mark.parametrize(
    "strokes",
    [
        [[(25, 15), (25, 55)], [(25, 55), (25, 85), (80, 85)]],  # with a lift inside an edge
        [[(25, 55), (25, 43)], [(25, 15), (25, 85), (80, 85)]],  # after a false start
        [[(25, 15), (25, 85), (80, 85)], [(25, 40), (25, 60)]],  # and touched up
        [[(25, 15), (25, 70), (25, 30), (25, 85), (80, 85)]],
    ],
)
def test_a_hesitant_hand_draws_the_plain_letter(strokes):
    graph = PenGraph(handwriting.skeleton(drawn(LETTERS["L"])))
    path = graph.path([np.array(stroke, float) for stroke in strokes])
    assert ends(graph.strokes(path)) == pytest.approx(ends(LETTERS["L"]), abs=5)


def test_ink_that_runs_past_a_sharp_turn_is_drawn_there_and_back():
    left, right, fork, tip = (0.0, 0.0), (6.0, 0.0), (3.0, 8.0), (3.0, 10.0)
    graph = PenGraph(Skeleton(tuple(np.array([end, fork]) for end in (left, right, tip))))
    (stroke,) = graph.strokes(graph.path([np.array([left, fork, right])]))
    assert stroke.tolist() == np.array([left, fork, tip, fork, right]).tolist()


def test_large_drawings_are_sampled_and_not_left_out(monkeypatch):
    own = [
        handwriting.Drawing(f"{letter}{n}", n, drawn(strokes), strokes)
        for n, (letter, strokes) in enumerate([("t", LETTERS["t"]), ("h", LETTERS["h"])] * 2)
    ]
    listed = handwriting.fit(own, l2=1, held_out=1)
    monkeypatch.setattr(fitting, "_WIDTH", 20)
    monkeypatch.setattr(fitting, "_MOST_EDGES", 2)
    sampled = handwriting.fit(own, l2=1, held_out=1, max_edges=2)
    assert (sampled.examples, sampled.unmapped) == (4, {})
    assert sampled.test_log_loss != listed.test_log_loss
    assert sampled.test_log_loss == pytest.approx(listed.test_log_loss, abs=0.05)
    assert sampled.model.weights == pytest.approx(listed.model.weights, abs=0.05)


def test_the_features_of_a_known_drawing():
    down, right = np.array([(0.0, 0), (0, 4)]), np.array([(0.0, 4), (3, 4)])
    graph = PenGraph(Skeleton((down, right)))
    assert len(set(graph.feature_names)) == 28

    def totals(*strokes):
        return dict(zip(graph.feature_names, graph._totals(graph.path(strokes)), strict=True))

    whole, lifted = totals(np.vstack([down, right])), totals(down[::-1], right[::-1])
    expected = {"start_from_top": 0, "start_from_left": 0.125, "draw_turn": 0.5}
    expected |= {"draw_from_downward": 0.5, "draw_constant": 2, "lift_constant": 0}
    assert {name: whole[name] for name in expected} == pytest.approx(expected)
    expected = {"start_from_top": 1, "draw_turn": 0, "draw_from_rightward": 1.5}
    expected |= {"lift_distance": 5 / 4, "lift_inverse_distance": 1 / 6, "lift_from_right": 0.125}
    expected |= {"lift_from_downward": np.arctan(3 / 4) / np.pi, "lift_clockwise": 0.8}
    assert {name: lifted[name] for name in expected} == pytest.approx(expected)


def photograph():
    shaded = np.asarray(drawn(LETTERS["T"], 3, "navy")) * np.linspace(0.45, 1, 300)[:, None]
    return shaded + np.random.default_rng(0).normal(0, 8, shaded.shape)


def lit_from_one_side(ink):
    return np.asarray(drawn(LETTERS["T"], 1, ink, 240, "L")) * np.linspace(1, 0.5, 100)


def on_a_page():
    page = Image.new("L", (2400, 1600), "white")
    page.paste(drawn(LETTERS["T"]))
    return page


@pytest.mark.parametrize(
    ("picture", "scale"),
    [
        (lambda: drawn(LETTERS["T"], mode="1"), 1),
        (lambda: drawn(LETTERS["T"], 9, "white", "black"), 9),
        (lambda: drawn(LETTERS["T"], 1, (255, 0, 0), (0, 130, 0)), 1),  # equally bright
        (lambda: drawn(LETTERS["T"], 1, "black", (0, 0, 0, 0), "RGBA"), 1),
        (lambda: drawn(LETTERS["T"], 1, "white", (255, 255, 255, 0), "RGBA"), 1),
        (lambda: drawn(LETTERS["T"], 1, 3_000, 60_000, "I"), 1),
        (photograph, 3),
        (lambda: lit_from_one_side(40), 1),  # with no noise
        (lambda: lit_from_one_side(190), 1),  # in pencil, lighter than the paper's dark side
        (on_a_page, 1),
    ],
)
def test_any_picture_of_a_letter_gives_its_usual_order(picture, scale):
    best = handwriting.predict(picture()).orders[0]
    plain = handwriting.predict(drawn(LETTERS["T"])).orders[0]
    assert ends(best.strokes) / scale == pytest.approx(ends(plain.strokes), abs=3)
    assert best.probability == pytest.approx(plain.probability, abs=0.05)


def test_a_bold_letter_cropped_tight_is_not_taken_for_its_gaps():
    letter = np.zeros((100, 90))
    letter[:38, 28:62] = letter[62:, 28:62] = 1
    assert handwriting.skeleton(letter)._ink.mean() > 0.5


@pytest.mark.parametrize("pen", [1, 6, 12, 40])
def test_a_dot_has_one_order(pen):
    (order,) = handwriting.predict(drawn([[(40, 60)]], pen=pen)).orders
    assert order.probability == pytest.approx(1)
    assert np.array(order.strokes) == pytest.approx(np.array([[(40, 60)]]), abs=1 + pen / 10)


def test_the_orders_of_separate_pieces_add_up_to_one():
    dots = drawn([[(20, 20)], [(80, 30)], [(50, 80)]])
    found = handwriting.predict(dots, orders=10).orders
    assert len({tuple(np.vstack(order.strokes).ravel()) for order in found}) == len(found) == 6
    chances = [order.probability for order in found]
    assert chances == sorted(chances, reverse=True)
    assert sum(chances) == pytest.approx(1)


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        (lambda: np.ones((40, 40)), "blank"),
        (lambda: Image.new("RGBA", (40, 40)), "blank"),
        (lambda: np.random.default_rng(0).random((200, 200)), "no ink stands out"),
        (lambda: np.random.default_rng(0).random((200, 200)) > 0.5, "no ink stands out"),
        (lambda: np.broadcast_to(True, (20_000, 20_000)), "80,000,000 pixels"),
        (lambda: np.full((9, 9), np.nan), "NaN"),
        (lambda: np.ones(9), "shape"),
        (lambda: [[0, 1], [1, 0]], "not list"),
        (lambda: "absent.png", "Cannot read absent.png: No such file"),
        (lambda: __file__, "not a whole PNG"),
        (lambda: drawn([[(9 * x + 9, 9 * y + 9)] for x, y in np.ndindex(9, 9)], pen=2), "81 edges"),
    ],
)
def test_what_is_not_a_character_is_refused(picture, message):
    with pytest.raises(InputError, match=message):
        handwriting.predict(picture())


def test_without_scikit_image_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "skimage.filters", None)
    with pytest.raises(InputError, match=r"intentio\[handwriting\]"):
        handwriting.predict(drawn(LETTERS["L"]))


@pytest.fixture
def omniglot(tmp_path):
    """Four drawers who write backwards. One picture is blank."""
    for number, (letter, strokes) in enumerate(LETTERS.items()):
        for drawer in range(1, 5):
            lines = ["START"]
            for stroke in strokes[::-1]:
                lines += [*(f"{x},{-y},0" for x, y in stroke[::-1]), "BREAK"]
            picture = png(drawn([] if (letter, drawer) == ("Z", 1) else strokes))
            for kind, content in (("txt", "\r\n".join(lines).encode()), ("png", picture)):
                file = tmp_path / kind / f"Runes/character{number}/{number}_{drawer:02}.{kind}"
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)
    return tmp_path / "txt", tmp_path / "png"


def test_the_commands_learn_a_habit_and_predict_it(omniglot, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile("strokes.zip", "w") as archive:
        archive.writestr("__MACOSX/Runes/character0/._0_01.txt", b"\0")
        for file in omniglot[0].rglob("*.txt"):
            archive.write(file, file.relative_to(tmp_path))
    done = run("fit", "strokes.zip", omniglot[1], "--alphabet", "runes", "--l2", 1, "--out", "fit")
    assert done.exit_code == 0, done.output
    summary = json.loads((tmp_path / "fit/summary.json").read_text())
    assert (summary["drawings"], summary["examples"]) == (24, 23)
    assert "blank" in summary["unmapped"]["character5/5_01"]
    assert summary["test_log_loss"] < summary["constant_log_loss"] / 2
    assert summary["history"][-1]["test_log_loss"] == pytest.approx(summary["test_log_loss"])
    assert summary["train_log_loss"] == pytest.approx(it.load("fit/model.json").log_loss)
    assert summary["start_top"] == pytest.approx(8 / 23)  # the bar of t, and the dot of i

    drawn(LETTERS["L"]).save("L.png")
    assert run("predict", "L.png", "--orders", 1).exit_code == 0
    assert (
        run(
            "predict", "L.png", "--model", "fit/model.json", "--out", "runes", "--orders", 1
        ).exit_code
        == 0
    )
    for folder, way in (("L-orders", 1), ("runes", -1)):
        best = json.loads((tmp_path / folder / "orders.json").read_text())["orders"][0]
        assert ends(best["strokes"]) == pytest.approx(ends([LETTERS["L"][0][::way]]), abs=5)
    for picture in ("fit/training.png", "runes/orders.png"):
        with Image.open(picture) as image:
            assert len(image.getcolors(1 << 20)) > 50

    it.save(paths.CostFit([1.0], ["toll"]), "roads.json")
    refused = run("predict", "L.png", "--model", "roads.json", "--out", "never")
    assert (refused.exit_code, "no feature 'toll'" in refused.output) == (2, True)
    assert not (tmp_path / "never").exists()


def test_faults_in_the_data_are_named(omniglot):
    strokes, images = omniglot
    for arguments, message in [
        ((images, strokes), "strokes first"),
        ((strokes, images), "no alphabet 'Latin'. It has Runes"),
        ((__file__, images), "folder or a zip"),
        ((strokes / "absent", images), "No such file"),
    ]:
        with pytest.raises(InputError, match=message):
            handwriting.read_omniglot(*arguments)
    (images / "Runes/character0/0_01.png").unlink()
    with pytest.warns(IntentioWarning, match="character0/0_01"):
        drawings = handwriting.read_omniglot(strokes, images, alphabet="Runes")
    with pytest.raises(InputError, match="three or more drawers"):
        handwriting.fit(drawings[:2])
    for held_out, message in ((0, "one drawer or more"), (2, "2 of 3 drawers"), (1.5, "whole")):
        with pytest.raises(InputError, match=message):
            handwriting.fit(drawings[:3], held_out=held_out)
    (strokes / "Runes/character0/0_01.txt").unlink()
    (strokes / "Runes/character0/0_02.txt").write_text("START\n1,nan,0\n")
    with pytest.raises(InputError, match="Line 2 of character0/0_02"):
        handwriting.read_omniglot(strokes, images, alphabet="Runes")


def test_drawings_of_ones_own_take_any_picture_and_plain_lists():
    own = [handwriting.Drawing(f"L{n}", n, drawn(LETTERS["L"]), LETTERS["L"]) for n in range(3)]
    fit = handwriting.fit(own)
    assert (fit.examples, fit.ranked_first) == (3, 1)
    assert f"by the drawers {fit.held_out[0]}" in str(fit)
    with pytest.raises(InputError, match="repeat: L0"):
        handwriting.fit([*own, own[0]])
    for strokes in (LETTERS["L"][0], [[]], [[(1, 2, 3)]], [[(1, np.nan)]], None):
        with pytest.raises(InputError, match="Each stroke of the drawing 'L'"):
            handwriting.Drawing("L", "a", "L.png", strokes)


@pytest.fixture(scope="module")
def latin(data_folder):
    files = [data_folder / f"omniglot/{k}_background_small1.zip" for k in ("strokes", "images")]
    return handwriting.read_omniglot(*files)


@pytest.fixture(scope="module")
def mapped(latin):
    """The drawings that the bundled model was tested on."""
    return fitting._map_all([d for d in latin if d.drawer in ("03", "05", "07", "20")], BEND)


def test_real_drawers_beat_constant_features(latin, mapped, monkeypatch):
    assert len(latin) == 520
    assert len(mapped[0]) >= 0.95 * 104
    three = [one for one in mapped[0] if one.drawer != "20"]
    monkeypatch.setattr(fitting, "_map_all", lambda *_: (three, {}))
    fit = handwriting.fit([], held_out=1, l2=1)
    assert fit.test_log_loss < fit.constant_log_loss - 0.5
    assert (fit.findings["nats"][["starts at the top", "turns smoothly"]] > 1).all()


def test_the_bundled_model_suits_todays_skeletons(mapped):
    model = handwriting.latin_model()
    losses = [-paths.exact(model.graph(g)).log_probability(path) for *_, g, path in mapped[0]]
    assert np.mean(losses) == pytest.approx(model.held_out_log_loss, abs=0.02)
