"""Watches for the moments at which a plug-in calls the project that it tests, and gets a result.

It is a profiling hook, so it needs no help from the plug-in and replaces nothing in the project.
"""

import contextlib
import dataclasses
import gc
import inspect
import sys
from collections.abc import Callable, Collection, Iterator
from types import FrameType, FunctionType
from typing import Any, NamedTuple

from . import NoReport
from .arguments import is_tensor

# A call into one of these only prepares the arguments of a kernel, or arranges its results.
_TOOLS = {"torch", "numpy", "ml_dtypes", "triton", "_kvassay_ptx", *sys.stdlib_module_names}


class Callee(NamedTuple):
    module: str
    name: str
    grid: str  # For a Triton kernel, as in "[(4,)]".
    signature: inspect.Signature


def tensors_in(value: Any) -> Iterator[Any]:
    if is_tensor(value):
        yield value
    elif isinstance(value, (list, tuple, dict)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(each)
    elif dataclasses.is_dataclass(value):
        for each in dataclasses.fields(value):
            yield from tensors_in(getattr(value, each.name, None))


def arguments_of(frame: FrameType) -> tuple[list[Any], dict[str, Any]]:
    """The positional ones and the keywords of a call that has just begun."""
    names, rest, more, values = inspect.getargvalues(frame)
    count = frame.f_code.co_argcount
    args = [values[name] for name in names[:count]] + list(values[rest] if rest else ())
    return args, {name: values[name] for name in names[count:]} | (values[more] if more else {})


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def _triton_kernel(frame: FrameType) -> Any:
    """The Python function of the kernel, if the frame is that of `kernel[grid](...)`."""
    if not _module_of(frame).startswith("triton.") or "grid" not in frame.f_code.co_freevars:
        return None
    function = frame.f_locals["self"]
    while hasattr(function, "fn"):
        function = function.fn
    return function


def _function_of(frame: FrameType) -> Any:
    """The wrappers that one decorator makes share their code, and differ in their closures."""
    for each in gc.get_referrers(frame.f_code):
        if type(each) is FunctionType and each.__code__ is frame.f_code:
            cells = zip(frame.f_code.co_freevars, each.__closure__ or (), strict=True)
            with contextlib.suppress(ValueError, KeyError):  # A cell may still be empty.
                if all(cell.cell_contents is frame.f_locals[name] for name, cell in cells):
                    return each
    return None


def callee_of(frame: FrameType) -> Callee:
    kernel = _triton_kernel(frame)
    function = kernel or _function_of(frame)
    module = sys.modules.get(getattr(function, "__module__", ""))
    name = getattr(function, "__qualname__", frame.f_code.co_name)
    public: Any = getattr(module, name, None)
    if public is None or not (kernel or inspect.unwrap(public) is inspect.unwrap(function)):
        raise NoReport(f"a script cannot import {name}, which the plug-in calls")
    if kernel and callable(frame.f_locals["grid"]):
        raise NoReport(f"the grid of {name} is a function")
    grid = f"[{frame.f_locals['grid']!r}]" if kernel else ""
    return Callee(function.__module__, name, grid, inspect.signature(function))


@contextlib.contextmanager
def watching(
    own_modules: Collection[str],
    on_call: Callable[[FrameType], None],
    on_return: Callable[[Any], None],
) -> Iterator[None]:
    """Tells of each call with tensors that goes from the plug-in's `own_modules` to a project."""
    running: list[FrameType] = []

    def is_own(module: str) -> bool:
        return module in own_modules or module.partition(".")[0] == "kvassay"

    def enters_project(frame: FrameType) -> bool:
        if frame.f_back is None or not is_own(_module_of(frame.f_back)):
            return False
        module = getattr(_triton_kernel(frame), "__module__", _module_of(frame))
        if is_own(module) or module.partition(".")[0] in _TOOLS:
            return False
        # An object that only holds arguments is written down when it is passed on.
        is_constructor = frame.f_code.co_name in ("__init__", "<module>")
        return not is_constructor and any(True for _ in tensors_in(arguments_of(frame)))

    def hook(frame: FrameType, event: str, value: Any) -> None:
        if event == "call" and not running and enters_project(frame):
            running.append(frame)
            on_call(frame)
        elif event == "return" and running and frame is running[0]:
            running.clear()
            on_return(value)

    sys.setprofile(hook)
    try:
        yield
    finally:
        sys.setprofile(None)
