"""The `check` verb."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from popout.checking.duplicates import fingerprint, same_images
from popout.data.dataset import DataSet, Sample, attach_masks, open_dataset
from popout.data.depth import DepthOptions, Intrinsics, Near
from popout.data.images import shrink, write_png
from popout.data.imports.annotation import Annotation
from popout.data.layout import find_layout
from popout.data.pairing import spread
from popout.data.pictures import depth_picture, tiled, with_mask, with_strokes
from popout.data.scribbles import decode_scribble, scribble_name
from popout.runtime.errors import PopoutError
from popout.runtime.jobs import Threaded, for_each
from popout.runtime.outputs import OutputFolder

_SHEET = "contact-sheet.png"
_SHOWN, _SIDE, _COLUMNS = 36, 200, 9


@dataclass(frozen=True)
class Findings:
    """`lines` describe the data, and each of `failures` names a file that needs attention."""

    lines: list[str]
    failures: list[str]
    sheet: Path


@dataclass(frozen=True)
class _Seen:
    photo: Path
    fingerprint: np.ndarray
    remarks: list[str]
    pictures: list[tuple[str, np.ndarray]]


def check(
    data: str | Path,
    other: str | Path | None = None,
    *,
    output: str | Path = "popout-check",
    depth_near: Near | None = None,
    depth_scale: float | None = None,
    intrinsics: Intrinsics | None = None,
) -> Findings:
    """Reads every file of one or two data sets, and writes `contact-sheet.png` into `output`."""
    options = DepthOptions(depth_near, depth_scale, intrinsics)
    sets = [open_dataset(path, ["depth", "scribble"], options) for path in (data, other) if path]
    results = OutputFolder(Path(output), "check")
    results.require_free([_SHEET], [folder for each in sets for folder in each.inputs])
    lines, failures, seen = [], [], []
    for each in sets:
        try:
            attach_masks(each, find_layout(each.root))
        except PopoutError as error:
            each.problems.append(str(error))
        found, unreadable = _look_at(each)
        lines += _describe(each, found)
        failures += each.problems + _lacking(each) + unreadable
        seen.append(found)
    if other:
        first, second = seen
        pairs = same_images(*([item.fingerprint for item in found] for found in seen))
        lines.append(f"Images in both sets: {len({i for i, _ in pairs})}")
        failures += [f"{first[i].photo}: shows the same as {second[j].photo}" for i, j in pairs]
    pictures = [picture for found in seen for item in found for picture in item.pictures]
    rows = [pictures[start : start + _COLUMNS] for start in range(0, len(pictures), _COLUMNS)]
    rows = rows or [[("Nothing is readable", np.full((1, 1, 3), 255, np.uint8))]]
    results.create()
    with results.rewriting(_SHEET) as sheet:
        write_png(sheet, tiled(rows, _SIDE))
    results.close()
    return Findings(lines, failures, sheet)


def _look_at(data: DataSet) -> tuple[list[_Seen], list[str]]:
    shown = {sample.stem for sample in spread(data.samples, _SHOWN)}

    def look(sample: Sample) -> _Seen:
        scene, remarks = sample.read(data.depth_options, scribble=sample.has_strokes), []
        mask = sample.read_mask(scene.size) if sample.masks else None
        if scene.scribble is not None:
            if not scene.scribble.any():
                raise PopoutError(f"{scribble_name(sample.scribble())}: has no strokes")
            remarks.append(
                f"scribbles stored as {decode_scribble(sample.scribble(), scene.size)[1]}"
            )
        if sample.depths and scene.depth is None:
            remarks.append("depth maps that are constant or empty, and so unused")
        if sample.masks and isinstance(sample.masks[0], Annotation):
            remarks.append(f"masks stored as {sample.masks[0].tool}")
        if mask is not None and not mask.any():
            remarks.append("empty masks")
        pictures = []
        if sample.stem in shown:
            photo = shrink(scene.rgb, _SIDE)
            blank = np.full_like(photo, 255)
            pictures = [
                (sample.stem, with_strokes(photo, scene.scribble)),
                ("depth (near is yellow)", shrink(depth_picture(scene.depth), _SIDE))
                if scene.depth
                else ("no depth", blank),
                ("no mask", blank) if mask is None else ("mask", with_mask(photo, mask)),
            ]
        return _Seen(sample.photo, fingerprint(scene.rgb), remarks, pictures)

    return for_each(data.samples, f"Reading {data.root}", Threaded(look))


def _describe(data: DataSet, seen: list[_Seen]) -> list[str]:
    counts = {
        name: sum(bool(getattr(sample, role)) for sample in data.samples)
        for role, name in (
            ("photos", "photos"),
            ("depths", "depth maps"),
            ("has_strokes", "scribbles"),
            ("masks", "masks"),
        )
    }
    remarks = Counter(remark for item in seen for remark in item.remarks)
    return [
        f"{data.root}: {', '.join(f'{count} {name}' for name, count in counts.items())}",
        *data.notes,
        *(f"{data.root}: {count} {remark}" for remark, count in remarks.items()),
    ]


def _lacking(data: DataSet) -> list[str]:
    """Photos without a kind of partner that others in the set have."""
    return [
        f"{sample.photo}: has no {name}"
        for role, name in (("depths", "depth map"), ("has_strokes", "scribble"), ("masks", "mask"))
        if any(getattr(sample, role) for sample in data.samples)
        for sample in data.samples
        if not getattr(sample, role)
    ]
