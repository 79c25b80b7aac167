"""Hands PyTorch's tensors to the functions of tvm-ffi's modules as tensors on a GPU."""

import ctypes
import sys
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_int64, c_uint8, c_uint16, c_void_p, py_object
from typing import Any

_DLPACK_CUDA = 2
_VERSIONED_HEADER_BYTES = 32  # What comes before the DLTensor in a DLManagedTensorVersioned.
# By DLPack's code, the name of PyTorch's dtype, with a place for its bits.
_DTYPES = {
    0: "int{}",
    1: "uint{}",
    2: "float{}",
    4: "bfloat{}",
    6: "bool",
    10: "float8_e4m3fn",
    12: "float8_e5m2",
}


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int),
        ("device_id", c_int),
        ("ndim", c_int),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
    )


_SetError = ctypes.CFUNCTYPE(None, c_void_p, c_char_p, c_char_p)
_Allocator = ctypes.CFUNCTYPE(c_int, POINTER(_DLTensor), POINTER(c_void_p), c_void_p, _SetError)
_pointer_in = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_set_destructor = ctypes.PYFUNCTYPE(c_int, py_object, c_void_p)(
    ("PyCapsule_SetDestructor", ctypes.pythonapi)
)

# By address and shape, the tensors that the running function has asked for.
_allocated: dict[tuple[int, ...], Any] = {}


def _as_on_gpu(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_as_on_gpu, value))
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(value, torch.Tensor) or not value.is_cuda:
        return value
    capsule = torch.utils.dlpack.to_dlpack(value.detach())
    _DLTensor.from_address(_pointer_in(capsule, b"dltensor")).device_type = _DLPACK_CUDA
    return sys.modules["tvm_ffi"].from_dlpack(capsule)


def _new_tensor(wanted: _DLTensor) -> int:
    """The address of a DLManagedTensorVersioned, which the caller owns."""
    torch = sys.modules["torch"]
    tensor = torch.empty(
        wanted.shape[: wanted.ndim],
        dtype=getattr(torch, _DTYPES[wanted.code].format(wanted.bits)),
        device="cuda" if wanted.device_type == _DLPACK_CUDA else "cpu",
    )
    _allocated[(tensor.data_ptr(), *tensor.shape)] = tensor
    shared = sys.modules["tvm_ffi"].from_dlpack(torch.utils.dlpack.to_dlpack(tensor))
    capsule = shared.__dlpack__(max_version=(1, 0))
    address: int = _pointer_in(capsule, b"dltensor_versioned")
    _set_destructor(capsule, None)
    _DLTensor.from_address(address + _VERSIONED_HEADER_BYTES).device_type = wanted.device_type
    return address


def _allocate(wanted: Any, result: Any, context: int, set_error: Any) -> int:
    try:
        result[0] = _new_tensor(wanted.contents)
    except Exception as error:  # It must not pass through the module's compiled code.
        set_error(context, b"RuntimeError", f"cannot allocate a tensor: {error!r}".encode())
        return -1
    return 0


_allocator = _Allocator(_allocate)  # Compiled code holds its address.


def _as_in_torch(result: Any) -> Any:
    """A function that is given PyTorch's tensors returns those that it has allocated as such."""
    tvm_ffi = sys.modules["tvm_ffi"]
    if isinstance(result, tvm_ffi.Array):
        return [*map(_as_in_torch, result)]
    if isinstance(result, tvm_ffi.Tensor):
        capsule = result.__dlpack__()
        address = _DLTensor.from_address(_pointer_in(capsule, b"dltensor")).data
        return _allocated.get((address or 0, *result.shape), result)
    return result


def install() -> None:
    tvm_ffi = sys.modules["tvm_ffi"]
    get_function = tvm_ffi.Module.get_function

    def get_adapted_function(*names: Any, **options: Any) -> Callable[..., Any]:
        function = get_function(*names, **options)

        def call_on_machine(*arguments: Any) -> Any:
            try:
                result = function(*map(_as_on_gpu, arguments))
                return _as_in_torch(result) if _allocated else result
            finally:
                _allocated.clear()

        return call_on_machine

    tvm_ffi.Module.get_function = get_adapted_function
    library = ctypes.CDLL(tvm_ffi.libinfo.find_libtvm_ffi())
    if set_allocator := getattr(library, "TVMFFIEnvSetDLPackManagedTensorAllocator", None):
        set_allocator(_allocator, 1, None)
