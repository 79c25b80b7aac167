"""The little that differs between PyTorch, CuPy and NumPy. None is imported before it is used."""

import contextlib
import functools
import importlib
import importlib.util
import itertools
import math
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any, TypeAlias

Tensor: TypeAlias = Any  # Anything with __dlpack__.
Device: TypeAlias = Any  # A torch.device or its name, a cupy.cuda.Device, or NUMPY.

NUMPY = object()
NOT_IN_NUMPY = ("bfloat16", "float8_e4m3fn", "float8_e5m2")  # The package ml_dtypes adds them.
_DLPACK_CPU = (1, 3)
_NO_SYNCHRONISATION = -1
_LEGACY_STREAM = 1


def framework_of(value: object) -> str:
    """Of a tensor or a device, also for a subclass."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, (torch.Tensor, torch.device)):
        return "torch"
    roots = [kind.__module__.partition(".")[0] for kind in type(value).__mro__]
    return next((root for root in roots if root in ("cupy", "numpy")), roots[0])


def export(tensor: Tensor) -> object:
    """A DLPack capsule for use on current_stream(), or a buffer."""
    framework = framework_of(tensor)
    if framework == "torch":
        return importlib.import_module("torch.utils.dlpack").to_dlpack(tensor.detach())
    if dtype_held_as_bits(tensor):
        tensor = tensor.view(f"uint{8 * tensor.itemsize}")
    if framework == "numpy" and not tensor.flags.writeable:
        return memoryview(tensor)  # Before NumPy 2.1, DLPack does not export a read-only array.
    stream = _NO_SYNCHRONISATION if framework == "cupy" else _LEGACY_STREAM
    options = {} if tensor.__dlpack_device__()[0] in _DLPACK_CPU else {"stream": stream}
    try:
        return tensor.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # It is older than DLPack 1.
        return tensor.__dlpack__(**options)


def dtype_held_as_bits(tensor: Tensor) -> str:
    """The name of its dtype, if `export` can give only its bits. Otherwise it is empty."""
    is_added = framework_of(tensor) == "numpy" and tensor.dtype.name in NOT_IN_NUMPY
    return str(tensor.dtype.name) if is_added else ""


@functools.cache
def _ml_dtypes() -> ModuleType | str:
    """The module, or why it cannot be imported. One built for another NumPy raises SystemError."""
    try:
        return importlib.import_module("ml_dtypes")
    except (ImportError, SystemError) as error:
        return str(error)


def added_dtype(name: str) -> Any:
    """NumPy's dtype for one of NOT_IN_NUMPY. Raises ValueError if ml_dtypes cannot be imported."""
    module = _ml_dtypes()
    if isinstance(module, str):
        raise ValueError(
            f"NumPy has {name} only with ml_dtypes: run `pip install ml_dtypes` ({module})"
        )
    return getattr(module, name)


