import csv
import json
import sys

import cv2
import numpy as np
import pytest
from helpers import RESEARCH_DATA, disc_scene, make_dataset, needs_research_data, run, save
from hypothesis import given
from hypothesis import strategies as st
from peers import peer_scores

import popout
from popout.evaluation.metrics import score_map
from popout.evaluation.results import Tally

MASK = disc_scene()[3]


def assert_equals_peer(pairs):
    pytest.importorskip("py_sod_metrics")
    tally = Tally()
    for index, (prediction, truth) in enumerate(pairs):
        tally.add(index, score_map(prediction, truth))
    ours = tally.finish("", "").values
    for name, wanted in peer_scores((p, t * np.uint8(255)) for p, t in pairs).items():
        assert ours[name] == pytest.approx(wanted, abs=1e-4), name


@given(st.integers(0, 10**6), st.integers(20, 260), st.integers(20, 260), st.integers(2, 255))
def test_metrics_equal_pysodmetrics(seed, height, width, top):
    rng, pairs = np.random.default_rng(seed), []
    for _ in range(2):
        field = cv2.resize(rng.normal(size=(5, 5)), (width, height), interpolation=cv2.INTER_CUBIC)
        truth = field > np.quantile(field, rng.uniform(0.3, 0.97))
        truth[-2:] = truth[:, -2:] = False
        noisy = 1 / (1 + np.exp(-3 * (field + rng.normal(0, 0.6, field.shape))))
        pairs.append(((noisy * top).astype(np.uint8), truth))
    assert_equals_peer(pairs)


@pytest.mark.parametrize("truth", [MASK, MASK & False, MASK | True])
@pytest.mark.parametrize(
    "prediction", [MASK * 255, ~MASK * 255, MASK * 0, MASK * 0 + 77, MASK * 0 + 255]
)
def test_constant_and_exact_maps_equal_pysodmetrics(prediction, truth):
    assert_equals_peer([(prediction.astype(np.uint8), truth)])


@needs_research_data
def test_the_reference_example():
    root = RESEARCH_DATA / "reference/metrics"
    got, wanted = (
        popout.evaluate(root / "preds", root / "masks"),
        json.loads((root / "expected.json").read_text()),
    )
    names = {"mae": "MAE", "s": "Smeasure", "wf": "wFmeasure", "f_max": "maxFm", "e_mean": "meanEm"}
    for ours, theirs in (names | {"f_adaptive": "adpFm", "e_adaptive": "adpEm"}).items():
        assert got[ours] == pytest.approx(wanted[theirs], abs=1e-4)


def test_an_object_in_the_last_column_and_iou():
    truth = np.zeros((10, 10), bool)
    truth[2:6, -1] = True
    assert score_map(truth * np.uint8(255), truth).s == pytest.approx(1)
    assert [score_map(truth * np.uint8(level), truth).iou for level in (128, 129)] == [0, 1]
    assert score_map(np.zeros((10, 10), np.uint8), truth & False).iou == 1


def test_the_command_writes_json_and_loads_no_pytorch(data, tmp_path):
    for index in range(3):
        save(
            tmp_path / f"maps/s{index}.png",
            cv2.resize(disc_scene(index)[3] * np.uint8(255), (160, 120)),
        )
    done = run(
        "evaluate",
        "maps",
        data,
        "--json",
        "s.json",
        command=[sys.executable, "-X", "importtime", "-m", "popout"],
    )
    assert done.returncode == 0 and "weighted F" in done.stdout and "torch" not in done.stderr
    scores = json.loads((tmp_path / "s.json").read_text())
    assert scores["count"] == 3 and scores["iou"] == 1 and scores["s"] > 0.95


def test_missing_and_unreadable_predictions(data, tmp_path):
    make_dataset(tmp_path, 2, [None, None, None, "maps"])
    with pytest.raises(popout.PopoutError, match=r"s2.png: has no prediction"):
        popout.evaluate(tmp_path / "maps", data / "mask")
    (tmp_path / "maps/s2.png").write_bytes(b"")
    result = popout.evaluate(tmp_path / "maps", data / "mask")
    assert result["count"] == 2 and "s2.png" in result.failures[0]


