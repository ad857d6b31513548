"""SAM's candidate masks for one stroke, weighed by how well each fits the scribble."""

from dataclasses import dataclass

import numpy as np

from popout.data.images import Size
from popout.data.objects import Box
from popout.labeling.recipes.strokes.grid import Grid
from popout.labeling.recipes.strokes.view import View

# A candidate's merit is a weighted sum, and candidates are blended by the softmax of their merits.
# SAM's own score gets no weight: it favours clean parts over the whole object.
_COVERAGE = 20.0  # share of the stroke inside the mask
_LEAK, _LEAK_CAP, _FLOOD = 40.0, 0.2, 5.0  # share of the background strokes inside it
_BACKDROP = 40.0  # that share beyond a half: such a mask is the backdrop, whatever else it covers
_LOG_AREA = 5.5
_EXPECTED_AREA = 12.0  # times the square of the stroke's length
_EXPECTED_FLAT_AREA = 3.0  # likewise, for the part that lies in the supporting plane
_LOG_EXCESS = 14.0  # of the area beyond either
_SUPPORT, _FREE_SUPPORT = 60.0, 0.1  # share of the supporting plane inside the mask
_STABILITY = 12.0
_BOXED = 1.5
_FRAME, _FREE_FRAME = 40.0, 0.25  # without background strokes: share of the image's frame inside it
_SPECK = 1e-4  # of the view's area; below it, area no longer counts


@dataclass(frozen=True)
class Surroundings:
    """What is known not to be an object, in a photo of `size`.

    `background` are points [N, 2] on the background strokes, and `plane` is `supporting_plane`'s.
    """

    size: Size
    background: np.ndarray
    plane: tuple[np.ndarray, Grid] | None


def stability(logits: np.ndarray) -> np.ndarray:
    """The share of a mask that survives a stricter threshold."""
    sure, maybe = (np.count_nonzero(logits > level, axis=(-2, -1)) for level in (1, -1))
    return sure / np.maximum(maybe, 1)


class Candidates:
    """`points` [N, 2] lie along a stroke of `length` pixels, which is infinite for a dot."""

    grid: Grid

    def __init__(
        self, view: View, points: np.ndarray, length: float, surroundings: Surroundings
    ) -> None:
        self._view, self._points, self._around = view, points, surroundings
        self._length = length
        self.logits: list[np.ndarray] = []
        self._merits: list[float] = []

    def ask(
        self, on: np.ndarray, off: np.ndarray | None = None, box: np.ndarray | None = None
    ) -> None:
        """Adds SAM's four answers to points on the object, points off it, and a box."""
        logits, self.grid = self._view.ask(on, off, box)
        flat_area, flat_share = self._on_plane(logits > 0)
        self._merits.extend(
            _COVERAGE * self.grid.covers(logits, self._points).mean(axis=1)
            + self._size_merit(logits > 0, flat_area)
            - _SUPPORT * np.maximum(flat_share - _FREE_SUPPORT, 0)
            - self._backdrop_penalty(logits)
            + _STABILITY * stability(logits)
            + _BOXED * (box is not None)
        )
        self.logits.extend(logits)

    def leak(self, logits: np.ndarray) -> np.ndarray:
        """The share of the background strokes that lies in each of the masks."""
        background = self._around.background
        return self.grid.covers(logits, background).sum(axis=-1) / max(len(background), 1)

    def blend(self) -> np.ndarray:
        return np.einsum("i,ijk->jk", self._weights(1), np.array(self.logits))

    def box(self) -> np.ndarray | None:
        """Around the blend, in pixels."""
        cells = Box.around(self.blend() > 0)
        return None if cells is None else self.grid.to_pixels(cells)

    def confidence(self) -> float:
        """Low when the blend is faint, or its close rivals differ from it."""
        blend, masks = self.blend(), np.array(self.logits) > 0
        shared, either = (
            np.count_nonzero(m, axis=(1, 2)) for m in (masks & (blend > 0), masks | (blend > 0))
        )
        agreement = self._weights(3) @ (shared / np.maximum(either, 1))
        return float(stability(blend) * np.sqrt(agreement))

    def _size_merit(self, masks: np.ndarray, flat_area: np.ndarray) -> np.ndarray:
        """The whole is preferred to a part, until it dwarfs the stroke."""
        speck = _SPECK * self._view.grid.cell.prod() * np.prod(self._view.grid.size)
        area = np.count_nonzero(masks, axis=(1, 2)) * self.grid.cell.prod() + speck
        square = max(self._length**2, speck / _EXPECTED_FLAT_AREA)
        excess = np.maximum(area / _EXPECTED_AREA, flat_area / _EXPECTED_FLAT_AREA) / square
        return _LOG_AREA * np.log(area) - _LOG_EXCESS * np.log(np.maximum(excess, 1))

    def _on_plane(self, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How much of the supporting plane each mask takes: in pixels, and as a share of it."""
        if self._around.plane is None:
            return np.zeros(len(masks)), np.zeros(len(masks))
        on_plane, grid = self._around.plane
        plane = grid.resampled(on_plane, self.grid, 0) > 0.5
        taken = np.count_nonzero(masks & plane, axis=(1, 2)) * self.grid.cell.prod()
        return taken, taken / (on_plane.sum() * grid.cell.prod())

    def _backdrop_penalty(self, logits: np.ndarray) -> np.ndarray:
        leak = self.leak(logits)
        penalty = _LEAK * np.minimum(leak, _LEAK_CAP) + _FLOOD * leak
        penalty += _BACKDROP * np.maximum(leak - 0.5, 0)
        if len(self._around.background) == 0:
            rim = np.concatenate([logits[:, [0, -1]], logits.mT[:, [0, -1]]], axis=2) > 0
            penalty += _FRAME * np.maximum(rim.mean(axis=(1, 2)) - _FREE_FRAME, 0)
        return penalty

    def _weights(self, temperature: float) -> np.ndarray:
        weights = np.exp((np.array(self._merits, np.float32) - max(self._merits)) / temperature)
        return (weights / weights.sum()).astype(np.float32)
