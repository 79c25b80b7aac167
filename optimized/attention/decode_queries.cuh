// The queries of one band of a decode tile, in the registers of one warp. Four lanes share a row.
//
// A lane reads whole packs of a key, so its dimensions are not those that a tensor core's layout
// names. That does not matter to a product, as long as the lane has the same dimensions of the
// queries. Of each four packs of a key, lane l has pack l % 4.
#pragma once

#include "optimized/attention/decode_call.cuh"

namespace kvassay {

// With 8-bit keys the queries are held as float16, whatever their own dtype.
template <bool kHasFloat8Keys, int kDims>
class DecodeQueries {
 public:
  // It only starts the loads, of the dimensions from `first_dim` on. `prepare` waits for them.
  __device__ void load(const Heads& q, const Tile& tile, const DecodeCall::Row& row,
                       int first_dim) {
    const int64_t start = (tile.first_token + row.token) * q.token_stride +
                          row.head * q.head_stride + first_dim + lane_dim();
    const int size = row.is_real ? static_cast<int>(q.size) - first_dim - lane_dim() : 0;
    const auto load_with = [&](auto load_at) {
#pragma unroll
      for (int pack = 0; pack < kPacks; ++pack) {
        const int dim = pack / kPacksARun * kRowLanes * kRunDims + pack % kPacksARun * kPack;
        packs_[pack] = dim < size ? load_at(start + dim) : uint4{};
      }
    };
    if (kHasFloat8Keys && q.dtype == DType::kFloat8E4m3fn) {
      load_with([&](int64_t at) {
        const uint2 bytes = __ldg(reinterpret_cast<const uint2*>(q.bytes() + at));
        return make_uint4(bytes.x, bytes.y, 0, 0);
      });
    } else {
      load_with([&](int64_t at) { return __ldg(reinterpret_cast<const uint4*>(q.shorts() + at)); });
    }
  }

  // Gives the factor by which the row's products must be multiplied.
  __device__ float prepare(DType dtype) {
    if constexpr (kHasFloat8Keys) {
      if (dtype == DType::kBfloat16) return fit_into_float16(packs_);
      if (dtype == DType::kFloat8E4m3fn) {
#pragma unroll
        for (int i = 0; i < kPacks; ++i)
          packs_[i] = widen_float8_pack<DType::kFloat16>({packs_[i].x, packs_[i].y});
      }
    }
    return 1;
  }

  // The right side of a product with the lane's elements of a key from 4 * `quad` on.
  __device__ uint2 get(int quad) const {
    const uint4& pack = packs_[quad / 2];
    return quad % 2 == 0 ? make_uint2(pack.x, pack.y) : make_uint2(pack.z, pack.w);
  }

 private:
  static constexpr int kPacks = kDims / kPack / kRowLanes;
  static constexpr int kPacksARun = kHasFloat8Keys ? 2 : 1;  // For one pack of a key.
  static constexpr int kRunDims = kPacksARun * kPack;

  __device__ static int lane_dim() { return lane_in_warp() % kRowLanes * kRunDims; }

  uint4 packs_[kPacks];
};

}  // namespace kvassay
