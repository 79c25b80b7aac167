// Attention for requests of a few queries each, which memory limits. It runs on the tensor cores of
// sm_80 and later, for 16-bit or 8-bit heads in aligned packs.
//
// The four warps of a block have the same 16 rows, and take the tile's keys in turns. Each keeps
// its own copies in flight, so no warp waits for another until the tile ends. Then they join their
// results through shared memory. Whatever lies outside a tile's keys or past a head's end is zeros.
#include "optimized/attention/decode_queries.cuh"
#include "optimized/attention/join.cuh"
#include "optimized/attention/mma.cuh"

namespace kvassay {
namespace {

// A warp has one step in flight while it works on another. More stages or blocks were slower.
constexpr int kStages = 2;
constexpr int kBlocksAMultiprocessor = 2;

// For heads of up to `dims` elements.
struct Layout {
  __host__ __device__ constexpr Layout(int dims, bool is_float8)
      : packs(dims / (is_float8 ? 2 * kPack : kPack)),
        keys(packs <= 8 ? 32 : 16),
        sums_pitch(dims + 8) {}

  __host__ __device__ constexpr int stage_packs() const { return 2 * keys * packs; }
  __host__ __device__ constexpr int warp_packs() const {
    const int ring = kStages * stage_packs();
    return ring > kFragmentRows * sums_pitch / kQuad ? ring : kFragmentRows * sums_pitch / kQuad;
  }
  constexpr size_t shared_bytes() const {
    return kDecodeWarps * (warp_packs() * sizeof(uint4) + kFragmentRows * sizeof(SoftmaxState));
  }

  int packs;       // Of a key or a value.
  int keys;        // In a warp's step.
  int sums_pitch;  // In floats, once the sums have taken the ring's place.
};

template <DType kDtype, bool kIsFloat8, int kDims>
class TilePass {
 public:
  __device__ TilePass(const DecodeCall& call, const Tile& tile)
      : call_(call),
        p_(call.problem),
        tile_(tile),
        ring_(dynamic_shared<uint4>() + warp_in_block() * kWarpPacks) {}

  __device__ void run() {
    const PendingRow first = look_up(0);
    PendingRow next = look_up(1);
    const DecodeCall::Row rows[] = {call_.row_of(tile_, lane_row(0)),
                                    call_.row_of(tile_, lane_row(1))};
    queries_.load(p_.q, tile_, rows);
    const Descales descales = p_.descales(tile_.request, call_.kv_head());
    start_copy(0, first);
    const SeenKeys seen[] = {tile_.seen_by(p_, rows[0].token), tile_.seen_by(p_, rows[1].token)};
    const float factors[] = {descales.products * queries_.prepare(p_.q.dtype, 0),
                             descales.products * queries_.prepare(p_.q.dtype, 1)};

    for (int step = 0; first_key_of(step) < tile_.keys; ++step) {
      // Loads return in order, so a look-up that came after the copies would wait for them.
      const PendingRow later = look_up(step + 2);
      start_copy(step + 1, next);
      next = later;
      __pipeline_wait_prior(1);
      __syncwarp();  // Every lane's share of this stage has arrived.
      float products[kKeys / 2] = {};
      add_products(products, stage_of(step));
      shape_products(products, factors, call_.scale);
      mask_unseen(products, seen, first_key_of(step));
      uint32_t weights[kKeys / 4];
      softmax_.weigh_into(weights, products, sums_, call_.scale, step == 0);
      add_values(weights, stage_of(step) + kKeys * kPacks);
      __syncwarp();  // The stage may be filled again.
    }
    share_partial_results();
    __syncthreads();
    join_warps(descales.values);
    __syncthreads();  // The next tile's copies overwrite the partial results.
  }

 private:
  static constexpr int kPacks = Layout(kDims, kIsFloat8).packs;
  static constexpr int kKeys = Layout(kDims, kIsFloat8).keys;
  static constexpr int kStagePacks = Layout(kDims, kIsFloat8).stage_packs();
  static constexpr int kWarpPacks = Layout(kDims, kIsFloat8).warp_packs();
  static constexpr int kPackElements = kDims / kPacks;
  static constexpr int kSumsPitch = Layout(kDims, kIsFloat8).sums_pitch;

  __device__ static int first_key_of(int step) {
    return (step * kDecodeWarps + warp_in_block()) * kKeys;
  }

  __device__ uint4* stage_of(uint32_t step) const { return ring_ + step % kStages * kStagePacks; }

  // Where a stage has a pack. The packs of each row are shuffled, so that neither a column of eight
  // packs nor four packs of two neighbouring rows fall into the same banks.
  __device__ static uint32_t place_of(uint32_t key, uint32_t pack) {
    const uint32_t shuffle = key / 2 % 4 + (kPacks > 4 ? key % 2 * 4 : 0);
    return key * kPacks + (pack ^ shuffle);
  }

  // Each lane looks up one of the step's keys.
  __device__ PendingRow look_up(int step) const {
    const int key = first_key_of(step) + lane_in_warp() % kKeys;
    return call_.cache.look_up(tile_.request, tile_.first_key + key, key < tile_.keys);
  }

