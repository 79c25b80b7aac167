#include "cli/state_commands.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "campaign/cases/case_storage.h"
#include "campaign/reports/report_folder.h"
#include "campaign/reports/reports.h"
#include "campaign/state/json_files.h"
#include "campaign/state/state_folder.h"
#include "support/table.h"
#include "support/text.h"

namespace kvassay::cli {
namespace {

namespace fs = std::filesystem;

campaign::Record& require_record(campaign::History& history, const FindingOptions& options) {
  if (campaign::Record* record = history.find(options.id)) return *record;
  std::vector<std::string> ids;
  for (const campaign::Record& record : history.records) {
    if (record.id.starts_with(options.id)) ids.push_back(record.id);
  }
  if (ids.size() == 1) return *history.find(ids.front());
  if (ids.size() > 1)
    throw support::CannotRun(
        fmt::format("'{}' may be any of: {}", options.id, fmt::join(ids, ", ")));
  throw support::CannotRun(
      fmt::format("there is no finding '{}'; `kvassay findings --state {}` lists them", options.id,
                  support::shell_quoted(options.state)));
}

void list_parts(const campaign::History& history) {
  for (const auto& [part, first_night] : history.expected) support::print(part + "\n");
  for (const auto& [name, ledger] : history.ledgers) {
    if (!ledger.skipped.empty()) support::print(campaign::skipped_cases_part(name) + "\n");
  }
}

}  // namespace

void list_findings(const FindingOptions& options) {
  const campaign::History history = campaign::StateFolder::open(options.state).read();
  const int64_t night = history.last_night();
  support::Table table{{"Id", "Status", "First night", "Backend", "Finding", "Muted, because"}};
  int64_t fixed = 0;
  for (const campaign::Record& record : history.records) {
    const campaign::Status status = campaign::status_of(record, night);
    fixed += status == campaign::Status::kFixed;
    if (record.history.empty() ||
        (status == campaign::Status::kFixed && record.muted.empty() && !options.lists_fixed))
      continue;
    table.push_back({record.id, std::string(campaign::status_name(status)),
                     std::to_string(record.history.front().night), record.backend, record.title(),
                     record.muted});
  }
  support::print(fmt::format("{}{} open and {} fixed after {}\n",
                             support::render(table, table.front().size(), support::Markup::kPlain),
                             support::counted(std::ssize(history.records) - fixed, "finding"),
                             fixed, support::counted(night, "night")));
}

void mute_finding(const FindingOptions& options) {
  std::string name;
  campaign::StateFolder::open(options.state).update([&](campaign::History& history) {
    campaign::Record& record = require_record(history, options);
    record.muted = options.reason;
    name = fmt::format("{} ({})", record.id, record.title());
  });
  support::print(fmt::format("{} {}\n", options.reason.empty() ? "Unmuted" : "Muted", name));
}

void promote_finding(const FindingOptions& options) {
  campaign::History history = campaign::StateFolder::open(options.state).read();
  const campaign::Record& record = require_record(history, options);
  if (record.source != campaign::Record::kCase || record.case_text.empty())
    throw support::CannotRun(
        fmt::format("{} has no case that fails by itself to promote", record.id));
  std::string name = options.name.empty() ? support::slug(record.what) : options.name;
  if (name.find('/') != std::string::npos || name.starts_with('.'))
    throw support::CannotRun(
        fmt::format("--name must be a file's name, and not hidden, got '{}'", name));
  if (!name.ends_with(".json")) name += ".json";

  const fs::path file = fs::path(options.corpus) / support::slug(record.subject) / name;
  if (fs::exists(file) && campaign::load_case_text(file) != record.case_text)
    throw support::CannotRun(file.string() + " holds another case; choose another --name");
  campaign::save_case_text(file, record.case_text);
  support::print(
      fmt::format("Saved {} as {}\nNights that use this state replay it already. For other nights, "
                  "pass --corpus {}\n",
                  record.id, file.string(), support::shell_quoted(options.corpus)));
}

void drop_part(const DropOptions& options) {
  const campaign::StateFolder state = campaign::StateFolder::open(options.state);
  if (options.part.empty()) return list_parts(state.read());
  int64_t open_findings = 0;
  state.update([&](campaign::History& history) {
    size_t dropped = std::erase_if(history.expected, [&](const auto& entry) {
      return campaign::is_within(entry.first, options.part);
    });
    for (auto& [name, ledger] : history.ledgers) {
      if (!campaign::is_within(campaign::skipped_cases_part(name), options.part)) continue;
      dropped += ledger.skipped.size();
      ledger.drop_skipped();
    }
    if (dropped == 0) {
      throw support::CannotRun(
          fmt::format("nights do not expect '{}'; `kvassay drop --state {}` lists what they expect",
                      options.part, support::shell_quoted(options.state)));
    }
    open_findings = std::ranges::count_if(history.records, [&](const campaign::Record& record) {
      return campaign::is_open(record) && record.muted.empty() &&
             campaign::is_within(campaign::op_part(record.backend, record.subject), options.part);
    });
  });
  support::print(fmt::format("Dropped {}. Nights will expect it again once it has run again.\n",
                             options.part));
  if (open_findings > 0) {
    support::print(fmt::format("It has {}. An open finding fails every night until it is muted.\n",
                               support::counted(open_findings, "open finding")));
  }
}

campaign::ExitStatus run_report(const std::string& folder) {
  campaign::NightSummary night = campaign::load_night(folder);
  for (campaign::NightFinding& finding : night.findings) {  // The folder may have been moved.
    finding.replay =
        campaign::replay_command(finding.record, night.command,
                                 fs::path(folder) / campaign::case_file_in_night(finding.record));
  }
  campaign::ReportFolder(folder).save_reports(night);
  support::print(campaign::terminal_report(night));
  return night.exit_status();
}

}  // namespace kvassay::cli
