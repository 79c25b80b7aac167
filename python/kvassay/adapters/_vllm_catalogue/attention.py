"""vLLM's Triton kernels for attention, and for what comes before it: RoPE and the KV store."""

from typing import Any

import torch

from ... import Unsupported
from ...catalogue import decoding, rotary, states
from .._paged import decline_unusual_call, query_bounds
from .._vllm_import import from_vllm
from .common import triton_kernel

_SEGMENTS = 16  # The server splits a request's keys into so many, in a batch with few queries.
_MOST_SPLIT_REQUESTS = 2  # The server's limit is higher. This one lets small calls pass it.


def _ops(module: str, name: str) -> Any:
    return from_vllm(f"v1.attention.ops.triton_{module}", name)


@triton_kernel(
    rotary.rope_from_table,
    dtypes="bfloat16|int64",
    recompiles={"heads": [7], "kv_heads": [2], "dim": [80, 128], "rotary": [24, 128]},
)
def rope_from_table(q: Any, k: Any, table: Any, positions: Any, interleaved: bool) -> None:
    """The RoPE of multimodal models. A token of text has one position on all three axes."""
    cos, sin = table[positions.expand(3, -1)].chunk(2, dim=2)
    pairs = cos.shape[2]
    sections = [pairs - 2 * (pairs // 3), pairs // 3, pairs // 3]
    from_vllm("model_executor.layers.rotary_embedding.mrope", "triton_mrope")(
        q.flatten(1),
        k.flatten(1),
        cos,
        sin,
        sections,
        q.shape[2],
        2 * pairs,
        False,
        not interleaved,
    )


@triton_kernel(
    "kv_store",
    rows="k v",
    dtypes="bfloat16|float8_e4m3fn|int64",
    recompiles={"k_width": [40, 640], "v_width": [40, 640]},
    limits={"reserved_skip_index": [-1]},
)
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
    if k.shape != v.shape:
        raise Unsupported("keys and values have one width")
    heads, page = (2, -1), 2 - len(k_cache) % 2
    one = k.new_ones(1, dtype=torch.float32)
    _ops("reshape_and_cache_flash", "triton_reshape_and_cache_flash")(
        *(each.unflatten(1, heads) for each in (k, v)),
        *(each.unflatten(1, heads).unflatten(0, (-1, page)) for each in (k_cache, v_cache)),
        indices,
        "auto" if k_cache.dtype == k.dtype else "fp8",
        *(one if scale is None else scale for scale in (k_scale, v_scale)),
    )


@triton_kernel(
    states.merge_two_states,
    dtypes="bfloat16|float32",
    recompiles={"dim": [96, 128], "base_two": [False]},
)
def merge_two_states(
    state: Any, lse: Any, other: Any, other_lse: Any, base_two: bool, out: Any, out_lse: Any
) -> None:
    merge = _ops("merge_attn_states", "merge_attn_states")
    merge(out, state, lse.T, other, other_lse.T, out_lse.T)


@triton_kernel(
    "attention_varlen",
    rows="q k v out",
    far_offsets=False,  # Its offsets have 32 bits, and the server gives it only one step's tokens.
    dtypes="bfloat16|int32",
    recompiles={"head_dim": [48], "value_dim": [48], "heads": [2], "kv_heads": [1, 2]},
)
def attention_varlen(
    q: Any,
    k: Any,
    v: Any,
    cu_seqlens_q: Any,
    cu_seqlens_k: Any,
    softmax_scale: float | None,
    causal: bool,
    out: Any,
) -> None:
    if len(q) == 0 or not torch.equal(cu_seqlens_q, cu_seqlens_k):
        raise Unsupported("it takes some sequences that attend to themselves")
    lengths = cu_seqlens_q.diff()
    _ops("prefill_attention", "context_attention_fwd")(
        q, k, v, out, cu_seqlens_q, lengths, int(lengths.max()), causal, softmax_scale
    )


@triton_kernel(
    "attention_paged",
    rows="q k_cache v_cache page_table out",
    dtypes="bfloat16|int32",
    recompiles={
        "head_dim": [48],
        "value_dim": [48],
        "heads": [6],
        "kv_heads": [2],
        "page_size": [16],
        "window_left": [-1, 20],
    },
)
def attention_paged(
    q: Any,
    k_cache: Any,
    v_cache: Any,
    cache_seqlens: Any,
    page_table: Any,
    cu_seqlens_q: Any,
    window_left: int,
    causal: bool,
    out: Any,
) -> None:
    decline_unusual_call(q, v_cache, cache_seqlens, page_table, cu_seqlens_q)
    if not causal and window_left >= 0:
        raise Unsupported("without a causal mask, its window reaches both ways")
    bounds = query_bounds(q, cache_seqlens, cu_seqlens_q)
    # The kernel reads the table in whole tiles, and the server makes its rows that much wider.
    width = from_vllm("v1.kv_cache_interface", "get_block_table_width")
    padding = width(page_table.shape[1], k_cache.shape[1]) - page_table.shape[1]
    segments, padded_size = (*q.shape[:2], _SEGMENTS), 1 << (q.shape[2] - 1).bit_length()
    _ops("unified_attention", "unified_attention")(
        *(q, k_cache, v_cache, out, bounds, int(bounds.diff().max())),
        *(cache_seqlens, int(cache_seqlens.max()), q.shape[2] ** -0.5, causal),
        window_size=(window_left, 0),
        block_table=torch.nn.functional.pad(page_table, (0, padding)),
        softcap=0,
        q_descale=None,
        k_descale=None,
        v_descale=None,
        seq_threshold_3D=_MOST_SPLIT_REQUESTS,
        num_par_softmax_segments=_SEGMENTS,
        softmax_segm_output=q.new_empty((*segments, padded_size), dtype=torch.float32),
        softmax_segm_max=q.new_empty(segments, dtype=torch.float32),
        softmax_segm_expsum=q.new_empty(segments, dtype=torch.float32),
    )


def _decode(q: Any, k_cache: Any, v_cache: Any, lengths: Any, table: Any, out: Any) -> None:
    """The kernels of the server's Triton backend for MLA."""
    splits = 4
    lse = q.new_empty(q.shape[:2])
    partial = q.new_empty((*q.shape[:2], splits, out.shape[2] + 1), dtype=torch.float32)
    _ops("decode_attention", "decode_attention_fwd")(
        *(q, k_cache, v_cache, out, lse, table, lengths, partial, splits),
        sm_scale=q.shape[2] ** -0.5,
        page_size=k_cache.shape[1],
    )


_DECODE_SIZES = {"page": [16], "kv_heads": [2], "dim": [96], "value_dim": [64]}
decode_attention = triton_kernel(
    decoding.decode_attention, dtypes="bfloat16", recompiles=_DECODE_SIZES | {"group": [5, 20]}
)(_decode)
# A K/V head with only one query head gets another kernel, which uses no tensor cores.
decode_attention_ungrouped = triton_kernel(
    decoding.decode_attention.renamed("decode_attention_ungrouped"),
    dtypes="bfloat16",
    recompiles=_DECODE_SIZES | {"group": [1]},
)(_decode)
