"""One picture or map in every format that is read gives the same values."""

import io
import struct
import sys
import zipfile

import cv2
import numpy as np
import OpenEXR
import pillow_heif
import pytest
import tifffile
from helpers import disc_scene, run, save
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from popout import PopoutError
from popout.data.arrays import upright
from popout.data.decoding import read_pixels
from popout.data.images import read_photo
from popout.data.scene import read_scene

PHOTO, MILLIMETRES, _, MASK = disc_scene()
METRES = (MILLIMETRES / 1000).astype(np.float32)


def metres_of(source):
    depth = read_scene(PHOTO, source).depth
    assert depth.is_metric
    return depth.metres


def write_exr(path, **channels):
    OpenEXR.File({"compression": OpenEXR.ZIP_COMPRESSION}, channels).write(str(path))
    return path


@pytest.mark.parametrize("name", ["a.HEIC", "heic.jpg", "a.avif", "a.jfif", "a.ppm"])
def test_newer_and_rarer_photos(tmp_path, name):
    if "heic" in name.lower():
        pillow_heif.from_pillow(Image.fromarray(PHOTO)).save(tmp_path / name, quality=95)
    else:
        save(tmp_path / name, PHOTO, quality=95)
    assert np.abs(read_photo(tmp_path / name) - PHOTO.astype(int)).mean() < 5


@pytest.mark.parametrize("suffix", [".heic", ".avif"])
def test_a_phones_photo_is_turned_once(tmp_path, suffix):
    exif, path = Image.Exif(), tmp_path / f"a{suffix}"
    exif[0x0112] = 6
    turned = Image.fromarray(np.rot90(PHOTO))
    if suffix == ".heic":
        pillow_heif.from_pillow(turned).save(path, exif=exif.tobytes(), quality=95)
    else:
        save(path, turned, exif=exif, quality=95)
    assert np.abs(read_photo(path) - PHOTO.astype(int)).mean() < 5


@pytest.mark.parametrize("orientation", range(1, 9))
def test_arrays_are_turned_as_pillow_turns_images(orientation):
    image = Image.fromarray(PHOTO)
    image.getexif()[0x0112] = orientation
    assert np.array_equal(upright(PHOTO, orientation), ImageOps.exif_transpose(image))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
@pytest.mark.parametrize("entry", [(0x011A, 2, 3, b"72\0\0"), (0x0131, 3, 1, b"\7\0\0\0")])
def test_a_mistyped_exif_tag_does_not_keep_a_photo_from_standing_upright(tmp_path, suffix, entry):
    tags = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", *entry)
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    path = save(tmp_path / f"a{suffix}", np.rot90(PHOTO), exif=exif)
    with Image.open(path) as opened:
        for source in (path, opened):
            assert np.abs(read_photo(source) - PHOTO.astype(int)).mean() < 6
        assert opened.size == (60, 80)  # the caller's image is left as it was


def test_exif_that_is_no_exif_is_passed_over(tmp_path):
    assert np.array_equal(read_photo(save(tmp_path / "a.png", PHOTO, exif=b"nonsense!")), PHOTO)


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("name", ["a.png", "a.tif", "grey.png"])
def test_a_sensors_bits_in_a_16_bit_file(tmp_path, bits, name):
    photo = np.dstack([PHOTO[..., 0]] * 3) if name == "grey.png" else PHOTO
    wide = np.rint(photo / 255 * (2**bits - 1)).astype(np.uint16)
    cv2.imwrite(str(tmp_path / name), wide[..., 0] if name == "grey.png" else wide[..., ::-1])
    assert np.array_equal(read_photo(tmp_path / name), photo)


