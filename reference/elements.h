// Single elements and rows of tensors of any dtype, and the estimates of float results.
#pragma once

#include <Eigen/Core>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <unordered_set>

#include "core/tensor.h"
#include "reference/outcome.h"

namespace kvassay::reference {

inline constexpr double kFloatRounding =
    0x1p-24;  // The largest relative error of one step in float32.

// Returns the sub-tensor at one index of the first dimension.
Tensor part(const Tensor& tensor, int64_t index);
Tensor part(const Tensor& tensor, int64_t index, int64_t next_index);

int64_t integer_at(const Tensor& list, int64_t index);
int64_t only_integer(const Tensor& tensor);  // A value above the largest int64 saturates.
Eigen::ArrayXd load_row(const Tensor& row);
void copy_row(const Tensor& to, const Tensor& from);  // Copies the bits unchanged.

double rounded(DType dtype, double value);
// Returns the estimate for a value that is computed with at most this error and then rounded once.
// An error that is not finite allows any value.
Estimate rounded_estimate(DType dtype, double exact, double error);

// Rounds the estimates into the start of one row of a result, and keeps them in the outcome.
// `row_index` counts the rows along all dimensions but the last.
void store_row(Outcome& outcome, const std::string& name, const Tensor& result, int64_t row_index,
               std::span<const Estimate> estimates);

// Tells which rows of a pool a call writes, and whether its indices are bad.
class WrittenRows {
 public:
  WrittenRows(int64_t rows, Outcome& outcome) : rows_(rows), outcome_(outcome) {}

  // Records a write to the row. Returns false for a negative row, which is padding, and for a row
  // that is bad data.
  bool claim(int64_t row);
  // Records bad data that a kernel must notice.
  void flag();
  // With bad data the results are unspecified, so this drops their estimates.
  Outcome finish(const std::optional<Tensor>& status);

 private:
  int64_t rows_;
  Outcome& outcome_;
  std::unordered_set<int64_t> claimed_;
};

}  // namespace kvassay::reference
