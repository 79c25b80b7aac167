// Decides how the blocks of a tensor-core attention call may share its work, and what workspace
// that takes. Only the tensors' shapes count here. The kernel makes the rest of the plan from the
// lengths.
#include "core/arithmetic.h"
#include "optimized/attention/call_sizes.cuh"
#include "optimized/attention/tensor_core_call.cuh"

namespace kvassay {
namespace {

// How many partial results fit these bytes.
int64_t capacity_of(const CallSizes& sizes, int64_t bytes) {
  const int64_t partials = (bytes - AttentionScratch::bytes(0, sizes.value_size)) /
                           AttentionScratch::partial_bytes(sizes.value_size);
  return partials / 2 * 2;
}

// Clearing the counter takes about a microsecond, which only a large call gains back. The tiles of
// one sequence come in order of length, so taking turns serves them for longer.
bool gains_by_drawing(const CallSizes& sizes) {
  constexpr int64_t kLeastPairs = 400 << 20;
  constexpr int64_t kLeastRows = 16 << 10;
  constexpr int64_t kLeastKeyHeads = 768 << 10;
  if (sizes.batch == 1) return saturating_multiply(sizes.rows(), sizes.keys) >= kLeastPairs;
  return sizes.rows() >= kLeastRows ||
         saturating_multiply(sizes.keys, sizes.kv_heads) >= kLeastKeyHeads;
}

// Planning and joining take about two microseconds, even if nothing is then split. Sequences with
// no more keys than queries have so many tiles that they seldom need it.
bool may_gain_by_splitting(const CallSizes& sizes) {
  constexpr int64_t kLeastEarlierKeys = 768;
  constexpr int64_t kLeastMeanKeys = 2048;
  constexpr int64_t kFewRows = 4096;
  const bool has_room_for_all = sizes.rows() <= capacity_of(sizes, kMostScratchBytes) / 2;
  if (sizes.keys - sizes.queries >= kLeastEarlierKeys) return sizes.batch > 1 || has_room_for_all;
  return sizes.rows() <= kFewRows && sizes.keys / sizes.batch >= kLeastMeanKeys;
}

// How the call would share its work if it had all the workspace that it asks for.
Sharing wished_sharing(const CallSizes& sizes, std::string_view variant) {
  if (variant == "tiled" || variant == "decode") return {};
  constexpr int64_t kLeastStepKeys = 32;
  constexpr int64_t kLeastPieceKeys = 128;
  Sharing sharing{.draws_tiles = gains_by_drawing(sizes) || variant.starts_with("hopper") ||
                                 variant.ends_with(kSplitSuffix),
                  .splits_finely = variant.ends_with(kSplitSuffix)};
  if (!sharing.splits_finely && !may_gain_by_splitting(sizes)) return sharing;
  const int64_t pieces = std::min<int64_t>(
      ceil_div(sizes.most_keys, sharing.splits_finely ? kLeastStepKeys : kLeastPieceKeys),
      kMostPieces);
  if (pieces == 1) return sharing;
  sharing.most_pieces = static_cast<int>(pieces);
  const int64_t partials = saturating_multiply(sizes.rows(), ceil_div(pieces, 2) * 2);
  sharing.scratch.capacity =
      static_cast<int>(std::min(partials, capacity_of(sizes, kMostScratchBytes)));
  return sharing;
}

bool needs_scratch(const Sharing& sharing) {
  return sharing.draws_tiles || sharing.most_pieces > 1;
}

}  // namespace

int64_t sharing_workspace_bytes(const CallSizes& sizes, std::string_view variant) {
  const Sharing sharing = wished_sharing(sizes, variant);
  return needs_scratch(sharing)
             ? AttentionScratch::bytes(sharing.scratch.capacity, sizes.value_size)
             : 0;
}

Sharing Sharing::of(const AttentionProblem& problem, const LaunchOptions& options) {
  const CallSizes sizes = CallSizes::of(problem);
  if (sizes.keys == 0 || options.workspace.bytes <= 0) return {};
  Sharing sharing = wished_sharing(sizes, options.variant);
  if (!needs_scratch(sharing)) return {};
  require_workspace(options.workspace, AttentionScratch::bytes(0, sizes.value_size));
  // How a sequence is split depends on the rest of its batch, so in invariant mode none is.
  const int64_t wanted = problem.is_invariant ? 0 : sharing.scratch.capacity;
  const int64_t capacity = std::min(wanted, capacity_of(sizes, options.workspace.bytes));
  sharing.scratch = AttentionScratch::at(options.workspace.data, static_cast<int>(capacity));
  if (capacity == 0) sharing.most_pieces = 1;
  return sharing;
}

}  // namespace kvassay
