// Every kernel variant. A line here is all it takes to have one listed, forced and fuzzed.
#pragma once

#include <array>
#include <string_view>

namespace kvassay {

struct Variant {
  std::string_view op;
  std::string_view name;
  std::string_view summary;
};

inline constexpr auto kVariants = std::to_array<Variant>({
    {"scatter_req_token_ids", "paired", "16-byte loads; needs flat_in contiguous and aligned"},
    {"scatter_req_token_ids", "strided", "any strides and alignment"},
    {"plan_offsets", "chunked", "a block scans each 1024 requests"},
    {"plan", "fused", "one launch, each block with its own scan; up to 1024 requests"},
    {"plan", "chunked", "the offsets first, then the entries; any batch"},
    {"write", "direct", "a thread loads the KV bytes of its slot; for short rows"},
    {"write", "staged", "a warp streams 32 slots' KV bytes through shared memory"},
    {"verify", "direct", "a thread loads the KV bytes of its slot; for short rows"},
    {"verify", "staged", "a warp streams 32 slots' KV bytes through shared memory"},
});

}  // namespace kvassay
