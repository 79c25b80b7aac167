"""The kernels with which vLLM's GPU worker prepares a step and records its result."""

from typing import Any

import torch

from ...catalogue import batches as ops
from .._vllm_import import from_vllm
from .common import multiples, on_device, running_sums, triton_kernel

_WORKER = "v1.worker.gpu"
_BLOCK = 1024  # The worker's choice for each kernel that is launched from here.


def _input_batch(name: str) -> Any:
    return from_vllm(f"{_WORKER}.input_batch", name)


def _address(table: Any) -> Any:
    """Each group of layers has a table of its own, which a kernel finds by its address."""
    return on_device([table.data_ptr()], torch.uint64, table)


@triton_kernel(ops.gather_prompt_tokens, rows="history upcoming", recompiles={"lookahead": [1, 3]})
def gather_prompt_tokens(
    rows: Any,
    starts: Any,
    history: Any,
    prompt_lengths: Any,
    computed: Any,
    token_ids: Any,
    upcoming: Any,
) -> None:
    _input_batch("prepare_prefill_inputs")(
        token_ids, upcoming, rows, starts, history, prompt_lengths, computed
    )


@triton_kernel(ops.step_positions)
def step_positions(rows: Any, starts: Any, computed: Any, positions: Any, lengths: Any) -> None:
    _input_batch("prepare_pos_seq_lens")(rows, starts, computed, positions, lengths)


@triton_kernel(ops.insert_sampled_tokens, rows="drafts", recompiles={"most_drafts": [1, 4, 7]})
def insert_sampled_tokens(
    rows: Any,
    last_tokens: Any,
    drafts: Any,
    draft_counts: Any,
    lengths: Any,
    prompt_lengths: Any,
    token_ids: Any,
    logit_rows: Any,
) -> None:
    starts = multiples(token_ids.shape[1], len(rows) + 1, rows)
    logit_starts = running_sums(draft_counts + 1)
    packed = _input_batch("combine_sampled_and_draft_tokens")(
        *(token_ids, rows, last_tokens, starts, lengths, prompt_lengths, drafts),
        *(logit_starts, int(logit_starts[-1])),
    )
    logit_rows.fill_(-1)[multiples(1, logit_rows.shape[1], rows) <= draft_counts[:, None]] = packed


@triton_kernel(ops.expand_rows, limits={"starts": 16})
def expand_rows(rows: Any, starts: Any, tokens: int) -> Any:
    return _input_batch("expand_idx_mapping")(rows, tokens, starts, max_expand_len=16)


@triton_kernel(ops.count_rejected)
def count_rejected(
    rows: Any, starts: Any, lengths: Any, prompt_lengths: Any, sampled_counts: Any
) -> Any:
    count = _input_batch("get_num_sampled_and_rejected")
    return count(sampled_counts, lengths, starts, rows, prompt_lengths)[1]


@triton_kernel(ops.record_sampled_tokens, rows="sampled history counts")
def record_sampled_tokens(
    rows: Any,
    starts: Any,
    sampled: Any,
    sampled_counts: Any,
    rejected_counts: Any,
    history: Any,
    lengths: Any,
    computed: Any,
    last_tokens: Any,
    counts: Any,
) -> None:
    _input_batch("post_update")(
        *(rows, computed, last_tokens, counts, sampled, sampled_counts, rejected_counts),
        *(starts, history, lengths),
    )


@triton_kernel(ops.advance_requests)
def advance_requests(rows: Any, starts: Any, computed: Any) -> None:
    _input_batch("post_update_num_computed_tokens")(rows, computed, starts)


# The launchers of the next three kernels are methods of classes that own the tables, and that
# stage their input in memory which only vLLM's compiled extension can map.
@triton_kernel(ops.write_row_pieces, rows="table")
def write_row_pieces(rows: Any, starts: Any, columns: Any, values: Any, table: Any) -> None:
    grid = (len(rows), -(-len(values) // _BLOCK))
    from_vllm(f"{_WORKER}.buffer_utils", "_apply_write_kernel")[grid](
        *(table, table.stride(0), rows.int(), columns, values, starts[1:], None),
        BLOCK_SIZE=_BLOCK,
        MULTI_GROUP=False,
    )


@triton_kernel(ops.gather_page_tables)
def gather_page_tables(
    rows: Any, tables: Any, page_counts: Any, computed: Any, window: int, page: int, gathered: Any
) -> None:
    from_vllm(f"{_WORKER}.block_table", "_gather_block_tables_kernel")[1, len(gathered)](
        *(rows, _address(tables), _address(gathered)),
        on_device([tables.shape[1]], torch.int64, rows),
        *(page_counts, len(page_counts), len(rows), computed),
        *(on_device([each], torch.int32, rows) for each in (window, page)),
        MASK_SLIDING_WINDOW=window > 0,
        BLOCK_SIZE=_BLOCK,
    )


@triton_kernel(ops.slot_mapping, rows="tables", recompiles={"ranks": [1, 3]})
def slot_mapping(
    rows: Any,
    starts: Any,
    positions: Any,
    tables: Any,
    page: int,
    ranks: int,
    rank: int,
    run: int,
    slots: Any,
) -> None:
    is_on = on_device([True], torch.bool, rows)
    from_vllm(f"{_WORKER}.block_table", "_compute_slot_mappings_kernel")[1, len(rows) + 1](
        *(len(slots), rows, starts, positions, _address(tables)),
        on_device([tables.stride(0)], torch.int64, rows),
        on_device([page], torch.int32, rows),
        *(is_on, is_on, slots, len(slots), rank),
        CP_SIZE=ranks,
        CP_INTERLEAVE=run,
        PAD_ID=-1,
        TRITON_BLOCK_SIZE=_BLOCK,
    )
