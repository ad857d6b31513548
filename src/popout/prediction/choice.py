"""Choosing among the objects of a photo."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from popout.data.depth import Depth
from popout.data.objects import Object, ids_of
from popout.data.space import depth_window
from popout.ops.holes import fill_holes
from popout.prediction.heights import heights
from popout.prediction.result import Prediction
from popout.runtime.errors import PopoutError
from popout.runtime.settings import require_choice

Pick = Literal["all", "nearest", "largest"]


@dataclass(frozen=True)
class Choice:
    """The limits are in metres, and come before the `pick`."""

    pick: Pick = "all"
    max_distance: float | None = None
    min_height: float | None = None

    def __post_init__(self) -> None:
        require_choice(self.pick, get_args(Pick), "--pick")
        for name, limit in (("max-distance", self.max_distance), ("min-height", self.min_height)):
            if limit is not None and not 0 <= limit < np.inf:
                raise PopoutError(f"--{name} is in metres, from 0 on, not {limit}")

    def apply(self, found: Prediction, name: str = "the photo") -> Prediction:
        """With only the chosen objects, and a map that is 0 on the others and around them."""
        if self == Choice():
            return found
        chosen = self._within_limits(found.objects, found.depth, name)
        if self.pick == "largest":
            chosen = sorted(chosen, key=lambda each: -each.area)[:1]
        elif self.pick == "nearest":
            if found.depth is None:
                raise PopoutError(f"{name}: has no depth map, which --pick nearest needs")
            depth = found.depth
            chosen = sorted(chosen, key=lambda each: _order_of_distance(each, depth))[:1]
        return replace(found, saliency=found.saliency * _territory(found, chosen), known=chosen)

    def _within_limits(self, objects: list[Object], depth: Depth | None, name: str) -> list[Object]:
        """An object that cannot be measured is not known to be within them, and is left out."""
        if self.max_distance is None and self.min_height is None:
            return objects
        if depth is None or not depth.is_metric:
            raise PopoutError(
                f"{name}: has no depth in metres, which --max-distance and --min-height need; "
                "give a metric map, or its --depth-scale"
            )
        if (least := self.min_height) is not None:
            measured = zip(objects, heights(objects, depth), strict=True)
            objects = [each for each, height in measured if height is not None and height >= least]
        if (most := self.max_distance) is not None:
            objects = [each for each in objects if (each.distance or np.inf) <= most]
        return objects


def _order_of_distance(found: Object, depth: Depth) -> float:
    """The distance or, if depth is relative, a number in the same order."""
    if depth.is_metric:
        return found.distance or np.inf
    metres = depth.metres[depth_window(depth, found.photo_size, found.box.window)]
    metres = metres[found.patch_at(metres.shape) & np.isfinite(metres)]
    return float(np.median(metres)) if metres.size else np.inf


def _territory(found: Prediction, chosen: list[Object]) -> np.ndarray:
    """The chosen objects with their soft edges: what is nearer to them than to any other mask."""
    own, mask = ids_of(chosen, found.saliency.shape) > 0, found.mask
    return fill_holes(own, mask) if chosen else own
