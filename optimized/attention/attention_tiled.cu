// The general attention kernel: an online softmax in float32, without tensor cores.
//
// A block owns 32 rows and walks their keys 64 at a time. K and V pass through shared memory in
// chunks of 64 dimensions, so any head size fits. Half a warp shares four rows: a lane has four of
// their scores, and a quad of each chunk of their outputs. Nothing past the sequence's end is ever
// read.
#include "core/ops/attention_varlen.h"
#include "optimized/attention/row_windows.cuh"
#include "optimized/attention/softcap.cuh"

namespace kvassay {
namespace {

constexpr int kThreads = 128;
constexpr int kTileRows = 32;
constexpr int kTileKeys = 64;
constexpr int kChunkQuads = 16;
constexpr int kChunkDims = kChunkQuads * kQuad;
constexpr int kRowLanes = 16;
constexpr int kLaneRows = 4;
constexpr int kLaneKeys = kTileKeys / kRowLanes;
constexpr int kWarpRows = kWarpSize / kRowLanes * kLaneRows;
constexpr int kMostChunks = (kMaxHeadSize + kChunkDims - 1) / kChunkDims;
static_assert(kThreads / kRowLanes * kLaneRows == kTileRows && kChunkQuads == kRowLanes &&
              kLaneKeys == kQuad);

// Two factors, since a scale past the largest float is valid where the products are 0 or tiny.
struct Scale {
  static Scale of(double scale) {
    const auto clamped = [](double value) {
      return static_cast<float>(std::clamp<double>(value, -FLT_MAX, FLT_MAX));
    };
    const float first = clamped(scale);
    return {first, std::abs(scale) > FLT_MAX ? clamped(scale / first) : 1};
  }

  // Rounded here: fused into the subtraction of the top score, a huge one would not give 0.
  __device__ float times(float product) const { return __fmul_rn(product * first, second); }

  float first;
  float second;
};

struct Params {
  AttentionProblem problem;
  TileSchedule<kTileRows> schedule;
  Scale scale;
  float softcap;
  int key_quads;   // Of q and k.
  int head_quads;  // Those, and then the quads of qv.
};

// A quad of padding puts neighbouring rows in different banks. The queries follow this.
struct Shared {
  __device__ float4* query(int row, int head_quads) {
    return reinterpret_cast<float4*>(this + 1) + row * (head_quads + 1);
  }

