// Estimates a paged call's time for each kernel and each way to share out its tiles, and takes the
// shortest. Which one that is depends on how the tiles happen to fill the card, so no simple limits
// would do.
//
// The host knows no request's length. So it supposes that all have equally many queries, and as
// many keys as the page table has room for. The constants are from sweeps of random calls on an
// H100 and an H200. Times are in microseconds.
#include "optimized/attention/hopper/paged_plan.cuh"

#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "optimized/attention/hopper/paged_shapes.cuh"
#include "optimized/attention/hopper/tall_teams.cuh"
#include "optimized/attention/hopper/tile_width.cuh"

namespace kvassay::hopper {
namespace {

struct Candidate {
  TileWidth width() const { return shape.consumers == 1 ? TileWidth::kNarrow : TileWidth::kWide; }

  Shape shape;
  paged::Times times;
};

constexpr auto kCandidates = std::apply(
    [](auto... kernel) { return std::array{Candidate{kernel.kShape, kernel.kTimes}...}; },
    paged::Kernels{});

double real(int64_t count) { return static_cast<double>(count); }

// What a way of sharing out the tiles asks of the card.
struct Load {
  double steps = 0;  // These two are of the busiest block.
  double tiles = 1;
  double busy_share = 1;  // Of the card's blocks.
  double groups = 1;      // How many of a tile's groups have any rows.
  double partial_rows = 0;
  double key_readings = 1;  // How often each key comes from memory.
  double joining = 0;       // What it costs to be ready for split tiles, even if none is.
};

// For one kernel and one call.
class Estimate {
 public:
  // It supposes that each request has this many keys.
  Estimate(const AttentionProblem& problem, const Candidate& kernel, int multiprocessors,
           int64_t keys)
      : p_(problem),
        sizes_(CallSizes::of(problem)),
        kernel_(kernel),
        resident_blocks_(int64_t{multiprocessors} * kernel.shape.blocks),
        queries_(ceil_div(problem.query_count, problem.batch)),
        keys_(std::max<int64_t>(keys, 1)) {}

  // Without teams, the kernel makes its own plan on the device. Only two such plans count here.
  double without_teams(const Sharing& sharing) const {
    const int64_t tile_rows = int64_t{kernel_.shape.consumers} * kGroupRows;
    const int64_t tiles = parts_of(p_.group, tile_rows) * p_.kv_heads;
    constexpr double kWalking = 2;  // Its blocks take longer than teams to find their first tiles.
    constexpr double kPlanningAndJoining = 5;
    constexpr double kRaggedEnd = 0.3;  // How much of a tile sticks out if their lengths differ.
    constexpr double kLeastSavedSteps = 3;
    const Steps steps = steps_for(ceil_div(tile_rows, p_.group));
    const double longest = real(steps.longest);
    int64_t pieces =
        std::min({resident_blocks_ / tiles, steps.longest / 2, int64_t{sharing.most_pieces}});
    if (pieces < 2 || longest - longest / real(pieces) <= kLeastSavedSteps) pieces = 1;

    const double waves = real(tiles * pieces) / real(resident_blocks_);
    const double whole_waves = std::ceil(waves);
    // Tiles of one length run in waves, and those of unlike lengths in a flow.
    const double evenness = steps.mean / longest;
    const double tiles_in_turn = std::lerp(waves + kRaggedEnd, whole_waves, evenness * evenness);
    return kWalking + time_of({.steps = waves <= 1 ? longest / real(pieces)
                                                   : std::max(longest, tiles_in_turn * steps.mean),
                               .tiles = whole_waves,
                               .busy_share = waves / whole_waves,
                               .groups = groups_in_use(p_.group, tiles / p_.kv_heads, whole_waves),
                               .partial_rows = pieces > 1 ? real(pieces * sizes_.rows()) : 0,
                               .joining = sharing.most_pieces > 1 ? kPlanningAndJoining : 0});
  }

  struct Outcome {
    int64_t most_splitting = 1;
    double time = INFINITY;
  };

  Outcome best(const Sharing& sharing, const Workspace& workspace) const {
    return kernel_.shape.has_teams ? best_teams(workspace)
                                   : Outcome{.time = without_teams(sharing)};
  }

