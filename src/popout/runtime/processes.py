"""Working together with the other processes of `torchrun` or `accelerate launch`."""

import atexit
import gc
import os
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, TypeVar

from popout.runtime.errors import PopoutError

if TYPE_CHECKING:
    from accelerate import PartialState

T = TypeVar("T")

_PATIENCE = timedelta(days=2)  # one process may find its share cached while another labels


def process_count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def process_index() -> int:
    return int(os.environ.get("RANK", 0))


def is_main_process() -> bool:
    return process_index() == 0


def join_processes(device: str | None = None) -> "PartialState":
    """Joins the process group. One that is made here, and not by the caller, ends at exit."""
    import torch.distributed
    from accelerate import PartialState

    from popout.runtime.device import pick_device

    def has_group() -> bool:
        return torch.distributed.is_available() and torch.distributed.is_initialized()

    def leave() -> None:
        gc.collect()  # a wrapped model holds on to the group, and so to its threads
        if has_group():
            torch.distributed.destroy_process_group()

    had_group = has_group()
    state = PartialState(cpu=pick_device(device).type == "cpu", timeout=_PATIENCE)
    if has_group() and not had_group:
        atexit.register(leave)  # threads that outlive the interpreter abort the process
    return state


def from_all_processes(results: list[T]) -> list[T]:
    """Waits for every process, and joins their lists."""
    if process_count() == 1:
        return results
    from accelerate.utils import gather_object

    join_processes()
    return list(gather_object(results))


def on_main_process(job: Callable[[], T]) -> T:
    """Runs `job` once while the other processes wait. All get its result, or its refusal."""
    outcomes: list[T | PopoutError] = []
    if is_main_process():
        try:
            outcomes.append(job())
        except PopoutError as error:
            outcomes.append(error)
    (outcome,) = from_all_processes(outcomes)
    if isinstance(outcome, PopoutError):
        raise outcome
    return outcome
