"""Exceptions that stand for a user's mistake."""


class PopoutError(Exception):
    """Something the user can mend. The message is one line: the file, the cause and the fix."""


class SetupError(PopoutError):
    """A fault that would hit every file alike, so the command stops at once."""


def first_line(error: BaseException) -> str:
    """A library's error, cut to fit inside a one-line message."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__
