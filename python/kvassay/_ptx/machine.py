"""The PTX machine's functions, which emulator/ptx/host/framework_functions.cpp defines."""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

# The calls keep the interpreter's lock, since only one thread may use the machine at a time.
_LIBRARY = ctypes.PyDLL(None)
_Finder = ctypes.PYFUNCTYPE(None, c_uint64, POINTER(c_uint64))
_kept_finders = []


def _function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *parameters)((f"kvassay_ptx_{name}", _LIBRARY))


_load = _function("load_triton", c_void_p, c_char_p, c_char_p)
_launch = _function(
    "launch", c_char_p, c_void_p, POINTER(c_uint), c_uint, c_int, POINTER(c_uint64), c_size_t
)
_give_up = _function("give_up", None, c_char_p)
_add_remark = _function("add_remark", None, c_char_p)

count_launches: Callable[[], int] = _function("count_launches", c_uint64)
junk_byte: Callable[[], int] = _function("junk_byte", c_uint64)
schedule_seed: Callable[[], int] = _function("schedule_seed", c_uint64)


def serve_framework(find_tensor: Callable[[int], tuple[int, int]]) -> None:
    """Kernels then run as they are launched, and may touch the bounds that `find_tensor` gives."""

    def find(address: int, bounds: Any) -> None:
        bounds[0], bounds[1] = find_tensor(address)

    _kept_finders.append(_Finder(find))
    _function("serve_framework", None, _Finder)(_kept_finders[-1])


def load_triton(ptx: bytes, name: str) -> int | None:
    """It gives None, and the machine gives up, if the kernel cannot be run."""
    kernel: int | None = _load(ptx, name.encode())
    return kernel


def launch(
    kernel: int, grid: Sequence[int], threads: int, shared_bytes: int, arguments: Sequence[int]
) -> str:
    """Gives why the launch was refused, or an empty string."""
    values = (c_uint64 * len(arguments))(*arguments)
    sizes = (c_uint * 3)(*(min(max(each, 0), 2**32 - 1) for each in grid))
    return str((_launch(kernel, sizes, threads, shared_bytes, values, len(values)) or b"").decode())


def give_up(reason: str) -> None:
    _give_up(reason.encode())


def add_remark(sentence: str) -> None:
    _add_remark(sentence.encode())
