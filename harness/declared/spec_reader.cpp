// Reads a spec's JSON. spec_linker.cpp then ties its parts together.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <sstream>

#include "core/arithmetic.h"
#include "core/named_call.h"
#include "harness/declared/spec.h"
#include "harness/declared/spec_linker.h"
#include "harness/json/json_node.h"
#include "harness/specs/limits_argument.h"
#include "harness/specs/op.h"

namespace kvassay::harness {
namespace {

using Role = TensorSpec::Role;

constexpr size_t kMostSpecItems = 64;  // Of arguments, of sizes and of rules.
constexpr size_t kLongestName = 64;
constexpr int64_t kLargestDeclaredSize = int64_t{1} << 40;

// The words for tensors come first, in the order of Role.
constexpr std::array<std::string_view, 10> kArgumentWords{
    "In", "InOut", "Out", "Index", "Offsets", "Lengths", "PageTable", "Float", "Int", "Choice"};

std::string checked_name(const JsonNode& node, const std::string& name) {
  if (!is_identifier(name) || name.size() > kLongestName) {
    node.fail(fmt::format("{:?} is not a name of up to {} letters, digits and underscores",
                          name.substr(0, 2 * kLongestName), kLongestName));
  }
  return name;
}

std::string read_name(const JsonNode& node) { return checked_name(node, node.string()); }

template <class Items>
Items at_most_a_few(const JsonNode& node, Items items) {
  if (items.size() > kMostSpecItems) node.fail(fmt::format("has over {} entries", kMostSpecItems));
  return items;
}

Expression read_expression(const JsonNode& node, const std::string& text) {
  try {
    return Expression(text);
  } catch (const std::invalid_argument& error) {
    node.fail(error.what());
  }
}

Expression read_expression(const JsonNode& node) {
  return read_expression(node, node.is_string() ? node.string() : std::to_string(node.integer()));
}

std::vector<std::string> read_axes(const JsonNode& node) {
  std::vector<std::string> axes;
  std::istringstream words(node.string());
  for (std::string word; words >> word;) {
    if (word.find(',') != std::string::npos) node.fail("takes spaces between axes, and no commas");
    if (word.find_first_not_of("+-*/%") == std::string::npos)
      node.fail("takes no spaces inside a formula, as in \"tokens 2*dim\"");
    axes.push_back(read_expression(node, word).text());
  }
  if (axes.size() > kMaxRank) node.fail(fmt::format("has more than {} axes", kMaxRank));
  return axes;
}

std::pair<Number, Number> read_range(const JsonNode& node) {
  const std::vector<JsonNode> ends = node.items();
  if (ends.size() != 2) node.fail("must be the least and the largest value");
  const std::pair range(ends[0].number(), ends[1].number());
  if (!std::isfinite(range.first) || !std::isfinite(range.second) || range.first > range.second)
    node.fail("must be two finite numbers, of which the least comes first");
  return range;
}

Tolerance read_tolerance(const JsonNode& node) {
  node.allow_keys({"rtol", "atol"});
  const auto read = [&](std::string_view key) {
    const std::optional<JsonNode> part = node.find(key);
    const auto value = static_cast<double>(part ? part->number() : 0);
    if (!std::isfinite(value) || value < 0) node.at(key).fail("must be finite and not negative");
    return value;
  };
  return {read("rtol"), read("atol")};
}

void read_dtypes(const JsonNode& node, TensorSpec& tensor) {
  const std::optional<JsonNode> like = node.find("like");
  const std::optional<JsonNode> dtypes = node.find("dtypes");
  if (like.has_value() == dtypes.has_value()) node.fail("needs either its dtypes or `like`");
  tensor.dtype_of = like ? like->string() : tensor.name;
  if (!dtypes) return;
  for (const JsonNode& item : dtypes->items()) tensor.dtypes.push_back(item.dtype());
  if (tensor.dtypes.empty()) dtypes->fail("must list at least one dtype");
}

void read_data_options(const JsonNode& node, TensorSpec& tensor) {
  node.allow_keys(
      {"name", "is", "shape", "dtypes", "like", "values", "optional", "judged", "tolerance"});
  if (const auto values = node.find("values")) tensor.values = read_range(*values);
  if (const auto judged = node.find("judged")) tensor.is_judged = judged->flag();
  if (const auto tolerance = node.find("tolerance")) tensor.tolerance = read_tolerance(*tolerance);
  if (!tensor.is_written() && (tensor.is_judged || tensor.tolerance))
    node.fail("is no result, so it takes neither a judge nor a tolerance");
}

void read_position_options(const JsonNode& node, TensorSpec& tensor) {
  using Uniqueness = TensorSpec::Uniqueness;
  if (tensor.role == Role::kIndex) {
    node.allow_keys(
        {"name", "is", "shape", "dtypes", "like", "optional", "into", "unique", "skip"});
    tensor.into = read_expression(node.at("into")).text();
    if (const auto skip = node.find("skip")) tensor.skip = skip->integer();
    const std::optional<JsonNode> unique = node.find("unique");
    if (unique && unique->is_string() && unique->string() == "row") {
      tensor.uniqueness = Uniqueness::kEachRow;
    } else if (unique && unique->flag()) {
      tensor.uniqueness = Uniqueness::kWhole;
    }
  } else if (tensor.role == Role::kOffsets) {
    node.allow_keys({"name", "is", "shape", "dtypes", "like", "optional", "total"});
    if (tensor.axes.size() != 1 || !is_identifier(tensor.axes[0]))
      node.at("shape").fail("must name one axis, which counts the requests");
    tensor.batch = std::exchange(tensor.axes[0], tensor.axes[0] + "+1");
    tensor.into = read_expression(node.at("total")).text();
  } else if (tensor.role == Role::kLengths) {
    node.allow_keys({"name", "is", "shape", "dtypes", "like", "optional", "least", "most"});
    tensor.least = node.find("least") ? read_expression(node.at("least")) : Expression("0");
    tensor.most = read_expression(node.at("most"));
  } else {
    node.allow_keys({"name", "is", "shape", "dtypes", "like", "into", "page", "lengths"});
    tensor.into = read_expression(node.at("into")).text();
    tensor.page = read_expression(node.at("page")).text();
    tensor.lengths = node.at("lengths").string();
  }
}

TensorSpec read_tensor_spec(const JsonNode& node, const std::string& name, Role role) {
  TensorSpec tensor{.name = name, .role = role, .axes = read_axes(node.at("shape"))};
  tensor.holds_data() ? read_data_options(node, tensor) : read_position_options(node, tensor);
  read_dtypes(node, tensor);
  if (const auto optional = node.find("optional")) tensor.is_optional = optional->flag();
  if (role == Role::kOut && tensor.values) node.fail("is an Out, which takes no `values`");
  return tensor;
}

Allowed read_listed_sizes(const JsonNode& node, int64_t least) {
  const auto read = [&](const JsonNode& item) {
    return item.integer(least, least < 0 ? kInt64Max : kLargestDeclaredSize);
  };
  Allowed allowed;
  if (node.is_object()) {
    node.allow_keys({"min", "max", "step"});
    allowed.low = read(node.at("min"));
    allowed.high = node.at("max").integer(allowed.low, kInt64Max);
    if (const auto step = node.find("step")) allowed.step = step->integer(1, kLargestDeclaredSize);
    return allowed;
  }
  for (const JsonNode& item : node.is_list() ? node.items() : std::vector{node})
    allowed.list.push_back(read(item));
  if (allowed.list.empty()) node.fail("must allow at least one value");
  std::ranges::sort(allowed.list);
  return allowed;
}

// A Choice among booleans becomes a flag, one among integers an integer, one among strings a
// choice, and one among other numbers a real.
void read_choice(const JsonNode& node, const std::string& name, Spec& spec) {
  using Type = Parameter::Type;
  const std::vector<JsonNode> items = node.items();
  if (items.empty()) node.fail("must list at least one value");
  SizeSpec size{.name = name, .is_listed = true};
  if (std::ranges::all_of(items, &JsonNode::is_flag)) {
    size.argument = Type::kFlag;
    for (const JsonNode& item : items) size.allowed.list.push_back(item.flag() ? 1 : 0);
    std::ranges::sort(size.allowed.list);
  } else if (std::ranges::all_of(items, &JsonNode::is_integer)) {
    size.argument = Type::kInteger;
    size.allowed = read_listed_sizes(node, kInt64Min);
  } else if (items.front().is_string()) {
    size.argument = Type::kChoice;
    for (const JsonNode& item : items) size.choices.push_back(item.string());
    const std::vector<std::string_view> words(size.choices.begin(), size.choices.end());
    for (const JsonNode& item : items) {
      if (item.choice(words) != size.allowed.list.size()) item.fail("repeats an earlier value");
      size.allowed.list.push_back(std::ssize(size.allowed.list));
    }
  } else {
    RealSpec& real = spec.reals.emplace_back(RealSpec{.name = name});
    for (const JsonNode& item : items) real.listed.push_back(static_cast<double>(item.number()));
    std::tie(real.low, real.high) =
        std::pair(std::ranges::min(real.listed), std::ranges::max(real.listed));
    return;
  }
  size.first_choice = size.choices.empty() ? static_cast<int64_t>(items.front().number()) : 0;
  spec.sizes.push_back(std::move(size));
}

void read_declared_argument(const JsonNode& item, Spec& spec) {
  const std::string name = read_name(item.at("name"));
  const JsonNode node = item.renamed(name);
  if (name == kStatus || name == kWorkspace || name == kLimitsArgument)
    node.fail("kvassay uses this name itself, so give the argument another");
  if (std::ranges::count(spec.arguments, name) > 0) node.fail("is declared twice");
  spec.arguments.push_back(name);

  const size_t word = node.at("is").choice(kArgumentWords);
  if (word <= static_cast<size_t>(Role::kPageTable))
    return spec.tensors.push_back(read_tensor_spec(node, name, static_cast<Role>(word)));
  node.allow_keys({"name", "is", "values"});
  const JsonNode values = node.at("values");
  if (kArgumentWords.at(word) == "Choice") return read_choice(values, name, spec);
  const auto [low, high] = read_range(values);
  if (kArgumentWords.at(word) == "Float")
    return spec.reals.push_back({name, static_cast<double>(low), static_cast<double>(high)});
  const Integers ends = values.integers();
  spec.sizes.push_back({.name = name,
                        .allowed = {.low = ends[0], .high = ends[1]},
                        .is_listed = true,
                        .argument = Parameter::Type::kInteger});
}

void read_declared_size(const std::string& name, const JsonNode& node, Spec& spec) {
  checked_name(node, name);
  const auto argument = std::ranges::find(spec.sizes, name, &SizeSpec::name);
  if (argument != spec.sizes.end() && argument->argument != Parameter::Type::kInteger)
    node.fail("is a flag or a choice of words, and so no size");
  SizeSpec& size =
      argument != spec.sizes.end() ? *argument : spec.sizes.emplace_back(SizeSpec{.name = name});
  if (node.is_string()) {
    size.formula = read_expression(node);
    return;
  }
  const Allowed listed = read_listed_sizes(node, 0);
  const std::optional<Allowed> both = size.is_listed ? intersection(size.allowed, listed) : listed;
  if (!both)
    node.fail(fmt::format("allows none of the argument's values, {}", size.allowed.text()));
  size.allowed = *both;
  size.is_listed = true;
}

OwnRule read_own_rule(const JsonNode& item, const Spec& spec) {
  const std::string name = read_name(item.at("name"));
  const JsonNode node = item.renamed("rules." + name);
  node.allow_keys({"name", "holds", "raises", "message"});
  if (std::ranges::count(spec.rules, name, &OwnRule::name) > 0) node.fail("is declared twice");
  OwnRule rule{.name = name, .holds = read_expression(node.at("holds"))};
  if (const auto kind = node.find("raises"))
    rule.kind = static_cast<ErrorKind>(kind->choice(kErrorKindNames));
  if (const auto message = node.find("message")) rule.message = message->string();
  return rule;
}

}  // namespace

Spec Spec::read(const JsonNode& root) {
  root.allow_keys({"name", "summary", "args", "sizes", "constraints", "rules", "workloads"});
  Spec spec{.json = root.text(), .name = read_name(root.at("name"))};
  if (const auto summary = root.find("summary")) spec.summary = summary->string();
  for (const JsonNode& item : at_most_a_few(root.at("args"), root.at("args").items()))
    read_declared_argument(item, spec);
  if (const auto sizes = root.find("sizes")) {
    for (const auto& [name, node] : at_most_a_few(*sizes, sizes->members()))
      read_declared_size(name, node, spec);
  }
  if (const auto constraints = root.find("constraints")) {
    for (const JsonNode& item : at_most_a_few(*constraints, constraints->items()))
      spec.constraints.push_back({read_expression(item), "constraints"});
  }
  if (const auto rules = root.find("rules")) {
    for (const JsonNode& item : at_most_a_few(*rules, rules->items()))
      spec.rules.push_back(read_own_rule(item, spec));
  }
  if (const auto workloads = root.find("workloads")) {
    for (const auto& [name, node] : at_most_a_few(*workloads, workloads->members())) {
      std::string word = name;
      std::ranges::replace(word, '-', '_');
      if (!is_identifier("_" + word) || name.empty() || name.size() > kLongestName)
        node.fail("a workload's name must consist of letters, digits, - and _");
      Sizes& bound = spec.workloads[name];
      for (const auto& [size, value] : node.members())
        bound[size] = value.is_flag() ? int64_t{value.flag()} : value.integer();
    }
  }
  link(spec);
  return spec;
}

}  // namespace kvassay::harness
