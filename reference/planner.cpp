#include "reference/planner.h"

#include <algorithm>
#include <limits>

namespace kvassay::reference {

Planner::Request Planner::request(int64_t index) const {
  Request request{.row = vector<int64_t>(batch_.req_pool_indices)(index)};
  if (request.row == 0) return request;
  request.prefix = std::max<int64_t>(vector<int64_t>(batch_.prefix_lens)(index), 0);
  request.extend = std::max<int64_t>(vector<int64_t>(batch_.extend_seq_lens)(index), 0);
  if (batch_.swa_window_size > 0) {
    request.start = std::max<int64_t>(request.prefix - batch_.swa_window_size, 0);
  }
  return request;
}

int64_t Planner::cell(const Tensor& table, int64_t row, int64_t column) {
  const auto cells = matrix<int32_t>(table);
  if (within(row, cells.rows()) && within(column, cells.cols())) return cells(row, column);
  bad_data_ = true;
  return -1;
}

int64_t Planner::slot(int64_t row, int64_t position) {
  const int64_t full_slot = cell(batch_.req_to_token, row, position);
  if (!batch_.full_to_swa_index_mapping || full_slot < 0) return full_slot;
  const auto mapping = vector<int64_t>(*batch_.full_to_swa_index_mapping);
  if (full_slot < mapping.size()) return mapping(full_slot);
  bad_data_ = true;
  return -1;
}

int64_t Planner::add_length(int64_t sum, int64_t length) {
  constexpr int64_t kLargestSum = int64_t{1} << 62;
  if (length <= kLargestSum - sum) return sum + length;
  bad_data_ = true;
  return kLargestSum;
}

void Planner::write_offsets(const PlanOffsetsArgs& args) {
  auto verify_offsets = vector<int64_t>(args.out_verify_offsets_scratch);
  auto write_offsets = vector<int64_t>(args.out_write_offsets);
  auto seeds = vector<int64_t>(args.out_write_seed_slot_indices);

  verify_offsets(0) = 0;
  write_offsets(0) = 0;
  for (int64_t index = 0; index < batch_size(); ++index) {
    const auto [row, start, prefix, extend] = request(index);
    verify_offsets(index + 1) = add_length(verify_offsets(index), prefix - start);
    write_offsets(index + 1) = add_length(write_offsets(index), extend);
    seeds(index) = prefix > 0 && extend > 0 ? slot(row, prefix - 1) : -1;
  }

  // The count is an int32, so a plan holds no more than that whatever capacity is claimed.
  const int64_t capacity =
      std::min<int64_t>(args.verify_capacity, std::numeric_limits<int32_t>::max());
  const int64_t total = verify_offsets(batch_size());
  scalar<int32_t>(args.out_verify_num_valid) = static_cast<int32_t>(std::min(total, capacity));
  scalar<int32_t>(args.out_verify_enable) = total <= capacity ? 1 : 0;
  scalar<int32_t>(args.out_write_num_valid_reqs) = static_cast<int32_t>(batch_size());
}

}  // namespace kvassay::reference
