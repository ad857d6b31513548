"""Where models run, and in which precision."""

import os

import torch


def pick_device() -> torch.device:
    """This process's GPU if there is one, else the CPU. `POPOUT_DEVICE` overrides it."""
    if name := os.environ.get("POPOUT_DEVICE"):
        return torch.device(name)
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("cpu")


def fast_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware computes in it, unless `POPOUT_FLOAT32` is set."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native and not os.environ.get("POPOUT_FLOAT32") else torch.float32


def autocast(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=fast_dtype(device) == torch.bfloat16)
