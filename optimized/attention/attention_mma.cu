// Attention on the tensor cores of sm_80 and later, for 16-bit heads in aligned packs.
//
// A block takes 64 rows, and a warp 16 of them. Values arrive while the products are formed, and
// the next keys while the values are summed. Whatever lies past a sequence's or a head's end is
// zeros in shared memory. Values wider than the sums take several passes over the keys.
#include <cuda_pipeline.h>

#include "optimized/attention/mma.cuh"
#include "optimized/attention/row_results.cuh"

namespace kvassay {
namespace {

constexpr int kThreads = 128;
static_assert(kThreads / kWarpSize * kFragmentRows == kGroupRows);
constexpr int kCopyLanes = 8;  // That share a row.

// The sums and the products share a lane's registers.
__host__ __device__ constexpr int step_keys(int width) { return width <= 128 ? 64 : 32; }
int width_for(const AttentionProblem& p) {
  return p.v.size <= 64 ? 64 : p.v.size <= 128 ? 128 : 256;
}
// Of a query or a key, in whole steps.
int depth_packs(const AttentionProblem& p) {
  return static_cast<int>(ceil_div(p.q.size, kStepDepth)) * 2;
}

struct Params {
  TensorCoreCall call;
  int depth_packs;
};

// The start of shared memory. The first warp fills one tile while the others may still use the
// last.
struct alignas(sizeof(uint4)) SharedSchedule {
  Tile tiles[2];
  WalkerLane walker[kWarpSize];
};

// Rows in shared memory. One spare pack in each spreads a column of eight over all banks.
struct Rows {
  __device__ uint4* row(int index) const { return first + index * (packs + 1); }

  uint4* first;
  int packs;
};

// `source` gives the first element of each of the first `real_rows`.
template <class Source>
__device__ void start_copy(Rows to, int real_rows, int real_packs, Source source) {
  for (int row = thread_in_block() / kCopyLanes; row < ceil_div(real_rows, kStepDepth) * kStepDepth;
       row += kThreads / kCopyLanes) {
    const uint16_t* from = row < real_rows ? source(row) : nullptr;
    for (int pack = thread_in_block() % kCopyLanes; pack < to.packs; pack += kCopyLanes) {
      if (row < real_rows && pack < real_packs) {
        __pipeline_memcpy_async(to.row(row) + pack, from + pack * kPack, sizeof(uint4));
      } else {
        to.row(row)[pack] = make_uint4(0, 0, 0, 0);
      }
    }
  }
  __pipeline_commit();
}

__device__ void await_copies() {
  __pipeline_wait_prior(0);
  __syncthreads();  // Also, all warps have done with what the next copy overwrites.
}

template <DType kDtype, int kWidth>
class TilePass {
 public:
  __device__ TilePass(const Params& params, const Tile& tile, int first_dim)
      : p_(params),
        tile_(tile),
        first_dim_(first_dim),
        dims_(min(static_cast<int>(params.call.problem.v.size) - first_dim, kWidth)),
        queries_{reinterpret_cast<uint4*>(dynamic_shared<SharedSchedule>() + 1),
                 params.depth_packs},
        keys_{queries_.row(kGroupRows), params.depth_packs},
        values_{keys_.row(kKeys), kWidth / kPack} {}

  __device__ void run() {
    const AttentionProblem& p = p_.call.problem;
    const Tiling& tiling = p_.call.tiling;
    const int keys = tile_.keys;
    const int rows = tile_.tokens * tiling.tile_heads;
    const int kv_head = tiling.group.quotient(tile_.first_head);
    const auto copy_keys = [&](Rows to, const Heads& from, int start, int dim, int64_t dims) {
      start_copy(to, min(keys - start, kKeys), static_cast<int>(dims) / kPack, [&](int key) {
        return from.shorts() + from.index(tile_.first_key + start + key, kv_head, dim);
      });
    };
    // The last pass was done with its queries and keys before its last values arrived.
    if (keys > 0) {
      start_copy(queries_, rows, static_cast<int>(p.q.size) / kPack, [&](int row) {
        const int token = tiling.token_of(row);
        return p.q.shorts() + p.q.index(tile_.first_token + token,
                                        tile_.first_head + row - token * tiling.tile_heads, 0);
      });
      copy_keys(keys_, p.k, 0, 0, p.k.size);
    }
    const bool has_rows = first_row() < rows;
    const int seen[] = {keys_seen(0), keys_seen(1)};
    for (int start = 0; start < keys; start += kKeys) {
      const int count = min(keys - start, kKeys);
      const auto end_of = [&](int row) { return min(max(seen[row] - start, 0), count); };
      float products[kKeys / 2] = {};
      await_copies();
      copy_keys(values_, p.v, start, first_dim_, dims_);
      if (has_rows) add_products(products, count);
      await_copies();
      if (keys - start > kKeys) copy_keys(keys_, p.k, start + kKeys, 0, p.k.size);
      if (!has_rows) continue;
      if (min(end_of(0), end_of(1)) < kKeys) mask(products, end_of(0), end_of(1));
      uint32_t weights[kKeys / 4];
      softmax_.weigh_into(weights, products, sums_, p_.call.scale, start == 0);
      add_values(weights, count);
    }
    if (has_rows) RowResults<kDtype>(p_.call, tile_, 0, first_dim_, softmax_).store(sums_);
  }

