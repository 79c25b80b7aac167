"""FlashInfer's rotary embeddings."""

from typing import Any

import kvassay
from kvassay.catalogue import rotary as ops

from ._shared import CUDA, HALVES, NOT_EMPTY, function

# The functions for a table take the heads of a token as one row.
_FROM_TABLE: dict[str, Any] = CUDA | {
    "dtypes": HALVES,
    "strides": "contiguous",
    "limits": {"tokens": NOT_EMPTY},
}
_FROM_BASE: dict[str, Any] = CUDA | {
    "dtypes": HALVES,
    "strides": {"q": "rows", "k": "rows", "*": "contiguous"},
    "limits": {"tokens": NOT_EMPTY, "dim": [64, 128, 256]},
}


@kvassay.kernel(ops.rope_from_table, **_FROM_TABLE)
def rope_from_table(q: Any, k: Any, table: Any, positions: Any, interleaved: bool) -> None:
    rotate = function("rope.apply_rope_with_cos_sin_cache_inplace")
    rotate(positions, q.flatten(1), k.flatten(1), q.shape[2], table, not interleaved)


@kvassay.kernel(ops.rope_from_table.renamed("rope_from_table_out_of_place"), **_FROM_TABLE)
def rope_from_table_out_of_place(
    q: Any, k: Any, table: Any, positions: Any, interleaved: bool
) -> None:
    rotate = function("rope.apply_rope_with_cos_sin_cache")
    q_out, k_out = rotate(positions, q.flatten(1), k.flatten(1), q.shape[2], table, not interleaved)
    q.copy_(q_out.view_as(q))
    k.copy_(k_out.view_as(k))


@kvassay.kernel(ops.rope_from_base, **_FROM_BASE)
def rope_from_base(
    q: Any, k: Any, positions: Any, rotary: int, base: float, interleaved: bool
) -> Any:
    rotate = function("rope.apply_rope_pos_ids")
    return rotate(q, k, positions, rotary, interleaved, rope_theta=base)


@kvassay.kernel(ops.rope_ragged, **_FROM_BASE)
def rope_ragged(
    q: Any, k: Any, offsets: Any, first_positions: Any, rotary: int, base: float, interleaved: bool
) -> Any:
    rotate = function("rope.apply_rope")
    return rotate(q, k, offsets, first_positions, rotary, interleaved, rope_theta=base)
