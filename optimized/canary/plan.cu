// A warp owns a tile of consecutive verify entries and finds their requests in the running sums.
// For a small batch, every block scans the batch for itself into shared memory, which is
// cheaper than a second launch, and one more block writes the outputs of the offsets stage.
#include "core/arithmetic.h"
#include "optimized/canary/plan_offsets.cuh"
#include "optimized/device/launch.cuh"
#include "optimized/device/segments.cuh"
#include "optimized/ops.h"

namespace kvassay {
namespace {

constexpr int kEntriesPerLane = 2;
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

// A request's entries, with their bounds checked once for all of them. Places count from its first.
struct Span {
  const int32_t* slots;   // Null if a cell that the entries need does not exist.
  const int32_t* tokens;  // That of first_token_place.
  int64_t first_position;
  int first_token_place;
  int token_count;
};

// The result means nothing for a request that overflows the plan by itself.
__device__ Span make_span(const Params& p, int index) {
  const BatchParams& batch = p.offsets.batch;
  const int64_t known_tokens = p.valid_lens != nullptr ? __ldg(p.valid_lens + index) : 0;
  const Request request = batch.request(index);
  if (!batch.slots.holds(request.row, request.prefix - 1)) return {};
  Span span{batch.slots.at(request.row, request.start), nullptr, request.start, 0, 0};

  const int64_t first_col = wrapping_add(request.start, p.token_offset);
  if (first_col <= -request.entries()) return span;
  const int64_t col = max(first_col, int64_t{0});
  if (known_tokens <= col) return span;
  const int64_t count = min(request.entries() - (col - first_col), known_tokens - col);
  if (!p.tokens.holds(request.row, col + count - 1)) return {};
  span.tokens = p.tokens.at(request.row, col);
  span.first_token_place = static_cast<int>(col - first_col);
  span.token_count = static_cast<int>(count);
  return span;
}

struct Entry {
  int64_t position = 0;
  int64_t slot = -1;
  int64_t previous = -1;
  int32_t token = -1;
};

// Its loads do not depend on each other, so that they are all in flight together.
__device__ Entry gather_entry(const Span& span, int place, bool& bad) {
  Entry entry;
  if (span.slots == nullptr) {
    bad = true;
    return entry;
  }
  entry.position = span.first_position + place;
  entry.slot = __ldg(span.slots + place);
  if (entry.position > 0) entry.previous = __ldg(span.slots + place - 1);
  const int token_place = place - span.first_token_place;
  if (in_range(token_place, span.token_count)) entry.token = __ldg(span.tokens + token_place);
  return entry;
}

template <class SpanOf>
__device__ void write_tile(const Params& p, const int64_t* offsets, SpanOf span_of, int64_t begin,
                           int count) {
  const BatchParams& batch = p.offsets.batch;
  const SegmentRange requests = warp_find_segments(offsets, batch.size, begin, begin + count);
  Entry entries[kEntriesPerLane];
  bool bad = false;
  const auto place_in_tile = [](int i) { return i * kWarpSize + lane_in_warp(); };

  // Lanes past the end repeat the last entry.
  const auto entry_at = [&](int i) { return begin + min(place_in_tile(i), count - 1); };
  int indices[kEntriesPerLane];
  find_each_segment(offsets, requests, entry_at, indices);
#pragma unroll
  for (int i = 0; i < kEntriesPerLane; ++i) {
    const auto place = static_cast<int>(entry_at(i) - offsets[indices[i]]);
    entries[i] = gather_entry(span_of(indices[i]), place, bad);
  }
  if (batch.mapping != nullptr) {
#pragma unroll
    for (Entry& entry : entries) {
      entry.slot = batch.translate(entry.slot, bad);
      entry.previous = batch.translate(entry.previous, bad);
    }
  }
#pragma unroll
  for (int i = 0; i < kEntriesPerLane; ++i) {
    if (place_in_tile(i) >= count) break;
    const int64_t entry = begin + place_in_tile(i);
    __stcs(p.out_positions + entry, entries[i].position);
    __stcs(p.out_slots + entry, entries[i].slot);
    __stcs(p.out_previous + entry, entries[i].previous);
    __stcs(p.out_tokens + entry, int64_t{entries[i].token});
  }
  if (bad) flag_bad_data(p.offsets.status);
}

// `offsets` holds the running sums of the verify counts, [batch size + 1].
template <class SpanOf>
__device__ void write_entries(const Params& p, const int64_t* offsets, SpanOf span_of, Team team) {
  const int64_t total = offsets[p.offsets.batch.size];
  if (total <= p.offsets.verify_capacity) {
    for (int64_t begin = team.warp() * kTileEntries; begin < total;
         begin += team.warps() * kTileEntries) {
      const auto count = static_cast<int>(min(total - begin, int64_t{kTileEntries}));
      write_tile(p, offsets, span_of, begin, count);
    }
  }
  const int64_t first_unused = p.offsets.batch.size + 1;
#pragma unroll 1
  for (int64_t i = first_unused + team.thread(); i < p.write_offsets_length; i += team.threads()) {
    p.offsets.write_offsets[i] = 0;
  }
}

__global__ void __launch_bounds__(kPlanThreads, kBlocksPerMultiprocessor)
    entries_kernel(const __grid_constant__ Pending<Params> pending) {
  const Params& p = pending.wait();
  write_entries(
      p, p.offsets.verify_offsets, [&](int index) { return make_span(p, index); }, whole_grid());
}

constexpr size_t fused_shared_bytes(int batch_size) {
  return batch_size * sizeof(Span) + (batch_size + 1) * sizeof(int64_t);
}

__global__ void __launch_bounds__(kPlanThreads, kBlocksPerMultiprocessor)
    fused_kernel(const __grid_constant__ Pending<Params> pending) {
  const Params& p = pending.wait();
  if (block_in_grid() == 0) return write_offsets(p.offsets, 0, p.offsets.batch.size, {});

  const BatchParams& batch = p.offsets.batch;
  Span* spans = dynamic_shared<Span>();
  auto* offsets = reinterpret_cast<int64_t*>(spans + batch.size);
  int64_t total = 0;
  for (int first = 0; first < batch.size; first += kPlanThreads) {
    const int index = first + thread_in_block();
    int64_t entries = 0;
    if (index < batch.size) {
      spans[index] = make_span(p, index);
      // Enough to overflow any plan, and too little to overflow the sum.
      entries = min(batch.request(index).entries(), kInt32Max + int64_t{1});
    }
    const int64_t end = block_running_sum(entries, min(batch.size - first, kPlanThreads), total);
    if (index < batch.size) offsets[index + 1] = end;
  }
  if (thread_in_block() == 0) offsets[0] = 0;
  __syncthreads();  // The offsets are complete.
  write_entries(p, offsets, [&](int index) { return spans[index]; },
                {block_in_grid() - 1, blocks_in_grid() - 1});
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
  // A small plan spreads over the card, with few busy warps in each block.
  constexpr int kBusyWarps = 4;
  return ceil_div(std::max(most_entries, p.write_offsets_length), kBusyWarps * kTileEntries);
}

}  // namespace

int64_t workspace_bytes(const PlanArgs& args, std::string_view variant) {
  const int64_t batch_size = plausible_batch_size(args.batch);
  if (batch_size <= kOneBlockRequests && variant != "chunked") return 0;
  return chunk_sums_bytes(batch_size) + (batch_size + 1) * static_cast<int64_t>(sizeof(int64_t));
}

LaunchInfo plan(const PlanArgs& args, const LaunchOptions& options) {
  check(args);
  Params params = make_params(args);
  const int batch_size = params.offsets.batch.size;
  const std::string_view variant =
      choose_variant(options.variant, {{"fused", batch_size <= kOneBlockRequests}, {"chunked"}});
  require_workspace(options.workspace, workspace_bytes(args, variant));

  const CurrentDevice device(args.verify_plan.verify_slot_indices.device);
  const bool fused = variant == "fused";
  const Kernel<Params> kernel{fused ? fused_kernel : entries_kernel, kPlanThreads,
                              fused ? fused_shared_bytes(batch_size) : 0};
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
