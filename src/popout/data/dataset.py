"""A folder of photos, each paired with its depth map, scribble and mask."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from popout.data.decoding import MAP_SUFFIXES
from popout.data.depth import DepthOptions, judge, read_stored, thumbnail
from popout.data.folders import results_in, stem_within, walk, walk_results
from popout.data.images import Size, require_same_shape, resize_nearest, size_of
from popout.data.imports.annotation import Annotation
from popout.data.imports.placing import place
from popout.data.imports.search import Export
from popout.data.layout import Layout, find_layout, require_dense
from popout.data.leftovers import describe_leftovers
from popout.data.masks import Truth, read_truth
from popout.data.pairing import only, pair, pair_by_time, spread
from popout.data.roles import Named
from popout.data.scene import Scene, read_scene
from popout.data.scribbles import Drawing, StrokePair
from popout.runtime.errors import PopoutError
from popout.runtime.files import is_output
from popout.runtime.progress import counted

Role = Literal["depth", "scribble", "mask"]
MaskSource = Path | Annotation


@dataclass
class Sample:
    """The files of one stem. Each list should hold at most one; reading says so if not.

    The stem of a photo in a subfolder is its path without the suffix, such as "cam2/0001".
    """

    stem: str
    photos: list[Path]
    depths: list[Path] = field(default_factory=list)
    scribbles: list[Path | Drawing] = field(default_factory=list)
    masks: list[MaskSource] = field(default_factory=list)

    @property
    def photo(self) -> Path:
        return self.photos[0]

    @property
    def has_strokes(self) -> bool:
        """False also if the scribble is polygons around whole objects, which are a dense mask."""
        return any(not (isinstance(s, Annotation) and s.is_outline) for s in self.scribbles)

    def scribble(self) -> Path | Drawing:
        if not self.scribbles:
            raise PopoutError(f"{self.photo}: has no scribble; draw one with popout annotate")
        return only(self.scribbles)

    def read(self, options: DepthOptions, *, scribble: bool = False) -> Scene:
        return read_scene(
            only(self.photos),
            only(self.depths) if self.depths else None,
            self.scribble() if scribble else None,
            options,
        )

    def read_mask(self, photo: Size) -> np.ndarray:
        """The object as booleans at the photo's size."""
        if not self.masks:
            raise PopoutError(f"{self.photo}: has no mask of the same name")
        source = only(self.masks)
        mask = truth_of(source, photo).mask
        require_same_shape(size_of(mask), photo, str(path_of(source)))
        return resize_nearest(mask.view(np.uint8), photo).view(bool)


def truth_of(source: MaskSource, photo: Size) -> Truth:
    """A mask at its stored size, or at the photo's if polygons come without one."""
    return source.fill(photo) if isinstance(source, Annotation) else read_truth(source)


def path_of(source: Path | Drawing) -> Path:
    return source.path if isinstance(source, Drawing) else source


@dataclass
class DataSet:
    """`problems` name files that pair with nothing; `notes` say what was decided or left out."""

    root: Path
    samples: list[Sample]
    depth_options: DepthOptions
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    inputs: list[Path] = field(default_factory=list)  # folders that results must stay out of

    def attach(
        self, role: str, items: Iterable[tuple[str, Any]], *, report: bool = True
    ) -> list[Any]:
        """Gives named files to the samples that have none in this role yet; returns the rest."""
        pairing = pair([sample.stem for sample in self.samples], items)
        for sample in self.samples:
            if not getattr(sample, role):
                setattr(sample, role, pairing.partners.get(sample.stem, []))
        if report:
            self.report_unpaired(pairing.unpaired)
        return pairing.unpaired

    def report_unpaired(self, items: Iterable[Path | Drawing]) -> None:
        images = defaultdict(list)
        for item in items:
            if isinstance(item, Annotation):
                images[item.path].append(item.image)
            else:
                self.problems.append(f"{path_of(item)}: has no photo of the same name")
        for path, names in images.items():
            more = f" (as for {len(names) - 1} more)" if len(names) > 1 else ""
            self.problems.append(
                f"{path}: annotates {names[0]}, but no one photo has that name and folder{more}"
            )


def open_dataset(
    path: str | Path, roles: Collection[Role], options: DepthOptions | None = None
) -> DataSet:
    """Finds the photos under `path`, at any depth, and their partners in the roles asked for."""
    layout = find_layout(Path(path))
    leftovers = describe_leftovers(layout)
    if not layout.photos:
        advice = leftovers[0] if leftovers else "put them there or in a folder rgb"
        raise PopoutError(f"{layout.rgb}: holds no photos; {advice}")
    samples = [Sample(stem, files) for stem, files in layout.photos.items()]
    data = DataSet(layout.root, samples, options or DepthOptions(), inputs=_input_folders(layout))
    if "depth" in roles:
        _attach_depths(data, layout)
        settle_depth(data)
    if "scribble" in roles:
        _attach_scribbles(data, layout)
    if "mask" in roles:
        attach_masks(data, layout)
    data.notes += leftovers
    return data


def open_photos(photos: Sequence[Path], depth: Path | None, options: DepthOptions) -> DataSet:
    """A data set of photos that were named one by one. `depth` is for a lone one."""
    depths = [] if depth is None else [depth]
    for file in (*photos, *depths):
        if not file.is_file():
            raise PopoutError(f"{file}: no such file")
    samples = [Sample(photo.stem, [photo], depths) for photo in photos]
    data = DataSet(photos[0], samples, options, inputs=[f.parent for f in (*photos, *depths)])
    settle_depth(data)
    return data


