"""Paged attention for one query a request, as a declared op."""

import numpy as np

import kvassay
from kvassay import In, Lengths, Out, PageTable

from .flash import Scoring, attend, batches_of_equal_lengths
from .planting import FLOATS, Array, load_rows, planted, with_row_stride


@kvassay.op(
    q=In("batch heads dim", FLOATS),
    k_cache=In("pages page kv_heads dim", like="q"),
    v_cache=In("pages page kv_heads dim", like="q"),
    lengths=Lengths("batch", "int32", most="width * page"),
    table=PageTable("batch width", "int32", into="pages", page="page", lengths="lengths"),
    out=Out("batch heads dim", like="q"),
    sizes={"page": [1, 16, 64, 256], "dim": range(8, 257, 8), "heads": "kv_heads * group"},
)
def paged_decode(
    q: Array, k_cache: Array, v_cache: Array, lengths: Array, table: Array, page: int, group: int
) -> Array:
    """Attends each request's query to its cached keys. A request without keys gets zeros."""
    out = np.zeros_like(q)
    for length in np.unique(lengths[lengths > 0]):
        chosen, keys = lengths == length, np.arange(length)
        slots = table[chosen][:, keys // page], keys % page
        queries = q[chosen].reshape(chosen.sum(), -1, group, q.shape[2])
        scores = queries @ k_cache[slots].transpose(0, 2, 3, 1) * q.shape[2] ** -0.5
        weights = np.exp(scores - scores.max(3, keepdims=True))
        weights /= weights.sum(3, keepdims=True)
        out[chosen] = (weights @ v_cache[slots].swapaxes(1, 2)).reshape(-1, *q.shape[1:])
    return out


@kvassay.kernel(paged_decode)
def decode(
    q: Array, k_cache: Array, v_cache: Array, lengths: Array, table: Array, out: Array
) -> None:
    page, kv_heads, dim = k_cache.shape[1:]
    heads = np.arange(q.shape[1])
    if planted("decode_group_over_16"):
        heads = heads[heads % (len(heads) // kv_heads) < 16]
    if planted("decode_length_uint16"):
        lengths = lengths.astype(np.uint16)
    if planted("decode_page_stride_assumed"):
        k_cache, v_cache = (with_row_stride(each, each[0].nbytes) for each in (k_cache, v_cache))
    offset_type = "uint32" if planted("decode_page_offset_uint32") else "int64"

    for requests, _, length in batches_of_equal_lengths(np.ones_like(lengths), lengths):
        if planted("decode_empty_request_not_written") and length == 0:
            continue
        if planted("decode_full_last_page") and page > 1 and length > 0 and length % page == 0:
            length -= page
        keys = np.arange(length)
        pages = table[requests[:, None], keys // page]
        k, v = (load_rows(each, pages, offset_type, keys % page) for each in (k_cache, v_cache))
        rows = requests[:, None], heads
        out[rows] = attend(q[rows][:, None], k, v, length, Scoring(dim**-0.5))[0][:, 0]
