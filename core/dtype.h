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
  kFloat8E5m2,
  kUint16,
  kUint32,
  kUint64,
};

struct DTypeTraits {
  DType dtype;
  std::string_view name;
  int64_t bytes;
  bool is_float;
  bool is_unsigned = false;
};

inline constexpr std::array<DTypeTraits, 15> kDTypes{{
    {DType::kBool, "bool", 1, false, true},
    {DType::kUint8, "uint8", 1, false, true},
    {DType::kInt8, "int8", 1, false},
    {DType::kInt16, "int16", 2, false},
    {DType::kInt32, "int32", 4, false},
    {DType::kInt64, "int64", 8, false},
    {DType::kFloat16, "float16", 2, true},
    {DType::kBfloat16, "bfloat16", 2, true},
    {DType::kFloat32, "float32", 4, true},
    {DType::kFloat64, "float64", 8, true},
    {DType::kFloat8E4m3fn, "float8_e4m3fn", 1, true},
    {DType::kFloat8E5m2, "float8_e5m2", 1, true},
    {DType::kUint16, "uint16", 2, false, true},
    {DType::kUint32, "uint32", 4, false, true},
    {DType::kUint64, "uint64", 8, false, true},
}};

constexpr const DTypeTraits& traits(DType dtype) { return kDTypes.at(static_cast<size_t>(dtype)); }
constexpr std::string_view dtype_name(DType dtype) { return traits(dtype).name; }
constexpr int64_t element_bytes(DType dtype) { return traits(dtype).bytes; }
constexpr bool is_float(DType dtype) { return traits(dtype).is_float; }
constexpr bool is_unsigned(DType dtype) { return traits(dtype).is_unsigned; }

}  // namespace kvassay
