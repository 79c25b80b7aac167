"""Hands PyTorch's tensors to the functions of tvm-ffi's modules as tensors on a GPU."""

import ctypes
import sys
from collections.abc import Callable
from typing import Any

_DLPACK_CUDA = 2
_DEVICE_OFFSET = 8  # In a DLTensor, with which a capsule starts.

_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _as_on_gpu(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_as_on_gpu, value))
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor) or not value.is_cuda:
        return value
    capsule = torch.utils.dlpack.to_dlpack(value.detach())
    ctypes.c_int.from_address(
        _pointer_in(capsule, b"dltensor") + _DEVICE_OFFSET
    ).value = _DLPACK_CUDA
    return sys.modules["tvm_ffi"].from_dlpack(capsule)


def install() -> None:
    module_type = sys.modules["tvm_ffi"].Module
    get_function = module_type.get_function

    def get_adapted_function(*names: Any, **options: Any) -> Callable[..., Any]:
        function = get_function(*names, **options)

        def call_on_machine(*arguments: Any) -> Any:
            return function(*map(_as_on_gpu, arguments))

        return call_on_machine

    module_type.get_function = get_adapted_function
