"""Peak memory, at sizes that a test can afford. `make bench` measures the full sizes."""

import sys
import tracemalloc

import numpy as np
import pytest
from helpers import disc_scene, make_dataset, pixels_of, run, save, small

import popout
from popout.data.images import resize_nearest


@pytest.mark.parametrize("verb", ["label", "predict", "evaluate", "train"])
def test_pixels_are_not_kept_from_one_image_to_the_next(verb, tmp_path, small_run, fake_sam):
    def peak(count):
        root = make_dataset(tmp_path / f"data{count}", count, size=(120, 160))
        out = tmp_path / f"out{count}"
        job = {
            "label": lambda: popout.label(root, out, save="objects,coco,yolo"),
            "predict": lambda: popout.predict(root, out, model=small_run),
            "evaluate": lambda: popout.evaluate(root / "mask", root),
            "train": lambda: popout.train(
                root, out, max_steps=1, config=small(train={"holdout": 0})
            ),
        }[verb]
        tracemalloc.start()
        job()
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    embed = fake_sam.embed
    fake_sam.embed = lambda images: (embed(images), fake_sam.embedded.clear())[0]
    peak(2)
    few = peak(6)
    assert peak(66) - few < 60 * 120 * 160  # one byte a pixel would be too much


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's peak memory")
def test_a_48_megapixel_photo_labels_and_predicts_within_4_gb(tmp_path):
    names = "rgb/a.jpg", "depth/a.png", "scribble/a.png"
    for name, pixels in zip(names, disc_scene(0, (300, 400)), strict=False):
        save(tmp_path / "data" / name, resize_nearest(pixels, (6000, 8000)), compress_level=1)
    code = (
        "import popout; from popout.runtime.memory import keep_freed_memory; keep_freed_memory();"
        "popout.label('data', 'labels'); popout.predict('data', 'maps', save='cutout,overlay');"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    assert int(run("-c", code, command=[sys.executable]).stdout) * 1024 < 4e9
    for folder in ("labels", "maps"):
        found = pixels_of(tmp_path / folder / "a.png")
        assert found.shape == (6000, 8000) and np.mean(found > 128) == pytest.approx(
            0.147, abs=0.01
        )
