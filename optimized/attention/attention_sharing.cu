// Decides how the blocks of a tensor-core attention call may share its work, and what workspace
// that takes. Only the tensors' shapes count here. The kernel makes the rest of the plan from the
// lengths.
#include "core/arithmetic.h"
#include "optimized/attention/tensor_core_call.cuh"
#include "optimized/ops.h"

namespace kvassay {
namespace {

constexpr int64_t kMostScratchBytes = 32 << 20;

// They may come from a call that has not been checked yet.
struct CallSizes {
  static std::optional<CallSizes> of(const AttentionVarlenArgs& args) {
    const bool is_plausible = args.q.rank == 3 && args.k.rank == 3 && args.v.rank == 3 &&
                              args.cu_seqlens_q && args.cu_seqlens_q->rank == 1;
    if (!is_plausible || element_bytes(args.q.dtype) != 2) return std::nullopt;
    const CallSizes sizes{.batch = args.cu_seqlens_q->shape[0] - 1,
                          .queries = args.q.shape[0],
                          .heads = args.q.shape[1],
                          .keys = args.k.shape[0],
                          .kv_heads = args.k.shape[1],
                          .value_size = args.v.shape[2]};
    const auto [least, most] = std::minmax(
        {sizes.batch, sizes.queries, sizes.heads, sizes.keys, sizes.kv_heads, sizes.value_size});
    if (least <= 0 || most > kInt32Max || sizes.value_size > kMaxHeadSize) return std::nullopt;
    return sizes;
  }

  int64_t rows() const { return queries * heads; }
  int64_t capacity_of(int64_t bytes) const {
    const int64_t partials = (bytes - AttentionScratch::bytes(0, value_size)) /
                             AttentionScratch::partial_bytes(value_size);
    return partials / 2 * 2;
  }

  int64_t batch;
  int64_t queries;
  int64_t heads;
  int64_t keys;
  int64_t kv_heads;
  int64_t value_size;
};

// Clearing the counter takes about a microsecond, which only a large call gains back. The tiles of
// one sequence come in order of length, so taking turns serves them for longer.
bool gains_by_drawing(const CallSizes& sizes) {
  constexpr int64_t kLeastPairs = 400 << 20;
  constexpr int64_t kLeastRows = 32 << 10;
  constexpr int64_t kLeastKeyHeads = 768 << 10;
  if (sizes.batch == 1) return saturating_multiply(sizes.rows(), sizes.keys) >= kLeastPairs;
  return sizes.rows() >= kLeastRows || sizes.keys * sizes.kv_heads >= kLeastKeyHeads;
}

// Planning and joining take about two microseconds, even if nothing is then split. Sequences with
// no more keys than queries have so many tiles that they seldom need it.
bool may_gain_by_splitting(const CallSizes& sizes) {
  constexpr int64_t kLeastEarlierKeys = 768;
  constexpr int64_t kLeastMeanKeys = 2048;
  constexpr int64_t kFewRows = 4096;
  const bool has_room_for_all = sizes.rows() <= sizes.capacity_of(kMostScratchBytes) / 2;
  if (sizes.keys - sizes.queries >= kLeastEarlierKeys) return sizes.batch > 1 || has_room_for_all;
  return sizes.rows() <= kFewRows && sizes.keys / sizes.batch >= kLeastMeanKeys;
}

// How the call would share its work if it had all the workspace that it asks for.
Sharing wished_sharing(const CallSizes& sizes, std::string_view variant) {
  if (variant == "tiled") return {};
  constexpr int64_t kLeastStepKeys = 32;
  constexpr int64_t kLeastPieceKeys = 128;
  Sharing sharing{.draws_tiles = gains_by_drawing(sizes) || variant.starts_with("hopper") ||
                                 variant.ends_with(kSplitSuffix),
                  .splits_finely = variant.ends_with(kSplitSuffix)};
  if (!sharing.splits_finely && !may_gain_by_splitting(sizes)) return sharing;
  const int64_t pieces = std::min<int64_t>(
      ceil_div(sizes.keys, sharing.splits_finely ? kLeastStepKeys : kLeastPieceKeys), kMostPieces);
  if (pieces == 1) return sharing;
  sharing.most_pieces = static_cast<int>(pieces);
  const int64_t partials = saturating_multiply(sizes.rows(), ceil_div(pieces, 2) * 2);
  sharing.scratch.capacity =
      static_cast<int>(std::min(partials, sizes.capacity_of(kMostScratchBytes)));
  return sharing;
}

bool needs_scratch(const Sharing& sharing) {
  return sharing.draws_tiles || sharing.most_pieces > 1;
}

}  // namespace

int64_t workspace_bytes(const AttentionVarlenArgs& args, std::string_view variant) {
  const std::optional<CallSizes> sizes = CallSizes::of(args);
  if (!sizes) return 0;
  const Sharing sharing = wished_sharing(*sizes, variant);
  return needs_scratch(sharing)
             ? AttentionScratch::bytes(sharing.scratch.capacity, sizes->value_size)
             : 0;
}

Sharing Sharing::of(const AttentionVarlenArgs& args, const LaunchOptions& options) {
  const std::optional<CallSizes> sizes = CallSizes::of(args);
  if (!sizes || options.workspace.bytes <= 0) return {};
  Sharing sharing = wished_sharing(*sizes, options.variant);
  if (!needs_scratch(sharing)) return {};
  require_workspace(options.workspace, AttentionScratch::bytes(0, sizes->value_size));
  const int64_t capacity =
      std::min<int64_t>(sharing.scratch.capacity, sizes->capacity_of(options.workspace.bytes));
  sharing.scratch = AttentionScratch::at(options.workspace.data, static_cast<int>(capacity));
  if (capacity == 0) sharing.most_pieces = 1;
  return sharing;
}

}  // namespace kvassay
