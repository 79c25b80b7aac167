#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace kvassay {

enum class DType : uint8_t {
  kBool,
  kUint8,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
  kFloat8E4m3fn,
};

struct DTypeTraits {
  DType dtype;
  std::string_view name;
  int64_t bytes;
  bool is_float;
};

inline constexpr std::array<DTypeTraits, 11> kDTypes{{
    {DType::kBool, "bool", 1, false},
    {DType::kUint8, "uint8", 1, false},
    {DType::kInt8, "int8", 1, false},
    {DType::kInt16, "int16", 2, false},
    {DType::kInt32, "int32", 4, false},
    {DType::kInt64, "int64", 8, false},
    {DType::kFloat16, "float16", 2, true},
    {DType::kBfloat16, "bfloat16", 2, true},
    {DType::kFloat32, "float32", 4, true},
    {DType::kFloat64, "float64", 8, true},
    {DType::kFloat8E4m3fn, "float8_e4m3fn", 1, true},
}};

constexpr const DTypeTraits& traits(DType dtype) { return kDTypes.at(static_cast<size_t>(dtype)); }
constexpr std::string_view dtype_name(DType dtype) { return traits(dtype).name; }
constexpr int64_t element_bytes(DType dtype) { return traits(dtype).bytes; }
constexpr bool is_float(DType dtype) { return traits(dtype).is_float; }

}  // namespace kvassay
