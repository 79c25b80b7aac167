"""What the adapters of SGLang's kernels share."""

from typing import Any

# The launchers of its CUDA kernels check strides, so they must be right on any or refuse them.
# Most of them load 16 bytes at a time.
CUDA: dict[str, Any] = {"tensors": "torch", "compile_time": 600, "alignment": 16}
# Most of its Triton kernels are launched bare, and the server gives them contiguous tensors.
TRITON: dict[str, Any] = CUDA | {"strides": "contiguous"}
# Each further float dtype would be compiled anew.
BFLOAT16: dict[str, Any] = {"dtypes": "bfloat16"}
# For a size that the server never lets be 0.
POSITIVE = range(1, 1 << 20)


def with_row_strides(*tensors: str) -> dict[str, Any]:
    """The promises of a Triton kernel that takes the stride of these tensors' rows."""
    return TRITON | {"strides": {"*": "contiguous"} | dict.fromkeys(tensors, "rows")}
