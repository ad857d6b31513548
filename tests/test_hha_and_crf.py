import cv2
import numpy as np
import pytest
from helpers import RESEARCH_DATA, needs_research_data, pixels_of
from peers import peer_crf
from skimage import data

from popout.ops.crf import Kernel, dense_crf
from popout.ops.hha import hha


@needs_research_data
def test_hha_is_within_two_levels_of_the_matlab_reference():
    filled, raw, wanted = (
        pixels_of(RESEARCH_DATA / f"reference/hha/{name}.png")
        for name in ("depth", "raw-depth", "hha")
    )
    metres = (filled / 10_000).astype(np.float32)
    got = hha(metres, (518.8579, 519.4696, 324.5824, 252.7362))
    close = (np.abs(got.astype(int) - wanted) <= 2).all(axis=2)
    assert close[raw > 0].mean() >= 0.96


@pytest.mark.parametrize("pitch", [0, 20])
def test_hha_of_a_room_follows_from_its_geometry(pitch):
    """A wall 4 m away and a floor 1.2 m down, seen by a camera that is tilted downwards."""
    v, tilt = (np.arange(240)[:, None] - 120) / 200 + np.zeros(320), np.radians(pitch)
    down, ahead = v * np.cos(tilt) + np.sin(tilt), np.cos(tilt) - v * np.sin(tilt)
    z = np.minimum(4 / ahead, 1.2 / np.maximum(down, 1e-6))
    metres = z.astype(np.float32)
    metres[100:104, 50:54] = np.nan
    got = hha(metres, (200, 200, 160, 120)).astype(int)
    for row, angle in ((60, 90), (230, 0)):
        wanted = 310 / z[row, 0], 120 - 100 * z[row, 0] * down[row, 0], angle + 38
        assert np.abs(got[row, 10:-10] - wanted).max() <= 2
    assert np.abs(got[102, 52] - got[102, 60]).max() <= 3


@pytest.mark.parametrize("turns", [0, 1])
def test_crf_agrees_with_pydensecrf(turns):
    pytest.importorskip("pydensecrf")
    photo = np.ascontiguousarray(np.rot90(data.chelsea(), turns))
    second = cv2.GaussianBlur(photo[..., ::-1], (0, 0), 3)
    noise = np.random.default_rng(0).normal(0, 25, photo.shape[:2])
    mask = np.roll(second[..., 2], 6, axis=1) + noise > 150
    logits = np.where(mask, 1, -1) * np.log(0.7 / 0.3)
    kernels = [Kernel(3, 3), Kernel(5, 30, photo, 5), Kernel(3, 15, second, 5)]
    got = dense_crf(logits, kernels, 10) > 0.5
    assert (got != mask).mean() > 0.05
    assert (got == (peer_crf(logits, kernels, 10) > 0.5)).mean() >= 0.995


def test_crf_connects_pixels_far_apart():
    image = np.zeros((20, 120, 3), np.uint8)
    image[:, :30] = image[:, 90:] = 200
    logits = np.full((20, 120), -0.05)
    logits[:, :30] = 3
    got = dense_crf(logits, [Kernel(5, 80, image, 5)], 5) > 0.5
    assert np.array_equal(got, image[..., 0] > 0)
