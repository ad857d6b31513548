"""The `predict` verb."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path, PurePosixPath

from popout.data.dataset import DataSet, Sample, open_dataset, open_photos
from popout.data.depth import DepthOptions, Intrinsics, Near
from popout.data.exports.results import Results, require_room
from popout.data.pairing import natural_order, plain
from popout.data.scene import Scene
from popout.data.video import VIDEO_SUFFIXES, Clip
from popout.prediction.choice import Choice, Pick
from popout.prediction.clips import predict_clip
from popout.prediction.cutouts import Format, Presentation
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
    source: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    model: str | Path | Detector | None = None,
    depth: str | Path | None = None,
    save: str | Sequence[str] = (),
    background: str | None = None,
    crop: bool = False,
    format: Format = "png",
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
    """Writes a saliency map for each photo, folder of photos, data set or video in `source`.

    `depth` is a lone photo's depth map. `save` adds subfolders: mask, cutout, overlay, box,
    objects, coco and yolo. A `background` colour, `crop` and `format` shape the cut-outs, and ask
    for them. `stream` takes each folder's photos as one sequence, in natural order. `pick`,
    `max_distance` and `min_height` are those of `Detector`.
    """
    named = [source] if isinstance(source, str | Path) else source
    paths = list(dict.fromkeys(Path(each) for each in named))
    extras, look = (
        list(read_choices(save, EXTRAS, "--save output")),
        Presentation(background, crop, format),
    )
    if background or crop or (format != "png" and "overlay" not in extras):
        extras.append("cutout")
    choice = Choice(pick, max_distance, min_height)
    options = DepthOptions(depth_near, depth_scale, intrinsics)
    sets, clips = _open(paths, None if depth is None else Path(depth), options)
    if isinstance(model, Detector) and (steps, device) != (None, None):
        raise PopoutError("a loaded Detector has its steps and device; give them to Detector")
    if (stream or clips) and process_count() > 1:
        raise PopoutError("a stream's frames depend on each other; run it in one process")

    @cache
    def load() -> Detector:
        return model if isinstance(model, Detector) else Detector(model, steps=steps, device=device)

    def stream_of(clip: Clip) -> Callable[[Scene], Prediction]:
        frames = Stream(load().logits)
        return lambda scene: choice.apply(frames(scene), str(clip.path))

    folder = OutputFolder(Path(output), "predict")
    outcomes = [_predict_photos(data, folder, extras, look, load, choice, stream) for data in sets]
    for clip in clips:
        maker = digest(load().fingerprint(), choice, look)
        outcomes.append(predict_clip(clip, folder, extras, look, stream_of(clip), maker))
    failures = [line for outcome in outcomes for line in outcome.failures]
    return Outcome(folder.path, sum(outcome.done for outcome in outcomes), failures)


def _open(
    paths: list[Path], depth: Path | None, options: DepthOptions
) -> tuple[list[DataSet], list[Clip]]:
    """Each folder is a data set, and so are the photos together. No two may share a result."""
    folders = [path for path in paths if path.is_dir()]
    videos = [p for p in paths if p.suffix.lower() in VIDEO_SUFFIXES and not p.is_dir()]
    photos = [path for path in paths if path not in folders and path not in videos]
    if depth is not None and (len(paths), len(photos)) != (1, 1):
        raise PopoutError(
            "--depth is for one photo; put several in a folder rgb, and their depth maps beside "
            "it in a folder depth"
        )
    sets = [open_dataset(folder, ["depth"], options) for folder in folders]
    if photos:
        sets.append(open_photos(photos, depth, options))
    owners: dict[str, Path] = {}
    stems = [(sample.stem, sample.photo) for data in sets for sample in data.samples]
    for stem, file in [*stems, *((video.stem, video) for video in videos)]:
        if (other := owners.setdefault(plain(stem), file)) != file:
            raise PopoutError(
                f"{file}: would have the same results as {other}; give the folder that holds both, "
                "or another -o for each"
            )
    return sets, [Clip(video) for video in videos]


def _predict_photos(
    data: DataSet,
    folder: OutputFolder,
    extras: Sequence[str],
    look: Presentation,
    load: Callable[[], Detector],
    choice: Choice,
    is_stream: bool,
) -> Outcome:
    files = PredictionFiles(extras, look)
    summaries = files.objects.summaries
    require_room(folder, data, data.samples, files.names, summaries)  # before any download
    detector = load()
    say(*data.notes)
    maker = digest(detector.fingerprint(), choice, look, is_stream)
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
