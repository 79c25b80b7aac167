#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/message.h"
#include "harness/files/stored_case.h"
#include "harness/specs/op.h"
#include "harness/specs/parameter.h"

namespace kvassay::harness {
namespace {

// The members of a JSON object, as text. One argument to a line keeps files short and diffable.
class Members {
 public:
  void add(std::string_view key, std::string_view value) {
    texts_.push_back(fmt::format(R"("{}": {})", key, value));
  }
  std::string on_one_line() const { return fmt::format("{{{}}}", fmt::join(texts_, ", ")); }
  std::string on_lines(size_t depth) const {
    if (texts_.empty()) return "{}";
    const std::string margin = "\n" + std::string(2 * depth, ' ');
    return fmt::format("{{{0}  {1}{0}}}", margin, fmt::join(texts_, "," + margin + "  "));
  }

 private:
  std::vector<std::string> texts_;
};

std::string in_quotes(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string list(const auto& values) { return fmt::format("[{}]", fmt::join(values, ", ")); }

std::string real(double value) {
  if (!std::isfinite(value)) return std::isnan(value) ? R"("nan")" : fmt::format(R"("{}")", value);
  return value == 0 && std::signbit(value) ? "-0.0" : fmt::format("{}", value);
}

std::string value_at(const TensorData& tensor, int64_t index) {
  if (is_float(tensor.dtype))
    return real(static_cast<double>(load_number(tensor.dtype, tensor.at(index))));
  const int64_t value = tensor.get(index);
  return is_unsigned(tensor.dtype) ? std::to_string(static_cast<uint64_t>(value))
                                   : std::to_string(value);
}

// A NaN's sign and payload cannot be written as a JSON number, yet a KV source's hash depends on
// them.
bool has_unusual_nan(const TensorData& tensor, int64_t count) {
  if (!is_float(tensor.dtype)) return false;
  std::array<std::byte, sizeof(double)> usual{};
  store_number(tensor.dtype, usual.data(), NAN);
  for (int64_t i = 0; i < count; ++i) {
    if (std::isnan(load_number(tensor.dtype, tensor.at(i))) &&
        std::memcmp(tensor.at(i), usual.data(), element_bytes(tensor.dtype)) != 0) {
      return true;
    }
  }
  return false;
}

std::string hex_text(const TensorData& tensor) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text(2 * tensor.bytes.size() + 2, '"');
  auto digit = text.begin() + 1;
  for (const std::byte byte : tensor.bytes) {
    *digit++ = kDigits[std::to_integer<size_t>(byte) / 16];
    *digit++ = kDigits[std::to_integer<size_t>(byte) % 16];
  }
  return text;
}

// Where large tensors go. Without a `store` they stay in the text.
struct Destination {
  Destination under(std::string_view name) const { return {store, key + std::string(name)}; }

