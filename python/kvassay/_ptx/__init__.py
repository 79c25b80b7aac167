"""Runs a plug-in's Triton kernels on the PTX machine, in a process that seems to have a GPU."""

import importlib.util
import os

from .._loading import CannotLoad

IS_CHOSEN = bool(os.environ.get("KVASSAY_ON_PTX"))
CAPABILITY = (8, 9)  # The oldest that has both float8 dtypes.
MULTIPROCESSORS = 2
SHARED_BYTES = 163 << 10

launches = 0


def stand_in_for_gpu() -> None:
    """Call it before the plug-in is imported. It holds for the rest of the process."""
    for package in ("torch", "triton"):
        if importlib.util.find_spec(package) is None:
            raise CannotLoad(f"the PTX machine needs {package} for a Python plug-in")
    for module in ("torch_device", "triton_driver"):
        importlib.import_module(f"{__name__}.{module}").install()
