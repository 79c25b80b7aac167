// A call starts as a step of a healthy engine, whose prefixes are stamped. Some are then damaged.
#include <algorithm>

#include "core/arithmetic.h"
#include "harness/generation/tensors.h"
#include "ops/canary/canary_context.h"
#include "ops/canary/guard_step.h"
#include "reference/canary.h"
#include "reference/hash.h"

namespace kvassay::ops {
namespace {

std::vector<const char*> buffers_of(const Case& call) {
  return {kGuardBuffers.begin(), kGuardBuffers.begin() + (call.has("v_head") ? 4 : 2)};
}

class Generator {
 public:
  Generator(Case& call, Draw& draw) : call_(call), draw_(draw) {
    draw_requests();
    draw_slots();
    draw_tokens();
    draw_report();
    draw_buffers();
  }

 private:
  int64_t count() const { return std::ssize(rows_); }
  int64_t cell(int64_t request, int64_t position) const {
    return rows_[request] * table_.shape[1] + position;
  }
  int64_t slot_at(int64_t request, int64_t position) const {
    const int64_t slot = table_.get(cell(request, position));
    return mapping_.empty() ? slot : mapping_[slot];
  }
  int64_t token_at(int64_t slot, int64_t position) const {
    return reference::fold(salt_ + slot, position) >> token_shift_;
  }

