"""Which device the user has asked for, whatever library is to run on it."""

import os
import re

from popout.runtime.errors import SetupError


def chosen_device(name: object = None) -> tuple[str, int | None] | None:
    """The kind and index of `name`, or else of `POPOUT_DEVICE`; None if neither is set.

    A GPU without an index is this process's own.
    """
    # `accelerate launch --cpu` sets this variable.
    wants_cpu = os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("1", "true")
    name = name or os.environ.get("POPOUT_DEVICE") or ("cpu" if wants_cpu else None)
    if name is None:
        return None
    if not (match := re.fullmatch(r"(cpu|cuda|mps|xpu)(?::(\d+))?", str(name))):
        raise SetupError(f"unknown device {name!r}; give cpu, cuda, cuda:1 or mps")
    kind, index = match.groups()
    if index is None:
        return kind, own_gpu() if kind == "cuda" else None
    return kind, int(index)


def own_gpu() -> int:
    """Each process of a launcher has its own."""
    return int(os.environ.get("LOCAL_RANK", 0))
