// Joins a tile that several teams of blocks have shared.
#pragma once

#include "optimized/attention/decode_call.cuh"
#include "optimized/attention/join.cuh"

namespace kvassay {

inline constexpr int kJoinedPiecesALane = 4;

// The teams whose first tile is a piece of this one share the work of joining it. The block has
// 2^set_warps_log2 warps for each of its sets of heads. A warp calls `after_joining` with the
// partial results that it has just read, the number of its teams of lanes, and the gap between a
// lane's quads.
template <int kQuads, int kPieces = kJoinedPiecesALane, class AfterJoining>
__device__ void join_tile(const Pending<DecodeCall>& pending, const JoinJob& tile,
                          int set_warps_log2, AfterJoining after_joining) {
  const DecodeCall& call = pending.before_waiting();
  const AttentionProblem& p = call.problem;
  const int warp = uniform_warp();
  const DecodeCall::HeadSet set = call.head_set(warp >> set_warps_log2);
  const int set_warps = 1 << set_warps_log2;
  const int set_warp = warp & (set_warps - 1);
  // With fewer pieces, a lane has more quads.
  constexpr int kMergedParts = kJoinedPiecesALane / kPieces;
  const int row_parts = call.row_parts.value() / kMergedParts;
  const int parts = tile.tokens * call.tiling.tile_heads.value() * row_parts;
  const int lane_teams = teams_for<kPieces>(tile.pieces);
  const int joiners = tile.pieces - tile.first_joiner;
  const float value_descale = call.has_descales ? p.descales(tile.request, set.kv_head).values : 1;
#pragma unroll 1
  for (int first = (set_warp * joiners + tile.piece - tile.first_joiner) * lane_teams;
       first < parts; first += set_warps * joiners * lane_teams) {
    const int part = first + (lane_in_warp() & (lane_teams - 1));
    const int row = part < parts ? call.row_parts.quotient(part * kMergedParts) : 0;
    const int dim = part < parts ? (part - row * row_parts) * kQuad : 0;
    const DecodeCall::Row place = call.row_of(set, tile.tokens, row);
    const bool is_real = part < parts && place.is_real;
    const float sink = p.sink(place.head);
    const PartialResult partial = call.first_partial(set.number, row, tile.piece);
    const PartialQuads partials{partial.state, partial.sums + dim, call.scratch.slot_sums,
                                is_real ? tile.pieces : 0};
    JoinedQuads<kQuads> joined(sink, call.scale, row_parts * kQuad);
    pending.wait();
    joined.template add_all<kPieces>(partials, tile.pieces, lane_teams, call.scale);
    if (is_real && lane_in_warp() < lane_teams) {
      joined.store_result(p, call.scale, tile.first_token + place.token, place.head, dim,
                          place.token >= tile.blind_tokens, value_descale);
    }
    after_joining(partials, lane_teams, row_parts * kQuad);
  }
}

}  // namespace kvassay
