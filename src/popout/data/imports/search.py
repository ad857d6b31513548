"""Telling which tool wrote the files in a folder, and whether they hold strokes or outlines."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from popout.data.arrays import Unfit
from popout.data.imports import coco, cvat, label_studio, labelme, yolo
from popout.data.imports.annotation import Annotation, Sheet, has_strokes, ink_of, paint, parsing
from popout.data.pairing import pair, spread
from popout.data.scribbles import BACKGROUND, OBJECT, UNLABELLED
from popout.runtime.errors import PopoutError

EXPORT_SUFFIXES = frozenset({".json", ".xml", ".txt"})
_MASK_TOOLS = (coco.TOOL, yolo.TOOL)  # made for whole objects, and not for strokes
_SAMPLED = 12
_ANY_SIZE = (256, 256)  # for a look at shapes whose file names no size


@dataclass
class Export:
    """One file for many images, or one file for each, which `stems` then pairs with photos.

    `fault` is why a sound file may be of no use, as when it has only bounding boxes.
    """

    annotations: list[Annotation]
    stems: list[str] | None = None
    holds_scribbles: bool = True
    holds_masks: bool = False
    fault: str = ""


@dataclass
class Search:
    exports: list[Export] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def search(files: list[tuple[str, Path]], stems: Sequence[str], *, in_scribbles: bool) -> Search:
    """Reads a folder's named `files`. Whatever lies `in_scribbles` is strokes, or is a problem."""
    found = Search()
    for suffix, reader in ((".json", labelme), (".txt", yolo)):
        named = pair(stems, [(stem, file) for stem, file in files if file.suffix.lower() == suffix])
        own = [(stem, file) for stem, partners in named.partners.items() for file in partners]
        # A few looks save parsing thousands, which may also be a camera's notes on each frame.
        if any(_is_one_image(file) for _, file in spread(own, _SAMPLED)):
            annotations = [reader.annotation(file, stem) for stem, file in own]
            found.exports.append(Export(annotations, [stem for stem, _ in own]))
    taken = {each.path for export in found.exports for each in export.annotations}
    strays: dict[str, list[Annotation]] = defaultdict(list)  # of one image, but named otherwise
    for _, file in files:
        if file in taken:
            continue
        try:
            annotations = _read_export(file)
        except PopoutError as error:
            found.problems.append(str(error))
            continue
        if annotations and annotations[0].tool in (labelme.TOOL, yolo.TOOL):
            strays[annotations[0].tool] += annotations
        elif annotations:
            found.exports.append(Export(annotations))
        elif in_scribbles and file.suffix.lower() != ".txt":
            found.problems.append(f"{file}: holds no labelme, CVAT or Label Studio strokes")
    found.exports += [Export(annotations) for annotations in strays.values()]
    if not in_scribbles:
        for export in found.exports:
            _classify(export)
    return found


def _read_export(path: Path) -> list[Annotation]:
    """Empty if this is some other kind of file."""
    with parsing(path, "annotation file"):
        if path.suffix.lower() == ".txt":
            is_stray = yolo.is_in_labels(path) and yolo.starts_with_a_shape(path)
            return [yolo.annotation(path, path.name)] if is_stray else []
        if path.suffix.lower() == ".xml":
            return cvat.annotations(path, ElementTree.parse(path).getroot())
        content = json.loads(path.read_bytes())
        if labelme.is_labelme(content):
            return [labelme.annotation(path, str(content.get("imagePath") or path.name))]
        if coco.is_coco(content):
            return coco.annotations(path, content)
        return label_studio.annotations(path, content)


def _is_one_image(path: Path) -> bool:
    """Whether a file that is named after a photo is labelme's or YOLO's."""
    with suppress(PopoutError), parsing(path, "file"):
        if path.suffix.lower() == ".json":
            return labelme.is_labelme(json.loads(path.read_bytes()))
        return yolo.is_in_labels(path) or yolo.starts_with_a_shape(path)
    return False


def _classify(export: Export) -> None:
    """Outlines are areas alone, with no background marked beside them. A sample decides."""
    sheets, drawn = [], [each for each in export.annotations if not each.is_blank]
    for annotation in spread(drawn, _SAMPLED):
        with suppress(PopoutError), parsing(annotation.path, "file"):  # reported in its turn
            try:
                sheets.append(annotation.read(_ANY_SIZE))
            except Unfit as error:
                export.fault = f"{annotation.path}: {error}"
    kinds = {each.kind for sheet in sheets for each in sheet.shapes if ink_of(each.label) == OBJECT}
    is_scribbled = any(has_strokes(s.shapes) or _marks_background(s) for s in sheets)
    if export.annotations[0].tool in _MASK_TOOLS:
        export.holds_masks = (bool(kinds) or not export.fault) and not is_scribbled
        export.holds_scribbles = is_scribbled
    else:  # painted pixels alone may be a wide brush, and rectangles alone bounding boxes
        export.holds_masks = "polygon" in kinds and not is_scribbled
    for annotation in export.annotations:
        annotation.is_outline = export.holds_masks


def _marks_background(sheet: Sheet) -> bool:
    """False if shapes labelled as background only cut holes into objects."""
    backgrounds, objects = (
        [each for each in sheet.shapes if ink_of(each.label) == ink] for ink in (BACKGROUND, OBJECT)
    )
    if not backgrounds:
        return False
    marked = paint(Sheet(sheet.size, backgrounds), UNLABELLED) > 0
    covered = paint(Sheet(sheet.size, objects), UNLABELLED) > 0
    return bool(2 * (marked & covered).sum() < marked.sum())
