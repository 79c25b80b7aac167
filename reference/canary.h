// The slots, sources and violation ring of one call of `write` or `verify`, and what those two do
// for each entry.
#pragma once

#include <cstdint>
#include <span>

#include "core/ops/canary.h"
#include "reference/outcome.h"
#include "reference/violations.h"

namespace kvassay::reference {

struct Slot {
  int64_t token;
  int64_t position;
  int64_t prev_hash;
  int64_t real_kv_hash;
};

// The hash of a slot's bytes in every source. The slot must lie inside each hashed source.
int64_t real_kv_hash(const CanaryContext& context, int64_t slot);

class CanaryCall {
 public:
  // Also increments the call counter.
  explicit CanaryCall(const CanaryContext& context);

  bool in_buffer(int64_t slot) const;
  bool in_buffer_and_sources(int64_t slot) const;
  Slot load(int64_t slot) const;
  void store(int64_t slot, const Slot& value);
  int64_t hash_after(int64_t slot) const;

  void check_violation_count();
  void count_slots(int64_t slots);

  struct Report {
    int64_t slot;
    int64_t position;
    int64_t stored_token;
    int64_t expected_token;
    int64_t stored_hash;
    int64_t aux;
    int64_t reasons;
  };
  void report(const Report& report);
  void report_bad_index(int64_t index, int64_t position);
  void report_bad_plan();

  struct Entry {
    int64_t slot;
    int64_t previous;
    int64_t position;
    int64_t token;  // -1 is not checked.
  };
  void verify(const Entry& entry);

  struct Token {
    int64_t slot;
    int64_t id;
    int64_t position;
    int64_t expected_id;
    int64_t expected_position;
  };
  void write(int64_t seed, std::span<const Token> tokens, bool checks_positions);

  const std::vector<Violation>& violations() const { return violations_.rows; }
  Outcome outcome() const { return {.bad_data = bad_data_, .details = violations_}; }

 private:
  const CanaryContext& context_;
  bool bad_data_ = false;
  Violations violations_;
};

}  // namespace kvassay::reference
