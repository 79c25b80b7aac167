#include "harness/declared/spread.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/real.h"

namespace kvassay::harness {
namespace {

bool has_same_bits(const TensorData& one, const TensorData& other, int64_t first, int64_t count) {
  return std::memcmp(one.at(first), other.at(first), count * element_bytes(one.dtype)) == 0;
}

}  // namespace

double value_at(const TensorData& tensor, int64_t index) {
  return is_float(tensor.dtype) ? load_real(tensor.dtype, tensor.at(index))
                                : static_cast<double>(load_number(tensor.dtype, tensor.at(index)));
}

Spread::Spread(const TensorSpec& tensor, const TensorData& given, const TensorData& exact)
    : exact_(&exact),
      is_in_place_(tensor.role == TensorSpec::Role::kInOut),
      width_(std::max<int64_t>(exact.shape.empty() ? 1 : exact.shape.back(), 1)),
      has_row_(exact.count() / width_) {
  if (!is_in_place_) elements_.reserve(exact.count());
  add_sample(given, exact);
}

void Spread::add_changed_rows(const TensorData& given, const TensorData& result) {
  for (int64_t row = 0; row < std::ssize(has_row_); ++row) {
    const int64_t first = row * width_;
    if (has_row_[row] || (is_in_place_ && has_same_bits(given, result, first, width_))) continue;
    has_row_[row] = true;
    rows_.push_back({first});
    for (int64_t i = first; i < first + width_; ++i)
      elements_.push_back({.exact = value_at(*exact_, i), .is_written = !is_in_place_});
  }
}

void Spread::add_sample(const TensorData& given, const TensorData& result) {
  add_changed_rows(given, result);
  auto element = elements_.begin();
  for (const Row& row : rows_) {
    for (int64_t i = row.first; i < row.first + width_; ++i, ++element) {
      const double value = value_at(result, i);
      element->is_written = element->is_written || !has_same_bits(given, result, i, 1);
      element->low = std::min(element->low, std::isnan(value) ? -HUGE_VAL : value);
      element->high = std::max(element->high, std::isnan(value) ? HUGE_VAL : value);
    }
  }
}

void Spread::add_noise(const TensorData& in_float64, const TensorData& in_float32) {
  auto element = elements_.begin();
  for (Row& row : rows_) {
    for (int64_t i = row.first; i < row.first + width_; ++i, ++element) {
      const double difference = std::abs(value_at(in_float64, i) - value_at(in_float32, i));
      if (element->is_written && std::isfinite(difference))
        row.noise = std::max(row.noise, difference);
    }
  }
}

}  // namespace kvassay::harness
