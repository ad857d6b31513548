"""The one place that decides whether popout may write over a file or delete it."""

import os
import shutil
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from popout.runtime.errors import PopoutError
from popout.runtime.files import (
    explaining_failure,
    mark_as_output,
    remove_drafts,
    replacing,
    write_bytes,
)
from popout.runtime.progress import counted, say
from popout.runtime.record import (
    BEING_WRITTEN,
    PRIVATE_FOLDER,
    Entry,
    Record,
    State,
    hash_bytes,
    hash_file,
)

_ABANDONED_SECONDS = 600  # a younger draft may belong to another command that is still running


class OutputFolder:
    """A folder that `command` writes to. Names are POSIX paths inside it.

    Only a file that is exactly as popout wrote it is ever lost. Any other is left where it is,
    or has a copy in `.popout/earlier`.
    """

    def __init__(self, path: Path, command: str) -> None:
        self.path, self.command = path, command
        self.private = path / PRIVATE_FOLDER
        self._earlier = self.private / "earlier"
        self._folders = {path}
        with explaining_failure(path):
            self.record = Record(path)
            self._set_aside_before = self._set_aside()

    def require_free(self, names: Collection[str], inputs: Iterable[Path] = ()) -> None:
        """Refuses if a name is taken by a user or another command, or lies among `inputs`."""
        self._folders |= {self.path / parent for name in names for parent in Path(name).parents}
        taken = {_identity(folder) for folder in set(inputs) if os.path.isdir(folder)}
        for folder in sorted(self._folders):
            if os.path.isdir(folder) and _identity(folder) in taken:
                raise PopoutError(
                    f"{folder}: holds inputs that would be overwritten; choose another -o"
                )
        for name, count in Counter(names).items():
            if count > 1:
                raise PopoutError(
                    f"{self.path / name}: would be written twice; rename the photos' subfolder"
                )
        present = sorted(name for name in names if os.path.lexists(self.path / name))
        self.record.reload()  # after the look, so that it knows whatever was there
        for name in present:
            if name not in self.record.entries:
                raise PopoutError(
                    f"{self.path / name}: would be overwritten; move it or choose another -o"
                )
            if not self.owns(name):
                raise PopoutError(
                    f"{self.path / name}: is from popout {self.record.entries[name].command}, "
                    "and would be overwritten; choose another -o"
                )

    def create(self, subfolders: Iterable[str] = ()) -> None:
        """Makes the folder and its record. Each folder that holds nothing else is marked."""
        with explaining_failure(self.path):
            self.private.mkdir(parents=True, exist_ok=True)
            self.record.compact()
            for folder in (self.path, *(self.path / name for name in subfolders)):
                if not folder.exists() or all(name[0] == "." for name in os.listdir(folder)):
                    mark_as_output(folder)

    def owns(self, name: str) -> bool:
        """Whether this command wrote a file of this name, whatever has become of it."""
        entry = self.record.entries.get(name)
        return entry is not None and entry.command in (self.command, "")

    def write(self, entry: Entry, content: bytes) -> bool:
        """Writes a result. Gives False, and writes nothing, if a user's work is in its place."""
        path, new = self.path / entry.name, hash_bytes(content)
        old = hash_file(path)
        if old == new:
            self.record.add(replace(entry, hashes=(new,)))
            return True
        state = self.record.state(entry.name)
        if state in (State.CHANGED, State.FOREIGN):
            return False
        if state is State.UNVERIFIED:
            self._copy_aside(entry.name)
        # A kill may leave either content.
        self.record.add(replace(entry, hashes=(new, old) if old else (new,)))
        write_bytes(path, content)
        if os.path.exists(twin := self._earlier_path(entry.name, new)):
            twin.unlink(missing_ok=True)
        return True

    @contextmanager
    def rewriting(self, name: str, **origin: str) -> Iterator[Path]:
        """Yields the path of a file that must be up to date, such as a report, to be written to.

        If it has been edited, a copy is set aside first. `origin` holds fields of its `Entry`.
        """
        path, entry = self.path / name, replace(Entry(name, self.command), **origin)  # type: ignore[arg-type]
        if self.record.state(name) not in (State.MISSING, State.UNCHANGED):
            self._copy_aside(name)
        self.record.add(replace(entry, hashes=(BEING_WRITTEN,)))
        try:
            yield path
        finally:
            self.adopt(entry)

    def adopt(self, entry: Entry) -> None:
        """Records a file, as it is now, as this command's."""
        content = hash_file(self.path / entry.name)
        self.record.add(replace(entry, hashes=(content,) if content else ()))

    def remove(self, name: str, *, keep_copy: bool) -> None:
        """Takes away a result that is out of date, unless it holds a user's work."""
        state = self.record.state(name)
        if state in (State.UNCHANGED, State.UNVERIFIED):
            if keep_copy or state is State.UNVERIFIED:
                self._copy_aside(name)
            with explaining_failure(self.path / name):
                (self.path / name).unlink(missing_ok=True)

    def close(self) -> None:
        """Clears away what a killed command left, and says what has been set aside."""
        for folder in self._folders:
            remove_drafts(folder, _ABANDONED_SECONDS)
        if moved := self._set_aside() - self._set_aside_before:
            say(f"{self._earlier}: now holds {counted(len(moved), 'file')} that had to make way")

    def _set_aside(self) -> set[Path]:
        return {path for path in self._earlier.rglob("*") if path.is_file()}

    def _earlier_path(self, name: str, content_hash: str) -> Path:
        """Named by content, so that one copy never takes the place of another."""
        path = self._earlier / name
        return path.with_stem(f"{path.stem}.{content_hash[:12]}")

    def _copy_aside(self, name: str) -> None:
        path = self.path / name
        with replacing(self._earlier_path(name, hash_file(path) or "")) as draft:
            shutil.copyfile(path, draft)


def _identity(folder: Path) -> tuple[int, int]:
    status = folder.stat()
    return status.st_dev, status.st_ino
