"""vLLM's Triton kernels for products of matrices, and for the sums that go with them."""

import importlib
from typing import Any

import torch

from ...catalogue import experts
from ...catalogue import matmuls as ops
from .._vllm_import import from_vllm
from .common import BATCH_INVARIANT, multiples, on_device, triton_kernel

_LAYERS = "model_executor.layers"
# These kernels take seconds to compile, and do so again for a size that is 1 or a multiple of 16.
_SIZES = {"tokens": [3, 70], "inputs": [40, 272], "outputs": [24, 136]}


@triton_kernel(ops.linear, dtypes="bfloat16", recompiles=_SIZES)
def linear(x: Any, weight: Any, bias: Any) -> Any:
    return from_vllm(BATCH_INVARIANT, "matmul_persistent")(x, weight.T, bias)


@triton_kernel(
    ops.batched_matmul,
    dtypes="bfloat16",
    recompiles={"batch": [2, 3], "rows": [3, 13], "inner": [40, 128], "columns": [24, 64]},
)
def batched_matmul(a: Any, b: Any, out: Any) -> None:
    from_vllm(BATCH_INVARIANT, "bmm_batch_invariant")(a, b, out=out)


@triton_kernel(ops.mean, dtypes="bfloat16|float32", strides="any")
def mean(x: Any) -> Any:
    return from_vllm(BATCH_INVARIANT, "mean_batch_invariant")(x, [1])


@triton_kernel(ops.scaled_linear, recompiles=_SIZES | {"tokens": [3, 50], "inputs": [48, 272]})
def scaled_linear(x: Any, weight: Any, x_scales: Any, weight_scales: Any, bias: Any) -> Any:
    module = f"{_LAYERS}.quantization.compressed_tensors.triton_scaled_mm"
    multiply = from_vllm(module, "triton_scaled_mm")
    return multiply(x, weight.T, x_scales, weight_scales, torch.bfloat16, bias)


@triton_kernel(ops.block_scaled_linear, recompiles=_SIZES)
def block_scaled_linear(x: Any, weight: Any, x_scales: Any, weight_scales: Any) -> Any:
    multiply = from_vllm(f"{_LAYERS}.quantization.utils.fp8_utils", "w8a8_triton_block_scaled_mm")
    return multiply(x, weight, x_scales, weight_scales, [128, 128], torch.bfloat16)


def _in_blocks(expert_ids: Any, count: int, block: int) -> tuple[Any, Any]:
    """The choices by expert in padded blocks, and each block's expert. vLLM does this in CUDA."""
    owners, choices = expert_ids.flatten().sort(stable=True)
    counts = owners.bincount(minlength=count)
    padding = -counts % block
    places = multiples(1, len(owners), owners) + (padding.cumsum(0) - padding)[owners]
    padded = owners.new_full((len(owners) + int(padding.sum()),), len(owners))
    padded[places] = choices.int()
    return padded, multiples(1, count, owners).repeat_interleave((counts + padding) // block)


@triton_kernel(
    ops.expert_linear,
    dtypes="bfloat16",
    recompiles=_SIZES | {"tokens": [3, 29], "top_k": [2], "experts": [2, 9]},
)
def expert_linear(
    x: Any, weights: Any, expert_ids: Any, factors: Any, is_weighted: bool, out: Any
) -> None:
    module, top_k = f"{_LAYERS}.fused_moe.fused_moe", expert_ids.shape[1]
    tiles = from_vllm(module, "get_default_config")(len(x), *weights.shape, top_k, None)
    choices, owners = _in_blocks(expert_ids, len(weights), tiles["BLOCK_SIZE_M"])
    from_vllm(module, "invoke_fused_moe_triton_kernel")(
        *(x, weights, out, None, None, factors, choices, owners),
        *(on_device([len(choices)], torch.int32, x), is_weighted, top_k, tiles),
        compute_type=importlib.import_module("triton.language").bfloat16,
        use_fp8_w8a8=False,
        use_int8_w8a8=False,
        use_int8_w8a16=False,
        use_int4_w4a16=False,
        per_channel_quant=False,
    )


@triton_kernel(
    experts.sum_experts,
    dtypes="bfloat16|int32",
    recompiles={"k": [1, 6], "hidden": [7, 600, 4100]},
    limits={"scale": (1, 1)},
)
def sum_experts(parts: Any, weights: Any, ids: Any, scale: float, out: Any) -> None:
    if weights is None:
        weights = parts.new_ones(parts.shape[:2], dtype=torch.float32)
    add_up = from_vllm(f"{_LAYERS}.fused_moe.moe_fused_mul_sum", "moe_fused_mul_sum")
    add_up(parts, weights, out.zero_(), ids)  # It leaves a token without any expert alone.
