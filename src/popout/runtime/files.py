"""Writes that either happen whole or leave the old file as it was."""

import errno
import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from popout.runtime.errors import PopoutError, SetupError

OUTPUT_MARK = ".popout-output"
_DRAFT_PREFIX = ".popout-draft-"


@contextmanager
def explaining_failure(path: Path) -> Iterator[None]:
    """A failed write stops the command: a full or read-only disk is no image's fault."""
    try:
        yield
    except OSError as error:
        kind = PopoutError if error.errno == errno.ENAMETOOLONG else SetupError
        raise kind(f"{path}: cannot be written ({error.strerror or error})") from error


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yields a hidden file to fill, which then takes the place of `path`.

    `durable` also survives a power cut. Files that can be made again do without.
    """
    with explaining_failure(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        # A folder, so that it also holds whatever temporary files the writer makes.
        with TemporaryDirectory(prefix=_DRAFT_PREFIX, dir=path.parent) as folder:
            draft = Path(folder, f".draft{path.suffix}.part")
            yield draft
            if durable:
                with open(draft, "rb+") as file:
                    os.fsync(file.fileno())
            os.replace(draft, path)


def remove_drafts(folder: Path, older_than_seconds: float) -> None:
    """Removes what `replacing` left in `folder` when it was killed."""
    for draft in folder.glob(f"{_DRAFT_PREFIX}*"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime >= older_than_seconds:
                shutil.rmtree(draft)


def write_bytes(path: Path, data: bytes, *, durable: bool = True) -> None:
    with replacing(path, durable=durable) as draft:
        draft.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="replace"))


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def is_output(folder: Path) -> bool:
    """Whether popout made this folder, so that its maps never pass for someone's true masks."""
    return (folder / OUTPUT_MARK).exists()


def mark_as_output(folder: Path) -> None:
    write_text(folder / OUTPUT_MARK, "popout never reads this folder as a data set's input.\n")
