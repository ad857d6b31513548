"""The page on which to look over a folder's labels."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from popout.data.dataset import Sample
from popout.data.images import shrink
from popout.data.masks import read_mask
from popout.data.pictures import with_mask, with_strokes
from popout.data.scene import read_scene
from popout.labeling.confidences import MENDED, NOTHING_FOUND, ONLY_BACKGROUND, Rating, rank
from popout.reports.page import THUMBNAIL_SIDE, Card, Gallery, write_page
from popout.runtime.jobs import in_threads
from popout.runtime.progress import counted

REVIEW_NAME = "review.html"
_MOST_CARDS = 200  # in each gallery, so that no kind of label crowds out another
_GALLERIES = {
    NOTHING_FOUND: "Empty, although an object is marked",
    ONLY_BACKGROUND: "Empty, as only background is marked",
    "": "The least confident, worst first",
    MENDED: "Mended by hand",
}


def write_review(
    path: Path, title: str, method: str, samples: Sequence[Sample], ratings: Mapping[str, Rating]
) -> None:
    """Shows the labels that `ratings` names, which lie beside `path`."""
    by_stem, ranked = {sample.stem: sample for sample in samples}, rank(ratings)

    def card(stem: str) -> Card:
        sample, rating = by_stem[stem], ratings[stem]
        scene = read_scene(sample.photo, scribble=sample.scribble() if sample.scribbles else None)
        photo = shrink(scene.rgb, THUMBNAIL_SIDE)
        pictures = {
            "photo": photo,
            "strokes": with_strokes(photo, scene.scribble),
            "mask": with_mask(photo, read_mask(path.parent / f"{stem}.png")),
        }
        return Card(stem, rating.note or f"confidence {rating.confidence:.2f}", pictures)

    galleries = []
    for note, heading in _GALLERIES.items():
        if stems := [stem for stem in ranked if ratings[stem].note == note]:
            shown = stems[:_MOST_CARDS]
            cards = in_threads(card, shown, 2)
            galleries.append(Gallery(f"{heading}: {len(shown)} of {len(stems)}", cards))
    summary = (
        f"{counted(len(ratings), 'label')} by {method}. Add strokes or edit a file to mend it."
    )
    write_page(path, title, summary, galleries=galleries)
