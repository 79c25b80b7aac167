#include "campaign/findings/finding_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "campaign/cases/case_storage.h"
#include "campaign/findings/replay_command.h"
#include "harness/files/case_file.h"
#include "support/files.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

namespace fs = std::filesystem;

constexpr std::array kSuffixes{".json", ".log", ".py"};

fs::path with_suffix(fs::path file, const char* suffix) { return file.replace_extension(suffix); }

bool is_taken(const fs::path& file) {
  return std::ranges::any_of(
      kSuffixes, [&](const char* suffix) { return fs::exists(with_suffix(file, suffix)); });
}

}  // namespace

fs::path FindingFiles::save_for_now(const Failure& failure) {
  Finding finding = Finding::of(failure, {});
  finding.caveats.emplace_back(kReplayNotRun);
  std::set<fs::path> none;
  save_case(finding, none);
  return finding.file;
}

void FindingFiles::save_all(std::vector<Finding>& findings) {
  std::set<fs::path> outdated = saved_;
  for (Finding& finding : findings) save_case(finding, outdated);
  for (const fs::path& file : outdated) {
    remove_case(file);
    for (const char* suffix : kSuffixes) fs::remove(with_suffix(file, suffix));
    saved_.erase(file);
  }
}

void FindingFiles::save_case(Finding& finding, std::set<fs::path>& reusable) {
  const std::string stem = support::slug(fmt::format("{}: {}", finding.op, finding.fault.what));
  finding.file = folder_ / (stem + ".json");
  for (int copy = 2; reusable.erase(finding.file) == 0 && is_taken(finding.file); ++copy)
    finding.file = folder_ / fmt::format("{}-{}.json", stem, copy);
  saved_.insert(finding.file);

  const std::string path = finding.file.string();
  finding.replay_command =
      fmt::format("{}{} {}", replay_command_, replay_flags(finding.cause, finding.fault, timeout_),
                  support::shell_quoted(path.starts_with('-') ? "./" + path : path));
  save_case_text(finding.file, write_case(*finding.call));
  save_log(finding);
}

void FindingFiles::save_log(const Finding& finding) {
  std::string caveats;
  for (const std::string& caveat : finding.caveats) caveats += caveat + "\n";
  support::save(with_suffix(finding.file, ".log"),
                fmt::format("{}\n{}\n{}{}Replay it with: {}\n\n{}", finding.title(),
                            support::indented(finding.fault.details, 4), finding.calls_text(),
                            caveats, finding.replay_command, finding.worker_output));
}

void FindingFiles::save_script(Finding& finding, std::string_view script) {
  finding.reproducer = with_suffix(finding.file, ".py");
  support::save(finding.reproducer, script);
}

}  // namespace kvassay::campaign
