// Writes and tries the script that shows a Python kernel's fault without kvassay.
#pragma once

#include <string>

#include "campaign/workers/case_runner.h"
#include "harness/cases/case.h"

namespace kvassay::campaign {

struct Reproducer {
  std::string script = {};  // Empty if there is none.
  // A sentence that says why there is no script, or why the script is not known to show the fault.
  // Empty if the script was run and failed for the finding's reason.
  std::string caveat = {};
};

// Writes a script for a fault as it was found, and runs it in the plug-in's interpreter. The script
// repeats the call, so a fault that shows only now and then gets one too. `timeout` is how long a
// call may take before it counts as a hang.
//
// It keeps to the runner's deadline, and reports any trouble in the caveat instead of throwing.
// Both fields are empty if the backend is no Python plug-in.
Reproducer make_reproducer(const harness::Case& call, const harness::Fault& fault,
                           CaseRunner& runner, support::Seconds timeout);

// A worker drafts a short report in place of a script if this environment variable is set.
inline constexpr const char* kDraftsReportVariable = "KVASSAY_DRAFTS_REPORT";

// Writes a short bug report for the project whose kernel `plugin` calls, and returns its text in
// the `script` field. The script that goes with the report, and any data file, are saved as `stem`
// plus a suffix. The runner's workers must have been started with kDraftsReportVariable.
Reproducer make_report(harness::Case call, harness::Fault fault, CaseRunner& runner,
                       support::Seconds timeout, const std::string& plugin,
                       const std::string& stem);

}  // namespace kvassay::campaign
