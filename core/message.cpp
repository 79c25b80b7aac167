#include "core/message.h"

#include <stdexcept>

namespace kvassay {

std::string to_text(int64_t value) { return std::to_string(value); }
std::string to_text(std::string_view text) { return std::string(text); }
std::string to_text(DType dtype) { return "torch." + std::string(dtype_name(dtype)); }

std::string to_text(Device device) {
  return device.kind == Device::Kind::kHost ? "cpu" : "cuda:" + std::to_string(device.index);
}

std::string to_text(std::span<const int64_t> dims) {
  std::string text = "(";
  for (size_t i = 0; i < dims.size(); ++i) text += (i == 0 ? "" : ", ") + std::to_string(dims[i]);
  return text + (dims.size() == 1 ? ",)" : ")");
}

std::string replace_all(std::string pattern, std::string_view placeholder, std::string_view text) {
  for (size_t at = pattern.find(placeholder); at != std::string::npos;
       at = pattern.find(placeholder, at + text.size())) {
    pattern.replace(at, placeholder.size(), text);
  }
  return pattern;
}

std::string fill_placeholders(std::string_view pattern, std::span<const std::string> values) {
  std::string text;
  for (const std::string& value : values) {
    const size_t close = pattern.find('}');
    if (close == std::string_view::npos) throw std::logic_error("a message lacks a placeholder");
    text += pattern.substr(0, pattern.find('{'));
    text += value;
    pattern.remove_prefix(close + 1);
  }
  return text += pattern;
}

}  // namespace kvassay
