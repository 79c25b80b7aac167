#include "harness/declared/junk.h"

#include <algorithm>
#include <numeric>

#include "harness/declared/positions.h"

namespace kvassay::harness {
namespace {

bool is_page_table(const TensorSpec& tensor) { return tensor.role == TensorSpec::Role::kPageTable; }

// Returns a mask of the cache slots in use, indexed by page and then by slot. It is empty if
// anything other than page tables points into those pages.
std::vector<bool> used_slots(const Spec& spec, const TensorSpec& first, const Sizes& sizes,
                             const Case& call) {
  const int64_t page = sizes.at(first.page);
  std::vector<bool> is_used(sizes.at(first.into) * page);
  for (const TensorSpec& table : spec.tensors) {
    if (table.into.empty() || !spec.depends_on(table.into, first.into)) continue;
    if (!is_page_table(table) || table.into != first.into || table.page != first.page) return {};
    for (const auto& [cell, slots] : used_cells(table, sizes, call))
      std::fill_n(is_used.begin() + call.tensor(table.name).get(cell) * page, slots, true);
  }
  return is_used;
}

std::vector<bool> unused_in_cache(const Integers& shape, size_t page_dim, size_t slot_dim,
                                  const std::vector<bool>& is_used) {
  const auto elements_from = [&](size_t dim) {
    return std::reduce(shape.begin() + dim, shape.end(), int64_t{1}, std::multiplies());
  };
  const int64_t page_step = elements_from(page_dim + 1);
  const int64_t slot_step = elements_from(slot_dim + 1);
  const int64_t run = std::min(page_step, slot_step);
  std::vector<bool> is_unused(elements_from(0));
  for (int64_t i = 0; i < std::ssize(is_unused); i += run) {
    const int64_t page = i / page_step % shape[page_dim];
    if (!is_used[page * shape[slot_dim] + i / slot_step % shape[slot_dim]])
      std::fill_n(is_unused.begin() + i, run, true);
  }
  return is_unused;
}

}  // namespace

ByName<std::vector<bool>> unused_elements(const Spec& spec, const Sizes& sizes, const Case& call) {
  ByName<std::vector<bool>> unused;
  for (const TensorSpec& table : spec.tensors) {
    if (!is_page_table(table)) continue;
    std::vector<bool>& cells = unused[table.name];
    cells.assign(call.tensor(table.name).count(), true);
    for (const auto& [cell, slots] : used_cells(table, sizes, call)) cells[cell] = false;

    for (const TensorSpec& cache : spec.tensors) {
      const std::optional<size_t> page_dim = cache.dim_of(table.into);
      const std::optional<size_t> slot_dim = cache.dim_of(table.page);
      // A cache with a declared range of values gets no junk, since all of it must stay in that
      // range.
      if (!page_dim || !slot_dim || cache.role > TensorSpec::Role::kInOut || cache.values ||
          !call.has(cache.name) || call.tensor(cache.name).count() == 0)
        continue;
      const std::vector<bool> is_used = used_slots(spec, table, sizes, call);
      if (is_used.empty()) continue;
      unused[cache.name] =
          unused_in_cache(call.tensor(cache.name).shape, *page_dim, *slot_dim, is_used);
    }
  }
  return unused;
}

void fill_unused(TensorData& tensor, const std::vector<bool>& is_unused, Number value) {
  TensorData element = TensorData::filled(tensor.dtype, {1});
  store_number(tensor.dtype, element.at(0), value);
  for (int64_t i = 0; i < std::ssize(is_unused); ++i) {
    if (is_unused[i]) std::ranges::copy(element.bytes, tensor.at(i));
  }
}

}  // namespace kvassay::harness
