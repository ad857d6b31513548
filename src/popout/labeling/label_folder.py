"""A folder of labels as `label` writes it: masks, their objects, the table and the review page."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from popout.data.dataset import DataSet, Sample
from popout.data.exports.formats import ObjectFiles
from popout.data.exports.results import Results, require_room
from popout.data.images import encode
from popout.data.masks import read_map
from popout.data.objects import with_depth
from popout.data.scene import Scene
from popout.labeling.confidences import (
    MENDED,
    NOTHING_FOUND,
    ONLY_BACKGROUND,
    TABLE_NAME,
    Rating,
    rate,
    read_ratings,
    write_ratings,
)
from popout.labeling.mends import describe_mends, is_mended, mended_label
from popout.labeling.result import Label
from popout.labeling.review import REVIEW_NAME, write_review
from popout.runtime.errors import PopoutError
from popout.runtime.outputs import OutputFolder
from popout.runtime.processes import on_main_process
from popout.runtime.progress import counted, say


class LabelFolder:
    """`samples` are the photos that have a scribble or a mended label, which is their mask."""

    def __init__(self, path: Path, data: DataSet, formats: Collection[str]) -> None:
        self._output, self._data = OutputFolder(path, "label"), data
        self._extras = ObjectFiles(formats)
        self._summaries = [TABLE_NAME, REVIEW_NAME, *self._extras.summaries]
        self._mended = on_main_process(self._find_mended)
        for sample in data.samples:
            if sample.stem in self._mended:
                sample.masks = [path / _name(sample.stem)]
        self.samples = [sample for sample in data.samples if sample.scribbles or sample.masks]
        self._earlier_ratings: dict[str, Rating] = {}

    def require_room(self) -> None:
        require_room(self._output, self._data, self.samples, self._names, self._summaries)

    def begin(self, maker: str) -> None:
        with suppress(PopoutError):  # a table that cannot be read is set aside like any edited one
            self._earlier_ratings = read_ratings(self._output.path / TABLE_NAME)
        self._results = Results(
            self._output, self._data, self.samples, maker, self._names, self._summaries
        )
        for stem in self._mended:  # for those from popout 0.1, the record does not know it yet
            entry = self._output.record.entries[_name(stem)]
            self._output.record.add(replace(entry, command="label", written_by_ns=None))

    def save(self, sample: Sample, scene: Scene, label: Label | None) -> tuple[Rating, list[str]]:
        """Writes a photo's files. `label` is None if it has no scribble, but a mended label.

        Gives its row of the table, and a line for each further file that could not be replaced.
        """
        name = _name(sample.stem)
        if label and scene.scribble is not None and self._save_mask(sample.stem, label.mask):
            rating = rate(label, scene.scribble)
        else:
            mask = replace(sample, masks=[self._output.path / name]).read_mask(scene.size)
            label, rating = mended_label(mask, label.objects if label else []), Rating(1.0, MENDED)
        objects = with_depth(label.objects, scene.depth)
        extras = self._extras.encode(sample.stem, sample.photo.suffix, objects, scene.size)
        return rating, self._results.save(sample.stem, extras)

    def finish(self, ratings: Mapping[str, Rating], method: str) -> None:
        """For the main process, once all have finished."""
        results, path = self._results, self._output.path
        results.drop_failed(ratings)
        table = {
            stem: rating
            for stem, rating in self._earlier_ratings.items()
            if stem not in ratings and (path / _name(stem)).exists()
        }
        table |= dict.fromkeys(self._mended, Rating(1.0, MENDED)) | dict(ratings)
        title = f"Labels: {self._data.root.resolve().name}"
        results.save_summary(TABLE_NAME, lambda file: write_ratings(file, table))
        results.save_summary(
            REVIEW_NAME, lambda file: write_review(file, title, method, self.samples, ratings)
        )
        self._extras.save_summaries(results)
        if mended := sorted(_name(stem) for stem, row in table.items() if row.note == MENDED):
            say(f"{path}: kept {describe_mends(mended)}; delete one to have it made again")
        if empty := sum(row.note in (NOTHING_FOUND, ONLY_BACKGROUND) for row in ratings.values()):
            say(f"{path}: {counted(empty, 'label')} came out empty; {TABLE_NAME} says why")
        results.close()

    def _names(self, stem: str) -> list[str]:
        return [_name(stem), *self._extras.names(stem)]

    def _find_mended(self) -> set[str]:
        """Among this set's labels, and any others that popout is sure to have written."""
        record = self._output.record
        stems = {sample.stem for sample in self._data.samples}
        stems |= {entry.stem for entry in record.entries.values() if entry.stem and entry.key}
        return {stem for stem in stems if is_mended(record, _name(stem))}

    def _save_mask(self, stem: str, mask: np.ndarray) -> bool:
        """False if a mended label stands in its place."""
        name, pixels = _name(stem), mask * np.uint8(255)
        if not self._results.save(stem, {name: encode(pixels)}):
            return True
        is_only_saved_again = np.array_equal(read_map(self._output.path / name), pixels)
        if is_only_saved_again:
            self._output.adopt(self._results.entry(stem, name))
        return is_only_saved_again


def _name(stem: str) -> str:
    return f"{stem}.png"
