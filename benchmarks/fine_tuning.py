"""Teaches the shipped detector a new target from 50 scribbled photos, and times that.

The target is a coin pasted beside each photo's main object, which is scribbled as background.
Give a scribbled data set of at least 80 photos; the last 30 are never trained on.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from measure import popout_command
from skimage.data import coins

import popout
from popout.data.dataset import open_dataset
from popout.data.images import resize, write_png
from popout.data.scribbles import BACKGROUND, OBJECT, encode_scribble
from popout.runtime.files import write_bytes

COINS = (44, 54, 21), (155, 50, 21), (215, 51, 21), (335, 44, 27), (270, 118, 22), (347, 186, 29)


def with_coin(scene, rng):
    """The photo, scribble and mask, with a coin where there was no stroke."""
    radius = int(min(scene.size) * rng.uniform(0.08, 0.14))
    room = cv2.distanceTransform(np.pad(scene.scribble == 0, 1).view("u1"), cv2.DIST_L2, 3)
    radius = min(radius, int(room.max()) - 4)
    top, left = rng.choice(np.argwhere(room[1:-1, 1:-1] > radius + 3)) - radius
    x, y, reach = COINS[rng.integers(len(COINS))]
    coin = resize(coins()[y - reach : y + reach, x - reach : x + reach], (2 * radius + 1,) * 2)
    disc = cv2.circle(np.zeros_like(coin), (radius, radius), radius, 1, -1) > 0
    place = np.s_[top : top + len(coin), left : left + len(coin)]
    photo, mask = scene.photo.copy(), np.zeros(scene.size, np.uint8)
    photo[place][disc], mask[place][disc] = coin[disc, None], 255
    scribble = (scene.scribble > 0) * np.uint8(BACKGROUND)
    scribble[place][radius - 1 : radius + 2, radius // 2 : -radius // 2] = OBJECT
    return photo, scribble, mask


def main(source, folder):
    data, rng = open_dataset(source, ["scribble"]), np.random.default_rng(0)
    for index, sample in enumerate(data.samples[:80]):
        photo, scribble, mask = with_coin(sample.read(data.depth_options, scribble=True), rng)
        root = folder / ("train" if index < 50 else "test")
        write_png(root / f"rgb/{index}.png", photo)
        write_png(root / f"mask/{index}.png", mask)
        write_bytes(root / f"scribble/{index}.png", encode_scribble(scribble))
    run = folder / "run"
    took, memory = popout_command("train", folder / "train", "-o", run, "--from", "shipped")
    print(f"Labelling and training: {took:.0f} s, {memory:.0f} MB")
    for title, model in (("before", None), ("after", run)):
        popout.predict(folder / "test", folder / title, model=model)
        print(f"IoU {title}: {popout.evaluate(folder / title, folder / 'test')['iou']:.3f}")


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(sys.argv[1], Path(temporary))
