"""Doing one job for each file: in threads, across processes, and past a bad file."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from popout.runtime.errors import PopoutError, SetupError
from popout.runtime.progress import progress

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Outcome:
    """What a command did. Each failure is one line that names a file."""

    folder: Path
    done: int
    failures: list[str]


def cores() -> int:
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max((available or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)


def in_threads(job: Callable[[T], R], items: Iterable[T], workers: int) -> Iterator[R]:
    """Results in order, computed only a little ahead so that memory stays flat."""
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for item in items:
            pending.append(pool.submit(job, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def attempt(job: Callable[[T], R]) -> Callable[[T], R | PopoutError]:
    """Makes a job return a bad file's error, so that the other files still get their turn."""

    def guarded(item: T) -> R | PopoutError:
        try:
            return job(item)
        except SetupError:
            raise
        except PopoutError as error:
            return PopoutError(str(error))  # without the traceback, which holds the pixels

    return guarded


def for_each(
    job: Callable[[T], R], items: Sequence[T], title: str, workers: int = 0
) -> tuple[list[R], list[str]]:
    """Every item's result, and a line for each that failed. `workers` are threads, if any.

    Under `torchrun` or `accelerate launch` the processes split the items, and all get the results.
    """
    mine = items[int(os.environ.get("RANK", 0)) :: int(os.environ.get("WORLD_SIZE", 1))]
    results = []
    with progress(title, len(mine)) as advance:
        for result in (
            in_threads(attempt(job), mine, workers) if workers else map(attempt(job), mine)
        ):
            results.append(result)
            advance()
    results = _from_all_processes(results)
    failures = sorted(str(result) for result in results if isinstance(result, PopoutError))
    return [result for result in results if not isinstance(result, PopoutError)], failures


def _from_all_processes(results: list[Any]) -> list[Any]:
    """Waits for every process, and joins their lists."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return results
    from datetime import timedelta

    from accelerate import PartialState
    from accelerate.utils import gather_object

    from popout.runtime.device import pick_device

    # One process may find its share cached while another works for hours.
    PartialState(cpu=pick_device().type == "cpu", timeout=timedelta(days=2))
    return list(gather_object(results))
