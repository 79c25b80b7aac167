// Each block handles one request at a time.
#include "guard/token_table.h"

#include "optimized/device/launch.cuh"
#include "optimized/guard_step/guard_half.cuh"

namespace kvassay::guard {
namespace {

constexpr int kThreads = 4 * kWarpSize;

struct Params {
  GuardHalf reporter;
  int32_t* table;  // [rows, columns]
  int64_t rows;
  int64_t columns;
  int64_t* known;
  const int64_t* request_rows;  // Each [requests].
  const int64_t* starts;
  const int64_t* lengths;  // Null if each request has one token.
  int64_t requests;
  const int64_t* tokens;
  int64_t token_count;
};

// A length is capped so that sums cannot overflow. A length that was too long is still too long
// after that.
__device__ int64_t length_of(const Params& p, int64_t request) {
  if (p.lengths == nullptr) return 1;
  if (__ldg(p.request_rows + request) == 0) return 0;
  return min(__ldg(p.lengths + request), p.token_count + 1);
}

// Counts the tokens of the requests [first, end).
__device__ int64_t warp_count_tokens(const Params& p, int64_t first, int64_t end) {
  if (p.lengths == nullptr) return end - first;
  int64_t sum = 0;
  for (int64_t i = first + lane_in_warp(); i < end; i += kWarpSize)
    sum += max(length_of(p, i), int64_t{0});
  return warp_sum(sum);
}

__global__ void __launch_bounds__(kThreads)
    record_kernel(const __grid_constant__ Pending<Params> pending) {
  const Params& p = pending.wait();
  int64_t begin = 0;
  int64_t counted = 0;
  for (int64_t request = block_in_grid(); request < p.requests; request += blocks_in_grid()) {
    begin += warp_count_tokens(p, counted, request);
    counted = request;
    const int64_t row = __ldg(p.request_rows + request);
    const int64_t start = __ldg(p.starts + request);
    const int64_t length = length_of(p, request);
    if (row == 0) continue;
    if (!in_range(row, p.rows) || start < 0 || length < 0 || begin + length > p.token_count) {
      const int64_t number = start < 0 ? start : length < 0 ? length : begin + length;
      warp_report_request(p.reporter, thread_in_block() == 0, in_range(row, p.rows) ? number : row,
                          row);
      continue;
    }

    const int64_t first = min(start, p.columns);
    const int64_t end = min(first + length, p.columns);
    const int64_t stale_end = max(p.known[row], end);
    for (int64_t column = first + thread_in_block(); column < stale_end; column += kThreads) {
      p.table[row * p.columns + column] =
          column < end ? static_cast<int32_t>(__ldg(p.tokens + begin + column - first)) : -1;
    }
    __syncthreads();  // Every thread must have read known[row] before it changes.
    if (thread_in_block() == 0) p.known[row] = end;
  }
}

}  // namespace

TokenTable::TokenTable(const GuardConfig& config, Memory& memory) {
  const Tensor& slots = config.req_to_token;
  const int64_t offset =
      std::max(config.groups.front().token_offset, config.groups.back().token_offset);
  tokens_ = memory.tensor(DType::kInt32, {slots.shape[0], slots.shape[1] + offset}, 0xFF);
  known_ = memory.tensor(DType::kInt64, {slots.shape[0]});
}

void TokenTable::record(const GuardTokens& tokens, const Group& reporter,
                        cudaStream_t stream) const {
  const Params params{
      .reporter = make_guard_half(reporter.args(), reporter.extras(), GuardLaunch::kHead, false),
      .table = tokens_.as<int32_t>(),
      .rows = tokens_.shape[0],
      .columns = tokens_.shape[1],
      .known = known_.as<int64_t>(),
      .request_rows = tokens.req_pool_indices.as<const int64_t>(),
      .starts = tokens.start_lens.as<const int64_t>(),
      .lengths = data_or_null<const int64_t>(tokens.lens),
      .requests = tokens.req_pool_indices.shape[0],
      .tokens = tokens.tokens.as<const int64_t>(),
      .token_count = tokens.tokens.shape[0]};
  const Kernel<Params> kernel{record_kernel, kThreads};
  const CurrentDevice device(tokens_.device);
  kernel.launch(std::clamp<int64_t>(params.requests, 1, kernel.resident_blocks(device)), stream,
                params);
}

}  // namespace kvassay::guard
