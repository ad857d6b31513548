"""Scoring a model on held-out examples, against their labels and strokes."""

import numpy as np
import torch

from popout.data.pictures import with_mask
from popout.data.scribbles import OBJECT
from popout.evaluation.metrics import score_map
from popout.models.base import SaliencyModel
from popout.training.augment import squared
from popout.training.batches import collate
from popout.training.examples import Example

_PICTURES = 8


@torch.no_grad()
def validate(
    model: SaliencyModel, examples: list[Example], device: torch.device
) -> tuple[dict[str, float], list[list[np.ndarray]]]:
    """Mean scores, and for a few examples the pictures of label and prediction."""
    rows, pictures = [], list[list[np.ndarray]]()
    model.eval()
    for example in examples:
        planes = squared(example.read(), model.config.size)
        inputs, _ = collate([planes], [1.0], model.config).to(device)
        saliency = (model.predict(inputs, [0])[0, 0] * 255).round().byte().cpu().numpy()
        scores = score_map(saliency, planes.label > 128)
        drawn = planes.scribble > 0
        right = (saliency[drawn] > 128) == (planes.scribble[drawn] == OBJECT)
        rows.append((scores.s, scores.mae, scores.iou, right.mean() if drawn.any() else 1.0))
        if len(pictures) < _PICTURES:
            pictures.append([with_mask(planes.rgb, planes.label), with_mask(planes.rgb, saliency)])
    model.train()
    return dict(
        zip(("s", "mae", "iou", "strokes"), np.mean(rows, axis=0).tolist(), strict=True)
    ), pictures
