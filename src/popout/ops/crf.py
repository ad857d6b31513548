"""A fully connected CRF with two labels (Krähenbühl and Koltun 2011)."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np

from popout.ops.lattice import build_lattice, smooth

_Message = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Kernel:
    """A Gaussian over position and, given a uint8 `image` [H, W, 3], over its colours."""

    weight: float
    spatial: float
    image: np.ndarray | None = None
    colour: float = 1.0


def dense_crf(logits: np.ndarray, kernels: Sequence[Kernel], iterations: int) -> np.ndarray:
    """The object's probability [H, W] after mean-field inference from unary log-odds.

    With Potts weights, only Q(object) - Q(background) = tanh(logit / 2) has to be filtered.
    """
    unary = np.ascontiguousarray(logits, np.float32) / 2
    belief = np.tanh(unary)
    with ThreadPoolExecutor(max(len(kernels), 1)) as pool:
        messages = list(pool.map(lambda kernel: _message(kernel, unary.shape), kernels))
        for _ in range(iterations):
            pending = [pool.submit(message, belief) for message in messages]
            belief = np.tanh(sum((future.result() for future in pending), unary))
    return (belief + 1) / 2


def _message(kernel: Kernel, shape: tuple[int, ...]) -> _Message:
    """Half the kernel's weight times its filter, normalised symmetrically."""
    scale = np.ones(shape, np.float32)
    if kernel.image is None:

        def apply(values: np.ndarray) -> np.ndarray:
            blurred = cv2.GaussianBlur(
                values * scale, (0, 0), kernel.spatial, borderType=cv2.BORDER_CONSTANT
            )
            return blurred * scale

    else:
        if kernel.image.shape != (*shape, 3):
            raise ValueError(f"a kernel's image is {kernel.image.shape}, and the logits {shape}")
        lattice = build_lattice(kernel.image, kernel.spatial, kernel.colour)
        result = np.empty(shape, np.float32)

        def apply(values: np.ndarray) -> np.ndarray:
            smooth(lattice, values.ravel(), scale.ravel(), result.ravel())
            return result

    scale[:] = np.sqrt(np.float32(kernel.weight / 2) / apply(scale))
    return apply
