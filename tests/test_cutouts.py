import cv2
import numpy as np
import pytest
from fakes import red_detector
from helpers import disc_scene, iou, pixels_of, save
from PIL import Image, ImageCms

import popout

PHOTO, _, _, MASK = disc_scene()
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
GPS, X_RESOLUTION = 0x8825, 282


def predict(source, **options):
    return popout.predict(source, "out", model=red_detector(), **options)


@pytest.mark.parametrize("kind", ["png", "webp", "jpg"])
def test_pictures_keep_profile_and_resolution_but_no_location(tmp_path, kind):
    exif = Image.Exif()
    exif[GPS] = {1: "N", 2: (51.0, 30.0, 0.0)}
    photo = save(tmp_path / "in/a.jpg", PHOTO, icc_profile=PROFILE, dpi=(300, 300), exif=exif)
    predict(photo, save="cutout,overlay", format=kind, crop=True, background="black")
    red_detector()(photo.read_bytes()).cutout.save("own.png")
    for name in (f"out/cutout/a.{kind}", f"out/overlay/a.{kind}", "own.png"):
        with Image.open(name) as picture:
            dots = picture.info.get("dpi", [picture.getexif().get(X_RESOLUTION)])[0]
            assert picture.info["icc_profile"] == PROFILE and round(float(dots)) == 300
            assert GPS not in picture.getexif()


def test_a_cutout_is_never_more_opaque_than_its_input_and_keeps_its_colours():
    opacity = np.full(MASK.shape, 255, np.uint8)
    opacity[28:32], opacity[22:25] = 0, 230
    cutout = np.asarray(red_detector()(np.dstack([PHOTO, opacity])).cutout)
    assert np.array_equal(cutout[..., 3], opacity * MASK)
    assert np.array_equal(cutout[22:25, :, :3], (PHOTO * MASK[..., None])[22:25])


def test_the_shipped_model_keeps_a_white_object_on_transparency():
    shape = cv2.circle(np.zeros((200, 240), np.uint8), (120, 100), 60, 255, -1)
    found = popout.Detector()(np.dstack([np.full((200, 240, 3), 255, np.uint8), shape]))
    assert iou(np.asarray(found.cutout)[..., 3] > 128, shape > 0) > 0.9


def test_background_and_crop(tmp_path):
    predict(save(tmp_path / "in/a.png", PHOTO), background="#00ff00", crop=True)
    rows, columns = MASK.nonzero()
    wanted = np.where(MASK[..., None], PHOTO, (0, 255, 0))
    wanted = wanted[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    assert np.array_equal(pixels_of(tmp_path / "out/cutout/a.png"), wanted)
    with pytest.raises(popout.PopoutError, match="such as white"):
        predict("in", background="blurple")


def test_several_inputs_share_a_folder_unless_their_names_clash(data, tmp_path):
    photos = [save(tmp_path / name, PHOTO) for name in ("x/a.png", "y/b.png", "z/a.png")]
    for _ in range(2):
        assert predict([data, *photos[:2]]).done == 5
        names = sorted(path.stem for path in tmp_path.glob("out/*.png"))
        assert names == ["a", "b", "s0", "s1", "s2"]
    with pytest.raises(popout.PopoutError, match="same results as"):
        predict(photos)
