"""SGLang's quantisation of activations, and its unpacking of AWQ's weights."""

from typing import Any

from ... import Unsupported, kernel
from ...catalogue import quantization
from .._sglang_import import ops
from .common import BFLOAT16, CUDA, POSITIVE, TRITON, with_row_strides

_SOME_TOKENS = {"tokens": POSITIVE}


@kernel(
    quantization.quantize_fp8_static, **CUDA, **BFLOAT16, strides="contiguous", limits=_SOME_TOKENS
)
def quantize_fp8_static(x: Any, scale: Any, out: Any) -> None:
    ops("quantization.per_tensor_quant_fp8").per_tensor_quant_fp8(x, out, scale, is_static=True)


@kernel(
    quantization.quantize_fp8_static.renamed("quantize_fp8_static_triton"),
    **with_row_strides("x", "out"),
    **BFLOAT16,
    recompiles={"hidden": [128, 192]},
)
def quantize_fp8_static_triton(x: Any, scale: Any, out: Any) -> None:
    ops("quantization.fp8_quantize").fp8_quantize(x, 1 / scale.item(), out)


@kernel(
    quantization.quantize_fp8_tokens,
    **CUDA,
    **BFLOAT16,
    limits=_SOME_TOKENS | {"hidden": range(4, 16385, 4)},
)
def quantize_fp8_tokens(x: Any, out: Any, scales: Any) -> None:
    if not x.any(dim=1).all():
        raise Unsupported("it gives a row of zeros the scale 0, with which any values are right")
    ops("quantization.per_token_quant_fp8").per_token_quant_fp8(x, out, scales)


@kernel(
    quantization.quantize_fp8_groups,
    **CUDA,
    **BFLOAT16,
    strides="contiguous",
    recompiles={"group": [128]},
)
def quantize_fp8_groups(x: Any, power_of_two: bool, out: Any, scales: Any) -> None:
    quantize = ops("quantization.per_token_group_quant").per_token_group_quant
    quantize(x, out, scales, x.shape[1] // scales.shape[1], scale_ue8m0=power_of_two)


@kernel(quantization.quantize_int8_tokens, **TRITON, **BFLOAT16, recompiles={"hidden": [100, 2880]})
def quantize_int8_tokens(x: Any) -> Any:
    return ops("quantization.int8_kernel").per_token_quant_int8(x)


@kernel(quantization.dequantize_awq, **CUDA, dtypes="float16")
def dequantize_awq(packed: Any, zero_points: Any, scales: Any) -> Any:
    return ops("quantization.awq_dequantize").awq_dequantize(packed, scales, zero_points)
