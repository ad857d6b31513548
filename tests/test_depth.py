import cv2
import numpy as np
import pytest
import tifffile
from helpers import disc_scene, make_dataset, save
from hypothesis import given
from hypothesis import strategies as st

from popout import PopoutError
from popout.data.dataset import open_dataset
from popout.data.depth import DepthOptions, read_depth

_, MILLIMETRES, _, MASK = disc_scene()
METRES = (MILLIMETRES / 1000).astype(np.float32)
BRIGHT = np.rint(np.interp(1 / METRES, (1 / 4, 1 / 1.5), (0, 255))).astype(np.uint8)


def read(source, **options):
    return read_depth(source, MASK.shape, 1024, DepthOptions(**options))


def write(path, values):
    if path.suffix == ".npy":
        np.save(path, values)
    elif path.suffix == ".tif":
        tifffile.imwrite(path, values, photometric="rgb" if values.ndim == 3 else None)
    else:
        cv2.imwrite(str(path), values)
    return path


@pytest.mark.parametrize(
    ("name", "values", "scale"),
    [
        ("a.png", MILLIMETRES, None),
        ("a.png", np.dstack([MILLIMETRES] * 3), None),
        ("a.png", MILLIMETRES * 5, 0.0002),
        ("a.tif", MILLIMETRES, None),
        ("a.tif", METRES, None),
        ("a.tif", METRES.astype(float), None),
        ("a.tif", np.dstack([METRES] * 3), None),
        ("a.npy", METRES[..., None], None),
        ("a.npy", MILLIMETRES.astype(np.float32), None),
        ("a.npy", MILLIMETRES.astype(np.int64), None),
    ],
)
def test_metric_files_give_the_same_metres(tmp_path, name, values, scale):
    assert np.allclose(read(write(tmp_path / name, values), scale=scale).metres, METRES)


@pytest.mark.parametrize("hole", [0, np.nan, np.inf, -np.inf])
def test_holes(hole):
    values = METRES.copy()
    values[5:9, 5:9] = hole
    assert np.array_equal(np.isnan(read(values).nearness()), values != METRES)


def test_in_8_bits_zero_is_a_hole_only_where_nothing_fades_into_it():
    assert not np.isnan(read(BRIGHT).metres).any()
    holed = BRIGHT // 2 + 100
    holed[40:50, 2:12] = 0
    assert np.array_equal(np.isnan(read(holed).metres), holed == 0)


@pytest.mark.parametrize(
    "values",
    [
        255 - BRIGHT,
        np.dstack([BRIGHT] * 3),
        BRIGHT * np.uint16(257),
        BRIGHT.astype(np.uint16),
        BRIGHT / 255,
    ],
)
def test_relative_maps_give_the_same_metres(values):
    metres = read(values).metres
    assert np.allclose(metres, read(BRIGHT, near="bright").metres, atol=1e-4)
    assert (metres[MASK].mean(), metres.max()) == pytest.approx((1.2, 6))


@pytest.mark.parametrize("value", [0, 7, 1500, np.nan])
def test_a_constant_map_is_no_depth(value):
    assert read(np.full(MASK.shape, value)) is None


def test_16_bits_stretched_to_their_whole_range_are_relative():
    ramp = np.linspace(0, 65535, 4800).astype(np.uint16).reshape(60, 80)
    assert read(ramp).metres[[0, -1], [0, -1]] == pytest.approx([6, 1.2])


def test_a_smaller_map_is_enlarged_without_new_values():
    metres = read(METRES[::2, ::2]).metres
    assert metres.shape == MASK.shape and np.isin(metres, METRES).all()


@given(st.floats(0.01, 100))
def test_nearness_does_not_depend_on_units(scale):
    assert np.allclose(
        read(MILLIMETRES, scale=scale).nearness(), read(METRES).nearness(), atol=1e-4
    )


def test_intrinsics_are_optional_and_follow_the_working_size():
    assert read(METRES).camera == pytest.approx((64.8, 64.8, 39.5, 29.5))
    halved = read_depth(METRES, MASK.shape, 40, DepthOptions(intrinsics=(100, 90, 39.5, 9.5)))
    assert halved.camera == pytest.approx((50, 45, 19.5, 4.5))


def test_what_cannot_be_depth_is_named(tmp_path):
    with pytest.raises(PopoutError, match=r"jet.png.*colour-mapped"):
        read(save(tmp_path / "jet.png", cv2.applyColorMap(BRIGHT, cv2.COLORMAP_JET)))
    with pytest.raises(PopoutError, match=r"square.png.*aspect ratio"):
        read(save(tmp_path / "square.png", BRIGHT[:, :60]))
    np.save(tmp_path / "pickled.npy", np.array([{}]))
    with pytest.raises(PopoutError, match=r"pickled.npy.*unreadable"):
        read(tmp_path / "pickled.npy")


def test_polarity_is_decided_for_the_whole_set_and_can_be_overridden(tmp_path):
    root = make_dataset(tmp_path, 4, ["rgb"])
    for index, values in enumerate([255 - BRIGHT, 255 - BRIGHT, BRIGHT]):
        save(root / f"depth/s{index}.png", values)
    data = open_dataset(root, ["depth"])
    assert "1 of 4 images have no depth map" in data.notes[0]
    assert "near is dark (2 of 3" in data.notes[1]
    assert data.samples[2].read(data.depth_options).depth.nearness()[MASK].max() == 0
    data = open_dataset(root, ["depth"], DepthOptions("bright"))
    assert data.samples[2].read(data.depth_options).depth.nearness()[MASK].min() == 1
