"""vLLM's Triton kernels that normalise rows."""

from typing import Any

from ...catalogue import logits, sampling
from ...catalogue import norms as ops
from .._vllm_import import from_vllm
from .common import BATCH_INVARIANT, triton_kernel

_ANY_STRIDES: dict[str, Any] = {"strides": "any", "dtypes": "bfloat16|float32"}
_GATED: dict[str, Any] = {
    "rows": "x gate",
    "dtypes": "bfloat16",
    "recompiles": {"groups": [1, 3], "group_size": [20, 128]},
}


@triton_kernel(ops.rms_norm, **_ANY_STRIDES)
def rms_norm(x: Any, weight: Any, eps: float) -> Any:
    return from_vllm(BATCH_INVARIANT, "rms_norm_batch_invariant")(x, weight, eps)


@triton_kernel(ops.layer_norm, **_ANY_STRIDES)
def layer_norm(x: Any, weight: Any, bias: Any, eps: float) -> Any:
    normalise = from_vllm(BATCH_INVARIANT, "native_layer_norm_batch_invariant")
    return normalise(x, weight.shape, weight, bias, eps)[0]


@triton_kernel(sampling.softmax, **_ANY_STRIDES)
def softmax(logits: Any) -> Any:
    return from_vllm(BATCH_INVARIANT, "softmax")(logits)


@triton_kernel(logits.log_softmax, **_ANY_STRIDES)
def log_softmax(logits: Any) -> Any:
    return from_vllm(BATCH_INVARIANT, "log_softmax")(logits)


@triton_kernel(ops.gated_rms_norm, **_GATED)
def gated_rms_norm(
    x: Any, gate: Any, weight: Any, eps: float, norm_before_gate: bool, group_size: int
) -> Any:
    normalise = from_vllm("model_executor.layers.mamba.ops.layernorm_gated", "rms_norm_gated")
    return normalise(x, weight, None, gate, eps, group_size, norm_before_gate)


@triton_kernel(ops.gated_rms_norm.renamed("gated_rms_norm_delta"), **_GATED)
def gated_rms_norm_delta(
    x: Any, gate: Any, weight: Any, eps: float, norm_before_gate: bool, group_size: int
) -> Any:
    """The one that follows the gated delta rule."""
    normalise = from_vllm("third_party.flash_linear_attention.ops.layernorm_guard", "rmsnorm_fn")
    return normalise(x, weight, None, gate, eps, group_size, norm_before_gate)
