"""SAM's candidate masks for one stroke, weighed by how well each fits the scribble."""

import cv2
import numpy as np

from popout.labeling.sam import Embedding, Prompt, Sam

# A candidate's merit is a weighted sum, and candidates are blended by the softmax of their merits.
# SAM's own score gets no weight: it favours clean parts over the whole object.
_COVERAGE = 20.0  # share of the stroke inside the mask
_LEAK, _LEAK_CAP, _FLOOD = 40.0, 0.2, 5.0  # share of the background strokes inside it
_BACKDROP = 40.0  # that share beyond a half: such a mask is the backdrop, whatever else it covers
_LOG_AREA = 5.5
_STABILITY = 12.0
_BOXED = 1.5
_FRAME, _FREE_FRAME = 40.0, 0.25  # without background strokes: share of the image's frame inside it


def stability(logits: np.ndarray) -> np.ndarray:
    """The share of a mask that survives a stricter threshold."""
    sure, maybe = (np.count_nonzero(logits > level, axis=(-2, -1)) for level in (1, -1))
    return sure / np.maximum(maybe, 1)


class Candidates:
    """`stroke` and `background` are points [N, 2] in the embedded image's pixels."""

    def __init__(
        self, sam: Sam, embedding: Embedding, stroke: np.ndarray, background: np.ndarray
    ) -> None:
        self._sam, self._embedding = sam, embedding
        self._stroke, self._background = stroke, background
        self.logits: list[np.ndarray] = []
        self._merits: list[float] = []

    def ask(
        self, on: np.ndarray, off: np.ndarray | None = None, box: np.ndarray | None = None
    ) -> None:
        """Adds SAM's four answers to points on the object, points off it, and a box."""
        points = on if off is None else np.concatenate([on, off])
        prompt = Prompt(points, np.arange(len(points)) < len(on), box)
        logits = self._sam.decode_once(self._embedding, prompt).logits
        leak = self.leak(logits)
        frame = np.concatenate([logits[:, [0, -1]], logits.mT[:, [0, -1]]], axis=1) > 0
        spill = 0 if len(self._background) else np.maximum(frame.mean(axis=(1, 2)) - _FREE_FRAME, 0)
        self._merits.extend(
            _COVERAGE * self.covers(logits, self._stroke).mean(axis=1)
            - _LEAK * np.minimum(leak, _LEAK_CAP)
            - _FLOOD * leak
            - _BACKDROP * np.maximum(leak - 0.5, 0)
            - _FRAME * spill
            + _LOG_AREA * np.log((logits > 0).mean(axis=(1, 2)) + 1e-4)
            + _STABILITY * stability(logits)
            + _BOXED * (box is not None)
        )
        self.logits.extend(logits)

    def covers(self, logits: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Whether each point lies in each of the masks [..., h, w]."""
        cells = ((points + 0.5) * logits.shape[-1] / self._embedding.size[::-1]).astype(int)
        return logits[..., cells[:, 1], cells[:, 0]] > 0

    def leak(self, logits: np.ndarray) -> np.ndarray:
        """The share of the background strokes that lies in each of the masks."""
        return self.covers(logits, self._background).sum(axis=-1) / max(len(self._background), 1)

    def blend(self) -> np.ndarray:
        return np.einsum("i,ijk->jk", self._weights(1), np.array(self.logits))

    def box(self) -> np.ndarray | None:
        """Around the blend, in pixels."""
        mask = self.blend() > 0
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        scale = np.tile(self._embedding.size[::-1], 2) / len(mask)
        return np.array([x, y, x + width, y + height]) * scale if width else None

    def confidence(self) -> float:
        """Low when the blend is faint, or its close rivals differ from it."""
        blend, masks = self.blend(), np.array(self.logits) > 0
        shared, either = (
            np.count_nonzero(m, axis=(1, 2)) for m in (masks & (blend > 0), masks | (blend > 0))
        )
        agreement = self._weights(3) @ (shared / np.maximum(either, 1))
        return float(stability(blend) * np.sqrt(agreement))

    def _weights(self, temperature: float) -> np.ndarray:
        weights = np.exp((np.array(self._merits, np.float32) - max(self._merits)) / temperature)
        return (weights / weights.sum()).astype(np.float32)
