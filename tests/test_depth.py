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
from popout.data.notices import warn_once

_, MILLIMETRES, SCRIBBLE, MASK = disc_scene()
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


def test_a_depth_knows_what_was_measured_and_what_is_assumed():
    assert (read(METRES).is_metric, read(METRES).is_camera_given) == (True, False)
    relative = read(BRIGHT, intrinsics=(80, 80, 40, 30))
    assert (relative.is_metric, relative.is_camera_given) == (False, True)


@given(st.floats(0.3, 3000), st.sampled_from([np.float16, np.float32, np.float64]))
def test_float_disparity_is_not_metres(focal_times_baseline, kind):
    depth = read((focal_times_baseline / METRES).astype(kind))
    assert not depth.is_metric
    assert np.allclose(depth.nearness(), read(METRES).nearness(), atol=0.01)


def test_floats_stay_metres_if_they_are_whole_millimetres_or_the_user_says_so():
    upside_down = (5500 - MILLIMETRES) / np.float32(1000)
    assert np.allclose(read(upside_down).metres, upside_down)
    assert np.allclose(read(9 / METRES, near="dark").metres, 9 / METRES)


def test_a_name_tells_disparity(tmp_path):
    kitti = np.rint(256 * 60 / METRES).astype(np.uint16)
    depth = read(save(tmp_path / "disparity/a.png", kitti))
    assert np.allclose(depth.nearness(), read(METRES).nearness(), atol=0.01)


def test_disparity_is_decided_for_the_whole_set(tmp_path):
    root = make_dataset(tmp_path, 3, ["rgb"])
    misleading = np.where(MASK, 2.1, 9 / METRES[::-1])
    for index, values in enumerate([9 / METRES, 9 / METRES, misleading]):
        np.save(root / f"rgb/s{index}.npy", values)
    (root / "rgb/s3.npy").write_bytes((root / "rgb/s0.npy").read_bytes())
    save(root / "rgb/s3.png", disc_scene()[0])
    data = open_dataset(root, ["depth"])
    assert "read as disparity" in data.notes[0]
    assert data.samples[2].read(data.depth_options).depth.nearness()[MASK].max() == 0


def test_python_says_once_what_the_command_line_says(tmp_path, caplog):
    warn_once.cache_clear()
    for _ in range(3):
        read(9 / METRES)
    (said,) = caplog.messages
    assert "read as disparity" in said and 'depth_near="dark"' in said
    data = open_dataset(make_dataset(tmp_path), ["depth"])
    data.samples[0].read(data.depth_options)
    assert len(caplog.messages) == 1  # a data set has its notes instead


@pytest.mark.parametrize("kind", [np.uint16, np.int32])
@pytest.mark.parametrize("saturated", [(65535, 65535), (65535, 65534), (65535, 64500)])
def test_saturated_pixels_are_holes_in_millimetres(kind, saturated):
    values, wanted = MILLIMETRES.astype(kind), METRES.copy()
    values[9, 9:11], wanted[9, 9:11] = saturated, np.nan
    assert np.allclose(read(values).metres, wanted, equal_nan=True)


@given(st.integers(4000, 20_000))
def test_sun_rgbd_gives_metres(farthest):
    wall = np.linspace(farthest, 2503, 60)[:, None] + np.arange(80)
    millimetres = np.where(MASK, 1500, wall).astype(np.uint16)
    stored = millimetres << 3 | millimetres >> 13
    wanted = np.where(stored == 65535, np.nan, millimetres / 1000)
    assert np.allclose(read(stored).metres, wanted, equal_nan=True)
    assert np.allclose(read(stored, scale=1 / 8000).metres, wanted, equal_nan=True)


@given(st.integers(0, 10**6), st.sampled_from([1, 2, 5, 10, 16, 200]))
def test_far_millimetres_are_not_taken_for_sun_rgbd(seed, step):
    values = np.random.default_rng(seed).integers(2000, 30_000, MASK.shape) // step * step
    assert np.allclose(read(values.astype(np.uint16)).metres, values / 1000)


@pytest.mark.parametrize("values", [SCRIBBLE, SCRIBBLE.astype(float), MASK, MASK + np.uint16(1)])
def test_a_scribble_or_mask_is_not_depth(values):
    with pytest.raises(PopoutError, match="only values from 0 to 2"):
        read(values)


def test_a_map_of_points_is_not_depth():
    with pytest.raises(PopoutError, match="not depth values"):
        read(np.dstack([METRES / 9, METRES / 5, METRES]))
