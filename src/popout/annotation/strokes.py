"""Reading and editing a data set's scribbles on disk.

An edit names only the pixels that it changes and is applied to the file as it is now, so two
tabs on one image add to each other's work instead of replacing it.
"""

import threading
from pathlib import Path

import numpy as np

from popout.data.dataset import DataSet, Sample
from popout.data.images import Size, resize_nearest
from popout.data.layout import ORIGINALS, find_layout
from popout.data.scribbles import (
    encode_scribble,
    is_encoded_by_popout,
    read_scribble,
    resize_scribble,
)
from popout.runtime.cache import digest
from popout.runtime.errors import PopoutError
from popout.runtime.files import write_bytes

# First pixel in reading order, length, new value, and the value it must have now (or ANY).
Run = tuple[int, int, int, int]
ANY = -1


def to_runs(scribble: np.ndarray) -> list[list[int]]:
    """First pixel, length and value of each run of drawn pixels."""
    flat = scribble.ravel()
    starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
    runs = np.stack([starts, np.diff(starts, append=flat.size), flat[starts]], axis=1)
    return runs[runs[:, 2] > 0].tolist()


class StrokeStore:
    def __init__(self, data: DataSet) -> None:
        self._folder = find_layout(data.root).scribble or data.root / "scribble"
        self._lock = threading.RLock()

    def read(self, sample: Sample, photo: Size) -> np.ndarray:
        """At the photo's size."""
        with self._lock:
            if (own := self._path(sample)).exists():
                sample.scribbles = [own]  # perhaps another server has written it since
            if not sample.scribbles:
                return np.zeros(photo, np.uint8)
            return read_scribble(sample.scribble(), photo, photo)

    def edit(
        self, sample: Sample, photo: Size, shown: Size, runs: list[Run]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Applies runs, and gives the scribble before and after. All are at the size `shown`."""
        with self._lock:
            stored = self.read(sample, photo)
            before = resize_scribble(stored, shown)
            after = before.copy()
            for first, length, value, expected in runs:
                if not (0 <= first < first + length <= after.size and value in (0, 1, 2)):
                    raise PopoutError(
                        f"{sample.photo}: the stroke does not fit it; reload the page"
                    )
                pixels = after.reshape(-1)[first : first + length]
                pixels[(pixels == expected) | (expected == ANY)] = value
            changed = resize_nearest((after != before).view(np.uint8), photo).view(bool)
            if changed.any():
                self._write(sample, np.where(changed, resize_nearest(after, photo), stored))
            return before, after

    def _path(self, sample: Sample) -> Path:
        return self._folder / f"{sample.stem}.png"

    def _write(self, sample: Sample, scribble: np.ndarray) -> None:
        """A file that popout did not write is first copied to `originals`."""
        path, old = self._path(sample), sample.scribbles[0] if sample.scribbles else None
        if isinstance(old, Path) and (old != path or not is_encoded_by_popout(old)):
            kept = self._folder / ORIGINALS / Path(sample.stem).parent / old.name
            content = old.read_bytes()
            write_bytes(
                kept.with_stem(f"{old.stem}-{digest(content)[:8]}") if kept.exists() else kept,
                content,
            )
        write_bytes(path, encode_scribble(scribble))
        if isinstance(old, Path) and not old.samefile(path):
            old.unlink()
        sample.scribbles = [path]