 private:
  static constexpr int kKeys = step_keys(kWidth);

  __device__ static int first_row() { return warp_in_block() * kFragmentRows; }
  __device__ int keys_seen(int row) const {
    const int token = p_.call.tiling.token_of(first_row() + lane_row(row));
    return max(tile_.keys_of_first + (p_.call.problem.causal ? token : 0), 0);
  }

  __device__ void add_products(float (&products)[kKeys / 2], int count) const {
    const int lane = lane_in_warp();
    const uint4* query = queries_.row(first_row() + lane % 16) + lane / 16;
    const uint4* key = keys_.row(lane / 16 * 8 + lane % 8) + lane / 8 % 2;
    for (int pack = 0; pack < p_.depth_packs; pack += 2) {
      uint32_t left[4];
      load_matrices(left, query + pack);
#pragma unroll
      for (int first = 0; first < kKeys; first += 16) {
        if (first >= count) break;
        uint32_t right[4];
        load_matrices(right, key + first * (keys_.packs + 1) + pack);
        multiply_add<kDtype>(products + first / 2, left, right);
        multiply_add<kDtype>(products + first / 2 + 4, left, right + 2);
      }
    }
  }

  __device__ void add_values(const uint32_t (&left)[kKeys / 4], int count) {
    const int lane = lane_in_warp();
#pragma unroll
    for (int first = 0; first < kKeys; first += kStepDepth) {
      if (first >= count) break;
#pragma unroll
      for (int dim = 0; dim < kWidth; dim += 16) {
        if (dim >= dims_) break;
        uint32_t right[4];
        load_matrices</*kTransposes=*/true>(
            right, values_.row(first + lane % 16) + dim / kPack + lane / 16);
        multiply_add<kDtype>(sums_ + dim / 2, left + first / 4, right);
        multiply_add<kDtype>(sums_ + dim / 2 + 4, left + first / 4, right + 2);
      }
    }
  }

  const Params& p_;
  const Tile& tile_;
  int first_dim_;
  int dims_;
  Rows queries_;
  Rows keys_;
  Rows values_;
  RowSoftmax<kDtype> softmax_;
  float sums_[kWidth / 2] = {};
};

template <DType kDtype, int kWidth>
__global__ void __launch_bounds__(kThreads)
    mma_kernel(const __grid_constant__ Pending<Params> pending) {
  const Params& p = pending.wait();
  auto& [tiles, walker_lanes] = *dynamic_shared<SharedSchedule>();
  const bool walks = warp_in_block() == 0;
  TileWalker walker(p.call, walker_lanes[lane_in_warp()]);
  if (walks) walker.begin();
  for (int turn = 0;; turn ^= 1) {
    if (walks) {
      const Tile next = walker.next();
      if (lane_in_warp() == 0) tiles[turn] = next;
    }
    __syncthreads();
    if (tiles[turn].tokens == 0) return;
    for (int first_dim = 0; first_dim < p.call.problem.v.size; first_dim += kWidth)
      TilePass<kDtype, kWidth>(p, tiles[turn], first_dim).run();
  }
}

template <DType kDtype>
auto kernel_for(int width) {
  return width == 64    ? mma_kernel<kDtype, 64>
         : width == 128 ? mma_kernel<kDtype, 128>
                        : mma_kernel<kDtype, 256>;
}

}  // namespace

int mma_attention_shared_bytes(const AttentionProblem& problem) {
  const int width = width_for(problem);
  const int packs = (kGroupRows + step_keys(width)) * (depth_packs(problem) + 1) +
                    step_keys(width) * (width / kPack + 1);
  return static_cast<int>(sizeof(SharedSchedule) + packs * sizeof(uint4));
}

void launch_mma_attention(const AttentionProblem& problem, const Sharing& sharing,
                          const CurrentDevice& device, cudaStream_t stream) {
  const Kernel<Params> kernel{problem.q.dtype == DType::kFloat16
                                  ? kernel_for<DType::kFloat16>(width_for(problem))
                                  : kernel_for<DType::kBfloat16>(width_for(problem)),
                              kThreads, static_cast<size_t>(mma_attention_shared_bytes(problem))};
  kernel.allow_shared_bytes(device.attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin));
  const TensorCoreCall call =
      TensorCoreCall::of(problem, Tiling::of(problem, 1, step_keys(width_for(problem))), sharing,
                         kernel.resident_blocks(device), device);
  call.launch(stream,
              [&](int blocks) { kernel.launch(blocks, stream, {call, depth_packs(problem)}); });
}

}  // namespace kvassay
