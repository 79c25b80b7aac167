// A night's results for people and for CI servers. In each of them, whatever comes from a case, a
// path or a worker stays text.
#pragma once

#include <string>

#include "campaign/state/night_summary.h"

namespace kvassay::cli {

std::string html_report(const Night& night);  // One page, which loads nothing.
std::string junit_report(const Night& night);
std::string markdown_report(const Night& night);  // Short enough for a pull request's comment.
std::string terminal_report(const Night& night);

}  // namespace kvassay::cli
