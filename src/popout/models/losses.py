"""Losses on logits [B, 1, H, W]. Each gives one value an image."""

import torch.nn.functional as F
from torch import Tensor

from popout.data.scribbles import OBJECT, UNLABELLED
from popout.models.base import Targets

_PIXELS = 1, 2, 3


def saliency_loss(logits: Tensor, targets: Targets) -> Tensor:
    """S²Diff's equation 11. Without strokes only the dense terms remain."""
    logits = logits.float()
    return partial_cross_entropy(logits, targets.scribble) + dense_loss(logits, targets.label)


def partial_cross_entropy(logits: Tensor, scribble: Tensor) -> Tensor:
    drawn = scribble != UNLABELLED
    errors = F.binary_cross_entropy_with_logits(
        logits, (scribble == OBJECT).float(), reduction="none"
    )
    return (errors * drawn).sum(_PIXELS) / drawn.sum(_PIXELS).clamp(min=1)


def dense_loss(logits: Tensor, label: Tensor) -> Tensor:
    """Weighted cross-entropy plus weighted IoU, with more weight near edges (Wei et al. 2020)."""
    weight = 1 + 5 * (_box_mean(label, 31) - label).abs()
    errors = F.binary_cross_entropy_with_logits(logits, label, reduction="none")
    probability = logits.sigmoid()
    shared = (weight * probability * label).sum(_PIXELS)
    union = (weight * (probability + label)).sum(_PIXELS) - shared
    return (weight * errors).sum(_PIXELS) / weight.sum(_PIXELS) + 1 - (shared + 1) / (union + 1)


def _box_mean(values: Tensor, window: int) -> Tensor:
    """The mean over a zero-padded window, from running sums: pooling costs window² a pixel."""
    for _ in range(2):
        sums = F.pad(values, (window // 2 + 1, window // 2)).cumsum(-1)
        values = ((sums[..., window:] - sums[..., :-window]) / window).mT
    return values
