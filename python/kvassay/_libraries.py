"""Ops and kernels from a shared library, so that C and Python can be tested against each other."""

import ctypes
import functools
import inspect
import itertools
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import _frameworks, _native
from ._errors import Unsupported
from ._kernel import Kernel, register_with_json
from ._op import Op

# By KvassayStatus, from 1 on.
_ERRORS = (ValueError, TypeError, NotImplementedError, IndexError, Unsupported)
_DLPACK_CUDA = 2


class _KvassayOp(ctypes.Structure):
    _fields_ = [
        ("spec", ctypes.c_char_p),
        ("reference", ctypes.c_void_p),
        ("judge", ctypes.c_void_p),
    ]


class _KvassayKernel(ctypes.Structure):
    _fields_ = [
        ("op", ctypes.c_char_p),
        ("run", ctypes.c_void_p),
        ("supports", ctypes.c_char_p),
        ("workspace_bytes", ctypes.c_void_p),
    ]


class _KvassayPlugin(ctypes.Structure):
    _fields_ = [
        ("abi_version", ctypes.c_int32),
        ("device", ctypes.c_int),
        ("kernels", ctypes.POINTER(_KvassayKernel)),
        ("kernel_count", ctypes.c_int64),
    ]


def _entry(path: str | os.PathLike[str], symbol: str, returned: Any) -> Any:
    if b"__asan_init" in Path(path).read_bytes():
        raise ValueError(
            f"{path} is built for the emulator, which Python cannot load; build it with your own "
            "compiler, or with `kvassay build --backend cuda`"
        )
    function = getattr(ctypes.CDLL(os.fspath(Path(path).absolute())), symbol, None)
    if function is None:
        raise ValueError(f"{path} has no {symbol.upper()}(...)")
    function.restype = ctypes.POINTER(returned)
    return function()


def _call(address: int, subject: str, op: Op, arguments: dict[str, Any]) -> None:
    """C gets a choice of words as its index, and nothing for an argument that is left out."""
    given = {}
    for name, value in arguments.items():
        entry = op._arguments.get(name, {})
        word = repr(value) if name in op._choices else value
        if entry.get("is") == "Choice" and isinstance(word, str):
            given[name] = entry["values"].index(word)
        elif value is not None:
            given[name] = value
    status, message = _native.call_library(address, subject, given)
    if status != 0:
        kind = _ERRORS[status - 1] if 0 < status <= len(_ERRORS) else RuntimeError
        raise kind(message.decode(errors="replace"))


def _taking(names: list[str], function: Callable[..., Any]) -> Callable[..., Any]:
    keyword = inspect.Parameter.KEYWORD_ONLY
    signature = inspect.Signature([inspect.Parameter(name, keyword) for name in names])
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function


def _ops_in(library: str | os.PathLike[str]) -> dict[str, _KvassayOp]:
    entries = itertools.takewhile(
        lambda each: each.spec, _entry(library, "kvassay_ops", _KvassayOp)
    )
    return {json.loads(each.spec)["name"]: each for each in entries}


def kernels_for_own_ops(library: str) -> list[Kernel[..., Any]]:
    return [load_kernel(library, load_op(library, name)) for name in _ops_in(library)]


def load_op(library: str | os.PathLike[str], name: str) -> Op:
    """The op of this name that the library declares with KVASSAY_OPS, for a Python kernel."""
    entries = _ops_in(library)
    if name not in entries:
        raise ValueError(f"{library} declares no op called {name}; it has {', '.join(entries)}")
    entry = entries[name]
    spec = json.loads(entry.spec)
    judged = [each["name"] for each in spec["args"] if each.get("judged")]
    if not entry.reference or (judged and not entry.judge):
        raise ValueError(f"the op {name} in {library} lacks its reference or its judge")

    def run(address: int, subject: str, /, **arguments: Any) -> None:
        tensors = (each for each in arguments.values() if hasattr(each, "dtype"))
        if any(_frameworks.dtype_name(each) == "float32" for each in tensors):
            raise Unsupported("a reference in C takes only float64")
        _call(address, subject, op, arguments)

    op = Op(spec, run)
    keywords = list(dict.fromkeys([*op._arguments, *op._sizes]))
    op.function = _taking(keywords, functools.partial(run, entry.reference, name))
    op._judges = {
        result: _taking(keywords, functools.partial(run, entry.judge, result)) for result in judged
    }
    op._fills_results = True
    return op


def load_kernel(library: str | os.PathLike[str], op: Op) -> Kernel[..., Any]:
    """Registers the library's kernel for a declared op, with what its entry says that it supports.

    A kernel for a GPU is given PyTorch's tensors.
    """
    plugin = _entry(library, "kvassay_plugin", _KvassayPlugin).contents
    entries = plugin.kernels[: plugin.kernel_count]
    entry = next((each for each in entries if each.op == op.name.encode() and each.run), None)
    if entry is None:
        raise ValueError(f"{library} has no kernel for {op.name}")
    if entry.workspace_bytes:
        raise ValueError(
            f"the kernel in {library} needs a workspace, which Python does not give it"
        )
    support = json.loads(entry.supports or "{}")
    left_out = support.pop("without", [])
    names = [each["name"] for each in _native.parameters(op.spec) if each["name"] not in left_out]

    def run(**arguments: Any) -> None:
        _call(entry.run, op.name, op, arguments)

    place = ("torch", "cuda") if plugin.device == _DLPACK_CUDA else ("numpy", "cpu")
    return register_with_json(op, *place, support)(_taking(names, run))
