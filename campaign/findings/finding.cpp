#include "campaign/findings/finding.h"
#include "harness/files/case_file.h"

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

std::string Finding::calls_text() const {
  if (call->calls.empty()) return fmt::format("The call has {}\n", outline_text(*call));
  std::string text;
  for (size_t i = 0; i < call->calls.size(); ++i)
    text += fmt::format("Call {} has {}\n", i, outline_text(call->calls[i]));
  return text;
}

std::string Finding::title() const {
  return fmt::format("{}: {}{}{}{}", op, fault.what, cause.is_by_chance() ? " in some runs" : "",
                     fault.cause.empty() ? "" : ", given ", fault.cause);
}

}  // namespace kvassay::campaign
