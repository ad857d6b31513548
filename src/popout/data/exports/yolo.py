"""YOLO's segmentation labels: a line for each object, with its class and one polygon."""

from collections.abc import Sequence

import cv2
import numpy as np

from popout.data.objects import Object

_CLASS = 0
_INTO_PIXEL = 0.25  # so a corner falls on its own pixel, whether a reader rounds or truncates
_FEWEST_CORNERS = 3


def encode_objects(objects: Sequence[Object]) -> bytes:
    """Corners are x and y as shares of the photo's width and height. No object gives no line."""
    lines = []
    for found in objects:
        corners = _polygon(found.patch) + found.box[:2] + _INTO_PIXEL
        shares = corners / found.photo_size[::-1]
        lines.append(" ".join([str(_CLASS), *(f"{share:.6f}" for share in shares.flat)]) + "\n")
    return "".join(lines).encode()


def _polygon(mask: np.ndarray) -> np.ndarray:
    """Corners [N, 2] as (x, y), on the mask's outermost pixels."""
    outlines, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    path = _join([outline[:, 0] for outline in outlines])
    arriving, leaving = path - np.roll(path, 1, axis=0), np.roll(path, -1, axis=0) - path
    corners = path[(arriving != leaving).any(axis=1)] if len(path) > 1 else path
    return np.pad(corners, ((0, max(_FEWEST_CORNERS - len(corners), 0)), (0, 0)), "edge")


def _join(outlines: list[np.ndarray]) -> np.ndarray:
    """One closed path, which reaches each hole and piece by a bridge that it crosses both ways.

    Such a bridge encloses no area. The nearest outline is joined next, so bridges are short.
    """
    path = newest = outlines[0]
    points = np.concatenate(outlines)
    owners = np.repeat(np.arange(len(outlines)), [len(outline) for outline in outlines])
    gaps, is_waiting = np.full(len(points), np.inf), owners != 0
    while is_waiting.any():
        waiting = np.flatnonzero(is_waiting)
        gaps[waiting] = np.minimum(gaps[waiting], _gaps(points[waiting], newest))
        nearest = waiting[gaps[waiting].argmin()]
        members = np.flatnonzero(owners == owners[nearest])
        is_waiting[members] = False
        newest = np.roll(points[members], members[0] - nearest, axis=0)
        foot = int(np.linalg.norm(path - newest[0], axis=1).argmin())
        path = np.concatenate([path[: foot + 1], newest, newest[:1], path[foot:]])
    return path


def _gaps(points: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """From each of the points to the nearest of the outline's."""
    points, outline = points.astype(np.float32), outline.astype(np.float32)
    return cv2.batchDistance(points, outline, cv2.CV_32F, normType=cv2.NORM_L2, K=1)[0].ravel()
