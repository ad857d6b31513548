"""The model card's scores: a detector on data sets with masks, under changes to depth and steps."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import popout
from popout.data.dataset import open_dataset
from popout.data.depth import read_stored
from popout.data.images import write_png
from popout.evaluation.metrics import score_map


def as_it_is(data):
    for sample in data.samples:
        scene = sample.read(data.depth_options)
        yield scene.photo, scene.depth and scene.depth.metres, sample.read_mask(scene.size)


def without_depth(cases):
    return ((photo, None, mask) for photo, _, mask in cases)


def inverted(data, folder):
    """A copy whose 8-bit depth has the other polarity, which popout must find out by itself."""
    for sample in data.samples:
        values = read_stored(sample.depths[0], data.depth_options).values
        scene = sample.read(data.depth_options)
        planes = {
            "rgb": scene.photo,
            "depth": (255 - np.nan_to_num(values)).astype(np.uint8),
            "mask": sample.read_mask(scene.size) * np.uint8(255),
        }
        for name, pixels in planes.items():
            write_png(folder / name / f"{sample.stem}.png", pixels)
    return open_dataset(folder, ["depth", "mask"])


def twins(cases):
    """Each photo beside its mirror image. One object is at 1.2 m and its twin at 3 m."""
    for index, (photo, _, mask) in enumerate(cases):
        left = np.hstack([mask, np.zeros_like(mask)])
        near, far = (left, left[:, ::-1]) if index % 2 else (left[:, ::-1], left)
        wall = np.linspace(5, 3.5, len(mask))[:, None]
        yield np.hstack([photo, photo[:, ::-1]]), np.select([near, far], [1.2, 3.0], wall), near


def show(title, detector, cases):
    rows = [score_map(detector(photo, depth).saliency, mask) for photo, depth, mask in cases]
    s, mae, iou = np.mean([(row.s, row.mae, row.iou) for row in rows], axis=0)
    print(f"{title}: S {s:.3f}, MAE {mae:.3f}, IoU {iou:.3f}", flush=True)


def score(path, model, steps):
    data, detector = open_dataset(path, ["depth", "mask"]), popout.Detector.from_pretrained(model)
    show(path.name, detector, as_it_is(data))
    if depths := data.samples[0].depths:
        show("  without depth", detector, without_depth(as_it_is(data)))
        if np.nanmax(read_stored(depths[0], data.depth_options).values) <= 255:
            with TemporaryDirectory() as folder:
                show("  with inverted depth", detector, as_it_is(inverted(data, Path(folder))))
    else:
        show("  twins", detector, twins(as_it_is(data)))
        show("  twins without depth", detector, without_depth(twins(as_it_is(data))))
    for count in steps:
        show(
            f"  {count} steps", popout.Detector.from_pretrained(model, steps=count), as_it_is(data)
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument("--model", help="a run folder; by default the shipped model")
    parser.add_argument("--steps", nargs="*", type=int, default=[2, 4, 10])
    options = parser.parse_args()
    for each in options.data:
        score(each, options.model, options.steps)
