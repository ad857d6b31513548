"""CVAT's XML, for images and for video."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from popout.data.images import Size
from popout.data.imports import shapes
from popout.data.imports.annotation import Annotation, Sheet

_KINDS: dict[str, shapes.Kind] = {"polygon": "polygon", "polyline": "line", "points": "points"}
_Labelled = tuple[str, Element]


def annotations(path: Path, root: Element) -> list[Annotation]:
    """A track lists its shape in every frame, interpolated ones too, so frames stand alone."""
    tracked: dict[tuple[str, int], list[_Labelled]] = defaultdict(list)
    for track in root.findall("track"):
        for element in track:
            if "frame" in element.attrib and element.get("outside") != "1":
                frame = track.get("task_id", ""), int(element.attrib["frame"])
                tracked[frame].append((track.attrib["label"], element))
    found = []
    for image in root.findall("image"):
        drawn = [(e.attrib["label"], e) for e in image if e.tag != "tag"]
        drawn += tracked.pop((image.get("task_id", ""), int(image.get("id", -1))), [])
        read = partial(_read, drawn, image.get("height"), image.get("width"))
        found.append(Annotation(path, "CVAT", image.attrib["name"], read, is_blank=not drawn))
    height, width = (root.findtext(f"meta//original_size/{side}") for side in ("height", "width"))
    for (_, number), drawn in tracked.items():
        name = f"frame_{number:06d}.png"  # as CVAT exports a video's frames
        found.append(Annotation(path, "CVAT", name, partial(_read, drawn, height, width)))
    return found


def _read(drawn: list[_Labelled], height: str | None, width: str | None, size: Size) -> Sheet:
    if width is not None:
        size = shapes.checked_size(height, width)
    ordered = sorted(drawn, key=lambda labelled: int(labelled[1].get("z_order", 0)))
    return Sheet(size, [each for label, element in ordered for each in _shapes(label, element)])


def _shapes(label: str, element: Element) -> list[shapes.Shape]:
    def numbers(*names: str) -> list[float]:
        return [float(element.attrib[name]) for name in names]

    degrees = float(element.get("rotation", 0))
    if element.tag == "skeleton":
        joints = [joint for joint in element.findall("points") if joint.get("outside") != "1"]
        return [each for joint in joints for each in _shapes(label, joint)]
    if element.tag == "mask":
        runs = [int(run) for run in element.attrib["rle"].split(",")]
        bitmap = shapes.from_runs(runs, shapes.checked_size(*numbers("height", "width")))
        return [shapes.shape(label, "bitmap", numbers("left", "top"), bitmap)]
    if element.tag == "box":
        return [shapes.box(label, numbers("xtl", "ytl"), numbers("xbr", "ybr"), degrees)]
    if element.tag == "ellipse":
        return [shapes.ellipse(label, numbers("cx", "cy"), numbers("rx", "ry"), degrees)]
    if element.tag not in _KINDS:
        raise shapes.unknown_shape(element.tag)
    points = [pair.split(",") for pair in element.attrib["points"].split(";") if pair]
    return [shapes.shape(label, _KINDS[element.tag], points)]
