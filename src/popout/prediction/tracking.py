"""Keeping each object's id from frame to frame."""

from dataclasses import replace

import numpy as np

from popout.data.images import Size, resize_nearest
from popout.data.objects import Object, ids_of
from popout.prediction.motion import SIDE, Motion

_PATIENCE = 15  # frames for which an object that is out of sight keeps its place and id
_LEAST_OVERLAP = 0.1  # IoU
_LAST_ID = 65535  # the most that a PNG holds; then ids start again from 1


class Tracker:
    def __init__(self) -> None:
        self._places = np.zeros((SIDE, SIDE), np.uint16)  # where each id was last seen
        self._unseen: dict[int, int] = {}
        self._issued = 0

    def __call__(self, objects: list[Object], size: Size, motion: Motion | None) -> list[Object]:
        """The objects under their lasting ids. Without `motion` the scene, and each id, is new."""
        before = (
            np.zeros_like(self._places) if motion is None else motion.carry(self._places, False)
        )
        now = resize_nearest(ids_of(objects, size), (SIDE, SIDE))
        for each in objects:  # even one that is too thin to show at this size needs a cell
            if each.area * SIDE**2 < 8 * size[0] * size[1]:
                middle = np.add(each.box[:2], each.box[2:]) * SIDE // 2 // size[::-1]
                now[middle[1], middle[0]] = each.id
        lasting, matches = np.zeros(len(objects) + 1, np.uint16), _matches(now, before)
        for each in objects:
            lasting[each.id] = matches.get(each.id) or self._new_id()
        self._unseen = {key: age + 1 for key, age in self._unseen.items() if age < _PATIENCE}
        self._unseen |= dict.fromkeys(lasting[1:].tolist(), 0)
        is_missed = np.zeros(_LAST_ID + 1, bool)
        is_missed[[key for key, age in self._unseen.items() if age]] = True
        self._places = np.where(now > 0, lasting[now], before * is_missed[before])
        return [replace(each, id=int(lasting[each.id])) for each in objects]

    def _new_id(self) -> int:
        while True:
            self._issued = self._issued % _LAST_ID + 1
            if self._issued not in self._unseen:
                return self._issued


def _matches(now: np.ndarray, before: np.ndarray) -> dict[int, int]:
    """Pairs the ids of two maps one to one, those that overlap most first."""
    both = (now > 0) & (before > 0)
    pairs, shared = np.unique(now[both].astype(int) << 16 | before[both], return_counts=True)
    new, old = pairs >> 16, pairs & _LAST_ID
    overlaps = shared / (np.bincount(now.ravel())[new] + np.bincount(before.ravel())[old] - shared)
    matches: dict[int, int] = {}
    for index in np.argsort(-overlaps, kind="stable"):
        is_free = new[index] not in matches and old[index] not in matches.values()
        if is_free and overlaps[index] >= _LEAST_OVERLAP:
            matches[int(new[index])] = int(old[index])
    return matches
