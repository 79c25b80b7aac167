#include "fuzz/fuzz_state.h"

#include <algorithm>
#include <unordered_map>

namespace kvassay::fuzz {

size_t op_index(std::string_view op) {
  const auto ops = harness::all_ops();
  return std::ranges::find(ops, op, &harness::Op::name) - ops.begin();
}

size_t family_index(const harness::Case& call, harness::Intent intent) {
  const bool has_strides = std::ranges::any_of(call.args, [](const auto& entry) {
    const auto* tensor = std::get_if<harness::TensorData>(&entry.second);
    return tensor != nullptr && (tensor->strides || tensor->rows);
  });
  return (op_index(call.op) * harness::kIntents + static_cast<size_t>(intent)) * 2 + has_strides;
}

size_t rule_index(std::string_view rule) {
  static const auto indices = [] {
    std::unordered_map<std::string_view, size_t> result;
    for (const harness::Op* op : harness::all_ops()) {
      for (const Rule& each : op->rules()) result.emplace(each.id, result.size());
    }
    return result;
  }();
  return indices.at(rule);
}

size_t variant_index(std::string_view op, std::string_view variant) {
  const auto matches = [&](const Variant& each) { return each.op == op && each.name == variant; };
  return std::ranges::find_if(kVariants, matches) - kVariants.begin();
}

}  // namespace kvassay::fuzz
