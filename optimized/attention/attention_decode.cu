// Attention for requests of a few queries each, which memory limits. It runs on the tensor cores of
// sm_80 and later, for 16-bit or 8-bit heads in aligned packs.
//
// The warps of a set of heads have the same rows, and take the tile's keys in turns. Each keeps its
// own copies in flight. When the tile ends, they join their results through shared memory. Whatever
// lies outside a tile's keys or past a head's end is zeros.
//
// In a latent call (MLA), one warp has no registers for the 512 sums of each row. So a block's four
// warps take the same keys, and each has a quarter of the dimensions. In each step they add up
// their products through shared memory.
//
// Two blocks on a multiprocessor with two stages of copies are faster than one or three of either.
// Only a block's first tile is prefetched into L2, since prefetching the later ones costs time.
// Clusters that join through each other's shared memory are faster than a second kernel only if
// every request is short, which the host cannot know.
#include "optimized/attention/decode_bands.cuh"
#include "optimized/attention/decode_walker.cuh"
#include "optimized/attention/join.cuh"
#include "optimized/attention/tensor_core_call.cuh"

namespace kvassay {
namespace {

// A warp has one step in flight while it works on another. More stages or blocks were slower.
constexpr int kStages = 2;
constexpr int kBlocksAMultiprocessor = 2;

// In a latent call, each warp has this many of the rotary and of the latent dimensions.
constexpr int kWarpRotaryDims = kMostRotarySize / kDecodeWarps;
constexpr int kWarpLatentDims = kMostLatentSize / kDecodeWarps;
static_assert(kWarpRotaryDims == kStepDepth);

// For a warp that has up to `dims` elements of each head.
struct Layout {
  __host__ __device__ constexpr Layout(int dims, bool is_float8, bool is_latent)
      : packs(dims / (is_float8 ? 2 * kPack : kPack)),
        key_packs(is_latent ? kWarpRotaryDims / kPack : packs),
        keys(packs <= 8 || is_latent ? 32 : 16),
        sums_pitch(dims + 4),
        traded_products(is_latent ? kFragmentRows * keys : 0) {}

  __host__ __device__ constexpr int stage_packs() const { return keys * (key_packs + packs); }
  __host__ __device__ constexpr int warp_packs() const {
    const int ring = kStages * stage_packs();
    return ring > kFragmentRows * sums_pitch / kQuad ? ring : kFragmentRows * sums_pitch / kQuad;
  }
  constexpr size_t shared_bytes() const {
    return kDecodeWarps * (warp_packs() * sizeof(uint4) + kFragmentRows * sizeof(SoftmaxState) +
                           traded_products * sizeof(float));
  }

  int packs;            // Of a value.
  int key_packs;        // Of a key.
  int keys;             // In a warp's step.
  int sums_pitch;       // In floats, once the sums have taken the ring's place.
  int traded_products;  // What a warp of a latent call hands to the others in a step.
};

template <DType kDtype, bool kIsFloat8, int kDims, int kBands, bool kIsLatent>
class TilePass {
 public:
  __device__ TilePass(const DecodeCall& call, const Tile& tile)
      : call_(call),
        p_(call.problem),
        tile_(tile),
        warp_(uniform_warp()),
        set_(call.head_set(warp_ >> call.tiling.set_warps_log2)),
        ring_(dynamic_shared<uint4>() + warp_ * kWarpPacks) {}

  // Asks L2 for the first keys and values. The tile and the page table may both be out of date.
  __device__ void prefetch() const {
    constexpr int kSteps = 2;
    constexpr int kLinePacks = 8;
    PendingRow guesses[kSteps];
#pragma unroll
    for (int step = 0; step < kSteps; ++step) guesses[step] = look_up</*kIsGuess=*/true>(step);
#pragma unroll
    for (const PendingRow& guess : guesses) {
      bool ignored = false;
      const CacheRow row = call_.cache.find(guess, set_.kv_head, ignored);
      const auto ask_for = [&](const Heads& tensor, uint32_t start, int pack) {
        if (start != CacheRow::kNone && is_in_head(tensor, pack))
          prefetch_pack(pack_at(tensor.data, start + pack));
      };
#pragma unroll
      for (int first = 0; first < kPacks; first += kLinePacks * kWarpSize / kKeys) {
        const int pack = first + lane_in_warp() / kKeys * kLinePacks;
        if (!kIsLatent || warp_ == 0) ask_for(p_.k, row.key, pack);
        ask_for(p_.v, row.value, first_dim() / kPack + pack);
      }
    }
  }

