"""Copies and look-ups that rearrange tokens, for sparse attention and for moving a KV cache."""

from typing import Any

import numpy as np

from .. import In, Index, Offsets, Out, op
from ._dtypes import FLOATS


@op(
    x=In("tokens hidden", FLOATS),
    starts=Offsets("batch", "int32", total="tokens"),
    out=Out("batch tokens hidden", like="x"),
    sizes={"tokens": range(1, 257), "batch": range(1, 65)},
)
def pad_requests(x: Any, starts: Any, batch: int) -> Any:
    """Gives each packed request a row of its own, which is filled up with zeros."""
    out = np.zeros((batch, *x.shape), x.dtype)
    for request, tokens in enumerate(np.split(x, starts[1:-1])):
        out[request, : len(tokens)] = tokens
    return out


@op(
    chosen=Index("count", "int32", into="pages"),
    cache=In("pages heads page dim", FLOATS),
    out=Out("heads count*page dim", like="cache"),
    sizes={"count": range(1, 65), "heads": range(1, 33), "page": [1, 16, 64]},
)
def read_pages(chosen: Any, cache: Any, heads: int, dim: int) -> Any:
    """Copies some pages of a cache into one run of tokens for each head."""
    return cache[chosen].swapaxes(0, 1).reshape(heads, -1, dim)


@op(
    chosen=Index("tokens top_k", "int32", into="context", skip=-1),
    table=In("tokens context", "int32", values=(0, 2**31 - 1)),
    slots=Out("tokens top_k", "int32"),
)
def chosen_kv_slots(chosen: Any, table: Any) -> Any:
    """Looks up the slot of each position that a sparse indexer has chosen, and keeps each -1."""
    return np.where(chosen >= 0, np.take_along_axis(table, chosen, 1), -1)


@op(
    slots=Index("tokens top_k", "int32", into="pool", skip=-1),
    lengths=Out("tokens", "int32"),
    sizes={"pool": range(1, 1 << 20)},
)
def chosen_lengths(slots: Any, top_k: int) -> Any:
    """The length of each row without the -1s at its end, but at least 1."""
    return ((slots >= 0) * np.arange(1, top_k + 1)).max(axis=1, initial=1)
