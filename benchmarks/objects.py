"""How well a detector's objects match a data set's true ones, which lie in its `objects/`."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import popout
from popout.data.dataset import open_dataset

MATCH = 0.5  # IoU; above a half, each object can match only one other


def f1(detector, root):
    data, matched, found_count, true_count = open_dataset(root, ["depth"]), 0, 0, 0
    for sample in data.samples:
        truth = np.asarray(Image.open(root / "objects" / f"{sample.stem}.png"))
        areas = np.bincount(truth.ravel())
        objects = detector.predict_scene(sample.read(data.depth_options)).objects
        for found in objects:
            shared = np.bincount(truth[found.mask], minlength=len(areas))
            matched += (shared / (areas + found.area - shared))[1:].max(initial=0) > MATCH
        found_count, true_count = found_count + len(objects), true_count + (areas[1:] > 0).sum()
    print(f"{root}: {matched} of {found_count} found objects match, of {true_count} true ones")
    return 2 * matched / (found_count + true_count)


if __name__ == "__main__":
    model = sys.argv[2] if len(sys.argv) > 2 else None
    print(f"F1 {f1(popout.Detector(model), Path(sys.argv[1])):.3f}")
