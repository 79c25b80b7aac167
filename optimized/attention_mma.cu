// Attention on the tensor cores of sm_80 and later, for 16-bit heads in aligned packs.
//
// A block takes 64 rows, and a warp 16 of them. Values arrive while the products are formed, and
// the next keys while the values are summed. Whatever lies past a sequence's or a head's end is
// zeros in shared memory. Values wider than the sums take several passes over the keys.
#include <cuda_pipeline.h>

#include "optimized/device/attention_problem.cuh"
#include "optimized/device/mma.cuh"
#include "optimized/device/row_softmax.cuh"

namespace kvassay {
namespace {

constexpr int kThreads = 128;
constexpr int kTileRows = kThreads / kWarpSize * kFragmentRows;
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
  AttentionProblem problem;
  TileSchedule<kTileRows> schedule;
  SoftmaxScale scale;
  int depth_packs;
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
  __device__ TilePass(const Params& params, const RowTile& tile, int first_dim)
      : p_(params),
        tile_(tile),
        first_dim_(first_dim),
        dims_(min(static_cast<int>(params.problem.v.size) - first_dim, kWidth)),
        queries_{dynamic_shared<uint4>(), params.depth_packs},
        keys_{queries_.row(kTileRows), params.depth_packs},
        values_{keys_.row(kKeys), kWidth / kPack} {}

  __device__ void run() {
    const AttentionProblem& p = p_.problem;
    const int64_t keys = tile_.keys_seen(tile_.rows - 1);
    const auto copy_keys = [&](Rows to, const Heads& from, int64_t start, int dim, int64_t dims) {
      start_copy(to, static_cast<int>(min(keys - start, int64_t{kKeys})),
                 static_cast<int>(dims) / kPack, [&](int key) {
                   return from.shorts() +
                          from.index(tile_.first_key + start + key, tile_.kv_head, dim);
                 });
    };
    // The last pass was done with its queries and keys before its last values arrived.
    if (keys > 0) {
      start_copy(queries_, tile_.rows, static_cast<int>(p.q.size) / kPack, [&](int row) {
        return p.q.shorts() + p.q.index(tile_.token(row), tile_.head(row), 0);
      });
      copy_keys(keys_, p.k, 0, 0, p.k.size);
    }
    const bool has_rows = first_row() < tile_.rows;
    const int64_t seen[] = {keys_seen(0), keys_seen(1)};
    for (int64_t start = 0; start < keys; start += kKeys) {
      const int count = static_cast<int>(min(keys - start, int64_t{kKeys}));
      const auto end_of = [&](int row) {
        return static_cast<int>(min(max(seen[row] - start, int64_t{0}), int64_t{kKeys}));
      };
      float products[kKeys / 2] = {};
      await_copies();
      copy_keys(values_, p.v, start, first_dim_, dims_);
      if (has_rows) add_products(products, count);
      await_copies();
      if (keys - start > kKeys) copy_keys(keys_, p.k, start + kKeys, 0, p.k.size);
      if (!has_rows) continue;
      if (min(end_of(0), end_of(1)) < kKeys) mask(products, end_of(0), end_of(1));
      uint32_t weights[kKeys / 4];
      softmax_.weigh_into(weights, products, sums_, p_.scale, start == 0);
      add_values(weights, count);
    }
    if (has_rows) store();
  }

 private:
  static constexpr int kKeys = step_keys(kWidth);

  __device__ static int first_row() { return warp_in_block() * kFragmentRows; }
  __device__ int64_t keys_seen(int row) const {
    return tile_.keys_seen(min(first_row() + lane_row(row), tile_.rows - 1));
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

  __device__ void store() const {
    const AttentionProblem& p = p_.problem;
    RowTarget targets[kLaneRows];
    float factors[kLaneRows];

#pragma unroll
    for (int row = 0; row < kLaneRows; ++row) {
      const bool is_real = first_row() + lane_row(row) < tile_.rows;
      const int64_t token = tile_.token(is_real ? first_row() + lane_row(row) : 0);
      const int64_t head = tile_.head(is_real ? first_row() + lane_row(row) : 0);
      const RowResult result = softmax_.result(row, p_.scale);
      factors[row] = result.factor;
      targets[row] = {p.out.shorts() + p.out.index(token, head, first_dim_), is_real ? dims_ : 0};
      if (is_real && first_lane_column() == 0 && first_dim_ == 0 && p.lse.data != nullptr)
        p.lse.at(token, head) = result.lse;
    }
    uint32_t words[kWidth / 4];
    pack_averages<kDtype>(sums_, factors, words);
    store_rows(words, targets);
  }

  const Params& p_;
  const RowTile& tile_;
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
  p.schedule.for_each_tile(p.problem, [&](const RowTile& tile) {
    for (int first_dim = 0; first_dim < p.problem.v.size; first_dim += kWidth)
      TilePass<kDtype, kWidth>(p, tile, first_dim).run();
  });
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
  const int packs = (kTileRows + step_keys(width)) * (depth_packs(problem) + 1) +
                    step_keys(width) * (width / kPack + 1);
  return packs * static_cast<int>(sizeof(uint4));
}

void launch_mma_attention(const AttentionProblem& problem, const CurrentDevice& device,
                          cudaStream_t stream) {
  const Params params{problem, TileSchedule<kTileRows>::of(problem),
                      SoftmaxScale::of(problem.scale), depth_packs(problem)};
  const Kernel<Params> kernel{problem.q.dtype == DType::kFloat16
                                  ? kernel_for<DType::kFloat16>(width_for(problem))
                                  : kernel_for<DType::kBfloat16>(width_for(problem)),
                              kThreads, static_cast<size_t>(mma_attention_shared_bytes(problem))};
  kernel.allow_shared_bytes(device.attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin));
  kernel.launch(params.schedule.blocks(kernel.resident_blocks(device)), stream, params);
}

}  // namespace kvassay
