// One block scans each chunk of requests. With several chunks, a launch before it sums each one.
#include "core/arithmetic.h"
#include "optimized/canary/plan_offsets.cuh"
#include "optimized/device/launch.cuh"
#include "optimized/ops.h"

namespace kvassay {
namespace {

// The whole block calls this, and only its first `live` threads hold values.
__device__ Sums block_total(Sums mine, int live) {
  Sums total{};
  block_running_sum(mine, live, total);
  return total;
}

// Runs on every chunk but the last, so its chunks are full.
__global__ void __launch_bounds__(kPlanThreads)
    sum_chunks_kernel(const __grid_constant__ Pending<OffsetsParams> pending) {
  const OffsetsParams& p = pending.wait();
  const auto [request, new_tokens] =
      load_work(p.batch, block_in_grid() * kPlanThreads + thread_in_block());
  const Sums total = block_total({request.entries(), new_tokens}, kPlanThreads);
  if (thread_in_block() == 0) p.chunk_sums[block_in_grid()] = total;
}

__global__ void __launch_bounds__(kPlanThreads)
    offsets_kernel(const __grid_constant__ Pending<OffsetsParams> pending) {
  const OffsetsParams& p = pending.wait();
  const int chunk = block_in_grid();
  Sums before{};
  if (chunk > 0) {
    for (int earlier = thread_in_block(); earlier < chunk; earlier += kPlanThreads)
      before = before + p.chunk_sums[earlier];
    before = block_total(before, min(chunk, kPlanThreads));
  }
  const bool is_last = chunk == blocks_in_grid() - 1;
  write_offsets(p, chunk * kPlanThreads, is_last ? p.batch.size : (chunk + 1) * kPlanThreads,
                before);
}

int64_t chunk_count(int64_t batch_size) {
  return batch_size <= kOneBlockRequests ? 1 : ceil_div(batch_size, kPlanThreads);
}

}  // namespace

int64_t plausible_batch_size(const PlanBatch& batch) {
  return std::clamp<int64_t>(batch.req_pool_indices.shape[0], 0, kMaxBatch);
}

int64_t chunk_sums_bytes(int64_t batch_size) {
  return (chunk_count(batch_size) - 1) * static_cast<int64_t>(sizeof(Sums));
}

OffsetsParams make_offsets_params(const PlanOffsetsArgs& args) {
  const PlanBatch& batch = args.batch;
  const auto& mapping = batch.full_to_swa_index_mapping;
  return {.batch = {.size = static_cast<int>(batch.req_pool_indices.shape[0]),
                    .rows = batch.req_pool_indices.as<const int64_t>(),
                    .prefix_lens = batch.prefix_lens.as<const int64_t>(),
                    .extend_lens = batch.extend_seq_lens.as<const int64_t>(),
                    .slots = {batch.req_to_token.as<const int32_t>(), batch.req_to_token.shape[0],
                              batch.req_to_token.shape[1]},
                    .mapping = data_or_null<const int64_t>(mapping),
                    .mapping_length = mapping ? mapping->shape[0] : 0,
                    .window = batch.swa_window_size > 0 ? batch.swa_window_size : kInt64Max},
          .verify_capacity = static_cast<int32_t>(std::min(args.verify_capacity, kInt32Max)),
          .verify_offsets = args.out_verify_offsets_scratch.as<int64_t>(),
          .write_offsets = args.out_write_offsets.as<int64_t>(),
          .seeds = args.out_write_seed_slot_indices.as<int64_t>(),
          .verify_num_valid = args.out_verify_num_valid.as<int32_t>(),
          .verify_enable = args.out_verify_enable.as<int32_t>(),
          .write_num_valid = args.out_write_num_valid_reqs.as<int32_t>(),
          .chunk_sums = nullptr,
          .status = data_or_null<int32_t>(args.status)};
}

void launch_offsets(const OffsetsParams& params, cudaStream_t stream) {
  const int64_t chunks = chunk_count(params.batch.size);
  if (chunks > 1) {
    Kernel<OffsetsParams>{sum_chunks_kernel, kPlanThreads}.launch(chunks - 1, stream, params);
  }
  Kernel<OffsetsParams>{offsets_kernel, kPlanThreads}.launch(chunks, stream, params);
}

int64_t workspace_bytes(const PlanOffsetsArgs& args, std::string_view /*variant*/) {
  return chunk_sums_bytes(plausible_batch_size(args.batch));
}

LaunchInfo plan_offsets(const PlanOffsetsArgs& args, const LaunchOptions& options) {
  check(args);
  const std::string_view variant = choose_variant(options.variant, {{"chunked"}});
  require_workspace(options.workspace, workspace_bytes(args));
  OffsetsParams params = make_offsets_params(args);
  params.chunk_sums = static_cast<Sums*>(options.workspace.data);
  const CurrentDevice device(args.out_verify_offsets_scratch.device);
  launch_offsets(params, options.stream);
  return {variant};
}

}  // namespace kvassay
