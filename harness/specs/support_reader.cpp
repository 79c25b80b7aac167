#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/arithmetic.h"
#include "core/rules.h"
#include "harness/json/json_node.h"
#include "harness/specs/backend_abilities.h"
#include "harness/specs/limits_argument.h"
#include "harness/specs/parameter.h"
#include "harness/specs/support.h"

namespace kvassay::harness {
namespace {

using Names = std::vector<std::string_view>;

// Sizes are capped, because the generators allocate whatever a list or a lower bound asks for.
constexpr int64_t kLargestSize = int64_t{1} << 24;

int64_t read_value(const JsonNode& node, const Parameter* parameter, bool is_extent) {
  if (node.is_string() && parameter != nullptr && !parameter->choices.empty())
    return static_cast<int64_t>(node.choice(parameter->choices));
  if (parameter != nullptr && parameter->type == Parameter::Type::kFlag) return node.flag() ? 1 : 0;
  return is_extent ? node.integer(0, kLargestSize) : node.integer();
}

Allowed read_allowed(const JsonNode& node, const Op& op, const std::string& name) {
  const Parameter* parameter = op.find_parameter(name);
  const bool is_extent = parameter == nullptr || parameter->type == Parameter::Type::kList ||
                         name.ends_with("capacity");
  Allowed allowed;
  if (node.is_list()) {
    for (const JsonNode& item : node.items())
      allowed.list.push_back(read_value(item, parameter, is_extent));
    if (allowed.list.empty()) node.fail("must list at least one value");
    std::ranges::sort(allowed.list);
  } else if (!node.is_object()) {
    allowed.high = node.integer(0, kInt64Max);
  } else {
    node.allow_keys({"min", "max", "step"});
    allowed.low = node.find("min") ? read_value(node.at("min"), parameter, is_extent) : 0;
    if (const auto high = node.find("max")) allowed.high = high->integer(allowed.low, kInt64Max);
    if (const auto step = node.find("step")) allowed.step = step->integer(1, kLargestSize);
  }
  return allowed;
}

std::pair<double, double> read_real_range(const JsonNode& node) {
  if (node.is_object()) node.allow_keys({"min", "max"});
  const auto end = [&](std::string_view key, double otherwise) {
    const std::optional<JsonNode> given = node.find(key);
    return given ? static_cast<double>(given->number()) : otherwise;
  };
  const std::pair range = node.is_object()
                              ? std::pair(end("min", -HUGE_VAL), end("max", HUGE_VAL))
                              : std::pair(-HUGE_VAL, static_cast<double>(node.number()));
  const bool is_in_order = range.first <= range.second;
  if (!is_in_order) node.fail("must be two numbers, of which the least comes first");
  return range;
}

// Reads either one word that applies to all names, or an object that maps patterns to words. The
// words stand for the enum's values from `first` on.
template <class Value>
std::vector<std::pair<std::string, Value>> read_patterns(const JsonNode& node, const Names& words,
                                                         const Names& names, std::string_view what,
                                                         Value first) {
  const auto read = [&](const JsonNode& word) {
    return static_cast<Value>(static_cast<size_t>(first) + word.choice(words));
  };
  if (!node.is_object()) return {{"*", read(node)}};
  std::vector<std::pair<std::string, Value>> patterns;
  for (const auto& [pattern, word] : node.members()) {
    const auto matches = [text = pattern.c_str()](std::string_view name) {
      return fnmatch(text, std::string(name).c_str(), 0) == 0;
    };
    if (std::ranges::none_of(names, matches)) word.fail(fmt::format("matches no {}", what));
    patterns.emplace_back(pattern, read(word));
  }
  return patterns;
}

void read_sizes(const JsonNode& root, Support& support) {
  const Op& op = *support.op;
  if (const auto limits = root.find("limits")) {
    Names names = size_names(op);
    for (const Parameter& parameter : op.parameters()) {
      if (parameter.type == Parameter::Type::kReal) names.push_back(parameter.name);
    }
    limits->allow_keys(names);
    for (const auto& [name, node] : limits->members()) {
      const Parameter* parameter = op.find_parameter(name);
      if (parameter != nullptr && parameter->type == Parameter::Type::kReal) {
        support.accepted.reals[name] = read_real_range(node);
      } else {
        support.accepted.sizes[name] = read_allowed(node, op, name);
      }
    }
  }
  if (const auto dtypes = root.find("dtypes")) {
    for (const JsonNode& item : dtypes->items()) support.accepted.dtypes.push_back(item.dtype());
  }
  support.fuzzed = support.accepted;
  if (const auto recompiles = root.find("recompiles")) {
    recompiles->allow_keys(size_names(op));
    for (const auto& [name, node] : recompiles->members()) {
      if (!node.is_list()) node.fail("must be a list of the values to fuzz");
      support.fuzzed.sizes[name] = read_allowed(node, op, name);
      support.recompiles.push_back(name);
    }
  }
}

void read_arguments(const JsonNode& root, Support& support) {
  Names optional;
  Names tensors;
  for (const Parameter& parameter : support.op->parameters()) {
    if (parameter.traits.has_default) optional.push_back(parameter.name);
    if (parameter.type == Parameter::Type::kTensor) tensors.push_back(parameter.name);
  }
  if (const auto without = root.find("without")) {
    for (const JsonNode& item : without->items())
      support.without.emplace_back(optional[item.choice(optional)]);
  }
  if (const auto strides = root.find("strides")) {
    support.strides = read_patterns(*strides, {"contiguous", "rows", "any"}, tensors,
                                    "tensor of this op", Support::Strides::kContiguous);
  }
  if (const auto alignment = root.find("alignment")) {
    support.alignment = alignment->integer(1, 256);
    if (!std::has_single_bit<uint64_t>(*support.alignment)) alignment->fail("must be a power of 2");
  }
}

void read_promises(const JsonNode& root, Support& support) {
  if (const auto errors = root.find("errors")) {
    Names rules;
    for (const Rule& rule : support.op->rules())
      rules.push_back(std::string_view(rule.id).substr(rule.id.find('.') + 1));
    support.errors =
        read_patterns(*errors, {"skip", "survives", "any", "kind", "exact"}, rules,
                      "rule; `kvassay errors` lists them, and a pattern leaves out the op",
                      Support::Errors::kSkip);
  }
  for (const auto& [rule, has_wording] : support.op->documented_errors()) {
    const auto overrides_it = [name = std::string(rule)](const auto& entry) {
      return entry.first == name || (entry.second == Support::Errors::kSkip &&
                                     fnmatch(entry.first.c_str(), name.c_str(), 0) == 0);
    };
    if (std::ranges::none_of(support.errors, overrides_it))
      support.errors.emplace(support.errors.begin(), rule,
                             has_wording ? Support::Errors::kExact : Support::Errors::kKind);
  }
  if (const auto bad_data = root.find("bad_data")) {
    support.bad_data =
        static_cast<Support::BadData>(bad_data->choice(Names{"skip", "survives", "flags"}));
  }
  for (const auto& [key, promise] : {std::pair{"far_offsets", &support.far_offsets},
                                     {"streams", &support.streams},
                                     {"graphs", &support.graphs}}) {
    if (const auto node = root.find(key))
      *promise = node->flag() ? Support::Promise::kYes : Support::Promise::kNo;
  }
  for (const auto& [key, flag] : {std::pair{"extremes", &support.extremes},
                                  {"keeps_non_finite", &support.keeps_non_finite},
                                  {"refusal_may_write", &support.refusal_may_write},
                                  {"sglang_limits", &support.sglang_limits}}) {
    if (const auto node = root.find(key)) *flag = node->flag();
  }
  if (const auto time = root.find("compile_time")) {
    support.compile_time = static_cast<double>(time->number());
    const bool is_in_range = support.compile_time >= 0 && support.compile_time <= 1e6;
    if (!is_in_range) time->fail("must be from 0 to 1e6 seconds");
  }
}

}  // namespace

Support Support::parse(const Op& op, std::string_view json, std::string_view runs_on) {
  const JsonNode root = JsonNode::parse(json);
  root.allow_keys({"alignment", "bad_data", "compile_time", "dtypes", "errors", "extremes",
                   "far_offsets", "graphs", "keeps_non_finite", "limits", "recompiles",
                   "refusal_may_write", "sglang_limits", "streams", "strides", "without"});
  // A kernel on the CPU cannot tell host tensors from device tensors.
  Support support{.op = &op, .tells_devices_apart = !abilities_of(runs_on).has_one_memory};
  read_sizes(root, support);
  read_arguments(root, support);
  read_promises(root, support);
  using enum Support::Promise;
  if (support.streams == kNo && support.graphs == kYes)
    root.at("graphs").fail("needs streams, since the default stream cannot be captured");
  if (abilities_of(runs_on).has_one_memory) support.streams = kNo;
  if (support.streams == kNo || !op.returned().empty()) support.graphs = kNo;
  if (const std::string why = op.why_no_call_fits(support.fuzzed); !why.empty())
    root.fail("no valid call is within the kernel's limits: " + why);
  if (support.sglang_limits && !op.declaration().empty())
    root.at("sglang_limits").fail("is only for built-in ops");
  support.fuzzed.sizes[std::string(kLimitsArgument)].list = {support.sglang_limits ? 1 : 0};
  return support;
}

}  // namespace kvassay::harness
