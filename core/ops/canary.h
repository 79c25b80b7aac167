// What `write` and `verify` share: the canary buffer, the violation ring and the KV sources.
#pragma once

#include <cstdint>
#include <vector>

#include <array>
#include <string_view>

#include "core/fields.h"
#include "core/tensor.h"

namespace kvassay {

inline constexpr int64_t kCanarySlotBytes = 32;  // token, position, prev_hash, real_kv_hash
inline constexpr int64_t kViolationFields = 8;
inline constexpr int64_t kMaxRealKvSources = 4;
inline constexpr int64_t kKernelKinds = 12;

// The bits of a violation's last column.
inline constexpr int64_t kReasonChainHash = 1;
inline constexpr int64_t kReasonPosition = 2;
inline constexpr int64_t kReasonRealKvHash = 4;
inline constexpr int64_t kReasonWriteToken = 8;
inline constexpr int64_t kReasonWritePosition = 16;
inline constexpr int64_t kReasonVerifyToken = 32;
inline constexpr int64_t kReasonBadIndex = 64;

// This is an int64, so that an out-of-range integer that a caller casts to it cannot wrap into
// range.
enum class RealKvHashMode : int64_t { kNone, kPartial, kAll };

inline constexpr std::array<std::string_view, 3> kRealKvHashModeNames{"none", "partial", "all"};
constexpr Choices choices_of(RealKvHashMode /*value*/) {
  return {.names = kRealKvHashModeNames, .takes_any_index = true};
}

// Slot s starts in row s / page_size, at byte (s % page_size) * num_bytes_per_token.
struct RealKvSource {
  Tensor tensor;  // any dtype [rows, width], read as bytes
  int64_t page_size = 1;
  int64_t num_bytes_per_token = 0;
  int64_t read_bytes = 0;  // The bytes that mode kAll hashes. kPartial hashes 16.
};

struct CanaryContext {
  Tensor canary_buf;             // uint8 [slots, stride]
  int64_t kernel_kind = 0;       // Copied into each violation.
  Tensor violation_ring;         // int64 [capacity, 8]
  Tensor violation_write_index;  // int32 [1]
  Tensor slot_run_counter;       // int64 [1]
  Tensor kernel_run_counter;     // int64 [1]
  std::vector<RealKvSource> real_kv_sources = {};
  RealKvHashMode real_kv_hash_mode = RealKvHashMode::kNone;
};

void fields(RealKvSource& source, auto& field) {
  field("tensor", source.tensor, {.is_read_as_bytes = true, .is_pool = true, .alignment = 16});
  field("page_size", source.page_size);
  field("num_bytes_per_token", source.num_bytes_per_token);
  field("read_bytes", source.read_bytes);
}

inline constexpr std::string_view kViolationWords =
    "kernel_kind,slot,position,stored_token,expected_token,stored_hash,aux,reasons";

void fields(CanaryContext& context, auto& field, bool writes_buffer) {
  field("canary_buf", context.canary_buf,
        {.is_output = writes_buffer,
         .is_pool = true,
         .alignment = 8,
         .axes = "slot,word",
         .words = "token,position,prev_hash,real_kv_hash"});
  field("kernel_kind", context.kernel_kind);
  field("violation_ring", context.violation_ring,
        {.is_output = true, .rows_are_unordered = true, .axes = "row", .words = kViolationWords});
  field("violation_write_index", context.violation_write_index, kOutput);
  field("slot_run_counter", context.slot_run_counter, kOutput);
  field("kernel_run_counter", context.kernel_run_counter, kOutput);
  field("real_kv_sources", context.real_kv_sources);
  field("real_kv_hash_mode", context.real_kv_hash_mode, kDefaulted);
}

}  // namespace kvassay
