"""Clocks, memory gauges and inputs that the benchmarks share."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import cv2
import numpy as np
import psutil
from PIL import Image

from popout.data.images import resize, resize_nearest
from popout.data.scribbles import resize_scribble
from popout.demonstration.motorcycle import motorcycle


def seconds(job, repeats=3):
    """The median, after one call to warm up."""
    return in_turns(job, repeats=repeats)[0]


def in_turns(*jobs, repeats=3):
    """Each job's median. Taking turns spreads a machine's slow moments over all of them."""
    rounds = [[once(job)[0] for job in jobs] for _ in range(repeats + 1)]
    return np.median(rounds[1:], axis=0)


def once(job):
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def peak_megabytes(process, is_running):
    peak = 0
    while is_running():
        try:
            peak = max(peak, process.memory_info().rss)
        except psutil.Error:
            break
        time.sleep(0.005)
    return peak / 1e6


def extra_megabytes(job):
    """How far the job raises this process's memory."""
    before = psutil.Process().memory_info().rss / 1e6
    worker = threading.Thread(target=job)
    worker.start()
    return max(peak_megabytes(psutil.Process(), worker.is_alive) - before, 0)


def python(*arguments):
    """A new process's seconds and peak megabytes, with an empty label cache."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            stdout=log,
            stderr=log,
            env={**os.environ, "POPOUT_CACHE": cache},
        )
        peak = peak_megabytes(psutil.Process(process.pid), lambda: process.poll() is None)
        took = time.perf_counter() - start
        if process.wait():
            log.seek(0)
            raise RuntimeError(log.read())
        return took, peak


def popout_command(*arguments):
    return python("-m", "popout", *arguments)


def report(work, ours, peer_name, peer, note=""):
    print(
        f"{work}: {ours:.3f} s; {peer_name} {peer:.3f} s; ratio {peer / ours:.2f}. {note}",
        flush=True,
    )


def scene(size):
    """The demo photo, depth and scribble at (height, width)."""
    photo, depth, scribble = motorcycle()
    return resize(photo, size), resize_nearest(depth, size), resize_scribble(scribble, size)


def blob(size, seed):
    """A mask of about a fifth of the image, and an imperfect saliency map of it."""
    rng = np.random.default_rng(seed)
    centre = np.pad(np.full((3, 3), 2.5), 2)
    truth = rng.normal(size=(7, 7)) * 0.7 + centre - 1.5
    fields = truth, truth + rng.normal(size=(7, 7)) * 0.25
    mask, guess = (
        cv2.resize(f.astype("f4"), size[::-1], interpolation=cv2.INTER_CUBIC) for f in fields
    )
    return (mask > 0) * np.uint8(255), (127.5 + 127.5 * np.tanh(3 * guess)).astype(np.uint8)


def write_dataset(root, size, count):
    """Photos differ, so that no cache helps; the other files are links to one copy."""
    root, (photo, depth, scribble) = Path(root), scene(size)
    planes = dict(
        zip(("depth", "scribble", "mask", "maps"), (depth, scribble, *blob(size, 0)), strict=True)
    )
    for folder in ("rgb", *planes):
        (root / folder).mkdir(parents=True)
    for index in range(count):
        varied = cv2.add(photo, (index % 16, index // 16 % 16, index // 256, 0))
        Image.fromarray(varied).save(root / f"rgb/{index}.jpg", quality=90)
        for folder, pixels in planes.items():
            if index == 0:
                Image.fromarray(pixels).save(root / folder / "0.png", compress_level=1)
            else:
                os.link(root / folder / "0.png", root / folder / f"{index}.png")
    return root
