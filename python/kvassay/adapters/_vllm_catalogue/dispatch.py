"""vLLM's kernels for experts that are spread over ranks."""

from typing import Any

from ...catalogue import dispatch as ops
from .._vllm_import import from_vllm
from .common import triton_kernel

_EXPERTS = "model_executor.layers.fused_moe"


@triton_kernel(ops.count_expert_tokens, dtypes="int64")
def count_expert_tokens(ids: Any, experts: int) -> Any:
    return from_vllm(f"{_EXPERTS}.utils", "count_expert_num_tokens")(ids, experts, None)


@triton_kernel(ops.identity_experts, dtypes="bfloat16", recompiles={"top_k": [1, 12]})
def identity_experts(x: Any, ids: Any, weights: Any, real: int) -> Any:
    compute = from_vllm(f"{_EXPERTS}.fused_moe", "zero_experts_compute_triton")
    return compute(ids.clone(), weights.clone(), real, "identity", x)  # It changes both.


@triton_kernel(
    ops.combine_expert_rows, dtypes="bfloat16", recompiles={"top_k": [2, 8], "hidden": [24, 1024]}
)
def combine_expert_rows(places: Any, weights: Any, results: Any, out: Any) -> None:
    gather = from_vllm(f"{_EXPERTS}.deep_gemm_utils", "ep_gather")
    gather(results, places, weights, places, None, out)
