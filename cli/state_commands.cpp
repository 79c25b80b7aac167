// The commands with which a person tends a state folder: findings, mute, promote and drop.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "campaign/cases/case_storage.h"
#include "campaign/nights/run_night.h"
#include "campaign/state/state_folder.h"
#include "support/table.h"
#include "support/text.h"

namespace kvassay::cli {
namespace {

namespace fs = std::filesystem;

Record& require_record(History& history, const FindingOptions& options) {
  if (Record* record = history.find(options.id)) return *record;
  std::vector<std::string> ids;
  for (const Record& record : history.records) {
    if (record.id.starts_with(options.id)) ids.push_back(record.id);
  }
  if (ids.size() == 1) return *history.find(ids.front());
  if (ids.size() > 1)
    throw CannotRun(fmt::format("'{}' may be any of: {}", options.id, fmt::join(ids, ", ")));
  throw CannotRun(fmt::format("there is no finding '{}'; `kvassay findings --state {}` lists them",
                              options.id, shell_quoted(options.state)));
}

void list_parts(const History& history) {
  for (const auto& [part, first_night] : history.expected) print(part + "\n");
  for (const auto& [name, ledger] : history.ledgers) {
    if (!ledger.skipped.empty()) print(skipped_cases_part(name) + "\n");
  }
}

}  // namespace

void list_findings(const FindingOptions& options) {
  const History history = StateFolder::open(options.state).read();
  const int64_t night = history.last_night();
  support::Table table{{"Id", "Status", "First night", "Backend", "Finding", "Muted, because"}};
  int64_t fixed = 0;
  for (const Record& record : history.records) {
    const Status status = status_of(record, night);
    fixed += status == Status::kFixed;
    if (record.history.empty() ||
        (status == Status::kFixed && record.muted.empty() && !options.lists_fixed))
      continue;
    table.push_back({record.id, std::string(status_name(status)),
                     std::to_string(record.history.front().night), record.backend, record.title(),
                     record.muted});
  }
  print(fmt::format("{}{} open and {} fixed after {}\n",
                    support::render(table, table.front().size(), support::Markup::kPlain),
                    counted(std::ssize(history.records) - fixed, "finding"), fixed,
                    counted(night, "night")));
}

void mute_finding(const FindingOptions& options) {
  std::string name;
  StateFolder::open(options.state).update([&](History& history) {
    Record& record = require_record(history, options);
    record.muted = options.reason;
    name = fmt::format("{} ({})", record.id, record.title());
  });
  print(fmt::format("{} {}\n", options.reason.empty() ? "Unmuted" : "Muted", name));
}

void promote_finding(const FindingOptions& options) {
  History history = StateFolder::open(options.state).read();
  const Record& record = require_record(history, options);
  if (record.source != Record::kCase || record.case_text.empty())
    throw CannotRun(fmt::format("{} has no case that fails by itself to promote", record.id));
  std::string name = options.name.empty() ? slug(record.what) : options.name;
  if (name.find('/') != std::string::npos || name.starts_with('.'))
    throw CannotRun(fmt::format("--name must be a file's name, and not hidden, got '{}'", name));
  if (!name.ends_with(".json")) name += ".json";

  const fs::path file = fs::path(options.corpus) / slug(record.subject) / name;
  if (fs::exists(file) && load_case_text(file) != record.case_text)
    throw CannotRun(file.string() + " holds another case; choose another --name");
  save_case_text(file, record.case_text);
  print(fmt::format(
      "Saved {} as {}\nNights with this state replay it already. Give others --corpus {}\n",
      record.id, file.string(), shell_quoted(options.corpus)));
}

void drop_part(const DropOptions& options) {
  const StateFolder state = StateFolder::open(options.state);
  if (options.part.empty()) return list_parts(state.read());
  int64_t open_findings = 0;
  state.update([&](History& history) {
    size_t dropped = std::erase_if(
        history.expected, [&](const auto& entry) { return is_within(entry.first, options.part); });
    for (auto& [name, ledger] : history.ledgers) {
      if (!is_within(skipped_cases_part(name), options.part)) continue;
      dropped += ledger.skipped.size();
      ledger.drop_skipped();
    }
    if (dropped == 0) {
      throw CannotRun(
          fmt::format("nights do not expect '{}'; `kvassay drop --state {}` lists what they expect",
                      options.part, shell_quoted(options.state)));
    }
    open_findings = std::ranges::count_if(history.records, [&](const Record& record) {
      return is_open(record) && record.muted.empty() &&
             is_within(op_part(record.backend, record.subject), options.part);
    });
  });
  print(fmt::format("Dropped {}. Nights will expect it again once it has run again.\n",
                    options.part));
  if (open_findings > 0) {
    print(fmt::format("It has {}. An open finding fails every night until it is muted.\n",
                      counted(open_findings, "open finding")));
  }
}

}  // namespace kvassay::cli
