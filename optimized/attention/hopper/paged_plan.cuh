// The host's choice among Hopper's paged kernels, for a call that is not MLA.
#pragma once

#include <optional>

#include "optimized/attention/hopper/launchers.cuh"

namespace kvassay::hopper {

struct PagedPlan {
  // It keeps to kernels of the given width, if there is one for the call's heads.
  static PagedPlan of(const AttentionProblem& problem, const Sharing& sharing,
                      const Workspace& workspace, int multiprocessors,
                      std::optional<TileWidth> width);

  size_t kernel = 0;  // Its index in paged::Kernels.
  TileWidth width = TileWidth::kNarrow;
  int64_t most_splitting = 1;  // How many teams may share tiles, if the kernel has teams.
};

}  // namespace kvassay::hopper
