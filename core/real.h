// Single elements of the float dtypes, on the host.
#pragma once

#include <cstdint>
#include <cstring>

#include "core/dtype.h"
#include "core/float16.h"
#include "core/float8.h"

namespace kvassay {

// The address may have any alignment.
inline double load_real(DType dtype, const void* from) {
  if (dtype == DType::kFloat8E4m3fn) return decode_e4m3fn(*static_cast<const uint8_t*>(from));
  if (dtype == DType::kFloat8E5m2) return decode_e5m2(*static_cast<const uint8_t*>(from));
  if (dtype == DType::kFloat64) {
    double value = 0;
    std::memcpy(&value, from, sizeof(value));
    return value;
  }
  if (dtype == DType::kFloat32) {
    float value = 0;
    std::memcpy(&value, from, sizeof(value));
    return value;
  }
  uint16_t bits = 0;
  std::memcpy(&bits, from, sizeof(bits));
  return (dtype == DType::kFloat16 ? kFloat16 : kBfloat16).decode(bits);
}

inline void store_real(DType dtype, void* to, double value) {
  if (element_bytes(dtype) == 1) {
    *static_cast<uint8_t*>(to) =
        dtype == DType::kFloat8E5m2 ? encode_e5m2(value) : encode_e4m3fn(value);
    return;
  }
  if (dtype == DType::kFloat64) {
    std::memcpy(to, &value, sizeof(value));
    return;
  }
  if (dtype == DType::kFloat32) {
    const auto narrow = static_cast<float>(value);
    std::memcpy(to, &narrow, sizeof(narrow));
    return;
  }
  const uint16_t bits = (dtype == DType::kFloat16 ? kFloat16 : kBfloat16).encode(value);
  std::memcpy(to, &bits, sizeof(bits));
}

}  // namespace kvassay
