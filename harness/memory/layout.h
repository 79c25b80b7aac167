// Plans where each tensor of a case lies within blocks of memory. The blocks are allocated
// elsewhere.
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
  kExact,    // Each storage gets a block of exactly its size, for a tool that watches allocations.
};

// A *far lead* makes a small call stand for a huge one, by putting that many slices of zeros in
// front of the call's own data along one axis. Each tensor with that axis is laid out as the last
// slices of a contiguous tensor that takes memory only where it is touched. The reference and the
// comparison see only those last slices, while the kernel sees the whole tensor.
class Layout {
 public:
  struct Block {
    int64_t bytes = 0;
    bool on_host = false;
    bool is_sparse = false;
    // The bytes that are copied and compared. That is the whole block, unless it is sparse.
    std::vector<Range> backed = {};
    std::vector<Range> poisoned = {};
  };

  struct Placement {
    const TensorData* tensor;
    Traits traits;
    size_t block;
    int64_t first_byte;               // The offset of element 0 in the block.
    std::optional<int> far_dim = {};  // The dimension that has the far lead.
  };

  // `call` must outlive the layout.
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
  // Whether the far lead is on an axis without indices, such as a batch. The kernel then has to
  // process the whole lead, instead of jumping past it.
  bool has_long_batch() const { return call_.conditions.far_lead > 0 && far_indices_.empty(); }
  int64_t backed_bytes() const;
  void for_each_backed(const auto& visit) const {
    for (size_t block = 0; block < blocks_.size(); ++block) {
      for (const Range& range : blocks_[block].backed) {
        if (range.size() > 0) visit(block, range);
      }
    }
  }
  // Returns the poisoned bytes that belong to no tensor, split into runs that each lie next to one
  // tensor.
  std::vector<std::pair<size_t, Range>> gaps() const;
  // Whether an output overlaps itself or another tensor, which makes the call's results undefined.
  bool is_aliased() const { return is_aliased_; }

  // Describes a byte outside all tensors by its position relative to the nearest one.
  struct Neighbour {
    std::string side;  // Such as "past the end of pool_out".
    int64_t distance;  // In bytes, where 0 is the first byte outside the tensor.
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