  __device__ void start_copy(int step, PendingRow pending) const {
    constexpr int kRowCopiers = kPacks < 8 ? kPacks : 8;
    if (first_key_of(step) < tile_.keys) {
      const CacheRow own = call_.cache.find(pending, call_.kv_head(), p_.status);
      const int first_pack = lane_in_warp() % kRowCopiers;
#pragma unroll
      for (int first = 0; first < kKeys; first += kWarpSize / kRowCopiers) {
        const int key = first + lane_in_warp() / kRowCopiers;
        const CacheRow row = own.of_lane(key);
        const auto copy = [&](uint4* to, const Heads& tensor, uint32_t start) {
          const uint4* from = pack_at(pack_at(tensor.data, first_pack), start);
#pragma unroll
          for (int pack = 0; pack < kPacks; pack += kRowCopiers) {
            const bool is_in_head =
                (first_pack + pack) * kPackElements < static_cast<int>(tensor.size);
            copy_pack</*kIsReadOnce=*/true>(to + pack, pack_at(from, pack),
                                            row.key != CacheRow::kNone && is_in_head);
          }
        };
        uint4* to =
            stage_of(step) + first / 8 * 8 * kPacks + place_of(key - first / 8 * 8, first_pack);
        copy(to, p_.k, row.key);
        copy(to + kKeys * kPacks, p_.v, row.value);
      }
    }
    __pipeline_commit();
  }

  __device__ void add_products(float (&products)[kKeys / 2], const uint4* keys) const {
#pragma unroll
    for (int pack = 0; pack < kPacks; pack += kRowLanes) {
      const uint4* own =
          keys + pack / 8 * 8 + place_of(lane_row(0), pack % 8 + lane_in_warp() % kRowLanes);
#pragma unroll
      for (int first = 0; first < kKeys; first += 8) {
        const uint4 key = own[first * kPacks];
        const uint32_t words[] = {key.x, key.y, key.z, key.w};
#pragma unroll
        for (int quad = 0; quad < kPackElements / kQuad; ++quad) {
          uint32_t left[4];
          queries_.get(pack / kRowLanes * kPackElements / kQuad + quad, left);
          if constexpr (kIsFloat8) {
            const uint2 wide = widen_float8_quad<kDtype>(words[quad]);
            const uint32_t right[] = {wide.x, wide.y};
            multiply_add<kDtype>(products + first / 2, left, right);
          } else {
            multiply_add<kDtype>(products + first / 2, left, words + 2 * quad);
          }
        }
      }
    }
  }

  // A word of 8-bit values has two dimensions of two keys. So of each 16 dimensions, one product
  // sums the even ones and another the odd ones.
  __device__ void add_values(const uint32_t (&weights)[kKeys / 4], const uint4* values) {
#pragma unroll
    for (int first = 0; first < kKeys; first += kStepDepth) {
#pragma unroll
      for (int pack = 0; pack < kPacks; pack += 2) {
        uint32_t words[4];
        load_matrices</*kTransposes=*/true>(
            words, values + first * kPacks + pack / 8 * 8 +
                       place_of(lane_in_warp() % 16, pack % 8 + lane_in_warp() / 16));
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          float* sums = sums_ + (pack + i) * kPackElements / 2;
          if constexpr (kIsFloat8) {
            const uint2 early = widen_float8_quad<kDtype>(__byte_perm(words[2 * i], 0, 0x3120));
            const uint2 late = widen_float8_quad<kDtype>(__byte_perm(words[2 * i + 1], 0, 0x3120));
            const uint32_t even[] = {early.x, late.x};
            const uint32_t odd[] = {early.y, late.y};
            multiply_add<kDtype>(sums, weights + first / 4, even);
            multiply_add<kDtype>(sums + 4, weights + first / 4, odd);
          } else {
            multiply_add<kDtype>(sums, weights + first / 4, words + 2 * i);
          }
        }
      }
    }
  }

  __device__ int rows() const { return tile_.tokens * call_.tiling.tile_heads.value(); }
  // [rows, warps], after all the rings.
  __device__ static SoftmaxState* shared_states() {
    return reinterpret_cast<SoftmaxState*>(dynamic_shared<uint4>() + kDecodeWarps * kWarpPacks);
  }

  // The sums take the place of the warp's ring, in which no copy is left in flight.
  __device__ void share_partial_results() const {
#pragma unroll
    for (int row = 0; row < kLaneRows; ++row) {
      const SoftmaxState state = softmax_.state(row);
      if (lane_row(row) >= rows()) continue;
      if (first_lane_column() == 0)
        shared_states()[lane_row(row) * kDecodeWarps + warp_in_block()] = state;
      float* to = reinterpret_cast<float*>(ring_) + lane_row(row) * kSumsPitch;
#pragma unroll
      for (int dim = 0; dim < kDims; dim += 16) {
        const float* own = sums_ + dim / 2 + 2 * row;
        if constexpr (kIsFloat8) {
          *reinterpret_cast<float4*>(to + dim + 2 * first_lane_column()) =
              make_float4(own[0], own[4], own[1], own[5]);
        } else {
          *reinterpret_cast<float2*>(to + dim + first_lane_column()) = make_float2(own[0], own[1]);
          *reinterpret_cast<float2*>(to + dim + first_lane_column() + 8) =
              make_float2(own[4], own[5]);
        }
      }
    }
  }

