"""Which subfolder of a data set holds what."""

import re
from dataclasses import dataclass
from pathlib import Path

from popout.data.images import IMAGE_SUFFIXES
from popout.data.masks import looks_like_strokes, read_mask
from popout.data.pairing import list_files, spread
from popout.runtime.errors import PopoutError
from popout.runtime.files import is_output

_ROLES = {
    "rgb": r"rgbs?|imgs?|images?|colou?rs?|photos?|jpegimages",
    "depth": r"depths?|depth_?(maps?|images?|imgs?)",
    "scribble": r"scribbles?|strokes?",
    "mask": r"masks?|gts?|ground_?truths?",
    "exports": r"annotations?",
}


@dataclass(frozen=True)
class Layout:
    """`stroke_pair` is the folder of object strokes and the folder of all strokes."""

    rgb: Path
    depth: Path | None
    scribble: Path | None
    exports: Path | None
    stroke_pair: tuple[Path, Path] | None
    mask_candidates: list[Path]

    def mask(self) -> Path | None:
        return _single(self.mask_candidates, "masks")


def find_layout(root: Path) -> Layout:
    try:
        folders = sorted(
            f for f in root.iterdir() if f.name[0] != "." and f.is_dir() and not is_output(f)
        )
    except OSError as error:
        raise PopoutError(f"{root}: cannot be read as a folder ({error.strerror})") from error
    names = {folder: _plain_name(folder) for folder in folders}
    found = {
        role: [folder for folder in folders if re.fullmatch(rf"(gt_)?({pattern})", names[folder])]
        for role, pattern in _ROLES.items()
    }
    others = [folder for folder in folders if not any(folder in each for each in found.values())]
    for role, pattern in _ROLES.items():  # test_images, DUTS-TR-Mask
        found[role] = found[role] or [
            f for f in others if re.fullmatch(rf".+_({pattern})", names[f])
        ]
    plain = {names[folder]: folder for folder in found["mask"]}
    stroke_pair = None
    if "gt" in plain and "mask" in plain and holds_strokes(plain["mask"]):
        stroke_pair = plain["gt"], plain["mask"]
    return Layout(
        rgb=_single(found["rgb"], "photos") or root,
        depth=_single(found["depth"], "depth maps"),
        scribble=_single(found["scribble"], "scribbles"),
        exports=_single(found["exports"], "annotations"),
        stroke_pair=stroke_pair,
        mask_candidates=[folder for folder in found["mask"] if folder not in (stroke_pair or ())],
    )


def is_mask_folder(folder: Path) -> bool:
    """Whether the name says only that this holds masks, and not which data set's."""
    return bool(re.fullmatch(rf"(gt_|test_|train_)?({_ROLES['mask']})", _plain_name(folder)))


def _plain_name(folder: Path) -> str:
    return re.sub(r"[- ]", "_", folder.name.lower())


def holds_strokes(folder: Path) -> bool:
    """Whether a folder of masks holds pen strokes, judged by what most of a sample shows."""
    votes = []
    for file in spread(list_files(folder, IMAGE_SUFFIXES), 9):
        try:
            mask = read_mask(file)
        except PopoutError:
            continue  # it is reported when its turn comes
        if mask.any():
            votes.append(looks_like_strokes(mask))
    return 2 * sum(votes) > len(votes)


def require_dense(folder: Path) -> None:
    """Refuses strokes under the two folder names that public scribble sets give them."""
    if folder.name.lower() in ("gt", "mask") and holds_strokes(folder):
        raise PopoutError(
            f"{folder}: holds strokes, not dense masks; give the true masks, or name the folder "
            "ground_truth if the objects really are this thin"
        )


def _single(folders: list[Path], what: str) -> Path | None:
    if len(folders) > 1:
        raise PopoutError(f"{folders[0]} and {folders[1]} could both hold the {what}; rename one")
    return folders[0] if folders else None
