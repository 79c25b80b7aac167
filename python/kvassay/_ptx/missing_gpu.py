"""Tells the exceptions that come only because the GPU is not real from those of a faulty kernel."""

import dis
import re
from types import TracebackType
from typing import cast

_NO_DRIVER = re.compile(
    r"CUDA driver version is insufficient|no NVIDIA driver|no CUDA-capable device|libcuda\.so"
    r"|Tried to instantiate dummy base class"  # A PyTorch for the CPU says so of CUDA's classes.
)
_ABOUT_A_GPU = re.compile(r"cuda|cublas|nvidia|nvtx|accelerator|'CPU' backend", re.IGNORECASE)


class StandIn:
    """An object that has only some attributes of the one that a GPU would give."""


def _has_seen_the_real_device(error: BaseException) -> bool:
    """Python code sees a GPU, and so means what it raises. Compiled code and torch.cuda do not."""
    last = cast(TracebackType, error.__traceback__)
    while last.tb_next is not None:
        # A module of tvm-ffi's sees a GPU too.
        if last.tb_frame.f_code.co_name == "call_on_machine":
            return False
        last = last.tb_next
    frame = last.tb_frame
    module = frame.f_globals.get("__name__", "")
    if f"{module}.".startswith(("torch.cuda.", "torch.accelerator.")):
        return True
    is_statement = frame.f_code.co_code[last.tb_lasti] == dis.opmap["RAISE_VARARGS"]
    return not is_statement and isinstance(
        error, RuntimeError | ImportError | OSError | AttributeError
    )


def is_for_lack_of_gpu(error: BaseException, message: str) -> bool:
    if isinstance(error, AttributeError) and isinstance(error.obj, StandIn):
        return True
    return bool(
        _NO_DRIVER.search(message)
        or (_ABOUT_A_GPU.search(message) and _has_seen_the_real_device(error))
    )
