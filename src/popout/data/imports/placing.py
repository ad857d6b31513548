"""Finding the photo that an export's path stands for, though the folders have moved since."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path, PureWindowsPath

from popout.data.pairing import plain, spellings
from popout.data.roles import folder_role

Folders = tuple[str, ...]


def place(images: Sequence[str], photos: Mapping[str, Path], base: Path) -> list[str | None]:
    """For each of an export's `images`, the stem to pair it by; None unless one folder fits.

    `photos` are by stem, and lie under `base`. A path's folders must agree with the photo's, as
    far as both go, so that cam2/0001.jpg never lands on cam1/0001.jpg.
    """
    paths = [PureWindowsPath(image) for image in images]  # it splits at either kind of slash
    written = [_folders(path.parts[:-1]) for path in paths]
    prefixes_by_name, real_folders = defaultdict(set), {}
    for stem, photo in photos.items():
        prefix, name = stem[: stem.rfind("/") + 1], stem[stem.rfind("/") + 1 :]
        prefixes_by_name[spellings(name)[-1]].add(prefix)
        real_folders[prefix] = photo.parent
    fitting: dict[Folders, set[str]] = {folders: set() for folders in written}
    for prefix, folder in real_folders.items():
        for folders in _best_fits(list(fitting), folder, base):
            fitting[folders].add(prefix)

    stems: list[str | None] = []
    for path, folders in zip(paths, written, strict=True):
        prefixes = fitting[folders] & prefixes_by_name[spellings(path.stem)[-1]]
        stems.append(prefixes.pop() + path.stem if len(prefixes) == 1 else None)
    claims = Counter(stem for stem, _ in set(zip(stems, written, strict=True)))
    return [stem if claims[stem] == 1 else None for stem in stems]


def _best_fits(written: list[Folders], folder: Path, base: Path) -> list[Folders]:
    """Those of the export's folders that end most like `folder`. A bare name fits anywhere."""
    whole, own = _folders(folder.absolute().parts), _folders(folder.relative_to(base).parts)
    shared = {folders: _shared_ending(folders, whole) for folders in written}
    agreeing = [folders for folders in written if shared[folders] >= min(len(folders), len(own))]
    most = max((shared[folders] for folders in agreeing), default=0)
    return [folders for folders in agreeing if shared[folders] == most or not folders]


def _folders(parts: Sequence[str]) -> Folders:
    """Without those such as "images", which tell no two photos apart."""
    return tuple(plain(part) for part in parts if part != ".." and folder_role(part) != "rgb")


def _shared_ending(first: Folders, second: Folders) -> int:
    pairs = zip(reversed(first), reversed(second), strict=False)
    return len(list(takewhile(lambda names: names[0] == names[1], pairs)))
