"""Finding one image in two sets, though renamed, resized, mirrored or saved again."""

import cv2
import numpy as np

_SIDE = 32
_ALIKE = 0.95


def fingerprint(rgb: np.ndarray) -> np.ndarray:
    """A thumbnail's detail at unit length. Shading is left out: unrelated photos share it."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    small = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    detail = small - cv2.GaussianBlur(small, (0, 0), 1.5)
    return (detail / max(float(np.linalg.norm(detail)), 1.0)).astype(np.float16)


def same_images(first: list[np.ndarray], second: list[np.ndarray]) -> list[tuple[int, int]]:
    if not second:
        return []
    others = np.array(second, np.float32).reshape(len(second), -1).T
    pairs = []
    for start in range(0, len(first), 256):
        block = np.array(first[start : start + 256], np.float32)
        plain, mirrored = (b.reshape(len(block), -1) @ others for b in (block, block[..., ::-1]))
        pairs += [
            (start + i, j) for i, j in np.argwhere(np.maximum(plain, mirrored) > _ALIKE).tolist()
        ]
    return pairs
