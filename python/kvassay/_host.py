"""Calls a plug-in's kernels with the tensors that the harness exports."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from . import _ptx, _reproducer
from ._arguments import error_kind
from ._errors import Unsupported, as_text, described, trace_of
from ._frameworks import Tensor, added_dtype, dtype_name, numpy_view, on_stream
from ._kernel import Kernel
from ._loading import CannotLoad, Plugin
from ._ptx.missing_gpu import is_for_lack_of_gpu
from ._reference import Reference
from ._report import draft
from ._reproducer_runtime import returned_results

Made = TypeVar("Made")

TORCH_SEES_NO_GPU = (
    "PyTorch sees no GPU. To test a Triton kernel without one, pass --backend ptx, which cannot "
    'time it. A kernel for the CPU says device="cpu".'
)


class _Malformed(Exception):
    """What is wrong with a returned value, and the details."""


class Host:
    """What the native loop calls."""

    def __init__(self, plugin: Plugin, name: str, *, is_timed: bool = False) -> None:
        self._plugin = plugin
        self._kernels = {
            op: entry.as_called()
            for op, entry in self._plugin.entries.items()
            if is_timed or not entry.kernel._is_only_timed
        }
        self.name = as_text(name)
        for_gpu = {each._tensors for each in self._kernels.values() if each._device == "cuda"}
        self.is_on_ptx = _ptx.IS_CHOSEN
        self.is_on_gpu = bool(for_gpu) and not self.is_on_ptx
        if self.is_on_ptx and for_gpu != {"torch"}:
            raise CannotLoad("from Python, the PTX machine runs only kernels on PyTorch's tensors")
        self.declarations = {op: each._declaration for op, each in self._kernels.items()}
        declared = [each._declared for each in self._kernels.values() if each._declared]
        self.references = {op.spec: Reference(op) for op in declared}
        self._frameworks = {
            each._tensors: importlib.import_module(each._tensors) for each in self._kernels.values()
        }
        if self.is_on_gpu and "torch" in self._frameworks:
            if not self._frameworks["torch"].cuda.is_available():
                raise CannotLoad(TORCH_SEES_NO_GPU)
            self._frameworks["torch"].cuda.init()

    def _count_launches(self) -> int:
        if not self.is_on_ptx:
            return 0
        return int(importlib.import_module("kvassay._ptx.machine").count_launches())

    def takes_numpy(self, op: str) -> bool:
        return self._kernels[op]._tensors == "numpy"

    def call(self, op: str, exported: dict[str, Any], stream: int) -> tuple[Any, ...]:
        """`stream` is the handle of a side stream, or 0 for the default one."""
        kernel = self._kernels[op]
        framework = self._frameworks[kernel._tensors]
        try:
            arguments, keywords = self._bind(kernel, exported)
            with on_stream(framework, stream if kernel._device == "cuda" else 0):
                launches = self._count_launches()
                try:
                    returned = kernel.function(**keywords)
                except Unsupported:
                    raise
                except (Exception, SystemExit) as error:
                    if self.is_on_ptx and is_for_lack_of_gpu(error, as_text(error)):
                        lack = as_text(error).partition("\n")[0]
                        raise Unsupported(f"its host code needs a real GPU: {lack:.200}") from None
                    if isinstance(error, ModuleNotFoundError):
                        raise Unsupported(f"a package is missing: {as_text(error)}") from None
                    kind = error_kind(type(error))
                    return "raised", kind.__name__, as_text(error), as_text(trace_of(error))
                if self.is_on_ptx and self._count_launches() == launches:
                    raise Unsupported("it launched no kernel, so nothing ran on the PTX machine")
                store_results(kernel, arguments, returned, framework)
            return "ran", _allocated(kernel, returned)
        except Unsupported as reason:
            return "unsupported", as_text(reason)
        except _Malformed as complaint:
            return "malformed", *complaint.args

    def why_no_reproducer(self, op: str, what: str) -> str:
        entry = self._plugin.entries[op]
        judged = entry.kernel._declared._judges if entry.kernel._declared else {}
        if not entry.path:
            return "the kernel was made inside a test, and a script could not import it"
        if what.removeprefix("wrong values in ") in judged and not draft.IS_WANTED:
            return "a script cannot hold the judge that turned the result down"
        return ""

    def reproducer(
        self, call: dict[str, Any], kind: str, what: str, details: str, device: str
    ) -> str:
        fault = _reproducer.Fault(kind, what, details, device)
        if draft.IS_WANTED:
            return draft.Draft(call, fault, self.is_on_ptx).as_text()
        return _reproducer.draft(self._plugin, call, fault)

    def _bind(
        self, kernel: Kernel[..., Any], exported: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """All of the call's arguments in the kernel's framework, and those that it takes."""
        arguments = {name: self._convert(kernel, value) for name, value in exported.items()}
        if self.is_on_ptx:
            importlib.import_module("kvassay._ptx.tensor_places").place(arguments, kernel._on_host)
        arguments = kernel._decoded(arguments)
        taken = {name: arguments.get(name, empty) for name, empty in kernel._defaults.items()}
        return arguments, taken

    def _convert(self, kernel: Kernel[..., Any], value: Any) -> Any:
        if isinstance(value, list):
            return [self._convert(kernel, item) for item in value]
        if isinstance(value, dict):
            return {name: self._convert(kernel, item) for name, item in value.items()}
        if isinstance(value, tuple):
            bits, dtype = value
            try:
                return numpy_view(bits).view(added_dtype(dtype))
            except ValueError as lack:
                raise Unsupported(lack) from None
        if not hasattr(value, "__dlpack__"):
            return value
        # CuPy has no host tensors.
        is_on_host = value.__dlpack_device__()[0] == 1
        name = "numpy" if kernel._tensors == "cupy" and is_on_host else kernel._tensors
        try:
            if name == "numpy":
                return numpy_view(value)
            return importlib.import_module(name).from_dlpack(value)
        except (RuntimeError, TypeError, ValueError, BufferError) as error:
            raise Unsupported(f"{name} cannot take one of its tensors: {error}") from None


def store_results(
    kernel: Kernel[..., Any], arguments: dict[str, Any], returned: Any, framework: Any
) -> None:
    """A kernel may write `out`, `lse` and `topk` in place, or return them in that order."""
    by_name = returned_results(returned, kernel._results, kernel._defaults, kernel._in_place)
    for name in kernel._results:
        target: Tensor = arguments.get(name)
        value: Tensor = by_name.get(name)
        if target is None or value is target or (value is None and name in kernel._defaults):
            continue
        if not hasattr(value, "__dlpack__"):
            raise _Malformed(f"{name} was neither written nor returned", f"got {returned!r:.60}")
        wanted, got = (f"{dtype_name(each)} {list(each.shape)}" for each in (target, value))
        if wanted != got:
            raise _Malformed(
                f"{name} has the wrong dtype or shape", f"expected {wanted}, got {got}"
            )
        target[...] = value if isinstance(value, type(target)) else framework.from_dlpack(value)


def _allocated(kernel: Kernel[..., Any], returned: Any) -> dict[str, Tensor]:
    found = {
        name: returned.get(name) if isinstance(returned, Mapping) else getattr(returned, name, None)
        for name in kernel._allocated
    }
    return {name: each for name, each in found.items() if hasattr(each, "__dlpack__")}


def load(make: Callable[[], Made]) -> Made | str:
    """What was made, or why it could not be."""
    try:
        return make()
    except CannotLoad as reason:
        return as_text(reason)
    except (Exception, SystemExit) as error:
        return described(error)
