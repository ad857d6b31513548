"""Writes that either happen whole or leave the old file as it was."""

import json
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from popout.runtime.errors import PopoutError

_OUTPUT_MARK, _TAKEN_NAMES = ".popout-output", ".popout-files.json"


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yields a hidden file to fill, which then takes the place of `path`.

    `durable` also survives a power cut. Files that can be made again do without.
    """
    draft = path.with_name(f".{os.getpid()}-{threading.get_ident()}{path.suffix}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            if durable:
                with open(draft, "rb+") as file:
                    os.fsync(file.fileno())
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise PopoutError(f"{path}: cannot be written ({error.strerror or error})") from error


def write_bytes(path: Path, data: bytes, *, durable: bool = True) -> None:
    with replacing(path, durable=durable) as draft:
        draft.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="replace"))


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def is_output(folder: Path) -> bool:
    """Whether popout made this folder, so that its maps never pass for someone's true masks."""
    return (folder / _OUTPUT_MARK).exists()


def prepare_output(folder: Path, inputs: Iterable[Path], names: Iterable[str]) -> None:
    """Makes `folder` ready for files of these `names`, unless that would cost the user a file.

    An empty folder is marked as popout's. In any other, popout lists the names that it has taken.
    """
    if folder.is_dir() and any(folder.samefile(other) for other in inputs if other.is_dir()):
        raise PopoutError(f"{folder}: holds inputs that would be overwritten; choose another -o")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if all(name[0] == "." for name in os.listdir(folder)):
            (folder / _OUTPUT_MARK).touch()
        if is_output(folder):
            return
        wanted, record = set(names), folder / _TAKEN_NAMES
        present = {name for name in wanted if (folder / name).exists()}
        taken = set(json.loads(record.read_bytes())) if record.exists() else set()
    except (OSError, ValueError) as error:
        raise PopoutError(f"{folder}: cannot serve as the output folder ({error})") from error
    if theirs := present - taken:
        raise PopoutError(
            f"{folder / min(theirs)}: would be overwritten; move it or choose another -o"
        )
    write_json(record, sorted(taken | wanted))
