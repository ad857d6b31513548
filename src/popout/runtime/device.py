"""Where PyTorch runs models, and in which precision."""

import os
from functools import cache

import torch

from popout.runtime.device_names import chosen_device, own_gpu
from popout.runtime.errors import SetupError


def pick_device(name: str | None = None) -> torch.device:
    """The device of this name or of `POPOUT_DEVICE`; else this process's GPU, or the CPU."""
    _prepare_for_forks()
    default = ("cuda", own_gpu()) if torch.cuda.is_available() else ("cpu", None)
    kind, index = chosen_device(name) or default
    if name and kind != "cpu" and (index or 0) >= torch.get_device_module(kind).device_count():
        raise SetupError(f"PyTorch finds no device {name} here; use --device cpu")
    return torch.device(kind if index is None else f"{kind}:{index}")


@cache
def _prepare_for_forks() -> None:
    """Once a model has run, a forked worker would wait for ever on threads that it lacks."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware computes in it, unless `POPOUT_FLOAT32` is set."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native and not os.environ.get("POPOUT_FLOAT32") else torch.float32


def autocast(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=fast_dtype(device) == torch.bfloat16)
