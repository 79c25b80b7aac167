// Where each tensor of a case lies, in blocks of memory that do not exist yet.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "harness/cases/case.h"
#include "harness/specs/parameter.h"

namespace kvassay::harness {

class Op;

enum class Packing : uint8_t {
  kGuarded,  // Few blocks, with a guard band round every storage.
  kExact,    // A block of just its size for each storage, for a tool that watches allocations.
};

// A call with a *far lead* stands for a huge one, which has that many slices of zeros in front of
// the call's own along one axis. Each tensor with the axis is laid out as the last slices of a
// contiguous tensor that takes memory only where it is touched. The reference and the judge see
// those slices, and only the kernel sees the whole tensor.
class Layout {
 public:
  struct Block {
    int64_t bytes = 0;
    bool on_host = false;
    bool is_sparse = false;
    std::vector<Range> backed = {};  // What is copied and compared: all of it, unless it is sparse.
    std::vector<Range> poisoned = {};
  };

  struct Placement {
    const TensorData* tensor;
    Traits traits;
    size_t block;
    int64_t first_byte;               // Of element 0, in the block.
    std::optional<int> far_dim = {};  // The dimension that has the far lead.
  };

  // `call` must outlive this.
  Layout(const Op& op, const Case& call, Packing packing);
  Layout(const Layout&) = delete;
  Layout& operator=(const Layout&) = delete;

  void add_workspace(int64_t bytes);

  const Case& call() const { return call_; }
  Packing packing() const { return packing_; }
  const std::vector<Block>& blocks() const { return blocks_; }
  const ByName<Placement>& placements() const { return placements_; }
  // The tensors whose values point into the axis of the far lead.
  const std::vector<std::string>& far_indices() const { return far_indices_; }
  // Whether the kernel has to work through all of a far lead, which no index lets it pass over.
  bool has_long_batch() const { return call_.conditions.far_lead > 0 && far_indices_.empty(); }
  int64_t backed_bytes() const;
  void for_each_backed(const auto& visit) const {
    for (size_t block = 0; block < blocks_.size(); ++block) {
      for (const Range& range : blocks_[block].backed) {
        if (range.size() > 0) visit(block, range);
      }
    }
  }
  // The poisoned bytes that are no tensor's, in runs that each have one neighbour.
  std::vector<std::pair<size_t, Range>> gaps() const;
  // Whether an output shares a byte with itself or another tensor, which leaves results open.
  bool is_aliased() const { return is_aliased_; }

  // A place that no tensor holds, as seen from the nearest one.
  struct Neighbour {
    std::string side;  // "past the end of pool_out"
    int64_t distance;  // In bytes: 0 is the first one outside.
  };
  Neighbour neighbour(size_t block, int64_t byte) const;

 private:
  void add(std::string_view name, const TensorData& tensor, const Traits& traits);
  void supply(std::string_view name, TensorData tensor, const Traits& traits);
  void add_far_lead(const Op& op);
  void place_storage(const std::vector<Placement*>& members);
  size_t block_for(bool on_host, bool is_sparse);

  const Case& call_;
  Packing packing_;
  ByName<TensorData> supplied_;
  ByName<Placement> placements_;
  std::vector<Block> blocks_;
  std::vector<std::string> far_indices_;
  bool is_aliased_ = false;
};

}  // namespace kvassay::harness