  Outcome best_teams(const Workspace& workspace) const {
    constexpr int64_t kMostKeysOfWholeTiles = 1024;
    const HeadSets sets = tall_sets(p_, kernel_.shape.consumers, resident_blocks_);
    const int64_t teams = std::max<int64_t>(resident_blocks_ / sets.all, 1);
    const int64_t tiles = parts_of(1, sets.tile_tokens);
    const Steps steps = steps_for(sets.tile_tokens);
    Outcome best;
    const auto try_with = [&](int64_t most_splitting) {
      const double time =
          in_teams(sets, steps, TeamCount::of(sizes_, sets, teams, most_splitting, workspace));
      if (time < best.time) best = {most_splitting, time};
    };
    // If one request might be much longer than the others, the teams must be able to share it.
    if (p_.batch == 1 ||
        most_tile_keys(p_, static_cast<int>(sets.tile_tokens)) <= kMostKeysOfWholeTiles)
      try_with(1);
    // With as many teams for each tile, no team has two pieces.
    if (const int64_t pieces = std::min(teams / tiles, steps.longest);
        are_alike(p_) && pieces > 0) {
      const auto round_pieces = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(pieces)));
      try_with(tiles * ceil_div(round_pieces, 2));
      try_with(tiles * round_pieces);
      try_with(tiles * pieces);
    }
    try_with(tiles * steps.longest);
    return best;
  }

 private:
  // Of a tile.
  struct Steps {
    int64_t longest;
    double mean;
  };

  // How many parts of `part_rows` rows the requests have in all, if a query has `query_rows` rows.
  // In a batch whose requests are not alike, most are decodes.
  int64_t parts_of(int64_t query_rows, int64_t part_rows) const {
    if (are_alike(p_)) return p_.batch * ceil_div(queries_ * query_rows, part_rows);
    return std::min(p_.batch, p_.query_count) - 1 +
           ceil_div(p_.query_count * query_rows, part_rows);
  }

  // How many of a tile's groups have any rows, for the busiest block. `tiles` are those of one set
  // of heads. Only a block that takes several tiles gains by the last and emptier one of a request.
  double groups_in_use(int64_t query_rows, int64_t tiles, double tiles_a_block) const {
    const double groups = real(parts_of(query_rows, kGroupRows));
    return std::min<double>(groups / real(tiles_a_block >= 2 ? tiles : p_.batch),
                            kernel_.shape.consumers);
  }

  Steps steps_for(int64_t tile_tokens) const {
    const int64_t keys =
        std::clamp<int64_t>(most_tile_keys(p_, static_cast<int>(tile_tokens)), 1, keys_);
    const int64_t steps = ceil_div(keys, kernel_.shape.keys);
    // Under a causal mask, the keys fall evenly from a request's last tile to its first.
    const int64_t fall =
        p_.causal ? std::clamp<int64_t>(queries_ - tile_tokens - (keys_ - keys), 0, keys) : 0;
    return {steps, real(steps) * (1 - real(fall) / real(2 * keys))};
  }

