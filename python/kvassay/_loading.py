"""Finds the kernels that `--plugin FILE[:NAME,...]` or `--plugin MODULE[:NAME,...]` means."""

import importlib
import importlib.machinery
import importlib.util
import itertools
import os
import sys
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from ._kernel import Kernel, Registration, listeners
from ._registry import Entry, entries_in, registrars_of

ADAPTERS = {
    "sglang": "kvassay.adapters.sglang",
    "vllm": "kvassay.adapters.vllm",
    "flash-attention": "kvassay.adapters.flash_attention",
    "flash-attention-3": "kvassay.adapters.flash_attention_3",
    "flashinfer": "kvassay.adapters.flashinfer",
    "flashinfer-xqa": "kvassay.adapters.flashinfer_xqa",
    "flashmla": "kvassay.adapters.flashmla",
    "sglang-triton": "kvassay.adapters.sglang_triton",
    "cudnn": "kvassay.adapters.cudnn",
    "cudnn-packed": "kvassay.adapters.cudnn_packed",
    "torch-compile": "kvassay.adapters.torch_compile",
}

is_loading = False  # So that a script which tests itself does not start again in its own worker.


class CannotLoad(Exception):
    pass


@dataclass(frozen=True)
class Plugin:
    module: ModuleType
    entries: dict[str, Entry]  # The kernels to test, by op.


def _import_file(path: Path) -> ModuleType:
    """As `python FILE` would, or under its full name if it is part of a package."""
    parts = [path.stem]
    folder = path.parent
    while (folder / "__init__.py").exists() and folder != folder.parent:
        parts.insert(0, folder.name)
        folder = folder.parent
    sys.path.insert(0, str(folder))
    if len(parts) > 1:
        return importlib.import_module(".".join(parts).removesuffix(".__init__"))

    name = path.stem if path.stem not in sys.modules else f"{path.stem}_plugin"
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _import(source: str) -> ModuleType:
    if source in ADAPTERS:
        return importlib.import_module(ADAPTERS[source])
    if Path(source).is_file():
        return _import_file(Path(source).absolute())
    if source.endswith(".py") or not all(part.isidentifier() for part in source.split(".")):
        raise CannotLoad("there is no such file")
    sys.path.insert(0, os.fspath(Path.cwd()))
    try:
        return importlib.import_module(source)
    except ModuleNotFoundError as error:
        if not f"{source}.".startswith(f"{error.name}."):
            raise
        raise CannotLoad(
            f"there is no such file or module; the adapters are {', '.join(ADAPTERS)}"
        ) from None


def _import_and_listen(
    source: str,
) -> tuple[ModuleType, list[Kernel[..., Any]], list[Registration]]:
    """The plug-in's module, the kernels that it has registered, and its unfinished registrations.

    What the modules that it imports register counts as the plug-in's too.
    """
    global is_loading
    heard: list[Registration | Kernel[..., Any]] = []
    is_loading = True
    listeners.append(heard.append)
    try:
        module = _import(source)
    finally:
        is_loading = False
        listeners.pop()
    # A plug-in may borrow a function from an adapter without taking on the adapter's kernels.
    other_adapters = set(ADAPTERS.values()) - {module.__name__}

    def is_its_own(registrars: Collection[str]) -> bool:
        return module.__name__ in registrars and other_adapters.isdisjoint(registrars)

    kernels = [each for each in heard if isinstance(each, Kernel) and is_its_own(each._registrars)]
    # A benchmark's stand-in is no kernel of its own.
    stand_ins = {each._when_timed for each in kernels if each._when_timed is not each}
    unfinished = [
        each
        for each in heard
        if isinstance(each, Registration) and not each.is_used and is_its_own(each.registrars)
    ]
    return module, [each for each in kernels if each not in stand_ins], unfinished


def _first_of_each(entries: list[Entry]) -> list[Entry]:
    """Without the further names of a kernel that has several."""
    first: dict[Kernel[..., Any], Entry] = {}
    for entry in entries:
        first.setdefault(entry.kernel, entry)
    return list(first.values())


