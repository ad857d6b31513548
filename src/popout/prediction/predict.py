"""The `predict` verb."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from popout.data.dataset import Sample, open_dataset, open_photo
from popout.data.depth import DepthOptions, Intrinsics, Near
from popout.data.exports.results import Results, require_room
from popout.data.images import encode
from popout.data.scene import Scene
from popout.prediction.detector import Detector
from popout.prediction.result import Prediction
from popout.runtime.errors import PopoutError
from popout.runtime.jobs import Outcome, Threaded, for_each
from popout.runtime.outputs import OutputFolder
from popout.runtime.processes import on_main_process
from popout.runtime.progress import say
from popout.runtime.settings import read_choices


def _box_as_json(found: Prediction) -> bytes:
    return (json.dumps(found.box and found.box._asdict(), indent=2) + "\n").encode()


_EXTRAS: dict[str, tuple[str, Callable[[Prediction], bytes]]] = {
    "mask": (".png", lambda found: encode(found.mask * np.uint8(255))),
    "cutout": (".png", lambda found: encode(np.asarray(found.cutout))),
    "overlay": (".png", lambda found: encode(np.asarray(found.overlay))),
    "box": (".json", _box_as_json),
}


def predict(
    source: str | Path,
    output: str | Path,
    *,
    model: str | Path | Detector | None = None,
    depth: str | Path | None = None,
    save: str | Sequence[str] = (),
    steps: int | None = None,
    device: str | None = None,
    depth_near: Near | None = None,
    depth_scale: float | None = None,
    intrinsics: Intrinsics | None = None,
) -> Outcome:
    """Writes a saliency map for a photo, a folder of photos, or a data set.

    `depth` is a lone photo's depth map. `save` adds subfolders: mask, cutout, overlay and box.
    """
    source, extras = Path(source), read_choices(save, _EXTRAS, "--save output")
    if isinstance(model, Detector) and (steps, device) != (None, None):
        raise PopoutError("a loaded Detector has its steps and device; give them to Detector")
    options = DepthOptions(depth_near, depth_scale, intrinsics)
    if not source.is_dir():
        data = open_photo(source, None if depth is None else Path(depth), options)
    elif depth is None:
        data = open_dataset(source, ["depth"], options)
    else:
        raise PopoutError(
            f"--depth is for one photo; put a folder's depth maps in {source / 'depth'}"
        )

    def names(stem: str) -> list[str]:
        return [f"{stem}.png", *(f"{name}/{stem}{_EXTRAS[name][0]}" for name in extras)]

    folder = OutputFolder(Path(output), "predict")
    require_room(folder, data, data.samples, names)  # before the model is downloaded
    detector = model if isinstance(model, Detector) else Detector(model, steps=steps, device=device)
    say(*data.notes)
    results = Results(folder, data, data.samples, detector.fingerprint(), names)

    def read(sample: Sample) -> tuple[Sample, Scene]:
        return sample, sample.read(data.depth_options)

    def detect(item: tuple[Sample, Scene]) -> tuple[Sample, Prediction]:
        return item[0], detector.predict_scene(item[1])

    def write(item: tuple[Sample, Prediction]) -> tuple[str, list[str]]:
        stem, found = item[0].stem, item[1]
        contents = [encode(found.saliency), *(_EXTRAS[name][1](found) for name in extras)]
        return stem, results.save(stem, dict(zip(names(stem), contents, strict=True)))

    def finish() -> None:
        results.drop_failed([stem for stem, _ in done])
        results.close()

    done, failures = for_each(
        data.samples, "Predicting", Threaded(read), detect, Threaded(write, 1)
    )
    on_main_process(finish)
    kept = [line for _, lines in done for line in lines]
    return Outcome(folder.path, len(done), data.problems + failures + kept)
