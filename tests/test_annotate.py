import mimetypes
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from fastapi.testclient import TestClient
from helpers import COMMAND, disc_scene, iou, make_dataset, pixels_of, save
from playwright.sync_api import expect, sync_playwright

import popout
from popout.annotation.server import create_app
from popout.annotation.workspace import Workspace
from popout.data.dataset import open_dataset

PHOTO, _, SCRIBBLE, MASK = disc_scene()
CHROMIUM = os.environ.get("POPOUT_CHROMIUM") or shutil.which("chromium")
SIZE = 240, 320


def serve(root, model=None):
    workspace = Workspace(
        open_dataset(root, ["depth", "scribble"]), popout.Labeler(), popout.Detector(model)
    )
    client = TestClient(create_app(workspace, 8765), base_url="http://127.0.0.1:8765")
    return client, f"/api/images/{client.get('/api/images').json()['images'][0]['key']}"


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "example.test:8765"},
        {"origin": "http://127.0.0.1:9"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
    ],
)
def test_only_its_own_host_and_origin_are_answered(data, headers):
    client, image = serve(data)
    assert client.get(f"{image}/photo").status_code == 200
    assert client.get(f"{image}/photo", headers=headers).status_code == 403
    assert client.post(image, json=[[0, 9, 1, -1]], headers=headers).status_code == 403
    assert np.array_equal(pixels_of(data / "scribble/s0.png"), SCRIBBLE)


def test_only_the_data_set_is_served_and_bad_edits_change_nothing(data):
    client, image = serve(data)
    for path in (
        "/api/images/..%2Fmask%2Fs0.png/photo",
        "/%2e%2e/server.py",
        "/api/images/s0/photo",
    ):
        assert client.get(path).status_code == 404
    for runs in ([[0, 5, 1, -1], [4799, 2, 1, -1]], [[0, 1, 3, -1]], [[-1, 1, 1, -1]], [[1]]):
        assert client.post(image, json=runs).status_code in (409, 422)
    assert np.array_equal(pixels_of(data / "scribble/s0.png"), SCRIBBLE)


def test_scripts_are_served_as_scripts_whatever_the_system_says(data, monkeypatch):
    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")
    client, _ = serve(data)
    types = [client.get(path).headers["content-type"] for path in ("/", "/app.js", "/style.css")]
    assert [kind.split(";")[0] for kind in types] == ["text/html", "text/javascript", "text/css"]


@pytest.mark.parametrize("photos", ["rgb/{}", "{}", "{}/rgb"])
def test_photos_of_one_name_in_two_subfolders_keep_their_own_strokes(tmp_path, fake_sam, photos):
    root, drawn = tmp_path / "data", {"cam1": 0, "cam2": 80}
    for camera in drawn:
        save(root / photos.format(camera) / "0001.png", PHOTO)
    if "rgb" in photos:
        save(root / photos.format("cam2").replace("rgb", "scribble") / "0001.png", SCRIBBLE * 0)
    client, _ = serve(root)
    images = client.get("/api/images").json()["images"]
    for image, first in zip(images, drawn.values(), strict=True):
        assert client.post(f"/api/images/{image['key']}", json=[[first, 5, 1, -1]]).is_success
    client, _ = serve(root)
    for image, first in zip(images, drawn.values(), strict=True):
        assert client.get(f"/api/images/{image['key']}").json()["runs"] == [[first, 5, 1]]
    assert len(list(root.glob("scribble/originals/cam2/**/0001.png"))) == ("rgb" in photos)
    outcome = popout.label(root, "labels")
    assert (outcome.done, outcome.failures) == (2, [])


def test_two_editors_add_to_each_other_and_undo_only_their_own(tmp_path):
    make_dataset(tmp_path, 1, ["rgb"])
    (first, image), (second, _) = serve(tmp_path), serve(tmp_path)
    revision = first.post(image, json=[[0, 4, 1, -1]]).json()["revision"]
    second.post(image, json=[[2, 4, 2, -1]])
    assert first.post(image, json=[[0, 4, 0, 1]]).json()["before"] != revision
    assert pixels_of(tmp_path / "scribble/s0.png")[0, :7].tolist() == [0, 0, 2, 2, 2, 2, 0]
    assert first.get(image).json()["runs"] == [[2, 4, 2]]


def test_an_existing_scribble_is_edited_and_its_original_kept(tmp_path):
    make_dataset(tmp_path, 1, ["rgb"])
    colours = np.array([(0, 0, 0), (0, 255, 0), (0, 0, 255)], np.uint8)[SCRIBBLE]
    original = save(tmp_path / "scribbles/s0-anno.bmp", colours).read_bytes()
    client, image = serve(tmp_path)
    client.post(image, json=[[0, 1, 1, -1]])
    data = open_dataset(tmp_path, ["scribble"])
    got = data.samples[0].read(data.depth_options, scribble=True).scribble
    assert data.problems == [] and np.argwhere(got != SCRIBBLE).tolist() == [[0, 0]]
    assert (tmp_path / "scribbles/originals/s0-anno.bmp").read_bytes() == original