def test_a_dark_16_bit_photo_stays_dark():
    assert np.array_equal(read_photo(PHOTO // 20 * np.uint16(257)), PHOTO // 20)


@given(st.floats(1, 1.2), st.floats(-0.1, 0), st.sampled_from([1, 255]))
def test_floats_that_overshoot_are_clipped(high, low, white):
    floats, wanted = PHOTO / 255, PHOTO.copy()
    floats[0, :2], wanted[0, :2] = [[high], [low]], [[255], [0]]
    assert np.array_equal(read_photo(floats * white), wanted)


def test_floats_of_no_clear_range_are_refused():
    with pytest.raises(PopoutError, match="scale them"):
        read_photo(PHOTO / 50)


@pytest.mark.parametrize(
    "channels",
    [
        {"Y": METRES},
        {"RGB": np.dstack([METRES] * 3)},
        {"R": METRES, "G": METRES * 0, "B": METRES * 0, "A": METRES * 0 + 1},
        {"RGB": (PHOTO / 255).astype(np.float32), "Z": METRES},
        {"View.Combined.R": METRES * 0, "View.Depth.Z": METRES},
    ],
)
def test_exr_depth(tmp_path, channels):
    assert np.array_equal(metres_of(write_exr(tmp_path / "a.exr", **channels)), METRES)


@pytest.mark.parametrize(("kind", "sky"), [(np.float32, 1e10), (np.float16, 65504)])
def test_a_renderers_sky_is_a_hole(tmp_path, kind, sky):
    values = METRES.astype(kind)
    values[:35] = sky
    metres = metres_of(write_exr(tmp_path / "a.exr", Z=values))
    assert np.isnan(metres[:35]).all() and np.array_equal(metres[35:], values[35:])


def test_netpbm_depth_keeps_its_values(tmp_path):
    (tmp_path / "a.pgm").write_bytes(
        b"P5\n# mm\n80 60\n4000\n" + MILLIMETRES.astype(">u2").tobytes()
    )
    (tmp_path / "a.pfm").write_bytes(b"Pf\n80 60\n-1.0\n" + METRES[::-1].astype("<f4").tobytes())
    (tmp_path / "b.pfm").write_bytes(
        b"PF\n80 60\n1.0\n" + np.dstack([METRES[::-1]] * 3).astype(">f4").tobytes()
    )
    for name in ("a.pgm", "a.pfm", "b.pfm"):
        assert np.allclose(metres_of(tmp_path / name), METRES)


def test_npz_depth(tmp_path):
    np.savez(tmp_path / "one.npz", METRES)
    np.savez_compressed(tmp_path / "named.npz", camera=np.eye(3), depth=METRES, depth_error=MASK)
    np.savez(tmp_path / "two.npz", left=METRES, right=METRES)
    for name in ("one.npz", "named.npz"):
        assert np.array_equal(metres_of(tmp_path / name), METRES)
    with pytest.raises(PopoutError, match=r"two.npz: holds the arrays left, right"):
        metres_of(tmp_path / "two.npz")


@pytest.mark.parametrize("shape", [(1, 60, 80), (1, 1, 60, 80), (1, 60, 80, 1), (60, 80, 1, 1)])
def test_axes_of_length_one(tmp_path, shape):
    np.save(tmp_path / "a.npy", MILLIMETRES.astype(">u2").reshape(shape))
    assert np.allclose(metres_of(tmp_path / "a.npy"), METRES)
    assert np.array_equal(read_scene(PHOTO[None], METRES.reshape(shape)).depth.metres, METRES)


@pytest.mark.parametrize("kind", ["i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
@pytest.mark.parametrize("form", ["plain", "big-endian", "deflate", "planar"])
def test_any_tiff(tmp_path, kind, form):
    values = (METRES if kind[0] == "f" else MILLIMETRES).astype(kind)
    options = {
        "plain": {},
        "big-endian": {"byteorder": ">"},
        "deflate": {"compression": "zlib"},
        "planar": {"photometric": "rgb", "planarconfig": "separate"},
    }[form]
    stored = np.stack([values] * 3) if form == "planar" else values
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    assert np.allclose(metres_of(tmp_path / "a.tif"), METRES, rtol=1e-3)


@pytest.mark.parametrize("values", [MILLIMETRES, MILLIMETRES.astype(np.int32), METRES])
def test_lzw_tiff(tmp_path, values):
    path = save(tmp_path / "a.tif", values, compression="tiff_lzw")
    assert np.allclose(metres_of(path), METRES)


@pytest.mark.parametrize(
    ("shape", "cause"), [((50_000, 50_000), "100 megapixels"), ((9, 9, 10**9), "of shape")]
)
def test_a_huge_array_is_refused_from_its_header(tmp_path, shape, cause):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": shape}
    )
    (tmp_path / "a.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("depth.npy", header.getvalue())
    for name in ("a.npy", "a.npz"):
        with pytest.raises(PopoutError, match=f"{name}.*{cause}"):
            read_pixels(tmp_path / name, "depth map")


@pytest.mark.parametrize("kept", [0, 0.02, 0.6])
@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.exr", "a.pfm", "a.tif", "a.heic", "a.avif"])
def test_a_cut_off_file_is_named(tmp_path, name, kept):
    path = tmp_path / name
    {
        "a.npy": lambda: np.save(path, METRES),
        "a.npz": lambda: np.savez(path, METRES),
        "a.exr": lambda: write_exr(path, Z=METRES + PHOTO[..., 0]),
        "a.pfm": lambda: cv2.imwrite(str(path), METRES),
        "a.tif": lambda: tifffile.imwrite(path, METRES),
        "a.heic": lambda: pillow_heif.from_pillow(Image.fromarray(PHOTO)).save(path),
        "a.avif": lambda: save(path, PHOTO),
    }[name]()
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(PopoutError, match=f"{name}.*truncated"):
        read_pixels(path, "depth map")


def test_16_bit_cmyk_and_a_png_that_is_called_tiff(tmp_path):
    inks = np.asarray(Image.fromarray(PHOTO).convert("CMYK")) * np.uint16(257)
    tifffile.imwrite(tmp_path / "a.tif", inks, photometric="separated")
    assert np.array_equal(read_photo(tmp_path / "a.tif"), PHOTO)
    assert np.array_equal(read_photo(save(tmp_path / "b.tif", PHOTO, format="PNG")), PHOTO)


def test_reading_needs_no_pytorch_and_loads_rare_formats_only_when_asked():
    heavy = {"torch", "numba", "OpenEXR", "pillow_heif", "tifffile"}
    code = f"import sys, popout; popout.check, popout.evaluate; print({heavy} & set(sys.modules))"
    assert run("-c", code, command=[sys.executable]).stdout == "set()\n"
