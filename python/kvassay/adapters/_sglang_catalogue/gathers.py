"""SGLang's look-ups for sparse attention."""

from typing import Any

from ... import kernel
from ...catalogue import gathers
from .._sglang_import import ops
from .common import TRITON


@kernel(gathers.chosen_kv_slots, **TRITON, recompiles={"top_k": [7, 2048], "context": [16, 700]})
def chosen_kv_slots(chosen: Any, table: Any) -> Any:
    return ops("attention.dsa.transform_index").transform_index_page_table_decode(table, chosen)


@kernel(gathers.chosen_lengths, **TRITON)
def chosen_lengths(slots: Any) -> Any:
    return ops("attention.metadata").q8kv8_topk_length_from_indices(slots)
