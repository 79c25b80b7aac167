"""What FlashInfer's kernels have in common."""

import functools
from typing import Any

from .._imports import Kernels

HALVES = ["float16", "bfloat16"]

# FlashInfer launches a block for each row without asking whether there is one.
NOT_EMPTY = range(1, 1 << 30)

# Its vector loads assume aligned tensors, most of its offsets have 32 bits, and the first call
# compiles a whole module.
CUDA: dict[str, Any] = {
    "tensors": "torch",
    "alignment": 16,
    "far_offsets": False,
    "compile_time": 900,
}
TRITON: dict[str, Any] = {"tensors": "torch", "compile_time": 60}


@functools.cache
def function(path: str) -> Any:
    """The function at a path such as `norm.rmsnorm`. Not every release has them all."""
    module, _, name = f"flashinfer.{path}".rpartition(".")
    return getattr(Kernels(module), name)
