"""vLLM's Triton kernels that quantise activations and unpack weights."""

from typing import Any

import torch

from ...catalogue import quantization as ops
from .._vllm_import import from_vllm
from .common import triton_kernel

_MODULES = "model_executor.layers.quantization"
_IN_GROUPS: dict[str, Any] = {
    "strides": "rows",
    "dtypes": "bfloat16",
    "recompiles": {"group": [128, 32]},
    "limits": {"tokens": range(2, 1 << 20)},  # PyTorch counts one row as contiguous.
}


def _with_gaps(x: Any) -> Any:
    """The launcher gives contiguous input to a CUDA kernel, and only any other to Triton's."""
    return torch.nn.functional.pad(x, (0, 16))[:, : x.shape[1]] if x.is_contiguous() else x


def _quantize_groups(x: Any, group: int, power_of_two: bool, **layout: bool) -> Any:
    quantize = from_vllm(f"{_MODULES}.utils.fp8_utils", "per_token_group_quant_fp8")
    return quantize(x, group, use_ue8m0=power_of_two, **layout)


@triton_kernel(ops.quantize_fp8_groups, **_IN_GROUPS)
def quantize_fp8_groups(x: Any, group: int, power_of_two: bool) -> Any:
    return _quantize_groups(_with_gaps(x), group, power_of_two)


@triton_kernel(ops.quantize_fp8_groups.renamed("quantize_fp8_groups_by_column"), **_IN_GROUPS)
def quantize_fp8_groups_by_column(x: Any, group: int, power_of_two: bool) -> Any:
    return _quantize_groups(_with_gaps(x), group, power_of_two, column_major_scales=True)


@triton_kernel(ops.quantize_fp8_groups.renamed("quantize_fp8_groups_3d"), **_IN_GROUPS)
def quantize_fp8_groups_3d(x: Any, group: int, power_of_two: bool) -> Any:
    """The launcher's docstring allows any rank from 2."""
    out, scales = _quantize_groups(_with_gaps(x)[None], group, power_of_two)
    return out[0], scales[0]


@triton_kernel(
    ops.silu_and_mul_fp8_groups,
    dtypes="bfloat16",
    recompiles={"group": [128, 32]},
    limits={"tokens": range(128, 1 << 20, 128)},
)
def silu_and_mul_fp8_groups(x: Any, group: int) -> Any:
    fused = from_vllm(f"{_MODULES}.utils.fp8_utils", "silu_mul_per_token_group_quant_fp8_colmajor")
    return fused(x, use_ue8m0=False, group_size=group)


@triton_kernel(
    ops.quantize_int8_tokens,
    strides="any",
    dtypes="bfloat16|float32",
    recompiles={"hidden": [5, 128, 3000]},
)
def quantize_int8_tokens(x: Any) -> Any:
    return from_vllm(f"{_MODULES}.utils.int8_utils", "per_token_quant_int8")(x)


@triton_kernel(ops.dequantize_awq, dtypes="float16", recompiles={"words": [3, 48]})
def dequantize_awq(packed: Any, zero_points: Any, scales: Any) -> Any:
    return from_vllm(f"{_MODULES}.awq_triton", "awq_dequantize_triton")(packed, scales, zero_points)


@triton_kernel(ops.awq_linear, limits={"tokens": range(1, 1 << 20)}, recompiles={"words": [2]})
def awq_linear(x: Any, packed: Any, zero_points: Any, scales: Any) -> Any:
    """The server splits the sum eight ways."""
    multiply = from_vllm("model_executor.layers.quantization.awq_triton", "awq_gemm_triton")
    return multiply(x, packed, scales, zero_points, 8)
