"""Attention over a paged cache, with windows, soft caps and sinks."""

import numpy as np

import kvassay

from .flash import Scoring, attend, batches_of_equal_lengths
from .planting import FLOATS, Array, as_if_contiguous, load_rows, planted

last_plan: dict[object, Array] = {}


def planned_lengths(lengths: Array, shapes: object) -> Array:
    if shapes not in last_plan:
        last_plan.clear()
        last_plan[shapes] = lengths.copy()
    return last_plan[shapes]


@kvassay.kernel("attention_paged", dtypes=FLOATS.split("|"))
def attention(
    q: Array,
    k_cache: Array,
    v_cache: Array,
    cache_seqlens: Array,
    page_table: Array | None,
    cu_seqlens_q: Array | None,
    sinks: Array | None,
    softmax_scale: float | None,
    softcap: float | None,
    window_left: int,
    window_right: int,
    causal: bool,
    out: Array,
    lse: Array | None,
) -> None:
    batch, page_size = len(cache_seqlens), k_cache.shape[1]
    if batch == 0 or q.size == 0:
        return
    table = np.arange(batch)[:, None] if page_table is None else page_table
    starts = np.arange(batch + 1) * (len(q) // batch) if cu_seqlens_q is None else cu_seqlens_q
    scale = q.shape[2] ** -0.5 if softmax_scale is None else softmax_scale
    scoring = Scoring(scale, window_left, 0 if causal else window_right, softcap or 0, sinks)

    if planted("paged_stale_plan"):
        cache_seqlens = planned_lengths(cache_seqlens, (q.shape, k_cache.shape, table.shape))
    if planted("paged_table_stride_ignored"):
        table = as_if_contiguous(table)
    offset_type = "int32" if planted("paged_page_offset_int32") else "int64"

    for requests, query_count, length in batches_of_equal_lengths(np.diff(starts), cache_seqlens):
        # The slots before the first query's window may hold anything, as may their pages' numbers.
        first = max(0, length - query_count - window_left) if window_left >= 0 else 0
        end = length + -length % page_size if planted("paged_padding_times_zero") else length
        keys = np.arange(first, end)
        columns = keys // page_size
        if planted("paged_8192_pages"):
            columns %= 8192
        pages = table[requests[:, None], columns]
        k, v = (
            load_rows(each, pages, offset_type, keys % page_size) for each in (k_cache, v_cache)
        )
        rows = starts[requests, None] + np.arange(query_count)
        out[rows], log_sums = attend(q[rows], k, v, length - first, scoring)
        if lse is not None:
            lse.T[rows] = log_sums
