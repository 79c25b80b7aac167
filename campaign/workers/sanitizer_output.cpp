#include "campaign/workers/sanitizer_output.h"

#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>
#include <vector>

#include "fuzz/bounded_text.h"
#include "support/crash_markers.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

// A line of the tool's, and the indented lines that follow it.
struct Message {
  std::string_view headline;
  std::string body = {};
};

std::vector<Message> messages_in(std::string_view output) {
  std::vector<Message> messages;
  for (std::string_view line : support::split(output, '\n')) {
    // The tool's marker may follow a line that the worker left unfinished. A longer row of '=' is
    // the worker's own.
    const size_t start = line.find(support::marker::kComputeSanitizer);
    if (start == std::string_view::npos || line.substr(0, start).ends_with('=')) continue;
    line.remove_prefix(start + support::marker::kComputeSanitizer.size());
    const size_t indent = line.find_first_not_of(' ');
    if (indent == 0) {
      messages.push_back({line});
    } else if (indent != std::string_view::npos && !messages.empty()) {
      messages.back().body += fmt::format("{}\n", line.substr(indent));
    }
  }
  return messages;
}

using Phrases = std::initializer_list<std::string_view>;

bool starts_with_any(std::string_view text, Phrases phrases) {
  return std::ranges::any_of(phrases, [&](auto phrase) { return text.starts_with(phrase); });
}

bool holds_any(std::string_view text, Phrases phrases) {
  return std::ranges::any_of(phrases, [&](auto phrase) { return text.find(phrase) != text.npos; });
}

// racecheck starts its reports with "Error:" or "Warning:", just as the tool does its own messages.
// Hardware exceptions have many names, but each says which thread has caused it.
bool is_report(const Message& message) {
  return starts_with_any(message.headline,
                         {"Invalid __", "Potential invalid ", "Uninitialized ", "Host API ",
                          "Malloc/Free error", "Deadlock detected", "Tensor Memory "}) ||
         holds_any(message.headline,
                   {"Race reported between", " hazard detected", " error detected"}) ||
         holds_any(message.body, {"by thread ("});
}

bool is_failure_of_the_tool(std::string_view headline) {
  return starts_with_any(headline, {"Error:", "ERROR:", "Fatal", "FATAL", "Internal Sanitizer",
                                    "Internal error", "Target application"}) ||
         holds_any(headline,
                   {"anitizer will be disabled", "features are disabled", "not supported",
                    "unsupported driver", "might go undetected", "might be incorrect",
                    "might be incomplete", "have been dropped", "Maximum number of hazards"});
}

}  // namespace

SanitizerOutcome read_sanitizer_output(std::string_view output, std::string_view tool) {
  using Kind = harness::Fault::Kind;
  const Kind kind =
      tool == "racecheck" || tool == "synccheck" ? Kind::kOrdering : Kind::kStrayAccess;
  SanitizerOutcome outcome;
  std::string_view summary;
  for (const Message& message : messages_in(output)) {
    if (starts_with_any(message.headline, {"ERROR SUMMARY: ", "RACECHECK SUMMARY: "})) {
      summary = message.headline;
    } else if (is_report(message)) {
      if (outcome.report) continue;
      outcome.report =
          fuzz::bounded({fmt::format("{}: {}", tool, message.headline), message.body, kind});
    } else if (outcome.failure.empty() && is_failure_of_the_tool(message.headline)) {
      outcome.failure = fuzz::bounded_title(message.headline);
    }
  }
  if (!outcome.failure.empty()) return outcome;
  if (summary.empty()) {
    outcome.failure = "it ended without its summary";
  } else if (!outcome.report && (!holds_any(summary, {"SUMMARY: 0 "}) ||
                                 !holds_any(summary, {" 0 errors", "(0 errors"}))) {
    outcome.failure = fmt::format("it printed no report on a kernel, but ended with \"{}\"",
                                  fuzz::bounded_title(summary));
  }
  return outcome;
}

}  // namespace kvassay::campaign
