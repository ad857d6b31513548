"""`predict` on a video file."""

from collections.abc import Callable, Collection
from contextlib import ExitStack

import numpy as np

from popout.data.dataset import DataSet, Sample
from popout.data.depth import DepthOptions
from popout.data.exports.results import Results
from popout.data.scene import Scene, read_scene
from popout.data.video import Clip, writing_video
from popout.prediction.cutouts import Presentation
from popout.prediction.files import PredictionFiles
from popout.prediction.result import Prediction
from popout.runtime.jobs import Outcome, in_threads
from popout.runtime.outputs import OutputFolder
from popout.runtime.progress import progress

_MISCOUNT = 0.02  # of its frames, which a whole file's own count may be off by


def predict_clip(
    clip: Clip,
    folder: OutputFolder,
    extras: Collection[str],
    look: Presentation,
    detect: Callable[[Scene], Prediction],
    maker: str,
) -> Outcome:
    """Frame 12 of a.mp4 has the stem a/000012. All of a clip's files go stale together."""
    name, files = clip.path.stem, PredictionFiles(set(extras) - {"overlay"}, look)
    overlays = [f"overlay/{name}.mp4"] if "overlay" in extras else []
    stems = [_stem(name, index) for index in range(max(clip.count, 1))]
    whole = Sample(name, [clip.path])
    results = Results(
        folder,
        DataSet(clip.path, [whole], DepthOptions()),
        [whole],
        maker,
        lambda _: [*overlays, *(each for stem in stems for each in files.names(stem))],
        files.objects.summaries,
    )
    done, kept = 0, list[str]()
    with ExitStack() as held:
        held.callback(results.close)
        held.callback(files.objects.save_summaries, results)
        advance = held.enter_context(progress("Predicting", len(stems)))
        paths = [held.enter_context(results.rewriting(name, each)) for each in overlays]
        writers = [held.enter_context(writing_video(path, clip.rate)) for path in paths]

        def write(item: tuple[int, Prediction]) -> list[str]:
            index, found = item
            stem = _stem(name, index)
            if index >= len(stems):
                folder.require_free(files.names(stem))
            for add in writers:
                add(np.asarray(found.overlay))
            return results.save(name, files.encode(stem, ".png", found))

        predictions = (detect(read_scene(frame)) for frame in clip.frames())
        for lines in in_threads(write, enumerate(predictions), 1):
            done, kept = done + 1, kept + lines
            advance()
    if done < (1 - _MISCOUNT) * clip.count - 1:
        kept.append(f"{clip.path}: is cut short; the first {done} of {clip.count} frames are done")
    return Outcome(folder.path, done, kept)


def _stem(name: str, index: int) -> str:
    return f"{name}/{index:06d}"
