"""Filling the holes of a depth map."""

import cv2
import numpy as np


def fill_holes(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`values` [H, W], with each pixel that is not `known` set to the nearest one that is."""
    if known.all():
        return values
    _, nearest = cv2.distanceTransformWithLabels(
        (~known).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return values[known][nearest - 1]  # the labels count known pixels in reading order
