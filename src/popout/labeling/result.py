"""What a recipe makes of a scribble."""

from dataclasses import dataclass, field

import numpy as np

from popout.data.objects import Object


@dataclass(frozen=True)
class Label:
    """`mask` is boolean [H, W] at the photo's size. `confidence`, in 0..1, ranks labels for review.

    `objects` are the separate things that make up the mask, the surest first.
    """

    mask: np.ndarray
    confidence: float
    objects: list[Object] = field(default_factory=list)
