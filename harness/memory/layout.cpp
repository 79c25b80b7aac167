#include "harness/memory/layout.h"

#include <algorithm>
#include <limits>
#include <new>
#include <numeric>
#include <utility>

#include "core/arithmetic.h"
#include "core/named_call.h"
#include "harness/specs/op.h"

namespace kvassay::harness {
namespace {

constexpr int64_t kBaseAlignment = 256;
constexpr int64_t kGuardBytes = 256;
constexpr int64_t kMaxResultBytes = int64_t{1}
                                    << 40;  // Inputs with strides of 0 can ask for any size.

int64_t round_up(int64_t value, int64_t step) { return (value + step - 1) / step * step; }

void for_each_range(const Layout::Placement& placement, const auto& visit) {
  placement.tensor->for_each_run([&](const TensorData::Run& run) {
    visit(Range{placement.first_byte + run.offset, placement.first_byte + run.offset + run.bytes});
  });
}

bool outputs_overlap(const std::vector<Layout::Placement*>& members) {
  if (members.size() == 1 && (!members[0]->traits.is_output || !members[0]->tensor->strides)) {
    return false;
  }
  std::vector<std::pair<Range, bool>> ranges;
  for (const Layout::Placement* member : members) {
    for_each_range(*member,
                   [&](Range range) { ranges.emplace_back(range, member->traits.is_output); });
  }
  std::ranges::sort(ranges, {}, [](const auto& entry) { return entry.first.begin; });
  int64_t any_end = 0;
  int64_t output_end = 0;
  for (const auto& [range, is_output] : ranges) {
    if (range.begin < (is_output ? any_end : output_end)) return true;
    any_end = std::max(any_end, range.end);
    if (is_output) output_end = std::max(output_end, range.end);
  }
  return false;
}

// Joins ranges that lie close together, since each range costs a separate copy to the device.
std::vector<Range> merged(std::vector<Range> ranges, int64_t distance) {
  std::ranges::sort(ranges, {}, &Range::begin);
  std::vector<Range> result;
  for (const Range& range : ranges) {
    if (!result.empty() && range.begin <= result.back().end + distance) {
      result.back().end = std::max(result.back().end, range.end);
    } else {
      result.push_back(range);
    }
  }
  return result;
}

}  // namespace

Layout::Layout(const Op& op, const Case& call, Packing packing) : call_(call), packing_(packing) {
  bool all_on_host = true;
  for (const auto& [name, value] : call.args) {
    if (const auto* tensor = std::get_if<TensorData>(&value)) {
      add(name, *tensor, op.traits_of(name));
      all_on_host &= tensor->on_host;
    }
  }
  for (auto& [name, tensor] : op.results(call)) {
    if (call.has(name)) continue;
    if (tensor.span().end > kMaxResultBytes) throw std::bad_alloc();
    tensor.on_host |= all_on_host;
    supply(name, std::move(tensor), op.traits_of(name));
  }
  if (op.find_parameter(kStatus) != nullptr && !call.has(kStatus) &&
      !call.conditions.without_status) {
    TensorData status = TensorData::single(DType::kInt32, 0);
    status.on_host = all_on_host;  // A tensor that the harness adds must not get the call refused.
    supply(kStatus, std::move(status), kOutput);
  }

  if (call.conditions.far_lead > 0) add_far_lead(op);

  ByName<std::vector<Placement*>> shared;
  for (auto& [name, placement] : placements_) {
    if (placement.tensor->storage.empty()) {
      place_storage({&placement});
    } else {
      shared[placement.tensor->storage].push_back(&placement);
    }
  }
  for (const auto& [name, members] : shared) place_storage(members);
}

void Layout::add_far_lead(const Op& op) {
  const int64_t lead = call_.conditions.far_lead;
  const Dimension dimension = op.far_dimension(call_.conditions.far_axis).value_or(Dimension());
  far_indices_ = dimension.places;
  for (const auto& [name, dim] : dimension.axes) {
    const auto found = placements_.find(name);
    if (found == placements_.end() || dim >= std::ssize(found->second.tensor->shape)) continue;
    TensorData slices = *found->second.tensor;
    slices.straighten();
    TensorData whole = TensorData::without_values(slices.dtype, slices.shape);
    whole.shape[dim] = saturating_add(whole.shape[dim], lead);
    if (whole.count() > kMaxResultBytes) throw std::bad_alloc();
    const Tensor view = whole.view(nullptr);
    slices.strides.emplace(view.steps().begin(), view.steps().end());
    slices.offset = lead * view.strides[dim];
    if (!slices.rows) {
      Integers& rows = slices.rows.emplace(std::max<int64_t>(slices.length(), 0));
      std::iota(rows.begin(), rows.end(), 0);
    }
    found->second.tensor = &(supplied_[name] = std::move(slices));
    found->second.far_dim = dim;
  }
}

void Layout::add_workspace(int64_t bytes) {
  if (bytes == 0) return;
  supply(kWorkspace, TensorData::without_values(DType::kUint8, {bytes}), kOutput);
  place_storage({&placements_.find(kWorkspace)->second});
}

void Layout::add(std::string_view name, const TensorData& tensor, const Traits& traits) {
  placements_.emplace(name, Placement{&tensor, traits, 0, 0});
}

void Layout::supply(std::string_view name, TensorData tensor, const Traits& traits) {
  add(name, supplied_.emplace(name, std::move(tensor)).first->second, traits);
}

size_t Layout::block_for(bool on_host, bool is_sparse) {
  if (packing_ == Packing::kGuarded && !is_sparse) {
    const auto arena = std::ranges::find_if(
        blocks_, [&](const Block& block) { return block.on_host == on_host && !block.is_sparse; });
    if (arena != blocks_.end()) return arena - blocks_.begin();
  }
  blocks_.push_back({.on_host = on_host, .is_sparse = is_sparse});
  return blocks_.size() - 1;
}

void Layout::place_storage(const std::vector<Placement*>& members) {
  int64_t bytes = 0;
  bool is_sparse = false;
  for (const Placement* member : members) {
    bytes = std::max(bytes, member->tensor->span().end);
    is_sparse |= member->tensor->rows.has_value();
  }
  const size_t index = block_for(members[0]->tensor->on_host, is_sparse);
  Block& block = blocks_[index];
  const int64_t guard = packing_ == Packing::kGuarded ? kGuardBytes : 0;
  const int64_t base = round_up(block.bytes, kBaseAlignment) + guard;
  block.bytes = base + bytes + guard;
  for (Placement* member : members) {
    member->block = index;
    member->first_byte = base + member->tensor->first_byte();
  }
  is_aliased_ |= outputs_overlap(members);

  if (!is_sparse) {
    block.backed = block.poisoned = {{0, block.bytes}};
    return;
  }
  block.backed = block.poisoned = {{0, base}, {base + bytes, block.bytes}};
  for (const Placement* member : members) {
    for_each_range(*member, [&](Range range) { block.backed.push_back(range); });
  }
  // A kernel may write anywhere in a far lead, so ranges must not be merged across any part of it.
  block.backed = merged(std::move(block.backed), call_.conditions.far_lead > 0 ? 0 : 4096);
}

int64_t Layout::backed_bytes() const {
  int64_t total = 0;
  for_each_backed([&](size_t, Range range) { total += range.size(); });
  return total;
}

std::vector<std::pair<size_t, Range>> Layout::gaps() const {
  std::vector<std::pair<size_t, Range>> found;
  for (size_t block = 0; block < blocks_.size(); ++block) {
    std::vector<Range> held;
    for (const auto& [name, placement] : placements_) {
      if (placement.block != block) continue;
      // Even an empty tensor divides a gap in two.
      held.push_back({placement.first_byte, placement.first_byte});
      for_each_range(placement, [&](Range range) { held.push_back(range); });
    }
    held.push_back({kInt64Max, kInt64Max});
    std::ranges::sort(held, {}, &Range::begin);
    for (const Range& poisoned : blocks_[block].poisoned) {
      int64_t begin = poisoned.begin;
      for (const Range& next : held) {
        const int64_t end = std::min(next.begin, poisoned.end);
        const int64_t middle = end - begin >= 2 * kGuardBytes ? (begin + end) / 2 : begin;
        for (const Range range : {Range{begin, middle}, Range{middle, end}}) {
          if (range.size() > 0) found.emplace_back(block, range);
        }
        begin = std::max(begin, next.end);
      }
    }
  }
  return found;
}

Layout::Neighbour Layout::neighbour(size_t block, int64_t byte) const {
  Neighbour nearest{"outside every tensor", std::numeric_limits<int64_t>::max()};
  for (const auto& [name, placement] : placements_) {
    if (placement.block != block) continue;
    const Range span = placement.tensor->span();
    const int64_t place = byte - placement.first_byte + placement.tensor->first_byte();
    if (place >= span.begin && place < span.end) return {"in a gap of " + name, place - span.begin};
    const Neighbour candidate =
        place < span.begin ? Neighbour{"before the start of " + name, span.begin - place - 1}
                           : Neighbour{"past the end of " + name, place - span.end};
    if (candidate.distance < nearest.distance) nearest = candidate;
  }
  return nearest;
}

}  // namespace kvassay::harness