def named_maps(folder: Path | None) -> Named:
    """The maps at any depth in a folder that the user has named, each with its stem."""
    if folder is None:
        return []
    is_ours = is_output(folder) or results_in(folder)
    files = (walk_results if is_ours else walk)(folder, MAP_SUFFIXES)
    return [(stem_within(folder, file), file) for file in files]


def _input_folders(layout: Layout) -> list[Path]:
    folders = [layout.rgb, *(files[0].parent for files in layout.photos.values())]
    for part in layout.parts:
        folders += part.map_folders
        folders += [file.parent for f in part.map_folders for _, file in part.maps(f)]
    return list(dict.fromkeys(folders))


def _attach_depths(data: DataSet, layout: Layout) -> None:
    in_folders = [named for part in layout.parts for named in part.maps(part.depth)]
    beside = [named for part in layout.parts for named in part.beside["depth"]]
    unpaired = set(data.attach("depths", in_folders or beside, report=False))
    if in_folders:
        data.attach("depths", beside, report=False)
    waiting = [(stem, file) for stem, file in in_folders or beside if file in unpaired]
    nearest = pair_by_time([s.stem for s in data.samples if not s.depths], waiting)
    if not nearest:
        data.report_unpaired(file for _, file in waiting)
        return
    data.attach("depths", nearest.items())
    note = f"{counted(len(nearest), 'frame')} paired with the depth map nearest in time"
    if spare := sorted(unpaired - set(nearest.values())):
        note += f"; {counted(len(spare), 'depth map')} not used, such as {spare[0]}"
    data.notes.append(f"{data.root}: {note}")


def _attach_scribbles(data: DataSet, layout: Layout) -> None:
    """Images come first, so that strokes edited in popout win over the export they came from."""
    for files in (
        layout.maps(layout.scribble),
        [named for part in layout.parts[1:] for named in part.maps(part.scribble)],
        [named for part in layout.parts for named in part.beside["scribble"]],
        [named for part in layout.parts for named in _stroke_pairs(data, part)],
    ):
        data.attach("scribbles", files)
    _attach_exports(data, layout, "scribbles")


def _stroke_pairs(data: DataSet, layout: Layout) -> list[tuple[str, StrokePair]]:
    if not layout.stroke_pair:
        return []
    on_object, drawn = (dict(layout.maps(folder)) for folder in layout.stroke_pair)
    for stem in sorted(on_object.keys() ^ drawn.keys()):
        lone = on_object.get(stem) or drawn[stem]
        data.problems.append(f"{lone}: needs a file of the same name in both gt and mask")
    return [(s, StrokePair(file, drawn[s])) for s, file in on_object.items() if s in drawn]


def attach_masks(data: DataSet, layout: Layout) -> None:
    """Images come first, and then polygon files."""
    folders = [(part, folder) for part in layout.parts if (folder := part.mask())]
    for _, folder in folders:
        require_dense(folder)
    data.attach("masks", [named for part, folder in folders for named in part.maps(folder)])
    data.attach("masks", [named for part in layout.parts for named in part.beside["mask"]])
    _attach_exports(data, layout, "masks")


def _attach_exports(data: DataSet, layout: Layout, role: Literal["scribbles", "masks"]) -> None:
    named: dict[int, list[tuple[str, Annotation]]] = defaultdict(list)
    is_complete = all(getattr(sample, role) for sample in data.samples)
    for part in layout.parts:
        for rank, folder in enumerate(part.export_folders):
            if folder == part.scribble and role == "masks":
                continue
            if folder != part.scribble and is_complete:
                continue
            found = part.search(folder)
            data.problems += found.problems
            for export in found.exports:
                if export.holds_masks if role == "masks" else export.holds_scribbles:
                    named[rank] += _placed(data, part, export)
                elif not export.holds_masks and not export.holds_scribbles:
                    data.notes.append(f"{export.fault}. Until then it gives no masks")
    for rank in sorted(named):
        data.attach(role, named[rank])
    # A file may be at fault in both roles.
    data.problems, data.notes = list(dict.fromkeys(data.problems)), list(dict.fromkeys(data.notes))


def _placed(data: DataSet, layout: Layout, export: Export) -> list[tuple[str, Annotation]]:
    photos = {stem: files[0] for stem, files in layout.photos.items()}
    images = [annotation.image for annotation in export.annotations]
    stems = export.stems or place(images, photos, layout.rgb)
    drawn = [(s, a) for s, a in zip(stems, export.annotations, strict=True) if not a.is_blank]
    data.report_unpaired(annotation for stem, annotation in drawn if stem is None)
    return [(stem, annotation) for stem, annotation in drawn if stem is not None]


def settle_depth(data: DataSet) -> None:
    """Decides once, from a sample of the set's maps, what they leave open, and notes it."""
    files = [sample.depths[0] for sample in data.samples if sample.depths]
    if missing := len(data.samples) - len(files):
        share = (
            f"{missing} of {len(data.samples)} images have no depth map" if files else "no depth"
        )
        data.notes.append(f"{data.root}: {share}, so colour alone is used there")
    maps = []
    for file in spread(files, 24):
        with suppress(PopoutError):  # it is reported when its turn comes
            maps.append(thumbnail(read_stored(file, data.depth_options)))
    if maps:
        verdict, note = judge(maps, data.depth_options)
        data.depth_options = replace(data.depth_options, verdict=verdict)
        data.notes.append(f"{data.root}: {note}")
