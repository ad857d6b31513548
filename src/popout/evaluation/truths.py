"""Finding the true masks that `evaluate` is pointed at."""

from dataclasses import dataclass, field
from pathlib import Path

from popout.data.dataset import MaskSource, named_maps, open_dataset
from popout.data.decoding import MAP_SUFFIXES
from popout.data.folders import list_files, list_folders, real_path, results_in, stem_within, walk
from popout.data.layout import find_layout, is_mask_folder, require_dense
from popout.data.pairing import by_stem
from popout.data.roles import Named, folder_role
from popout.runtime.errors import PopoutError
from popout.runtime.files import is_output


@dataclass(frozen=True)
class TruthSet:
    """`subfolder` holds its maps within a method's folder, and is "" if it is the only set."""

    name: str
    subfolder: str
    masks: dict[str, list[MaskSource]]
    problems: list[str] = field(default_factory=list)


def find_truth_sets(root: Path) -> list[TruthSet]:
    """`root` is a folder of masks, a data set, or a folder of either.

    It may be an output of popout's, since the user has named it. Nothing inside it may.
    """
    place = real_path(root)
    name = (place.parent if is_mask_folder(place) else place).name
    if labels := _own_labels(root):
        return [TruthSet(name, "", by_stem(labels))]
    if found := _read_set(root, name, ""):
        return [found]
    sets = []
    for folder in find_layout(root).nested:
        try:
            found = _read_set(folder, folder.name, folder.name) or _read_nested(folder)
        except PopoutError as error:
            found = TruthSet(folder.name, folder.name, {}, [str(error)])
        if found:
            sets.append(found)
    if not any(each.masks for each in sets):
        raise PopoutError(sets[0].problems[0] if sets else _why_none(root))
    return sets


def _own_labels(folder: Path) -> Named:
    """The maps of a folder that popout has written maps to, unless it is a data set."""
    layout, results = find_layout(folder), results_in(folder)
    if layout.rgb != folder or layout.map_folders or not (is_output(folder) or results):
        return []
    maps = named_maps(folder)
    return maps if is_output(folder) or any(file in results for _, file in maps) else []


def _read_set(folder: Path, name: str, subfolder: str) -> TruthSet | None:
    """None if the folder has no masks of its own, though its subfolders may."""
    layout = find_layout(folder)
    masks = layout.mask()
    if masks and (found := _read_folder(masks, name, subfolder)):
        return found
    searches = map(layout.search, layout.export_folders)
    if layout.beside["mask"] or any(e.holds_masks for found in searches for e in found.exports):
        return _read_data_set(folder, name, subfolder)
    is_data_set = any(folder_role(inner.name) for inner in list_folders(folder))
    if is_data_set and not is_mask_folder(real_path(folder)):
        raise PopoutError(_why_none(folder))  # or its photos would pass for masks
    return _read_folder(folder, name, subfolder) if list_files(folder, MAP_SUFFIXES) else None


def _read_nested(folder: Path) -> TruthSet | None:
    """One of several sets, with all its masks in subfolders."""
    read = _read_data_set if find_layout(folder).mask_candidates else _read_folder
    return read(folder, folder.name, folder.name)


def _read_data_set(folder: Path, name: str, subfolder: str) -> TruthSet:
    data = open_dataset(folder, ["mask"])
    with_masks = {sample.stem: sample.masks for sample in data.samples if sample.masks}
    return TruthSet(name, subfolder, with_masks, data.problems)


def _read_folder(masks: Path, name: str, subfolder: str) -> TruthSet | None:
    require_dense(masks)
    files = [(stem_within(masks, file), file) for file in walk(masks, MAP_SUFFIXES)]
    return TruthSet(name, subfolder, by_stem(files)) if files else None


def _why_none(folder: Path) -> str:
    for inner in list_folders(folder):
        if is_output(inner) and folder_role(inner.name, prefix="(.+_)?") == "mask":
            return (
                f"{inner}: was written by popout, so it is not taken for true masks; "
                "to score against it all the same, name it instead of the data set"
            )
    return f"{folder}: holds no masks, nor a set that has some"