  float4 chunk[kTileKeys][kChunkQuads + 1];
  // Quad c of a row holds the weights of the keys c, c + 16, c + 32 and c + 48.
  float4 weights[kTileRows][kRowLanes + 1];
};

constexpr size_t shared_bytes(int64_t head_quads) {
  return sizeof(Shared) + kTileRows * (head_quads + 1) * sizeof(float4);
}
constexpr size_t kMostSharedBytes = shared_bytes(kMaxHeadSize / kQuad + 1);
static_assert(kMostSharedBytes <= 99 << 10, "the most that sm_86 and sm_89 give a block");

__device__ int column() { return thread_in_block() % kRowLanes; }
__device__ int first_lane_row() { return thread_in_block() / kRowLanes * kLaneRows; }

// The keys of one step.
struct KeyRange {
  int64_t first;  // In the sequence.
  int count;
};

__device__ void load_queries(const Params& p, const RowTile& tile, Shared& shared) {
  const int padded_rows = ceil_div(tile.rows, kWarpRows) * kWarpRows;
  for (int row = thread_in_block() / kRowLanes; row < padded_rows; row += kThreads / kRowLanes) {
    const int64_t token = tile.token(row);
    const int64_t head = tile.head(row);
    for (int quad = column(); quad < p.head_quads; quad += kRowLanes) {
      const bool is_latent = quad >= p.key_quads;
      const Heads& tensor = is_latent ? p.problem.qv : p.problem.q;
      const int dim = (is_latent ? quad - p.key_quads : quad) * kQuad;
      shared.query(row, p.head_quads)[quad] =
          row < tile.rows ? tensor.load(token, head, dim) : float4{};
    }
  }
}

__device__ float4 load_key(const AttentionProblem& p, const Heads& tensor, const RowTile& tile,
                           int64_t key, int dim) {
  if (!p.is_paged()) return tensor.load(tile.first_key + key, tile.kv_head, dim);
  const int64_t page = p.listed_page(tile.request, key / p.paging.page_size);
  if (!p.accepts_page(page)) return {};
  return tensor.load(key % p.paging.page_size, tile.kv_head, dim, page);
}

__device__ void load_chunk(const AttentionProblem& p, const Heads& tensor, const RowTile& tile,
                           KeyRange keys, int first_dim, Shared& shared) {
  __syncthreads();  // The last chunk has been used.
  const int dim = first_dim + column() * kQuad;
  if (dim < tensor.size) {
    for (int key = thread_in_block() / kRowLanes; key < kTileKeys; key += kThreads / kRowLanes) {
      shared.chunk[key][column()] =
          key < keys.count ? load_key(p, tensor, tile, keys.first + key, dim) : float4{};
    }
  }
  __syncthreads();  // This chunk is complete, and so are the queries and the weights.
}

struct LaneScores {
  float values[kLaneRows][kLaneKeys];
};

__device__ void add_products(const Params& p, Shared& shared, int first_quad, int quads,
                             LaneScores& scores) {
#pragma unroll 2
  for (int quad = 0; quad < quads; ++quad) {
    float4 keys[kLaneKeys];
#pragma unroll
    for (int j = 0; j < kLaneKeys; ++j) keys[j] = shared.chunk[column() + j * kRowLanes][quad];
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
      const float4 query = shared.query(first_lane_row() + i, p.head_quads)[first_quad + quad];
#pragma unroll
      for (int j = 0; j < kLaneKeys; ++j) {
        float& score = scores.values[i][j];
        score += query.x * keys[j].x;
        score += query.y * keys[j].y;
        score += query.z * keys[j].z;
        score += query.w * keys[j].w;
      }
    }
  }
}

// A lane's share of its rows' running softmax.
template <int kChunks>
class LaneRows {
 public:
  __device__ LaneRows(const AttentionProblem& p, const RowTile& tile)
      : descales_(p.descales(tile.request, tile.kv_head)) {
    // Weights that add up to less than 1 keep the sums finite, however large the values.
    for (int64_t reach = 1; reach <= 2 * (tile.keys + 1); reach *= 2) damping_ *= 0.5F;
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
      const int row = first_lane_row() + i;
      first_seen_[i] = tile.first_seen(p, row);
      end_seen_[i] = row < tile.rows ? tile.end_seen(p, row) : 0;
      // The sink is the first score, and one lane of the row counts its weight.
      highest_[i] = row < tile.rows ? p.sink(tile.head(row)) : -INFINITY;
      if (highest_[i] != -INFINITY && column() == 0) totals_[i] = damping_;
    }
  }

  // Turns the scores into weights, and brings what is already summed to their scale.
  __device__ void weigh(const LaneScores& products, const Params& p, KeyRange keys,
                        Shared& shared) {
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
      float scores[kLaneKeys];
      float highest = highest_[i];
#pragma unroll
      for (int j = 0; j < kLaneKeys; ++j) {
        const int64_t key = keys.first + column() + j * kRowLanes;
        float score = p.scale.times(products.values[i][j] * descales_.products);
        if (p.softcap > 0) score = __fmul_rn(p.softcap, capping_tanh(score / p.softcap));
        scores[j] = key >= first_seen_[i] && key < end_seen_[i] ? score : -INFINITY;
        highest = fmaxf(highest, scores[j]);
      }
      for (int step = 1; step < kRowLanes; step *= 2)
        highest = fmaxf(highest, __shfl_xor_sync(kAllLanes, highest, step));

      const float base = highest == -INFINITY ? 0 : highest;
      const auto weight = [&](int j) { return expf(scores[j] - base) * damping_; };
      const float4 weights = make_float4(weight(0), weight(1), weight(2), weight(3));
      shared.weights[first_lane_row() + i][column()] = weights;

      const float shrink = expf(highest_[i] - base);
      highest_[i] = highest;
      totals_[i] = totals_[i] * shrink + (weights.x + weights.y + weights.z + weights.w);
#pragma unroll
      for (int chunk = 0; chunk < kChunks; ++chunk)
        sums_[chunk][i] = scaled(sums_[chunk][i], shrink);
    }
  }

  __device__ void add_values(int chunk, KeyRange keys, const Shared& shared) {
    const int quads = min(keys.count, kRowLanes);
#pragma unroll 2
    for (int quad = 0; quad < quads; ++quad) {
      float4 values[kLaneKeys];
#pragma unroll
      for (int j = 0; j < kLaneKeys; ++j) values[j] = shared.chunk[quad + j * kRowLanes][column()];
#pragma unroll
      for (int i = 0; i < kLaneRows; ++i) {
        const float4 weights = shared.weights[first_lane_row() + i][quad];
        add_scaled(sums_[chunk][i], values[0], weights.x);
        add_scaled(sums_[chunk][i], values[1], weights.y);
        add_scaled(sums_[chunk][i], values[2], weights.z);
        add_scaled(sums_[chunk][i], values[3], weights.w);
      }
    }
  }

  __device__ void store(const AttentionProblem& p, const RowTile& tile) const {
#pragma unroll
    for (int i = 0; i < kLaneRows; ++i) {
      float total = totals_[i];
      for (int step = 1; step < kRowLanes; step *= 2)
        total += __shfl_xor_sync(kAllLanes, total, step);
      const int row = first_lane_row() + i;
      if (row >= tile.rows) continue;

      const int64_t token = tile.token(row);
      const int64_t head = tile.head(row);
      if (column() == 0 && p.lse.data != nullptr)
        p.lse.at(token, head) = highest_[i] + logf(total / damping_);
#pragma unroll
      for (int chunk = 0; chunk < kChunks; ++chunk) {
        const int dim = chunk * kChunkDims + column() * kQuad;
        if (dim >= p.out.size) break;
        p.out.store_average(token, head, dim, sums_[chunk][i], end_seen_[i] > 0 ? total : 1,
                            descales_.values);
      }
    }
  }

 private:
  Descales descales_;
  float damping_ = 1;
  int64_t first_seen_[kLaneRows];
  int64_t end_seen_[kLaneRows];
  float highest_[kLaneRows];
  float totals_[kLaneRows] = {};  // Of this lane's weights alone.
  float4 sums_[kChunks][kLaneRows] = {};
};

