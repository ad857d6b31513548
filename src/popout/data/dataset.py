"""A folder of photos, each paired with its depth map, scribble and mask."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from popout.data.annotations import EXPORT_SUFFIXES, LabelmeFile, is_labelme, read_export
from popout.data.depth import DepthOptions, decide_near, read_stored
from popout.data.images import IMAGE_SUFFIXES, Size, require_same_shape, resize_nearest, size_of
from popout.data.layout import Layout, find_layout, require_dense
from popout.data.masks import read_mask
from popout.data.pairing import by_stem, list_files, only, pair, spread
from popout.data.scene import Scene, read_scene
from popout.data.scribbles import Drawing, StrokePair
from popout.runtime.errors import PopoutError

Role = Literal["depth", "scribble", "mask"]
MAP_SUFFIXES = IMAGE_SUFFIXES | {".npy"}
_DEPTH_NAME = re.compile(r"[-_. ]depth$", re.IGNORECASE)


@dataclass
class Sample:
    """The files of one stem. Each list should hold at most one; reading says so if not."""

    stem: str
    photos: list[Path]
    depths: list[Path] = field(default_factory=list)
    scribbles: list[Path | Drawing] = field(default_factory=list)
    masks: list[Path] = field(default_factory=list)

    @property
    def photo(self) -> Path:
        return self.photos[0]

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
        if not self.masks:
            raise PopoutError(f"{self.photo}: has no mask of the same name")
        mask = read_mask(only(self.masks))
        require_same_shape(size_of(mask), photo, str(self.masks[0]))
        return resize_nearest(mask.view(np.uint8), photo).view(bool)


@dataclass
class DataSet:
    """`problems` name files that pair with nothing; `notes` say what was decided about depth."""

    root: Path
    samples: list[Sample]
    depth_options: DepthOptions
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    inputs: list[Path] = field(default_factory=list)  # folders that results must stay out of

    def output_names(self, suffix: str = ".png") -> list[str]:
        return [sample.stem + suffix for sample in self.samples]

    def attach(self, role: str, items: Iterable[tuple[str, Any]], *, report: bool = True) -> None:
        """Gives named files to the samples that have none in this role yet."""
        pairing = pair([sample.stem for sample in self.samples], items)
        for sample in self.samples:
            if not getattr(sample, role):
                setattr(sample, role, pairing.partners.get(sample.stem, []))
        if report:
            self.problems += dict.fromkeys(
                f"{getattr(item, 'path', item)}: "
                f"{'annotates an image that has' if isinstance(item, Drawing) else 'has'} "
                "no photo of the same name"
                for item in pairing.unpaired
            )


def open_dataset(
    path: str | Path, roles: Collection[Role], options: DepthOptions | None = None
) -> DataSet:
    """Finds the photos under `path` and their partners in the roles asked for."""
    root = Path(path)
    layout = find_layout(root)
    photos = list_files(layout.rgb, IMAGE_SUFFIXES)
    # Some sensors write a-color.png and a-depth.png side by side.
    beside = [] if layout.depth else [p for p in photos if _DEPTH_NAME.search(p.stem)]
    photos = sorted(set(photos) - set(beside)) if beside else photos
    if not photos:
        raise PopoutError(f"{layout.rgb}: holds no photos; put them there or in a folder rgb")
    samples = [Sample(stem, files) for stem, files in by_stem(photos).items()]
    data = DataSet(root, samples, options or DepthOptions())
    folders = [layout.rgb, layout.depth, layout.scribble, *layout.mask_candidates]
    data.inputs = [folder for folder in (*folders, *(layout.stroke_pair or ())) if folder]
    if "depth" in roles:
        data.attach("depths", named_maps(layout.depth) or [(file.stem, file) for file in beside])
        settle_depth(data)
    if "scribble" in roles:
        _attach_scribbles(data, layout)
    if "mask" in roles:
        attach_masks(data, layout)
    return data


def attach_masks(data: DataSet, layout: Layout) -> None:
    if folder := layout.mask():
        require_dense(folder)
        data.attach("masks", named_maps(folder))


def open_photo(photo: Path, depth: Path | None, options: DepthOptions) -> DataSet:
    """A data set of one photo."""
    files = [photo] if depth is None else [photo, depth]
    for file in files:
        if not file.is_file():
            raise PopoutError(f"{file}: no such file")
    data = DataSet(
        photo, [Sample(photo.stem, [photo], files[1:])], options, inputs=[f.parent for f in files]
    )
    settle_depth(data)
    return data


def named_maps(folder: Path | None) -> list[tuple[str, Path]]:
    return [(file.stem, file) for file in list_files(folder, MAP_SUFFIXES)] if folder else []


def _attach_scribbles(data: DataSet, layout: Layout) -> None:
    """Images come first, so that strokes edited in popout win over the export they came from."""
    data.attach("scribbles", named_maps(layout.scribble))
    if layout.stroke_pair:
        on_object, drawn = (dict(named_maps(folder)) for folder in layout.stroke_pair)
        for stem in sorted(on_object.keys() ^ drawn.keys()):
            lone = on_object.get(stem) or drawn[stem]
            data.problems.append(f"{lone}: needs a file of the same name in both gt and mask")
        pairs = [(s, StrokePair(file, drawn[s])) for s, file in on_object.items() if s in drawn]
        data.attach("scribbles", pairs)
    stems = [sample.stem for sample in data.samples]
    for folder in dict.fromkeys((layout.scribble, layout.exports, layout.rgb, data.root)):
        is_dedicated = folder == layout.scribble
        if folder is None or (not is_dedicated and all(s.scribbles for s in data.samples)):
            continue
        files = list_files(folder, EXPORT_SUFFIXES)
        named = pair(stems, [(file.stem, file) for file in files if file.suffix.lower() == ".json"])
        drawings: list[tuple[str, Drawing]] = [
            (stem, LabelmeFile(file)) for stem, found in named.partners.items() for file in found
        ]
        # One look saves parsing thousands, which may also be a camera's notes on each frame.
        if drawings and not is_labelme(drawings[0][1].path):
            drawings = []
        for file in sorted(set(files) - {drawing.path for _, drawing in drawings}):
            try:
                exported = read_export(file)
                if is_dedicated and not exported:
                    raise PopoutError(f"{file}: holds no labelme, CVAT or Label Studio strokes")
                drawings += [(Path(name).stem, drawing) for name, drawing in exported]
            except PopoutError as error:
                data.problems.append(str(error))
        data.attach("scribbles", drawings)


def settle_depth(data: DataSet) -> None:
    """Decides the set's polarity once, from a sample of its maps, and notes what it found."""
    files = [sample.depths[0] for sample in data.samples if sample.depths]
    if missing := len(data.samples) - len(files):
        share = (
            f"{missing} of {len(data.samples)} images have no depth map" if files else "no depth"
        )
        data.notes.append(f"{data.root}: {share}, so colour alone is used there")
    kinds, relative, metric = set(), list[np.ndarray](), list[np.ndarray]()
    for file in spread(files, 24):
        try:
            stored = read_stored(file, data.depth_options)
        except PopoutError:
            continue  # it is reported when its turn comes
        kinds.add(stored.describe())
        (metric if stored.unit else relative).append(resize_nearest(stored.values, (48, 48)))
    if not kinds:
        return
    options, note = (
        data.depth_options,
        f"{data.root}: depth is read as {' and '.join(sorted(kinds))}",
    )
    if options.near or options.scale:
        note += f"; near is {options.near or 'dark'}, as asked"
    elif relative:
        near, agreeing = decide_near(relative)
        data.depth_options = replace(options, guessed_near=near)
        votes = f"{agreeing} of {len(relative)} maps say so"
        note += f"; near is {near} ({votes}; --depth-near overrides this)"
    elif decide_near(metric)[0] == "bright":
        note += ", but large values look near; if they are disparity, add --depth-near bright"
    else:
        note += " (--depth-scale overrides this)"
    data.notes.append(note)
