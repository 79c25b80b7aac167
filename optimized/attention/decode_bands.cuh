// One warp's running softmax and sums for a decode tile, which has one or two bands of 8 rows.
//
// The products are transposed: keys or values are their left side, and a band's queries or weights
// their right side. A tensor core's right side is 8 wide, so a tile of one band wastes no work on 8
// more rows. A lane has two neighbouring rows of each band. Its value 4 b + 2 r + i is of its row
// r, and of the key or the dimension 16 b + lane_row(i).
#pragma once

#include "optimized/attention/decode_queries.cuh"
#include "optimized/attention/mma.cuh"

namespace kvassay {

// Where shared memory has a pack of a key or value of `kPacks` packs. The packs of each row are
// shuffled, so that neither a column of eight packs nor four packs of two neighbouring rows fall
// into the same banks.
template <int kPacks>
__device__ uint32_t place_of(uint32_t key, uint32_t pack) {
  const uint32_t shuffle = key / 2 % 4 + (kPacks > 4 ? key % 2 * 4 : 0);
  return key * kPacks + (pack ^ shuffle);
}

// A step has `kKeys` keys, and the warp has `kDims` dimensions of each.
template <DType kDtype, bool kIsFloat8, int kDims, int kKeys, int kBands>
class DecodeBands {
 public:
  using Products = float[kBands][kKeys / 4];

  // The tile's row that is this one of the lane's.
  __device__ static int own_row(int band, int row) {
    return band * kBandRows + first_lane_column() + row;
  }

  // For the queries, a lane has the row lane_row(band) of the tile.
  __device__ void load_queries(int band, const Heads& q, const Tile& tile,
                               const DecodeCall::Row& row, int first_dim) {
    queries_[band].load(q, tile, row, first_dim);
  }

  // `seen_by` gives the keys that a row of the tile sees.
  template <class SeenBy>
  __device__ void prepare(DType query_dtype, SeenBy seen_by) {
    for_each_band([&](int band) {
      const float factor = queries_[band].prepare(query_dtype);
#pragma unroll
      for (int row = 0; row < kLaneRows; ++row) {
        seen_[band][row] = seen_by(own_row(band, row));
        factors_[band][row] =
            kIsFloat8 ? __shfl_sync(kAllLanes, factor, own_row(0, row) * kRowLanes) : 1;
      }
    });
  }

  // Adds `left` times `right` to four of a lane's values.
  __device__ static void add_product(float* values, const uint32_t (&left)[4], uint2 right) {
    float sums[] = {values[0], values[2], values[1], values[3]};
    const uint32_t words[] = {right.x, right.y};
    multiply_add<kDtype>(sums, left, words);
    values[0] = sums[0];
    values[1] = sums[2];
    values[2] = sums[1];
    values[3] = sums[3];
  }

  __device__ void add_products(Products& products, const uint4* keys) const {
#pragma unroll
    for (int pack = 0; pack < kPacks; pack += kRowLanes) {
      const uint4* own = keys + pack / 8 * 8 +
                         place_of<kPacks>(lane_row(0), pack % 8 + lane_in_warp() % kRowLanes);
#pragma unroll
      for (int first = 0; first < kKeys; first += kStepDepth) {
        const uint4 early = own[first * kPacks];
        const uint4 late = own[(first + 8) * kPacks];
#pragma unroll
        for (int quad = 0; quad < kPackElements / kQuad; ++quad) {
          const uint2 upper = quad_of(early, quad);
          const uint2 lower = quad_of(late, quad);
#pragma unroll
          for (int band = 0; band < kBands; ++band) {
            add_product(products[band] + first / 4, {upper.x, lower.x, upper.y, lower.y},
                        queries_[band].get(pack / kRowLanes * kPackElements / kQuad + quad));
          }
        }
      }
    }
  }

  // Turns the products of the keys from `first_key` on into weights, and adds up their values.
  __device__ void attend(Products& products, const uint4* values, int first_key, float descale,
                         const SoftmaxScale& scale, bool is_first) {
    uint32_t weights[kBands][kKeys / 8];
    for_each_band([&](int band) {
      shape_products(products[band], {descale * factors_[band][0], descale * factors_[band][1]},
                     scale);
      hide_unseen(products[band], seen_[band], first_key);
      softmax_[band].weigh_into(weights[band], products[band], sums_[band], scale, is_first);
    });
    add_values(weights, values);
  }

