// Records the range of values that each element of one result has taken, over the reference's runs
// on nudged inputs.
#pragma once

#include <vector>

#include "harness/declared/spec.h"

namespace kvassay::harness {

// A row runs along the last axis. For an InOut tensor, only the rows that some run has changed are
// stored, since a call may write a few rows of a very large cache.
class Spread {
 public:
  struct Element {
    double exact;
    double low = exact;
    double high = exact;
    bool is_written = true;
  };
  struct Row {
    int64_t first;  // The index in the tensor of the row's first element.
    // The largest difference seen between a run in float32 and the same run in float64.
    double noise = 0;
  };

  // `given` is the tensor before the reference's run, and `exact` is the tensor after it.
  Spread(const TensorSpec& tensor, const TensorData& given, const TensorData& exact);

  void add_sample(const TensorData& given, const TensorData& result);
  void add_noise(const TensorData& in_float64, const TensorData& in_float32);

  const std::vector<Row>& rows() const { return rows_; }
  std::span<const Element> elements_of(size_t row) const {
    return std::span(elements_).subspan(row * width_, width_);
  }

 private:
  void add_changed_rows(const TensorData& given, const TensorData& result);

  const TensorData* exact_;
  bool is_in_place_;
  int64_t width_;
  std::vector<bool> has_row_;
  std::vector<Row> rows_;
  std::vector<Element> elements_;
};

double value_at(const TensorData& tensor, int64_t index);  // Reads an element of any dtype.

}  // namespace kvassay::harness
