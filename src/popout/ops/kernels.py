"""How Numba kernels are compiled and run."""

import sys
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any

import numba

# Numba's portable thread pool aborts if two threads enter it at once.
_POOL = threading.Lock()
_FAST = {"contract", "reassoc", "nsz", "arcp", "afn"}  # not "nnan": holes in depth are NaN


def serial(function: Callable[..., Any]) -> Any:
    """Cached on disk: beside the source or, if that is read-only, in the user's cache."""
    return numba.njit(cache=True, nogil=True, fastmath=_FAST, error_model="numpy")(function)


def threaded(function: Callable[..., Any]) -> Any:
    """Like `serial`, with its `prange` loops spread over the cores."""
    only_prange = {"comprehension": False, "numpy": False, "setitem": False, "reduction": False}
    kernel = numba.njit(
        cache=True, nogil=True, fastmath=_FAST, error_model="numpy", parallel=only_prange
    )(function)

    @wraps(function)
    def run(*arguments: Any) -> Any:
        with _POOL:
            _share_threads_with_pytorch()
            return kernel(*arguments)

    return run


def _share_threads_with_pytorch() -> None:
    """Follows PyTorch's thread count. They can share a pool, which Numba resizes at first."""
    if torch := sys.modules.get("torch"):
        wanted = torch.get_num_threads()
        numba.set_num_threads(min(wanted, numba.config.NUMBA_NUM_THREADS))
        if torch.get_num_threads() != wanted:
            torch.set_num_threads(wanted)
