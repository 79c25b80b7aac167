"""FlashInfer's norms. It takes those in CUDA C++ unless the CuTe DSL is installed."""

from typing import Any

import kvassay
from kvassay.catalogue import norms

from ._shared import CUDA, HALVES, NOT_EMPTY, TRITON, function

_ROWS: dict[str, Any] = CUDA | {
    "dtypes": HALVES,
    "strides": "rows",
    "limits": {"tokens": NOT_EMPTY},
}
_BFLOAT16_ROWS: dict[str, Any] = _ROWS | {"dtypes": ["bfloat16"]}
_TRITON_ROWS: dict[str, Any] = TRITON | {
    "dtypes": ["bfloat16"],
    "strides": "rows",
    "recompiles": {"hidden": [100, 1024, 5120]},
    "limits": {"eps": (1e-6, 1e-6)},  # Each value compiles anew.
}
_TRITON_CONTIGUOUS: dict[str, Any] = _TRITON_ROWS | {"strides": "contiguous", "alignment": 16}


@kvassay.kernel(norms.rms_norm, **_ROWS)
def rms_norm(x: Any, weight: Any, eps: float, out: Any) -> None:
    function("norm.rmsnorm")(x, weight, eps, out)


@kvassay.kernel(norms.gemma_rms_norm, **_ROWS)
def gemma_rms_norm(x: Any, weight: Any, eps: float, out: Any) -> None:
    function("norm.gemma_rmsnorm")(x, weight, eps, out)


@kvassay.kernel(norms.fused_add_rms_norm, **_ROWS)
def fused_add_rms_norm(x: Any, residual: Any, weight: Any, eps: float) -> None:
    function("norm.fused_add_rmsnorm")(x, residual, weight, eps)


@kvassay.kernel(norms.gemma_fused_add_rms_norm, **_ROWS)
def gemma_fused_add_rms_norm(x: Any, residual: Any, weight: Any, eps: float) -> None:
    function("norm.gemma_fused_add_rmsnorm")(x, residual, weight, eps)


@kvassay.kernel(norms.rms_norm_to_fp8, **_ROWS)
def rms_norm_to_fp8(x: Any, weight: Any, scale: Any, eps: float, out: Any) -> None:
    function("norm.rmsnorm_quant")(out, x, weight, scale, eps)


@kvassay.kernel(norms.qk_norm, **_ROWS)
def qk_norm(q: Any, k: Any, q_weight: Any, k_weight: Any, eps: float) -> None:
    for heads, weight in ((q, q_weight), (k, k_weight)):
        heads.copy_(function("norm.rmsnorm")(heads, weight, eps))


@kvassay.kernel(norms.layer_norm, **_BFLOAT16_ROWS)
def layer_norm(x: Any, weight: Any, bias: Any, eps: float) -> Any:
    bias = weight.new_zeros(len(weight)) if bias is None else bias
    return function("norm.layernorm")(x, weight.float(), bias.float(), eps)


@kvassay.kernel(norms.rms_norm.renamed("rms_norm_triton"), **_TRITON_ROWS)
def rms_norm_triton(x: Any, weight: Any, eps: float, out: Any) -> None:
    function("triton.norm.rms_norm")(x, weight, out, eps)


@kvassay.kernel(norms.fused_add_rms_norm.renamed("fused_add_rms_norm_triton"), **_TRITON_CONTIGUOUS)
def fused_add_rms_norm_triton(x: Any, residual: Any, weight: Any, eps: float) -> None:
    function("triton.norm.rms_norm_add_residual")(x, residual, weight, eps)
