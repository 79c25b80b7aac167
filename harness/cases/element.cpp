#include "harness/cases/element.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/float16.h"
#include "core/float8.h"

namespace kvassay::harness {
namespace {

static_assert(std::numeric_limits<Number>::digits >= 64);
static_assert(std::endian::native == std::endian::little);

template <class T>
T load(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <class T>
void store(std::byte* to, T value) {
  std::memcpy(to, &value, sizeof(T));
}

bool fits_integer(DType dtype, Number value) {
  if (value != std::trunc(value)) return false;
  if (dtype == DType::kBool) return value == 0 || value == 1;
  if (dtype == DType::kUint8) return value >= 0 && value <= 255;
  const auto limit = static_cast<Number>(uint64_t{1} << (8 * element_bytes(dtype) - 1));
  return value >= -limit && value < limit;
}

}  // namespace

int64_t load_integer(DType dtype, const std::byte* from) {
  switch (dtype) {
    case DType::kInt64:
      return load<int64_t>(from);
    case DType::kInt32:
      return load<int32_t>(from);
    case DType::kInt16:
      return load<int16_t>(from);
    case DType::kInt8:
      return load<int8_t>(from);
    default:
      return load<uint8_t>(from);
  }
}

void store_integer(DType dtype, std::byte* to, int64_t value) {
  switch (element_bytes(dtype)) {
    case 8:
      return store(to, value);
    case 4:
      return store(to, static_cast<int32_t>(value));
    case 2:
      return store(to, static_cast<int16_t>(value));
    default:
      return store(to, static_cast<int8_t>(value));
  }
}

Number load_number(DType dtype, const std::byte* from) {
  switch (dtype) {
    case DType::kFloat16:
      return kFloat16.decode(load<uint16_t>(from));
    case DType::kBfloat16:
      return kBfloat16.decode(load<uint16_t>(from));
    case DType::kFloat32:
      return load<float>(from);
    case DType::kFloat64:
      return load<double>(from);
    case DType::kFloat8E4m3fn:
      return decode_e4m3fn(load<uint8_t>(from));
    default:
      return static_cast<Number>(load_integer(dtype, from));
  }
}

bool store_number(DType dtype, std::byte* to, Number value) {
  switch (dtype) {
    case DType::kFloat16:
      store(to, kFloat16.encode(value));
      break;
    case DType::kBfloat16:
      store(to, kBfloat16.encode(value));
      break;
    case DType::kFloat32:
      store(to, static_cast<float>(value));
      break;
    case DType::kFloat64:
      store(to, static_cast<double>(value));
      break;
    case DType::kFloat8E4m3fn:
      store(to, encode_e4m3fn(static_cast<double>(value)));
      return std::isnan(value) || !std::isnan(load_number(dtype, to));
    default:
      if (!fits_integer(dtype, value)) return false;
      store_integer(dtype, to, static_cast<int64_t>(value));
      return true;
  }
  return std::isinf(value) || !std::isinf(load_number(dtype, to));
}

std::string integer_text(int64_t value) {
  constexpr int64_t kHashLike = int64_t{1} << 48;
  if (value > -kHashLike && value < kHashLike) return std::to_string(value);
  return fmt::format("{:#018x}", static_cast<uint64_t>(value));
}

std::string element_text(DType dtype, const std::byte* from) {
  if (!is_float(dtype)) return integer_text(load_integer(dtype, from));
  const Number value = load_number(dtype, from);
  return dtype == DType::kFloat64 ? fmt::format("{}", static_cast<double>(value))
                                  : fmt::format("{}", static_cast<float>(value));
}

}  // namespace kvassay::harness
