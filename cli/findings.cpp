#include "cli/findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "cli/text.h"
#include "harness/cases/case_file.h"

#include "harness/plugins/layout_cause.h"

namespace kvassay::cli {
namespace {

bool shares_storage(const harness::Case& call) {
  return std::ranges::any_of(call.args, [](const auto& entry) {
    const auto* tensor = std::get_if<harness::TensorData>(&entry.second);
    return tensor != nullptr && !tensor->storage.empty();
  });
}

// A valid call is the better witness, whatever its size.
auto rank(harness::CallKind input, int64_t bytes) {
  return std::pair(input != harness::CallKind::kValid, bytes);
}

}  // namespace

Finding Finding::of(const Failure& failure, Cause cause) {
  harness::Case call = *failure.call;
  call.note = "Found by fuzzing: " + failure.fault.what + ".";
  return {.op = failure.op,
          .input = failure.input,
          .fault = failure.fault,
          .symptoms = {failure.fault.what},
          .call = std::make_shared<harness::Case>(std::move(call)),
          .worker_output = failure.worker_output,
          .cause = std::move(cause)};
}

std::string Finding::title() const {
  return fmt::format("{}: {}{}{}{}", op, fault.what, cause.is_intermittent ? " in some runs" : "",
                     fault.cause.empty() ? "" : ", given ", fault.cause);
}

std::filesystem::path Findings::unused_file(const std::string& title) const {
  std::filesystem::path file = options_.folder / (slug(title) + ".json");
  for (int copy = 2; std::filesystem::exists(file); ++copy) {
    file = options_.folder / fmt::format("{}-{}.json", slug(title), copy);
  }
  return file;
}

// One bug fails in many ways, but nearly always in ways of one kind.
bool Findings::is_same_fault(const Finding& finding, const Failure& failure) const {
  const harness::Fault& fault = failure.fault;
  if (finding.op != failure.op || finding.fault.cause != fault.cause) return false;
  if (!fault.cause.empty()) return true;
  // Between tensors that lie end to end, a stray access shows as a race or a wrong value.
  if (finding.fault.kind == harness::Fault::Kind::kStrayAccess && failure.call &&
      shares_storage(*failure.call))
    return true;
  if (finding.fault.kind != fault.kind) return false;
  if (!options_.keeps_faults_apart || finding.symptoms.contains(fault.what)) return true;
  // On bad data, each place that is reached stands for a check of its own.
  return finding.input == failure.input && failure.input != harness::CallKind::kBadData;
}

const Finding* Findings::add(Failure failure) {
  const auto known = std::ranges::find_if(
      findings_, [&](const Finding& finding) { return is_same_fault(finding, failure); });
  const bool is_new = known == findings_.end();
  if (is_new && !failure.call) return nullptr;
  Finding& finding =
      is_new ? findings_.emplace_back(failure.op, failure.input, failure.fault) : *known;
  if (is_new && !options_.folder.empty()) finding.file = unused_file(finding.title());
  ++finding.hits;
  finding.symptoms.insert(failure.fault.what);
  if (is_new ||
      (failure.call && (failure.fault.kind == finding.fault.kind || !failure.fault.cause.empty()) &&
       rank(failure.input, failure.call->bytes()) < rank(finding.input, finding.call->bytes()))) {
    keep(finding, std::move(failure));
  }
  return is_new ? &finding : nullptr;
}

void Findings::replace(size_t index, Failure failure) {
  if (options_.keeps_faults_apart && failure.input != harness::CallKind::kRefused)
    failure.fault.cause = layout_cause(*failure.call);
  keep(findings_.at(index), std::move(failure));
}

void Findings::merge_equal_causes() {
  std::vector<Finding> merged;
  for (Finding& finding : findings_) {
    const auto twin = std::ranges::find_if(merged, [&](const Finding& other) {
      return !other.fault.cause.empty() && other.fault.cause == finding.fault.cause &&
             other.op == finding.op;
    });
    if (twin == merged.end()) {
      merged.push_back(std::move(finding));
      continue;
    }
    if (rank(finding.input, finding.call->bytes()) < rank(twin->input, twin->call->bytes()))
      std::swap(*twin, finding);
    twin->hits += finding.hits;
    twin->symptoms.merge(finding.symptoms);
    if (options_.folder.empty()) continue;
    for (const char* suffix : {".json", ".log", ".py"})
      std::filesystem::remove(std::filesystem::path(finding.file).replace_extension(suffix));
  }
  findings_ = std::move(merged);
}

void Findings::attach_reproducer(size_t index, std::string_view script) {
  Finding& finding = findings_.at(index);
  finding.reproducer = std::filesystem::path(finding.file).replace_extension(".py");
  save(finding.reproducer, script);
}

void Findings::keep(Finding& finding, Failure failure) const {
  const std::string path = finding.file.string();
  const bool is_hang = failure.fault.kind == harness::Fault::Kind::kHang;
  finding.input = failure.input;
  finding.fault = failure.fault;
  failure.call->note = "Found by fuzzing: " + failure.fault.what + ".";
  finding.call = std::make_shared<harness::Case>(*std::move(failure.call));
  finding.worker_output = std::move(failure.worker_output);
  if (options_.folder.empty()) return;
  finding.replay_command =
      fmt::format("{}{} {}", options_.replay_command,
                  is_hang ? fmt::format(" --timeout {:g}", options_.timeout) : "",
                  shell_quoted(path.starts_with('-') ? "./" + path : path));
  save(finding.file, write_case(*finding.call));
  save(std::filesystem::path(finding.file).replace_extension(".log"),
       fmt::format("{}\n{}\nReplay it with: {}\n\n{}", finding.title(),
                   indented(finding.fault.details, 4), finding.replay_command,
                   finding.worker_output));
}

}  // namespace kvassay::cli
