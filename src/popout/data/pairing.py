"""Pairing files with photos by name, or by the time in their names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from popout.runtime.errors import PopoutError

T = TypeVar("T")

# Words in a file's name that tell what it holds, and not which picture it belongs to.
ROLE_WORDS = {
    "rgb": {"rgb", "color", "colour", "img", "image"},
    "depth": {"depth", "depths", "depthmap", "disp", "disparity"},
    "scribble": {"scribble", "scribbles", "stroke", "strokes"},
    "mask": {"mask", "masks", "segmask", "gt"},
}
_ANY_ROLE_WORD = set[str]().union(*ROLE_WORDS.values())
_ROLE_SUFFIX = re.compile(
    r"[-_. ](rgb|colou?r|img|image|depths?|d|anno|scribbles?|strokes?|masks?|gt|sal|pred)$"
)
_ROLE_PREFIX = re.compile(r"^(rgb|colou?r|img|image|r|depth|d|scribble|mask|gt)[-_]")

# Seconds with a fraction, or milli-, micro- or nanoseconds since 1970.
_TIMESTAMP = re.compile(r"(?<!\d)(?:(\d+\.\d{3,})|([12]\d{9})[._]?(\d{3}|\d{6}|\d{9}))(?!\d)")
_TIME_SLACK = (0.1, 0.5)  # seconds: half a frame interval is allowed, within these bounds


def plain(stem: str) -> str:
    """A stem without the differences that some file systems erase."""
    return unicodedata.normalize("NFC", stem).casefold()


def words(name: str) -> list[str]:
    """The runs of letters and of digits, without the signs that an upload drops."""
    return re.findall(r"\d+|[^\W\d_]+", re.sub(r"[^-\w. ]", "", plain(name)))


def spellings(stem: str) -> tuple[str, ...]:
    """Ever looser forms of a stem's last part. Its folders stay as they are."""
    folder, slash, exact = plain(stem).rpartition("/")
    bare = _ROLE_SUFFIX.sub("", exact)
    parts = words(exact)
    forms = (
        exact,
        bare,
        _ROLE_PREFIX.sub("", bare),
        " ".join(parts),
        " ".join(word for word in parts if word not in _ANY_ROLE_WORD),
    )
    return tuple(folder + slash + form for form in forms)


@dataclass
class Pairing(Generic[T]):
    """For each stem its partners, of which there should be one, and the items that fit no stem."""

    partners: dict[str, list[T]] = field(default_factory=dict)
    unpaired: list[T] = field(default_factory=list)


def pair(stems: Sequence[str], items: Iterable[tuple[str, T]]) -> Pairing[T]:
    """Pairs named items with stems: exactly, and what is left by ever looser spellings."""
    result: Pairing[T] = Pairing()
    exact = {plain(stem): stem for stem in stems}
    waiting = []
    for name, item in items:
        if plain(name) in exact:
            result.partners.setdefault(exact[plain(name)], []).append(item)
        else:
            waiting.append((spellings(name), item))
    if not waiting:
        return result
    spelt = {stem: spellings(stem) for stem in stems if stem not in result.partners}
    for level in range(1, len(waiting[0][0])):
        free = defaultdict(list)
        for stem, forms in spelt.items():
            if stem not in result.partners:
                free[forms[level]].append(stem)
        left = []
        for forms, item in waiting:
            matches = free.get(forms[level], [])
            if len(matches) == 1:
                result.partners.setdefault(matches[0], []).append(item)
            else:
                left.append((forms, item))
        waiting = left
    result.unpaired = [item for _, item in waiting]
    return result


def pair_by_time(stems: Iterable[str], items: Iterable[tuple[str, T]]) -> dict[str, T]:
    """For each stem with a timestamp, the item of its folder that is nearest, if one is near."""
    found, timed_items = {}, _by_folder_and_time(items)
    for folder, frames in _by_folder_and_time((stem, stem) for stem in stems).items():
        if not (others := timed_items.get(folder)):
            continue
        times = np.array([time for time, _ in others])
        intervals = np.diff([time for time, _ in frames])
        slack = np.clip(np.median(intervals) / 2 if intervals.size else 0, *_TIME_SLACK)
        for time, stem in frames:
            gaps = np.abs(times - time)
            if gaps.min() <= slack:
                found[stem] = others[gaps.argmin()][1]
    return found


def _by_folder_and_time(items: Iterable[tuple[str, T]]) -> dict[str, list[tuple[float, T]]]:
    groups = defaultdict(list)
    for stem, item in items:
        folder, _, name = plain(stem).rpartition("/")
        if match := _TIMESTAMP.search(name):
            groups[folder].append((float(match[1] or f"{match[2]}.{match[3]}"), item))
    return {folder: sorted(group, key=lambda timed: timed[0]) for folder, group in groups.items()}


def by_stem(items: Iterable[tuple[str, T]]) -> dict[str, list[T]]:
    """Groups named files that would share an output name, under the first one's stem."""
    first: dict[str, str] = {}
    groups = defaultdict(list)
    for stem, item in items:
        groups[first.setdefault(plain(stem), stem)].append(item)
    return dict(groups)


def only(files: Sequence[T]) -> T:
    """The one file of a stem."""
    if len(files) > 1:
        first, second = (getattr(file, "path", file) for file in files[:2])
        if first == second:
            raise PopoutError(f"{first}: annotates two images of one name; keep one or rename it")
        raise PopoutError(f"{first}: has the same name as {second}; keep one or rename it")
    return files[0]


def spread(items: Sequence[T], count: int) -> Sequence[T]:
    """At most `count` items, evenly spaced: enough to learn a folder's conventions from."""
    return items[:: max(-(-len(items) // count), 1)]


def natural_order(stem: str) -> tuple[list[str | int], ...]:
    """A key that sorts folder by folder, with frame2 before frame10."""
    folder, _, name = plain(stem).rpartition("/")
    # In a timestamp, the digits after the point are a fraction.
    name = re.sub(r"(?<=\d{5}\.)\d+", lambda digits: digits[0].ljust(9, "0"), name)
    return tuple(
        [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", part))]
        for part in (folder, name)
    )
