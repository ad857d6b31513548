"""Which folder of a data set holds what."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from popout.data.decoding import IMAGE_SUFFIXES, MAP_SUFFIXES
from popout.data.folders import list_files, list_folders, results_in, stem_within, walk
from popout.data.imports.search import EXPORT_SUFFIXES, Search, search
from popout.data.masks import looks_like_strokes, read_mask
from popout.data.pairing import by_stem, plain, spread
from popout.data.roles import Named, folder_role, plain_name, sort_side_by_side
from popout.runtime.errors import PopoutError
from popout.runtime.files import is_output

ORIGINALS = "originals"  # within the scribbles: files as they were before popout edited them


@dataclass(frozen=True)
class Layout:
    """The role folders within `folder`, which is the data set's `root` or lies inside it.

    `rgb` is `folder` itself if no subfolder is named for photos. Each subfolder without a role is
    then `nested`, with a layout of its own. `stroke_pair` is the folder of object strokes and the
    folder of all strokes.
    """

    root: Path
    folder: Path
    rgb: Path
    depth: Path | None
    scribble: Path | None
    exports: list[Path]
    stroke_pair: tuple[Path, Path] | None
    mask_folders: list[Path]
    nested: list[Path]

    def mask(self) -> Path | None:
        return _single(self.mask_folders, "masks")

    @cached_property
    def parts(self) -> list["Layout"]:
        """This layout and all that are nested in it."""
        inner = [_read_layout(self.root, folder) for folder in self.nested]
        return [self, *(part for layout in inner for part in layout.parts)]

    @property
    def map_folders(self) -> list[Path]:
        folders = self.depth, self.scribble, *self.mask_folders, *(self.stroke_pair or ())
        return [folder for folder in folders if folder]

    @property
    def mask_candidates(self) -> list[Path]:
        """The folders or files that could give dense masks, polygon files among them."""
        if folders := [folder for part in self.parts for folder in part.mask_folders]:
            return folders
        if files := [file for part in self.parts for _, file in part.beside["mask"]]:
            return files
        searches = [part.search(folder) for part in self.parts for folder in part.export_folders]
        exports = [export for found in searches for export in found.exports]
        return [export.annotations[0].path for export in exports if export.holds_masks]

    @cached_property
    def beside(self) -> dict[str, Named]:
        """The files in the photos' folder by role, each with its stem in the data set.

        What popout wrote into a subfolder has the role "result", and is no input.
        """
        files = self._named(self.rgb, MAP_SUFFIXES)
        top = self.rgb if self.folder == self.root else None
        subfolders = {file.parent for _, file in files} - {top}
        results = {file for folder in subfolders for file in results_in(folder)}
        roles = sort_side_by_side([named for named in files if named[1] not in results])
        return roles | {"result": [named for named in files if named[1] in results]}

    @cached_property
    def photos(self) -> dict[str, list[Path]]:
        """By stem, in name order, with those of nested layouts."""
        named = [photo for part in self.parts for photo in part.beside["rgb"]]
        return by_stem(sorted(named, key=lambda photo: photo[1]))

    def maps(self, folder: Path | None) -> Named:
        """A role folder's files by stem, from those subfolders that mirror the photos'."""
        mirrored = {plain(stem).rpartition("/")[0] for stem in self.photos}
        return [
            (stem, file)
            for stem, file in (self._named(folder, MAP_SUFFIXES) if folder else [])
            if file.parent == folder or plain(stem).rpartition("/")[0] in mirrored
        ]

    @property
    def export_folders(self) -> list[Path]:
        """Where other tools' files may lie, the likeliest place first."""
        folders = self.scribble, *self.exports, *self.mask_folders, self.rgb, self.folder
        return [folder for folder in dict.fromkeys(folders) if folder]

    def search(self, folder: Path) -> Search:
        """What other tools have written in one of `export_folders`."""
        files = self._named(folder, EXPORT_SUFFIXES)
        stems = list(self.photos) if files else []
        return search(files, stems, in_scribbles=folder == self.scribble)

    def _named(self, folder: Path, suffixes: Collection[str]) -> Named:
        """A file is named as its photo is: by its path from `root`, or from the top `rgb`."""
        prefix = "".join(f"{name}/" for name in self.rgb.parts[len(self.root.parts) :])
        if self.folder == self.root:
            prefix = ""
        return [
            (prefix + stem_within(folder, file), file) for file in self._files(folder, suffixes)
        ]

    def _files(self, folder: Path, suffixes: Collection[str]) -> Iterator[Path]:
        def is_foreign(inner: Path) -> bool:
            has_other_role = folder == self.rgb and folder_role(inner.name) not in (None, "rgb")
            is_archive = folder == self.scribble and inner.name == ORIGINALS
            return has_other_role or is_archive or is_output(inner)

        if folder == self.folder:  # its subfolders have roles or layouts of their own
            return iter(list_files(folder, suffixes))
        return walk(folder, suffixes, is_foreign)


