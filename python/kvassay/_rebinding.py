"""Finds the globals of a kernel that a test has replaced, as pytest's `monkeypatch.setattr` does.

A kernel is fuzzed in another process, which imports its file afresh. That process would test the
kernel as the file has it, and its pass would say nothing about the kernel that the test has made.
"""

import dis
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from ._kernel import Kernel, globals_of
from ._loading import load_plugin

_MISSING = object()
# As in a worker, the current folder is taken off the path before anything is imported.
_START = (
    "import sys; sys.path[:] = filter(None, sys.path); import runpy; "
    "runpy.run_module('kvassay._rebinding', run_name='__main__', alter_sys=True)"
)


def _code_within(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _code_within(constant)


def _settings_in(file: str) -> set[str]:
    """The globals that a file's functions read, less its counters and caches."""
    read: set[str] = set()
    kept_by_the_file: set[str] = set()
    for code in _code_within(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True)):
        steps = list(dis.get_instructions(code))
        loads = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
        stores = {step.argval for step in steps if step.opname == "STORE_GLOBAL"}
        read |= loads
        # A function that only assigns a global, from its arguments, is how a test would set it.
        takes_arguments = code.co_argcount + code.co_kwonlyargcount > 0
        kept_by_the_file |= stores & loads if takes_arguments else stores
    return read - kept_by_the_file


def _description(value: object) -> str:
    """Text that is the same in each process in which the value is the same."""
    if value is None or type(value) in (bool, int, float, str, bytes):
        return repr(value)
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_description, value))}]"
    if isinstance(value, dict):
        return _description(list(value.items()))
    if isinstance(value, FunctionType):
        return f"{Path(value.__code__.co_filename).name}:{value.__code__.co_firstlineno}"
    return type(value).__qualname__


def _descriptions(kernel: Kernel[..., Any], names: Iterable[str]) -> dict[str, str]:
    namespace = globals_of(kernel.function)
    return {name: _description(namespace[name]) for name in names if name in namespace}


def _after_an_import(
    plugin: str, names: list[str], environment: Mapping[str, str]
) -> dict[str, str]:
    """Nothing if the import fails, which the run itself will report."""
    with tempfile.NamedTemporaryFile("r") as answer:
        command = [sys.executable, "-c", _START, plugin, answer.name, *names]
        subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
        return dict(json.loads(answer.read() or "{}"))


def replaced_globals(
    kernel: Kernel[..., Any], plugin: str, environment: Mapping[str, str]
) -> list[str]:
    """The globals of the kernel's file that are not what a new import of `plugin` makes them."""
    namespace = globals_of(kernel.function)
    if not Path(namespace.get("__file__", "")).is_file():
        return []
    suspects = sorted(
        name
        for name in _settings_in(namespace["__file__"]) & namespace.keys()
        if namespace[name] is not kernel._first_globals.get(name, _MISSING)
    )
    if not suspects:
        return []
    # The file itself may have set them, below the kernel.
    here = _descriptions(kernel, suspects)
    first = _after_an_import(plugin, suspects, environment)
    differing = [name for name in first if first[name] != here[name]]
    if not differing:
        return []
    # Some values, such as a random seed, differ in every process.
    second = _after_an_import(plugin, differing, environment)
    return [name for name in second if second[name] == first[name]]


def _answer(plugin: str, file: str, *names: str) -> None:
    (entry,) = load_plugin(plugin).entries.values()
    Path(file).write_text(json.dumps(_descriptions(entry.kernel, names)))


if __name__ == "__main__":
    _answer(*sys.argv[1:])