  // Starts the first loads that the tile needs, and waits for none of them.
  __device__ void start_loads() {
    next_ = look_up(0);
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      const DecodeCall::Row row = call_.row_of(set_, tile_.tokens, lane_row(band));
      bands_.load_queries(band, kIsLatent ? p_.qv : p_.q, tile_, row, first_dim());
      if constexpr (kIsLatent) load_rotary_queries(band, row);
    }
  }

  __device__ void run(bool& has_bad_page) {
    // The first turn only starts the first copies. That makes the code shorter, and a small call
    // spends much of its time fetching code.
#pragma unroll 1
    for (int step = -1; has_step(step); ++step) {
      // Loads return in order, so a look-up that came after the copies would wait for them.
      const PendingRow later = look_up(step + 2);
      if (has_step(step + 1))
        start_copy(step + 1, call_.cache.find(next_, set_.kv_head, has_bad_page));
      __pipeline_commit();
      next_ = later;
      if (step < 0) {
        load_descales();
        bands_.prepare(p_.q.dtype, [&](int row) {
          return tile_.seen_by(p_, call_.row_of(set_, tile_.tokens, row).token);
        });
        continue;
      }
      __pipeline_wait_prior(1);
      __syncwarp();  // Every lane's share of this stage has arrived.
      const uint4* values = stage_of(step) + kKeys * kKeyPacks;
      typename Bands::Products products = {};
      bands_.add_products(products, kIsLatent ? values : stage_of(step));
      if constexpr (kIsLatent) {
        add_rotary_products(products, stage_of(step));
        add_up_warps(products);
      }
      bands_.attend(products, values, first_key_of(step), query_descale_ * key_descale_,
                    call_.scale, step == 0);
      // The stage may be filled again. Memory also serves the warps better if they keep in step.
      __syncthreads();
    }
    if (kIsLatent && tile_.pieces > 1) return store_partial_results();
    share_partial_results();
    __syncthreads();
    join_warps();
    __syncthreads();  // The next tile's copies overwrite the partial results.
  }

 private:
  static constexpr int kPacks = Layout(kDims, kIsFloat8, kIsLatent).packs;
  static constexpr int kKeyPacks = Layout(kDims, kIsFloat8, kIsLatent).key_packs;
  static constexpr int kKeys = Layout(kDims, kIsFloat8, kIsLatent).keys;
  static constexpr int kStagePacks = Layout(kDims, kIsFloat8, kIsLatent).stage_packs();
  static constexpr int kWarpPacks = Layout(kDims, kIsFloat8, kIsLatent).warp_packs();
  static constexpr int kSumsPitch = Layout(kDims, kIsFloat8, kIsLatent).sums_pitch;
  static constexpr int kPackElements = kDims / kPacks;
  using Bands = DecodeBands<kDtype, kIsFloat8, kDims, kKeys, kBands>;

  // How many warps take the keys in turns, and which of them this one is.
  __device__ int turns() const { return kIsLatent ? 1 : call_.tiling.set_warps(); }
  __device__ int turn() const { return warp_ & (turns() - 1); }
  // Of the values' dimensions that the warp has.
  __device__ int first_dim() const { return kIsLatent ? warp_ * kDims : 0; }

  __device__ bool has_step(int step) const {
    return step * call_.tiling.step_keys.value() < tile_.keys;
  }
  __device__ int first_key_of(int step) const {
    return step * call_.tiling.step_keys.value() + turn() * kKeys;
  }
  __device__ uint4* stage_of(uint32_t step) const { return ring_ + step % kStages * kStagePacks; }
  __device__ static bool is_in_head(const Heads& tensor, int pack) {
    return pack * kPackElements < static_cast<int>(tensor.size);
  }

  // Each lane looks up one of the step's keys.
  template <bool kIsGuess = false>
  __device__ PendingRow look_up(int step) const {
    const int key = first_key_of(step) + lane_in_warp() % kKeys;
    const CacheRows& cache = call_.cache;
    return cache.look_up<kIsGuess>(tile_.request, tile_.first_key + key, key < tile_.keys);
  }