  const StoreTensor& store;
  std::string key = {};
};

void add_values(const TensorData& tensor, const Destination& destination, Members& members) {
  const int64_t count = tensor.count();
  const bool is_large = std::ssize(tensor.bytes) > kMostListedBytes;
  if (count > 1 && tensor.is_uniform() && !has_unusual_nan(tensor, 1)) {
    members.add("fill", value_at(tensor, 0));
  } else if (is_large && destination.store) {
    members.add("safetensors", destination.store(destination.key, tensor));
  } else if (is_large || has_unusual_nan(tensor, count) ||
             (tensor.dtype == DType::kUint8 && count > 8)) {
    members.add("hex", hex_text(tensor));
  } else {
    std::string values;
    for (int64_t i = 0; i < count; ++i) values += (i == 0 ? "" : ", ") + value_at(tensor, i);
    members.add("data", "[" + values + "]");
  }
}

std::string tensor_text(const TensorData& tensor, const Destination& destination) {
  Members members;
  members.add("dtype", in_quotes(dtype_name(tensor.dtype)));
  const bool is_raw = !tensor.shape.empty() && std::ranges::min(tensor.shape) < 0;
  members.add(is_raw ? "raw_shape" : "shape", list(tensor.shape));
  if (tensor.strides) members.add("strides", list(*tensor.strides));
  if (tensor.offset != 0) members.add("offset", std::to_string(tensor.offset));
  if (tensor.byte_offset != 0) members.add("byte_offset", std::to_string(tensor.byte_offset));
  if (!tensor.storage.empty()) members.add("storage", in_quotes(tensor.storage));
  if (tensor.on_host) members.add("device", in_quotes("host"));
  if (tensor.rows) members.add("rows", list(*tensor.rows));
  if (tensor.has_values) add_values(tensor, destination, members);
  return members.on_one_line();
}

std::string argument_text(const Argument& value, const Parameter& parameter,
                          const Destination& destination) {
  if (const auto* tensor = std::get_if<TensorData>(&value))
    return tensor_text(*tensor, destination);
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  if (const auto* number = std::get_if<double>(&value)) return real(*number);
  if (const auto* integers = std::get_if<Integers>(&value)) return list(*integers);
  const int64_t integer = std::get<int64_t>(value);
  return integer >= 0 && integer < std::ssize(parameter.choices)
             ? in_quotes(parameter.choices[integer])
             : std::to_string(integer);
}

Members arguments(const Case& source, const std::vector<Parameter>& parameters,
                  const std::string& prefix, const Destination& destination) {
  Members members;
  for (const Parameter& parameter : parameters) {
    const std::string key = prefix + std::string(parameter.name);
    if (parameter.type == Parameter::Type::kList) {
      std::vector<std::string> items;
      for (int64_t i = 0, count = source.item_count(key); i < count; ++i) {
        items.push_back(
            arguments(source, parameter.members, item_key(key, i, ""), destination).on_lines(2));
      }
      members.add(parameter.name, list(items));
    } else if (const auto found = source.args.find(key); found != source.args.end()) {
      members.add(parameter.name, argument_text(found->second, parameter, destination.under(key)));
    }
  }
  return members;
}

std::string expectation_text(const Expectation& expect, const Destination& destination) {
  if (expect.is_blank) return "{}";
  Members members;
  if (expect.error) {
    Members error;
    if (expect.error->rule) error.add("rule", in_quotes(*expect.error->rule));
    if (expect.error->kind) error.add("kind", in_quotes(kind_name(*expect.error->kind)));
    if (expect.error->message) error.add("message", in_quotes(*expect.error->message));
    members.add("error", error.on_lines(2));
  }
  if (expect.bad_data) members.add("bad_data", "true");
  if (!expect.tensors.empty() || (!expect.error && !expect.bad_data)) {
    Members tensors;
    for (const auto& [name, tensor] : expect.tensors)
      tensors.add(name, tensor_text(tensor, destination.under(name)));
    members.add("tensors", tensors.on_lines(2));
  }
  return members.on_lines(1);
}

void add_conditions(const Conditions& conditions, Members& members) {
  const Conditions usual;
  const auto add_if_unusual = [&](std::string_view key, auto member) {
    if (conditions.*member != usual.*member) members.add(key, fmt::to_string(conditions.*member));
  };
  add_if_unusual("schedule_seed", &Conditions::schedule_seed);
  add_if_unusual("multiprocessors", &Conditions::multiprocessors);
  if (!conditions.variant.empty()) members.add("variant", in_quotes(conditions.variant));
  add_if_unusual("stream", &Conditions::stream);
  add_if_unusual("graph", &Conditions::graph);
  add_if_unusual("without_status", &Conditions::without_status);
  add_if_unusual("sampled", &Conditions::sampled);
  add_if_unusual("memory_budget", &Conditions::memory_budget);
  if (conditions.far_lead > 0) members.add("far_axis", in_quotes(conditions.far_axis));
  add_if_unusual("far_lead", &Conditions::far_lead);
}

Members members_of(const Case& source, const Destination& destination, Members members) {
  if (source.calls.empty()) members.add("op", in_quotes(source.op));
  if (!source.note.empty()) members.add("note", in_quotes(source.note));
  if (!source.calls.empty()) {
    std::vector<std::string> calls(source.calls.size());
    for (size_t i = 0; i < calls.size(); ++i) {
      calls[i] = members_of(source.calls[i], destination.under(fmt::format("calls[{}].", i)), {})
                     .on_lines(0);
    }
    members.add("calls", replace_all(list(calls), "\n", "\n  "));
    return members;
  }
  add_conditions(source.conditions, members);
  members.add("args", arguments(source, op_of(source).parameters(), "", destination).on_lines(1));
  if (source.expect)
    members.add("expect", expectation_text(*source.expect, destination.under("expect.")));
  if (const std::string_view spec = op_of(source).declaration(); !spec.empty())
    members.add("spec", spec);
  return members;
}

}  // namespace

std::string write_case(const Case& source, const StoreTensor& store) {
  Members members;
  members.add("format", in_quotes(kCaseFormat));
  return members_of(source, {store}, members).on_lines(0) + "\n";
}

std::string write_case(const Case& source) { return write_case(source, nullptr); }

}  // namespace kvassay::harness
