"""Kernels that a pytest test makes as it runs, such as closures over its parameters.

No file holds such a kernel under a name, so its plug-in is the test itself: `FILE::TEST`, with `#2`
added for the test's second such kernel. A worker runs that test, and stays inside its call of
`assert_conforms` for good. So the kernel has its closure, its fixtures and its patches there too.
"""

import collections
import functools
import hashlib
import importlib
import importlib.util
import inspect
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from ._kernel import Kernel
from ._loading import CannotLoad, Plugin
from ._registry import Entry, kernel_behind

SETTINGS_VARIABLE = "KVASSAY_KERNEL_SETTINGS"
Serve = Callable[[Callable[[], Plugin]], NoReturn]

_made: collections.Counter[str] = collections.Counter()  # By test.
_wanted: tuple[int, Serve] | None = None  # In a worker, which of the test's kernels it is to serve.


def names_a_test(plugin: str) -> bool:
    file, separator, _ = plugin.partition("::")
    return bool(separator) and Path(file).is_file()


def is_in_worker() -> bool:
    return _wanted is not None


def _current_test() -> str | None:
    """With its file's whole path. pytest gives a path from a root folder that it does not tell."""
    relative, _, test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0].partition("::")
    files = [each.filename for each in inspect.stack(0)]
    files += [
        vars(each).get("__file__") or ""
        for each in list(sys.modules.values())
        if inspect.ismodule(each)
    ]
    tail = "/" + re.sub(r"^(\.\./)+", "", relative)
    return next((f"{file}::{test}" for file in files if test and file.endswith(tail)), None)


def settings_of(kernel: Kernel[..., Any]) -> str:
    """A digest of the flags, numbers and promises that the kernel was made with."""
    function: Any = kernel.function
    values = [*getattr(function, "args", ()), *getattr(function, "keywords", {}).values()]
    function = function.func if isinstance(function, functools.partial) else function
    if inspect.isfunction(function):
        values += [
            *inspect.getclosurevars(function).nonlocals.values(),
            *(function.__defaults__ or ()),
        ]
    numbers = [each for each in values if isinstance(each, (int, float, type(None)))]
    spec = kernel._declared.spec if kernel._declared else kernel.op
    return hashlib.sha256(repr([spec, kernel._declaration, numbers]).encode()).hexdigest()


def plugin_for(function: Callable[..., Any]) -> str | None:
    """Names the kernel by the test that is running, if one is. A worker serves it, if it is to."""
    test = _current_test()
    if test is None:
        return None
    _made[test] += 1
    if _wanted is not None and _wanted[0] == _made[test]:
        _wanted[1](lambda: _plugin_of(function))
    return test if _made[test] == 1 else f"{test}#{_made[test]}"


def _plugin_of(function: Callable[..., Any]) -> Plugin:
    kernel = kernel_behind(function)
    assert kernel is not None
    if os.environ.get(SETTINGS_VARIABLE, settings_of(kernel)) != settings_of(kernel):
        raise CannotLoad(
            "when the test was run again by itself, it made a kernel with other settings. They "
            "must not depend on chance, on other tests or on pytest's command line"
        )
    module = sys.modules[__name__]
    return Plugin(module, {kernel.op: Entry(kernel, function, module, "")})


def serve_from_test(plugin: str, serve: Serve) -> NoReturn:
    global _wanted
    numbered = re.fullmatch(r"(.*)#(\d+)", plugin, re.DOTALL)
    test, number = (numbered[1], int(numbered[2])) if numbered else (plugin, 1)
    _wanted = number, serve
    for name in [name for name in os.environ if name.startswith("PYTEST_XDIST_")]:
        del os.environ[name]
    reports: list[str] = []

    class Listener:
        def pytest_runtest_logreport(self, report: Any) -> None:
            reports.append(report.longreprtext)

    def refuse() -> NoReturn:
        why = "\n".join(filter(None, reports))
        raise CannotLoad(f"the test did not reach its kernel when it was run by itself: {why}")

    if importlib.util.find_spec("pytest") is None:
        reports.append("pytest is not installed")
    else:
        in_one_process = ["-n0"] if importlib.util.find_spec("xdist") else []
        status = importlib.import_module("pytest").main(
            [test, "-qs", "--tb=short", *in_one_process], plugins=[Listener()]
        )
        reports.append(f"pytest ended with {status!r}")
    serve(refuse)
