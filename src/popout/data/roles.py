"""What the name of a folder, or of a file among the photos, says that it holds."""

import re
from collections import defaultdict
from pathlib import Path

from popout.data.decoding import IMAGE_SUFFIXES, JPEG_SUFFIXES
from popout.data.pairing import ROLE_WORDS, by_stem, pair, pair_by_time, words

Named = list[tuple[str, Path]]

_FOLDER_NAMES = {
    "rgb": r"rgbs?|imgs?|images?|colou?rs?|photos?|jpegimages",
    "depth": r"depths?|depth_?(maps?|images?|imgs?)",
    "disparity": r"disps?|disparity|disparities",
    "scribble": r"scribbles?|strokes?",
    "mask": r"masks?|gts?|ground_?truths?",
    "exports": r"annotations?|labels?",
}
_PARTNER_ROLES = ("depth", "scribble", "mask")


def plain_name(folder: str) -> str:
    return re.sub(r"[- ]", "_", folder.lower())


def folder_role(name: str, prefix: str = "(gt_)?") -> str | None:
    """The role that a folder's name spells, after a prefix that matches this pattern."""
    name = plain_name(name)
    roles = (r for r, names in _FOLDER_NAMES.items() if re.fullmatch(rf"{prefix}({names})", name))
    return next(roles, None)


def without_photo_folders(stem: str) -> str:
    """Gives "day1/a" for "day1/rgb/a"."""
    *folders, name = stem.split("/")
    return "/".join([*(f for f in folders if folder_role(f, "(.+_)?") != "rgb"), name])


def sort_side_by_side(files: Named) -> dict[str, Named]:
    """Sorts a folder of photos by role, for sensors that write color_0.png beside depth_0.npy.

    A word in its name makes a file a partner only if there is a photo for it, or for others like
    it. For a JPEG, half of the photos must have such a partner, so that face_mask.jpg stays a
    photo even beside face.jpg. An array with no such word is depth if it has a photo.
    """
    claimed: dict[str, Named] = defaultdict(list)
    for stem, file in files:
        claimed[_file_role(file)].append((stem, file))
    found = {"rgb": claimed["rgb"]}
    stems = list(by_stem(claimed["rgb"]))
    for role in _PARTNER_ROLES:
        paired = _with_a_photo(stems, claimed[role], by_time=role == "depth")
        found[role] = []
        for stem, file in claimed[role]:
            if file.suffix.lower() in JPEG_SUFFIXES:
                is_partner = file in paired and 2 * len(paired) >= len(stems)
            else:
                is_partner = bool(paired) or words(file.stem)[-1] == role == "depth"
            if is_partner:
                found[role].append((stem, file))
            elif file.suffix.lower() in IMAGE_SUFFIXES:
                found["rgb"].append((stem, file))
    if not found["depth"]:
        paired = _with_a_photo(stems, claimed["array"], by_time=True)
        found["depth"] = [(stem, file) for stem, file in claimed["array"] if file in paired]
    return found


def _file_role(file: Path) -> str:
    said = set(words(file.stem))
    for role in reversed(_PARTNER_ROLES):  # depth_mask is a mask, but gt_depth is depth
        if said & ROLE_WORDS[role] - {"gt"}:
            return role
    if "gt" in said:
        return "mask"
    return "rgb" if file.suffix.lower() in IMAGE_SUFFIXES else "array"


def _with_a_photo(stems: list[str], files: Named, *, by_time: bool) -> set[Path]:
    paired = {file for partners in pair(stems, files).partners.values() for file in partners}
    if by_time and files and not paired:
        return set(pair_by_time(stems, files).values())
    return paired