  // A whole warp calls this.
  __device__ SoftmaxState state(int band, int row) const { return softmax_[band].state(row); }

  // Stores the lane's share of a row's first `size` sums. `size` is a multiple of a pack's
  // elements.
  __device__ void store_sums(int band, int row, float* to, int size) const {
#pragma unroll
    for (int dim = 0; dim < kDims; dim += 16) {
      const float* own = sums_[band] + dim / 4 + 2 * row;
      if constexpr (kIsFloat8) {
        if (dim < size)
          *reinterpret_cast<float2*>(to + dim + 2 * lane_row(0)) = make_float2(own[0], own[1]);
      } else {
        if (dim < size) to[dim + lane_row(0)] = own[0];
        if (dim + 8 < size) to[dim + lane_row(1)] = own[1];
      }
    }
  }

 private:
  static constexpr int kPackElements = kIsFloat8 ? 2 * kPack : kPack;
  static constexpr int kPacks = kDims / kPackElements;

  // The compiler may refuse to unroll a loop with a long body, and would then keep the bands in
  // memory.
  template <class Visit>
  __device__ static void for_each_band(Visit visit) {
    visit(0);
    if constexpr (kBands > 1) visit(1);
  }

  // Four neighbouring elements of a pack, in 16 bits each.
  __device__ static uint2 quad_of(const uint4& pack, int quad) {
    const uint32_t words[] = {pack.x, pack.y, pack.z, pack.w};
    if constexpr (kIsFloat8) {
      return widen_float8_quad<kDtype>(words[quad]);
    } else {
      return make_uint2(words[2 * quad], words[2 * quad + 1]);
    }
  }

  __device__ static void hide_unseen(float (&products)[kKeys / 4],
                                     const SeenKeys (&seen)[kLaneRows], int first_key) {
    if (max(seen[0].first, seen[1].first) <= first_key &&
        min(seen[0].end, seen[1].end) >= first_key + kKeys)
      return;
#pragma unroll
    for (int i = 0; i < kKeys / 4; ++i) {
      const int key = first_key + i / 4 * kStepDepth + lane_row(i % 2);
      const SeenKeys& keys = seen[row_of_value(i)];
      if (key < keys.first || key >= keys.end) products[i] = -INFINITY;
    }
  }

  // A word of 8-bit values has two dimensions of two keys. So of each 16 dimensions, a lane sums
  // two neighbours, and not two that are 8 apart.
  __device__ void add_values(const uint32_t (&weights)[kBands][kKeys / 8], const uint4* values) {
#pragma unroll
    for (int first = 0; first < kKeys; first += kStepDepth) {
      uint2 right[kBands];
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        const uint32_t* pairs = weights[band] + first / 8;
        right[band].x = transposed(__byte_perm(pairs[0], pairs[1], 0x5410));
        right[band].y = transposed(__byte_perm(pairs[0], pairs[1], 0x7632));
      }
      const auto add = [&](int pack, const uint32_t(&left)[4]) {
#pragma unroll
        for (int band = 0; band < kBands; ++band)
          add_product(sums_[band] + pack * kPackElements / 4, left, right[band]);
      };
#pragma unroll
      for (int pack = 0; pack < kPacks; pack += 2) {
        uint32_t words[4];
        load_matrices</*kTransposes=*/true>(
            words, values + first * kPacks + pack / 8 * 8 +
                       place_of<kPacks>(lane_in_warp() / 16 * 8 + lane_in_warp() % 8,
                                        pack % 8 + lane_in_warp() / 8 % 2));
        if constexpr (kIsFloat8) {
#pragma unroll
          for (int i = 0; i < 2; ++i) {
            const uint2 early = widen_float8_quad<kDtype>(__byte_perm(words[i], 0, 0x3120));
            const uint2 late = widen_float8_quad<kDtype>(__byte_perm(words[i + 2], 0, 0x3120));
            add(pack + i, {early.x, early.y, late.x, late.y});
          }
        } else {
          add(pack, words);
        }
      }
    }
  }

  DecodeQueries<kIsFloat8, kDims> queries_[kBands];
  SeenKeys seen_[kBands][kLaneRows];
  float factors_[kBands][kLaneRows];
  RowSoftmax<kDtype, /*kIsTransposed=*/true> softmax_[kBands];
  float sums_[kBands][kDims / 4] = {};
};

}  // namespace kvassay
