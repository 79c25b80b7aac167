#include "campaign/findings/replay_command.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include "campaign/exit_status.h"
#include "support/cannot_run.h"
#include "support/child_process.h"
#include "support/text.h"

namespace kvassay::campaign {

std::string replay_flags(const Cause& cause, const harness::Fault& fault, double timeout) {
  std::string flags;
  if (fault.kind == harness::Fault::Kind::kHang) flags += fmt::format(" --timeout {:g}", timeout);
  if (cause.is_intermittent) flags += fmt::format(" --repeat {}", reruns_to_show(cause));
  return flags;
}

std::string check_replay_command(const std::string& command, const support::Deadline& deadline,
                                 std::string_view proof) {
  const char* const cut_short =
      support::was_interrupted() ? "the run was interrupted" : "the time ran out";
  if (deadline.has_passed())
    return fmt::format("Its replay command has not been run, because {}.", cut_short);
  try {
    support::ChildProcess shell({"sh", "-c", command});
    const std::optional<int> status = shell.wait_until(deadline);
    if (!status) return "Its replay command was run, but was stopped before it had a result.";
    const int code = WIFEXITED(*status) ? WEXITSTATUS(*status) : -1;
    if (code == static_cast<int>(ExitStatus::kAllWell))
      return "Its replay command was run, and did not fail.";
    const std::string output = shell.output();
    if (code == static_cast<int>(ExitStatus::kFoundSomething) &&
        output.find(proof) != std::string::npos)
      return "";
    const std::vector<std::string_view> lines = support::split(output, '\n');
    return fmt::format("Its replay command was run, and could not check the case: {:.200}",
                       lines.empty() ? "it printed nothing." : lines.back());
  } catch (const support::CannotRun& error) {
    return fmt::format("Its replay command could not be run: {}", error.what());
  }
}

}  // namespace kvassay::campaign
