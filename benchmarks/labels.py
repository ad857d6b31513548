"""The default recipe on scribbled data sets with masks: its IoU, and what more strokes cost."""

import sys
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from measure import once

import popout
from popout.data.dataset import open_dataset
from popout.data.scribbles import OBJECT
from popout.evaluation.metrics import score_map

MANY = 15


def with_strokes(scene, count):
    """The scene with its first `count` object strokes; None if it has fewer."""
    found, owner = cv2.connectedComponents((scene.scribble == OBJECT).view(np.uint8))
    return replace(scene, scribble=scene.scribble * (owner <= count)) if found > count else None


def main(path, labeler):
    data, overlaps, crowded = open_dataset(path, ["depth", "scribble", "mask"]), [], []
    for sample in data.samples:
        scene = sample.read(data.depth_options, scribble=True)
        mask = labeler.label_scene(scene).mask * np.uint8(255)
        overlaps.append(score_map(mask, sample.read_mask(scene.size)).iou)
        if with_strokes(scene, MANY):
            crowded.append(scene)
    print(f"{path}: mean IoU {np.mean(overlaps):.3f}, worst {min(overlaps):.3f}", flush=True)
    times = []
    for scene in crowded:
        for change, count in enumerate((1, MANY), 1):
            # One changed grey level keeps the labeller from remembering the photo.
            fresh = replace(with_strokes(scene, count), rgb=scene.rgb ^ np.uint8(change))
            times.append(once(partial(labeler.label_scene, fresh))[0])
    if times:
        one, many = np.reshape(times, (-1, 2)).mean(axis=0)
        print(
            f"  on {len(crowded)} scenes, one stroke takes {one:.2f} s and {MANY} take "
            f"{many:.2f} s: ratio {many / one:.2f}"
        )


if __name__ == "__main__":
    shared = popout.Labeler()
    for each in sys.argv[1:]:
        main(each, shared)
