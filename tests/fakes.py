import threading

import cv2
import numpy as np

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
