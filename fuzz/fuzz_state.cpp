#include "fuzz/fuzz_state.h"

#include <algorithm>
#include <unordered_map>

#include "core/rules.h"
#include "optimized/variants.h"

namespace kvassay::fuzz {

void OpCounts::add(const harness::Verdict& verdict, bool is_plain) {
  using Status = harness::Verdict::Status;
  if (verdict.status == Status::kSkipped) {
    skips.add(verdict.fault.what);
    if (is_plain) ++plain_skipped;
    // These words come from kvassay/_host.py.
    if (verdict.fault.what.find(": a package is missing: ") != std::string::npos)
      ++without_a_package;
    return;
  }
  ++(verdict.status == Status::kFailed ? failed : passed.at(static_cast<size_t>(verdict.kind)));
  if (verdict.kind != harness::CallKind::kValid) return;
  ++valid_run;
  if (is_plain) ++plain_run;
}

void OpCounts::add_large_pass(const harness::Case& call, harness::LargeCallPlan::Kind kind) {
  ++large_passed.at(static_cast<size_t>(kind));
  if (kind == harness::LargeCallPlan::Kind::kFar) return;
  const harness::Op& op = op_of(call);
  const std::vector<std::string_view> names = size_names(op);
  for (const auto& [name, value] : sizes_of(op, call)) {
    const auto index = static_cast<size_t>(std::ranges::find(names, name) - names.begin());
    if (index < kMostSizes) largest.at(index) = std::max(largest.at(index).load(), value);
  }
}

bool is_plain_call(const harness::Case& call, harness::Intent intent,
                   const harness::Supports& supports) {
  if (intent != harness::Intent::kValid || call.conditions.sampled ||
      !call.conditions.variant.empty())
    return false;
  for (const auto& [name, value] : call.args) {
    const auto* tensor = std::get_if<harness::TensorData>(&value);
    if (tensor != nullptr && (!tensor->is_straight() || tensor->rows || tensor->count() == 0))
      return false;
  }
  const auto support = supports.find(call.op);
  return support == supports.end() ||
         (support->second.keeps_to_compiled_values(call) && !support->second.objection(call, "") &&
          support->second.liberties_of(call).empty());
}

size_t op_index(std::string_view op) {
  const auto ops = harness::all_ops();
  return std::ranges::find(ops, op, &harness::Op::name) - ops.begin();
}

size_t family_index(const harness::Case& call, harness::Intent intent) {
  const bool is_odd = call.conditions.graph || call.conditions.stream != 0 ||
                      std::ranges::any_of(call.args, [](const auto& entry) {
                        const auto* tensor = std::get_if<harness::TensorData>(&entry.second);
                        return tensor != nullptr && (!tensor->is_straight() || tensor->rows);
                      });
  return family_index(op_of(call), intent, is_odd && intent != harness::Intent::kLarge);
}

size_t family_index(const harness::Op& op, harness::Intent intent, bool is_odd) {
  return (op_index(op.name()) * harness::kIntents + static_cast<size_t>(intent)) * 2 + is_odd;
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
  static_assert(kVariants.size() <= kMaxVariants);
  const auto matches = [&](const Variant& each) { return each.op == op && each.name == variant; };
  return std::ranges::find_if(kVariants, matches) - kVariants.begin();
}

}  // namespace kvassay::fuzz