template <int kChunks>
__device__ void attend(const Params& p, const RowTile& tile, Shared& shared) {
  const bool has_rows = warp_in_block() * kWarpRows < tile.rows;
  const int64_t keys_seen = tile.end_seen(p.problem, tile.rows - 1);
  LaneRows<kChunks> rows(p.problem, tile);
  // The last tile's queries were done with before its last chunk of values was loaded.
  if (keys_seen > 0) load_queries(p, tile, shared);

  for (int64_t first_key = tile.first_seen(p.problem, 0); first_key < keys_seen;
       first_key += kTileKeys) {
    const KeyRange keys{first_key,
                        static_cast<int>(min(keys_seen - first_key, int64_t{kTileKeys}))};
    LaneScores products{};
    // The queries' quads from `begin` to `end` are multiplied with the tensor's.
    const auto multiply = [&](const Heads& tensor, int begin, int end) {
      for (int quad = begin; quad < end; quad += kChunkQuads) {
        load_chunk(p.problem, tensor, tile, keys, (quad - begin) * kQuad, shared);
        if (has_rows) add_products(p, shared, quad, min(end - quad, kChunkQuads), products);
      }
    };
    multiply(p.problem.k, 0, p.key_quads);
    multiply(p.problem.v, p.key_quads, p.head_quads);
    if (has_rows) rows.weigh(products, p, keys, shared);
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      const int first_dim = chunk * kChunkDims;
      if (first_dim >= p.problem.v.size) break;
      load_chunk(p.problem, p.problem.v, tile, keys, first_dim, shared);
      if (has_rows && first_dim + column() * kQuad < p.problem.v.size)
        rows.add_values(chunk, keys, shared);
    }
  }
  if (has_rows) rows.store(p.problem, tile);
}

template <int kChunks>
__global__ void __launch_bounds__(kThreads)
    tiled_kernel(const __grid_constant__ Pending<Params> pending) {
  const Params& p = pending.wait();
  Shared& shared = *dynamic_shared<Shared>();
  p.schedule.for_each_tile(p.problem,
                           [&](const RowTile& tile) { attend<kChunks>(p, tile, shared); });
}

}  // namespace

void launch_tiled_attention(const AttentionProblem& problem, const CurrentDevice& device,
                            cudaStream_t stream) {
  const auto quads_of = [](const Heads& heads) {
    return static_cast<int>(ceil_div(heads.size, kQuad));
  };
  const Params params{.problem = problem,
                      .schedule = TileSchedule<kTileRows>::of(problem),
                      .scale = Scale::of(problem.scale),
                      .softcap = static_cast<float>(problem.softcap),
                      .key_quads = quads_of(problem.q),
                      .head_quads = quads_of(problem.q) + quads_of(problem.qv)};
  const int64_t chunks = ceil_div(problem.v.size, kChunkDims);
  const Kernel<Params> kernel{chunks <= 2   ? tiled_kernel<2>
                              : chunks <= 4 ? tiled_kernel<4>
                                            : tiled_kernel<kMostChunks>,
                              kThreads, shared_bytes(params.head_quads)};
  kernel.allow_shared_bytes(kMostSharedBytes);
  kernel.launch(params.schedule.blocks(kernel.resident_blocks(device)), stream, params);
}

}  // namespace kvassay
