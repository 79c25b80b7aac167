#include "harness/judging/far_lead.h"

#include <algorithm>
#include <cstring>

#include "harness/specs/backend_abilities.h"

namespace kvassay::harness {
namespace {

// Returns the length of the far axis without the lead. An empty tensor is refused, because the lead
// of an inner axis would then have no memory.
int64_t count_own_slices(const Layout& layout) {
  int64_t slices = 0;
  for (const auto& [name, placement] : layout.placements()) {
    if (!placement.far_dim) continue;
    if (placement.tensor->count() == 0)
      throw Unsupported("an empty tensor cannot be tested at far offsets");
    slices = std::max(slices, placement.tensor->shape[*placement.far_dim]);
  }
  return slices;
}

TensorData moved_past_lead(TensorData indices, int64_t slices, int64_t lead) {
  if (is_float(indices.dtype) || Number(slices) + lead > finite_range(indices.dtype).second)
    throw Unsupported(
        "the dtype of the call's indices cannot hold the large values that its far offsets need");
  for (int64_t i = 0, count = indices.count(); i < count; ++i) {
    const int64_t index = indices.get(i);
    if (index >= 0 && index < slices) indices.set(i, index + lead);
  }
  return indices;
}

// Only a sample of the blocks has run, so the elements that they left unwritten are copied from the
// reference's result. The sample includes the blocks that write farthest, so an output with no
// change at all is a failure, and is not filled in.
void fill_in_unwritten(const Binding& before, const Binding& expected, const Binding& actual) {
  for (const auto& [name, placement] : actual.layout().placements()) {
    if (!placement.traits.is_output || !placement.far_dim) continue;
    const TensorData old_values = before.load(name);
    const TensorData right_values = expected.load(name);
    TensorData values = actual.load(name);
    if (values.bytes == old_values.bytes) continue;
    const int64_t size = element_bytes(values.dtype);
    for (int64_t i = 0, count = values.count(); i < count; ++i) {
      if (std::memcmp(values.at(i), old_values.at(i), size) == 0)
        std::memcpy(values.at(i), right_values.at(i), size);
    }
    actual.store(name, values.bytes);
  }
}

}  // namespace

Result run_with_far_lead(const Op& op, Backend& backend, const Image& expected,
                         const Image& actual) {
  const Layout& layout = actual.layout();
  const BackendAbilities abilities = abilities_of(backend.runs_on());
  if (abilities.is_reference) return backend.run(op, actual);
  if (layout.has_long_batch() && abilities.has_one_memory)
    throw Unsupported("the call's far offsets need a batch that is too long to run on the CPU");
  const int64_t slices = count_own_slices(layout);
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the run writes to `actual`.
  const Image before(actual);
  ByName<TensorData> moved;
  for (const std::string& name : layout.far_indices()) {
    if (!actual.binding().has_tensor(name)) continue;
    moved[name] =
        moved_past_lead(actual.binding().load(name), slices, layout.call().conditions.far_lead);
    actual.binding().store(name, moved[name].bytes);
  }

  Result result = backend.run(op, actual);

  for (const auto& [name, indices] : moved) {
    if (actual.binding().load(name).bytes == indices.bytes)
      actual.binding().copy_from(before.binding(), name);
  }
  if (layout.has_long_batch() && abilities.is_emulated)
    fill_in_unwritten(before.binding(), expected.binding(), actual.binding());
  return result;
}

}  // namespace kvassay::harness
