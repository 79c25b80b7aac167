// Completes the shell command that replays a finding, and checks that the command really fails.
#pragma once

#include <string>
#include <string_view>

#include "campaign/findings/cause.h"
#include "support/deadline.h"

namespace kvassay::campaign {

inline constexpr std::string_view kReplayNotRun = "Its replay command has not been run.";

// Returns the flags that `replay` needs to show this fault, each with a space before it. `timeout`
// is the limit that the fuzzing run used.
std::string replay_flags(const Cause& cause, const harness::Fault& fault, double timeout);

// Runs the command in a shell, as a user would. Returns an empty string if it reports a failure,
// and otherwise a caveat that says what happened. A wrapper that cannot start kvassay may exit with
// 1 too, so the command must also print `proof`.
std::string check_replay_command(const std::string& command, const support::Deadline& deadline,
                                 std::string_view proof = "FAIL ");

}  // namespace kvassay::campaign
