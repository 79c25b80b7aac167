// Generates the buffer, ring, counters and KV sources that `write` and `verify` share.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "core/ops/canary.h"
#include "harness/cases/case.h"
#include "harness/generation/draw.h"
#include "harness/specs/dimension.h"
#include "harness/specs/work.h"
#include "ops/common/namespace.h"

namespace kvassay::ops {

inline constexpr const char* kSources = "real_kv_sources";
inline constexpr const char* kMapping = "full_to_swa_index_mapping";
inline constexpr const char* kTokenTable = "req_to_verify_expected_tokens";

// The words of a canary slot.
enum SlotWord : uint8_t { kToken, kPosition, kPrevHash, kRealKvHash, kSlotWords };

inline std::string source_key(int64_t source, std::string_view member) {
  return item_key(kSources, source, member);
}

// The slots and the sources hold random bytes.
void generate_context(Case& call, int64_t slots, Draw& draw);
void generate_sources(Case& call, int64_t slots, Draw& draw);  // Also sets the hash mode.

// Returns the buffer, sources and mode of a call, as views of its values. The call must have no
// sparse tensors.
CanaryContext view_context(Case& call);
std::vector<RealKvSource> view_sources(const Case& call);
int64_t& slot_word(const Tensor& buffer, int64_t slot, int64_t word);

// The work for one slot: its canary, and the KV bytes that are hashed.
Work slot_work(const Case& call);

// Cuts the buffer or a source short, or makes the violation count negative.
void corrupt_context(Case& call, Draw& draw);
// Puts sparse rows before the slots of the buffers and the sources. Returns how many, or 0.
int64_t move_slots_far(Case& call, std::span<const char* const> buffers, int64_t address_space,
                       Draw& draw);
// Moves the slots from `least_slot` up to far offsets, in the buffer, the sources and
// `index_tensors`.
void move_context_far(Case& call, std::initializer_list<const char*> index_tensors,
                      int64_t least_slot, int64_t address_space, Draw& draw);

// The op's own dimensions, and then those of the slots, the ring and the sources.
std::vector<Dimension> with_context_dimensions(const Case& call, std::vector<Dimension> dimensions,
                                               const std::vector<std::string>& index_tensors);
// Returns `dimensions`, followed by `slots`, `others` and the sources' own dimensions. Sources that
// have one row for each slot are added to `slots`.
std::vector<Dimension> with_source_dimensions(const Case& call, std::vector<Dimension> dimensions,
                                              Dimension slots, std::vector<Dimension> others);
// Returns calls that each lack one of the sources, or have one as plain bytes in pages of one slot.
std::vector<Case> with_simpler_sources(const Case& call);

}  // namespace kvassay::ops