def test_several_methods_on_several_sets_in_every_format(tmp_path):
    methods = [tmp_path / "=a_b&c", tmp_path / "$^$ 50%"]
    for name in ("one", "two"):
        make_dataset(tmp_path / "sets" / name, 1)
        for method, pixels in zip(methods, (MASK, ~MASK), strict=True):
            save(method / name / "s0.png", pixels)
    for table in ("t.md", "t.csv", "t.tex"):
        result = popout.evaluate(
            methods, tmp_path / "sets", table=table, report="r.html" if "md" in table else None
        )
    assert [(r.dataset, r.values["iou"]) for r in result.rows] == [
        ("one", 1),
        ("one", 0),
        ("two", 1),
        ("two", 0),
    ]
    assert (
        next(csv.DictReader((tmp_path / "t.csv").read_text().splitlines()))["method"] == "'=a_b&c"
    )
    assert r"| =a\_b\&c | one | 0.000 | 1.000 |" in (tmp_path / "t.md").read_text()
    assert r"\$\textasciicircum{}\$ 50\% & two & 1.000" in (tmp_path / "t.tex").read_text()
    page = (tmp_path / "r.html").read_text()
    assert "=a_b&amp;c" in page and page.count("image/svg") == 4 and page.count("image/jpeg") == 12
    assert "http" not in page.replace("http-equiv", "").split("base64")[0]


def test_graded_masks_score_as_in_pysodmetrics(tmp_path):
    pytest.importorskip("py_sod_metrics")
    pairs, left = [], np.arange(80) < 40
    for index, grades in enumerate([(255, 85), (198, 142), (113, 28), (128, 42), (85, 85)]):
        mask = disc_scene(index)[3]
        pairs.append((MASK * np.uint8(200), (np.where(left, *grades) * mask).astype(np.uint8)))
        save(tmp_path / f"maps/{index}.png", pairs[-1][0])
        save(tmp_path / f"gt/{index}.png", pairs[-1][1])
    scores = popout.evaluate("maps", "gt")
    assert scores["count"] == 5
    for name, wanted in peer_scores(pairs).items():
        assert scores[name] == pytest.approx(wanted, abs=1e-4), name


@pytest.mark.parametrize("covers_void", [False, True])
def test_void_neither_earns_nor_costs(tmp_path, covers_void):
    wider = cv2.dilate(MASK.view(np.uint8), np.ones((5, 5), np.uint8)) > 0
    save(tmp_path / "masks/a.png", np.where(MASK, 3, wider * 255).astype(np.uint8))
    save(tmp_path / "maps/a.png", wider if covers_void else MASK)
    scores = popout.evaluate("maps", "masks")
    assert (scores["iou"], scores["mae"]) == (1, 0)


def test_a_tiny_object_is_not_a_stroke(tmp_path):
    save(tmp_path / "mask/a.png", cv2.circle(np.zeros((600, 800), np.uint8), (99, 99), 6, 255, -1))
    assert popout.evaluate("mask", "mask")["iou"] == 1


def test_a_set_without_predictions_is_named(tmp_path):
    for name in ("one", "two"):
        make_dataset(tmp_path / "sets" / name, 1)
    save(tmp_path / "maps/one/s0.png", MASK)
    result = popout.evaluate("maps", "sets")
    (failure,) = result.failures
    assert [row.dataset for row in result.rows] == ["one"]
    assert "two: is not scored for maps" in failure


def save_output(folder, *names):
    for name in names:
        save(folder / name, MASK)
    (folder / ".popout-output").touch()


@pytest.mark.parametrize("photo", ["d/rgb/a.png", "d/a.png"])
def test_labels_are_the_truth_only_if_named_outright(tmp_path, photo):
    save(tmp_path / photo, disc_scene()[0])
    save_output(tmp_path / "d/mask", "a.png", "cam/b.png", "objects/a.png")
    save_output(tmp_path / "m", "a.png", "cam/b.png")
    save_output(tmp_path / "m/mask", "a.png")
    with pytest.raises(popout.PopoutError, match="mask: was written by popout"):
        popout.evaluate("m", "d")
    scores = popout.evaluate("m", "d/mask")
    assert (scores["iou"], scores["count"], scores.failures) == (1, 2, [])


@pytest.mark.parametrize(
    ("photo", "mask", "prediction"),
    [
        ("rgb/{}/a.png", "mask/{}/a.png", "{}/a.png"),
        ("{}/rgb/a.png", "{}/mask/a.png", "{}/rgb/a.png"),
        ("day/{}/rgb/a.png", "day/{}/mask/a.png", "day/{}/rgb/a.png"),
        ("rgb/box/{}.png", "mask/box/{}.png", "box/{}.png"),
        ("color_{}.png", "segmask_{}.png", "color_{}.png"),
    ],
)
def test_maps_pair_with_masks_wherever_predict_found_the_photos(tmp_path, photo, mask, prediction):
    for seed in (1, 2):
        pixels, _, _, truth = disc_scene(seed)
        save(tmp_path / "d" / photo.format(seed), pixels)
        save(tmp_path / "d" / mask.format(seed), truth)
        save(tmp_path / "maps" / prediction.format(seed), truth)
    result = popout.evaluate("maps", "d")
    assert sum(row.count for row in result.rows) == 2 and result.failures == []
    assert all(row.values["iou"] == 1 for row in result.rows)