def _named(names: list[str], module: ModuleType, entries: list[Entry]) -> list[Entry]:
    by_name = {entry.name_in(module): entry for entry in entries}
    if unknown := [name for name in names if name not in by_name]:
        known = ", ".join(entry.name_in(module) for entry in _first_of_each(entries))
        raise CannotLoad(f"it has no kernel called {unknown[0]}; it has: {known or 'none'}")
    return [by_name[name] for name in dict.fromkeys(names)]


def _require_all_finished(unfinished: list[Registration]) -> None:
    if unfinished:
        raise CannotLoad(
            f"the call of kvassay.kernel for {unfinished[0].op} at {unfinished[0].place} has not "
            "registered a function. Its @ may be missing, or it raised an error that was caught"
        )


def _require_all_found(registered: list[Kernel[..., Any]], entries: list[Entry]) -> None:
    found = {entry.kernel for entry in entries}
    for lost in (each for each in registered if each not in found):
        raise CannotLoad(
            f"the kernel for {lost.op} that is registered at {lost._place} cannot be tested, "
            "because no name leads to it. If its name is used again later, rename one of the two. "
            "If a decorator above it hides it, put @kvassay.kernel on top. If it is made in a "
            "loop, keep it in a list"
        )


def _listed_in_all(module: ModuleType, entries: list[Entry], source: str) -> list[Entry]:
    """`__all__` chooses among the kernels for one op. It cannot leave a whole op untested."""
    names = list(module.__all__)
    if unknown := [name for name in names if not hasattr(module, name)]:
        raise CannotLoad(f"its __all__ lists {unknown[0]!r}, which it does not define")
    listed = [entry for entry in entries if entry.module is module and entry.root in names]
    ops = {entry.kernel.op for entry in listed}
    for left_out in (entry for entry in entries if entry.kernel.op not in ops):
        raise CannotLoad(
            f"its __all__ leaves out {left_out.name_in(module)}, so {left_out.kernel.op} would not "
            f"be tested. List it there, or name the kernels to test, as in {source}:NAME,NAME"
        )
    return listed


def _by_op(module: ModuleType, entries: list[Entry], source: str) -> dict[str, Entry]:
    chosen: dict[str, Entry] = {}
    for entry in entries:
        op = entry.kernel.op
        if chosen.setdefault(op, entry) is not entry:
            rivals = [each.name_in(module) for each in entries if each.kernel.op == op]
            raise CannotLoad(
                f"{' and '.join(rivals)} are all for {op}; choose one, as in {source}:{rivals[0]}"
            )
    return chosen


def load_plugin(plugin: str) -> Plugin:
    """Gives every kernel that the plug-in registers, unless the user has chosen among them."""
    module, entries, source = load_kernels(plugin)
    return Plugin(module, _by_op(module, entries, source))


def load_kernels(plugin: str, *, all_rivals: bool = False) -> tuple[ModuleType, list[Entry], str]:
    """The plug-in's module, its kernels, of which several may be for one op, and its file or name.

    With `all_rivals`, its `__all__` does not choose among those.
    """
    source, _, chosen = (plugin, "", "") if Path(plugin).is_file() else plugin.rpartition(":")
    source, chosen = (source, chosen) if source else (chosen, "")
    module, registered, unfinished = _import_and_listen(source)
    # Modules that are further out on the stack than the plug-in only import it.
    inner = [
        each
        for kernel in registered
        for each in itertools.takewhile(lambda each: each is not module, registrars_of(kernel))
    ]
    entries = [
        entry
        for entry in entries_in([module, *inner], registered)
        if entry.module is module or entry.kernel in registered
    ]
    if chosen:
        entries = _named(chosen.split(","), module, entries)
    else:
        _require_all_finished(unfinished)
        _require_all_found(registered, entries)
        if hasattr(module, "__all__") and not all_rivals:
            entries = _listed_in_all(module, entries, source)
        entries = _first_of_each(entries)
    if not entries:
        raise CannotLoad("it has no kernel; put @kvassay.kernel(OP) on a top-level function")
    if len({entry.kernel._device for entry in entries}) > 1:
        raise CannotLoad(
            f"some of its kernels are for the CPU and some for a GPU; choose, as in {source}:NAME"
        )
    return module, entries, source
