"""Streams against single frames on clips with masks, and what objects and streaming cost.

Give a folder of clips, each a data set, and an RGB-D data set of 640 x 480 frames to time on.
"""

import sys
from pathlib import Path

import numpy as np
import psutil
from measure import in_turns

import popout
from popout.data.dataset import open_dataset
from popout.evaluation.metrics import score_map

LONG_STREAM = 10_000


def steadiness(detector, folder):
    rows = {"frame by frame": [], "as a stream": []}
    for clip in sorted(path for path in folder.iterdir() if path.is_dir()):
        samples = open_dataset(clip, ["mask"]).samples
        photos = [sample.photo for sample in samples]
        for kind, results in zip(
            rows, (map(detector, photos), detector.stream(photos)), strict=True
        ):
            overlaps = [
                score_map(found.saliency, sample.read_mask(found.saliency.shape)).iou
                for sample, found in zip(samples, results, strict=True)
            ]
            rows[kind].append((np.mean(overlaps), np.abs(np.diff(overlaps)).mean()))
    for kind, scores in rows.items():
        mean, change = np.mean(scores, axis=0)
        print(f"{kind}: mean IoU {mean:.3f}, which changes by {change:.4f} a frame", flush=True)


def cost(detector, folder):
    """The network's answers are replayed, so that only the rest is timed."""
    data = open_dataset(folder, ["depth"])
    scenes = [sample.read(data.depth_options) for sample in data.samples]
    frames = [(scene.photo, scene.depth.metres) for scene in scenes]
    answers = {s.rgb[0].tobytes(): detector.logits(s.rgb, s.depth.nearness(), 0) for s in scenes}
    detector.logits = lambda rgb, nearness, seed: answers[rgb[0].tobytes()]

    def streamed(frames):
        for found in detector.stream(frames, depth_scale=1.0):
            yield [each.position for each in found.objects]

    times = in_turns(
        lambda: [detector(*frame, depth_scale=1.0).saliency.shape for frame in frames],
        lambda: [len(found.objects) for found in detector.stream(frames, depth_scale=1.0)],
        lambda: list(streamed(frames)),
        repeats=7,
    )
    plain, objects, positions = 1000 * times / len(frames)
    count = np.mean([len(each) for each in streamed(frames)])
    print(
        f"With {count:.1f} objects a frame, objects and streaming add {objects - plain:.1f} ms, "
        f"and {positions - plain:.1f} ms with every position"
    )
    endless = (frames[index % len(frames)] for index in range(LONG_STREAM))
    used = [psutil.Process().memory_info().rss / 1e6 for _ in streamed(endless)]
    print(f"Memory: {used[500]:.0f} MB at frame 500, {used[-1]:.0f} MB at {LONG_STREAM:,}")


if __name__ == "__main__":
    steadiness(popout.Detector(), Path(sys.argv[1]))
    cost(popout.Detector(), Path(sys.argv[2]))
