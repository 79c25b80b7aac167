"""The ops of the KV path and of a forward pass, as calls of SGLang's kernels.

A function whose name begins with `checked_` first turns down what SGLang does not promise to take.
That waits for the GPU, so a benchmark times the other one.
"""

import functools
from typing import Any

import torch

from .. import Unsupported
from ._sglang_import import is_newest_interface, ops


def kv_store(
    k: Any,
    v: Any,
    k_cache: Any,
    v_cache: Any,
    indices: Any,
    k_scale: Any,
    v_scale: Any,
    reserved_skip_index: int,
) -> None:
    skip = {"reserved_skip_index": reserved_skip_index}
    if k_cache.dtype == k.dtype:
        ops("kvcache.kvcache").store_cache(k, v, k_cache, v_cache, indices, **skip)
        return
    store = ops("kvcache.fused_fp8_qkv_kv_cache").fused_fp8_qkv_kv_cache
    options = skip if is_newest_interface() else {}
    store(None, k, v, k_cache, v_cache, indices, k_scale, v_scale, **options)


@functools.wraps(kv_store)
def checked_kv_store(**call: Any) -> None:
    k, indices, reserved = call["k"], call["indices"], call["reserved_skip_index"]
    narrows = call["k_cache"].dtype != k.dtype
    if narrows and (k.dtype == torch.float32 or k.shape != call["v"].shape or len(k) == 0):
        raise Unsupported("its float8 store takes some tokens, of one 16-bit width")
    if (indices < 0).any():
        raise Unsupported("only kvassay takes a negative slot for padding")
    if narrows and not is_newest_interface() and (indices == reserved).any():
        raise Unsupported("its float8 store reserves no slot")
    kv_store(**call)


def rope_store(
    q: Any,
    k: Any,
    v: Any,
    positions: Any,
    slots: Any,
    k_pool: Any,
    v_pool: Any,
    cos_sin_cache: Any,
    interleaved: bool,
) -> None:
    pools = (k_pool.flatten(1), v_pool.flatten(1))
    ops("attention.rope").apply_rope_inplace_with_kvcache(
        q, k, v, *pools, cos_sin_cache, positions, slots, is_neox=not interleaved
    )


@functools.wraps(rope_store)
def checked_rope_store(**call: Any) -> None:
    table, slots = call["cos_sin_cache"], call["slots"]
    if table is None or table.shape[1] != call["q"].shape[2] or 0 in call["q"].shape:
        raise Unsupported("it rotates the whole of some heads, by a table")
    if (slots < 0).any() or call["k"].numel() == 0:
        raise Unsupported("it stores every token")
    rope_store(**call | {"slots": slots.to(call["positions"].dtype)})


class Offload:
    """Only for benchmarks: pages of one token, with K in the first half of the layers."""

    def __init__(self) -> None:
        self._made_for: Any = None

    def __call__(
        self, kv_indices: Any, layers: Any, host_pages: Any, page_indices: Any, direction: str
    ) -> None:
        if host_pages is not self._made_for:
            self._made_for = host_pages
            on_gpu = [layer["tensor"] for layer in layers]
            self._gpu, self._host = (
                torch.tensor([each.data_ptr() for each in side], dtype=torch.uint64)
                .cuda()
                .view(2, -1)
                .unbind()
                for side in (on_gpu, host_pages.unbind(1))
            )
        row_bytes = host_pages.shape[3] * host_pages.element_size()
        sides = [
            (*self._host, page_indices, row_bytes * len(layers)),
            (*self._gpu, kv_indices, row_bytes),
        ]
        to, source = sides if direction == "to_host" else reversed(sides)
        ops("kvcache.hicache").transfer_hicache_all_layer(
            *to[:3],
            *source[:3],
            kv_cache_dst_stride_bytes=to[3],
            kv_cache_src_stride_bytes=source[3],
            element_size=row_bytes,
        )


def verify_layout(
    verify_lens: Any, graph_num_tokens: int | None, padded_bs: int | None, cap: int | None
) -> Any:
    if graph_num_tokens is None or padded_bs is None or len(verify_lens) == 0:
        raise Unsupported("its kernel pads some requests to a given tier")
    padded = ops("speculative.ragged_verify_kernels").PadVerifyLayout.execute(
        verify_lens=verify_lens, graph_num_tokens=graph_num_tokens, padded_bs=padded_bs, cap=cap
    )
    return padded.verify_lens, padded.qo_indptr, padded.extend_start_loc


def moe_gate(
    scores: Any,
    bias: Any,
    topk: int,
    scoring_func: str,
    num_fused_shared_experts: int,
    renormalize: bool,
    routed_scaling_factor: float | None,
    apply_routed_scaling_factor_on_output: bool,
    moe_softcapping: float | None,
    num_expert_group: int,
    topk_group: int,
    num_token_non_padded: Any,
) -> Any:
    call = locals() | {"moe_softcapping": moe_softcapping or 0.0}
    call["routed_scaling_factor"] = routed_scaling_factor or 1.0
    del call["num_token_non_padded"]
    gate = ops("moe.moe_fused_gate").moe_fused_gate
    if is_newest_interface():
        return gate(**call, num_token_non_padded=num_token_non_padded)
    if bias is None or bias.dtype != torch.float32:
        raise Unsupported("it takes a float32 bias")
    if num_fused_shared_experts > 0 and not renormalize:
        raise Unsupported("it weighs a shared expert by the sum of the others")
    results = gate(**call)
    for result, fill in zip(results, (0.0, -1), strict=True):
        if num_token_non_padded is not None:
            ops("moe.fill_padded_rows")._fill_padded_rows(result, num_token_non_padded, fill)
    return results


@functools.wraps(moe_gate)
def checked_moe_gate(**call: Any) -> Any:
    real_tokens = call["num_token_non_padded"]
    if real_tokens is not None and (real_tokens < 0).any():
        raise Unsupported("its count of real tokens is never negative")
    return moe_gate(**call)


def _for_each_token(modulation: Any, x: Any) -> Any:
    if modulation.ndim == 4:
        modulation = modulation[:, :, 0].repeat_interleave(x.shape[1] // modulation.shape[1], 1)
    modulation = modulation[:, None] if modulation.ndim == 2 else modulation
    return modulation.expand_as(x).clone(memory_format=torch.contiguous_format)


def norm_scale_shift(
    x: Any,
    residual: Any,
    gate: Any,
    weight: Any,
    bias: Any,
    scale: Any,
    shift: Any,
    norm_type: str,
    eps: float | None,
) -> Any:
    """Its two Triton kernels. The one for the whole op is in CuTe DSL, and needs that compiler."""
    eps = 1e-5 if eps is None else eps
    if norm_type == "layer":
        # The server uses this one on AMD's GPUs, but nothing in it is specific to them.
        norm = ops("diffusion.norm.rocm_norm_scale_shift_triton").rocm_norm_scale_shift
        results = norm(x, weight, bias, scale, shift, eps, residual, 1 if gate is None else gate)
        if results is None:
            raise Unsupported("its layer norm takes one row of modulation, and no weight alone")
        return results
    if residual is not None or bias is not None:
        raise Unsupported("its RMS norm has no residual and no bias")
    weight = x.new_ones(x.shape[2]) if weight is None else weight
    norm = ops("diffusion.norm.rmsnorm_scale_shift_triton").rmsnorm_scale_shift_per_token
    return norm(x, weight, _for_each_token(scale, x), _for_each_token(shift, x), eps)
