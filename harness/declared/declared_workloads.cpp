#include "harness/declared/declared_workloads.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "harness/declared/call_generator.h"
#include "harness/declared/call_sizes.h"
#include "harness/declared/data_values.h"
#include "harness/declared/declared_op.h"
#include "harness/declared/positions.h"
#include "harness/declared/size_search.h"
#include "harness/generation/reals.h"
#include "support/file_error.h"

namespace kvassay::harness {
namespace {

// These budgets count values. Checking a call takes about 100 bytes for each value.
constexpr int64_t kWorkloadBudget = int64_t{1} << 26;
constexpr int64_t kDefaultWorkloadBudget = int64_t{1} << 21;
constexpr int64_t kLargestWorkload = int64_t{1} << 28;

TensorData typical_data(const TensorSpec& tensor, DType dtype, const Sizes& sizes, Draw& draw) {
  const auto [low, high] = range_of(tensor, dtype);
  if (is_float(dtype) && !tensor.values)
    return real_tensor(dtype, shape_of(tensor, sizes), [&](int64_t) { return about_normal(draw); });
  TensorData data = TensorData::filled(dtype, shape_of(tensor, sizes));
  for (int64_t i = 0, count = data.count(); i < count; ++i) {
    const Number value = low + (high - low) * (Number(draw.bits()) * 0x1p-64L);
    store_number(dtype, data.at(i), is_float(dtype) ? value : std::round(value));
  }
  return data;
}

// Every request is as long as it can be, and no index is padding or repeats unless it must.
TensorData typical_positions(const Spec& spec, const TensorSpec& tensor, DType dtype,
                             const Sizes& sizes, Draw& draw) {
  TensorData data = TensorData::filled(dtype, shape_of(tensor, sizes));
  const int64_t count = data.count();
  if (tensor.role == TensorSpec::Role::kLengths)
    return TensorData::filled(dtype, data.shape, length_range(spec, tensor, sizes).second);
  const int64_t into = sizes.at(tensor.into);
  if (tensor.role == TensorSpec::Role::kOffsets) {
    for (int64_t i = 1; i < count; ++i) data.set(i, into * i / (count - 1));
    return data;
  }
  const int64_t span = tensor.uniqueness == TensorSpec::Uniqueness::kEachRow && !data.shape.empty()
                           ? data.shape.back()
                           : count;
  const Integers order = draw.permutation(std::min(into, kWorkloadBudget));
  for (int64_t i = 0; i < count; ++i) {
    const bool is_spent = tensor.uniqueness != TensorSpec::Uniqueness::kNone && i % span >= into;
    data.set(i, is_spent ? tensor.skip.value_or(0) : order[i % std::ssize(order)]);
  }
  return data;
}

Case typical_call(const Op& op, const Sizes& sizes) {
  const Spec& spec = *spec_of(op);
  Draw draw(0, Scale::kLarge);
  Case call{.op = spec.name, .declared_op = &op};
  set_size_arguments(spec, sizes, call);
  for (const RealSpec& real : spec.reals)
    call.set(real.name,
             real.listed.empty() ? std::midpoint(real.low, real.high) : real.listed.front());
  for (const TensorSpec& tensor : spec.tensors) {
    if (tensor.is_optional || tensor.role == TensorSpec::Role::kOut) continue;
    const DType dtype = tensor.dtypes.front();
    call.set(tensor.name, tensor.holds_data()
                              ? typical_data(tensor, dtype, sizes, draw)
                              : typical_positions(spec, tensor, dtype, sizes, draw));
  }
  return call;
}

}  // namespace

std::vector<Workload> workloads_of(const Op& op) {
  const Spec& spec = *spec_of(op);
  const bool is_default = spec.workloads.empty();
  std::vector<Workload> workloads;
  for (const auto& [name, bound] : is_default ? ByName<Sizes>{{"default", {}}} : spec.workloads) {
    Bounds bounds;
    for (const auto& [size, value] : bound) bounds.sizes[size].list = {value};
    const SizeSearch search(spec, &bounds);
    std::optional<Sizes> sizes =
        search.for_benchmark(is_default ? kDefaultWorkloadBudget : kWorkloadBudget);
    Draw first(0, Scale::kTiny);
    if (!sizes && is_default) sizes = search.draw_sizes(first);
    if (!sizes)
      throw support::FileError("workloads." + name,
                               "its sizes cannot all hold: " + search.obstacle());
    const auto build = [&op, sizes = *sizes,
                        is_too_large = search.cost(*sizes) > kLargestWorkload] {
      if (is_too_large) throw std::bad_alloc();
      return typical_call(op, sizes);
    };
    workloads.push_back({fmt::format("{}/{}", spec.name, name), spec.name, build, /*target=*/1});
  }
  return workloads;
}

}  // namespace kvassay::harness
