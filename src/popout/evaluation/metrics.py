"""The field's saliency metrics, equal to PySODMetrics and so to the original MATLAB code.

A map has 256 levels, so all but weighted F follow from one histogram of level by truth by quadrant.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from popout.evaluation.weighted_f import weighted_f

_EPS = np.spacing(1)
_BETA_SQUARED = 0.3


@dataclass(frozen=True)
class MapScores:
    """One map's scores. Curves have a value for each threshold from 0 to 255."""

    mae: float
    s: float
    wf: float
    iou: float
    f_adaptive: float
    e_adaptive: float
    f_curve: np.ndarray
    e_curve: np.ndarray
    precision: np.ndarray
    recall: np.ndarray


def score_map(
    prediction: np.ndarray, truth: np.ndarray, void: np.ndarray | None = None
) -> MapScores:
    """Scores a uint8 map against a boolean mask. The map is resized to the mask first.

    Where the booleans `void` are set, what the map says earns nothing and costs nothing.
    """
    if prediction.shape != truth.shape:
        prediction = cv2.resize(prediction, truth.shape[::-1], interpolation=cv2.INTER_LINEAR)
    if void is not None:
        prediction = np.where(void, prediction.min(), prediction)
    quadrants = _quadrant_histograms(prediction, truth)
    counts = quadrants.sum(axis=0)
    values = np.arange(256) / 255
    low, high = values[np.flatnonzero(counts.sum(axis=0))[[0, -1]]]
    if high > low:
        values = ((values - low) / (high - low)).clip(0, 1)
    area = counts.sum()
    # The curves quantise the stretched map again, by truncation.
    levels = (values * 255).astype(np.uint8)
    above = np.stack([np.bincount(levels, row, 256)[::-1].cumsum()[::-1] for row in counts])
    adaptive = counts @ (values >= min(2 * (counts @ values).sum() / area, 1))
    false, true = np.column_stack([above, adaptive])
    objects = counts[1].sum()
    precision, recall = true / np.maximum(true + false, 1), true / max(objects, 1)
    f = _f_measure(precision, recall)
    e = _e_measure(true, false, objects, area)
    union = objects + counts[0, 129:].sum()
    return MapScores(
        mae=(counts[0] @ values + counts[1] @ (1 - values)) / area,
        s=_s_measure(quadrants, values),
        wf=weighted_f(prediction, truth, values),
        iou=counts[1, 129:].sum() / union if union else 1.0,
        f_adaptive=f[-1],
        e_adaptive=e[-1],
        f_curve=f[:-1],
        e_curve=e[:-1],
        precision=precision[:-1],
        recall=recall[:-1],
    )


def _quadrant_histograms(prediction: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Counts [4, 2, 256] by quadrant around the object's centroid, truth and level."""
    mask = truth.view(np.uint8)
    moments = cv2.moments(mask)
    y, x = (round(moments[name] / max(moments["m00"], 1)) + 1 for name in ("m01", "m10"))
    counts = np.zeros((4, 2, 256))
    for index, part in enumerate((np.s_[:y, :x], np.s_[:y, x:], np.s_[y:, :x], np.s_[y:, x:])):
        if mask[part].size:
            counts[index] = cv2.calcHist(
                [mask[part], prediction[part]], [0, 1], None, [2, 256], [0, 2, 0, 256]
            )
    return counts


def _f_measure(precision: np.ndarray, recall: np.ndarray) -> np.ndarray:
    """Achanta et al. 2009."""
    both = (1 + _BETA_SQUARED) * precision * recall
    return both / np.where(both == 0, 1, _BETA_SQUARED * precision + recall)


def _e_measure(true: np.ndarray, false: np.ndarray, objects: float, area: float) -> np.ndarray:
    """Fan et al. 2018. It divides by one pixel fewer than there are, as their code does."""
    marked = true + false
    if objects in (0, area):
        return (marked if objects else area - marked) / (area - 1 + _EPS)
    cells = (1, 1, true), (1, 0, false), (0, 1, objects - true), (0, 0, area - objects - false)
    enhanced = np.zeros_like(marked)
    for predicted, actual, count in cells:
        a, b = predicted - marked / area, actual - objects / area
        enhanced += count * (2 * a * b / (a * a + b * b + _EPS) + 1) ** 2 / 4
    return enhanced / (area - 1 + _EPS)


def _s_measure(quadrants: np.ndarray, values: np.ndarray) -> float:
    """Fan et al. 2017. An empty quadrant has no weight, where their code gives NaN."""
    background, objects = quadrants.sum(axis=0)
    area = quadrants.sum()
    if not background.any() or not objects.any():
        return (objects @ values + background @ (1 - values)) / area
    by_object = _object_score(objects, values) + _object_score(background, 1 - values)
    by_region = sum(_similarity(part, values) * part.sum() for part in quadrants if part.any())
    return max((by_object + by_region) / area / 2, 0.0)


def _mean_and_variance(counts: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    mean = counts / counts.sum() @ values
    return mean, counts @ (values - mean) ** 2 / max(counts.sum() - 1, 1)


def _object_score(counts: np.ndarray, values: np.ndarray) -> float:
    mean, variance = _mean_and_variance(counts, values)
    return counts.sum() * 2 * mean / (mean**2 + 1 + variance**0.5 + _EPS)


def _similarity(counts: np.ndarray, values: np.ndarray) -> float:
    x, x_variance = _mean_and_variance(counts.sum(axis=0), values)
    y, y_variance = _mean_and_variance(counts.sum(axis=1), np.arange(2))
    covariance = (np.arange(2) - y) @ counts @ (values - x) / max(counts.sum() - 1, 1)
    alpha, beta = 4 * x * y * covariance, (x * x + y * y) * (x_variance + y_variance)
    return alpha / (beta + _EPS) if alpha else float(beta == 0)
