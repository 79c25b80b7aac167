#include "harness/cases/element.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/real.h"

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
  const auto [lowest, largest] = finite_range(dtype);
  return value == std::trunc(value) && value >= lowest && value <= largest;
}

}  // namespace

std::pair<Number, Number> finite_range(DType dtype) {
  const auto about_zero = [](Number largest) { return std::pair(-largest, largest); };
  switch (dtype) {
    case DType::kBool:
      return {0, 1};
    case DType::kFloat8E4m3fn:
      return about_zero(kLargestE4m3fn);
    case DType::kFloat8E5m2:
      return about_zero(kLargestE5m2);
    case DType::kFloat16:
      return about_zero(65504);
    case DType::kBfloat16:
      return about_zero(0x1.FEp127);
    case DType::kFloat32:
      return about_zero(std::numeric_limits<float>::max());
    case DType::kFloat64:
      return about_zero(std::numeric_limits<double>::max());
    default:
      const auto half = static_cast<Number>(uint64_t{1} << (8 * element_bytes(dtype) - 1));
      return is_unsigned(dtype) ? std::pair(Number{0}, 2 * half - 1) : std::pair(-half, half - 1);
  }
}

double rounded_to(DType dtype, double value) {
  uint64_t element = 0;
  store_real(dtype, &element, value);
  return load_real(dtype, &element);
}

int64_t load_integer(DType dtype, const std::byte* from) {
  switch (dtype) {
    case DType::kInt64:
    case DType::kUint64:
      return load<int64_t>(from);
    case DType::kUint32:
      return load<uint32_t>(from);
    case DType::kUint16:
      return load<uint16_t>(from);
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
  if (is_float(dtype)) return load_real(dtype, from);
  if (dtype == DType::kUint64) return static_cast<Number>(load<uint64_t>(from));
  return static_cast<Number>(load_integer(dtype, from));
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
    case DType::kFloat8E5m2:
      store(to, encode_e5m2(static_cast<double>(value)));
      break;
    default:
      if (!fits_integer(dtype, value)) return false;
      store_integer(dtype, to,
                    value < 0 ? static_cast<int64_t>(value)
                              : std::bit_cast<int64_t>(static_cast<uint64_t>(value)));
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
  if (dtype == DType::kUint64 && load<int64_t>(from) < 0)
    return fmt::format("{:#018x}", load<uint64_t>(from));
  if (!is_float(dtype)) return integer_text(load_integer(dtype, from));
  const Number value = load_number(dtype, from);
  return dtype == DType::kFloat64 ? fmt::format("{}", static_cast<double>(value))
                                  : fmt::format("{}", static_cast<float>(value));
}

}  // namespace kvassay::harness
