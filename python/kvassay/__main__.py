"""The `kvassay` command, which is a program of its own."""

import os
import shutil
import signal
import sys
from pathlib import Path

from ._paths import PROGRAM, command_environment


def command_words() -> list[str]:
    """A command that starts kvassay in this Python, from any shell."""
    script = Path(sys.executable).with_name("kvassay")
    if shutil.which("kvassay") == str(script):
        return ["kvassay"]
    return [str(script)] if script.exists() else [sys.executable, "-m", "kvassay"]


def main() -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(PROGRAM, ["kvassay", *sys.argv[1:]], command_environment(command_words()))


if __name__ == "__main__":
    main()
