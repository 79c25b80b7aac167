// Writes a night's reports, for people and for CI servers. Whatever comes from a case, a path or a
// worker is escaped in each of them.
#pragma once

#include <string>

#include "campaign/state/night_summary.h"

namespace kvassay::campaign {

std::string html_report(const NightSummary& night);  // A single page that loads no other file.
std::string junit_report(const NightSummary& night);
// Short enough for a pull request's comment.
std::string markdown_report(const NightSummary& night);
std::string terminal_report(const NightSummary& night);

}  // namespace kvassay::campaign
