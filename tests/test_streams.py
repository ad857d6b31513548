import itertools
import json
import tracemalloc

import cv2
import numpy as np
import pytest
from fakes import red_detector
from helpers import iou, pixels_of, save
from skimage import data

import popout
from popout.data.pairing import natural_order

WALLS = [np.dstack([wall[:120, :160]] * 3) for wall in (data.gravel(), data.camera()[::3, ::3])]


def frame(*centres, wall=0):
    photo = WALLS[wall].copy()
    for x, y in centres:
        cv2.circle(photo, (x, y), 14, (220, 30, 30), -1)
    return photo


def is_red(photo):
    return (photo[..., 0] > 180) & (photo[..., 2] < 80)


def ids_from_left(found):
    return [each.id for each in sorted(found.objects, key=lambda each: each.box.left)]


def test_an_object_that_the_network_loses_for_six_frames_stays():
    turns = itertools.count()
    detector = red_detector(blind=lambda: 5 <= next(turns) < 11)
    frames = [frame((60 + index, 60)) for index in range(14)]
    pairs = [(photo, np.where(is_red(photo), 900, 2000)) for photo in frames]
    for photo, found in zip(frames, detector.stream(pairs), strict=True):
        assert iou(found.mask, is_red(photo)) > 0.6 and ids_from_left(found) == [1]


@pytest.mark.parametrize("speed", [4, 12, 40])
def test_fast_motion_leaves_no_trail(speed):
    frames = [frame((20 + speed * index, 60)) for index in range(4)]
    for photo, found in zip(frames, red_detector().stream(frames), strict=True):
        assert iou(found.mask, is_red(photo)) > 0.9


def test_ids_last_through_motion_and_a_short_absence_but_not_a_cut():
    frames = [frame((30 + 3 * index, 30), (120, 90)) for index in range(5)]
    frames += [frame((45, 30))] * 3 + [frame((45, 30), (120, 90), (75, 95))] * 3
    *_, before, _, _, _, _, _, after, cut = map(
        ids_from_left, red_detector().stream([*frames, frame((45, 30), wall=1)])
    )
    assert sorted(before) == [1, 2] and after == [before[0], 3, before[1]] and cut == [4]


def test_results_come_before_the_next_frame_is_asked_for_in_flat_memory():
    asked, buffer = [0], frame()

    def camera():
        while True:
            asked[0] += 1
            buffer[...] = frame((20 + asked[0] * 37 % 120, 60))
            yield buffer, None

    stream, used = red_detector().stream(camera()), []
    first = next(stream)
    assert asked == [1] and next(stream) and np.array_equal(first.photo, frame((57, 60)))
    tracemalloc.start()
    for _ in range(2):
        assert sum(len(found.objects) for found in itertools.islice(stream, 100)) >= 100
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert used[1] < used[0] + 50_000


def test_the_first_depth_map_settles_how_all_are_read():
    ramp = np.linspace(0, 1, 120)[:, None] + np.zeros(160)
    far, near = ((start - span * ramp).astype(np.uint16) for start, span in ((900, 400), (240, 40)))
    photo, detector = frame((80, 60)), red_detector()
    assert detector(photo, near).objects[0].position is None  # alone, it passes for 8-bit
    *_, last = detector.stream([(photo, far * 0), (photo, far), (photo, near)])
    assert last.objects[0].position[2] == pytest.approx(0.22, abs=0.002)
    bright = (50 + 200 * ramp).astype(np.uint8)
    _, flipped = detector.stream([(photo, bright), (photo, bright[::-1])])
    assert flipped.depth.metres[0, 0] < flipped.depth.metres[-1, 0]


def test_natural_order():
    names = ["f2", "f10", "1305031102.05", "1305031102.1", "1305031102.175", "a/2", "a/10", "b/1"]
    for wanted in (names[:2], names[2:]):
        assert sorted(wanted[1:] + wanted[:1], key=natural_order) == wanted


def test_a_folder_is_streamed_in_natural_order_and_each_subfolder_afresh(tmp_path):
    for folder, index in itertools.product("ab", range(12)):
        save(tmp_path / f"frames/{folder}/f{index}.png", frame((20 + 8 * index, 60)))
    outcome = popout.predict("frames", "out", model=red_detector(), stream=True, save="objects")
    assert outcome.done == 24
    for folder, wanted in (("a", 1), ("b", 2)):
        files = (tmp_path / "out/objects" / folder).glob("*.json")
        assert [json.loads(file.read_text())[0]["id"] for file in files] == [wanted] * 12


def write_clip(path, frames, codec):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 12, (160, 120))
    for photo in frames:
        writer.write(np.ascontiguousarray(photo[..., ::-1]))
    writer.release()
    return path


def test_a_video_gives_maps_and_an_overlay_video(tmp_path):
    frames = [frame((30 + 4 * index, 60)) for index in range(8)]
    clip = write_clip(tmp_path / "a.mp4", frames, "mp4v").rename(tmp_path / "é 100%d.mp4")
    outcome = popout.predict(clip, "out", model=red_detector(), save="overlay,coco")
    assert (outcome.done, outcome.failures) == (8, [])
    assert iou(pixels_of(tmp_path / "out/é 100%d/000007.png") > 128, is_red(frames[7])) > 0.8
    overlay = cv2.VideoCapture(str(tmp_path / "out/overlay" / clip.name), cv2.CAP_FFMPEG)
    assert (overlay.get(cv2.CAP_PROP_FRAME_COUNT), overlay.get(cv2.CAP_PROP_FPS)) == (8, 12)
    assert overlay.read()[1].mean() < frames[0].mean() / 1.5
    assert len(json.loads((tmp_path / "out/coco/annotations.json").read_text())["images"]) == 8


def test_a_clip_that_is_cut_short_keeps_its_frames_and_says_so(tmp_path):
    clip = write_clip(tmp_path / "a.avi", [frame((30 + i, 60)) for i in range(20)], "MJPG")
    assert popout.predict(clip, "out", model=red_detector()).done == 20
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    outcome = popout.predict(clip, "out", model=red_detector())
    assert 5 < outcome.done < 12 and len(list(tmp_path.glob("out/a/*.png"))) == outcome.done
    assert f"is cut short; the first {outcome.done} of 20" in outcome.failures[0]
    clip.write_bytes(b"no video")
    with pytest.raises(popout.PopoutError, match="not a readable video"):
        popout.predict(clip, "out", model=red_detector())
