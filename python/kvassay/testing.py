"""For pytest, or any other test runner."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

from . import _loading
from .__main__ import command_name
from ._kernel import Kernel
from ._paths import PROGRAM, command_environment

__all__ = ["assert_conforms"]


def _plugin_of(kernel: Kernel[..., Any]) -> str:
    names = [name for name, each in kernel._home.items() if each is kernel]
    if not names or "__file__" not in kernel._home:
        raise ValueError(
            "a kernel runs in another process, which has to import it: "
            "register it at the top level of a file, under a name"
        )
    return f"{kernel._home['__file__']}:{names[0]}"


def assert_conforms(
    kernel: Kernel[..., Any] | str | os.PathLike[str],
    *,
    seconds: float = 5,
    seed: int | None = None,
    timeout: float = 20,
    cases: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
) -> None:
    """Fuzzes a kernel, or a plug-in, and raises AssertionError with the findings if there are any.

    `cases` is a file or folder of cases to replay first. Findings go to `out`, or else to a
    temporary folder that is left in place. Without a GPU, a kernel for one skips the test.
    """
    __tracebackhide__ = True
    if _loading.is_loading:
        return
    plugin = _plugin_of(kernel) if isinstance(kernel, Kernel) else os.fspath(kernel)
    environment = command_environment(command_name())
    environment["PYTHONPATH"] = os.pathsep.join(
        os.fspath(Path(each).absolute()) for each in sys.path
    )

    def require_success(*arguments: str) -> None:
        __tracebackhide__ = True
        command = [os.fspath(PROGRAM), *arguments, f"--plugin={plugin}", f"--timeout={timeout}"]
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, errors="replace"
        )
        if done.returncode == 1:
            raise AssertionError(done.stdout)
        if "no GPU answers" in done.stderr or "sees no GPU" in done.stderr:
            raise unittest.SkipTest(done.stderr.strip())
        if done.returncode != 0:
            raise RuntimeError(done.stderr + done.stdout)

    if cases is not None:
        require_success("replay", os.fspath(Path(cases).absolute()))
    folder = os.fspath(out) if out is not None else tempfile.mkdtemp(prefix="kvassay-")
    seeded = [] if seed is None else [f"--seed={seed}"]
    require_success("fuzz", f"--time={seconds}", f"--out={folder}", *seeded)
    if out is None:
        shutil.rmtree(folder)
