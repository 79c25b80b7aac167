#include "harness/json/json_node.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>

#include "core/arithmetic.h"
#include "harness/json/json_parser.h"
#include "support/file_error.h"

namespace kvassay::harness {
namespace {

using nlohmann::json;

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result)
    letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return result;
}

std::optional<Number> to_number(const json& value) {
  if (value.is_number_unsigned()) return value.get<uint64_t>();
  if (value.is_number_integer()) return value.get<int64_t>();
  if (value.is_number_float()) return value.get<double>();
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (value.is_binary()) {
    Number precise = 0;
    std::memcpy(&precise, value.get_binary().data(), sizeof(precise));
    return precise;
  }
  if (!value.is_string()) return std::nullopt;
  const std::string word = lower_case(value.get_ref<const std::string&>());
  if (word == "nan") return std::numeric_limits<Number>::quiet_NaN();
  if (word == "inf" || word == "infinity") return std::numeric_limits<Number>::infinity();
  if (word == "-inf" || word == "-infinity") return -std::numeric_limits<Number>::infinity();
  return std::nullopt;
}

// The parser keeps a number that a double would round as binary data.
json with_plain_numbers(json value) {
  if (value.is_binary()) return static_cast<double>(to_number(value).value_or(0));
  if (!value.is_structured()) return value;
  for (json& item : value) item = with_plain_numbers(std::move(item));
  return value;
}

}  // namespace

JsonNode JsonNode::parse(std::string_view bytes) { return parse(bytes, kInt64Max); }

JsonNode JsonNode::parse(std::string_view bytes, int64_t max_memory) {
  return {std::make_shared<const json>(parse_json(bytes, max_memory)), ""};
}

JsonNode JsonNode::child(const json& value, std::string_view key) const {
  return {{value_, &value}, fmt::format("{}{}{:.100}", path_, path_.empty() ? "" : ".", key)};
}

JsonNode JsonNode::child(const json& value, size_t index) const {
  return {{value_, &value}, fmt::format("{}[{}]", path_, index)};
}

void JsonNode::fail(const std::string& cause) const { throw support::FileError(path_, cause); }

void JsonNode::require(bool holds, std::string_view wanted) const {
  if (!holds) fail(fmt::format("must be {}, got {}", wanted, excerpt()));
}

std::string JsonNode::excerpt() const {
  if (value_->is_object()) return "an object";
  if (value_->is_array()) return "a list";
  if (value_->is_binary()) return fmt::format("{:.21g}", number());
  constexpr size_t kLongest = 60;
  const std::string text = value_->dump(-1, ' ', true, json::error_handler_t::replace);
  return text.size() <= kLongest ? text : text.substr(0, kLongest) + "...";
}

std::string JsonNode::text() const {
  return with_plain_numbers(*value_).dump(-1, ' ', false, json::error_handler_t::replace);
}

bool JsonNode::is_flag() const { return value_->is_boolean(); }
bool JsonNode::is_integer() const { return value_->is_number_integer(); }
bool JsonNode::is_string() const { return value_->is_string(); }
bool JsonNode::is_object() const { return value_->is_object(); }
bool JsonNode::is_list() const { return value_->is_array(); }

bool JsonNode::flag() const {
  const std::optional<Number> value = to_number(*value_);
  require(value == 0 || value == 1, "true or false");
  return value == 1;
}

std::string JsonNode::string() const {
  require(value_->is_string(), "a string");
  return value_->get<std::string>();
}

Number JsonNode::number() const {
  const std::optional<Number> value = to_number(*value_);
  require(value.has_value(), "a number");
  return value.value_or(0);
}

Number JsonNode::whole_number(Number least, Number most) const {
  const Number value = to_number(*value_).value_or(NAN);
  require(!value_->is_boolean() && std::isfinite(value) && value == std::trunc(value),
          "an integer");
  if (value < least || value > most) {
    fail(fmt::format("must be from {:.0f} to {:.0f}, got {}", least, most, excerpt()));
  }
  return value;
}

int64_t JsonNode::integer() const { return integer(kInt64Min, kInt64Max); }

