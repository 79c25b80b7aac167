// The shapes of the Hopper kernel for paged calls.
//
// Tiles may end in the middle of a token's heads, since whole tokens would waste up to half of a
// tile in groups such as 7. Heads of 96 use the kernels for 128: kernels of their own gain only 3%.
// Three warpgroups without teams, and steps of 176 keys, are slower on long prefills.
#pragma once

#include <tuple>

#include "optimized/attention/hopper/shape.cuh"
#include "optimized/attention/tensor_core_call.cuh"

namespace kvassay::hopper::paged {

// What a block takes on a busy Hopper, in microseconds. paged_plan.cu estimates a call's time from
// these.
struct Times {
  double step = 0;
  double float8_step = 0;
  double tile = 0;  // To start and end one.
};

struct Narrow64InTeams {
  static constexpr Shape kShape{.dims = 64,
                                .value_dims = 64,
                                .consumers = 1,
                                .keys = 64,
                                .stages = 4,
                                .query_stages = 2,
                                .blocks = 2,
                                .is_paged = true,
                                .has_teams = true};
  static constexpr Times kTimes{.step = 0.75, .float8_step = 0.85, .tile = 1.95};
};
struct Wide64 {
  static constexpr Shape kShape{.dims = 64,
                                .value_dims = 64,
                                .consumers = 2,
                                .keys = 128,
                                .stages = 4,
                                .query_stages = 2,
                                .is_paged = true};
  static constexpr Times kTimes{.step = 1.23, .float8_step = 1.23, .tile = 3.15};
};
struct Wide64InTeams {
  static constexpr Shape kShape{.dims = 64,
                                .value_dims = 64,
                                .consumers = 3,
                                .keys = 96,
                                .stages = 6,
                                .query_stages = 2,
                                .takes_turns = true,
                                .is_paged = true,
                                .has_teams = true};
  static constexpr Times kTimes{.step = 1.08, .float8_step = 1.2, .tile = 3.4};
};
struct Narrow128 {
  static constexpr Shape kShape = kNarrow128.with(&Shape::is_paged);
  static constexpr Times kTimes{.step = 1.06, .float8_step = 1.18, .tile = 3.35};
};
struct Narrow128InTeams {
  static constexpr Shape kShape = Narrow128::kShape.with(&Shape::has_teams);
  static constexpr Times kTimes{.step = 1.04, .float8_step = 1.13, .tile = 2.35};
};
struct Wide128 {
  static constexpr Shape kShape{.dims = 128,
                                .value_dims = 128,
                                .consumers = 2,
                                .keys = 128,
                                .stages = 3,
                                .query_stages = 1,
                                .takes_turns = true,
                                .is_paged = true};
  static constexpr Times kTimes{.step = 1.72, .float8_step = 1.68, .tile = 4.5};
};
struct Wide128InTeams {
  static constexpr Shape kShape{.dims = 128,
                                .value_dims = 128,
                                .consumers = 3,
                                .keys = 64,
                                .stages = 4,
                                .query_stages = 2,
                                .is_paged = true,
                                .has_teams = true};
  static constexpr Times kTimes{.step = 1.26, .float8_step = 1.15, .tile = 3.65};
};
struct Medium128InTeams {
  static constexpr Shape kShape{.dims = 128,
                                .value_dims = 128,
                                .consumers = 2,
                                .keys = 96,
                                .stages = 4,
                                .query_stages = 1,
                                .holds_queries = true,
                                .takes_turns = true,
                                .is_paged = true,
                                .has_teams = true};
  static constexpr Times kTimes{.step = 1.28, .float8_step = 1.14, .tile = 3.0};
};
struct Wide192 {
  static constexpr Shape kShape{.dims = 192,
                                .value_dims = 192,
                                .consumers = 2,
                                .keys = 96,
                                .stages = 2,
                                .query_stages = 1,
                                .is_paged = true};
  static constexpr Times kTimes{.step = 1.85, .float8_step = 2.3, .tile = 5.2};
};
struct Wide192InTeams {
  static constexpr Shape kShape{.dims = 192,
                                .value_dims = 192,
                                .consumers = 2,
                                .keys = 64,
                                .stages = 3,
                                .query_stages = 1,
                                .is_paged = true,
                                .has_teams = true};
  static constexpr Times kTimes{.step = 1.38, .float8_step = 1.38, .tile = 4.6};
};
struct Wide256 {
  static constexpr Shape kShape{.dims = 256,
                                .value_dims = 256,
                                .consumers = 2,
                                .keys = 64,
                                .stages = 2,
                                .query_stages = 1,
                                .is_paged = true};
  static constexpr Times kTimes{.step = 1.62, .float8_step = 2.1, .tile = 5.8};
};
struct Wide256InTeams {
  static constexpr Shape kShape = Wide256::kShape.with(&Shape::has_teams);
  static constexpr Times kTimes{.step = 1.56, .float8_step = 1.7, .tile = 5.15};
};
struct Float8Wide256InTeams {
  static constexpr Shape kShape{.dims = 256,
                                .value_dims = 256,
                                .consumers = 2,
                                .keys = 80,
                                .stages = 2,
                                .query_stages = 1,
                                .is_paged = true,
                                .takes_only_float8 = true,
                                .has_teams = true};
  static constexpr Times kTimes{.float8_step = 1.9, .tile = 6.6};
};

// A call in invariant mode gets the first of these that fits it.
using Kernels = std::tuple<Narrow64InTeams, Narrow128, Narrow128InTeams, Wide64, Wide64InTeams,
                           Wide128, Wide128InTeams, Medium128InTeams, Wide192, Wide192InTeams,
                           Wide256, Wide256InTeams, Float8Wide256InTeams>;

struct Latent {
  static constexpr Shape kShape{.dims = kMostRotarySize + kMostLatentSize,
                                .value_dims = kMostLatentSize / 2,
                                .consumers = 2,
                                .keys = 64,
                                .stages = 2,
                                .query_stages = 1,
                                .is_paged = true,
                                .has_teams = true,
                                .is_latent = true};
};

}  // namespace kvassay::hopper::paged
