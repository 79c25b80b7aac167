#include "ops/common/token_workloads.h"

#include <algorithm>
#include <numeric>

#include "core/fields.h"
#include "harness/generation/tensors.h"
#include "harness/specs/op.h"
#include "ops/common/workload_parts.h"

namespace kvassay::ops {
namespace {

Integers all_below(int64_t count) {
  Integers places(count);
  std::iota(places.begin(), places.end(), 0);
  return places;
}

// Returns the first token, the last, and some random ones between.
Integers sampled_tokens(int64_t count) {
  constexpr int64_t kSampled = 64;
  Draw draw = fixed_draw();
  Integers tokens = draw.permutation(count);
  std::erase_if(tokens, [&](int64_t token) { return token == 0 || token == count - 1; });
  tokens.resize(std::min(std::ssize(tokens), kSampled - 2));
  tokens.push_back(0);
  if (count > 1) tokens.push_back(count - 1);
  return tokens;
}

Case sample_of(const Spec& spec, const Case& call, const Gather& gather) {
  const TensorSpec& first = spec.tensors.front();
  ByName<Integers> places{
      {"tokens", sampled_tokens(call.tensor(first.name).shape[first.dim_of("tokens").value()])}};
  Case sample{.op = call.op};
  // A pool keeps only the rows that the sample uses. They follow its row 0, which may be reserved.
  for (const TensorSpec& index : spec.tensors) {
    if (index.into.empty()) continue;
    TensorData renumbered = gather(index.name, 0, places.at("tokens"));
    Integers& rows = places[index.into] = {0};
    for (int64_t i = 0; i < renumbered.count(); ++i) {
      rows.push_back(renumbered.get(i));
      renumbered.set(i, i + 1);
    }
    sample.set(index.name, std::move(renumbered));
  }
  for (const auto& [name, value] : call.args) {
    const auto* tensor = std::get_if<TensorData>(&value);
    if (sample.has(name)) continue;
    if (tensor == nullptr) {
      sample.set(name, value);
      continue;
    }
    // A result that the spec does not list has the axes of the spec's first tensor.
    const TensorSpec* declared = spec.find_tensor(name);
    if (declared == nullptr && op_of(call).traits_of(name).is_result) declared = &first;
    int dim = 0;
    Integers chosen = all_below(tensor->length());
    for (const auto& [axis, its_places] : places) {
      if (const auto found = declared != nullptr ? declared->dim_of(axis) : std::nullopt) {
        dim = static_cast<int>(*found);
        chosen = its_places;
      }
    }
    sample.set(name, gather(name, dim, chosen));
  }
  return sample;
}

}  // namespace

double target_for(int64_t tokens) { return tokens < kTokenCounts.back() ? 1 : 1.05; }

Workload token_workload(const std::string& name, const Spec& spec, std::function<Case()> build,
                        double target) {
  return {.name = spec.name + "/" + name,
          .op = spec.name,
          .build = std::move(build),
          .target = target,
          .peer = std::string(kFastest),
          .sample = [&spec](const Case& call, const Gather& gather) {
            return sample_of(spec, call, gather);
          }};
}

TensorData shuffled_slots(int64_t count, int64_t slots) {
  Draw draw = fixed_draw();
  Integers order = draw.permutation(slots);
  std::erase(order, 0);
  order.resize(count);
  return int64s(order);
}

}  // namespace kvassay::ops
