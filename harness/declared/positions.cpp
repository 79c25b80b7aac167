#include "harness/declared/positions.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "core/arithmetic.h"
#include "harness/declared/call_sizes.h"
#include "harness/generation/tensors.h"

namespace kvassay::harness {
namespace {

using Uniqueness = TensorSpec::Uniqueness;

// The number of consecutive values of an index tensor that must all differ from each other.
int64_t unique_span(const TensorSpec& index, const TensorData& data) {
  if (index.uniqueness == Uniqueness::kNone || data.shape.empty()) return 1;
  return index.uniqueness == Uniqueness::kEachRow ? data.shape.back() : data.count();
}

// Hands out indices in [0, count), and repeats none until all have been handed out.
class DistinctPlaces {
 public:
  DistinctPlaces(int64_t count, Draw& draw)
      : count_(count), first_(draw.pick({0, count - 1, draw.below(count)})) {}

  bool is_spent() const { return given_ >= count_; }

  // This is a Fisher-Yates shuffle that stores only the entries that have been swapped.
  int64_t take(bool is_consecutive, Draw& draw) {
    if (is_spent()) {
      given_ = 0;
      swapped_.clear();
    }
    const int64_t last = count_ - ++given_;
    if (is_consecutive) return (first_ + given_ - 1) % count_;
    const int64_t chosen = draw.extent(last);
    const int64_t place = at(chosen);
    swapped_[chosen] = at(last);
    return place;
  }

 private:
  int64_t at(int64_t index) const {
    const auto found = swapped_.find(index);
    return found != swapped_.end() ? found->second : index;
  }

