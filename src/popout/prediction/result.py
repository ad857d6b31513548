"""What the detector finds in one photo."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from popout.data.objects import Box
from popout.data.pictures import with_mask


@dataclass(frozen=True)
class Prediction:
    """`photo` is the upright uint8 photo [H, W, 3], and `saliency` [H, W] is 255 x probability."""

    photo: np.ndarray
    saliency: np.ndarray

    @property
    def probability(self) -> np.ndarray:
        """float32 [H, W] in 0..1."""
        return self.saliency / np.float32(255)

    @property
    def mask(self) -> np.ndarray:
        """Boolean [H, W]."""
        return self.saliency > 128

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
        opacity = cv2.LUT(
            self.saliency, np.interp(np.arange(256), (64, 192), (0, 255)).astype(np.uint8)
        )
        return Image.fromarray(np.dstack([self.photo * (opacity > 0)[..., None], opacity]))

    @property
    def overlay(self) -> Image.Image:
        """The photo with its background dimmed and the object outlined."""
        return Image.fromarray(with_mask(self.photo, self.saliency))
