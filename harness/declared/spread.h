// How far the runs of a reference have moved each element of one result.
#pragma once

#include <vector>

#include "harness/declared/spec.h"

namespace kvassay::harness {

// A row runs along the last axis. Of an InOut, only the rows that some run has changed are held,
// since a call may write a few rows of a very large cache.
class Spread {
 public:
  struct Element {
    double exact;
    double low = exact;
    double high = exact;
    bool is_written = true;
  };
  struct Row {
    int64_t first;     // Its first element's place in the tensor.
    double noise = 0;  // How far a run in float32 has been from the same run in float64.
  };

  // `given` is the tensor as the reference got it, and `exact` as it left it.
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

double value_at(const TensorData& tensor, int64_t index);  // Of any dtype.

}  // namespace kvassay::harness
