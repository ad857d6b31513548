"""How Numba kernels are compiled, cached and run."""

import logging
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from types import FunctionType
from typing import Any

import numba
from numba.core.caching import FunctionCache

# Numba's portable thread pool aborts if two threads enter it at once.
_POOL = threading.Lock()
_FAST = {"contract", "reassoc", "nsz", "arcp", "afn"}  # not "nnan": holes in depth are NaN
_ONLY_PRANGE = {"comprehension": False, "numpy": False, "setitem": False, "reduction": False}


def serial(function: Callable[..., Any]) -> Any:
    """Cached on disk: beside the source or, if that is read-only, in the user's cache."""
    return _compile(function, parallel=False)


def threaded(function: Callable[..., Any]) -> Any:
    """Like `serial`, with its `prange` loops spread over the cores.

    The thread pool does not survive a fork, so a forked worker keeps to one thread.
    """
    kernel = _compile(function, parallel=dict(_ONLY_PRANGE))
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ += "_after_fork"  # Numba's cache tells functions apart by name
    kernel_after_fork = serial(twin)

    @wraps(function)
    def run(*arguments: Any) -> Any:
        if os.getpid() != _owner_of_pool():
            return kernel_after_fork(*arguments)
        with _POOL:
            _share_threads_with_pytorch()
            return kernel(*arguments)

    return run


class _OptionalCache(FunctionCache):
    """Numba's cache, except that a damaged entry or a failed write only costs a compilation."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # unpickling can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *arguments: Any) -> None:
        try:
            super().save_overload(*arguments)
        except Exception:
            _say_uncached()


def _compile(function: Callable[..., Any], parallel: bool | dict[str, bool]) -> Any:
    kernel = numba.njit(nogil=True, fastmath=_FAST, error_model="numpy", parallel=parallel)(
        function
    )
    try:
        kernel._cache = _OptionalCache(function)  # what `cache=True` does, with another class
    except RuntimeError:  # no folder can be written to
        _say_uncached()
    return kernel


@cache
def _say_uncached() -> None:
    logging.getLogger("popout").warning(
        "Compiled kernels cannot be cached, so each start is slower; "
        "set NUMBA_CACHE_DIR to a folder that can be written to"
    )


@cache
def _owner_of_pool() -> int:
    """The process that first ran a threaded kernel."""
    return os.getpid()


def _share_threads_with_pytorch() -> None:
    """Follows PyTorch's thread count. They can share a pool, which Numba resizes at first."""
    if torch := sys.modules.get("torch"):
        wanted = torch.get_num_threads()
        numba.set_num_threads(min(wanted, numba.config.NUMBA_NUM_THREADS))
        if torch.get_num_threads() != wanted:
            torch.set_num_threads(wanted)
