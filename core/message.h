// The text of error messages. Values print as Python and PyTorch print them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "core/tensor.h"

namespace kvassay {

std::string to_text(int64_t value);
std::string to_text(std::string_view text);
std::string to_text(DType dtype);                    // torch.int64
std::string to_text(Device device);                  // cuda:0
std::string to_text(std::span<const int64_t> dims);  // (9,)

// `pattern` with every `placeholder` replaced by `text`.
std::string replace_all(std::string pattern, std::string_view placeholder, std::string_view text);

// `pattern` with its {placeholders} replaced by `values`, in order.
std::string fill_placeholders(std::string_view pattern, std::span<const std::string> values);

}  // namespace kvassay
