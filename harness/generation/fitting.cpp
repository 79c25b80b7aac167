#include "harness/generation/fitting.h"

#include <algorithm>
#include <utility>

#include "harness/specs/parameter.h"

namespace kvassay::harness {
namespace {

void erase_argument(const Op& op, Case& call, const std::string& name) {
  std::erase_if(call.args, [&](const auto& entry) {
    return entry.first == name || entry.first.starts_with(name + "[");
  });
  const ByName<TensorData> results = op.results(call);
  for (const Parameter& parameter : op.parameters()) {
    if (parameter.traits.is_result && !results.contains(parameter.name)) call.erase(parameter.name);
  }
}

}  // namespace

void fit_arguments(Case& call, const Support& support, Draw& draw) {
  for (const std::string& name : support.without) erase_argument(*support.op, call, name);
  for (const Parameter& parameter : support.op->parameters()) {
    if (!is_scalar(parameter) || !support.fuzzed.sizes.contains(parameter.name)) continue;
    if (parameter.is_nullable && !call.has(parameter.name)) continue;
    const int64_t value = draw.size(parameter.name, scalar_of(call, parameter.name, parameter));
    call.set(parameter.name,
             parameter.type == Parameter::Type::kFlag ? Argument(value != 0) : value);
  }
  for (const auto& [name, range] : support.fuzzed.reals) {
    if (call.has(name))
      call.set(name, std::clamp(std::get<double>(call.args.at(name)), range.first, range.second));
  }
  call = support.adapted(std::move(call));
}

void fit_call(Case& call, const Support& support, Liberties liberties, Draw& draw) {
  fit_arguments(call, support, draw);
  const bool takes_liberties = liberties == Liberties::kAll;
  const auto is_given = [&](Support::Promise promise) {
    return promise == Support::Promise::kYes ||
           (promise == Support::Promise::kUnstated && takes_liberties);
  };
  if (!is_given(support.graphs)) call.conditions.graph = false;
  if (!is_given(support.streams)) call.conditions.stream = 0;
  for (auto& [name, value] : call.args) {
    auto* tensor = std::get_if<TensorData>(&value);
    if (tensor == nullptr) continue;
    // A plug-in's tensors never share a storage, because tensors that lie end to end have no guard
    // bands between them.
    if (!tensor->storage.empty()) tensor->offset = 0;
    tensor->storage.clear();
    const auto is_taken = [&] {
      return support.takes_layout(name, *tensor) &&
             (takes_liberties || !support.liberty_of(name, *tensor));
    };
    if (!is_taken()) tensor->offset = 0;
    if (!is_taken()) tensor->straighten();
  }
}

}  // namespace kvassay::harness
