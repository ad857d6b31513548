"""Labels that have been mended by hand since popout wrote them."""

from collections.abc import Sequence

import cv2
import numpy as np

from popout.data.images import encode, size_of
from popout.data.masks import read_map
from popout.data.objects import Object, ids_of, objects_from_ids
from popout.labeling.result import Label
from popout.runtime.errors import PopoutError
from popout.runtime.progress import counted
from popout.runtime.record import Record, State

_NAMED = 10


def is_mended(record: Record, name: str) -> bool:
    entry = record.entries.get(name)
    if entry is None or entry.command not in ("label", ""):
        return False
    state = record.state(name)
    if state is not State.UNVERIFIED:
        return state is State.CHANGED
    # popout 0.1 kept no hash, but no image editor writes the very bytes that it did.
    path = record.folder / name
    try:
        return encode(read_map(path)) != path.read_bytes()
    except PopoutError:
        return True


def describe_mends(names: Sequence[str]) -> str:
    listed = ", ".join(names[:_NAMED]) + (", ..." if len(names) > _NAMED else "")
    return f"{counted(len(names), 'label')} mended by hand ({listed})"


def mended_label(mask: np.ndarray, before: Sequence[Object]) -> Label:
    """The label of a mended boolean mask [H, W], given the objects that it had before.

    Added pixels join the nearest object that they touch, or else become an object of their own.
    """
    from skimage.segmentation import watershed

    ids = ids_of(before, size_of(mask)).astype(np.int32) * mask
    # Flooding flat ground spreads every object at the same pace.
    ids = watershed(np.zeros_like(mask, np.uint8), ids, connectivity=2, mask=mask)
    is_new = mask & (ids == 0)
    _, pieces = cv2.connectedComponents(is_new.view(np.uint8))
    ids[is_new] = pieces[is_new] + ids.max()
    return Label(mask, 1.0, objects_from_ids(ids, [1.0] * int(ids.max())))
