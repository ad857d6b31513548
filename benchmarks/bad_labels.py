"""What one wrong label among ten costs a fine-tuned model.

Give a scribbled data set to train on, and one with masks to score on.
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import popout
from popout.data.dataset import open_dataset
from popout.data.images import write_png
from popout.data.masks import read_map

PHOTOS = 10


def flooded(label):
    label = label.copy()
    label[len(label) // 8 :, : label.shape[1] * 2 // 3] = 255
    return label


def misplaced(label):
    return np.roll(label, np.floor_divide(label.shape, 8), (0, 1))


def main(source, test, folder, faults):
    samples, data = open_dataset(source, ["depth", "scribble"]).samples[:PHOTOS], folder / "data"
    for sample in samples:
        roles = {"rgb": sample.photos, "depth": sample.depths, "scribble": sample.scribbles}
        for role, files in roles.items():
            (data / role).mkdir(parents=True, exist_ok=True)
            for file in files:
                shutil.copyfile(file, data / role / file.name)
    popout.label(data, labels := folder / "labels")
    first = labels / f"{samples[0].stem}.png"
    clean = read_map(first)
    for name in faults:
        spoil = {"clean": np.asarray, "flooded": flooded, "misplaced": misplaced}[name]
        write_png(first, spoil(clean))
        popout.train(data, folder / name, from_model="shipped", labels=labels)
        popout.predict(test, folder / f"{name}-maps", model=folder / name)
        print(
            f"{name}: IoU {popout.evaluate(folder / f'{name}-maps', test)['iou']:.3f}", flush=True
        )


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        chosen = sys.argv[3:] or ["clean", "flooded", "misplaced"]
        main(sys.argv[1], sys.argv[2], Path(temporary), chosen)
