"""SGLang's kernels around a mixture of experts."""

from typing import Any

import torch

from ... import Unsupported, kernel
from ...catalogue import experts as catalogue
from .._sglang_import import is_newest_interface, ops
from .common import BFLOAT16, CUDA, POSITIVE, TRITON

# These launchers take bare pointers.
_CONTIGUOUS: dict[str, Any] = CUDA | {"strides": "contiguous"}


@kernel(
    catalogue.align_to_expert_blocks, **_CONTIGUOUS, dtypes="int32", limits={"tokens": POSITIVE}
)
def align_to_expert_blocks(
    ids: Any, experts: int, block: int, sorted_choices: Any, block_experts: Any, padded_total: Any
) -> None:
    # It counts the tokens without an expert as one more expert.
    sums = torch.empty(experts + 2, dtype=torch.int32, device=ids.device)
    ops("moe.moe_align").moe_align_block_size(
        ids, experts + 1, block, sorted_choices, block_experts, padded_total, sums, True
    )


@kernel(
    catalogue.align_to_expert_blocks.renamed("align_few_to_expert_blocks"),
    **TRITON,
    dtypes="int32",
    recompiles={"tokens": [1, 7], "k": [8], "block": [16, 64]},
)
def align_few_to_expert_blocks(
    ids: Any, experts: int, block: int, sorted_choices: Any, block_experts: Any, padded_total: Any
) -> None:
    align = ops("moe.moe_align_small_numel").moe_align_small_numel
    align(ids, experts + 1, block, sorted_choices, block_experts, padded_total)


@kernel(
    catalogue.align_to_expert_blocks.renamed("align_token_to_expert_blocks"),
    **CUDA,
    dtypes="int32",
    limits={"tokens": [1]},
)
def align_token_to_expert_blocks(ids: Any, experts: int, block: int) -> Any:
    if len(ids.unique()) < ids.numel():
        raise Unsupported("a token's experts are distinct")
    return ops("moe.moe_align_single_token").moe_align_single_token(ids, block)


# Since 1.0, the server's sigmoid gate is its general router, which is compiled for each shape.
_ROUTER_SHAPES = {"experts": [8, 60, 256], "k": [2, 8]}


@kernel(
    catalogue.choose_experts,
    **_CONTIGUOUS,
    dtypes="float32",
    limits={"tokens": POSITIVE, "scoring": ["sigmoid"]},
    recompiles=_ROUTER_SHAPES if is_newest_interface() else {},
)
def choose_experts(logits: Any, bias: Any, scoring: str, k: int, renormalize: bool) -> Any:
    if is_newest_interface():
        bias = torch.zeros_like(logits[0]) if bias is None else bias
        gate = ops("moe.moe_fused_gate").moe_fused_gate
        return gate(logits, bias, k, scoring, renormalize=renormalize)
    weights = torch.empty(len(logits), k, dtype=torch.float32, device=logits.device)
    ids = torch.empty_like(weights, dtype=torch.int32)
    ops("moe.moe_topk_sigmoid").topk_sigmoid(weights, ids, logits, renormalize, bias)
    return weights, ids


@kernel(
    catalogue.silu_and_mul_for_experts,
    **_CONTIGUOUS,
    **BFLOAT16,
    limits={"dim": range(16, 8193, 16)},
)
def silu_and_mul_for_experts(x: Any, block_experts: Any, block: int, out: Any) -> None:
    ops("activation.activation").silu_and_mul(x, out, block_experts, block)


@kernel(
    catalogue.sum_experts, **CUDA, dtypes="bfloat16|int32", limits={"hidden": range(8, 16385, 8)}
)
def sum_experts(parts: Any, ids: Any, scale: float, out: Any) -> None:
    sums = ops("moe.moe_topk_sum")
    if is_newest_interface() and ids is not None:
        sums.moe_topk_sum_masked(parts, ids, out, scale)
    elif is_newest_interface():
        sums.moe_topk_sum(parts, out, scale)
    else:
        raise Unsupported("this release of SGLang has no scaled sum")


@kernel(
    catalogue.sum_experts.renamed("sum_experts_triton"),
    **TRITON,
    dtypes="bfloat16|int32",
    limits={"scale": (2.5, 2.5)},  # It is compiled in.
    recompiles={"k": [6], "hidden": [100, 2880]},
)
def sum_experts_triton(parts: Any, weights: Any, ids: Any, scale: float, out: Any) -> None:
    if weights is None:
        weights = torch.ones(parts.shape[:2], device=parts.device)
    if ids is not None and not is_newest_interface():
        raise Unsupported("this release of SGLang needs a map of experts to skip one")
    add_up = ops("moe.moe_fused_mul_sum").moe_fused_mul_sum
    add_up(parts, weights, out, ids, routed_scaling_factor=scale)
