"""The results of a data set's photos in an output folder, with none left there that is stale."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from popout.data.dataset import DataSet, Sample
from popout.runtime.cache import digest
from popout.runtime.outputs import OutputFolder
from popout.runtime.processes import on_main_process
from popout.runtime.progress import counted, say
from popout.runtime.record import Entry

_WHOLE_SET = ""  # the stem of a table or another file that speaks of all photos


class Results:
    """One run of a command over `samples`, which are some or all of the photos in `data`.

    Each result is recorded with a key of what it was made from. Results with another key go just
    before the first new one is written: so a run that cannot start costs nothing, and one that is
    interrupted leaves no mix of two models. Results of other inputs stay.

    Args:
        maker: changes whenever the model or recipe does.
        names: gives the names of the files that this run writes for a stem.
        summaries: the names of the files that it writes for the whole set.
    """

    def __init__(
        self,
        output: OutputFolder,
        data: DataSet,
        samples: Sequence[Sample],
        maker: str,
        names: Callable[[str], list[str]],
        summaries: Collection[str] = (),
    ) -> None:
        self.output, self._data, self._has_cleared = output, data, False
        self._home = output.path.resolve()

        def begin() -> dict[str, Entry]:
            require_room(output, data, samples, names, summaries)
            extras = [name for name in (*names("stem"), *summaries) if "/" in name]
            output.create({name.partition("/")[0] for name in extras})
            origins = {sample.stem: self._origin(sample, maker) for sample in samples}
            key = digest([origin.key for origin in origins.values()])
            whole_set = Entry("", output.command, stem=_WHOLE_SET, maker=maker, key=key)
            return origins | {_WHOLE_SET: whole_set}

        self._origins = on_main_process(begin)
        output.record.reload()

    def entry(self, stem: str, name: str) -> Entry:
        return replace(self._origins[stem], name=name)

    def save(self, stem: str, files: Mapping[str, bytes]) -> list[str]:
        """Writes a photo's files. Gives a line for each that was kept for holding a user's work."""
        self._clear_once()
        return [
            f"{self.output.path / name}: has been changed by hand, and is kept; "
            "delete it to have it made again"
            for name, content in files.items()
            if not self.output.write(self.entry(stem, name), content)
        ]

    def save_summary(self, name: str, write: Callable[[Path], None]) -> None:
        key = self._origins[_WHOLE_SET].key
        with self.output.rewriting(name, stem=_WHOLE_SET, key=key) as path:
            write(path)

    @contextmanager
    def rewriting(self, stem: str, name: str) -> Iterator[Path]:
        """Yields the path of a photo's or clip's file that is too large to hold in memory."""
        self._clear_once()
        origin = self._origins[stem]
        fields = {"photo": origin.photo, "maker": origin.maker, "key": origin.key}
        with self.output.rewriting(name, stem=stem, **fields) as path:
            yield path

    def drop_failed(self, done: Collection[str]) -> None:
        """For the main process, once all have finished: `done` are the stems that succeeded."""
        self._clear_once()
        self.output.record.reload()
        failed = self._origins.keys() - {*done, _WHOLE_SET}
        for entry in self._entries():
            if entry.stem in failed:
                self.output.remove(entry.name, keep_copy=True)

    def close(self) -> None:
        """For the main process. Says what else the folder holds that could mislead."""
        maker = self._origins[_WHOLE_SET].maker
        others = {
            entry.stem
            for entry in self._entries()
            if entry.stem not in self._origins
            and entry.maker != maker
            and os.path.exists(self.output.path / entry.name)
        }
        if others:
            say(
                f"{self.output.path}: also holds results that another model or version made, for "
                f"{counted(len(others), 'other photo')}"
            )
        self.output.close()

    def _entries(self) -> list[Entry]:
        entries = list(self.output.record.entries.values())
        return [e for e in entries if e.stem is not None and self.output.owns(e.name)]

    def _clear_once(self) -> None:
        """Every process does this before it writes. The first finds all that there is to do."""
        if self._has_cleared:
            return
        with self.output.record.lock:
            self.output.record.reload()
            stems, root = {s.stem for s in self._data.samples}, self._data.root.resolve()
            for entry in self._entries():
                if entry.stem in self._origins:
                    if entry.key != self._origins[entry.stem].key:
                        self.output.remove(entry.name, keep_copy=False)
                elif entry.stem in stems or self._has_lost_its_photo(entry, root):
                    self.output.remove(entry.name, keep_copy=True)  # it cannot be made again
        self._has_cleared = True

    def _has_lost_its_photo(self, entry: Entry, root: Path) -> bool:
        photo = Path(os.path.normpath(self._home / entry.photo))
        return photo.is_relative_to(root) and not os.path.exists(photo)

    def _origin(self, sample: Sample, maker: str) -> Entry:
        sources = [*sample.photos, *sample.depths, *sample.scribbles, *sample.masks]
        stamps = [_stamp(getattr(source, "path", source)) for source in sources]
        root = self._data.root if self._data.root.is_dir() else sample.photo
        photo = root.resolve() / os.path.relpath(sample.photo, root)
        is_same_drive = photo.drive == self._home.drive
        return Entry(
            "",
            self.output.command,
            stem=sample.stem,
            photo=os.path.relpath(photo, self._home) if is_same_drive else str(photo),
            maker=maker,
            key=digest(maker, self._data.depth_options, stamps),
        )


def require_room(
    output: OutputFolder,
    data: DataSet,
    samples: Sequence[Sample],
    names: Callable[[str], list[str]],
    summaries: Collection[str] = (),
) -> None:
    """Refuses a folder that these results cannot go to. It is cheap, and writes nothing."""
    wanted = [name for sample in samples for name in names(sample.stem)]
    beside_photos = [sample.photo.parent for sample in data.samples]
    output.require_free([*wanted, *summaries], [*data.inputs, *beside_photos])


def _stamp(file: object) -> tuple[int, int] | None:
    try:
        status = os.stat(str(file))
    except OSError:
        return None  # it is reported when its turn comes
    return status.st_size, status.st_mtime_ns
