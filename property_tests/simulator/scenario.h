// What is simulated: an engine's shape, its guard's checks, and a fault. docs/simulator.md says how
// each is modelled.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/ops/canary.h"
#include "harness/generation/draw.h"

namespace kvassay::simulation {

using harness::Draw;
using harness::Integers;

enum class Fault : uint8_t {
  kNone,
  kReqToToken,
  kRealKvUsed,
  kRealKvUnusedCache,
  kRealKvPostForward,
  kNextTokenSwap,
  kDraftPosition,
  kChunkToken,
  kUseAfterFree,
  kDoubleAlloc,
};

inline constexpr std::array<std::string_view, 10> kFaultNames{"none",
                                                              "req_to_token",
                                                              "real_kv_used",
                                                              "real_kv_unused_cache",
                                                              "real_kv_post_forward",
                                                              "next_token_swap",
                                                              "draft_position",
                                                              "chunk_token",
                                                              "use_after_free",
                                                              "double_alloc"};

inline std::string_view name_of(Fault fault) { return kFaultNames.at(static_cast<size_t>(fault)); }
inline bool flips_kv(Fault fault) {
  return fault >= Fault::kRealKvUsed && fault <= Fault::kRealKvPostForward;
}

// Where a fault flips a byte of a slot. What is negative is drawn.
struct Site {
  static constexpr int64_t kMostLayers = 128;
  static constexpr int64_t kMostBytes = 4096;

  int64_t group = -1;  // 1 is the sliding-window one.
  int64_t half = -1;   // 1 is V.
  int64_t layer = -1;
  int64_t byte = -1;
};

struct Scenario {
  // Beyond the defaults, only the checks that the fault needs are on. Without a fault, most are.
  static Scenario draw(Fault fault, Site site, int64_t steps, Draw& draw);

  int64_t pages_per_request() const { return (context + page_size - 1) / page_size; }
  // Page 0 is padding, and one request's worth more leaves a cache that nothing has to evict.
  int64_t pages() const { return 1 + (max_requests + 1) * pages_per_request(); }
  int64_t slots() const { return pages() * page_size; }
  int64_t max_tokens() const { return chunk + max_requests * (draft_tokens + 1); }
  std::string describe() const;

  Fault fault;
  Site site;
  int64_t steps;
  int64_t onset;  // The fault strikes at its first chance from this step on.

  int64_t page_size;
  int64_t context;
  int64_t max_requests;
  int64_t chunk;         // The most prompt tokens in a step.
  int64_t window;        // 0 without sliding-window layers.
  int64_t draft_tokens;  // 0 without speculation.
  int64_t layers;
  int64_t slot_bytes;  // Of one layer's K, or its V.
  bool mixes_batches;  // Decodes join a prefill step.
  bool uses_graphs;    // For passes of one token a request.

  RealKvHashMode hash_mode = RealKvHashMode::kNone;
  Integers hashed_layers = {};
  bool hashes_v = false;
  bool checks_tokens = false;
  bool checks_inputs = false;
  bool checks_positions = false;
  bool same_step_verdict = false;
  int64_t sweep_interval = 0;
  int64_t sweep_slice = 1;
};

}  // namespace kvassay::simulation