int64_t JsonNode::integer(int64_t least, int64_t most) const {
  return static_cast<int64_t>(whole_number(least, most));
}

Integers JsonNode::integers() const {
  require(value_->is_array(), "a list of integers");
  Integers values;
  for (const json& item : *value_) values.push_back(child(item, values.size()).integer());
  return values;
}

DType JsonNode::dtype() const {
  std::array<std::string_view, kDTypes.size()> names;
  std::ranges::transform(kDTypes, names.begin(), &DTypeTraits::name);
  return kDTypes.at(choice(names, "torch.")).dtype;
}

size_t JsonNode::choice(std::span<const std::string_view> names, std::string_view prefix) const {
  if (value_->is_string()) {
    std::string name = lower_case(string());
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
    const auto found = std::ranges::find(names, name, lower_case);
    if (found != names.end()) return found - names.begin();
  }
  fail(fmt::format("must be one of {}, got {}", fmt::join(names, ", "), excerpt()));
}

std::vector<JsonNode> JsonNode::items() const {
  require(value_->is_array(), "a list");
  std::vector<JsonNode> nodes;
  for (const json& item : *value_) nodes.push_back(child(item, nodes.size()));
  return nodes;
}

std::vector<std::pair<std::string, JsonNode>> JsonNode::members() const {
  require(value_->is_object(), "an object");
  std::vector<std::pair<std::string, JsonNode>> nodes;
  for (const auto& [key, value] : value_->items()) nodes.emplace_back(key, child(value, key));
  return nodes;
}

void JsonNode::allow_keys(std::span<const std::string_view> keys) const {
  require(value_->is_object(), "an object");
  for (const auto& [key, value] : value_->items()) {
    if (std::ranges::find(keys, key) != keys.end()) continue;
    child(value, key).fail(fmt::format("unknown key; the keys here are {}", fmt::join(keys, ", ")));
  }
}

void JsonNode::allow_keys(std::initializer_list<std::string_view> keys) const {
  allow_keys(std::span(keys.begin(), keys.size()));
}

std::optional<JsonNode> JsonNode::find(std::string_view key) const {
  require(value_->is_object(), "an object");
  const auto found = value_->find(key);
  if (found == value_->end() || found->is_null()) return std::nullopt;
  return child(*found, key);
}

JsonNode JsonNode::at(std::string_view key) const {
  if (std::optional<JsonNode> node = find(key)) return *node;
  child(*value_, key).fail(value_->contains(key) ? "must not be null" : "this key is missing");
}

void JsonNode::check_value_count(std::span<const int64_t> shape, int64_t count) const {
  // NumPy's tolist() gives a bare number for a 0-D tensor.
  if (shape.empty() && !is_list()) return;
  require(is_list(), "a list");
  const auto size = static_cast<int64_t>(value_->size());
  if (size == 0 || !value_->front().is_array() || shape.size() < 2) {
    if (size != count) fail(fmt::format("has {} values, but the shape needs {}", size, count));
    if (size != 0 && value_->front().is_array()) fail("is nested deeper than the shape");
    return;
  }
  if (size != shape[0]) fail(fmt::format("has {} lists, but the shape needs {}", size, shape[0]));
  for (int64_t i = 0; i < size; ++i) {
    child((*value_)[i], i).check_value_count(shape.subspan(1), count / size);
  }
}

void JsonNode::for_each_value(const std::function<bool(Number)>& take,
                              const std::string& complaint) const {
  if (!is_list()) {
    if (!take(number())) fail(excerpt() + " " + complaint);
    return;
  }
  const bool is_nested = !value_->empty() && value_->front().is_array();
  for (size_t i = 0; i < value_->size(); ++i) {
    const json& item = (*value_)[i];
    if (is_nested) {
      child(item, i).for_each_value(take, complaint);
    } else if (const std::optional<Number> value = to_number(item); !value || !take(*value)) {
      const JsonNode node = child(item, i);
      node.require(value.has_value(), "a number");
      node.fail(node.excerpt() + " " + complaint);
    }
  }
}

}  // namespace kvassay::harness
