#include "reference/elements.h"

#include <algorithm>
#include <cstring>

#include "core/arithmetic.h"
#include "core/real.h"
#include "reference/views.h"

namespace kvassay::reference {

Tensor part(const Tensor& tensor, int64_t index) {
  eigen_assert(tensor.rank > 0 && within(index, tensor.shape[0]));
  Tensor view = tensor;
  if (!tensor.is_empty())
    view.data = tensor.as<std::byte>() + index * tensor.strides[0] * element_bytes(tensor.dtype);
  std::shift_left(view.shape.begin(), view.shape.end(), 1);
  std::shift_left(view.strides.begin(), view.strides.end(), 1);
  --view.rank;
  return view;
}

Tensor part(const Tensor& tensor, int64_t index, int64_t next_index) {
  return part(part(tensor, index), next_index);
}

int64_t only_integer(const Tensor& tensor) {
  const int64_t bytes = element_bytes(tensor.dtype);
  uint64_t bits = 0;
  std::memcpy(&bits, tensor.data, bytes);
  if (is_unsigned(tensor.dtype)) return static_cast<int64_t>(std::min<uint64_t>(bits, kInt64Max));
  const int64_t unused_bits = 64 - 8 * bytes;
  return static_cast<int64_t>(bits << unused_bits) >> unused_bits;
}

int64_t integer_at(const Tensor& list, int64_t index) { return only_integer(part(list, index)); }

Eigen::ArrayXd load_row(const Tensor& row) {
  const int64_t step = row.shape[0] > 1 ? row.strides[0] * element_bytes(row.dtype) : 0;
  return Eigen::ArrayXd::NullaryExpr(row.shape[0], [&](Eigen::Index i) {
    return load_real(row.dtype, row.as<std::byte>() + i * step);
  });
}

void copy_row(const Tensor& to, const Tensor& from) {
  eigen_assert(to.dtype == from.dtype && to.shape[0] == from.shape[0]);
  const int64_t bytes = element_bytes(to.dtype);
  if (to.is_empty()) return;
  if (to.is_contiguous() && from.is_contiguous())
    return void(std::memcpy(to.data, from.data, to.shape[0] * bytes));
  for (int64_t i = 0; i < to.shape[0]; ++i)
    std::memcpy(part(to, i).data, part(from, i).data, bytes);
}

double rounded(DType dtype, double value) {
  double element = 0;
  store_real(dtype, &element, value);
  return load_real(dtype, &element);
}

Estimate rounded_estimate(DType dtype, double exact, double error) {
  if (!std::isfinite(exact)) return Estimate::non_finite();
  if (!std::isfinite(error)) return {};
  const double low = rounded(dtype, exact - error);
  const double high = rounded(dtype, exact + error);
  if (std::isinf(low) && std::isinf(high) && low != high) return {};
  return {.exact = exact,
          .bound = std::max(high - exact, exact - low),
          .low = low,
          .high = high,
          .overflow = static_cast<float>(std::isinf(low)    ? low
                                         : std::isinf(high) ? high
                                                            : 0)};
}

void store_row(Outcome& outcome, const std::string& name, const Tensor& result, int64_t row_index,
               std::span<const Estimate> estimates) {
  const Tensor row = result.rank == 2
                         ? part(result, row_index)
                         : part(result, row_index / result.shape[1], row_index % result.shape[1]);
  std::vector<Estimate>& kept = outcome.estimates[name];
  std::vector<int64_t>& places = outcome.estimated_elements[name];
  for (int64_t column = 0; column < std::ssize(estimates); ++column) {
    store_real(row.dtype, part(row, column).data, estimates[column].exact);
    kept.push_back(estimates[column]);
    places.push_back(row_index * row.shape[0] + column);
  }
}

bool WrittenRows::claim(int64_t row) {
  if (row >= rows_) flag();
  if (!within(row, rows_)) return false;
  if (claimed_.insert(row).second) return true;
  // A kernel need not notice two writers of one row, since finding them would cost more than all
  // its other work.
  if (!outcome_.bad_data) outcome_.bad_data = outcome_.status_is_open = true;
  return false;
}

Outcome WrittenRows::finish(const std::optional<Tensor>& status) {
  if (!outcome_.bad_data) return std::move(outcome_);
  return reference::finish({.bad_data = true, .status_is_open = outcome_.status_is_open}, status);
}

void WrittenRows::flag() {
  outcome_.bad_data = true;
  outcome_.status_is_open = false;
}

}  // namespace kvassay::reference
