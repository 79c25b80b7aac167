// The host's choice among Hopper's paged kernels, for a call that is not MLA.
#pragma once

#include <optional>

#include "optimized/attention/hopper/tile_width.cuh"

namespace kvassay::hopper {

// It keeps to kernels of the given width, if there is one for the call's heads.
PagedPlan plan_paged_call(const AttentionProblem& problem, const Sharing& sharing,
                          const Workspace& workspace, int multiprocessors,
                          std::optional<TileWidth> width);

// The paged kernels can take a packed call too, as if all its keys lay in one page. They share out
// a few long tiles more evenly. This gives a plan if that beats the given packed kernel.
std::optional<PagedPlan> plan_in_place_of_packed(const AttentionProblem& problem,
                                                 const Sharing& sharing, const Workspace& workspace,
                                                 int multiprocessors, PackedChoice packed);

}  // namespace kvassay::hopper
