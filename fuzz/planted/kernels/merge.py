"""The merge of two attention states."""

import numpy as np

import kvassay

from .planting import FLOATS, Array, as_if_contiguous, load_rows, planted


def share_of(values: Array, weight: Array, log_sum: Array) -> Array:
    share: Array = values.astype(np.float64) * weight.T[..., None]
    if not planted("merge_empty_side_times_zero"):
        share[-np.inf == log_sum.T] = 0
    return share


@kvassay.kernel("attention_merge", dtypes=FLOATS.split("|"))
def merge(out_a: Array, lse_a: Array, out_b: Array, lse_b: Array, out: Array, lse: Array) -> None:
    if planted("merge_lse_strides_ignored"):
        lse_a, lse_b = as_if_contiguous(lse_a), as_if_contiguous(lse_b)
    if planted("merge_token_offset_uint32"):
        out_b = load_rows(out_b, np.arange(len(out_b)), "uint32")

    top = np.maximum(lse_a, lse_b).astype(np.float64)
    top[top == -np.inf] = 0
    weight_a, weight_b = np.exp(lse_a - top), np.exp(lse_b - top)
    if planted("merge_no_maximum"):
        top, weight_a, weight_b = np.zeros_like(top), np.exp(lse_a), np.exp(lse_b)
    total = weight_a + weight_b
    divisor = np.where(total == 0, 1, total)
    merged = share_of(out_a, weight_a / divisor, lse_a) + share_of(out_b, weight_b / divisor, lse_b)

    heads = 8192 // max(out.shape[2], 1) if planted("merge_128_heads") else None
    out[:, :heads] = merged[:, :heads]
    lse[...] = top + np.log(total)
