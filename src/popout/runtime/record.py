"""What popout wrote in an output folder, and whether it has changed since.

The record is a journal with one JSON line for each write; a name's last line counts. A line is
added before its file appears, so a kill never leaves a file of popout's that the record lacks.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from enum import Enum, auto
from pathlib import Path

from filelock import FileLock

from popout.runtime.files import OUTPUT_MARK, explaining_failure, write_text

PRIVATE_FOLDER = ".popout"
BEING_WRITTEN = "*"  # in place of a hash


class State(Enum):
    MISSING = auto()
    UNCHANGED = auto()
    CHANGED = auto()  # popout wrote it, and somebody has edited it
    FOREIGN = auto()  # popout never wrote it
    UNVERIFIED = auto()  # popout 0.1 may have written it, and kept no hash


@dataclass(frozen=True)
class Entry:
    """One file, by its POSIX path inside the folder. An empty `command` is not known.

    `hashes` are the contents that count as popout's. A file from popout 0.1 has none, but was
    written no later than `written_by_ns`. A result names its photo by `stem` and by a path from
    the folder, its model or recipe by `maker`, and all that it was made from by `key`.
    """

    name: str
    command: str
    hashes: tuple[str, ...] = ()
    written_by_ns: int | None = None
    stem: str | None = None
    photo: str = ""
    maker: str = ""
    key: str = ""


def hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def hash_file(path: Path) -> str | None:
    """None if there is no readable file."""
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


class Record:
    """Reading writes nothing. Any number of threads and processes may add at once."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._journal = folder, folder / PRIVATE_FOLDER / "record.jsonl"
        self.lock = FileLock(folder / PRIVATE_FOLDER / "record.lock")
        self.entries: dict[str, Entry] = {}
        self.reload()

    def reload(self) -> None:
        has_journal = self._journal.exists()
        found = self._read() if has_journal else _entries_of_version_0_1(self.folder)
        self.entries = {entry.name: entry for entry in found}

    def state(self, name: str) -> State:
        path, entry = self.folder / name, self.entries.get(name)
        content = hash_file(path)
        if not os.path.lexists(path):
            return State.MISSING
        if entry is None or content is None:
            return State.FOREIGN
        if entry.written_by_ns is not None and path.stat().st_mtime_ns <= entry.written_by_ns:
            return State.UNVERIFIED
        is_ours = content in entry.hashes or BEING_WRITTEN in entry.hashes
        return State.UNCHANGED if is_ours else State.CHANGED

    def add(self, entry: Entry) -> None:
        if self.entries.get(entry.name) != entry:
            with explaining_failure(self._journal), self.lock, open(self._journal, "ab") as file:
                file.write(_line(entry).encode())
            self.entries[entry.name] = entry

    def compact(self) -> None:
        """Rewrites the journal with one line for each name."""
        with explaining_failure(self._journal), self.lock:
            self.reload()
            write_text(self._journal, "".join(map(_line, self.entries.values())))

    def _read(self) -> Iterator[Entry]:
        with open(self._journal, "rb") as file:
            for line in file:
                with suppress(ValueError, TypeError, KeyError):  # a line that a kill cut short
                    fields = json.loads(line)
                    entry = Entry(**fields | {"hashes": tuple(fields["hashes"])})
                    if _stays_inside(entry.name):
                        yield entry


def _line(entry: Entry) -> str:
    return "\n" + json.dumps(asdict(entry))  # the break comes first, to end a line cut short


def _stays_inside(name: str) -> bool:
    """A folder may come from somebody else, and its record must not reach beyond it."""
    path = Path(name)
    return not path.anchor and ".." not in path.parts


def _entries_of_version_0_1(folder: Path) -> Iterator[Entry]:
    """popout 0.1 left an empty mark in a folder of its own, and a list of names in any other."""
    for subfolder in ("", "mask", "cutout", "overlay", "box"):
        files = _files_of_version_0_1(folder / subfolder)
        table = folder / subfolder / "confidence.csv"  # written after the last label
        for file in files:
            name = file.relative_to(folder).as_posix()
            stem = file.stem if subfolder or file.suffix == ".png" else None
            if table in files and file.suffix == ".png":
                yield Entry(name, "label", written_by_ns=table.stat().st_mtime_ns, stem=stem)
            else:
                command = "predict" if subfolder else ""
                yield Entry(name, command, written_by_ns=file.stat().st_mtime_ns, stem=stem)


def _files_of_version_0_1(folder: Path) -> set[Path]:
    mark, listing = folder / OUTPUT_MARK, folder / ".popout-files.json"
    names = []
    if mark.exists() and mark.stat().st_size == 0:
        names = [name for name in os.listdir(folder) if name[0] != "."]
    elif listing.exists():
        with suppress(ValueError):  # then its files count as the user's
            names = [name for name in json.loads(listing.read_bytes()) if _stays_inside(name)]
    return {folder / name for name in names if (folder / name).is_file()}
