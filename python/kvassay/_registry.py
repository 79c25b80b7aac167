"""Finds where a program keeps its kernels: under names, in lists, dicts, classes and objects."""

import copy
import inspect
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from ._kernel import Kernel

_DEEPEST = 4  # `Ops.by_name["scatter"][0]` has a depth of 4.


@dataclass(frozen=True)
class Entry:
    """A place where a program keeps a kernel, or a wrapper round one."""

    kernel: Kernel[..., Any]
    function: Callable[..., Any]  # What lies in that place, and so what the program would call.
    module: ModuleType
    path: str  # An expression in the module's names, such as `scatter` or `KERNELS[0]`.

    @property
    def root(self) -> str:
        """The name that the path starts with."""
        return str(re.findall(r"\w+", self.path)[0])

    def as_called(self) -> Kernel[..., Any]:
        """The kernel, with any wrapper round it as its function."""
        if self.function is self.kernel:
            return self.kernel
        wrapped = copy.copy(self.kernel)
        wrapped.function, wrapped._when_timed = self.function, wrapped
        return wrapped

    def name_in(self, plugin: ModuleType) -> str:
        return self.path if self.module is plugin else f"{self.module.__name__}.{self.path}"


def kernel_behind(value: object) -> Kernel[..., Any] | None:
    """The kernel that `value` is, or that it says it wraps, as `functools.wraps` has it say."""
    # A lazy object may do anything when it is asked for an attribute, or even for its class.
    seen = set()
    while callable(value) and id(value) not in seen:
        if issubclass(type(value), Kernel):
            return value  # type: ignore[return-value]
        seen.add(id(value))
        value = inspect.getattr_static(value, "__wrapped__", None)
    return None


def registrars_of(kernel: Kernel[..., Any]) -> Iterator[ModuleType]:
    """The modules whose code was running when it was registered. The innermost comes first."""
    for name, namespace in kernel._registrars.items():
        module = sys.modules.get(name)
        if module is None or vars(module) is not namespace:  # It was run without being imported.
            module = ModuleType(name)
            vars(module).update(namespace)
        yield module


def home_of(function: Callable[..., Any]) -> Entry | None:
    """Where a kernel, or a wrapper round one, is kept by the modules that registered it."""
    if kernel := kernel_behind(function):
        for module in registrars_of(kernel):
            for entry in entries_in([module], [kernel]):
                if entry.function is function:
                    return entry
    return None


def _parts(value: Any) -> Iterator[tuple[str, object]]:
    """What `value` holds, each with a template that makes its path from the path of `value`."""
    kind = type(value)
    if issubclass(kind, (list, tuple)):
        yield from ((f"{{}}[{index}]", each) for index, each in enumerate(value))
    elif issubclass(kind, dict):
        for index, (key, each) in enumerate(value.items()):
            is_plain = type(key) is int or (type(key) is str and key.isidentifier())
            yield f"{{}}[{key!r}]" if is_plain else f"[*{{}}.values()][{index}]", each
    elif issubclass(kind, Kernel):
        # One function may be registered for two ops, by two decorators.
        if issubclass(type(value.function), Kernel):
            yield "{}.function", value.function
    # A callable object that holds a kernel is a wrapper. To test what it holds would skip its code.
    elif issubclass(kind, type) or not (callable(value) or issubclass(kind, ModuleType)):
        try:
            attributes = object.__getattribute__(value, "__dict__")
        except AttributeError:
            return
        for name, each in attributes.items():
            if isinstance(name, str) and name.isidentifier() and not name.startswith("__"):
                yield f"{{}}.{name}", each.__func__ if type(each) is staticmethod else each


def entries_in(modules: Iterable[ModuleType], wanted: Iterable[Kernel[..., Any]]) -> list[Entry]:
    """The kernels under the modules' own names, and then deeper ones until all `wanted` are found.

    The shortest path to a kernel comes first, and among those the kernel itself before a wrapper.
    """
    level = [
        (module, name, value)
        for module in dict.fromkeys(modules)
        for name, value in vars(module).items()
        if not name.startswith("__")
    ]
    entries: list[Entry] = []
    missing = set(wanted)
    for depth in range(1, _DEEPEST + 1):
        found = [
            Entry(kernel, value, module, path)
            for module, path, value in level
            if (kernel := kernel_behind(value))
        ]
        entries += sorted(found, key=lambda entry: entry.function is not entry.kernel)
        missing -= {entry.kernel for entry in found}
        if not missing or depth == _DEEPEST:
            break
        holders = {id(place[2]): place for place in reversed(level)}  # Each object once.
        level = [
            (module, template.format(path), part)
            for module, path, value in reversed(holders.values())
            for template, part in _parts(value)
            if type(part) not in (int, float, str, bytes)
        ]
    return entries
