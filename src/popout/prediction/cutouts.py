"""Pictures that are made from a photo and its saliency, and how they are stored."""

import io
from dataclasses import dataclass
from typing import Any, Literal, get_args

import cv2
import numpy as np
from PIL import Image, ImageColor

from popout.data.objects import Box
from popout.runtime.errors import PopoutError
from popout.runtime.settings import require_choice

Format = Literal["png", "webp", "jpg"]

_CLEAR, _SOLID = 64, 192  # the saliency at which opacity starts, and at which it is full
_OPACITY = np.interp(np.arange(256), (_CLEAR, _SOLID), (0, 255)).astype(np.uint8)
_ENCODERS: dict[str, dict[str, Any]] = {
    "png": {"format": "PNG", "compress_level": 1},
    "webp": {"format": "WEBP", "quality": 92, "method": 1},
    "jpg": {"format": "JPEG", "quality": 95},
}
_RESOLUTION_TAGS = 282, 283  # in EXIF, where WebP keeps it; the unit is inches by default


def cut_out(colours: np.ndarray, saliency: np.ndarray, most: np.ndarray | None) -> np.ndarray:
    """RGBA [H, W, 4], no more opaque than `most`. What is fully transparent is also erased."""
    opacity = cv2.LUT(saliency, _OPACITY)
    if most is not None:
        opacity = np.minimum(opacity, most)
    return cv2.merge([cv2.copyTo(colours, opacity), opacity])


@dataclass(frozen=True)
class Presentation:
    """How `predict` writes cut-outs and overlays. JPEG has no opacity, so its default is white."""

    background: str | None = None
    crop: bool = False
    format: Format = "png"

    def __post_init__(self) -> None:
        require_choice(self.format, get_args(Format), "--format")
        try:
            ImageColor.getrgb(self.background or "white")
        except ValueError:
            raise PopoutError(
                f"--background is a colour such as white or #ffcc00, not {self.background}"
            ) from None

    def encode_cutout(self, cutout: Image.Image) -> bytes:
        notes = cutout.info
        if self.crop and (box := Box.around(np.asarray(cutout.getchannel("A")) > 0)):
            cutout = cutout.crop(box)
        if self.background or self.format == "jpg":
            backdrop = Image.new("RGB", cutout.size, self.background or "white")
            backdrop.paste(cutout, mask=cutout)
            cutout, backdrop.info = backdrop, notes
        return self.encode(cutout)

    def encode(self, picture: Image.Image) -> bytes:
        """With the colour profile and resolution in its `info`, and nothing else."""
        file, notes = io.BytesIO(), {str(key): value for key, value in picture.info.items()}
        options = _ENCODERS[self.format] | notes
        if self.format == "webp" and "dpi" in picture.info:
            options["exif"] = Image.Exif()
            options["exif"].update(zip(_RESOLUTION_TAGS, picture.info["dpi"], strict=True))
        try:
            picture.save(file, **options)
        except (OSError, ValueError) as error:
            raise PopoutError(
                f"a picture of {picture.width}x{picture.height} does not fit --format "
                f"{self.format} ({error}); use png"
            ) from error
        return file.getvalue()
