"""The `predict` verb."""

from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from popout.data.dataset import DataSet, Sample, open_dataset, open_photo
from popout.data.depth import DepthOptions, Intrinsics, Near
from popout.data.exports.results import Results, require_room
from popout.data.pairing import natural_order
from popout.data.scene import Scene
from popout.data.video import VIDEO_SUFFIXES, Clip
from popout.prediction.choice import Choice, Pick
from popout.prediction.clips import predict_clip
from popout.prediction.detector import Detector
from popout.prediction.files import EXTRAS, PredictionFiles
from popout.prediction.result import Prediction
from popout.prediction.stream import Stream
from popout.runtime.cache import digest
from popout.runtime.errors import PopoutError
from popout.runtime.jobs import Outcome, Threaded, for_each
from popout.runtime.outputs import OutputFolder
from popout.runtime.processes import on_main_process, process_count
from popout.runtime.progress import say
from popout.runtime.settings import read_choices


def predict(
    source: str | Path,
    output: str | Path,
    *,
    model: str | Path | Detector | None = None,
    depth: str | Path | None = None,
    save: str | Sequence[str] = (),
    stream: bool = False,
    pick: Pick = "all",
    max_distance: float | None = None,
    min_height: float | None = None,
    steps: int | None = None,
    device: str | None = None,
    depth_near: Near | None = None,
    depth_scale: float | None = None,
    intrinsics: Intrinsics | None = None,
) -> Outcome:
    """Writes a saliency map for a photo, a folder of photos, a data set, or a video's frames.

    `depth` is a lone photo's depth map. `save` adds subfolders: mask, cutout, overlay, box,
    objects, coco and yolo. `stream` takes each folder's photos as one sequence, in natural order.
    `pick`, `max_distance` and `min_height` are those of `Detector`.
    """
    source, extras = Path(source), read_choices(save, EXTRAS, "--save output")
    choice, options = (
        Choice(pick, max_distance, min_height),
        DepthOptions(depth_near, depth_scale, intrinsics),
    )
    is_clip = source.suffix.lower() in VIDEO_SUFFIXES and not source.is_dir()
    if isinstance(model, Detector) and (steps, device) != (None, None):
        raise PopoutError("a loaded Detector has its steps and device; give them to Detector")
    if depth is not None and (is_clip or source.is_dir()):
        raise PopoutError(
            "--depth is for one photo; put frames in a folder rgb, and their depth maps beside it "
            "in a folder depth"
        )
    if (stream or is_clip) and process_count() > 1:
        raise PopoutError("a stream's frames depend on each other; run it in one process")

    def load() -> Detector:
        return model if isinstance(model, Detector) else Detector(model, steps=steps, device=device)

    folder = OutputFolder(Path(output), "predict")
    if is_clip:
        clip, detector = Clip(source), load()
        frames = Stream(detector.logits)
        maker = digest(detector.fingerprint(), choice)
        return predict_clip(
            clip, folder, extras, lambda s: choice.apply(frames(s), str(source)), maker
        )
    if source.is_dir():
        data = open_dataset(source, ["depth"], options)
    else:
        data = open_photo(source, None if depth is None else Path(depth), options)
    return _predict_photos(data, folder, PredictionFiles(extras), load, choice, stream)


def _predict_photos(
    data: DataSet,
    folder: OutputFolder,
    files: PredictionFiles,
    load: Callable[[], Detector],
    choice: Choice,
    is_stream: bool,
) -> Outcome:
    summaries = files.objects.summaries
    require_room(folder, data, data.samples, files.names, summaries)  # before any download
    detector = load()
    say(*data.notes)
    maker = digest(detector.fingerprint(), choice, is_stream)
    results = Results(folder, data, data.samples, maker, files.names, summaries)
    stream, sequence = Stream(detector.logits), PurePosixPath()

    def read(sample: Sample) -> tuple[Sample, Scene]:
        return sample, sample.read(data.depth_options)

    def detect(item: tuple[Sample, Scene]) -> tuple[Sample, Prediction]:
        nonlocal sequence
        sample, scene = item
        if sequence != (sequence := PurePosixPath(sample.stem).parent):
            stream.restart()
        found = stream(scene) if is_stream else detector.predict_scene(scene)
        return sample, choice.apply(found, str(sample.photo))

    def write(item: tuple[Sample, Prediction]) -> tuple[str, list[str]]:
        sample, found = item
        contents = files.encode(sample.stem, sample.photo.suffix, found)
        return sample.stem, results.save(sample.stem, contents)

    def finish() -> None:
        results.drop_failed([stem for stem, _ in done])
        files.objects.save_summaries(results)
        results.close()

    samples = sorted(data.samples, key=lambda sample: natural_order(sample.stem))
    done, failures = for_each(samples, "Predicting", Threaded(read), detect, Threaded(write, 1))
    on_main_process(finish)
    kept = [line for _, lines in done for line in lines]
    return Outcome(folder.path, len(done), data.problems + failures + kept)
