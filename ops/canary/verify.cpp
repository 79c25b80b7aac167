#include "ops/canary/verify.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "harness/generation/tensors.h"
#include "harness/judging/run_case.h"
#include "ops/canary/canary_breakers.h"
#include "ops/canary/canary_context.h"
#include "ops/canary/violations.h"
#include "reference/canary.h"
#include "reference/hash.h"

namespace kvassay::ops {
namespace {

struct Entry {
  int64_t slot;
  int64_t token;
  int64_t position;
  int64_t previous;
};

// Fills slots 1 and up with intact chains, in a shuffled order, and returns their entries.
std::vector<Entry> write_chains(const CanaryContext& context, Draw& draw) {
  const Tensor& buffer = context.canary_buf;
  const int64_t restart_odds = draw.pick({0, 40, 5, 1});
  Draw bulk = draw.fork();
  std::vector<Entry> entries;
  int64_t hash = 0;
  for (const int64_t index : draw.permutation(std::max<int64_t>(buffer.shape[0] - 1, 0))) {
    const bool starts = entries.empty() || bulk.one_in(restart_odds);
    const Entry entry{.slot = index + 1,
                      .token = slot_word(buffer, index + 1, kToken),
                      .position = starts ? 0 : entries.back().position + 1,
                      .previous = starts ? -1 : entries.back().slot};
    if (starts) hash = reference::kChainHead;
    slot_word(buffer, entry.slot, kPosition) = entry.position;
    slot_word(buffer, entry.slot, kPrevHash) = hash;
    slot_word(buffer, entry.slot, kRealKvHash) = reference::real_kv_hash(context, entry.slot);
    hash = reference::advance(hash, entry.token, entry.position);
    entries.push_back(entry);
  }
  return entries;
}

void flip_bit(int64_t& word, Draw& draw) {
  word ^= static_cast<int64_t>(uint64_t{1} << draw.below(64));
}

// Flips one bit of the slot's KV, often in the last word that is hashed or in the first that is
// not.
void corrupt_kv(const RealKvSource& source, int64_t slot, Draw& draw) {
  const int64_t words = source.num_bytes_per_token / 8;
  const int64_t hashed = source.read_bytes / 8;
  const int64_t word = draw.pick({draw.below(words), 1, 2, hashed - 1, hashed}) % words;
  const int64_t row_words = source.tensor.shape[1] * element_bytes(source.tensor.dtype) / 8;
  const int64_t first = slot / source.page_size * row_words + slot % source.page_size * words;
  flip_bit(source.tensor.as<int64_t>()[first + word], draw);
}

// Damages the entry or its slot, or turns one of its checks off.
void disturb(Entry& entry, const CanaryContext& context, Draw& draw) {
  const int64_t slots = context.canary_buf.shape[0];
  const auto& sources = context.real_kv_sources;
  switch (draw.below(sources.empty() ? 7 : 9)) {
    case 0:
    case 1:
      return flip_bit(slot_word(context.canary_buf, entry.slot, draw.below(kSlotWords)), draw);
    case 2:
      return flip_bit(draw.one_in(2) ? entry.token : entry.position, draw);
    case 3:
      entry.token = -1;
      return;
    case 4:
    case 5:
      entry.previous = draw.pick({0, 0, -1, -2, -kInt64Max - 1, entry.slot, draw.below(slots)});
      return;
    case 6:
      entry.slot = 0;
      entry.previous = draw.wild_index(slots);
      return;
    default:
      return corrupt_kv(sources[draw.below(std::ssize(sources))], entry.slot, draw);
  }
}

Case with_true_kv_hashes(Case call) {
  if (call.tensor("canary_buf").rows) return call;
  const CanaryContext context = view_context(call);
  int64_t slots = context.canary_buf.shape[0];
  for (int64_t i = 0; i < std::ssize(context.real_kv_sources); ++i) {
    const RealKvSource& source = context.real_kv_sources[i];
    if (call.tensor(source_key(i, "tensor")).rows) return call;
    slots = std::min(slots, source.tensor.shape[0] * source.page_size);
  }
  for (int64_t slot = 0; slot < slots; ++slot)
    slot_word(context.canary_buf, slot, kRealKvHash) = reference::real_kv_hash(context, slot);
  return call;
}

void set_entries(Case& call, const std::vector<Entry>& entries) {
  const auto set_column = [&](const char* name, int64_t Entry::* member) {
    Integers column(entries.size());
    std::ranges::transform(entries, column.begin(), member);
    call.set(name, int64s(column));
  };
  set_column("verify_slot_indices", &Entry::slot);
  set_column("verify_expected_tokens", &Entry::token);
  set_column("verify_expected_positions", &Entry::position);
  set_column("verify_prev_slot_indices", &Entry::previous);
}

}  // namespace

void VerifyOp::generate(Case& call, Draw& draw) {
  const int64_t wanted = draw.extent({3, 70, 300, 1500, 300'000});
  const int64_t wanted_spare = draw.pick({0, 0, 1, draw.extent({2, 40, 300, 1000, 100'000})});
  const int64_t capacity = draw.size("verify_capacity", wanted + wanted_spare);
  const int64_t count = std::min(wanted, capacity);
  const int64_t spare = capacity - count;
  // With fewer slots than entries, some slots are checked twice, and there is room for longer KV
  // rows.
  const int64_t slots = 2 + draw.pick({count, count, draw.extent(count)});
  generate_context(call, slots, draw);
  const CanaryContext context = view_context(call);
  const std::vector<Entry> intact = write_chains(context, draw);

  const bool in_order = !draw.one_in(4);
  const int64_t odds = draw.pick({0, 0, 200, 30, 8, 3, 1});

  Draw bulk = draw.fork();
  std::vector<Entry> entries;
  for (int64_t i = 0; i < count; ++i) {
    entries.push_back(intact[in_order ? i % (slots - 1) : bulk.below(slots - 1)]);
    if (bulk.one_in(odds)) disturb(entries.back(), context, bulk);
  }
  entries.resize(capacity, {slots, 0, 0, slots});  // Bad data, if a kernel reads it.
  set_entries(call, entries);

  const int64_t claimed = spare == 0 ? draw.pick({count, count, count + 1, kInt32Max}) : count;
  const int64_t enable = draw.one_in(6) ? draw.pick({0, 0, 2, -1, 256, -kInt32Max - 1}) : 1;
  call.set("verify_num_valid", TensorData::single(DType::kInt32, claimed));
  call.set("enable", TensorData::single(DType::kInt32, enable));
  call.set("check_verify_expected_token", !draw.one_in(3));
}

void VerifyOp::corrupt_indices(Case& call, Draw& draw) {
  const int64_t slots = call.tensor("canary_buf").length();
  TensorData& count = call.tensor("verify_num_valid");
  switch (draw.below(4)) {
    case 0:
      return corrupt_values(call.tensor("verify_slot_indices"), count.get(0), slots, draw);
    case 1:
      return corrupt_values(call.tensor("verify_prev_slot_indices"), count.get(0), slots, draw);
    case 2:
      return corrupt_values(count, 1, count.get(0) + 1, draw);
    default:
      return corrupt_context(call, draw);
  }
}

void VerifyOp::add_far_offsets(Case& call, int64_t address_space, Draw& draw) {
  move_context_far(call, {"verify_slot_indices", "verify_prev_slot_indices"}, 1, address_space,
                   draw);
}

Work VerifyOp::work(const Case& call) {
  const int64_t entries =
      std::min(call.tensor("verify_num_valid").get(0), call.tensor("verify_slot_indices").length());
  if (call.tensor("enable").get(0) == 0 || entries == 0) return {};
  const bool checks_tokens =
      call.has("check_verify_expected_token") && call.flag("check_verify_expected_token");
  Work work = slot_work(call);
  work.device_bytes = entries * (work.device_bytes + (checks_tokens ? 32 : 24));
  return work;
}

void VerifyOp::add_breakers(Breakers& breakers) {
  TensorBreakers::Targets inputs{
      plan_tensor("verify_expected_tokens"), plan_tensor("verify_expected_positions"),
      plan_tensor("verify_prev_slot_indices"), plan_tensor("verify_num_valid", true),
      plan_tensor("enable", true)};
  TensorBreakers(breakers, "kv-canary: ").length(inputs);
  inputs.push_back(plan_tensor("verify_slot_indices"));
  add_canary_breakers(breakers, inputs, /*writes_buffer=*/false);
}

void VerifyOp::reconcile(const Sides<Args>& sides, MemoryComparison& comparison) {
  reconcile_violations(contexts_of(sides), {}, comparison);
}

std::vector<Dimension> VerifyOp::dimensions(const Case& call) {
  const Dimension entries{.axes = {{"verify_slot_indices"},
                                   {"verify_expected_tokens"},
                                   {"verify_expected_positions"},
                                   {"verify_prev_slot_indices"}},
                          .places = {"verify_num_valid"}};
  return with_context_dimensions(call, {entries},
                                 {"verify_slot_indices", "verify_prev_slot_indices"});
}

std::vector<Case> VerifyOp::simpler_calls(const Case& call) {
  std::vector<Case> calls = with_simpler_sources(call);
  // The stored KV hashes depend on every source, so a call with fewer sources also needs new
  // hashes.
  for (size_t i = 0, count = calls.size(); i < count; ++i) {
    if (calls[i].has("real_kv_hash_mode") && kind_of(calls[i]) == CallKind::kValid)
      calls.push_back(with_true_kv_hashes(calls[i]));
  }
  return calls;
}

}  // namespace kvassay::ops
