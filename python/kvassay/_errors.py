"""Exceptions that a user's code raises, and their text as the harness shows it."""

import traceback
from pathlib import Path

_PACKAGE = str(Path(__file__).parent)


class Unsupported(Exception):
    """A kernel or a reference raises this, before it writes anything, to have a call skipped."""


def trace_of(error: BaseException) -> str:
    """The innermost frames that are not ours or the import system's."""
    frames = [
        f"at {Path(frame.filename).name}:{frame.lineno} in {frame.name}"
        for frame in reversed(traceback.extract_tb(error.__traceback__))
        if not frame.filename.startswith((f"{_PACKAGE}/_", "<frozen"))
        and "importlib" not in frame.filename
    ]
    return "\n".join(frames[:4])


def as_text(value: object) -> str:
    return str(value).encode(errors="backslashreplace").decode()


def described(error: BaseException) -> str:
    return as_text(f"{type(error).__name__}: {error}\n{trace_of(error)}".rstrip())
