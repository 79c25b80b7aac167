"""SGLang's kernels for experts that are spread over ranks."""

from typing import Any

from ... import kernel
from ...catalogue import dispatch
from .._sglang_import import ops
from .common import BFLOAT16, TRITON

_MODULE = "moe.ep_moe_kernels"


@kernel(dispatch.identity_experts, **TRITON, **BFLOAT16, recompiles={"top_k": [1, 12]})
def identity_experts(x: Any, ids: Any, weights: Any, real: int) -> Any:
    compute = ops(_MODULE).zero_experts_compute_triton
    return compute(ids.clone(), weights.clone(), real, "identity", x)  # It changes both.


@kernel(dispatch.silu_and_mul_fp8_experts, **TRITON, recompiles={"hidden": [8, 300]})
def silu_and_mul_fp8_experts(x: Any, counts: Any, scales: Any, out: Any) -> None:
    ops(_MODULE).silu_and_mul_masked_post_per_tensor_quant_fwd(x, out, counts, scales)


@kernel(dispatch.combine_expert_rows, **TRITON, **BFLOAT16, recompiles={"top_k": [2, 8]})
def combine_expert_rows(places: Any, weights: Any, results: Any, out: Any) -> None:
    launch = ops(_MODULE).deepep_post_reorder_triton_kernel[(len(places),)]
    launch(results, out, places, places, weights, places.shape[1], out.shape[1], 1.0, 512)


@kernel(
    dispatch.combine_expert_rows.renamed("combine_expert_rows_gather"),
    **TRITON,
    **BFLOAT16,
    recompiles={"top_k": [2, 8], "hidden": [128, 1024]},  # It needs multiples of 128.
)
def combine_expert_rows_gather(places: Any, weights: Any, results: Any, out: Any) -> None:
    ops(_MODULE).ep_gather(results, places, weights, places, out)
