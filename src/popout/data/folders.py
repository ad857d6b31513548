"""Listing files and walking subfolders."""

import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from popout.data.notices import warn_once
from popout.runtime.errors import PopoutError
from popout.runtime.files import is_output
from popout.runtime.record import Record

# What `--save` adds to an output folder, beside the subfolders that mirror the photos'.
_EXTRAS = frozenset({"mask", "cutout", "overlay", "box", "objects", "coco", "yolo"})
_THUMBNAIL_FOLDERS = frozenset({"@eaDir", "__MACOSX"})  # of Synology and of macOS archives


def list_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The folder's own files of these types in name order, without hidden ones."""
    return [
        folder / entry.name
        for entry in _entries(folder)
        if os.path.splitext(entry.name)[1].lower() in suffixes and not _is_folder(entry)
    ]


def list_folders(folder: Path) -> list[Path]:
    """The subfolders in name order, without hidden ones and links that lead back up."""
    return [
        folder / entry.name
        for entry in _entries(folder)
        if _is_folder(entry)
        and entry.name not in _THUMBNAIL_FOLDERS
        and _may_enter(folder / entry.name)
        and not (entry.is_symlink() and _leads_back(folder / entry.name))
    ]


def walk(
    folder: Path, suffixes: Collection[str], skip: Callable[[Path], bool] = is_output
) -> Iterator[Path]:
    """The files of these types at any depth, except within subfolders that `skip` is true of."""
    yield from list_files(folder, suffixes)
    for subfolder in list_folders(folder):
        if not skip(subfolder):
            yield from walk(subfolder, suffixes, skip)


def walk_results(
    folder: Path, suffixes: Collection[str], mirrored: Collection[str] = ()
) -> Iterator[Path]:
    """Like `walk`, for a folder that popout may have written: its maps, without their extras.

    `mirrored` names subfolders that hold maps, even if an extra is called the same.
    """
    extras = {folder / name for name in _EXTRAS if name not in mirrored}
    return walk(folder, suffixes, extras.__contains__)


def results_in(folder: Path) -> set[Path]:
    """What popout has written into a folder, which may be a user's and so bear no mark."""
    return {folder / name for name in Record(folder).entries}


def stem_within(folder: Path, file: Path) -> str:
    """The path from `folder` to `file` without its suffix, such as "cam2/0001"."""
    return "/".join([*file.parts[len(folder.parts) : -1], file.stem])


def real_path(path: Path) -> Path:
    """Like `Path.resolve`, which raises for a looping link."""
    return Path(os.path.realpath(path))


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted((e for e in entries if e.name[0] != "."), key=lambda entry: entry.name)
    except OSError as error:
        raise PopoutError(f"{folder}: cannot be read as a folder ({error.strerror})") from error


def _may_enter(folder: Path) -> bool:
    if not (allowed := os.access(folder, os.R_OK | os.X_OK)):
        warn_once(f"{folder}: cannot be read as a folder, and is left out")
    return allowed


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # a link may loop


def _leads_back(link: Path) -> bool:
    target = real_path(link)
    return any(real_path(above).is_relative_to(target) for above in link.absolute().parents)
