"""Finds the globals of a kernel that a test has replaced, as pytest's `monkeypatch.setattr` does.

A kernel is fuzzed in another process, which imports its file afresh. That process would test the
kernel as the file has it, and its pass would say nothing about the kernel that the test has made.
"""

import dis
import inspect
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


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _names_only_read(kernel: Kernel[..., Any]) -> set[str]:
    """The globals that the kernel and its file's helpers read, less those that they also assign."""
    namespace = globals_of(kernel.function)
    read: set[str] = set()
    assigned: set[str] = set()
    waiting = [inspect.unwrap(kernel.function)]
    while waiting:
        function = waiting.pop()
        if not isinstance(function, FunctionType) or function.__globals__ is not namespace:
            continue
        for instruction in _instructions(function.__code__):
            name = instruction.argval
            if instruction.opname == "STORE_GLOBAL":
                assigned.add(name)
            elif instruction.opname == "LOAD_GLOBAL" and name in namespace and name not in read:
                read.add(name)
                waiting.append(namespace[name])
    return read - assigned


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
    return {name: _description(namespace.get(name, _MISSING)) for name in names}


def _after_an_import(
    plugin: str, names: list[str], environment: Mapping[str, str]
) -> dict[str, str]:
    """Nothing if the import fails, which the run itself will report."""
    with tempfile.NamedTemporaryFile("r") as answer:
        command = [sys.executable, "-P", "-m", "kvassay._rebinding", plugin, answer.name, *names]
        subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
        return dict(json.loads(answer.read() or "{}"))


def replaced_globals(
    kernel: Kernel[..., Any], plugin: str, environment: Mapping[str, str]
) -> list[str]:
    """The kernel's globals that are not what a new import of `plugin` makes them."""
    namespace = globals_of(kernel.function)
    suspects = sorted(
        name
        for name in _names_only_read(kernel)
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
