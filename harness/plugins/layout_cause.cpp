#include "harness/plugins/layout_cause.h"

#include <algorithm>

#include "harness/judging/run_case.h"

namespace kvassay::harness {

namespace {

std::vector<std::string> odd_tensors(const Case& call) {
  std::vector<std::string> odd;
  for (const auto& [name, value] : call.args) {
    const auto* tensor = std::get_if<TensorData>(&value);
    if (tensor != nullptr && !tensor->is_straight()) odd.push_back(name);
  }
  return odd;
}

}  // namespace

std::string layout_cause(const Case& call) {
  const std::vector<std::string> odd = odd_tensors(call);
  if (odd.empty()) return "";
  return "the layout of " + (odd.size() == 1 ? odd.front() : "several tensors");
}

void find_layout_cause(Case& call, Verdict& verdict, Backend& backend) {
  const std::vector<std::string> odd = odd_tensors(call);
  if (odd.empty() || verdict.kind == CallKind::kRefused) return;

  const auto fails_with_only = [&](const std::string& kept) {
    Case plainer = call;
    for (const std::string& name : odd) {
      if (name != kept) plainer.tensor(name).straighten();
    }
    Verdict again = run_case(plainer, backend);
    if (again.status != Verdict::Status::kFailed) return false;
    call = std::move(plainer);
    verdict = std::move(again);
    return true;
  };
  if (!fails_with_only("")) std::ranges::find_if(odd, fails_with_only);
  verdict.fault.cause = layout_cause(call);
}

}  // namespace kvassay::harness
