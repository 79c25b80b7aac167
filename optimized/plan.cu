// A warp owns a tile of consecutive verify entries and finds their requests in the running sums.
// For a batch of one chunk, every block scans the batch for itself into shared memory, which is
// cheaper than a second launch, and one more block writes the outputs of the offsets stage.
#include "core/arithmetic.h"
#include "optimized/device/launch.cuh"
#include "optimized/device/plan_offsets.cuh"
#include "optimized/device/segments.cuh"
#include "optimized/ops.h"

namespace kvassay {
namespace {

constexpr int kEntriesPerLane = 4;
constexpr int kTileEntries = kEntriesPerLane * kWarpSize;
// More blocks than this only repeat the scan, and slow the launch of a small plan.
constexpr int kBlocksPerMultiprocessor = 4;

struct Params {
  OffsetsParams offsets;
  int64_t write_offsets_length;
  Table tokens;               // No cells if there is no token table.
  const int64_t* valid_lens;  // [batch size], or null if there is no token table
  int64_t token_offset;
  int64_t* out_slots;  // Each [verify_capacity].
  int64_t* out_tokens;
  int64_t* out_positions;
  int64_t* out_previous;
};

struct Entry {
  int64_t position;
  int64_t slot;
  int64_t previous;
  int64_t token;
};

// Its loads do not depend on each other, so that they are all in flight together.
__device__ Entry gather_entry(const Params& p, int index, const Request& request, int64_t place,
                              bool& bad) {
  const BatchParams& batch = p.offsets.batch;
  Entry entry{.position = request.start + place, .slot = -1, .previous = -1, .token = -1};
  entry.slot = batch.full_slot(request.row, entry.position, bad);
  if (entry.position > 0) entry.previous = batch.full_slot(request.row, entry.position - 1, bad);
  if (p.valid_lens != nullptr) {
    const int64_t col = wrapping_add(entry.position, p.token_offset);
    const bool exists = p.tokens.holds(request.row, col);
    const int64_t token = exists ? p.tokens.at(request.row, col) : -1;
    const bool needed = col >= 0 && col < __ldg(p.valid_lens + index);
    bad |= needed && !exists;
    if (needed) entry.token = token;
  }
  return entry;
}

__device__ void write_tile(const Params& p, const int64_t* offsets, int64_t begin, int64_t end) {
  const BatchParams& batch = p.offsets.batch;
  const SegmentRange requests = warp_find_segments(offsets, batch.size, begin, end);
  Entry entries[kEntriesPerLane];
  bool bad = false;

  // Lanes past the end repeat the last entry, which keeps the loads free of branches.
  const auto entry_index = [&](int i) { return begin + int64_t{i} * kWarpSize + lane_in_warp(); };
  if (requests.first == requests.last) {
    const Request request = batch.request(requests.first);
    const int64_t first_entry = offsets[requests.first];
#pragma unroll
    for (int i = 0; i < kEntriesPerLane; ++i) {
      const int64_t entry = min(entry_index(i), end - 1);
      entries[i] = gather_entry(p, requests.first, request, entry - first_entry, bad);
    }
  } else {
#pragma unroll
    for (int i = 0; i < kEntriesPerLane; ++i) {
      const int64_t entry = min(entry_index(i), end - 1);
      const int index = find_segment(offsets, requests.first, requests.last, entry);
      entries[i] = gather_entry(p, index, batch.request(index), entry - offsets[index], bad);
    }
  }

#pragma unroll
  for (Entry& entry : entries) {
    entry.slot = batch.translate(entry.slot, bad);
    entry.previous = batch.translate(entry.previous, bad);
  }
#pragma unroll
  for (int i = 0; i < kEntriesPerLane; ++i) {
    const int64_t entry = entry_index(i);
    if (entry >= end) break;
    p.out_positions[entry] = entries[i].position;
    p.out_slots[entry] = entries[i].slot;
    p.out_previous[entry] = entries[i].previous;
    p.out_tokens[entry] = entries[i].token;
  }
  if (bad) flag_bad_data(p.offsets.status);
}

// `offsets` holds the running sums of the verify counts, [batch size + 1].
__device__ void write_entries(const Params& p, const int64_t* offsets, Team team) {
  const int64_t first_unused = p.offsets.batch.size + 1;
  for (int64_t i = first_unused + team.thread(); i < p.write_offsets_length; i += team.threads()) {
    p.offsets.write_offsets[i] = 0;
  }
  const int64_t total = offsets[p.offsets.batch.size];
  if (total > p.offsets.verify_capacity) return;
  for (int64_t begin = team.warp() * kTileEntries; begin < total;
       begin += team.warps() * kTileEntries) {
    write_tile(p, offsets, begin, min(begin + kTileEntries, total));
  }
}

__global__ void __launch_bounds__(kPlanThreads, kBlocksPerMultiprocessor)
    entries_kernel(const Params p) {
  write_entries(p, p.offsets.verify_offsets, whole_grid());
}

__global__ void __launch_bounds__(kPlanThreads, kBlocksPerMultiprocessor)
    fused_kernel(const Params p) {
  if (block_in_grid() == 0) return write_chunk_offsets(p.offsets, 0, {});

  __shared__ int64_t offsets[kPlanChunkRequests + 1];
  const BatchParams& batch = p.offsets.batch;
  int64_t total = 0;
  for (int first = 0; first < batch.size; first += kPlanThreads) {
    const int index = first + thread_in_block();
    const int64_t entries = index < batch.size ? batch.request(index).entries() : 0;
    const int64_t end = block_running_sum(entries, min(batch.size - first, kPlanThreads), total);
    if (index < batch.size) offsets[index + 1] = end;
  }
  if (thread_in_block() == 0) offsets[0] = 0;
  __syncthreads();  // The offsets are complete.
  write_entries(p, offsets, {block_in_grid() - 1, blocks_in_grid() - 1});
}

Params make_params(const PlanArgs& args) {
  const VerifyPlan& entries = args.verify_plan;
  Params params{.offsets = make_offsets_params(
                    {.batch = args.batch,
                     .verify_capacity = args.verify_capacity,
                     .out_verify_offsets_scratch = {},
                     .out_write_offsets = args.write_plan.write_offsets,
                     .out_write_seed_slot_indices = args.write_plan.write_seed_slot_indices,
                     .out_verify_num_valid = entries.verify_num_valid,
                     .out_verify_enable = entries.enable,
                     .out_write_num_valid_reqs = args.write_plan.write_num_valid_reqs,
                     .status = args.status}),
                .write_offsets_length = args.write_plan.write_offsets.shape[0],
                .tokens = {},
                .valid_lens = nullptr,
                .token_offset = args.kv_token_id_vs_position_offset,
                .out_slots = entries.verify_slot_indices.as<int64_t>(),
                .out_tokens = entries.verify_expected_tokens.as<int64_t>(),
                .out_positions = entries.verify_expected_positions.as<int64_t>(),
                .out_previous = entries.verify_prev_slot_indices.as<int64_t>()};
  if (const auto& table = args.req_to_verify_expected_tokens) {
    params.tokens = {table->as<const int32_t>(), table->shape[0], table->shape[1]};
    params.valid_lens = data_or_null<const int64_t>(args.req_to_verify_expected_tokens_valid_lens);
  }
  return params;
}

// Only the device knows how many entries there are; this is enough blocks for the most there can
// be.
int64_t wanted_blocks(const Params& p) {
  const BatchParams& batch = p.offsets.batch;
  const int64_t most_entries =
      std::min<int64_t>(saturating_multiply(batch.size, std::min(batch.window, batch.slots.cols)),
                        p.offsets.verify_capacity);
  return ceil_div(std::max(most_entries, p.write_offsets_length), kEntriesPerLane * kPlanThreads);
}

}  // namespace

int64_t workspace_bytes(const PlanArgs& args, std::string_view variant) {
  const int64_t batch_size = plausible_batch_size(args.batch);
  if (batch_size <= kPlanChunkRequests && variant != "chunked") return 0;
  return chunk_sums_bytes(batch_size) + (batch_size + 1) * static_cast<int64_t>(sizeof(int64_t));
}

LaunchInfo plan(const PlanArgs& args, const LaunchOptions& options) {
  check(args);
  Params params = make_params(args);
  const int batch_size = params.offsets.batch.size;
  const std::string_view variant =
      choose_variant(options.variant, {{"fused", batch_size <= kPlanChunkRequests}, {"chunked"}});
  require_workspace(options.workspace, workspace_bytes(args, variant));

  const CurrentDevice device(args.verify_plan.verify_slot_indices.device);
  const bool fused = variant == "fused";
  const Kernel<Params> kernel{fused ? fused_kernel : entries_kernel, kPlanThreads};
  const int64_t resident = kernel.resident_blocks(device, kBlocksPerMultiprocessor);
  if (fused) {
    const int64_t blocks = std::min(1 + wanted_blocks(params), std::max<int64_t>(resident, 2));
    kernel.launch(blocks, options.stream, params);
  } else {
    auto* workspace = static_cast<std::byte*>(options.workspace.data);
    params.offsets.chunk_sums = reinterpret_cast<Sums*>(workspace);
    params.offsets.verify_offsets =
        reinterpret_cast<int64_t*>(workspace + chunk_sums_bytes(batch_size));
    launch_offsets(params.offsets, options.stream);
    kernel.launch(std::min(wanted_blocks(params), resident), options.stream, params);
  }
  return {variant};
}

}  // namespace kvassay
