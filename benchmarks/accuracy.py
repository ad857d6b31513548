"""The model card's scores: a detector on data sets with masks, and with one of its senses spoilt.

The spoiling is written here, apart from training's, so that a model cannot pass by knowing it.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

import popout
from popout.data.dataset import open_dataset
from popout.evaluation.metrics import score_map

READ_NOISE = 2.0  # grey levels, as a cheap camera has in the dark


def as_it_is(photo, depth, mask, rng):
    return photo, depth


def without_depth(photo, depth, mask, rng):
    return photo, None


def sensor_noise(photo, depth, mask, rng):
    return rng.normal(8, 6, photo.shape).clip(0, 255).astype(np.uint8), depth


def one_percent_light(photo, depth, mask, rng):
    dimmed = 0.01 * photo + rng.normal(0, READ_NOISE, photo.shape)
    return np.rint(dimmed).clip(0, 255).astype(np.uint8), depth


def painted_out(photo, depth, mask, rng):
    hole = cv2.dilate(mask.view(np.uint8), np.ones((15, 15), np.uint8))
    return cv2.inpaint(photo, hole, 5, cv2.INPAINT_TELEA), depth


def upside_down(photo, depth, mask, rng):
    return photo, depth[::-1]


def near_for_far(photo, depth, mask, rng):
    return photo, np.nanmin(depth) + np.nanmax(depth) - depth


CONDITIONS = {
    "as it is": as_it_is,
    "without depth": without_depth,
    "colour replaced by sensor noise": sensor_noise,
    "1% of the light, with noise": one_percent_light,
    "object painted out of the photo": painted_out,
    "depth upside down": upside_down,
    "near and far swapped": near_for_far,
}


def scores(detector, data, change):
    """Mean S, MAE and IoU."""
    rng, rows = np.random.default_rng(0), []
    for sample in data.samples:
        scene = sample.read(data.depth_options)
        mask = sample.read_mask(scene.size)
        photo, depth = change(scene.photo, scene.depth and scene.depth.metres, mask, rng)
        found = detector(photo, depth, depth_scale=1.0)
        rows.append(score_map(found.saliency, mask))
    return np.mean([(row.s, row.mae, row.iou) for row in rows], axis=0)


def main(plain, spoilt, model):
    detector = popout.Detector.from_pretrained(model)
    print("| Set | Images | Input | S | MAE | IoU |\n|---|---|---|---|---|---|")
    for path in [*spoilt, *plain]:
        data = open_dataset(path, ["depth", "mask"])
        names = ["as it is", "without depth"] if data.samples[0].depths else ["as it is"]
        for name in CONDITIONS if path in spoilt else names:
            figures = " | ".join(f"{x:.3f}" for x in scores(detector, data, CONDITIONS[name]))
            print(f"| `{path.name}` | {len(data.samples):,} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", type=Path, help="scored with and without depth")
    parser.add_argument("--spoil", action="append", default=[], type=Path, help="in every way")
    parser.add_argument("--model", help="a run folder; by default the shipped model")
    options = parser.parse_args()
    main(options.data, options.spoil, options.model)
