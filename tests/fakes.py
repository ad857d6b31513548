import threading

import cv2
import numpy as np

from popout import Detector
from popout.labeling.sam import Embedding, Masks, Sam


class ColourSam(Sam):
    """Answers with every pixel whose colour is near that of a point on the object."""

    def __init__(self):
        self.stretches, self._recent, self._embedding = True, {}, threading.Lock()
        self.embedded, self.prompts = [], []

    def embed(self, images):
        self.embedded += images
        return [Embedding([image], image.shape[:2], (1024, 1024)) for image in images]

    def decode(self, embedding, prompts):
        self.prompts += prompts
        return [self._answer(embedding.levels[0].astype(np.float32), p) for p in prompts]

    def _answer(self, image, prompt):
        x, y = np.rint(prompt.points[prompt.is_object]).astype(int).T
        colours = image[y.clip(0, image.shape[0] - 1), x.clip(0, image.shape[1] - 1)]
        gap = np.abs(image[:, :, None] - colours).max(axis=3).min(axis=2)
        grid = cv2.resize(np.where(gap < 25, np.float32(8), np.float32(-8)), (128, 128))
        return Masks(np.stack([grid] * 4), np.full(4, 0.9))


class GradedSam(ColourSam):
    """Answers with four ever looser masks of like colour, so that a recipe has to choose.

    Each has soft logits, fades with the distance from the prompt, and heeds every part of it.
    """

    def _answer(self, image, prompt):
        height, width = image.shape[:2]
        extent = np.array([0, 0, width, height]) if prompt.window is None else prompt.window
        extent = np.clip(extent, 0, (width, height) * 2).astype(float)
        across, down = (np.linspace(extent[i], extent[i + 2], 129)[1::2] for i in (0, 1))
        cells = np.stack(np.meshgrid(across, down), axis=2)
        colours = image[cells[..., 1].astype(int), cells[..., 0].astype(int)]
        x, y = np.rint(prompt.points).clip(0, (width - 1, height - 1)).astype(int).T
        unlike = np.abs(colours[:, :, None] - image[y, x]).max(axis=3)
        far = np.linalg.norm(cells[:, :, None] - prompt.points, axis=3) / max(height, width)
        gap = (unlike + 40 * far)[..., prompt.is_object].min(axis=2)
        gap += 60 * (far[..., ~prompt.is_object] < 0.15).any(axis=2)
        if prompt.box is not None:
            gap += 30 * ((cells < prompt.box[:2]) | (cells > prompt.box[2:])).any(axis=2)
        logits = np.array([(reach - gap) / 4 for reach in (35, 90, 55, 20)], np.float32)
        return Masks(
            logits, np.array([0.9, 0.6, 0.8, 0.7]), None if prompt.window is None else extent
        )


def red_detector(blind=lambda: False):
    """Its network marks whatever is red, except while it is `blind`."""
    detector = Detector.__new__(Detector)
    detector.fingerprint = lambda: "red"
    detector.logits = lambda rgb, nearness, seed: np.where(
        (rgb[..., 0] > 180) & (rgb[..., 2] < 80), np.float32(-2 if blind() else 8), np.float32(-8)
    )
    return detector
