"""What the detector finds in one photo."""

from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np
from PIL import Image

from popout.data.depth import Depth
from popout.data.images import Photo, resize
from popout.data.masks import THRESHOLD
from popout.data.objects import Box, Object
from popout.data.pictures import with_mask
from popout.data.scene import Scene
from popout.prediction.cutouts import cut_out
from popout.prediction.splitting import split_objects

_LOGITS = np.linspace(-6.4, 6.4, 256)  # beyond these a probability rounds to 0 or 255
_SALIENCY_OF_LOGIT = np.rint(255 / (1 + np.exp(-_LOGITS))).astype(np.uint8)


@dataclass(frozen=True)
class Prediction:
    """`photo` is the upright uint8 photo [H, W, 3], and `saliency` [H, W] is 255 x probability.

    `known` holds the objects if a stream or a choice has settled them.
    """

    photo: np.ndarray
    saliency: np.ndarray
    depth: Depth | None = field(default=None, repr=False)
    original: Photo | None = field(default=None, repr=False)
    known: list[Object] | None = field(default=None, repr=False)

    @classmethod
    def from_logits(cls, logits: np.ndarray, scene: Scene) -> "Prediction":
        """Resizes logits rather than probabilities, which keeps edges crisp at any size."""
        levels = (logits - np.float32(_LOGITS[0])) * np.float32(255 / np.ptp(_LOGITS))
        enlarged = resize(np.rint(levels).clip(0, 255).astype(np.uint8), scene.size)
        saliency = cv2.LUT(enlarged, _SALIENCY_OF_LOGIT)
        if scene.original is not None and scene.original.opacity is not None:
            saliency[scene.original.opacity == 0] = 0
        return cls(scene.photo, saliency, scene.depth, scene.original)

    @cached_property
    def objects(self) -> list[Object]:
        """The separate things in the mask, best first and without specks."""
        return split_objects(self.saliency, self.depth) if self.known is None else self.known

    @property
    def probability(self) -> np.ndarray:
        """float32 [H, W] in 0..1."""
        return self.saliency / np.float32(255)

    @property
    def mask(self) -> np.ndarray:
        """Boolean [H, W]."""
        return self.saliency > THRESHOLD

    @property
    def confidence(self) -> float:
        """The share of what might be the object that surely is; 0 if nothing might be."""
        sure, maybe = (int(np.count_nonzero(self.saliency > level)) for level in (230, 25))
        return sure / max(maybe, 1)

    @property
    def box(self) -> Box | None:
        """Around all of the mask; None if it is empty."""
        return Box.around(self.mask)

    @property
    def cutout(self) -> Image.Image:
        """RGBA. What is fully transparent is also erased, so the background cannot be recovered."""
        colours, most, _ = self.original or Photo(self.photo, None, {})
        return self._picture(cut_out(colours, self.saliency, most))

    @property
    def overlay(self) -> Image.Image:
        """The photo with its background dimmed and the object outlined."""
        return self._picture(with_mask(self.photo, self.saliency))

    def _picture(self, pixels: np.ndarray) -> Image.Image:
        """With the photo's colour profile and resolution, which `save` then writes."""
        picture = Image.fromarray(pixels)
        if self.original is not None:
            picture.info.update(self.original.notes.items())
            picture.encoderinfo = dict(self.original.notes)
        return picture
