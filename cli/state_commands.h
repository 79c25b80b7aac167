// Declares the commands that work on what earlier nights have saved: report, findings, mute,
// promote and drop.
#pragma once

#include <string>

#include "campaign/exit_status.h"

namespace kvassay::cli {

// Writes a night's reports again, from the summary.json in its folder.
campaign::ExitStatus run_report(const std::string& folder);

struct FindingOptions {
  std::string state;
  std::string id;  // A whole id, or a prefix that only one id has.
  std::string reason;
  std::string corpus = "corpus";
  std::string name;
  bool lists_fixed = false;
};
void list_findings(const FindingOptions& options);
void mute_finding(const FindingOptions& options);  // An empty reason unmutes the finding.
void promote_finding(const FindingOptions& options);

struct DropOptions {
  std::string state;
  std::string part;  // Empty to list the parts that can be dropped.
};
void drop_part(const DropOptions& options);

}  // namespace kvassay::cli