  int64_t count_;
  int64_t first_;
  int64_t given_ = 0;
  std::unordered_map<int64_t, int64_t> swapped_;
};

void fill_index(const TensorSpec& index, int64_t into, TensorData& data, Draw& draw) {
  const int64_t skip_odds = index.skip ? draw.pick({0, 0, 8, 4, 2, 2, 1}) : 0;
  const bool is_consecutive = draw.one_in(5);
  const int64_t crowded = draw.one_in(6) ? draw.extent(into - 1) : -1;
  Draw bulk = draw.fork();
  const bool is_unique = index.uniqueness != Uniqueness::kNone;
  const int64_t span = is_unique ? unique_span(index, data) : data.count();
  for (int64_t first = 0; first < data.count(); first += span) {
    DistinctPlaces places(into, bulk);
    for (int64_t i = first; i < first + span; ++i) {
      if (bulk.one_in(skip_odds) || (is_unique && index.skip && places.is_spent())) {
        data.set(i, *index.skip);
      } else if (is_unique || is_consecutive) {
        data.set(i, places.take(is_consecutive, bulk));
      } else {
        data.set(i, crowded >= 0 && !bulk.one_in(4) ? crowded : bulk.below(into));
      }
    }
  }
}

void fill_offsets(int64_t total, const Allowed* limit, TensorData& data, Draw& draw) {
  const int64_t requests = data.count() - 1;
  if (requests <= 0) return;
  Integers lengths = draw.lengths(requests, total);
  if (draw.one_in(2) && total % requests == 0) std::ranges::fill(lengths, total / requests);
  // A server's requests are mostly all long, and seldom equal.
  if (draw.scale() == Scale::kVast && draw.one_in(2)) {
    const int64_t share = total / requests;
    for (int64_t& length : lengths) length = share - draw.below(share / 4 + 1);
  }
  const int64_t least = limit != nullptr ? limit->at_or_above(0) : 0;
  const int64_t most = limit != nullptr ? limit->at_or_below(total) : total;
  int64_t missing = total;
  for (int64_t& length : lengths) missing -= length = std::max(std::min(length, most), least);
  for (const int64_t request : draw.permutation(requests)) {
    const int64_t fitted = std::max(std::min(lengths[request] + missing, most), least);
    missing -= fitted - std::exchange(lengths[request], fitted);
  }
  const Integers sums = running_sum(lengths);
  for (int64_t i = 0; i < requests; ++i) data.set(i, std::min(sums[i], total));
  data.set(requests, total);
}

void fill_lengths(int64_t least, int64_t most, const Allowed* limit, TensorData& data, Draw& draw) {
  const int64_t style = draw.below(8);
  Draw bulk = draw.fork();
  for (int64_t i = 0; i < data.count(); ++i) {
    int64_t length = style < 4 ? least + bulk.extent(most - least) : bulk.between(least, most);
    if (draw.scale() == Scale::kVast && i == 0) length = most - bulk.extent((most - least) / 4);
    if (style == 7 && i > 0) length = data.get(0);
    if (limit != nullptr && limit->at_or_above(length) > most) length = limit->at_or_below(most);
    if (limit != nullptr) length = limit->at_or_above(length);
    data.set(i, std::max(std::min(length, most), least));
  }
}

void fill_page_table(const Spec& spec, const TensorSpec& table, const Sizes& sizes,
                     const Case& call, TensorData& data, Draw& draw) {
  const int64_t pages = sizes.at(table.into);
  data = TensorData::filled(data.dtype, data.shape, draw.pick({0, -1, -1, pages, kInt32Max}));
  const int64_t sharing_odds = spec.may_share_pages(table) ? draw.pick({0, 0, 0, 4, 1}) : 0;
  const bool is_consecutive = draw.one_in(6);
  Draw bulk = draw.fork();
  DistinctPlaces places(pages, bulk);
  Integers taken;
  for (const auto& [cell, slots] : used_cells(table, sizes, call)) {
    const bool is_shared = !taken.empty() && bulk.one_in(sharing_odds);
    taken.push_back(is_shared ? taken[bulk.below(std::ssize(taken))]
                              : places.take(is_consecutive, bulk));
    data.set(cell, taken.back());
  }
}

bool is_valid_index(const TensorSpec& index, int64_t into, const TensorData& data) {
  const int64_t span = unique_span(index, data);
  std::unordered_set<int64_t> seen;
  for (int64_t i = 0, count = data.count(); i < count; ++i) {
    if (span > 1 && i % span == 0) seen.clear();
    const int64_t place = data.get(i);
    if (place == index.skip) continue;
    if (place < 0 || place >= into || (span > 1 && !seen.insert(place).second)) return false;
  }
  return true;
}

}  // namespace

std::vector<std::pair<int64_t, int64_t>> used_cells(const TensorSpec& table, const Sizes& sizes,
                                                    const Case& call) {
  const int64_t width = sizes.at(table.axes.back());
  const int64_t page = sizes.at(table.page);
  const TensorData& lengths = call.tensor(table.lengths);
  std::vector<std::pair<int64_t, int64_t>> cells;
  for (int64_t request = 0; request < lengths.count() && page > 0; ++request) {
    int64_t left = lengths.get(request);
    for (int64_t column = 0; column < width && left > 0; ++column, left -= page)
      cells.emplace_back(request * width + column, std::min(left, page));
  }
  return cells;
}

std::pair<int64_t, int64_t> length_range(const Spec& spec, const TensorSpec& lengths,
                                         const Sizes& sizes) {
  int64_t most = lengths.most->value(sizes).value_or(0);
  for (const TensorSpec& table : spec.tensors) {
    if (table.lengths != lengths.name) continue;
    most = std::min(most, saturating_multiply(sizes.at(table.axes.back()), sizes.at(table.page)));
  }
  return {lengths.least->value(sizes).value_or(0), most};
}

Integers request_lengths(const TensorSpec& tensor, const TensorData& data) {
  Integers values = data.integers();
  if (tensor.role == TensorSpec::Role::kLengths || values.empty()) return values;
  for (size_t i = 0; i + 1 < values.size(); ++i)
    values[i] = saturating_add(values[i + 1], -std::max(values[i], -kInt64Max));
  values.pop_back();
  return values;
}

TensorData draw_positions(const Spec& spec, const TensorSpec& tensor, DType dtype,
                          const Sizes& sizes, const Case& call, Draw& draw) {
  TensorData data = TensorData::filled(dtype, shape_of(tensor, sizes));
  const Bounds* bounds = draw.bounds();
  const bool is_limited = bounds != nullptr && bounds->sizes.contains(tensor.limit_name);
  const Allowed* limit = is_limited ? &bounds->sizes.at(tensor.limit_name) : nullptr;
  if (tensor.role == TensorSpec::Role::kLengths) {
    const auto [least, most] = length_range(spec, tensor, sizes);
    const auto largest = std::min<Number>(finite_range(dtype).second, 0x1p61L);
    fill_lengths(least, std::min(most, static_cast<int64_t>(largest)), limit, data, draw);
  } else if (tensor.role == TensorSpec::Role::kOffsets) {
    fill_offsets(sizes.at(tensor.into), limit, data, draw);
    // The size can be 0 in a call that is meant to break a rule.
  } else if (sizes.at(tensor.into) > 0) {
    tensor.role == TensorSpec::Role::kIndex
        ? fill_index(tensor, sizes.at(tensor.into), data, draw)
        : fill_page_table(spec, tensor, sizes, call, data, draw);
  }
  return data;
}

bool has_valid_positions(const TensorSpec& tensor, const Sizes& sizes, const Case& call,
                         const Spec& spec) {
  const TensorData& data = call.tensor(tensor.name);
  if (tensor.role == TensorSpec::Role::kIndex)
    return is_valid_index(tensor, sizes.at(tensor.into), data);
  const Integers values = data.integers();
  if (tensor.role == TensorSpec::Role::kOffsets) {
    return !values.empty() && values.front() == 0 && values.back() == sizes.at(tensor.into) &&
           std::ranges::is_sorted(values);
  }
  if (tensor.role == TensorSpec::Role::kLengths) {
    const auto [least, most] = length_range(spec, tensor, sizes);
    return std::ranges::all_of(values, [&](int64_t each) { return each >= least && each <= most; });
  }
  const bool may_share = spec.may_share_pages(tensor);
  std::unordered_set<int64_t> seen;
  return std::ranges::all_of(used_cells(tensor, sizes, call), [&](const auto& cell) {
    const int64_t page = values[cell.first];
    return page >= 0 && page < sizes.at(tensor.into) && (may_share || seen.insert(page).second);
  });
}

void corrupt_positions(const Spec& spec, const TensorSpec& tensor, const Sizes& sizes, Case& call,
                       Draw& draw) {
  TensorData& data = call.tensor(tensor.name);
  if (tensor.role == TensorSpec::Role::kIndex)
    return corrupt_values(data, data.count(), sizes.at(tensor.into), draw);
  if (tensor.role == TensorSpec::Role::kOffsets)
    return corrupt_values(data, data.count(), sizes.at(tensor.into) + 1, draw);
  if (tensor.role == TensorSpec::Role::kLengths) {
    const int64_t most = std::min(length_range(spec, tensor, sizes).second, kInt64Max / 2);
    return corrupt_values(data, data.count(), most + 1, draw);
  }
  const auto cells = used_cells(tensor, sizes, call);
  if (cells.empty()) return;
  data.set(cells[draw.below(std::ssize(cells))].first, draw.wild_index(sizes.at(tensor.into)));
}

void fit_positions(const Spec& spec, const TensorSpec& tensor, const Sizes& sizes, Case& call) {
  TensorData& data = call.tensor(tensor.name);
  const int64_t most = tensor.role == TensorSpec::Role::kLengths
                           ? length_range(spec, tensor, sizes).second
                           : sizes.at(tensor.into);
  const bool counts =
      tensor.role == TensorSpec::Role::kLengths || tensor.role == TensorSpec::Role::kOffsets;
  for (int64_t i = 0, count = data.count(); i < count; ++i) {
    const int64_t value = data.get(i);
    if (counts) data.set(i, std::min(value, most));
    if (!counts && value >= most && most > 0 && value != tensor.skip) data.set(i, value % most);
  }
  if (tensor.role == TensorSpec::Role::kOffsets && data.count() > 0)
    data.set(data.count() - 1, most);
}

}  // namespace kvassay::harness