def test_a_large_photo_keeps_the_detail_that_an_edit_does_not_touch(tmp_path):
    save(tmp_path / "rgb/a.png", np.zeros((40, 4096, 3), np.uint8))
    scribble = np.zeros((40, 4096), np.uint8)
    scribble[31, 7] = 1
    save(tmp_path / "scribble/a.png", scribble)
    client, image = serve(tmp_path)
    client.post(image, json=[[1, 2, 2, -1]])
    scribble[:2, 2:6] = 2
    assert np.array_equal(pixels_of(tmp_path / "scribble/a.png"), scribble)


def test_ranking_covers_scribbled_and_unscribbled_images(data, small_run, fake_sam):
    (data / "scribble/s0.png").unlink()
    client, image = serve(data, small_run)
    while client.post("/api/rank").json()["left"]:
        pass
    assert all(0 < entry["confidence"] <= 1 for entry in client.get("/api/images").json()["images"])
    assert client.get(f"{image}/mask").json()["isGuess"]


class Server:
    def __init__(self, root):
        self.root, self.port = root, 0

    def start(self):
        command = [*COMMAND, "annotate", self.root, "--port", str(self.port)]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        self.address, self.port = next(
            m for line in self.process.stderr if (m := re.search(r"http://\S+:(\d+)", line))
        ).group(0, 1)

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def server(tmp_path):
    root = make_dataset(tmp_path / "data", 2, ["rgb", "depth"], SIZE)
    for folder in ("rgb", "depth"):
        (root / folder / "s1.png").rename(root / folder / "t &amp; 'x'.png")
    running = Server(root)
    running.start()
    yield running
    running.kill()


def on_screen(page, x, y):
    box = page.locator("#strokes").bounding_box()
    return box["x"] + (x + 0.5) * box["width"] / SIZE[1], box["y"] + (y + 0.5) * box[
        "height"
    ] / SIZE[0]


def draw(page, start, end, saved="Saved"):
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=4)
    page.mouse.up()
    expect(page.locator("#saved")).to_have_text(saved)


def layer(page, name):
    """Where the strokes or the mask show, read from the page itself."""
    script = """async (name) => {
        const source = document.getElementById(name);
        await source.decode?.();
        const context = new OffscreenCanvas(320, 240).getContext("2d");
        context.drawImage(source, 0, 0, 320, 240);
        return context.getImageData(0, 0, 320, 240).data.filter((_, i) => i % 4 === 3).join();
    }"""
    return np.array(page.evaluate(script, name).split(","), int).reshape(SIZE) > 0


@pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="no Chromium")
def test_a_whole_visit_in_the_browser(server, tmp_path):
    disc, path = disc_scene(0, SIZE)[3], server.root / "scribble/s0.png"
    y, x = np.argwhere(disc).mean(axis=0).astype(int).tolist()
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page, errors, requests = browser.new_page(has_touch=True), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(server.address)
        expect(page.locator("#verdict")).to_contain_text("guess")

        draw(page, (x - 20, y), (x + 20, y))
        expect(page.locator("#verdict")).to_contain_text("confidence")
        assert iou(layer(page, "mask"), disc) > 0.9
        first = pixels_of(path)
        assert (first[y, x - 20 : x + 20] == 1).all() and not first[~disc].any()

        page.keyboard.press("2")
        draw(page, (20, 20), (300, 20))
        second = pixels_of(path)
        for key, wanted in (("Control+z", first), ("Control+Shift+Z", second)):
            page.keyboard.press(key)
            expect(page.locator("#saved")).to_have_text("Saved")
            assert np.array_equal(pixels_of(path), wanted) and (second[20, 20:300] == 2).all()

        before = page.locator("#strokes").bounding_box()["width"]
        page.mouse.move(*on_screen(page, 60, 60))
        page.mouse.wheel(0, -600)
        expect(page.locator("#sheet")).not_to_have_attribute(
            "style", re.compile(f"scale.{before / 320:.2f}")
        )
        page.keyboard.down(" ")
        draw(page, (60, 60), (70, 65))
        page.keyboard.up(" ")
        assert page.locator("#strokes").bounding_box()["width"] > 2 * before
        page.touchscreen.tap(*on_screen(page, 50, 70))
        expect(page.locator("#saved")).to_have_text("Saved")
        assert np.abs(np.argwhere(pixels_of(path) != second).mean(axis=0) - (70, 50)).max() < 0.6

        page.keyboard.press("f")
        page.keyboard.press("e")
        server.kill()
        draw(page, (150, 20), (170, 20), saved="Not saved, retrying")
        server.start()
        expect(page.locator("#saved")).to_have_text("Saved")
        assert not pixels_of(path)[20, 150:170].any()

        page.reload()
        expect(page.locator("#verdict")).to_contain_text("confidence")
        assert np.array_equal(layer(page, "strokes"), pixels_of(path) > 0)
        page.keyboard.press("d")
        expect(page.locator("#photo")).to_have_attribute("src", re.compile("depth$"))
        page.keyboard.press("ArrowRight")
        expect(page.locator("#name")).to_have_text("t &amp; 'x'")
        expect(page.locator("#progress")).to_have_text("1 of 2 scribbled")
        assert errors == [] and all(url.startswith((server.address, "data:")) for url in requests)
    assert popout.label(server.root, tmp_path / "labels").done == 1
    assert iou(pixels_of(tmp_path / "labels/s0.png") > 0, disc) > 0.9
