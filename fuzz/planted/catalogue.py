"""Every planted fault, by the kernel that holds it.

The faults were written for this suite, after the kinds that public reports describe. For example:

- Capacities: llama.cpp passed the grid's limit of 65,535 and the block's of 1,024
  (https://github.com/ggml-org/llama.cpp/pull/19999,
  https://github.com/ggml-org/llama.cpp/pull/16744).
- Far offsets: vLLM's offsets into a KV cache wrapped at 2^31 elements
  (https://github.com/vllm-project/vllm/issues/1486,
  https://github.com/vllm-project/vllm/pull/47671).
- Strides: vLLM's RMSNorm was wrong on slices of a fused projection
  (https://github.com/vllm-project/vllm/pull/17735).
- Model sizes: FlashInfer failed on a head size of 224
  (https://github.com/flashinfer-ai/flashinfer/issues/528).
- Padding: FlashAttention-3, and FlashInfer under SGLang, let NaN in unused slots reach the output
  (https://github.com/Dao-AILab/flash-attention/issues/1745,
  https://github.com/sgl-project/sglang/pull/15757).
- Precision: llama.cpp's attention overflowed a float16 accumulator
  (https://github.com/ggml-org/llama.cpp/pull/19098).
- Races: llama.cpp's reductions reused shared memory without a barrier
  (https://github.com/ggml-org/llama.cpp/pull/26385).

To add a fault, put it behind `planted("NAME")` in a file of kernels/, and list it here.
"""

from dataclasses import dataclass
from enum import Enum
from pathlib import Path

KERNELS = Path(__file__).resolve().parent / "kernels"


class Kind(Enum):
    BOUNDARY = "tails and boundaries"
    MODEL_SIZE = "real models' sizes"
    CAPACITY = "capacities"
    FAR_OFFSET = "32-bit offsets"
    STRIDES = "strides"
    OFFSET_VIEW = "offset views"
    STREAM = "streams and graphs"
    STATE = "stale state"
    PRECISION = "precision"
    NOT_WRITTEN = "outputs not written"
    PADDING = "NaN from padding"
    RACE = "races"


@dataclass(frozen=True)
class Twin:
    """A kernel with all of its faults switched off."""

    file: str
    op: str

    @property
    def name(self) -> str:
        return f"{self.file}:{self.op}"


@dataclass(frozen=True)
class Fault:
    name: str
    twin: Twin
    kind: Kind
    description: str


def _in(file: str, op: str, **faults: tuple[Kind, str]) -> list[Fault]:
    return [Fault(name, Twin(file, op), *entry) for name, entry in faults.items()]


