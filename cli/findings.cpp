#include "cli/findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "cli/exit_status.h"
#include "cli/text.h"
#include "harness/cases/case_file.h"
#include "harness/cases/file_error.h"
#include "harness/cases/text_file.h"

namespace kvassay::cli {
namespace {

std::string slug(std::string_view title) {
  constexpr size_t kMostLetters = 80;
  std::string text;
  for (const unsigned char letter : title.substr(0, kMostLetters)) {
    if (std::isalnum(letter) != 0 || letter == '_') {
      text += static_cast<char>(std::tolower(letter));
    } else if (!text.ends_with('-')) {
      text += '-';
    }
  }
  if (text.ends_with('-')) text.pop_back();
  return text;
}

std::string title_of(const Failure& failure) { return failure.call.op + ": " + failure.fault.what; }

}  // namespace

void save(const std::filesystem::path& path, std::string_view text) {
  try {
    harness::write_file(path, text);
  } catch (const harness::FileError& error) {
    throw CannotRun(fmt::format("{}: {}", path.string(), error.what()));
  }
}

std::filesystem::path Findings::unused_file(const std::string& title) const {
  std::filesystem::path file = folder_ / (slug(title) + ".json");
  for (int copy = 2; std::filesystem::exists(file); ++copy) {
    file = folder_ / fmt::format("{}-{}.json", slug(title), copy);
  }
  return file;
}

const Finding* Findings::add(Failure failure) {
  const auto known = std::ranges::find_if(findings_, [&](const Finding& finding) {
    return finding.op == failure.call.op && finding.fault.kind == failure.fault.kind;
  });
  const bool is_new = known == findings_.end();
  Finding& finding = is_new ? findings_.emplace_back(Finding{
                                  .op = failure.call.op, .file = unused_file(title_of(failure))})
                            : *known;
  ++finding.hits;
  finding.symptoms.insert(failure.fault.what);
  if (is_new || write_case(failure.call).size() < finding.case_bytes)
    keep(finding, std::move(failure));
  return is_new ? &finding : nullptr;
}

void Findings::keep(Finding& finding, Failure failure) const {
  const std::string path = finding.file.string();
  const bool is_hang = failure.fault.kind == harness::Fault::Kind::kHang;
  finding.fault = failure.fault;
  finding.case_bytes = write_case(failure.call).size();
  finding.replay_command = fmt::format("{}{} {}", replay_command_,
                                       is_hang ? fmt::format(" --timeout {:g}", timeout_) : "",
                                       shell_quoted(path.starts_with('-') ? "./" + path : path));
  failure.call.note = "Found by fuzzing: " + failure.fault.what + ".";
  save(finding.file, write_case(failure.call));
  save(std::filesystem::path(finding.file).replace_extension(".log"),
       fmt::format("{}\n{}\nReplay it with: {}\n\n{}", title_of(failure),
                   indented(finding.fault.details, 4), finding.replay_command,
                   failure.worker_output));
}

}  // namespace kvassay::cli