  __device__ void start_copy(int step, CacheRow own) const {
    constexpr int kRowCopiers = kPacks < 8 ? kPacks : 8;
    const uint32_t lane_pack = lane_in_warp() % kRowCopiers;
    const int first_pack = first_dim() / kPack + static_cast<int>(lane_pack);
#pragma unroll
    for (int first = 0; first < kKeys; first += kWarpSize / kRowCopiers) {
      const int key = first + lane_in_warp() / kRowCopiers;
      const auto copy = [&](uint4* to, const Heads& tensor, uint32_t own_start) {
        const uint32_t start = __shfl_sync(kAllLanes, own_start, key);
        const uint4* from = packs_after(pack_at(tensor.data, first_pack), start);
#pragma unroll
        for (int pack = 0; pack < kPacks; pack += kRowCopiers) {
          copy_pack</*kIsReadOnce=*/true>(
              to + pack, pack_at(from, pack),
              start != CacheRow::kNone && is_in_head(tensor, first_pack + pack));
        }
      };
      uint4* to = stage_of(step) + first / 8 * 8 * kPacks +
                  place_of<kPacks>(key - first / 8 * 8, lane_pack);
      if constexpr (!kIsLatent) copy(to, p_.k, own.key);
      copy(to + kKeys * kKeyPacks, p_.v, own.value);
    }
    if constexpr (kIsLatent) copy_rotary_keys(stage_of(step), own.key);
  }

  __device__ void load_descales() {
    if (!call_.has_descales) return;
    // AttentionProblem::descales would multiply two of these, and so wait for them.
    const auto descale = [&](const RequestTable<float>& table) {
      return table.data == nullptr ? 1.0F : table.at(tile_.request, set_.kv_head);
    };
    query_descale_ = descale(p_.q_descale);
    key_descale_ = descale(p_.k_descale);
    value_descale_ = descale(p_.v_descale);
  }

  __device__ void load_rotary_queries(int band, const DecodeCall::Row& row) {
    const int dim = warp_ * kWarpRotaryDims + lane_in_warp() % kRowLanes * kQuad;
    const int64_t at = p_.q.index(tile_.first_token + row.token, row.head, 0) + dim;
    rotary_queries_[band] = row.is_real && dim < static_cast<int>(p_.q.size)
                                ? __ldg(reinterpret_cast<const uint2*>(p_.q.shorts() + at))
                                : uint2{};
  }

  __device__ void copy_rotary_keys(uint4* to, uint32_t own_start) const {
    const int pack = warp_ * kKeyPacks + lane_in_warp() % kKeyPacks;
#pragma unroll
    for (int first = 0; first < kKeys * kKeyPacks; first += kWarpSize) {
      const uint32_t start =
          __shfl_sync(kAllLanes, own_start, (first + lane_in_warp()) / kKeyPacks);
      copy_pack</*kIsReadOnce=*/true>(to + first + lane_in_warp(),
                                      packs_after(pack_at(p_.k.data, pack), start),
                                      start != CacheRow::kNone && is_in_head(p_.k, pack));
    }
  }

  __device__ void add_rotary_products(typename Bands::Products& products, const uint4* keys) const {
    const uint2* own = reinterpret_cast<const uint2*>(keys) + lane_in_warp();
#pragma unroll
    for (int first = 0; first < kKeys; first += kStepDepth) {
      const uint2 upper = own[first * kRowLanes];
      const uint2 lower = own[(first + 8) * kRowLanes];
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        Bands::add_product(products[band] + first / 4, {upper.x, lower.x, upper.y, lower.y},
                           rotary_queries_[band]);
      }
    }
  }

  // Every warp adds in the same order, so all of them reach the same weights.
  __device__ void add_up_warps(typename Bands::Products& products) const {
    constexpr int kBandQuads = kKeys / 4 / kQuad;
    float4* traded =
        reinterpret_cast<float4*>(shared_states() + kFragmentRows * kDecodeWarps) + lane_in_warp();
    const auto quad_at = [&](int index) {
      return products[index / kBandQuads] + index % kBandQuads * kQuad;
    };
#pragma unroll
    for (int i = 0; i < kBands * kBandQuads; ++i) {
      const float* own = quad_at(i);
      traded[(i * kDecodeWarps + warp_) * kWarpSize] = make_float4(own[0], own[1], own[2], own[3]);
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kBands * kBandQuads; ++i) {
      float4 sum = traded[i * kDecodeWarps * kWarpSize];
#pragma unroll
      for (int warp = 1; warp < kDecodeWarps; ++warp)
        add_scaled(sum, traded[(i * kDecodeWarps + warp) * kWarpSize], 1);
      float* own = quad_at(i);
      own[0] = sum.x;
      own[1] = sum.y;
      own[2] = sum.z;
      own[3] = sum.w;
    }
  }

