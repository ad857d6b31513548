"""The selective scan of Mamba (Gu and Dao 2023), over several orders of one sequence at once."""

import importlib.util
import os
import shutil
import sysconfig
import warnings
from functools import cache
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from popout.ops.scan.chunked import chunked_scan
from popout.ops.scan.reference import reference_scan


def selective_scan(
    x: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor, order: Tensor
) -> Tensor:
    """Scans `x` in each of K orders and sums the results, in float32.

    With Δ = softplus(delta), each order computes h ← exp(Δ A) h + Δ B x and y = C h.
    Every tensor is indexed by position, whichever order visits it, so nothing is copied.

    Args:
        x: [batch, L, channels].
        delta: [batch, K, L, channels], before the softplus.
        a: [K, channels, N], not above 0.
        b, c: [batch, K, L, N].
        order: [K, L] int64; each row is a permutation of the positions.

    Returns:
        [batch, L, channels].
    """
    (batch, length, channels), (orders, _, states) = x.shape, a.shape
    shapes = [tuple(tensor.shape) for tensor in (delta, a, b, c, order)]
    per_state = batch, orders, length, states
    if shapes != [
        (*per_state[:3], channels),
        (orders, channels, states),
        per_state,
        per_state,
        (orders, length),
    ]:
        raise ValueError(
            f"selective_scan: x is {tuple(x.shape)}, and the rest do not fit: {shapes}"
        )
    inputs = [tensor.float().contiguous() for tensor in (x, delta, a, b, c)]
    if torch.onnx.is_in_onnx_export():
        return chunked_scan(*inputs, order=order)  # type: ignore[misc]
    if kernels := _kernels(x.device.type):
        return FusedScan.apply(kernels, order.contiguous(), *inputs)
    with torch.autocast(x.device.type, enabled=False):
        return reference_scan(*inputs, order=order)  # type: ignore[misc]


@cache
def _kernels(device: str) -> ModuleType | None:
    if device == "cpu":
        return importlib.import_module("popout.ops.scan.cpu")
    reason = _what_triton_lacks() if device == "cuda" else f"there is no kernel for {device}"
    if reason is None:
        return importlib.import_module("popout.ops.scan.gpu")
    warnings.warn(f"the selective scan uses slow plain PyTorch, as {reason}", stacklevel=3)
    return None


def _what_triton_lacks() -> str | None:
    """At its first use, Triton builds a Python extension in C."""
    if not importlib.util.find_spec("triton"):
        return "Triton is not installed"
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    if not any(map(shutil.which, compilers)):
        return "Triton needs a C compiler; install gcc, or name one in CC"
    includes = sysconfig.get_path("include"), sysconfig.get_config_var("INCLUDEPY")
    if not any(os.path.exists(f"{folder}/Python.h") for folder in includes):
        return "Triton needs Python's C headers; install python3-dev"
    return None


class FusedScan(torch.autograd.Function):
    """Keeps only the inputs for the backward pass, which computes the states again."""

    @staticmethod
    def forward(context: Any, kernels: Any, order: Tensor, *inputs: Tensor) -> Tensor:
        context.kernels = kernels
        context.save_for_backward(*inputs, order)
        return kernels.forward(*(tensor.detach() for tensor in inputs), order)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        saved = (tensor.detach() for tensor in context.saved_tensors)
        return None, None, *context.kernels.backward(*saved, dy.float().contiguous())


def four_directions(height: int, width: int, device: torch.device) -> Tensor:
    """The orders [4, H W] of a cross scan: by rows, by columns, and each of them backwards."""
    grid = torch.arange(height * width, device=device).view(height, width)
    forwards = torch.stack([grid.flatten(), grid.T.flatten()])
    return torch.cat([forwards, forwards.flip(1)])
