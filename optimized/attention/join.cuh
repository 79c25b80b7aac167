// Joins the partial results that pieces of a row's keys have left.
//
// A team of lanes joins four neighbouring elements of a row, and each lane of it takes a few
// pieces. The pieces are always added in the same order, so a call gives the same bits each time.
#pragma once

#include "optimized/attention/attention_problem.cuh"
#include "optimized/attention/row_softmax.cuh"

namespace kvassay {

inline constexpr int kLanePieces = kMostPieces / kWarpSize;

// How many teams a warp can have, if each is to hold this many pieces.
template <int kPiecesALane = kLanePieces>
__device__ int teams_for(int pieces) {
  const int lanes = (max(pieces, 1) + kPiecesALane - 1) / kPiecesALane;
  return kWarpSize >> (32 - __clz(lanes - 1));
}

// The partial results for four neighbouring elements of a row.
struct PartialQuads {
  const SoftmaxState* states;  // One for each piece.
  const float* sums;
  int sums_stride;  // From one piece to the next.
  int pieces;
};

class JoinedQuad {
 public:
  // A whole warp calls this. Lane l is in team l % teams, and a team that has nothing to join
  // passes no pieces. `sink` is a score whose value is 0, or -inf.
  template <int kPiecesALane = kLanePieces>
  __device__ static JoinedQuad of(const PartialQuads& partials, int teams, float sink,
                                  const SoftmaxScale& scale) {
    const auto combine_in_team = [&](auto value, auto combine) {
      for (int step = teams; step < kWarpSize; step *= 2) {
        value = combine(value, [&](float own) { return __shfl_xor_sync(kAllLanes, own, step); });
      }
      return value;
    };
    const int team_shift = __ffs(teams) - 1;
    SoftmaxState states[kPiecesALane];
    float4 sums[kPiecesALane];
#pragma unroll
    for (int i = 0; i < kPiecesALane; ++i) {
      states[i] = {.base = -INFINITY};
      sums[i] = {};
      if (const int piece = (lane_in_warp() + i * kWarpSize) >> team_shift;
          piece < partials.pieces) {
        states[i] = partials.states[piece];
        sums[i] = *reinterpret_cast<const float4*>(partials.sums + piece * partials.sums_stride);
      }
    }
    const float sink_base = scale.product_of(sink);
    float highest = sink_base;
#pragma unroll
    for (const SoftmaxState& state : states) highest = fmaxf(highest, state.base);
    highest =
        combine_in_team(highest, [](float own, auto other) { return fmaxf(own, other(own)); });

    const float base = highest == -INFINITY ? 0 : highest;
    float weights[kPiecesALane];
    float total = 0;
#pragma unroll
    for (int i = 0; i < kPiecesALane; ++i) {
      weights[i] = two_to_the(fmaf(states[i].base - base, scale.rate, states[i].damping));
      total += weights[i] * states[i].total;
    }
    total = combine_in_team(total, [](float own, auto other) { return own + other(own); }) +
            two_to_the((sink_base - base) * scale.rate);

    const float share = total == 0 ? 0 : __fdividef(kAllShares, total);
    float4 sum{};
#pragma unroll
    for (int i = 0; i < kPiecesALane; ++i) add_scaled(sum, sums[i], weights[i] * share);
    sum = combine_in_team(sum, [](float4 own, auto other) {
      return make_float4(own.x + other(own.x), own.y + other(own.y), own.z + other(own.z),
                         own.w + other(own.w));
    });
    return {sum, highest, total};
  }

  // `out` must have 16-bit elements in aligned quads. A row that sees keys, all with a score of
  // -inf, has no average, and gets NaN.
  __device__ void store_result(const AttentionProblem& p, const SoftmaxScale& scale, int token,
                               int head, int dim, bool sees_keys, float value_descale) const {
    const float factor = sees_keys && total_ == 0 ? NAN : value_descale * (1 / kAllShares);
    const auto pair = [&](float low, float high) {
      const auto average = [&](float sum) {
        return clamp_if_finite(sum * factor, sum, largest_of(p.out.dtype));
      };
      return p.out.dtype == DType::kFloat16 ? pack<DType::kFloat16>(average(low), average(high))
                                            : pack<DType::kBfloat16>(average(low), average(high));
    };
    *reinterpret_cast<uint2*>(p.out.shorts() + p.out.index(token, head, 0) + dim) =
        make_uint2(pair(sum_.x, sum_.y), pair(sum_.z, sum_.w));
    if (dim == 0 && p.lse.data != nullptr)
      p.lse.at(token, head) = highest_ * scale.scale + __logf(total_);
  }

  // As one partial result, to be joined with others in its turn.
  __device__ void store_partial(SoftmaxState& state, float* sums, int dim) const {
    *reinterpret_cast<float4*>(sums + dim) = sum_;
    if (dim != 0) return;
    state = total_ == 0 ? SoftmaxState{.base = -INFINITY}
                        : SoftmaxState{highest_, __log2f(total_ * (1 / kAllShares)), kAllShares};
  }

 private:
  // The pieces' shares add up to this, which keeps their sum finite however large the values.
  static constexpr float kAllShares = 0.25F;

  __device__ JoinedQuad(float4 sum, float highest, float total)
      : sum_(sum), highest_(highest), total_(total) {}

  float4 sum_;
  float highest_;
  float total_;
};

}  // namespace kvassay
