// Every kernel variant. A line here is all it takes to have one listed, forced and fuzzed.
#pragma once

#include <array>
#include <string_view>

namespace kvassay {

struct Variant {
  std::string_view op;
  std::string_view name;
  std::string_view summary;
  bool needs_hopper = false;  // So the emulator does not have it.
};

inline constexpr auto kVariants = std::to_array<Variant>({
    {"scatter_req_token_ids", "paired", "16-byte loads; needs flat_in contiguous and aligned"},
    {"scatter_req_token_ids", "strided", "any strides and alignment"},
    {"plan_offsets", "chunked", "one block scans up to 1024 requests, and else each 256"},
    {"plan", "fused", "one launch, each block with its own scan; up to 1024 requests"},
    {"plan", "chunked", "the offsets first, then the entries; any batch"},
    {"write", "direct", "a thread loads the KV bytes of its slot; for short rows"},
    {"write", "staged", "a warp streams 32 slots' KV bytes through shared memory"},
    {"verify", "direct", "a thread loads the KV bytes of its slot; for short rows"},
    {"verify", "staged", "a warp streams 32 slots' KV bytes through shared memory"},
    {"guard_step", "direct",
     "in the tail, a thread loads the KV bytes of its slot; for short rows"},
    {"guard_step", "staged",
     "in the tail, a warp streams 32 slots' KV bytes through shared memory"},
    {"topk_capture", "strided", "a thread for each index"},
    {"topk_commit", "packed", "16-byte stores; needs host rows contiguous and aligned"},
    {"topk_commit", "strided", "any strides and alignment"},
    {"topk_get", "device", "the GPU gathers; needs both host tensors pinned, with packed rows"},
    {"topk_get", "host", "OpenMP's threads gather; any memory"},
    {"attention_varlen", "decode", "mma.sync, for up to 16 rows a sequence; heads up to 256"},
    {"attention_varlen", "hopper",
     "wgmma on sm_90, 128 or 192 rows a tile; as mma, with heads up to 256", true},
    {"attention_varlen", "hopper_medium",
     "the same with 128 rows and heads up to 128, for calls of a few hundred tiles", true},
    {"attention_varlen", "hopper_narrow",
     "the same with 64 rows, for short sequences and small heads", true},
    {"attention_varlen", "mma", "mma.sync; 16-bit heads, aligned and in multiples of 8"},
    {"attention_varlen", "tiled", "online softmax in float32; any dtype, head size and strides"},
    {"attention_varlen", "hopper_split", "for tests: hopper, with the keys split finely", true},
    {"attention_varlen", "hopper_medium_split", "for tests: hopper_medium, likewise", true},
    {"attention_varlen", "hopper_narrow_split", "for tests: hopper_narrow, likewise", true},
    {"attention_varlen", "mma_split", "for tests: mma, likewise"},
    {"attention_paged", "decode", "mma.sync, for up to 16 rows a request; heads up to 256"},
    {"attention_paged", "hopper", "wgmma on sm_90, 128 or 192 rows a tile; heads up to 256, or MLA",
     true},
    {"attention_paged", "hopper_narrow", "the same with 64 rows", true},
    {"attention_paged", "mma", "mma.sync; 16-bit or 8-bit heads in aligned packs of 16 bytes"},
    {"attention_paged", "tiled", "online softmax in float32; any dtype, head size and strides"},
    {"attention_paged", "hopper_split", "for tests: hopper, with the keys split finely", true},
    {"attention_paged", "hopper_narrow_split", "for tests: hopper_narrow, likewise", true},
    {"attention_paged", "mma_split", "for tests: mma, likewise"},
    {"attention_merge", "packed", "16-byte loads; 16-bit heads, aligned and in multiples of 8"},
    {"attention_merge", "strided", "four elements a thread; any strides"},
    {"kv_store", "packed", "16-byte loads; rows contiguous, aligned and in whole packs"},
    {"kv_store", "strided", "a thread for each element; any strides"},
    {"rope_store", "packed", "16-byte loads; 16-bit heads, with a multiple of 16 elements rotated"},
    {"rope_store", "streamed",
     "as packed, for calls with a table that are larger than the L2 cache"},
    {"rope_store", "strided", "a thread for each pair; any dtype and strides"},
    {"kv_offload", "packed", "16-byte copies; rows contiguous, aligned and in whole packs"},
    {"kv_offload", "strided", "a thread for each element; any strides"},
    {"verify_layout", "block", "one block scans the batch"},
    {"moe_gate", "teams",
     "eight lanes for each token, for many tokens; up to 8 groups of 32, aligned in fours"},
    {"moe_gate", "shortlist",
     "ranks only the experts over a threshold; aligned groups in fours, up to 32 experts a lane"},
    {"moe_gate", "rounds", "a round for each choice; any number of experts and any strides"},
    {"norm_scale_shift", "wide",
     "a thread for 24 elements of a row of up to 12288; for calls that fit the L2 cache"},
    {"norm_scale_shift", "packed", "a thread for 32 elements of a row of up to 20480"},
    {"norm_scale_shift", "strided", "reads each row up to three times; any width and strides"},
    {"canary_info", "strided", "a thread for each token"},
});

}  // namespace kvassay
