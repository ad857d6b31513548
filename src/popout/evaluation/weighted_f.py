"""The weighted F-measure (Margolin et al. 2014), with β² = 1."""

import cv2
import numpy as np

_EPS = np.spacing(1)
_REACH = 3  # of the 7x7 Gaussian
_FAR = 90  # beyond this many pixels, a false positive's weight is within 4e-6 of its limit
# Within the Gaussian's reach, nearest first. Ties go as in SciPy: to the left, then upwards.
_OFFSETS = np.array(
    sorted(
        ((y, x) for y in range(-4, 5) for x in range(-4, 5) if 0 < y * y + x * x <= 2 * _REACH**2),
        key=lambda offset: (offset[0] ** 2 + offset[1] ** 2, offset[1], offset[0]),
    )
)


def weighted_f(prediction: np.ndarray, truth: np.ndarray, values: np.ndarray) -> float:
    """`values` maps each of the uint8 prediction's levels to 0..1."""
    box = cv2.boundingRect(truth.view(np.uint8))
    if box[2] == 0:
        return 0.0
    saliency = cv2.LUT(prediction, values.astype(np.float32))
    near, wide = _around(box, _REACH), _around(box, _FAR)
    objects = np.count_nonzero(truth[near])
    missed = _missed(1 - saliency[near], truth[near])
    outside = (~truth[wide]).view(np.uint8)
    distance = cv2.distanceTransform(outside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    # A false positive weighs 2 - 2^(-distance / 5); the object's own pixels cancel to 0.
    relief = cv2.exp(np.minimum(distance, _FAR) * np.float32(np.log(0.5) / 5)) + truth[wide]
    false = 2 * cv2.sumElems(saliency)[0] - cv2.sumElems(relief * saliency[wide])[0]
    recall = 1 - missed / objects
    precision = (objects - missed) / (objects - missed + max(false, 0) + _EPS)
    return 2 * recall * precision / (recall + precision + _EPS)


def _around(box: cv2.typing.Rect, margin: int) -> tuple[slice, slice]:
    x, y, width, height = box
    return np.s_[max(y - margin, 0) : y + height + margin, max(x - margin, 0) : x + width + margin]


def _missed(error: np.ndarray, truth: np.ndarray) -> float:
    """The object's summed error, each pixel's capped by its neighbourhood's.

    Background pixels take the error of the nearest object pixel. Only a thin rim of them counts.
    """
    window = 2 * _REACH + 1
    grown = cv2.dilate(truth.view(np.uint8), np.ones((window, window), np.uint8))
    rim, inside, spread = np.pad(grown > truth, 4), np.pad(truth, 4), np.pad(error, 4)
    pixels = np.flatnonzero(rim)
    candidates = pixels[:, None] + _OFFSETS @ (inside.shape[1], 1)
    nearest = candidates[np.arange(len(pixels)), inside.ravel()[candidates].argmax(axis=1)]
    spread.ravel()[pixels] = spread.ravel()[nearest]
    blurred = cv2.GaussianBlur(spread, (window, window), 5)[4:-4, 4:-4]
    return cv2.sumElems(np.minimum(blurred, error) * truth)[0]