  __device__ int rows() const { return tile_.tokens * call_.tiling.tile_heads.value(); }
  // [rows, warps], after all the rings.
  __device__ static SoftmaxState* shared_states() {
    return reinterpret_cast<SoftmaxState*>(dynamic_shared<uint4>() + kDecodeWarps * kWarpPacks);
  }

  // `visit` is given the band, the lane's row in it, the tile's row, and that row's state.
  template <class Visit>
  __device__ void for_each_row(Visit visit) const {
    SoftmaxState states[kBands * kLaneRows];
#pragma unroll
    for (int i = 0; i < kBands * kLaneRows; ++i)
      states[i] = bands_.state(i / kLaneRows, i % kLaneRows);
#pragma unroll
    for (int i = 0; i < kBands * kLaneRows; ++i) {
      const int row = Bands::own_row(i / kLaneRows, i % kLaneRows);
      if (row < rows()) visit(i / kLaneRows, i % kLaneRows, row, states[i]);
    }
  }

  // The warps of a latent call have nothing to join, so a piece goes straight to the workspace.
  __device__ void store_partial_results() const {
    const auto value_size = static_cast<int>(p_.v.size);
    for_each_row([&](int band, int band_row, int row, const SoftmaxState& state) {
      const PartialResult partial = call_.own_partial(set_.number, row, tile_.piece);
      if (lane_row(0) == 0 && warp_ == 0) *partial.state = state;
      bands_.store_sums(band, band_row, partial.sums + first_dim(), value_size - first_dim());
    });
  }

  // The sums take the place of the warp's ring, in which no copy is left in flight.
  __device__ void share_partial_results() const {
    for_each_row([&](int band, int band_row, int row, const SoftmaxState& state) {
      if (lane_row(0) == 0) shared_states()[row * kDecodeWarps + warp_] = state;
      bands_.store_sums(band, band_row, reinterpret_cast<float*>(ring_) + row * kSumsPitch, kDims);
    });
  }

  // The warps that took the keys in turns share this work too. Each lane joins a few quads of a
  // row.
  __device__ void join_warps() const {
    constexpr int kQuads = 2 * kBands;
    constexpr int kGap = kDims / kQuads;
    constexpr int kRowParts = kGap / kQuad;
    const int first_warp = warp_ - turn();
    const float* sums = dynamic_shared<float>() + first_warp * kWarpPacks * kQuad;
    const bool is_whole = tile_.pieces == 1;
#pragma unroll 1
    for (int first = turn() * kWarpSize; first < rows() * kRowParts; first += turns() * kWarpSize) {
      const uint32_t part = first + lane_in_warp();
      const auto row = static_cast<int>(part / kRowParts);
      const auto own_dim = static_cast<int>(part % kRowParts * kQuad);
      const int dim = first_dim() + own_dim;
      const auto value_size = static_cast<int>(p_.v.size);
      const DecodeCall::Row place = call_.row_of(set_, tile_.tokens, row);
      if (!place.is_real || dim >= value_size) continue;
      // A team of one lane needs no other lane.
      JoinedQuads<kQuads> joined(is_whole ? p_.sink(place.head) : -INFINITY, call_.scale, kGap);
      joined.template add<kIsLatent ? 1 : kDecodeWarps>(
          {shared_states() + row * kDecodeWarps + first_warp, sums + row * kSumsPitch + own_dim,
           kWarpPacks * kQuad, turns()},
          kWarpSize, call_.scale);
      if (is_whole) {
        joined.store_result(p_, call_.scale, tile_.first_token + place.token, place.head, dim,
                            tile_.seen_by(p_, place.token).end > 0, value_descale_);
      } else {
        const PartialResult partial = call_.own_partial(set_.number, row, tile_.piece);
        joined.store_partial(*partial.state, partial.sums, dim, value_size);
      }
    }
  }

  const DecodeCall& call_;
  const AttentionProblem& p_;
  const Tile& tile_;
  int warp_;
  DecodeCall::HeadSet set_;
  uint4* ring_;
  PendingRow next_;  // The lane's key in the next step to be copied.
  float query_descale_ = 1;
  float key_descale_ = 1;
  float value_descale_ = 1;
  Bands bands_;
  uint2 rotary_queries_[kBands];
};

