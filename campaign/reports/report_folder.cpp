#include "campaign/reports/report_folder.h"

#include <fmt/format.h>

#include <array>

#include "campaign/cases/case_storage.h"
#include "campaign/reports/reports.h"
#include "campaign/state/json_files.h"
#include "support/file_error.h"
#include "support/files.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSummaryFile = "summary.json";
constexpr std::array kReportFiles{kSummaryFile, "report.html", "junit.xml", "summary.md"};

fs::path set_aside(const fs::path& report) { return report.string() + ".old"; }

}  // namespace

ReportFolder::ReportFolder(const fs::path& path)
    : path_(path), lock_(path, support::Seconds(0.5)) {}

void ReportFolder::set_reports_aside() const {
  std::error_code left_to_the_write;
  for (const char* name : kReportFiles)
    fs::rename(path_ / name, set_aside(path_ / name), left_to_the_write);
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
    if (entry.path().filename().native().starts_with(".scratch-"))
      fs::remove_all(entry, left_to_the_write);
  }
}

void ReportFolder::save_reports(const NightSummary& night) const {
  support::save(path_ / "report.html", html_report(night));
  support::save(path_ / "junit.xml", junit_report(night));
  support::save(path_ / "summary.md", markdown_report(night));
}

void ReportFolder::publish(NightSummary& night) const {
  const auto file_of = [&](const NightFinding& finding) {
    return path_ / case_file_in_night(finding.record);
  };
  for (NightFinding& finding : night.findings)
    finding.replay = replay_command(finding.record, night.command, file_of(finding));
  for (const NightFinding& finding : night.findings) {
    const std::string& case_text = finding.record.case_text;
    case_text.empty() ? remove_case(file_of(finding)) : save_case_text(file_of(finding), case_text);
    for (const auto& [suffix, text] :
         {std::pair(".log", &finding.log), {".py", &finding.reproducer}}) {
      const fs::path file = file_of(finding).replace_extension(suffix);
      std::error_code absent;
      text->empty() ? void(fs::remove(file, absent)) : support::save(file, *text);
    }
  }
  support::save(path_ / kSummaryFile, write_night(night));
  save_reports(night);
  std::error_code absent;
  for (const char* name : kReportFiles) fs::remove(set_aside(path_ / name), absent);
}

bool ReportFolder::conclude(NightSummary& night, const StateFolder& state, Entry entry) const {
  night.state = state.path();
  bool is_judged = false;
  // The reports are written before the state is saved. If the run dies in between, the next run
  // still reports its findings as new.
  const auto judge_and_publish = [&](History& history) {
    judge(night, history);
    is_judged = true;
    publish(night);
  };
  bool is_saved = true;
  try {
    if (entry == Entry::kRecorded) {
      state.update(judge_and_publish);
    } else {
      History history = state.read();
      judge_and_publish(history);
    }
  } catch (const support::CannotRun& error) {
    is_saved = false;
    night.gaps.push_back({"Saving this night", error.what(), true});
    History none;
    if (!is_judged) judge(night, none);
    try {
      publish(night);
    } catch (const support::CannotRun&) {
      set_reports_aside();
    }
  }
  if (holds_night(path_))
    support::print(fmt::format("The report is in {}\n\n", (path_ / "report.html").string()));
  support::print(terminal_report(night));
  return is_saved;
}

bool holds_night(const fs::path& folder) {
  std::error_code ignored;
  return fs::is_regular_file(folder / kSummaryFile, ignored);
}

NightSummary load_night(const fs::path& folder) {
  const fs::path file = folder / kSummaryFile;
  if (!holds_night(folder)) {
    std::error_code absent;
    throw support::CannotRun(
        fmt::format("{} holds no {}{}", folder.string(), kSummaryFile,
                    fs::exists(set_aside(file), absent)
                        ? ": the last run there was refused, was killed, or has not ended"
                        : ""));
  }
  try {
    return read_night(support::load(file), [&](const std::string& name) {
      std::error_code ignored;
      if (!fs::is_regular_file(folder / name, ignored)) return std::string();
      return name.ends_with(".json") ? load_case_text(folder / name) : support::load(folder / name);
    });
  } catch (const support::FileError& error) {
    throw support::CannotRun(fmt::format("{} {}", file.string(), error.what()));
  }
}

void withdraw_reports(const fs::path& folder) {
  // A mistyped --out may hold another program's summary.json, so touch the folder only if it also
  // has our lock or our report.
  std::error_code absent;
  const bool is_ours = fs::exists(folder / ".lock", absent) ||
                       (holds_night(folder) && fs::exists(folder / "report.html", absent));
  if (is_ours) ReportFolder(folder).set_reports_aside();
}

}  // namespace kvassay::campaign
