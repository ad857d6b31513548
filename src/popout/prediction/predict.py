"""The `predict` verb."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from popout.data.dataset import Sample, open_dataset, open_photo
from popout.data.depth import DepthOptions, Intrinsics, Near
from popout.data.images import write_png
from popout.data.scene import Scene
from popout.prediction.detector import Detector
from popout.prediction.result import Prediction
from popout.runtime.errors import PopoutError
from popout.runtime.files import prepare_output, write_json
from popout.runtime.jobs import Outcome, Threaded, for_each
from popout.runtime.progress import say
from popout.runtime.settings import require_choice

_PICTURES: dict[str, Callable[[Prediction], np.ndarray]] = {
    "mask": lambda found: found.mask * np.uint8(255),
    "cutout": lambda found: np.asarray(found.cutout),
    "overlay": lambda found: np.asarray(found.overlay),
}


def predict(
    source: str | Path,
    output: str | Path,
    *,
    model: str | Path | Detector | None = None,
    depth: str | Path | None = None,
    save: str | Sequence[str] = (),
    steps: int | None = None,
    depth_near: Near | None = None,
    depth_scale: float | None = None,
    intrinsics: Intrinsics | None = None,
) -> Outcome:
    """Writes a saliency map for a photo, a folder of photos, or a data set.

    `depth` is a lone photo's depth map. `save` adds subfolders: mask, cutout, overlay and box.
    """
    source, folder = Path(source), Path(output)
    extras = [name.strip() for name in (save.split(",") if isinstance(save, str) else save) if name]
    for name in extras:
        require_choice(name, [*_PICTURES, "box"], "--save output")
    if isinstance(model, Detector) and steps is not None:
        raise PopoutError("a loaded Detector has its steps; give them to Detector.from_pretrained")
    options = DepthOptions(depth_near, depth_scale, intrinsics)
    if not source.is_dir():
        data = open_photo(source, None if depth is None else Path(depth), options)
    elif depth is None:
        data = open_dataset(source, ["depth"], options)
    else:
        raise PopoutError(
            f"--depth is for one photo; put a folder's depth maps in {source / 'depth'}"
        )
    for name in ("", *extras):
        prepare_output(
            folder / name, data.inputs, data.output_names(".json" if name == "box" else ".png")
        )
    detector = (
        model if isinstance(model, Detector) else Detector.from_pretrained(model, steps=steps)
    )
    say(*data.notes)

    def read(sample: Sample) -> tuple[Sample, Scene]:
        return sample, sample.read(data.depth_options)

    def detect(item: tuple[Sample, Scene]) -> tuple[Sample, Prediction]:
        return item[0], detector.predict_scene(item[1])

    def write(item: tuple[Sample, Prediction]) -> None:
        sample, found = item
        write_png(folder / f"{sample.stem}.png", found.saliency)
        for name in extras:
            if name == "box":
                write_json(folder / name / f"{sample.stem}.json", found.box and found.box._asdict())
            else:
                write_png(folder / name / f"{sample.stem}.png", _PICTURES[name](found))

    results, failures = for_each(
        data.samples, "Predicting", Threaded(read), detect, Threaded(write, 1)
    )
    return Outcome(folder, len(results), data.problems + failures)
