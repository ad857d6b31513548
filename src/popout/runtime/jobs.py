"""Doing one job for each file: in threads, across processes, and past a bad file."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from popout.runtime.errors import PopoutError, SetupError
from popout.runtime.processes import from_all_processes, process_count, process_index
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
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def attempt(job: Callable[[T], R]) -> Callable[[T], R | PopoutError]:
    """Makes a job return a bad file's error, so that the other files still get their turn."""

    def guarded(item: T) -> R | PopoutError:
        try:
            return item if isinstance(item, PopoutError) else job(item)
        except SetupError:
            raise
        except PopoutError as error:
            return PopoutError(str(error))  # without the traceback, which holds the pixels

    return guarded


class Threaded(NamedTuple):
    """A stage of `for_each` that runs beside the others, in threads of its own."""

    job: Callable[[Any], Any]
    workers: int = 2


def for_each(
    items: Sequence[Any], title: str, *stages: Callable[[Any], Any] | Threaded
) -> tuple[list[Any], list[str]]:
    """Passes each item through the stages. Gives the results, and a line for each that failed.

    Under `torchrun` or `accelerate launch` the processes split the items, and all get the results.
    """
    mine = items[process_index() :: process_count()]
    stream: Iterable[Any] = mine
    for stage in stages:
        if isinstance(stage, Threaded):
            stream = in_threads(attempt(stage.job), stream, stage.workers)
        else:
            stream = map(attempt(stage), stream)
    results = []
    with progress(title, len(mine)) as advance:
        for result in stream:
            results.append(result)
            advance()
    results = from_all_processes(results)
    failures = sorted(str(result) for result in results if isinstance(result, PopoutError))
    return [result for result in results if not isinstance(result, PopoutError)], failures
