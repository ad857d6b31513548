"""The `label` verb."""

from collections.abc import Sequence
from pathlib import Path

from popout.data.dataset import Sample, open_dataset
from popout.data.depth import DepthOptions, Intrinsics, Near
from popout.data.exports.formats import FORMATS
from popout.data.scene import Scene
from popout.labeling.cached import CachedLabeler
from popout.labeling.confidences import Rating
from popout.labeling.label_folder import LabelFolder
from popout.labeling.labeler import Labeler
from popout.labeling.scribbled import drop_empty_scribbles, note_left_out
from popout.runtime.errors import PopoutError
from popout.runtime.jobs import Outcome, Threaded, for_each
from popout.runtime.processes import on_main_process
from popout.runtime.progress import say
from popout.runtime.settings import ConfigLike, read_choices


def label(
    data: str | Path,
    output: str | Path,
    *,
    recipe: str | None = None,
    sam: str | Path | None = None,
    config: ConfigLike = None,
    save: str | Sequence[str] = (),
    device: str | None = None,
    depth_near: Near | None = None,
    depth_scale: float | None = None,
    intrinsics: Intrinsics | None = None,
) -> Outcome:
    """Writes a mask for each scribbled photo in `data`, `confidence.csv` and `review.html`.

    `save` adds subfolders with each label's separate objects: objects, coco and yolo.
    Labels are cached by content, so running it again only labels what is new or changed.
    A label in `output` that has been mended by hand is kept, and the other files follow it.
    """
    labeler = Labeler(recipe, sam, config, device=device)
    formats = read_choices(save, FORMATS, "--save output")
    dataset = open_dataset(
        data, ["depth", "scribble"], DepthOptions(depth_near, depth_scale, intrinsics)
    )
    drop_empty_scribbles(dataset)
    folder = LabelFolder(Path(output), dataset, formats)
    if not folder.samples:
        cause = dataset.problems[0] if dataset.problems else "draw some with popout annotate"
        raise PopoutError(f"{data}: no photo has a scribble; {cause}")
    folder.require_room()  # before SAM is downloaded
    note_left_out(dataset, len(folder.samples))
    say(*dataset.notes, f"Labelling by {labeler.describe()}")
    cached = CachedLabeler(labeler)
    folder.begin(labeler.fingerprint())

    def read(sample: Sample) -> tuple[Sample, Scene]:
        return sample, sample.read(dataset.depth_options, scribble=bool(sample.scribbles))

    def label_one(item: tuple[Sample, Scene]) -> tuple[str, Rating, list[str]]:
        sample, scene = item
        found = cached(sample, scene) if sample.scribbles else None
        return sample.stem, *folder.save(sample, scene, found)

    done, failures = for_each(folder.samples, "Labelling", Threaded(read, 1), label_one)
    ratings = {stem: rating for stem, rating, _ in done}
    on_main_process(lambda: folder.finish(ratings, labeler.describe()))
    kept = [line for _, _, lines in done for line in lines]
    return Outcome(Path(output), len(done), dataset.problems + failures + kept)