def numpy_strides(tensor: Tensor) -> list[int]:
    """In elements. Empty for any other kind of tensor."""
    # For a contiguous array, a buffer and an older NumPy's DLPack capsule make up strides of their
    # own. Those differ where an extent is 0 or 1, and some rules of the ops look at them.
    if framework_of(tensor) != "numpy":
        return []
    return [stride // tensor.itemsize for stride in tensor.strides]


def numpy_view(exported: Tensor) -> Tensor:
    """A writable NumPy array over one of the harness's tensors on the host."""
    # Before NumPy 2.2.5, from_dlpack() gives a read-only array. The buffer protocol never does.
    array = importlib.import_module("numpy").asarray(memoryview(exported))
    return array.view(array.dtype.str)  # A buffer's int64 would otherwise be `numpy.longlong`.


def is_on_gpu(tensor: Tensor) -> bool:
    return tensor.__dlpack_device__()[0] not in _DLPACK_CPU


def current_stream(tensor: Tensor) -> int:
    framework = framework_of(tensor)
    if framework == "torch":
        return int(importlib.import_module("torch").cuda.current_stream(tensor.device).cuda_stream)
    if framework == "cupy":
        return int(importlib.import_module("cupy").cuda.get_current_stream(tensor.device.id).ptr)
    return 0


def on_stream(framework: ModuleType, stream: int) -> contextlib.AbstractContextManager[object]:
    """Makes the stream with this handle PyTorch's or CuPy's current one, unless the handle is 0."""
    if stream == 0:
        return contextlib.nullcontext()
    external = framework.cuda.ExternalStream(stream)
    context: contextlib.AbstractContextManager[object] = (
        framework.cuda.stream(external) if framework.__name__ == "torch" else external
    )
    return context


def can_allocate_beside(tensor: Tensor) -> bool:
    return framework_of(tensor) in ("torch", "cupy", "numpy")


def device_of(tensor: Tensor) -> Device:
    if not can_allocate_beside(tensor):
        raise TypeError(
            "this call allocates, which takes a PyTorch, CuPy or NumPy tensor, got "
            f"{type(tensor).__name__}; kvassay.run() takes any tensors, and allocates none"
        )
    return NUMPY if framework_of(tensor) == "numpy" else tensor.device


def dtype_name(tensor: Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _means_numpy(device: Device) -> bool:
    if device is NUMPY:
        return True
    return device == "cpu" and "torch" not in sys.modules and not importlib.util.find_spec("torch")


def empty(shape: Sequence[int], dtype: str, device: Device) -> Tensor:
    if _means_numpy(device):
        return importlib.import_module("numpy").empty(shape, dtype)
    if framework_of(device) == "cupy":
        with device:
            return importlib.import_module("cupy").empty(shape, dtype)
    import torch  # noqa: PLC0415  (torch.compile cannot trace `import_module`.)

    return torch.empty(shape, dtype=getattr(torch, dtype), device=device)


def empty_like(tensor: Tensor) -> Tensor:
    """It is contiguous."""
    return empty(tensor.shape, dtype_name(tensor), device_of(tensor))


def copy_of(tensor: Tensor) -> Tensor:
    copy = empty_like(tensor)
    copy[...] = tensor
    return copy


def integers_on(device: Device, values: Sequence[int], dtype: str) -> Tensor:
    if _means_numpy(device):
        return importlib.import_module("numpy").array(values, dtype)
    if framework_of(device) == "cupy":
        with device:
            return importlib.import_module("cupy").array(values, dtype)
    import torch  # noqa: PLC0415

    return torch.tensor(values, dtype=getattr(torch, dtype), device=device)


def as_rows(tensor: Tensor, name: str) -> Tensor:
    """The same memory, with all dimensions after the first joined. It never copies."""
    if tensor.ndim <= 2:
        return tensor
    shape = (tensor.shape[0], math.prod(tensor.shape[1:]))
    if math.prod(shape) > 0:
        is_torch = framework_of(tensor) == "torch"
        strides = tensor.stride() if is_torch else tensor.strides
        long = [dim for dim in range(1, tensor.ndim) if tensor.shape[dim] > 1]
        if any(strides[a] != strides[b] * tensor.shape[b] for a, b in itertools.pairwise(long)):
            raise ValueError(
                f"each row of {name} must be one run of memory, got strides {tuple(strides)}"
            )
    return tensor.reshape(shape)


def filled(shape: Sequence[int], dtype: str, device: Device, value: int) -> Tensor:
    tensor = empty(shape, dtype, device)
    tensor[...] = value
    return tensor


def functions_for(tensor: Tensor) -> Any:
    """The module of its framework, for the functions that all three have under one name."""
    framework = framework_of(tensor)
    if framework != "torch":
        return importlib.import_module(framework)
    import torch  # noqa: PLC0415

    return torch


def counting_to(count: int, *, like: Tensor) -> Tensor:
    """The numbers from 0 to `count - 1`, with the dtype and on the device of `like`."""
    framework = framework_of(like)
    if framework == "torch":
        return functions_for(like).arange(count, dtype=like.dtype, device=like.device)
    with like.device if framework == "cupy" else contextlib.nullcontext():
        return functions_for(like).arange(count, dtype=like.dtype)
