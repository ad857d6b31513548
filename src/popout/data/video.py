"""Reading and writing video files."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from popout.data.arrays import MAX_PIXELS
from popout.runtime.errors import PopoutError, SetupError
from popout.runtime.files import replacing

VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg"})
_USUAL_RATE = 30.0


class Clip:
    """A video file. `count` is the number of frames that it claims, and `rate` is per second."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise PopoutError(f"{path}: no such file")
        self.path = path
        with self._opened() as capture:
            sides = capture.get(cv2.CAP_PROP_FRAME_WIDTH), capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
            if sides[0] * sides[1] > MAX_PIXELS or not capture.grab():
                raise PopoutError(
                    f"{path}: is not a readable video, or lacks its beginning or index"
                )
            self.count = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
            self.rate = capture.get(cv2.CAP_PROP_FPS) or _USUAL_RATE

    def frames(self) -> Iterator[np.ndarray]:
        """Upright uint8 frames [H, W, 3] in RGB order, as far as they can be read."""
        with self._opened() as capture:
            while (frame := capture.read()[1]) is not None:
                yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)

    @contextmanager
    def _opened(self) -> Iterator[cv2.VideoCapture]:
        # As a stream, so that FFmpeg takes no part of the name for a pattern or a protocol.
        with open(self.path, "rb") as file:
            capture = cv2.VideoCapture(file, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload]
            try:
                yield capture
            finally:
                capture.release()


@contextmanager
def writing_video(path: Path, rate: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields a function that adds an RGB frame. An interrupted video keeps the frames it has."""
    writer = cv2.VideoWriter()
    with TemporaryDirectory() as folder:
        unfinished = Path(folder) / "video.mp4"

        def add(frame: np.ndarray) -> None:
            codec, size = cv2.VideoWriter.fourcc(*"mp4v"), (frame.shape[1], frame.shape[0])
            if not (writer.isOpened() or writer.open(str(unfinished), codec, rate, size)):
                raise SetupError(f"{path}: cannot be written as MPEG-4 video")
            writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))

        try:
            yield add
        finally:
            writer.release()
            if unfinished.exists():
                with replacing(path) as draft:
                    shutil.copyfile(unfinished, draft)
