"""The real 2D Fourier transform of maps [B, C, H, W], orthonormal, as real and imaginary parts.

For export it is written as matrix products, as ONNX Runtime's own transform is slow.
"""

import numpy as np
import torch
from torch import Tensor


def rfft2(maps: Tensor) -> tuple[Tensor, Tensor]:
    """Each part is [B, C, H, W // 2 + 1]."""
    if torch.onnx.is_in_onnx_export():
        return rfft2_by_products(maps)
    spectrum = torch.fft.rfft2(maps, norm="ortho")
    return spectrum.real, spectrum.imag


def irfft2(real: Tensor, imaginary: Tensor, width: int) -> Tensor:
    if torch.onnx.is_in_onnx_export():
        return irfft2_by_products(real, imaginary, width)
    spectrum = torch.complex(real, imaginary)
    return torch.fft.irfft2(spectrum, s=(real.shape[2], width), norm="ortho")


def phase_of(real: Tensor, imaginary: Tensor) -> Tensor:
    """In radians, and π on the negative real axis. ONNX has no two-argument arctangent."""
    if not torch.onnx.is_in_onnx_export():
        return torch.atan2(imaginary, real)
    half_turn = torch.where(imaginary < 0, -np.pi, np.pi)
    angle = torch.atan(imaginary / real.abs())
    return torch.where(real < 0, half_turn - angle, angle)


def rfft2_by_products(maps: Tensor) -> tuple[Tensor, Tensor]:
    height, width = maps.shape[2:]
    cos, sin = (torch.tensor(wave[:, : width // 2 + 1]) for wave in _waves(width))
    real, imaginary = maps @ cos, maps @ -sin
    cos, sin = map(torch.tensor, _waves(height))
    return cos @ real + sin @ imaginary, cos @ imaginary - sin @ real


def irfft2_by_products(real: Tensor, imaginary: Tensor, width: int) -> Tensor:
    cos, sin = map(torch.tensor, _waves(real.shape[2]))
    real, imaginary = cos @ real - sin @ imaginary, cos @ imaginary + sin @ real
    # Each frequency but the first and the middle one also stands for its mirror image.
    frequencies = np.arange(width // 2 + 1)[:, None]
    counts = np.where(2 * frequencies % width == 0, 1, 2).astype(np.float32)
    cos, sin = (torch.tensor(counts * wave[: width // 2 + 1]) for wave in _waves(width))
    return real @ cos - imaginary @ sin


def _waves(length: int) -> np.ndarray:
    """The cosine and sine matrices, [2, length, length]."""
    angles = 2 * np.pi / length * np.outer(np.arange(length), np.arange(length))
    return (np.stack([np.cos(angles), np.sin(angles)]) / np.sqrt(length)).astype(np.float32)