  double in_teams(const HeadSets& sets, const Steps& steps, const TeamCount& count) const {
    constexpr double kJoining = 0.9;
    constexpr double kJoiningPieces = 0.7;
    constexpr double kTimeWithSharedKeys = 1.1;
    constexpr double kTimeOutOfStep = 1.06;
    constexpr double kMostKeptBytes = 12e6;  // Of keys that L2 still has when they are read again.
    const int64_t tiles = parts_of(1, sets.tile_tokens);
    const int64_t teams = count.splits ? count.teams : std::min(count.teams, tiles);
    const double tiles_a_team = real(tiles) / real(teams);
    const double longest = real(steps.longest);
    const double evenness = steps.mean / longest;
    Load load{.busy_share = std::min(real(teams * sets.all) / real(resident_blocks_), 1.0),
              .groups = groups_in_use(sets.tile_heads, tiles, tiles_a_team),
              .joining = count.splits ? kJoining : 0};
    if (!count.splits || tiles % teams == 0) {
      load.tiles = std::ceil(tiles_a_team);
      load.steps = longest + (load.tiles - 1) * steps.mean;
      load.busy_share *= tiles_a_team / load.tiles;
    } else {
      const bool has_one_piece = teams % tiles == 0;
      const double share =
          real(std::max<int64_t>(ceil_div(tiles * (steps.longest + DecodeCall::kTileCost), teams),
                                 least_tall_share(kernel_.shape.consumers)));
      load.tiles = has_one_piece ? 1 : tiles_a_team + 1;
      load.steps = has_one_piece   ? std::min(share, longest)
                   : tiles < teams ? share
                                   : share * (1 + evenness) / 2;
      const int64_t pieces = has_one_piece ? teams : teams + std::min(tiles, teams);
      // The join takes as long as if a tile's pieces were rounded up to a power of two.
      const auto joined = std::bit_ceil(static_cast<uint64_t>(ceil_div(pieces, tiles)));
      load.partial_rows = real(sizes_.rows()) *
                          std::midpoint(real(pieces) / real(tiles), static_cast<double>(joined));
      load.joining += kJoiningPieces;
    }
    // A request's tiles each read its keys from memory, unless their teams do so at the same time.
    if (key_bytes() * std::min(real(teams) / real(p_.batch), 1.0) >= kMostKeptBytes) {
      const double runs = real(tiles) / real(p_.batch);
      const bool are_in_step = !count.splits || tiles % teams == 0 || teams % tiles == 0;
      const double readings = are_in_step ? std::min(runs, tiles_a_team) : runs;
      load.key_readings += std::max(readings - 1, 0.0) * evenness;
    }
    // Over several tiles, the blocks that need the same keys drift apart, and gain less from L2.
    if (tiles > teams && tiles > p_.batch) load.steps *= kTimeOutOfStep;
    if (tiles > teams && sets.a_kv_head > 1) load.steps *= kTimeWithSharedKeys;
    // A team of more blocks than the card holds runs in several waves.
    return time_of(load) * real(ceil_div(sets.all, resident_blocks_));
  }

  double key_bytes() const {
    const int64_t keys = std::min<int64_t>(keys_, most_tile_keys(p_, static_cast<int>(queries_)));
    return real(p_.batch) * real(keys) *
           real(p_.kv_heads * (p_.k.size + p_.v.size) * element_bytes(p_.v.dtype));
  }

  // Where the copy engine cannot bring an 8-bit cache, one warp gathers it, and may set the pace.
  double float8_step() const {
    constexpr double kGatheringAKey = 0.016;
    const bool gathers =
        p_.paging.page_size % kLeastBoxKeys != 0 || p_.window_left != AttentionProblem::kNoWindow;
    return std::max(kernel_.times.float8_step, gathers ? kGatheringAKey * kernel_.shape.keys : 0);
  }

  double time_of(const Load& load) const {
    constexpr double kStart = 4;
    constexpr double kBytesAMicrosecond = 2.95e6;
    constexpr double kIdleReadingRate = 0.6;  // Fewer blocks have fewer copies in flight.
    constexpr double kPartialBytesAMicrosecond = 2e6;
    constexpr double kEmptyTileTime = 0.3;  // Of a step, as a share of a full tile's.
    // A tile takes this much longer to start with an 8-bit cache.
    const double float8_start = kernel_.shape.has_teams ? 0.4 : 1.5;
    const bool is_float8 = p_.v.dtype == DType::kFloat8E4m3fn;
    // A step is quicker on an idle card, and more so if its block would share a multiprocessor.
    const double idle_time = kernel_.shape.blocks > 1 ? 0.64 : 0.83;
    // With an 8-bit cache the widening sets the pace, which takes as long for any number of rows.
    const double step = is_float8
                            ? float8_step()
                            : kernel_.times.step * std::lerp(kEmptyTileTime, 1.0,
                                                             load.groups / kernel_.shape.consumers);
    const double computing = load.steps * step * std::lerp(idle_time, 1.0, load.busy_share) +
                             load.tiles * (kernel_.times.tile + (is_float8 ? float8_start : 0));
    const double reading = key_bytes() * load.key_readings /
                           (kBytesAMicrosecond * std::lerp(kIdleReadingRate, 1.0, load.busy_share));
    return kStart + overlapped(computing, reading) + load.joining +
           load.partial_rows * real(p_.v.size) * sizeof(float) / kPartialBytesAMicrosecond;
  }

  const AttentionProblem& p_;
  CallSizes sizes_;
  const Candidate& kernel_;
  int64_t resident_blocks_;
  int64_t queries_;  // These two are of a request.
  int64_t keys_;
};

