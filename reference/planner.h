// The first stage of a plan, and the slot look-up that both stages use.
#pragma once

#include <cstdint>

#include "core/ops/plan_offsets.h"
#include "reference/views.h"

namespace kvassay::reference {

class Planner {
 public:
  struct Request {
    int64_t row = 0;
    int64_t start = 0;  // Positions [start, prefix) are verified.
    int64_t prefix = 0;
    int64_t extend = 0;
  };

  explicit Planner(const PlanBatch& batch) : batch_(batch) {}

  int64_t batch_size() const { return batch_.req_pool_indices.shape[0]; }
  Request request(int64_t index) const;

  // These two return -1 for a cell that does not exist, and record that as bad data.
  int64_t cell(const Tensor& table, int64_t row, int64_t column);
  int64_t slot(int64_t row, int64_t position);

  // Fills every output of `args`, which need not have passed its rules.
  void write_offsets(const PlanOffsetsArgs& args);

  bool saw_bad_data() const { return bad_data_; }

 private:
  int64_t add_length(int64_t sum, int64_t length);

  const PlanBatch& batch_;
  bool bad_data_ = false;
};

}  // namespace kvassay::reference