FAULTS = [
    *_in(
        "varlen.py",
        "attention_varlen",
        varlen_causal_from_top_left=(
            Kind.BOUNDARY,
            "The causal mask starts at the first key, which is wrong unless there are as many "
            "queries as keys.",
        ),
        varlen_full_last_tile=(
            Kind.BOUNDARY,
            "The last tile's size is the length modulo 128, so a full one is dropped.",
        ),
        varlen_group_of_7=(
            Kind.MODEL_SIZE,
            "A group of 5 to 7 heads is padded to 8, and the padded size picks the K/V head.",
        ),
        varlen_head_size_72=(
            Kind.MODEL_SIZE,
            "Heads over 64 are multiplied in steps of 16, and the remainder is dropped.",
        ),
        varlen_scale_of_padded_head=(
            Kind.MODEL_SIZE,
            "A head such as 192 is padded to 256, and the default scale is that of the padded "
            "size.",
        ),
        varlen_stale_key_tile=(
            Kind.MODEL_SIZE,
            "Each tile of 128 queries after the first starts with the last 128 keys in place of "
            "the first.",
        ),
        varlen_16384_keys=(Kind.CAPACITY, "The keys past 16,384 are ignored."),
        varlen_1024_sequences=(
            Kind.CAPACITY,
            "One block of 1,024 threads schedules the sequences, so later ones never run.",
        ),
        varlen_v_has_stride_of_k=(
            Kind.STRIDES,
            "If v has the shape of k, it is read with the token stride of k.",
        ),
        varlen_sums_in_16_bits=(
            Kind.PRECISION,
            "The output's accumulator is rounded to the inputs' dtype after every 16 keys.",
        ),
        varlen_no_maximum=(
            Kind.PRECISION,
            "The scores are exponentiated in float32 without subtracting their maximum.",
        ),
        varlen_no_keys_not_written=(
            Kind.NOT_WRITTEN,
            "A sequence with queries and no keys returns before it writes the empty state.",
        ),
        varlen_masked_row_is_nan=(
            Kind.PADDING,
            "A query whose keys are all masked subtracts -inf from -inf.",
        ),
    ),
    *_in(
        "paged.py",
        "attention_paged",
        paged_window_one_short=(Kind.BOUNDARY, "The sliding window leaves out its oldest key."),
        paged_8192_pages=(
            Kind.CAPACITY,
            "A request's pages are staged in 8,192 entries, and later ones wrap round.",
        ),
        paged_page_offset_int32=(
            Kind.FAR_OFFSET,
            "A page's offset in the cache wraps at 2^31 elements.",
        ),
        paged_table_stride_ignored=(
            Kind.STRIDES,
            "The page table is read as if it were contiguous.",
        ),
        paged_stale_plan=(
            Kind.STATE,
            "The last call's lengths are used again if the shapes have not changed.",
        ),
        paged_padding_times_zero=(
            Kind.PADDING,
            "The unused slots of the last page get a weight of 0, which keeps a NaN in their "
            "values.",
        ),
    ),
    *_in(
        "merge.py",
        "attention_merge",
        merge_128_heads=(
            Kind.MODEL_SIZE,
            "A token gets 1,024 threads of 8 values each, so heads past 8,192 values are left out.",
        ),
        merge_token_offset_uint32=(
            Kind.FAR_OFFSET,
            "A token's offset in out_b wraps at 2^32 elements.",
        ),
        merge_lse_strides_ignored=(
            Kind.STRIDES,
            "Both input lses are read as if they were contiguous.",
        ),
        merge_no_maximum=(
            Kind.PRECISION,
            "The lses are exponentiated in float32 without subtracting the larger.",
        ),
        merge_empty_side_times_zero=(
            Kind.PADDING,
            "An empty side gets a weight of 0, which keeps a NaN in its out.",
        ),
    ),
    *_in(
        "topk.py",
        "topk_capture",
        capture_token_offset_int32=(
            Kind.FAR_OFFSET,
            "A token's offset in the device buffer wraps at 2^31 elements.",
        ),
        capture_strides_ignored=(Kind.STRIDES, "The indices are read as if they were contiguous."),
        capture_address_rounded_down=(
            Kind.OFFSET_VIEW,
            "The indices' address is rounded down to 16 bytes.",
        ),
    ),
    *_in(
        "topk.py",
        "topk_commit",
        commit_slot_0_skipped=(Kind.BOUNDARY, "Slot 0 is taken for padding."),
        commit_64_layers=(
            Kind.MODEL_SIZE,
            "Only 64 layers are copied, where the deepest models have 80 or more.",
        ),
    ),
    *_in(
        "topk.py",
        "topk_get",
        get_start_rounded_down=(
            Kind.BOUNDARY,
            "The first position is rounded down to a page of 16.",
        ),
        get_slot_offset_uint32=(
            Kind.FAR_OFFSET,
            "A slot's offset in the host buffer wraps at 2^32 elements.",
        ),
        get_stale_slots=(
            Kind.STATE,
            "A request's slots are cached by its row and range, and outlive a change of the table.",
        ),
    ),
    *_in(
        "scatter.py",
        "scatter_req_token_ids",
        scatter_one_past_the_row=(
            Kind.BOUNDARY,
            "A request that is longer than its row is cut one column too late.",
        ),
        scatter_empty_request_shifts_rows=(
            Kind.BOUNDARY,
            "Empty requests are left out of the tokens but not of the rows.",
        ),
        scatter_2_to_the_20_tokens=(
            Kind.CAPACITY,
            "The grid is capped and has no loop, so tokens past 2^20 are not copied.",
        ),
    ),
    *_in(
        "scatter.cu",
        "scatter_req_token_ids",
        cuda_scatter_unaligned_vectors=(
            Kind.OFFSET_VIEW,
            "Vector loads are chosen by a token's index, and not by its address.",
        ),
        cuda_scatter_default_stream=(Kind.STREAM, "The kernel is launched on the default stream."),
        cuda_scatter_waits_for_stream=(
            Kind.STREAM,
            "The launcher waits for the stream, which ruins a graph's capture.",
        ),
        cuda_scatter_missing_barrier=(
            Kind.RACE,
            "Threads read the row from shared memory without waiting for the one that writes it.",
        ),
    ),
    *_in(
        "commit.cu",
        "topk_commit",
        cuda_commit_65535_blocks=(
            Kind.CAPACITY,
            "The tokens lie on the grid's y axis, and the launch's failure past 65,535 is ignored.",
        ),
        cuda_commit_1024_threads=(
            Kind.CAPACITY,
            "A block has a thread for each of a token's cells, and the launch's failure past "
            "1,024 is ignored.",
        ),
    ),
    *_in(
        "norm.py",
        "rms_norm",
        norm_vector_tail=(
            Kind.BOUNDARY,
            "The values after the last whole vector of 8 are left out of the sum.",
        ),
        norm_hidden_7168=(
            Kind.MODEL_SIZE,
            "Rows over 4,096 are summed in whole chunks of 2,048, which misses the end of 5,120 "
            "or 7,168.",
        ),
        norm_row_stride_assumed=(
            Kind.STRIDES,
            "The input's row stride is taken to be the hidden size.",
        ),
        norm_weight_address_rounded_down=(
            Kind.OFFSET_VIEW,
            "The weight's address is rounded down to 16 bytes.",
        ),
        norm_stale_weight=(
            Kind.STATE,
            "The weight's float32 copy is cached by its address, and outlives an update in place.",
        ),
        norm_sums_in_16_bits=(Kind.PRECISION, "The squares are summed in the input's dtype."),
    ),
    *_in(
        "rope.py",
        "rope_and_store",
        rope_padding_goes_to_slot_0=(
            Kind.BOUNDARY,
            "A padding token's slot of -1 is clamped to 0, and not skipped.",
        ),
        rope_1024_pairs=(
            Kind.MODEL_SIZE,
            "A token gets one thread for each pair of q, up to 1,024, which is too few for 28 "
            "heads of 128.",
        ),
        rope_position_15_bits=(
            Kind.CAPACITY,
            "Positions are packed into 15 bits, and wrap at 32,768.",
        ),
        rope_slot_offset_int32=(
            Kind.FAR_OFFSET,
            "A slot's offset in the cache wraps at 2^31 elements.",
        ),
        rope_v_has_stride_of_k=(Kind.STRIDES, "v is read with the token stride of k."),
        rope_unrotated_part_not_stored=(
            Kind.NOT_WRITTEN,
            "With a partial rotation, the rest of each key never reaches the cache.",
        ),
    ),
    *_in(
        "decode.py",
        "paged_decode",
        decode_full_last_page=(
            Kind.BOUNDARY,
            "The last page's size is the length modulo the page size, so a full one is dropped.",
        ),
        decode_group_over_16=(
            Kind.MODEL_SIZE,
            "A K/V head serves one tile of 16 query heads, which is too few for 48 heads on 2.",
        ),
        decode_length_uint16=(
            Kind.CAPACITY,
            "A request's length is kept in 16 bits, and wraps at 65,536.",
        ),
        decode_page_offset_uint32=(
            Kind.FAR_OFFSET,
            "A page's offset in the cache wraps at 2^32 elements.",
        ),
        decode_page_stride_assumed=(
            Kind.STRIDES,
            "Pages are taken to follow each other without a gap, which fails if K and V "
            "interleave.",
        ),
        decode_empty_request_not_written=(
            Kind.NOT_WRITTEN,
            "A request without keys returns before it writes its zeros.",
        ),
    ),
    *_in(
        "quantize.py",
        "quantize_fp8",
        fp8_scale_strides_ignored=(
            Kind.STRIDES,
            "The scales are written by rows, whatever their strides.",
        ),
        fp8_last_block_not_written=(
            Kind.NOT_WRITTEN,
            "The number of blocks of 16 tokens is rounded down, though never to 0.",
        ),
        fp8_zero_group_is_nan=(
            Kind.PADDING,
            "A group of zeros, such as a padding token's, is divided by a scale of 0.",
        ),
    ),
    *_in(
        "quantize.py",
        "quantize_int8",
        int8_1024_columns=(
            Kind.CAPACITY,
            "A row's maximum is taken over one block of 1,024 threads.",
        ),
        int8_row_offset_int32=(
            Kind.FAR_OFFSET,
            "A row's offset in the input wraps at 2^31 elements.",
        ),
        int8_maxima_not_cleared=(
            Kind.STATE,
            "The rows' maxima are cleared only when the number of tokens changes.",
        ),
    ),
    *_in(
        "routing.py",
        "route_to_experts",
        routing_padding_is_zero=(
            Kind.BOUNDARY,
            "The experts are padded to a warp with logits of 0, which beat negative ones.",
        ),
        routing_ties_dropped=(
            Kind.BOUNDARY,
            "A winner is removed by its value, and takes every expert that ties with it.",
        ),
        routing_384_experts=(
            Kind.MODEL_SIZE,
            "An expert's id passes through a byte, which holds only 256 of them.",
        ),
    ),
    *_in(
        "sampling.py",
        "sample_greedily",
        sampling_tie_between_blocks=(
            Kind.BOUNDARY,
            "Of equal maxima in two blocks of 1,024 logits, the later wins.",
        ),
        sampling_id_uint16=(Kind.CAPACITY, "A token's id is kept in 16 bits, and wraps at 65,536."),
    ),
    *_in(
        "gemm.py",
        "linear",
        gemm_last_step_dropped=(
            Kind.BOUNDARY,
            "The products after the last whole step of 32 are dropped.",
        ),
        gemm_tiles_misnumbered=(
            Kind.MODEL_SIZE,
            "Some tiles of 64 by 64 are never computed if their counts on the two axes share a "
            "factor.",
        ),
        gemm_weight_strides_ignored=(Kind.STRIDES, "The weight is read as if it were contiguous."),
        gemm_workspace_not_cleared=(
            Kind.STATE,
            "Sums of over 512 terms are split into a workspace, which is cleared only when its "
            "shape changes.",
        ),
        gemm_sums_in_16_bits=(
            Kind.PRECISION,
            "The accumulator is rounded to the inputs' dtype after every 16 products.",
        ),
    ),
    *_in(
        "softmax.cu",
        "softmax",
        cuda_softmax_no_maximum=(
            Kind.PRECISION,
            "The logits are exponentiated without subtracting their maximum.",
        ),
        cuda_softmax_shared_reused_early=(
            Kind.RACE,
            "The sum overwrites shared memory that other threads have yet to read the maximum "
            "from.",
        ),
        cuda_softmax_warp_lockstep=(
            Kind.RACE,
            "The steps of a reduction that stay within one warp have no barrier.",
        ),
    ),
    *_in(
        "activation.cu",
        "silu_and_mul",
        cuda_silu_row_offset_uint32=(
            Kind.FAR_OFFSET,
            "A row's offset in the input wraps at 2^32 elements.",
        ),
        cuda_silu_checks_only_input_address=(
            Kind.OFFSET_VIEW,
            "Vector stores are chosen by the input's alignment, and not by the output's.",
        ),
        cuda_silu_stream_of_first_call=(
            Kind.STREAM,
            "Every launch goes on the stream that the first call was given.",
        ),
    ),
    *_in(
        "expert_counts.cu",
        "count_expert_tokens",
        cuda_counts_384_experts=(
            Kind.MODEL_SIZE,
            "Each of 256 threads adds up one expert, so any further experts stay at 0.",
        ),
        cuda_counts_cleared_on_default_stream=(
            Kind.STREAM,
            "The counts are cleared on the default stream, and added to on the given one.",
        ),
        cuda_counts_missing_atomic=(
            Kind.RACE,
            "Blocks of 1,024 ids add their counts to the result without an atomic.",
        ),
    ),
]
