"""What someone waits for in `annotate`, through its HTTP interface."""

import os
from functools import partial

from fastapi.testclient import TestClient
from measure import once, write_dataset

import popout
from popout.annotation.server import create_app
from popout.annotation.workspace import Workspace
from popout.data.dataset import open_dataset


def _open(root):
    workspace = Workspace(
        open_dataset(root, ["depth", "scribble"]), popout.Labeler(), popout.Detector()
    )
    client = TestClient(create_app(workspace, 8765), base_url="http://127.0.0.1:8765")
    image = f"/api/images/{client.get('/api/images').json()['images'][0]['key']}"
    client.get(f"{image}/photo")
    return client, image, client.get(image).json()


def _stroke(client, image, state, index):
    first = state["width"] * (state["height"] * (8 + index) // 20) + state["width"] * 2 // 5
    client.post(image, json=[[first, state["width"] // 8, 1, -1]]).raise_for_status()
    client.get(f"{image}/mask").raise_for_status()


def annotate(folder, data):
    for size in ((480, 640), (3000, 4000)):
        client, image, state = _open(write_dataset(folder / str(size[0]), size, 1))
        client.get(f"{image}/mask")
        waits = [once(partial(_stroke, client, image, state, index))[0] for index in range(5)]
        print(
            f"From a stroke to its mask, {size[1]}x{size[0]} with depth: at most {max(waits):.2f} s"
        )
    root = folder / "480"
    for name in ("rgb/{}.jpg", "depth/{}.png", "scribble/{}.png"):
        for index in range(1, 10_000):
            os.link(root / name.format(0), root / name.format(index))
    print(f"Opening 10,000 images: {once(partial(_open, root))[0]:.2f} s")
