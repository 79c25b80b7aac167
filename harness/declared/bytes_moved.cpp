#include "harness/declared/bytes_moved.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <optional>

#include "harness/declared/call_sizes.h"
#include "harness/declared/positions.h"
#include "harness/declared/reference_runs.h"
#include "harness/specs/reference_failure.h"

namespace kvassay::harness {
namespace {

using Axes = std::vector<std::string>;

double slice_count(const Axes& axes, const Sizes& sizes) {
  double count = 1;
  for (const std::string& axis : axes) count *= static_cast<double>(sizes.at(axis));
  return count;
}

// Works out from the declaration which part of a tensor a call's indices and page tables lead to.
class Lookups {
 public:
  Lookups(const Spec& spec, const Case& call, const Sizes& sizes, const TensorSpec& tensor)
      : spec_(spec), call_(call), sizes_(sizes), tensor_(tensor) {}

  double share() const {
    double share = 1;
    ByName<std::vector<const TensorSpec*>> pointers;  // By the size that they point into.
    for (const TensorSpec& each : spec_.tensors) {
      if (each.into.empty() || !each.batch.empty() || !call_.has(each.name)) continue;
      if (has_places_of(each.into)) pointers[each.into].push_back(&each);
    }
    for (const auto& [into, group] : pointers) share *= named_share(into, group);
    return std::min(pointers.empty() ? share_without_padding() : paired_share(pointers), share);
  }

 private:
  // Whether the size is an axis of the tensor, or a product of its axes, such as `pages * page`.
  bool has_places_of(const std::string& size) const {
    if (tensor_.dim_of(size)) return true;
    const std::optional<Expression>& formula = spec_.find_size(size)->formula;
    if (!formula) return false;
    const Axes factors = formula->names();
    return std::ranges::all_of(factors,
                               [&](auto& each) { return tensor_.dim_of(each).has_value(); }) &&
           slice_count(factors, sizes_) == static_cast<double>(sizes_.at(size));
  }

  // The axes that the tensor shares with all of these. Along such an axis, as along the requests of
  // a batch, each slice has indices of its own.
  Axes row_axes(const std::vector<const TensorSpec*>& group) const {
    Axes axes = tensor_.axes;
    std::erase_if(axes, [&](const std::string& axis) {
      return std::ranges::any_of(
          group, [&](auto* each) { return !each->dim_of(axis) || each->into == axis; });
    });
    return axes;
  }

  // The number of the slice along `rows` in which a cell of the pointer lies.
  int64_t row_of(const TensorSpec& pointer, int64_t cell, const Axes& rows) const {
    int64_t row = 0;
    for (const std::string& axis : rows) {
      int64_t step = 1;
      for (size_t dim = pointer.axes.size() - 1; pointer.axes[dim] != axis; --dim)
        step *= sizes_.at(pointer.axes[dim]);
      row = row * sizes_.at(axis) + cell / step % sizes_.at(axis);
    }
    return row;
  }

  double named_share(const std::string& into, const std::vector<const TensorSpec*>& group) const {
    const Axes rows = row_axes(group);
    std::map<std::pair<int64_t, int64_t>, double> named;  // By row and place, the share in use.
    for (const TensorSpec* pointer : group) {
      const Integers places = call_.tensor(pointer->name).integers();
      const auto name = [&](int64_t cell, double share) {
        double& most = named[{row_of(*pointer, cell, rows), places[cell]}];
        most = std::max(most, share);
      };
      if (pointer->role == TensorSpec::Role::kPageTable) {
        const auto page = static_cast<double>(sizes_.at(pointer->page));
        for (const auto& [cell, slots] : used_cells(*pointer, sizes_, call_))
          name(cell, static_cast<double>(slots) / page);
        continue;
      }
      for (int64_t cell = 0; cell < std::ssize(places); ++cell) {
        if (places[cell] != pointer->skip) name(cell, 1);
      }
    }
    double total = 0;
    for (const auto& [place, share] : named) total += share;
    return named.empty() ? 0 : total / slice_count({into}, sizes_) / slice_count(rows, sizes_);
  }

