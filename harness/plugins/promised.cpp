#include "harness/plugins/promised.h"

#include <algorithm>

#include "harness/judging/run_case.h"
#include "harness/judging/sequence.h"

namespace kvassay::harness {
namespace {

// A backend with another backend's promises, which only records whether the harness hands it the
// call.
class StandIn : public Backend {
 public:
  StandIn(std::string_view name, const Supports& supports) : name_(name), supports_(supports) {}

  std::string_view name() const override { return name_; }
  std::string device() const override { return ""; }
  const Supports& supports() const override { return supports_; }
  int64_t workspace_bytes(const Op& /*op*/, const Layout& /*layout*/) const override { return 0; }
  Result run(const Op& /*op*/, const Image& /*image*/) override {
    was_called_ = true;
    throw Unsupported("a stand-in has no kernels");
  }

  bool was_called() const { return was_called_; }

 private:
  std::string_view name_;
  const Supports& supports_;
  bool was_called_ = false;
};

}  // namespace

bool is_promised(const Case& call, std::string_view backend_name, const Supports& supports) {
  if (!call.calls.empty()) {
    return std::ranges::all_of(standalone_calls(call), [&](const Case& each) {
      return is_promised(each, backend_name, supports);
    });
  }
  if ((!supports.empty() || call.declared_op != nullptr) && !supports.contains(call.op))
    return false;
  if (const auto found = supports.find(call.op); found != supports.end()) {
    const Support& support = found->second;
    if (!support.liberties_of(call).empty() || (!support.extremes && has_extreme_input(call)))
      return false;
  }
  StandIn stand_in(backend_name, supports);
  run_case(call, stand_in);
  // If even the reference skips the case, for example for lack of memory, then no promise excluded
  // it.
  return stand_in.was_called() ||
         run_case(call, *make_reference_backend()).status == Verdict::Status::kSkipped;
}

}  // namespace kvassay::harness
