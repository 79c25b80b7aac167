// Attention on the tensor cores of sm_80 and later, for 16-bit or 8-bit heads in aligned packs.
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
// Of a query or a key, in whole steps. With qv, a query is q and then qv, and a key is k and then
// v.
int depth_packs(const AttentionProblem& p) {
  return static_cast<int>(ceil_div(p.q.size + p.qv.size, kStepDepth)) * 2;
}

struct Params {
  TensorCoreCall call;
  int depth_packs;
  Divisor page_size;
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

// Which row of a tensor of heads goes into a row of shared memory.
struct Origin {
  int64_t page;  // Negative if the row is to be zeros.
  int token;
  int head;
};

// Some neighbouring dimensions of a tensor of heads.
struct Columns {
  const Heads& tensor;
  int first;
  int count;
};

template <DType kDtype>
__device__ void start_row_copy(uint4* to, const Origin& origin, const Columns& columns) {
  const Heads& from = columns.tensor;
  const int64_t start =
      origin.page * from.page_stride + from.index(origin.token, origin.head, 0) + columns.first;
#pragma unroll 1
  for (int pack = thread_in_block() % kCopyLanes; pack < columns.count / kPack;
       pack += kCopyLanes) {
    if (from.dtype == DType::kFloat8E4m3fn) {
      to[pack] = widen_float8_pack<kDtype>(
          __ldg(reinterpret_cast<const uint2*>(from.bytes() + start) + pack));
    } else {
      __pipeline_memcpy_async(to + pack, from.shorts() + start + pack * kPack, sizeof(uint4));
    }
  }
}

// Each row gets the `left` columns, then the `right` ones, and then zeros. Elements of 8 bits are
// widened on their way, and so have arrived when this returns.
template <DType kDtype, class OriginOf>
__device__ void start_copy(Rows to, int real_rows, Columns left, Columns right,
                           OriginOf origin_of) {
  constexpr int kRowsAtOnce = kThreads / kCopyLanes;
  static_assert(kRowsAtOnce == kStepDepth);
  const int own_row = thread_in_block() / kCopyLanes;
  Origin origins[kGroupRows / kRowsAtOnce];
#pragma unroll
  for (int first = 0; first < kGroupRows; first += kRowsAtOnce)
    origins[first / kRowsAtOnce] =
        first + own_row < real_rows ? origin_of(first + own_row) : Origin{.page = -1};
#pragma unroll
  for (int first = 0; first < kGroupRows; first += kRowsAtOnce) {
    if (first >= real_rows) break;
    const Origin& origin = origins[first / kRowsAtOnce];
    uint4* row = to.row(first + own_row);
    if (origin.page >= 0) start_row_copy<kDtype>(row, origin, left);
    if (origin.page >= 0 && right.count > 0)
      start_row_copy<kDtype>(row + left.count / kPack, origin, right);
    const int real_packs = origin.page < 0 ? 0 : (left.count + right.count) / kPack;
#pragma unroll 1
    for (int pack = real_packs + thread_in_block() % kCopyLanes; pack < to.packs;
         pack += kCopyLanes)
      row[pack] = make_uint4(0, 0, 0, 0);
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
    const int rows = tile_.end_row - tile_.first_row;
    const auto rotary = static_cast<int>(p.q.size);
    const auto latent = static_cast<int>(p.qv.size);
    const auto copy_keys = [&](int start) {
      copy_from_cache(keys_, start, {p.k, 0, rotary}, {p.v, 0, latent});
    };
    // The last pass was done with its queries and keys before its last values arrived.
    if (keys > 0) {
      start_copy<kDtype>(queries_, rows, {p.q, 0, rotary}, {p.qv, 0, latent}, [&](int row) {
        const TileRow place = tiling.row_of</*kMayBeLoose=*/true>(tile_, 0, row);
        return Origin{0, tile_.first_token + place.token, place.head};
      });
      copy_keys(0);
    }
    const bool has_rows = first_row() < rows;
    const SeenKeys seen[] = {seen_by(0), seen_by(1)};
    const Descales descales = p.descales(tile_.request, kv_head());
    for (int start = 0; start < keys; start += kKeys) {
      const int count = min(keys - start, kKeys);
      float products[kKeys / 2] = {};
      await_copies();
      copy_from_cache(values_, start, {p.v, first_dim_, dims_}, {p.v, 0, 0});
      if (has_rows) add_products(products, count);
      await_copies();
      if (keys - start > kKeys) copy_keys(start + kKeys);
      if (!has_rows) continue;
      shape_products(products, {descales.products, descales.products}, p_.call.scale);
      mask_unseen(products, seen, start);
      uint32_t weights[kKeys / 4];
      softmax_.weigh_into(weights, products, sums_, p_.call.scale, start == 0);
      add_values(weights, count);
    }
    if (!has_rows) return;
    RowResults<kDtype, /*kMayBePaged=*/true, /*kMayBeLoose=*/true>(p_.call, tile_, 0, first_dim_,
                                                                   softmax_, descales.values)
        .store(sums_);
  }

 private:
  static constexpr int kKeys = step_keys(kWidth);

  __device__ static int first_row() { return warp_in_block() * kFragmentRows; }
  __device__ int kv_head() const { return p_.call.tiling.group.quotient(tile_.first_head); }
  __device__ SeenKeys seen_by(int row) const {
    return tile_.seen_by(p_.call.problem,
                         p_.call.tiling.token_of(tile_.first_row + first_row() + lane_row(row)));
  }

  __device__ void copy_from_cache(Rows to, int start, Columns left, Columns right) const {
    const AttentionProblem& p = p_.call.problem;
    start_copy<kDtype>(to, min(tile_.keys - start, kKeys), left, right, [&](int row) {
      const int key = tile_.first_key + start + row;
      if (!p.is_paged()) return Origin{0, key, kv_head()};
      const int column = p_.page_size.quotient(key);
      const int64_t page = p.listed_page(tile_.request, column);
      return Origin{p.accepts_page(page) ? page : -1, key - column * p_.page_size.value(),
                    kv_head()};
    });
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
  TileWalker</*kMayBePaged=*/true> walker(p.call, walker_lanes[lane_in_warp()]);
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
  const Kernel<Params> kernel{problem.out.dtype == DType::kFloat16
                                  ? kernel_for<DType::kFloat16>(width_for(problem))
                                  : kernel_for<DType::kBfloat16>(width_for(problem)),
                              kThreads, static_cast<size_t>(mma_attention_shared_bytes(problem))};
  kernel.allow_shared_bytes(device.attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin));
  const TensorCoreCall call = TensorCoreCall::of(
      problem, Tiling::with_loose_rows(problem, 1, step_keys(width_for(problem))), sharing,
      kernel.resident_blocks(device), device);
  call.launch(stream, [&](int blocks) {
    kernel.launch(
        blocks, stream,
        {call, depth_packs(problem), Divisor(static_cast<int>(problem.paging.page_size))});
  });
}

}  // namespace kvassay