  // Indices of one shape that point into several axes, such as each token's request and position,
  // name one slice together. So there are no more slices than one of them has cells.
  double paired_share(const ByName<std::vector<const TensorSpec*>>& pointers) const {
    const Axes& shape = pointers.begin()->second.front()->axes;
    Axes places;
    size_t most_pointers = 0;
    for (const auto& [into, group] : pointers) {
      const auto is_paired = [&](const TensorSpec* each) {
        return each->role == TensorSpec::Role::kIndex && each->axes == shape;
      };
      if (!std::ranges::all_of(group, is_paired)) return 1;
      places.push_back(into);
      most_pointers = std::max(most_pointers, group.size());
    }
    return static_cast<double>(most_pointers) * slice_count(shape, sizes_) /
           slice_count(places, sizes_);
  }

  // A kernel need not read the data of a token whose index is padding.
  double share_without_padding() const {
    double share = 1;
    for (const TensorSpec& index : spec_.tensors) {
      if (!tensor_.holds_data() || !index.skip || !call_.has(index.name) ||
          row_axes({&index}).size() != index.axes.size())
        continue;
      const Integers places = call_.tensor(index.name).integers();
      const auto padding = static_cast<double>(std::ranges::count(places, *index.skip));
      if (padding > 0) share = std::min(share, 1 - padding / static_cast<double>(places.size()));
    }
    return share;
  }

  const Spec& spec_;
  const Case& call_;
  const Sizes& sizes_;
  const TensorSpec& tensor_;
};

// Returns the share of an InOut that the reference changes, or 1 if it also reads the rest. To find
// that out, it runs the reference again with one value in all of the unchanged elements.
double share_in_use(const ReferenceRuns& runs, const Case& results, const std::string& name) {
  const TensorData& before = runs.plain_inputs().tensor(name);
  const TensorData& after = results.tensor(name);
  const int64_t size = element_bytes(before.dtype);
  const auto for_each_unchanged = [&](const auto& visit) {
    for (int64_t i = 0, count = before.count(); i < count; ++i) {
      if (std::memcmp(before.at(i), after.at(i), size) == 0) visit(i);
    }
  };
  int64_t unchanged = 0;
  for_each_unchanged([&](int64_t) { ++unchanged; });
  if (unchanged == 0) return 1;

  Case inputs = runs.plain_inputs();
  TensorData& flattened = inputs.tensor(name);
  for_each_unchanged([&](int64_t i) { std::memcpy(flattened.at(i), before.at(0), size); });
  Case again = runs.run(std::move(inputs));
  TensorData& restored = again.tensor(name);
  for_each_unchanged([&](int64_t i) { std::memcpy(restored.at(i), before.at(i), size); });
  const bool reads_the_rest = std::ranges::any_of(runs.spec().tensors, [&](const TensorSpec& each) {
    return each.is_written() && results.has(each.name) &&
           again.tensor(each.name) != results.tensor(each.name);
  });
  return reads_the_rest ? 1
                        : 1 - static_cast<double>(unchanged) / static_cast<double>(before.count());
}

ByName<double> shares_in_use(const Spec& spec, const Case& call, const UserReference& reference) {
  ByName<double> shares;
  for (const TensorSpec& tensor : spec.tensors) {
    if (tensor.role == TensorSpec::Role::kInOut && call.has(tensor.name)) shares[tensor.name] = 1;
  }
  if (shares.empty()) return shares;
  try {
    const ReferenceRuns runs(spec, reference, call);
    const Case results = runs.run(runs.plain_inputs());
    for (auto& [name, share] : shares) share = share_in_use(runs, results, name);
  } catch (const ReferenceFailure&) {
    return {};  // The check of the call reports this, if the call itself is what fails.
  }
  return shares;
}

}  // namespace

int64_t bytes_moved(const Spec& spec, const Case& call, const UserReference* reference) {
  const Sizes sizes = sizes_of_call(spec, call);
  const ByName<double> in_use =
      reference != nullptr ? shares_in_use(spec, call, *reference) : ByName<double>();
  double total = 0;
  for (const TensorSpec& tensor : spec.tensors) {
    if (!tensor.is_supplied() && !call.has(tensor.name)) continue;
    double share =
        tensor.role == TensorSpec::Role::kOut ? 1 : Lookups(spec, call, sizes, tensor).share();
    if (in_use.contains(tensor.name)) share = std::min(share, in_use.at(tensor.name));
    total += share * slice_count(tensor.axes, sizes) *
             static_cast<double>(element_bytes(dtype_in(spec, tensor, call)));
  }
  return std::llround(total);
}

}  // namespace kvassay::harness
