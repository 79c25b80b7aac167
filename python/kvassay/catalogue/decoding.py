"""Attention of one new token a request. The built-in `attention_paged` is the general form."""

from typing import Any

import numpy as np

from .. import In, Lengths, Out, PageTable, op


@op(
    q=In("batch heads dim", "bfloat16|float16"),
    k_cache=In("pages page kv_heads dim", like="q"),
    v_cache=In("pages page kv_heads value_dim", like="q"),
    lengths=Lengths("batch", "int32", least=1, most="width * page"),
    table=PageTable("batch width", "int32", into="pages", page="page", lengths="lengths"),
    out=Out("batch heads value_dim", like="q"),
    sizes={
        "page": [16, 1, 64],
        "group": range(1, 129),
        "heads": "kv_heads * group",
        "dim": [128, 64, 96, 576],
        "value_dim": [128, 64, 96, 512],
    },
    workloads={"decode": {"batch": 16, "width": 64, "pages": 1024, "kv_heads": 8, "group": 4}},
)
def decode_attention(
    q: Any, k_cache: Any, v_cache: Any, lengths: Any, table: Any, page: int
) -> Any:
    """Attends each request's one query to all of its keys, with groups of heads on a K/V head."""
    _, heads, dim = q.shape
    out = np.empty((len(q), heads, v_cache.shape[3]), q.dtype)
    for request, length in enumerate(lengths):
        columns, offsets = np.divmod(np.arange(length), page)
        k, v = (each[table[request, columns], offsets] for each in (k_cache, v_cache))
        scores = q[request].reshape(k.shape[1], -1, dim) @ k.transpose(1, 2, 0) * dim**-0.5
        weights = np.exp(scores - scores.max(axis=2, keepdims=True))
        weights /= weights.sum(axis=2, keepdims=True)
        out[request] = (weights @ v.swapaxes(0, 1)).reshape(heads, -1)
    return out
