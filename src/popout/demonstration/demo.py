"""The `demo` verb."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from popout.data.dataset import open_dataset
from popout.data.images import read_photo, write_png
from popout.data.masks import read_map
from popout.data.pictures import depth_picture, tiled, with_mask, with_strokes
from popout.demonstration.motorcycle import CAMERA, NAME, write_dataset
from popout.labeling.label import label
from popout.labeling.labeler import Labeler
from popout.prediction.predict import predict
from popout.runtime.errors import PopoutError
from popout.runtime.hub import model_folder
from popout.runtime.jobs import Outcome
from popout.runtime.outputs import OutputFolder
from popout.runtime.progress import say
from popout.training.train import train

_PICTURE = "demo.png"


def demo(output: str | Path = "popout-demo", *, device: str | None = None) -> Path:
    """Labels a photo, predicts, fine-tunes, and gives the path of a picture of the stages."""
    folder, data = Path(output), Path(output, "data")
    own = OutputFolder(folder, "demo")
    is_demo_data = (data / "rgb" / f"{NAME}.png").exists()
    own.require_free([_PICTURE] if is_demo_data else [_PICTURE, data.name])
    model_folder(Labeler().config.sam)  # offline, `label` would advise an option that demo lacks
    own.create()
    write_dataset(data)
    say("1/3: from the strokes to a label")
    labels = _picture(label(data, folder / "labels", intrinsics=CAMERA, device=device))
    say("2/3: the shipped detector, which sees no strokes")
    shipped = _picture(predict(data, folder / "shipped", device=device))
    say("3/3: a short training on that label, and its prediction")
    with TemporaryDirectory() as run:
        plain = dict.fromkeys(("empty_share", "twin_share", "colour_fault_share"), 0)
        settings = {"train": {"validations": 1, "learning_rate": 5e-4, **plain}}
        train(
            data,
            run,
            from_model="shipped",
            max_steps=30,
            batch_size=1,
            labels=labels.parent,
            config=settings,
            device=device,
        )
        tuned = _picture(predict(data, folder / "tuned", model=run, save="cutout", device=device))
    dataset = open_dataset(data, ["depth", "scribble"])
    scene = dataset.samples[0].read(dataset.depth_options, scribble=True)
    assert scene.depth is not None
    stages = [
        ("1. Photo and strokes", with_strokes(scene.rgb, scene.scribble)),
        ("2. Depth", depth_picture(scene.depth)),
        ("3. Label from the strokes", with_mask(scene.rgb, read_map(labels))),
        ("4. Shipped detector, no strokes", np.dstack([read_map(shipped)] * 3)),
        ("5. After 30 steps on this one label", np.dstack([read_map(tuned)] * 3)),
        ("6. Its cut-out", read_photo(tuned.parent / "cutout" / tuned.name)),
    ]
    with own.rewriting(_PICTURE) as path:
        write_png(path, tiled([stages[:3], stages[3:]], 480))
    own.close()
    return path


def _picture(outcome: Outcome) -> Path:
    if outcome.failures:
        raise PopoutError(outcome.failures[0])
    return outcome.folder / f"{NAME}.png"