bool fits(const Shape& shape, const AttentionProblem& p) {
  const bool is_float8 = p.v.dtype == DType::kFloat8E4m3fn;
  const int64_t size = std::max(p.q.size, p.v.size);
  return size <= shape.dims && (size > kMostMediumSize) == (shape.dims > kMostMediumSize) &&
         (is_float8 || !shape.takes_only_float8) &&
         (!shape.has_teams || (!p.is_invariant && takes_tall_tiles(p)));
}

// A server's page table often has room for far longer requests than it holds. So for a very wide
// table, a kernel's time on requests that fill only a small part of it counts too.
double cost_of(double time, const AttentionProblem& p, const Candidate& kernel,
               const Sharing& sharing, const Workspace& workspace, int multiprocessors) {
  constexpr int64_t kLeastWideKeys = 32 << 10;
  constexpr int64_t kUsualEarlierKeys = 2 << 10;
  if (!p.is_paged() || p.most_keys < kLeastWideKeys) return time;
  const int64_t keys = std::min(ceil_div(p.query_count, p.batch) + kUsualEarlierKeys, p.most_keys);
  return time * Estimate(p, kernel, multiprocessors, keys).best(sharing, workspace).time;
}

struct Choice {
  PagedPlan plan;
  double time = INFINITY;
};

Choice choose(const AttentionProblem& problem, const Sharing& sharing, const Workspace& workspace,
              int multiprocessors, std::optional<TileWidth> width) {
  // Teams count all of a request's tiles as equally long. That is too rough for a large batch that
  // mixes decodes with prefills, which gains little by their quicker start anyway.
  constexpr double kMostTimeOfUnlikeTeams = 60;
  if (std::max(problem.q.size, problem.v.size) > kMostMediumSize) {
    width = TileWidth::kWide;
  } else if (!width && problem.query_count * problem.group <= problem.batch * kGroupRows) {
    width = TileWidth::kNarrow;
  }

  Choice best;
  double least_cost = INFINITY;
  for (size_t index = 0; index < kCandidates.size(); ++index) {
    const Candidate& kernel = kCandidates[index];
    if (!fits(kernel.shape, problem) || (width && kernel.width() != *width)) continue;
    if (problem.is_invariant) return {{index, kernel.width()}};
    // So that tests reach both kinds of kernel, only requests that are alike are split finely by
    // teams.
    if (sharing.splits_finely &&
        kernel.shape.has_teams != (are_alike(problem) && takes_tall_tiles(problem)))
      continue;
    const Estimate::Outcome outcome =
        Estimate(problem, kernel, multiprocessors, problem.key_count / problem.batch)
            .best(sharing, workspace);
    if (kernel.shape.has_teams && !are_alike(problem) && outcome.time > kMostTimeOfUnlikeTeams)
      continue;
    const double cost = cost_of(outcome.time, problem, kernel, sharing, workspace, multiprocessors);
    if (cost >= least_cost) continue;
    least_cost = cost;
    best = {{index, kernel.width(), outcome.most_splitting}, outcome.time};
  }
  return best;
}

}  // namespace

PagedPlan plan_paged_call(const AttentionProblem& problem, const Sharing& sharing,
                          const Workspace& workspace, int multiprocessors,
                          std::optional<TileWidth> width) {
  return choose(problem, sharing, workspace, multiprocessors, width).plan;
}

std::optional<PagedPlan> plan_in_place_of_packed(const AttentionProblem& problem,
                                                 const Sharing& sharing, const Workspace& workspace,
                                                 int multiprocessors, PackedChoice packed) {
  // In a longer call the start and the end count for little, and the packed kernels' steps are
  // quicker.
  constexpr double kMostTime = 400;
  if (!are_alike(problem) || !CacheRows::can_address(problem)) return std::nullopt;
  // So that tests reach both kinds of kernel, they split some calls finely with each.
  if (sharing.splits_finely) {
    if (problem.batch == 1 || packed.width == TileWidth::kMedium || sharing.most_pieces == 1 ||
        problem.key_count < problem.query_count)
      return std::nullopt;
    return plan_paged_call(problem, sharing, workspace, multiprocessors, packed.width);
  }
  const Choice paged = choose(problem, sharing, workspace, multiprocessors, std::nullopt);
  if (paged.time > std::min(packed.time, kMostTime)) return std::nullopt;
  return paged.plan;
}

}  // namespace kvassay::hopper