  __device__ void join_warps(float value_descale) const {
    const auto value_size = static_cast<int>(p_.v.size);
    for (int cell = thread_in_block() * kQuad; cell < rows() * kDims;
         cell += kDecodeThreads * kQuad) {
      const int row = cell / kDims;
      const int dim = cell % kDims;
      const DecodeCall::Row place = call_.row_of(tile_, row);
      if (!place.is_real || dim >= value_size) continue;
      const bool is_whole = tile_.pieces == 1;
      // A team of one lane needs no other lane.
      const JoinedQuad joined = JoinedQuad::of<kDecodeWarps>(
          {shared_states() + row * kDecodeWarps, dynamic_shared<float>() + row * kSumsPitch + dim,
           kWarpPacks * kQuad, kDecodeWarps},
          kWarpSize, is_whole ? p_.sink(place.head) : -INFINITY, call_.scale);
      if (is_whole) {
        joined.store_result(p_, call_.scale, tile_.first_token + place.token, place.head, dim,
                            tile_.seen_by(p_, place.token).end > 0, value_descale);
      } else {
        const int partial = call_.first_partial(tile_, row) + tile_.piece;
        joined.store_partial(call_.scratch.states[partial],
                             call_.scratch.sums + partial * value_size, dim);
      }
    }
  }

  const DecodeCall& call_;
  const AttentionProblem& p_;
  const Tile& tile_;
  uint4* ring_;
  DecodeQueries<kIsFloat8, kDims> queries_;
  RowSoftmax<kDtype> softmax_;
  float sums_[kDims / 2] = {};
};

template <DType kDtype, bool kIsFloat8, int kDims>
__global__ void __launch_bounds__(kDecodeThreads, kBlocksAMultiprocessor)
    decode_kernel(const __grid_constant__ Pending<DecodeCall> pending) {
  pending.prefetch();
  const DecodeCall& call = pending.wait();
  let_next_kernel_start();  // Not before the wait, since the join reads the inputs at once.
  call.for_each_tile(
      [&](const Tile& tile) { TilePass<kDtype, kIsFloat8, kDims>(call, tile).run(); });
}

int dims_for(const AttentionProblem& p) {
  const int64_t size = std::max(p.q.size, p.v.size);
  return size <= 64 ? 64 : size <= 128 ? 128 : kMostDecodeSize;
}

Layout layout_for(const AttentionProblem& p) {
  return {dims_for(p), p.v.dtype == DType::kFloat8E4m3fn};
}

template <DType kDtype, bool kIsFloat8>
auto kernel_for(int dims) {
  return dims == 64    ? decode_kernel<kDtype, kIsFloat8, 64>
         : dims == 128 ? decode_kernel<kDtype, kIsFloat8, 128>
                       : decode_kernel<kDtype, kIsFloat8, kMostDecodeSize>;
}

// float16 holds every 8-bit element, and the GPU converts to it in one instruction.
auto kernel_for(const AttentionProblem& p) {
  if (p.v.dtype == DType::kFloat8E4m3fn) return kernel_for<DType::kFloat16, true>(dims_for(p));
  return p.v.dtype == DType::kFloat16 ? kernel_for<DType::kFloat16, false>(dims_for(p))
                                      : kernel_for<DType::kBfloat16, false>(dims_for(p));
}

}  // namespace

bool fits_decode(const AttentionProblem& p, const CurrentDevice& device) {
  if (p.qv.size > 0 || std::max(p.q.size, p.v.size) > kMostDecodeSize) return false;
  const Layout layout = layout_for(p);
  // The places on the line of all steps are counted in 31 bits.
  const int64_t most_steps = ceil_div(p.most_keys, kDecodeWarps * layout.keys);
  return p.query_count * (most_steps + 1 + DecodeCall::kTileCost) < kInt32Max &&
         DecodeBatch::takes(p) && CacheRows::can_address(p) &&
         static_cast<int>(layout.shared_bytes()) <=
             device.attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
}

void launch_decode_attention(const AttentionProblem& problem, const Workspace& workspace,
                             const CurrentDevice& device, cudaStream_t stream) {
  const Layout layout = layout_for(problem);
  const Kernel<DecodeCall> kernel{kernel_for(problem), kDecodeThreads, layout.shared_bytes()};
  kernel.allow_shared_bytes(static_cast<int>(layout.shared_bytes()));
  const DecodeCall call =
      DecodeCall::of(problem, kDecodeWarps * layout.keys,
                     kernel.resident_blocks(device, kBlocksAMultiprocessor), workspace);
  kernel.launch(call.blocks(), stream, call);
  if (call.scratch.rows > 0) call.join_pieces(stream);
}

}  // namespace kvassay
