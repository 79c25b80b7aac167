"""Runs a plug-in's Triton kernels on the PTX machine, in a process that seems to have a GPU."""

import importlib.util
import os
import re

from .._loading import CannotLoad

IS_CHOSEN = bool(os.environ.get("KVASSAY_ON_PTX"))
CAPABILITY = (8, 9)  # The oldest that has both float8 dtypes.
MULTIPROCESSORS = 2
SHARED_BYTES = 163 << 10

_ABOUT_A_GPU = re.compile(
    r"cuda|cublas|nvidia|nvtx|accelerator|'CPU' backend|SimpleNamespace|_InOrder", re.IGNORECASE
)

launches = 0


def is_for_lack_of_gpu(message: str) -> bool:
    """Whether an exception may have come only because the GPU is not real."""
    return bool(_ABOUT_A_GPU.search(message)) and not message.startswith("Triton Error")


def stand_in_for_gpu() -> None:
    """Call it before the plug-in is imported. It holds for the rest of the process."""
    for package in ("torch", "triton"):
        if importlib.util.find_spec(package) is None:
            raise CannotLoad(f"the PTX machine needs {package} for a Python plug-in")
    for module in ("torch_device", "triton_driver"):
        importlib.import_module(f"{__name__}.{module}").install()
