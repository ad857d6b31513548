import struct
import zlib

import cv2
import numpy as np
import pytest
from helpers import disc_scene, iou, save
from PIL import Image

from popout import PopoutError
from popout.data.images import read_photo
from popout.data.masks import read_mask, read_truth
from popout.data.scene import read_scene

PHOTO, DEPTH, SCRIBBLE, MASK = disc_scene()
GREY = np.ascontiguousarray(PHOTO[..., 0])


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.b c.é.PNG", "RGB", {}),
        ("a.bmp", "RGB", {}),
        ("a.Tiff", "RGB", {}),
        ("a.webp", "RGB", {"lossless": True}),
        ("a.png", "RGBA", {}),
        ("a.tif", "CMYK", {}),
    ],
)
def test_lossless_photos_give_the_same_pixels(tmp_path, name, mode, options):
    path = save(tmp_path / name, Image.fromarray(PHOTO).convert(mode), **options)
    assert np.array_equal(read_photo(path), PHOTO)


@pytest.mark.parametrize(("name", "mode"), [("a.JPG", "RGB"), ("a.jpeg", "CMYK"), ("a.png", "P")])
def test_lossy_photos_give_nearly_the_same_pixels(tmp_path, name, mode):
    image = Image.fromarray(PHOTO).convert(mode, palette=Image.Palette.ADAPTIVE)
    assert (
        np.abs(
            read_photo(save(tmp_path / name, image, quality=95, subsampling=0)) - PHOTO.astype(int)
        ).mean()
        < 4
    )


def test_grey_and_16_bit_photos(tmp_path):
    cv2.imwrite(str(tmp_path / "wide.png"), PHOTO[..., ::-1] * np.uint16(257))
    assert np.array_equal(read_photo(tmp_path / "wide.png"), PHOTO)
    for image in (GREY, GREY * np.uint16(257), Image.fromarray(GREY).convert("LA")):
        assert np.array_equal(read_photo(save(tmp_path / "a.png", image)), np.dstack([GREY] * 3))


def test_arrays_and_pil_images():
    for source in (PHOTO / 255, PHOTO.astype(int), Image.fromarray(PHOTO)):
        assert np.array_equal(read_photo(source), PHOTO)
    assert (read_photo(np.zeros((2, 2, 4), np.uint8)) == 255).all()
    with pytest.raises(PopoutError, match="height x width"):
        read_photo(PHOTO.transpose(2, 0, 1))
    with pytest.raises(PopoutError, match="scale them"):
        read_photo(PHOTO - 128.0)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg"])
@pytest.mark.parametrize(("tag", "turns"), [(6, 1), (3, 2), (8, 3)])
def test_depth_and_scribbles_match_the_upright_photo(tmp_path, suffix, tag, turns):
    exif = Image.Exif()
    exif[0x0112] = tag
    path = save(tmp_path / f"a{suffix}", np.rot90(PHOTO, turns), exif=exif)
    with Image.open(path) as opened:
        for source in (path, opened):
            scene = read_scene(source, DEPTH, SCRIBBLE)
            assert np.abs(scene.photo.astype(int) - PHOTO).mean() < 6


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".tif", ".webp"])
def test_a_truncated_file_is_named(tmp_path, suffix):
    path = save(tmp_path / f"cut{suffix}", PHOTO)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(PopoutError, match=r"cut\..*truncated"):
        read_photo(path)


@pytest.mark.parametrize("side", [10_100, 40_000])
@pytest.mark.filterwarnings("ignore:Image size")
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    content = bytearray(save(tmp_path / "huge.png", GREY).read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "huge.png").write_bytes(content)
    with pytest.raises(PopoutError, match=r"huge.png.*100 megapixels"):
        read_photo(tmp_path / "huge.png")


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("bit.png", MASK),
        ("one.png", MASK.astype(np.uint8)),
        ("full.png", MASK * np.uint8(255)),
        ("wide.png", MASK * np.uint16(65535)),
        ("rgb.png", np.dstack([MASK * np.uint8(255)] * 3)),
        ("red.png", MASK[..., None] * np.array([128, 0, 0], np.uint8)),
        ("cutout.png", np.dstack([PHOTO, MASK * np.uint8(255)])),
        ("lossy.jpg", MASK * np.uint8(255)),
        ("soft.png", cv2.GaussianBlur(MASK * np.uint8(255), (0, 0), 0.6)),
    ],
)
def test_masks(tmp_path, name, pixels):
    assert iou(read_mask(save(tmp_path / name, pixels)), MASK) > 0.99


def test_a_scribble_is_not_a_mask():
    with pytest.raises(PopoutError, match="like a scribble"):
        read_mask(SCRIBBLE)


def two_classes(first, second, void=None):
    """The disc split into two classes, with a rim of `void` around it."""
    classes = np.where(np.arange(80) < 40, first, second) * MASK
    if void is not None:
        classes[(cv2.dilate(MASK.view(np.uint8), np.ones((5, 5), np.uint8)) > 0) & ~MASK] = void
    return classes.astype(np.uint8)


def with_palette(indices, colours):
    palette = np.zeros((256, 3), np.uint8)
    palette[list(colours)] = list(colours.values())
    image = Image.fromarray(indices)
    image.putpalette(palette.tobytes())
    return image


VOC = {1: (128, 0, 0), 7: (128, 128, 128), 8: (64, 0, 0), 15: (192, 128, 128), 255: (224, 224, 192)}


@pytest.mark.parametrize(
    "image",
    [
        with_palette(two_classes(8, 15, 255), VOC),
        with_palette(two_classes(7, 7, 255), VOC | {255: (255, 255, 255)}),
        with_palette(two_classes(8, 15, 255), VOC).convert("RGB"),
        two_classes(8, 15, 255),
        two_classes(1, 1, 255),
    ],
)
def test_voc_masks_keep_every_class_and_have_a_void(tmp_path, image):
    truth = read_truth(save(tmp_path / "a.png", image))
    assert np.array_equal(truth.mask, MASK)
    assert np.array_equal(truth.void, two_classes(1, 1, 255) == 255)


@pytest.mark.parametrize(
    "image",
    [
        with_palette(two_classes(1, 2), {1: (255, 255, 255), 2: (0, 0, 9)}),
        with_palette(two_classes(1, 1), {0: (255, 255, 255), 1: (0, 0, 0)}),
        with_palette((~MASK).astype(np.uint8), {0: (255, 255, 255), 1: (0, 0, 0)}),
        Image.fromarray(two_classes(255, 255)).convert("P"),
        Image.fromarray(two_classes(255, 200, 90)).quantize(),
        two_classes(1, 2),
        two_classes(38, 75),
        two_classes(1, 26) * np.uint16(1000),
        two_classes(255, 255) | (PHOTO[..., 0] == 110) * np.uint8(3),
    ],
)
def test_palettes_and_class_numbers(tmp_path, image):
    truth = read_truth(save(tmp_path / "a.png", image))
    assert np.array_equal(truth.mask, MASK) and truth.void is None


@pytest.mark.parametrize("pixels", [PHOTO // 2 + 60, two_classes(1, 1, 2) + np.uint8(1)])
def test_a_photo_or_a_trimap_is_not_a_mask(pixels):
    with pytest.raises(PopoutError, match="save the object as 255 on 0"):
        read_mask(pixels)