def find_layout(root: Path) -> Layout:
    return _read_layout(root, root)


def _read_layout(root: Path, folder: Path) -> Layout:
    subfolders = [inner for inner in list_folders(folder) if not is_output(inner)]
    found, prefixed = defaultdict(list), defaultdict(list)
    for inner in subfolders:
        if role := folder_role(inner.name):
            found[role].append(inner)
        elif role := folder_role(inner.name, prefix=".+_"):  # test_images, DUTS-TR-Mask
            prefixed[role].append(inner)
    if "rgb" not in found and prefixed.keys() == {"rgb"} and len(prefixed["rgb"]) > 1:
        prefixed.clear()  # cat_photos and dog_photos are albums
    roles = defaultdict(list, prefixed | found)
    by_name = {plain_name(inner.name): inner for inner in roles["mask"]}
    stroke_pair = None
    if "gt" in by_name and "mask" in by_name and holds_strokes(by_name["mask"]):
        stroke_pair = by_name["gt"], by_name["mask"]
    rgb = _single(roles["rgb"], "photos") or folder
    with_role = {inner for folders in (*found.values(), *prefixed.values()) for inner in folders}
    return Layout(
        root=root,
        folder=folder,
        rgb=rgb,
        depth=_single(roles["depth"] or roles["disparity"], "depth maps"),
        scribble=_single(roles["scribble"], "scribbles"),
        exports=roles["exports"],
        stroke_pair=stroke_pair,
        mask_folders=[inner for inner in roles["mask"] if inner not in (stroke_pair or ())],
        nested=[inner for inner in subfolders if inner not in with_role] if rgb == folder else [],
    )


def is_mask_folder(folder: Path) -> bool:
    """Whether the name says only that this holds masks, and not which data set's."""
    return folder_role(folder.name, prefix="(gt_|test_|train_)?") == "mask"


def holds_strokes(folder: Path) -> bool:
    """Whether a folder of masks holds pen strokes, judged by what most of a sample shows."""
    votes = []
    for file in spread(list(walk(folder, IMAGE_SUFFIXES)), 9):
        try:
            mask = read_mask(file)
        except PopoutError:
            continue  # it is reported when its turn comes
        if mask.any():
            votes.append(looks_like_strokes(mask))
    return 2 * sum(votes) > len(votes)


def require_dense(folder: Path) -> None:
    """Refuses strokes under the two folder names that public scribble sets give them."""
    if folder.name.lower() in ("gt", "mask") and holds_strokes(folder):
        raise PopoutError(
            f"{folder}: holds strokes, not dense masks; give the true masks, or name the folder "
            "ground_truth if the objects really are this thin"
        )


def _single(folders: list[Path], what: str) -> Path | None:
    if len(folders) > 1:
        raise PopoutError(f"{folders[0]} and {folders[1]} could both hold the {what}; rename one")
    return folders[0] if folders else None