// With one band, the blocks leave registers for those of the join, which can then prepare early.
template <DType kDtype, bool kIsFloat8, int kDims, int kBands, bool kIsLatent = false>
__global__ void __launch_bounds__(kDecodeThreads,
                                  kBlocksAMultiprocessor + (kBands * kDims <= 128 ? 1 : 0))
    decode_kernel(const __grid_constant__ Pending<DecodeCall> pending) {
  attend_to_share<TilePass<kDtype, kIsFloat8, kDims, kBands, kIsLatent>>(pending);
}

int dims_for(const AttentionProblem& p) {
  if (p.qv.size > 0) return kWarpLatentDims;
  const int64_t size = std::max(p.q.size, p.v.size);
  return size <= 64 ? 64 : size <= 128 ? 128 : kMostDecodeSize;
}

Layout layout_for(const AttentionProblem& p) {
  return {dims_for(p), p.v.dtype == DType::kFloat8E4m3fn, p.qv.size > 0};
}

template <DType kDtype, bool kIsFloat8, int kBands>
auto kernel_for(int dims) {
  return dims == 64    ? decode_kernel<kDtype, kIsFloat8, 64, kBands>
         : dims == 128 ? decode_kernel<kDtype, kIsFloat8, 128, kBands>
                       : decode_kernel<kDtype, kIsFloat8, kMostDecodeSize, kBands>;
}

template <DType kDtype, bool kIsFloat8>
auto kernel_for(const AttentionProblem& p) {
  if constexpr (!kIsFloat8) {
    if (p.qv.size > 0) return decode_kernel<kDtype, false, kWarpLatentDims, 2, /*kIsLatent=*/true>;
  }
  return decode_bands(p) == 1 ? kernel_for<kDtype, kIsFloat8, 1>(dims_for(p))
                              : kernel_for<kDtype, kIsFloat8, 2>(dims_for(p));
}

// float16 holds every 8-bit element, and the GPU converts to it in one instruction.
auto kernel_for(const AttentionProblem& p) {
  if (p.v.dtype == DType::kFloat8E4m3fn) return kernel_for<DType::kFloat16, true>(p);
  return p.v.dtype == DType::kFloat16 ? kernel_for<DType::kFloat16, false>(p)
                                      : kernel_for<DType::kBfloat16, false>(p);
}

// A block asks for enough shared memory that a multiprocessor holds no more blocks than the call
// has for it. The next call's blocks would otherwise come too early, and spread unevenly.
size_t shared_bytes_for(const Layout& layout, const CurrentDevice& device) {
  const size_t most = device.attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  const size_t too_much_for_more = most / (kBlocksAMultiprocessor + 1) + 1024;
  return std::max(layout.shared_bytes(), too_much_for_more - sizeof(BatchCopy));
}

}  // namespace

bool fits_decode(const AttentionProblem& p, const CurrentDevice& device) {
  const bool has_usual_heads = p.qv.size == 0 && std::max(p.q.size, p.v.size) <= kMostDecodeSize;
  const bool has_latent_heads = p.qv.size > 0 && p.q.size <= kMostRotarySize &&
                                p.v.size <= kMostLatentSize && p.v.dtype != DType::kFloat8E4m3fn;
  if (!has_usual_heads && !has_latent_heads) return false;
  const Layout layout = layout_for(p);
  return DecodeCall::can_count_steps(p, (has_latent_heads ? 1 : kDecodeWarps) * layout.keys) &&
         DecodeBatch::takes(p) && CacheRows::can_address(p) &&
         static_cast<int>(layout.shared_bytes() + sizeof(BatchCopy)) <=
             device.attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
}

void launch_decode_attention(const AttentionProblem& problem, const Workspace& workspace,
                             const CurrentDevice& device, cudaStream_t stream) {
  const Layout layout = layout_for(problem);
  const Kernel<DecodeCall> kernel{kernel_for(problem), kDecodeThreads,
                                  shared_bytes_for(layout, device)};
  kernel.allow_shared_bytes(static_cast<int>(kernel.shared_bytes));
  const DecodeCall call = DecodeCall::of(
      problem, layout.keys, kernel.resident_blocks(device, kBlocksAMultiprocessor), workspace);
  kernel.launch(call.blocks(), stream, call);
  if (call.scratch.rows > 0) call.join_pieces(stream);
}

}  // namespace kvassay
