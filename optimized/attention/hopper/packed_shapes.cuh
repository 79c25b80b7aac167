// The shapes of the Hopper kernel for packed calls.
//
// With heads of up to 128, three warpgroups that leave their softmax to overlap with the others'
// products are up to 9% faster on large calls than two that overlap their own. A call of few tiles
// is faster with the two, and so has the medium kernel. Larger heads leave room for only two
// warpgroups, which then gain about 10% by overlapping. With heads of 64, short sequences are
// faster in four small blocks, and long ones in one block of three warpgroups.
//
// These gain nothing, or lose: queries held in registers, keys shared by multicast, copies that
// bring 256 bytes into L2, and one copy of the code for a tile's first step and for its others.
#pragma once

#include <algorithm>
#include <array>
#include <tuple>

#include "optimized/attention/hopper/launchers.cuh"
#include "optimized/attention/hopper/shape.cuh"

namespace kvassay::hopper::packed {

// tile_width.cuh estimates a call's time from what a block takes on a busy Hopper, in microseconds.
struct Traits {
  TileWidth width;
  double step;
  double tile;  // To start and end one.
};

struct Wide64 {
  static constexpr Shape kShape{
      .dims = 64, .value_dims = 64, .consumers = 3, .keys = 128, .stages = 3, .query_stages = 2};
  static constexpr Traits kTraits{TileWidth::kWide, /*step=*/1.35, /*tile=*/2.4};
};
struct Wide80 {
  static constexpr Shape kShape{
      .dims = 80, .value_dims = 80, .consumers = 3, .keys = 112, .stages = 2, .query_stages = 2};
  static constexpr Traits kTraits{TileWidth::kWide, /*step=*/1.39, /*tile=*/2.8};
};
struct Wide128 {
  static constexpr Shape kShape{
      .dims = 128, .value_dims = 128, .consumers = 3, .keys = 80, .stages = 3, .query_stages = 2};
  static constexpr Traits kTraits{TileWidth::kWide, /*step=*/1.33, /*tile=*/2.7};
};
struct Wide192To128 {
  static constexpr Shape kShape{.dims = 192,
                                .value_dims = 128,
                                .consumers = 2,
                                .keys = 128,
                                .stages = 2,
                                .query_stages = 1,
                                .overlaps = true};
  static constexpr Traits kTraits{TileWidth::kWide, /*step=*/1.7, /*tile=*/3.7};
};
struct Wide192 {
  static constexpr Shape kShape{.dims = 192,
                                .value_dims = 192,
                                .consumers = 2,
                                .keys = 112,
                                .stages = 2,
                                .query_stages = 1,
                                .overlaps = true};
  static constexpr Traits kTraits{TileWidth::kWide, /*step=*/1.78, /*tile=*/4.0};
};
struct Wide256 {
  static constexpr Shape kShape{.dims = 256,
                                .value_dims = 256,
                                .consumers = 2,
                                .keys = 80,
                                .stages = 2,
                                .query_stages = 1,
                                .overlaps = true};
  static constexpr Traits kTraits{TileWidth::kWide, /*step=*/1.68, /*tile=*/4.4};
};
struct Medium128 {
  static constexpr Shape kShape{.dims = kMostMediumSize,
                                .value_dims = kMostMediumSize,
                                .consumers = 2,
                                .keys = 128,
                                .stages = 2,
                                .query_stages = 2,
                                .overlaps = true};
  static constexpr Traits kTraits{TileWidth::kMedium, /*step=*/1.49, /*tile=*/3.3};
};
struct Narrow64 {
  static constexpr Shape kShape{.dims = 64,
                                .value_dims = 64,
                                .consumers = 1,
                                .keys = 64,
                                .stages = 2,
                                .query_stages = 2,
                                .blocks = 4,
                                .keeps_products = false};
  static constexpr Traits kTraits{TileWidth::kNarrow, /*step=*/1.1, /*tile=*/1.05};
};
struct UnsplitNarrow64 {
  static constexpr Shape kShape =
      Narrow64::kShape.without(&Shape::may_split).without(&Shape::may_stream_keys);
};
struct Narrow128 {
  static constexpr Shape kShape = kNarrow128;
  static constexpr Traits kTraits{TileWidth::kNarrow, /*step=*/0.99, /*tile=*/1.4};
};
struct Narrow256 {
  static constexpr Shape kShape{.dims = 256,
                                .value_dims = 256,
                                .consumers = 1,
                                .keys = 64,
                                .stages = 2,
                                .query_stages = 2,
                                .overlaps = true};
  static constexpr Traits kTraits{TileWidth::kNarrow, /*step=*/0.95, /*tile=*/2.6};
};

using Kernels = std::tuple<Narrow64, Narrow128, Narrow256, Medium128, Wide64, Wide80, Wide128,
                           Wide192To128, Wide192, Wide256>;

struct Candidate {
  Shape shape;
  Traits traits;
};

inline constexpr auto kCandidates = std::apply(
    [](auto... kernel) { return std::array{Candidate{kernel.kShape, kernel.kTraits}...}; },
    Kernels{});

// The place in `Kernels` of the first that has this width and fits the heads, or else their number.
inline size_t kernel_for(const AttentionProblem& p, TileWidth width) {
  const auto fits = [&](const Candidate& kernel) {
    return kernel.traits.width == width && p.q.size <= kernel.shape.dims &&
           p.v.size <= kernel.shape.value_dims;
  };
  return std::ranges::find_if(kCandidates, fits) - kCandidates.begin();
}

}  // namespace kvassay::hopper::packed
