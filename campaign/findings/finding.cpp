#include "campaign/findings/finding.h"

#include <fmt/format.h>

#include <utility>

namespace kvassay::campaign {

Finding Finding::of(const Failure& failure, Cause cause) {
  harness::Case call = *failure.call;
  call.note = "Found by fuzzing: " + failure.fault.what + ".";
  return {.op = failure.op,
          .input = failure.input,
          .fault = failure.fault,
          .symptoms = {failure.fault.what},
          .call = std::make_shared<harness::Case>(std::move(call)),
          .worker_output = failure.worker_output,
          .cause = std::move(cause)};
}

std::string Finding::title() const {
  return fmt::format("{}: {}{}{}{}", op, fault.what, cause.is_intermittent ? " in some runs" : "",
                     fault.cause.empty() ? "" : ", given ", fault.cause);
}

}  // namespace kvassay::campaign
