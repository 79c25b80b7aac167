"""Packed attention."""

import numpy as np

import kvassay

from .flash import TILE, Scoring, attend, batches_of_equal_lengths
from .planting import FLOATS, Array, planted, with_row_stride


@kvassay.kernel("attention_varlen", dtypes=FLOATS.split("|"))
def attention(
    q: Array,
    k: Array,
    v: Array,
    cu_seqlens_q: Array,
    cu_seqlens_k: Array,
    softmax_scale: float | None,
    causal: bool,
    allow_empty: bool,
    out: Array,
    lse: Array | None,
) -> None:
    if len(q) == 0:
        return
    heads, dim = q.shape[1:]
    if softmax_scale is None:
        is_padded = planted("varlen_scale_of_padded_head") and 128 < dim < 256
        softmax_scale = (256 if is_padded else dim) ** -0.5
    scoring = Scoring(softmax_scale, window_right=0 if causal else -1)

    if planted("varlen_v_has_stride_of_k") and v.shape == k.shape:
        v = with_row_stride(v, k.strides[0])
    if planted("varlen_head_size_72") and dim > 64:
        q, k = q[..., : dim // 16 * 16], k[..., : dim // 16 * 16]
    kv_heads: Array | slice = slice(None)
    if planted("varlen_group_of_7") and 4 < heads // k.shape[1] < 8:
        kv_heads = np.arange(heads) // 8
    if planted("varlen_1024_sequences"):
        cu_seqlens_q, cu_seqlens_k = cu_seqlens_q[:1025], cu_seqlens_k[:1025]

    lengths = np.diff(cu_seqlens_q), np.diff(cu_seqlens_k)
    for sequences, query_count, length in batches_of_equal_lengths(*lengths):
        if planted("varlen_no_keys_not_written") and length == 0:
            continue
        loaded = length
        if planted("varlen_full_last_tile") and length > 0 and length % TILE == 0:
            loaded -= TILE
        if planted("varlen_16384_keys"):
            loaded = min(length, 16384)
        rows = cu_seqlens_q[sequences, None] + np.arange(query_count)
        keys = cu_seqlens_k[sequences, None] + np.arange(loaded)
        out[rows], log_sums = attend(
            q[rows], k[keys][:, :, kv_heads], v[keys][:, :, kv_heads], length, scoring
        )
        if lse is not None:
            lse.T[rows] = log_sums
