#include "property_tests/canary_world.h"

#include <set>

#include "harness/generation/tensors.h"
#include "ops/canary/canary_context.h"

namespace kvassay::properties {
namespace {

using harness::int64s;

void set_shared(Case& call, const std::string& name, DType dtype, int64_t length) {
  TensorData tensor = TensorData::without_values(dtype, {length});
  tensor.storage = name;
  call.set(name, tensor);
}

void set_verify_plan(Case& call, int64_t capacity) {
  for (const char* name : {"verify_slot_indices", "verify_expected_tokens",
                           "verify_expected_positions", "verify_prev_slot_indices"}) {
    set_shared(call, name, DType::kInt64, capacity);
  }
  for (const char* name : {"verify_num_valid", "enable"}) set_shared(call, name, DType::kInt32, 1);
}

void set_write_plan(Case& call, int64_t capacity) {
  set_shared(call, "write_offsets", DType::kInt64, capacity + 1);
  set_shared(call, "write_seed_slot_indices", DType::kInt64, capacity);
  set_shared(call, "write_num_valid_reqs", DType::kInt32, 1);
}

}  // namespace

CanaryWorld::CanaryWorld(Draw& draw)
    : lengths_(
          draw.lengths(1 + draw.extent({1, 4, 9, 40, 40}), draw.at_scale({4, 40, 200, 400, 400}))) {
  ++lengths_[0];
  starts_ = harness::running_sum(lengths_);
  slots_ = draw.permutation(total());
  for (int64_t& slot : slots_) ++slot;  // Slot 0 is padding.
  tokens_ = random_below(DType::kInt32, {total()}, 150'000, draw);

  ops::generate_context(context_, total() + 1, draw);
  context_.set("violation_ring", TensorData::filled(DType::kInt64, {4, 8}));
  context_.set("violation_write_index", TensorData::single(DType::kInt32, 0));
  context_.set("slot_run_counter", int64s({0}));
  for (auto& [name, value] : context_.args) {
    if (auto* tensor = std::get_if<TensorData>(&value)) tensor->storage = name;
  }
}

Case CanaryWorld::with_context(const char* op) const {
  Case call = context_;
  call.op = op;
  return call;
}

Case CanaryWorld::plan(const Integers& prefixes, const Integers& ends,
                       int64_t verify_capacity) const {
  const int64_t requests = std::ssize(lengths_);
  const int64_t columns = harness::largest(lengths_);
  TensorData table = TensorData::filled(DType::kInt32, {requests + 1, columns}, -1);
  TensorData tokens = table;
  Integers rows(requests);
  Integers extends(requests);
  for (int64_t request = 0; request < requests; ++request) {
    rows[request] = request + 1;
    extends[request] = ends[request] - prefixes[request];
    for (int64_t position = 0; position < ends[request]; ++position) {
      table.set(rows[request] * columns + position, slot(request, position));
      tokens.set(rows[request] * columns + position, tokens_.get(starts_[request] + position));
    }
  }

  Case call{.op = "plan"};
  call.set("req_pool_indices", int64s(rows));
  call.set("prefix_lens", int64s(prefixes));
  call.set("extend_seq_lens", int64s(extends));
  call.set("req_to_token", table);
  call.set("req_to_verify_expected_tokens", tokens);
  call.set("req_to_verify_expected_tokens_valid_lens", int64s(ends));
  call.set("verify_capacity", verify_capacity);
  set_verify_plan(call, verify_capacity);
  set_write_plan(call, requests);
  return call;
}

Case CanaryWorld::write(const Integers& prefixes, const Integers& ends) const {
  Integers tokens;
  Integers positions;
  Integers slots;
  for (size_t request = 0; request < lengths_.size(); ++request) {
    for (int64_t position = prefixes[request]; position < ends[request]; ++position) {
      tokens.push_back(tokens_.get(starts_[request] + position));
      positions.push_back(position);
      slots.push_back(slots_[starts_[request] + position]);
    }
  }
  Case call = with_context("write");
  for (const auto& [name, values] :
       {std::pair{"input_ids", &tokens}, {"positions", &positions}, {"out_cache_loc", &slots}}) {
    values->resize(total(), -1);
    call.set(name, int64s(*values));
  }
  call.set("enable_chain_position_assert", TensorData::single(DType::kInt32, 1));
  set_write_plan(call, std::ssize(lengths_));
  return call;
}

Case CanaryWorld::verify(int64_t verify_capacity) const {
  Case call = with_context("verify");
  call.set("check_verify_expected_token", true);
  set_verify_plan(call, verify_capacity);
  return call;
}

Case CanaryWorld::sequence(std::vector<Case> calls) {
  std::set<std::string> started;
  for (Case& call : calls) {
    for (auto& [name, value] : call.args) {
      auto* tensor = std::get_if<TensorData>(&value);
      if (tensor == nullptr || tensor->storage.empty() || started.insert(tensor->storage).second)
        continue;
      tensor->has_values = false;
      tensor->bytes.clear();
    }
  }
  return {.calls = std::move(calls)};
}

}  // namespace kvassay::properties
