"""For pytest, or any other test runner."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from . import _loading, _test_kernels
from .__main__ import command_words
from ._paths import PROGRAM, command_environment
from ._rebinding import replaced_globals
from ._registry import home_of, kernel_behind

__all__ = ["assert_conforms"]

_FOUND_A_FAULT = 1
_SECONDS_TO_END = 2


def _environment() -> dict[str, str]:
    """That of a process which can import all that this one can."""
    path = os.pathsep.join(os.fspath(Path(each).absolute()) for each in sys.path)
    return {**command_environment(command_words()), "PYTHONPATH": path}


def _plugin_of(kernel: Callable[..., Any]) -> str:
    if kernel_behind(kernel) is None:
        raise TypeError(
            f"{kernel!r} is not a kernel: put @kvassay.kernel(OP) on it, above any other decorator"
        )
    entry = home_of(kernel)
    if entry is None or not hasattr(entry.module, "__file__"):
        if test := _test_kernels.plugin_for(kernel):
            return test
        raise ValueError(
            "a kernel runs in another process, which has to import it: outside pytest, "
            "register it at the top level of a file, and keep it there under a name or in a list"
        )
    plugin = f"{entry.module.__file__}:{entry.path}"
    if _test_kernels.is_in_worker():
        return plugin
    if replaced := replaced_globals(entry.kernel, plugin, _environment()):
        raise ValueError(
            f"this process has replaced {', '.join(replaced)}, which the kernel's file uses. A "
            "kernel runs in another process, which imports its file afresh and would not see that. "
            "Register a kernel for each setting, or read the setting from the environment. To test "
            f"the file as it is written, pass {plugin!r} in place of the kernel"
        )
    return plugin


def _end(process: subprocess.Popen[str]) -> None:
    """The first signal asks kvassay to finish. At the second it kills all that it has started."""
    for send_signal in (process.terminate, process.terminate, process.kill):
        send_signal()  # This does nothing to a process that has ended.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_SECONDS_TO_END)


def _kvassay(*arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
    with subprocess.Popen(
        [PROGRAM, *arguments],
        env=_environment() | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    ) as process:
        try:
            output, errors = process.communicate()
        finally:
            _end(process)
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def _skip_if_there_is_no_gpu(plugin: str) -> None:
    """A GPU that is there and does not work is a failure, as is any other trouble."""
    answer = json.loads(_kvassay("probe", f"--plugin={plugin}").stdout or "{}")
    if answer.get("status") == "no_gpu":
        raise unittest.SkipTest(answer["reason"])


def _title(finding: dict[str, Any]) -> str:
    cause = f", given {finding['cause']}" if finding["cause"] else ""
    return f"{finding['op']}: {finding['what']}{cause}"


def _judge_findings(folder: Path, expected: list[str], report: str) -> None:
    """Raises AssertionError, with what was found in its first line, unless that was expected."""
    __tracebackhide__ = True
    summary = json.loads((folder / "summary.json").read_text())
    titles = [_title(each) for each in summary["finding_list"]]
    if new := [title for title in titles if not any(text in title for text in expected)]:
        more = f" (and {len(new) - 1} more)" if len(new) > 1 else ""
        raise AssertionError(f"{new[0]}{more}\n{report}")
    for text in expected:
        if not any(text in title for title in titles):
            raise AssertionError(f"the expected finding did not show: {text}\n{report}")
    for gap in summary["untested"]:
        raise AssertionError(f"{gap['what']} was not tested in full: {gap['why']}\n{report}")


def assert_conforms(
    kernel: Callable[..., Any] | str | os.PathLike[str],
    *,
    seconds: float = 5,
    seed: int | None = None,
    timeout: float = 20,
    cases: str | os.PathLike[str] | None = None,
    only_promised: bool = False,
    expected: str | Iterable[str] | None = None,
    require_gpu: bool | None = None,
    out: str | os.PathLike[str] | None = None,
) -> None:
    """Fuzzes a kernel, or a plug-in. Raises AssertionError unless it was tested and has no fault.

    It fuzzes for `seconds`, and for longer if that is too short to test each op.

    `cases` is a file or folder of cases to replay first. Each must run, unless `only_promised` is
    set, which leaves out those that the kernel does not promise to take.

    `expected` is a part of the title of a known finding, or several such parts. Each must show in
    the fuzzing, and no other finding may.

    On a machine without a GPU, a kernel for one runs on the PTX machine, and skips the test if that
    cannot test it. With `require_gpu`, the test fails unless the kernel runs on a GPU. That is the
    default if KVASSAY_REQUIRE_GPU=1 is set.

    Findings go to `out`, or else to a temporary folder that is left in place.
    """
    __tracebackhide__ = True
    if _loading.is_loading:
        return
    plugin = os.fspath(kernel) if isinstance(kernel, (str, os.PathLike)) else _plugin_of(kernel)
    if _test_kernels.is_in_worker():
        return
    known = [expected] if isinstance(expected, str) else list(expected or [])
    if "" in known:
        raise ValueError("an empty text in `expected` would match every finding")
    if require_gpu is None:
        require_gpu = os.environ.get("KVASSAY_REQUIRE_GPU", "") not in ("", "0")
    flags = [f"--plugin={plugin}", f"--timeout={timeout}"]
    if require_gpu:
        flags.append("--require-gpu")
    made = kernel_behind(kernel)
    variables = {_test_kernels.SETTINGS_VARIABLE: _test_kernels.settings_of(made)} if made else {}

    def run(*arguments: str) -> subprocess.CompletedProcess[str]:
        __tracebackhide__ = True
        done = _kvassay(*arguments, *flags, **variables)
        if done.returncode not in (0, _FOUND_A_FAULT):
            if not require_gpu:
                _skip_if_there_is_no_gpu(plugin)
            report = f"{done.stdout}{done.stderr}" or f"kvassay ended with status {done.returncode}"
            raise AssertionError(f"{plugin} was not tested in full.\n{report}")
        return done

    if cases is not None:
        choice = ["--only-promised"] if only_promised else []
        done = run("replay", os.fspath(Path(cases).absolute()), *choice)
        if done.returncode == _FOUND_A_FAULT:
            failures = (line for line in done.stdout.splitlines() if line.startswith("FAIL "))
            raise AssertionError(f"{next(failures, 'a case failed')}\n{done.stdout}")
    folder = Path(tempfile.mkdtemp(prefix="kvassay-") if out is None else out)
    seeded = [] if seed is None else [f"--seed={seed}"]
    has_passed = False
    try:
        done = run("fuzz", f"--time={seconds}", "--until-tested", f"--out={folder}", *seeded)
        _judge_findings(folder, known, done.stdout)
        has_passed = True
    finally:
        if out is None and (has_passed or not any(folder.glob("findings/*"))):
            shutil.rmtree(folder)
