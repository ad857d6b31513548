"""Where models run, and in which precision."""

import os
from functools import cache

import torch


def pick_device() -> torch.device:
    """This process's GPU if there is one, else the CPU. `POPOUT_DEVICE` overrides it."""
    _prepare_for_forks()
    # `accelerate launch --cpu` sets this variable.
    wants_cpu = os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("1", "true")
    default = "cuda" if torch.cuda.is_available() and not wants_cpu else "cpu"
    device = torch.device(os.environ.get("POPOUT_DEVICE") or default)
    if device.type == "cuda" and device.index is None:
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return device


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
