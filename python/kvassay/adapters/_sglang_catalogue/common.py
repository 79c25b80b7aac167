"""What the adapters of SGLang's kernels share."""

import functools
import importlib
from typing import Any

from ... import Unsupported
from .._sglang_import import bypass_top_level_imports

# The launchers of its CUDA kernels check strides, so they must be right on any or refuse them.
# Most of them load 16 bytes at a time.
CUDA: dict[str, Any] = {"tensors": "torch", "compile_time": 600, "alignment": 16}
# Most of its Triton kernels are launched bare, and the server gives them contiguous tensors.
TRITON: dict[str, Any] = CUDA | {"strides": "contiguous"}
# Each further float dtype would be compiled anew.
BFLOAT16: dict[str, Any] = {"dtypes": "bfloat16"}
# For a size that the server never lets be 0.
POSITIVE = range(1, 1 << 20)


@functools.cache
def ops(module: str) -> Any:
    """Imports a module under sglang.kernels.ops."""
    bypass_top_level_imports(module.partition(".")[0])
    name = f"sglang.kernels.ops.{module}"
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise Unsupported(f"this release of SGLang has no {module}") from None
