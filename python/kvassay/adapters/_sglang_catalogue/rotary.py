"""SGLang's rotary embeddings, and its merge of attention states."""

from typing import Any

from ... import kernel
from ...catalogue import rotary, states
from .._sglang_import import ops
from .common import BFLOAT16, CUDA, POSITIVE, TRITON


@kernel(
    rotary.rope_from_table,
    **CUDA,
    **BFLOAT16,
    limits={"tokens": POSITIVE},
    recompiles={"rotary": [64, 96]},
)
def rope_from_table(q: Any, k: Any, table: Any, positions: Any, interleaved: bool) -> None:
    parts = (each[:, :, : table.shape[1]] for each in (q, k))
    ops("attention.rope").apply_rope_inplace(*parts, table, positions, is_neox=not interleaved)


# This is the fallback for other head sizes. It reads the table in the dtype of q, and wants
# the heads of q to be a multiple of those of k.
@kernel(
    rotary.rope_from_table.renamed("rope_from_table_any_size"),
    **CUDA,
    strides="contiguous",
    dtypes="float32|int64",
    limits={"tokens": POSITIVE, "heads": range(4, 129, 4), "kv_heads": [1, 2, 4]},
)
def rope_from_table_any_size(q: Any, k: Any, table: Any, positions: Any, interleaved: bool) -> None:
    ops("attention.rope").rotary_embedding(positions, q, k, q.shape[2], table, not interleaved)


@kernel(
    states.merge_two_states,
    **TRITON,
    **BFLOAT16,
    limits={"base_two": [False]},
    recompiles={"dim": [96, 128, 512]},
)
def merge_two_states(
    state: Any, lse: Any, other: Any, other_lse: Any, base_two: bool, out: Any, out_lse: Any
) -> None:
    ops("attention.merge_state").merge_state_triton(state, lse, other, other_lse, out, out_lse)


@kernel(
    rotary.rope_three_axes,
    **TRITON,
    **BFLOAT16,
    recompiles={"heads": [3], "kv_heads": [1], "dim": [64, 256], "rotary": [64], "spatial": [10]},
)
def rope_three_axes(
    q: Any, k: Any, table: Any, positions: Any, interleaved: bool, take_turns: bool, spatial: int
) -> None:
    rotary_dim = table.shape[1]
    sections = [rotary_dim // 2 - 2 * spatial, spatial, spatial]
    ops("attention.rotary_triton").triton_mrope_fused(
        *(q.flatten(1), k.flatten(1), table, positions, sections, q.shape[2], rotary_dim),
        *(take_turns, False, not interleaved, None),
    )
