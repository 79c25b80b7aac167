#include "ops/canary/write.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "core/arithmetic.h"
#include "harness/generation/tensors.h"
#include "harness/judging/memory_comparison.h"
#include "ops/canary/canary_breakers.h"
#include "ops/canary/canary_context.h"
#include "ops/canary/violations.h"
#include "ops/common/cells.h"

namespace kvassay::ops {
namespace {

constexpr const char* kExpectedTokens = "expected_input_tokens";
constexpr const char* kExpectedPositions = "expected_input_positions";

// Entry i gets `order[i]`, unless it is skipped, padding, or names a slot twice.
Integers draw_slots(const Integers& order, const Integers& offsets, int64_t tokens, Draw& draw) {
  const int64_t skip_odds = draw_odds(draw);
  const int64_t repeat_odds = draw.one_in(3) ? draw_odds(draw) : 0;
  const int64_t gap_begin = draw.one_in(6) ? draw.extent(tokens) : tokens;
  const int64_t gap_end = gap_begin + draw.extent(tokens);
  Draw bulk = draw.fork();
  Integers slots(tokens, std::ssize(order));  // Bad data, if a kernel reads outside the requests.
  for (int64_t i = offsets.front(); i < offsets.back(); ++i) {
    slots[i] = order[i];
    if (bulk.one_in(repeat_odds)) slots[i] = bulk.pick({0, order[bulk.below(tokens)]});
    if (bulk.one_in(skip_odds) || (i >= gap_begin && i < gap_end)) {
      slots[i] = bulk.pick({-1, -1, -2, -(int64_t{1} << 32), -kInt64Max - 1});
    }
  }
  return slots;
}

// No entry writes the slots of `order` from index `tokens` on.
Integers draw_seeds(const Integers& order, const Integers& offsets, int64_t tokens, Draw& draw) {
  const int64_t head_odds = draw.pick({0, 4, 2, 1});
  const int64_t own_odds = draw_odds(draw);
  const int64_t race_odds = draw.one_in(4) ? draw_odds(draw) : 0;
  Draw bulk = draw.fork();
  Integers seeds;
  for (size_t request = 0; request + 1 < offsets.size(); ++request) {
    const int64_t begin = offsets[request];
    const int64_t end = offsets[request + 1];
    if (begin == end) {
      seeds.push_back(bulk.wild_index(std::ssize(order)));
    } else if (bulk.one_in(own_odds)) {
      seeds.push_back(order[bulk.pick({begin, end - 1, bulk.between(begin, end - 1)})]);
    } else if (bulk.one_in(race_odds)) {
      seeds.push_back(order[bulk.below(tokens)]);
    } else if (bulk.one_in(head_odds)) {
      seeds.push_back(bulk.pick({-1, -1, -2, -kInt64Max - 1}));
    } else {
      seeds.push_back(order[bulk.between(tokens, std::ssize(order) - 1)]);
    }
  }
  return seeds;
}

// Positions that count on from each seed's, apart from a few that jump.
Integers draw_positions(const Tensor& buffer, const Integers& offsets, const Integers& seeds,
                        const Integers& slots, Draw& draw) {
  const int64_t jump_odds = draw_odds(draw);
  Draw bulk = draw.fork();
  for (int64_t slot = 0; slot < buffer.shape[0]; ++slot) {
    slot_word(buffer, slot, kPosition) =
        bulk.one_in(16) ? bulk.pick({kInt32Max, 0xFFFF'FFFF, kInt64Max, -2}) : bulk.below(5000);
  }
  Integers positions(slots.size(), -7);
  for (size_t request = 0; request < seeds.size(); ++request) {
    if (offsets[request] == offsets[request + 1]) continue;
    auto last = static_cast<uint64_t>(
        seeds[request] < 0 ? -1 : slot_word(buffer, seeds[request], kPosition));
    for (int64_t i = offsets[request]; i < offsets[request + 1]; ++i) {
      if (slots[i] < 0) continue;
      last += bulk.one_in(jump_odds) ? bulk.pick({0, 2, -1, (int64_t{1} << 32) + 1}) : 1;
      positions[i] = static_cast<int64_t>(last);
    }
  }
  return positions;
}

// The entries and requests that write one slot in a call.
struct Writers {
  int64_t entries = 0;
  int64_t first_request = 0;
  int64_t last_request = 0;
};

void for_each_written(const WriteArgs& args, int64_t request, const auto& visit) {
  const int64_t end = cell(args.plan.write_offsets, request + 1);
  for (int64_t i = cell(args.plan.write_offsets, request); i < end; ++i) {
    if (const int64_t slot = cell(args.out_cache_loc, i); slot >= 0) visit(slot);
  }
}

// The write conflicts of a valid call, whose results the op leaves unspecified.
struct Conflicts {
  std::unordered_map<int64_t, Writers> writers;  // By slot.
  Integers slots_named_twice;
  Integers raced_requests;  // Those whose seed another request writes.
};

Conflicts find_conflicts(const WriteArgs& args) {
  Conflicts conflicts;
  const int64_t requests = cell<int32_t>(args.plan.write_num_valid_reqs);
  for (int64_t request = 0; request < requests; ++request) {
    for_each_written(args, request, [&](int64_t slot) {
      Writers& those = conflicts.writers.try_emplace(slot, 0, request).first->second;
      those.last_request = request;
      if (++those.entries == 2) conflicts.slots_named_twice.push_back(slot);
    });
  }
  for (int64_t request = 0; request < requests; ++request) {
    const auto seed = conflicts.writers.find(cell(args.plan.write_seed_slot_indices, request));
    const bool has_entries =
        cell(args.plan.write_offsets, request) != cell(args.plan.write_offsets, request + 1);
    if (seed == conflicts.writers.end() || !has_entries) continue;
    if (seed->second.first_request != request || seed->second.last_request != request)
      conflicts.raced_requests.push_back(request);
  }
  return conflicts;
}

OpenViolations accept_races(const Sides<WriteArgs>& sides) {
  const auto accept = [&](int64_t slot, int64_t word) {
    slot_word(sides.expected.context.canary_buf, slot, word) =
        slot_word(sides.actual.context.canary_buf, slot, word);
  };
  const Conflicts conflicts = find_conflicts(sides.before);
  for (const int64_t slot : conflicts.slots_named_twice) {
    for (int64_t word = 0; word < kSlotWords; ++word) accept(slot, word);
  }
  OpenViolations open;
  for (const int64_t request : conflicts.raced_requests) {
    for_each_written(sides.before, request, [&](int64_t slot) {
      accept(slot, kPrevHash);
      if (open.slots.insert(slot).second) open.most += 2 * conflicts.writers.at(slot).entries;
    });
  }
  return open;
}

}  // namespace

void WriteOp::generate(Case& call, Draw& draw) {
  const int64_t wanted = draw.extent({2, 6, 24, 140, 5000});
  const int64_t spare = draw.pick({0, 0, 1, draw.extent({1, 4, 12, 40, 300})});
  const int64_t capacity = draw.size("write_req_capacity", wanted + spare);
  const int64_t requests = std::min(wanted, capacity);
  Integers lengths = draw.lengths(requests, draw.at_scale({3, 70, 400, 1200, 100'000}));
  draw.fit_sum("tokens", lengths);
  const Integers offsets = running_sum(lengths, draw.pick({0, 0, 0, 0, 0, 3}));
  const int64_t tokens = offsets.back() + draw.pick({0, 0, 0, 2});
  const Integers order = draw.permutation(tokens + 1 + draw.extent(requests));
  generate_context(call, std::ssize(order), draw);

  const Integers slots = draw_slots(order, offsets, tokens, draw);
  const Integers seeds = draw_seeds(order, offsets, tokens, draw);
  const Tensor buffer = call.tensor("canary_buf").view_of_values();
  call.set("out_cache_loc", int64s(slots));
  call.set("positions", int64s(draw_positions(buffer, offsets, seeds, slots, draw)));
  call.set("input_ids", random_tokens(DType::kInt64, {tokens}, draw));

  // Past the live requests, `plan` leaves zeros in the offsets.

  call.set("write_offsets", int64s(offsets));
  call.set("write_seed_slot_indices", int64s(seeds));
  call.tensor("write_offsets").reshape({capacity + 1});
  call.tensor("write_seed_slot_indices").reshape({capacity});
  call.set("write_num_valid_reqs", TensorData::single(DType::kInt32, requests));
  call.set("enable_chain_position_assert",
           TensorData::single(DType::kInt32, draw.pick({1, 1, 1, 0, 0, 256, -1})));

  call.set("enable_write_input_assert", draw.one_in(2));
  if (call.flag("enable_write_input_assert")) {
    call.set(kExpectedTokens, with_flipped_bits(call.tensor("input_ids"), draw));
    call.set(kExpectedPositions, with_flipped_bits(call.tensor("positions"), draw));
  }
}

void WriteOp::corrupt_indices(Case& call, Draw& draw) {
  const int64_t slots = call.tensor("canary_buf").length();
  const int64_t tokens = call.tensor("input_ids").length();
  TensorData& seeds = call.tensor("write_seed_slot_indices");
  TensorData& requests = call.tensor("write_num_valid_reqs");
  switch (draw.below(5)) {
    case 0:
      return corrupt_values(call.tensor("out_cache_loc"), tokens, slots, draw);
    case 1:
      return corrupt_values(seeds, requests.get(0), slots, draw);
    case 2:
      return corrupt_values(call.tensor("write_offsets"), requests.get(0) + 1, tokens + 1, draw);
    case 3:
      return corrupt_values(requests, 1, seeds.length() + 1, draw);
    default:
      return corrupt_context(call, draw);
  }
}

void WriteOp::add_far_offsets(Case& call, int64_t address_space, Draw& draw) {
  TensorData& offsets = call.tensor("write_offsets");
  const int64_t times = draw.pick({1, 3});  // So that a share of the tokens passes 2^31 too.
  const int64_t shift = times * draw_shift(1, times * 5 * 8, address_space, draw);
  if (!draw.one_in(3) || shift == 0 || offsets.get(0) < 0)
    return move_context_far(call, {"out_cache_loc", "write_seed_slot_indices"}, 0, address_space,
                            draw);
  shift_indices(offsets, 0, shift);
  for (const char* name :
       {"input_ids", "positions", "out_cache_loc", kExpectedTokens, kExpectedPositions}) {
    if (call.has(name)) shift_rows(call.tensor(name), shift);
  }
}

Work WriteOp::work(const Case& call) {
  const TensorData& offsets = call.tensor("write_offsets");
  const Work slot = slot_work(call);
  const int64_t slot_bytes = slot.device_bytes + (call.has(kExpectedTokens) ? 40 : 24);
  Work work{.serial_mixes = slot.serial_mixes};
  for (int64_t i = 0; i < call.tensor("write_num_valid_reqs").get(0); ++i) {
    const int64_t tokens = offsets.get(i + 1) - offsets.get(i);
    work.device_bytes += tokens * slot_bytes;
    work.serial_mixes = std::max(work.serial_mixes, 3 * tokens);
  }
  return work;
}

void WriteOp::add_breakers(Breakers& breakers) {
  const Target offsets = plan_tensor("write_offsets");
  TensorBreakers::Targets inputs{plan_tensor("write_num_valid_reqs", true),
                                 {"positions"},
                                 {"out_cache_loc"},
                                 {kExpectedTokens},
                                 {kExpectedPositions},
                                 {.argument = "enable_chain_position_assert", .is_scalar = true}};
  TensorBreakers(breakers, "kv-canary: ").length(inputs);
  inputs.insert(inputs.end(), {offsets, plan_tensor("write_seed_slot_indices"), {"input_ids"}});
  add_canary_breakers(breakers, inputs, /*writes_buffer=*/true);

  breakers.add("enable_write_input_assert.tensors_missing", [](Case& call, Draw& draw) {
    call.set("enable_write_input_assert", true);
    call.erase(draw.one_in(2) ? kExpectedTokens : kExpectedPositions);
    return "kv-canary: expected input tensors are required when enable_write_input_assert=True";
  });
  breakers.add("enable_write_input_assert.tensors_unasked", [](Case& call, Draw& draw) {
    call.set("enable_write_input_assert", false);
    call.set(draw.one_in(2) ? kExpectedTokens : kExpectedPositions, call.tensor("input_ids"));
    return "kv-canary: expected input tensors must be None when enable_write_input_assert=False";
  });
  TensorBreakers(breakers, "canary_write: ").on(offsets, "length", [](Victim& victim) {
    const int64_t wanted = change_extent(victim);
    return fmt::format("write_offsets.size(0) must equal write_req_capacity + 1 ({}), got {}",
                       wanted, victim.tensor.length());
  });
}

void WriteOp::reconcile(const Sides<Args>& sides, MemoryComparison& comparison) {
  const OpenViolations open = sides.outcome.bad_data ? OpenViolations{} : accept_races(sides);
  // Compare the buffer first, since a wrong slot would explain a wrong violation.
  if (!sides.outcome.bad_data) comparison.require_equal("canary_buf");
  reconcile_violations(contexts_of(sides), open, comparison);
}

std::vector<Range> WriteOp::allowed_races(const Args& args) {
  const Conflicts conflicts = find_conflicts(args);
  Integers slots = conflicts.slots_named_twice;
  for (const int64_t request : conflicts.raced_requests)
    slots.push_back(cell(args.plan.write_seed_slot_indices, request));
  std::vector<Range> ranges(slots.size());
  std::ranges::transform(slots, ranges.begin(), [&](int64_t slot) {
    return addresses_of(slot_word(args.context.canary_buf, slot, 0), kSlotWords);
  });
  return ranges;
}

std::vector<Dimension> WriteOp::dimensions(const Case& call) {
  const Dimension tokens{.axes = {{"input_ids"},
                                  {"positions"},
                                  {"out_cache_loc"},
                                  {kExpectedTokens},
                                  {kExpectedPositions}},
                         .places = {"write_offsets"}};
  const Dimension requests{.axes = {{"write_offsets"}, {"write_seed_slot_indices"}},
                           .places = {"write_num_valid_reqs"}};
  return with_context_dimensions(call, {tokens, requests},
                                 {"out_cache_loc", "write_seed_slot_indices"});
}

std::vector<Case> WriteOp::simpler_calls(const Case& call) {
  std::vector<Case> calls = with_simpler_sources(call);
  Case& unchecked = calls.emplace_back(call);
  for (const char* name : {"enable_write_input_assert", kExpectedTokens, kExpectedPositions})
    unchecked.erase(name);
  return calls;
}

}  // namespace kvassay::ops
