#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "harness/files/case_file.h"
#include "harness/specs/op.h"
#include "harness/specs/parameter.h"
#include "support/text_file.h"

namespace kvassay::harness {
namespace {

// The texts of `count` items, with the middle of a long list left out.
std::vector<std::string> abridged(int64_t count, int64_t most, const auto& text_of) {
  std::vector<std::string> texts;
  for (int64_t i = 0; i < count; ++i) {
    if (count > most && i == most - 3) {
      texts.push_back(fmt::format("... {} more ...", count - 2 - i));
      i = count - 2;
    }
    texts.push_back(text_of(i));
  }
  return texts;
}

std::string header_text(const TensorData& tensor) {
  std::string text =
      fmt::format("{} [{}]", dtype_name(tensor.dtype), fmt::join(tensor.shape, ", "));
  if (tensor.strides) text += fmt::format(", strides [{}]", fmt::join(*tensor.strides, ", "));
  if (tensor.offset != 0) text += fmt::format(", offset {}", tensor.offset);
  if (tensor.byte_offset != 0) text += fmt::format(", byte offset {}", tensor.byte_offset);
  if (!tensor.storage.empty()) text += ", in storage " + tensor.storage;
  if (tensor.on_host) text += ", on the host";
  if (tensor.rows) text += ", sparse";
  return text;
}

std::string tensor_text(const TensorData& tensor, const Traits& traits) {
  std::string text = header_text(tensor);
  if (!tensor.has_values || tensor.count() == 0) return text;
  // Only a tensor that is shown as words is copied.
  const TensorData as_words = traits.words.empty() ? TensorData() : shown_as(tensor, traits);
  const TensorData& shown = traits.words.empty() ? tensor : as_words;
  const auto values = [&](int64_t first, int64_t count) {
    const auto text_of = [&](int64_t i) { return element_text(shown.dtype, shown.at(first + i)); };
    return fmt::to_string(fmt::join(abridged(count, 12, text_of), " "));
  };
  if (shown.count() > 4 && !shown.rows && shown.is_uniform()) {
    return text + "  all " + values(0, 1);
  }
  if (shown.shape.size() < 2 && !shown.rows) return text + "  " + values(0, shown.count());

  if (shown.dtype != tensor.dtype) text += fmt::format(", as int64 ({})", traits.words);
  const int64_t width = shown.shape.size() < 2 ? 1 : shown.shape.back();
  const auto line = [&](int64_t row) {
    Integers place = shown.coordinates(row * width);
    if (place.size() > 1) place.pop_back();
    return fmt::format("[{}] {}", fmt::join(place, ", "), values(row * width, width));
  };
  return fmt::format("{}\n      {}", text,
                     fmt::join(abridged(shown.count() / width, 8, line), "\n      "));
}

std::string argument_text(const Argument& value, const Parameter& parameter) {
  if (const auto* tensor = std::get_if<TensorData>(&value)) {
    return tensor_text(*tensor, parameter.traits);
  }
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  if (const auto* number = std::get_if<double>(&value)) return fmt::to_string(*number);
  if (const auto* list = std::get_if<Integers>(&value)) {
    const auto text_of = [&](int64_t i) { return std::to_string((*list)[i]); };
    return fmt::format("[{}]", fmt::join(abridged(std::ssize(*list), 12, text_of), ", "));
  }
  const int64_t integer = std::get<int64_t>(value);
  return integer >= 0 && integer < std::ssize(parameter.choices)
             ? std::string(parameter.choices[integer])
             : std::to_string(integer);
}

constexpr int64_t kMostListed = 4;

// The values of a shrunk call's few floats are often what makes it fail.
std::string few_floats_text(const TensorData& tensor) {
  if (!tensor.has_values || tensor.rows || tensor.count() == 0 || tensor.count() > kMostListed)
    return "";
  const auto text_of = [&](int64_t i) { return element_text(tensor.dtype, tensor.at(i)); };
  return fmt::format(" holding {}", fmt::join(abridged(tensor.count(), kMostListed, text_of), " "));
}

// Lengths, offsets and indices say as much about a call as its shapes do.
std::string places_text(const TensorData& tensor) {
  if (!tensor.has_values || tensor.count() == 0) return "";
  const Integers values = tensor.integers();
  if (std::ssize(values) <= kMostListed) return fmt::format(" holding {}", fmt::join(values, " "));
  const auto [least, most] = std::ranges::minmax(values);
  return least == most ? fmt::format(" holding only {}", most)
                       : fmt::format(" holding {} to {}", least, most);
}

// Describes the conditions that a kernel can observe through its arguments and its stream.
std::string launch_text(const Conditions& conditions) {
  std::string text;
  if (conditions.stream != 0) text += fmt::format(", on stream {}", conditions.stream);
  if (conditions.graph) text += ", from a CUDA graph";
  if (conditions.far_lead > 0) {
    text += fmt::format(
        ", with {} more {} in front of these, which the kernel's shapes and indices include",
        conditions.far_lead, conditions.far_axis);
  }
  return text;
}

std::string conditions_text(const Conditions& conditions) {
  std::string text = fmt::format("emulator seed {}, {} multiprocessors", conditions.schedule_seed,
                                 conditions.multiprocessors);
  if (!conditions.variant.empty()) text += ", variant " + conditions.variant;
  text += launch_text(conditions);
  if (conditions.without_status) text += ", without status";
  if (conditions.sampled) text += ", sampled";
  if (conditions.memory_budget != Conditions().memory_budget) {
    text += fmt::format(", {} bytes to allocate from", conditions.memory_budget);
  }
  return text;
}

std::string expectation_text(const Case& source, const Op& op) {
  if (!source.expect) return "Expects: the reference's results\n";
  const Expectation& expect = *source.expect;
  if (expect.is_blank) return "Expects: nothing, as its \"expect\" is empty\n";
  if (const auto& error = expect.error) {
    return fmt::format("Expects: {}{}{}\n", error->kind ? kind_name(*error->kind) : "an error",
                       error->rule ? " from rule " + *error->rule : "",
                       error->message ? "\n  " + *error->message : "");
  }
  std::string text = expect.bad_data ? "Expects: bad data\n" : "Expects: a valid call\n";
  for (const auto& [name, tensor] : expect.tensors) {
    text += fmt::format("  {} = {}\n", name, tensor_text(tensor, op.traits_of(name)));
  }
  return text;
}

}  // namespace

std::string outline_text(const Case& call) {
  std::vector<std::string> parts;
  op_of(call).for_each_argument(call, [&](const std::string& key, const Parameter& parameter) {
    const Argument& value = call.args.at(key);
    const auto* tensor = std::get_if<TensorData>(&value);
    if (tensor == nullptr) return parts.push_back(key + "=" + argument_text(value, parameter));
    const bool may_hold_places = tensor->dtype == DType::kInt32 || tensor->dtype == DType::kInt64;
    parts.push_back(key + " " + header_text(*tensor));
    if (parameter.traits.is_output) return;
    if (may_hold_places) parts.back() += places_text(*tensor);
    if (is_float(tensor->dtype)) parts.back() += few_floats_text(*tensor);
  });
  return fmt::to_string(fmt::join(parts, ", ")) + launch_text(call.conditions);
}

std::string show_case(const Case& source) {
  if (!source.calls.empty()) {
    std::string text = source.note.empty() ? "" : support::printable("Note: " + source.note + "\n");
    for (size_t i = 0; i < source.calls.size(); ++i)
      text += fmt::format("\nCall {}\n{}", i, show_case(source.calls[i]));
    return text;
  }
  const Op& op = op_of(source);
  std::string text = fmt::format("Op: {}\n", source.op);
  if (!source.note.empty()) text += fmt::format("Note: {}\n", source.note);
  if (source.conditions != Conditions()) {
    text += fmt::format("Run with: {}\n", conditions_text(source.conditions));
  }
  text += "Arguments:\n";
  op.for_each_argument(source, [&](const std::string& key, const Parameter& parameter) {
    text += fmt::format("  {} = {}\n", key, argument_text(source.args.at(key), parameter));
  });
  return support::printable(text + expectation_text(source, op));
}

}  // namespace kvassay::harness
