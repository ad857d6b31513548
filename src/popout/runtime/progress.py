"""What a long job tells the terminal. All of it goes to standard error, as plain text."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from popout.runtime.processes import is_main_process

_LOG_SECONDS = 30


def printable(text: str) -> str:
    """Escapes control characters, so that a file name cannot break a line or steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def say(*lines: str) -> None:
    if is_main_process():
        for line in lines:
            print(printable(line), file=sys.stderr, flush=True)


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[..., None]]:
    """Yields `advance(note="")`. Shows a bar on a terminal, and elsewhere an occasional line."""
    if sys.stderr.isatty() and is_main_process():
        from rich import progress as bars
        from rich.console import Console

        with bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeRemainingColumn(elapsed_when_finished=True),
            bars.TextColumn("{task.fields[note]}", markup=False),
            console=Console(stderr=True),
            refresh_per_second=2,
            speed_estimate_period=300,
        ) as bar:
            task = bar.add_task(printable(title), total=total, completed=done, note="")
            yield lambda note="": bar.update(task, advance=1, note=note)
        return
    started = logged = time.monotonic()
    count = done

    def advance(note: str = "") -> None:
        nonlocal count, logged
        count += 1
        if (now := time.monotonic()) - logged > _LOG_SECONDS:
            logged = now
            left = timedelta(seconds=round((now - started) / (count - done) * (total - count)))
            say(f"{title}: {count}/{total}, {left} left {note}".rstrip())

    yield advance
