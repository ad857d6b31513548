"""What reading tells a program's log, rather than its caller."""

import logging
from functools import cache

from popout.runtime.progress import printable


@cache
def warn_once(message: str) -> None:
    """Once in a process, however many frames or calls give the same message."""
    logging.getLogger("popout").warning("%s", printable(message))
