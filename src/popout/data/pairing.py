"""Listing a folder's files and pairing them across folders by name."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from popout.runtime.errors import PopoutError

T = TypeVar("T")

_ROLE_SUFFIX = re.compile(
    r"[-_. ](rgb|colou?r|img|image|depths?|d|anno|scribbles?|strokes?|masks?|gt|sal|pred)$"
)
_ROLE_PREFIX = re.compile(r"^(rgb|colou?r|img|image|r|depth|d|scribble|mask|gt)[-_]")


def list_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The folder's files of these types in name order, without hidden ones."""
    try:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in entries if not entry.is_dir()]
    except OSError as error:
        raise PopoutError(f"{folder}: cannot be read as a folder ({error.strerror})") from error
    kept = (n for n in names if n[0] != "." and os.path.splitext(n)[1].lower() in suffixes)
    return [folder / name for name in sorted(kept)]


def plain(stem: str) -> str:
    """A stem without the differences that some file systems erase."""
    return unicodedata.normalize("NFC", stem).casefold()


def _spellings(stem: str) -> tuple[str, str, str]:
    exact = plain(stem)
    bare = _ROLE_SUFFIX.sub("", exact)
    return exact, bare, _ROLE_PREFIX.sub("", bare)


@dataclass
class Pairing(Generic[T]):
    """For each stem its partners, of which there should be one, and the items that fit no stem."""

    partners: dict[str, list[T]] = field(default_factory=dict)
    unpaired: list[T] = field(default_factory=list)


def pair(stems: Sequence[str], items: Iterable[tuple[str, T]]) -> Pairing[T]:
    """Pairs named items with stems: exactly, then without role suffixes, then without prefixes."""
    result: Pairing[T] = Pairing()
    waiting = [(_spellings(name), item) for name, item in items]
    for level in range(3):
        if not waiting:
            break
        free = defaultdict(list)
        for stem in stems:
            if stem not in result.partners:
                free[_spellings(stem)[level]].append(stem)
        left = []
        for spellings, item in waiting:
            matches = free.get(spellings[level], [])
            if len(matches) == 1:
                result.partners.setdefault(matches[0], []).append(item)
            else:
                left.append((spellings, item))
        waiting = left
    result.unpaired = [item for _, item in waiting]
    return result


def by_stem(files: Iterable[Path]) -> dict[str, list[Path]]:
    """Groups files that would share an output name, under the first one's stem."""
    groups = defaultdict(list)
    for file in files:
        groups[plain(file.stem)].append(file)
    return {group[0].stem: group for group in groups.values()}


def only(files: Sequence[T]) -> T:
    """The one file of a stem."""
    if len(files) > 1:
        first, second = (getattr(file, "path", file) for file in files[:2])
        raise PopoutError(f"{first}: has the same name as {second}; keep one or rename it")
    return files[0]


def spread(items: Sequence[T], count: int) -> Sequence[T]:
    """At most `count` items, evenly spaced: enough to learn a folder's conventions from."""
    return items[:: max(-(-len(items) // count), 1)]
