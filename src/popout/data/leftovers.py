"""Files that look like inputs, but that a data set does not read."""

from pathlib import Path

from popout.data.decoding import MAP_SUFFIXES
from popout.data.folders import walk
from popout.data.layout import ORIGINALS, Layout
from popout.runtime.files import is_output
from popout.runtime.progress import counted

_OTHER_PICTURES = {".gif", ".jxl", ".jp2", ".psd", ".tga", ".hdr", ".pbm", ".pnm", ".mpo", ".dcm"}
_CAMERA_RAW = {".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".raw"}
_RECORDINGS = {".mp4", ".mov", ".avi", ".mkv", ".webm", ".m4v", ".bag", ".oni", ".svo"}
_OTHER_ARRAYS = {".mat", ".h5", ".hdf5", ".dpt", ".ply", ".pcd"}
_INPUT_LIKE = MAP_SUFFIXES | _OTHER_PICTURES | _CAMERA_RAW | _RECORDINGS | _OTHER_ARRAYS
_NAMED = 5


def describe_leftovers(layout: Layout) -> list[str]:
    """One line that counts them and names one of each kind, or no line if there are none."""
    used = set()
    for part in layout.parts:
        used |= {file for files in part.beside.values() for _, file in files}
        used |= {file for folder in part.map_folders for _, file in part.maps(folder)}
    archives = {part.scribble / ORIGINALS for part in layout.parts if part.scribble}
    files = walk(layout.root, _INPUT_LIKE, lambda folder: folder in archives or is_output(folder))
    left = [file for file in files if file not in used]
    if not left:
        return []
    kinds: dict[tuple[Path, str], Path] = {}
    for file in left:
        kinds.setdefault((file.parent, file.suffix.lower()), file)
    named = left if len(left) <= _NAMED else list(kinds.values())[:_NAMED]
    names = ", ".join(file.relative_to(layout.root).as_posix() for file in named)
    more = f" and {len(left) - len(named)} more" if len(left) > len(named) else ""
    count = counted(len(left), "file")
    return [f"{layout.root}: {count} not read, for the type or the folder: {names}{more}"]