  void draw_requests() {
    const int64_t requests = draw_.size("requests", draw_.extent({2, 6, 70, 600, 5000}));
    prefixes_ = draw_.lengths(requests, draw_.at_scale({4, 100, 500, 2000, 200'000}));
    extends_ = draw_.one_in(3)
                   ? Integers(requests, 1)
                   : draw_.lengths(requests, draw_.at_scale({3, 70, 300, 1200, 50'000}));
    draw_.fit_sum("tokens", extends_);
    rows_ = draw_.permutation(requests + draw_.pick({0, 0, 2}));
    const int64_t table_rows = std::ssize(rows_) + 1;
    rows_.resize(requests);
    const int64_t padding_odds = draw_.one_in(3) ? draw_odds(draw_) : 0;
    Draw bulk = draw_.fork();
    Integers claimed_prefixes = prefixes_;
    Integers claimed_extends = extends_;
    for (int64_t i = 0; i < requests; ++i) {
      rows_[i] = bulk.one_in(padding_odds) ? 0 : rows_[i] + 1;
      if (rows_[i] != 0) continue;
      prefixes_[i] = extends_[i] = 0;
      if (bulk.one_in(4))
        claimed_prefixes[i] = claimed_extends[i] = bulk.pick({-1, kInt64Min, kInt64Max});
    }
    call_.set("req_pool_indices", int64s(rows_));
    call_.set("prefix_lens", int64s(claimed_prefixes));
    call_.set("extend_seq_lens", int64s(claimed_extends));
    table_ =
        TensorData::filled(DType::kInt32, {table_rows, largest(prefixes_) + draw_.pick({0, 0, 3})});
  }

  // A request may share the start of the previous request's prefix, as with a prefix cache.
  void draw_slots() {
    const int64_t tokens = running_sum(extends_).back() + draw_.pick({0, 0, 0, 2});
    slot_count_ = 1 + running_sum(prefixes_).back() + tokens;
    Integers unused = draw_.permutation(slot_count_ - 1);
    const auto take = [&] {
      const int64_t slot = unused.back() + 1;
      unused.pop_back();
      return slot;
    };
    const int64_t sharing_odds = draw_odds(draw_);
    const int64_t skip_odds = draw_odds(draw_);
    Draw bulk = draw_.fork();
    for (int64_t i = 0; i < count(); ++i) {
      const int64_t shared = i > 0 && bulk.one_in(sharing_odds) ? bulk.extent(prefixes_[i - 1]) : 0;
      for (int64_t p = 0; p < prefixes_[i]; ++p)
        table_.set(cell(i, p), p < shared ? table_.get(cell(i - 1, p)) : take());
    }
    Integers slots(tokens);
    for (int64_t& slot : slots)
      slot = bulk.one_in(skip_odds) ? bulk.pick({-1, -2, kInt64Min}) : take();
    call_.set("out_cache_loc", int64s(slots));
    call_.set("req_to_token", table_);
    call_.set("swa_window_size", draw_.pick({0, 0, -1}));
    if (draw_.one_in(3)) draw_window();
  }

  void draw_window() {
    call_.set("swa_window_size",
              draw_.pick({1 + draw_.extent(table_.shape[1]), 1, 0, int64_t{1} << 32}));
    mapping_ = draw_.permutation(slot_count_ - 1);
    for (int64_t& slot : mapping_) ++slot;
    mapping_.insert(mapping_.begin(), 0);
    const int64_t eviction_odds = draw_odds(draw_);
    Draw bulk = draw_.fork();
    for (int64_t i = 0; i < table_.count(); ++i) {
      if (bulk.one_in(eviction_odds)) mapping_[table_.get(i)] = 0;
    }
    if (draw_.one_in(4)) rename_to_zero(draw_.below(slot_count_));
    call_.set(kMapping, int64s(mapping_));
  }

  // Renames `slot` to 0 in the full pool. That is not padding, since only a slot that the mapping
  // turns into 0 is.
  void rename_to_zero(int64_t slot) {
    mapping_[0] = mapping_[slot];
    for (TensorData* slots : {&table_, &call_.tensor("out_cache_loc")}) {
      for (int64_t i = 0; i < slots->count(); ++i) {
        if (slots->get(i) == slot) slots->set(i, 0);
      }
    }
    call_.set("req_to_token", table_);
  }

  void draw_tokens() {
    salt_ = draw_.below(1000);
    token_shift_ = draw_.pick({48, 48, 32, 0});
    const TensorData& slots = call_.tensor("out_cache_loc");
    const int64_t jump_odds = draw_odds(draw_);
    Draw bulk = draw_.fork();
    Integers positions;
    for (int64_t i = 0; i < count(); ++i) {
      for (int64_t last = prefixes_[i] - 1, left = extends_[i]; left > 0; --left) {
        if (slots.get(std::ssize(positions)) >= 0)
          last += bulk.one_in(jump_odds) ? bulk.pick({0, 2, -1, (int64_t{1} << 32) + 1}) : 1;
        positions.push_back(last);
      }
    }
    positions.resize(slots.length(), -7);
    call_.set("positions", int64s(positions));
    call_.set("input_ids", random_tokens(DType::kInt64, {slots.length()}, draw_));
    call_.set("enable_chain_position_assert", !draw_.one_in(4));
    if (draw_.one_in(3)) {
      call_.set("expected_input_tokens", with_flipped_bits(call_.tensor("input_ids"), draw_));
      call_.set("expected_input_positions", with_flipped_bits(call_.tensor("positions"), draw_));
    }
    if (draw_.one_in(2)) draw_token_table();
  }

  void draw_token_table() {
    const int64_t offset = draw_.pick({0, 0, 1, 1, -1, kInt64Max});
    const int64_t columns = std::max<int64_t>(table_.shape[1] + draw_.pick({0, 1, -1}), 0);
    TensorData known =
        TensorData::filled(DType::kInt32, {table_.length() - draw_.pick({0, 0, 1}), columns}, -1);
    const int64_t wrong_odds = draw_odds(draw_);
    Draw bulk = draw_.fork();
    for (int64_t i = 0; i < count(); ++i) {
      for (int64_t p = 0; p < prefixes_[i] && rows_[i] < known.length(); ++p) {
        const int64_t column = saturating_add(p, offset);
        if (column < 0 || column >= columns) continue;
        const int64_t token =
            bulk.one_in(wrong_odds) ? bulk.pick({-1, -2, 0}) : token_at(slot_at(i, p), p);
        known.set(rows_[i] * columns + column, static_cast<int32_t>(token));
      }
    }
    call_.set(kTokenTable, known);
    call_.set("kv_token_id_vs_position_offset", offset);
  }

  void draw_report() {
    const int64_t rows =
        draw_.pick({draw_.extent(8), draw_.extent(std::min<int64_t>(4 * slot_count_, 2048))});
    call_.set("violation_ring", unwritten(DType::kInt64, {rows, kGuardViolationFields}));
    call_.set(
        "violation_count",
        TensorData::single(DType::kInt64, draw_.pick({0, 0, 0, 0, draw_.extent(rows), rows + 1,
                                                      kInt32Max, 0xFFFF'FFFF, kInt64Max})));
    Draw bulk = draw_.fork();
    for (const char* name : {"slot_run_counter", "kernel_run_counter"}) {
      Integers counters(kKernelKinds);
      for (int64_t& counter : counters) counter = bulk.pick({0, 1, 41, 0xFFFF'FFFF, -1, kInt64Max});
      call_.set(name, int64s(counters));
    }
  }

  void draw_buffers() {
    generate_sources(call_, slot_count_, draw_);
    const std::vector<RealKvSource> sources = view_sources(call_);
    const bool has_v = draw_.one_in(3);
    call_.set("v_sources", has_v ? draw_.between(0, std::ssize(sources)) : 0);
    const auto first_of_v = sources.end() - call_.integer("v_sources");
    const auto mode = static_cast<RealKvHashMode>(call_.integer("real_kv_hash_mode"));
    stamp("k_head", {});
    stamp("k_tail", {.real_kv_sources = {sources.begin(), first_of_v}, .real_kv_hash_mode = mode});
    if (!has_v) return;
    stamp("v_head", {});
    stamp("v_tail", {.real_kv_sources = {first_of_v, sources.end()}, .real_kv_hash_mode = mode});
  }

  // Seeds are damaged more often than other slots, since the tail then cannot use the head's chain.
  void stamp(const char* name, const CanaryContext& hashed) {
    call_.set(name, random_bytes(DType::kUint8, {slot_count_, kCanarySlotBytes}, draw_));
    const Tensor buffer = call_.tensor(name).view_of_values();
    const int64_t damage_odds = draw_.one_in(3) ? draw_odds(draw_) : 0;
    const int64_t seed_odds = draw_.one_in(3) ? draw_odds(draw_) : 0;
    Draw bulk = draw_.fork();
    for (int64_t i = 0; i < count(); ++i) {
      int64_t hash = reference::kChainHead;
      for (int64_t p = 0; p < prefixes_[i]; ++p) {
        const int64_t slot = slot_at(i, p);
        const std::array words{token_at(slot, p), p, hash, reference::real_kv_hash(hashed, slot)};
        std::ranges::copy(words, &slot_word(buffer, slot, 0));
        hash = reference::advance(hash, words[kToken], p);
        if (bulk.one_in(damage_odds) || (p + 1 == prefixes_[i] && bulk.one_in(seed_odds)))
          slot_word(buffer, slot, bulk.below(kSlotWords)) ^=
              static_cast<int64_t>(uint64_t{1} << bulk.below(64));
      }
    }
  }

  Case& call_;
  Draw& draw_;
  Integers rows_;  // These three are by request, as the op should read them.
  Integers prefixes_;
  Integers extends_;
  TensorData table_;
  Integers mapping_;
  int64_t slot_count_ = 0;
  int64_t salt_ = 0;
  int64_t token_shift_ = 0;
};

}  // namespace

void GuardStepOp::generate(Case& call, Draw& draw) { const Generator generator(call, draw); }

// Only a slot that is named twice counts as bad data. The op must report every other wrong index as
// a violation.
void GuardStepOp::corrupt_indices(Case& call, Draw& draw) {
  const int64_t slots = call.tensor("k_head").length();
  const auto corrupt_all = [&](const char* name, int64_t bound) {
    if (call.has(name)) corrupt_values(call.tensor(name), call.tensor(name).count(), bound, draw);
  };
  TensorData& table = call.tensor("req_to_token");
  TensorData& new_slots = call.tensor("out_cache_loc");
  switch (draw.below(9)) {
    case 0:
      return corrupt_all("req_pool_indices", table.length());
    case 1:
      return corrupt_all("prefix_lens", table.shape[1] + 1);
    case 2:
      return corrupt_all("extend_seq_lens", new_slots.length() + 1);
    case 3:
      return corrupt_all("out_cache_loc", slots);
    case 4:
      return corrupt_all(call.has(kMapping) ? kMapping : "req_to_token", slots);
    case 5:
      if (call.has(kMapping)) return drop_rows(call.tensor(kMapping), draw);
      return drop_rows(table, draw);
    case 6:
      if (table.count() > 0) table.set(draw.below(table.count()), 0);
      return corrupt_all("req_to_token", slots);
    default:
      for (int64_t left = std::min<int64_t>(new_slots.length(), 3); left > 0; --left)
        new_slots.set(draw.below(new_slots.length()), draw.below(slots));
  }
}

// Far slots need the mapping, since only its entries have 64 bits. A call without one gets far rows
// instead.
void GuardStepOp::add_far_offsets(Case& call, int64_t address_space, Draw& draw) {
  if (call.has(kMapping)) {
    const int64_t shift = move_slots_far(call, buffers_of(call), address_space, draw);
    return shift_indices(call.tensor(kMapping), 0, shift);
  }
  const int64_t columns = call.tensor("req_to_token").shape[1];
  const int64_t shift = draw_shift(columns, 8 * (columns + 1), address_space, draw);
  shift_indices(call.tensor("req_pool_indices"), 1, shift);
  for (const char* name : {"req_to_token", kTokenTable}) {
    if (call.has(name) && shift > 0) shift_rows(call.tensor(name), shift);
  }
}

}  // namespace kvassay::ops
