// Lists, shapes and large numbers as some of SGLang's messages print them.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace kvassay {

inline std::string python_list(std::span<const int64_t> values) {
  std::string items;
  for (const int64_t value : values) items += (items.empty() ? "" : ", ") + std::to_string(value);
  return "[" + items + "]";
}

inline std::string torch_size(std::span<const int64_t> shape) {
  return "torch.Size(" + python_list(shape) + ")";
}

// Prints the product of two positive numbers, which may need more than 64 bits.
inline std::string python_product(int64_t a, int64_t b) {
  std::string digits;
  for (__uint128_t rest = static_cast<__uint128_t>(a) * b; rest > 0; rest /= 10)
    digits.insert(digits.begin(), static_cast<char>('0' + rest % 10));
  return digits;
}

}  // namespace kvassay
