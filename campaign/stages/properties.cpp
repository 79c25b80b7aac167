// Runs each of RapidCheck's properties in a process of its own, with tonight's seeds.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <exception>
#include <mutex>

#include "campaign/installation.h"
#include "campaign/stages/stage_context.h"
#include "campaign/stages/stages.h"
#include "campaign/workers/case_runner.h"
#include "harness/files/case_file.h"
#include "support/files.h"
#include "support/scratch_folder.h"
#include "support/text.h"
#include "support/threads.h"

namespace kvassay::campaign {
namespace {

namespace fs = std::filesystem;

constexpr int kMostRounds = 20;  // Each with a seed of its own.

std::vector<std::string> list_properties(const fs::path& program, support::Deadline deadline) {
  support::ChildProcess lister({program, "--gtest_list_tests"});
  const std::optional<int> status = lister.wait_until(deadline);
  if (!status) throw support::OutOfTime();
  const std::string output = lister.output();
  std::vector<std::string> names;
  std::string suite;
  for (std::string_view line : support::split(output, '\n')) {
    line = line.substr(0, line.find("  #"));
    if (line.ends_with('.')) suite = line;
    if (line.starts_with("  ")) names.push_back(suite + std::string(line.substr(2)));
  }
  if (status != 0 || names.empty())
    throw support::CannotRun(fmt::format("{} lists no properties:\n{}", program.string(), output));
  return names;
}

// The smallest case that has failed, or else the one that was running.
std::string saved_case(const fs::path& folder, bool has_ended) {
  std::string text;
  for (const fs::path& file : cases_in(folder / "kvassay-out/properties")) {
    if (!file.native().ends_with("-running.json")) return support::load(file);
    if (has_ended) text = support::load(file);
  }
  return text;
}

std::string last_lines(std::string_view output) {
  constexpr ptrdiff_t kLines = 30;
  const std::vector<std::string_view> lines = support::split(output, '\n');
  std::string text;
  for (const std::string_view line : std::span(lines).last(std::min(std::ssize(lines), kLines)))
    text += fmt::format("{:.200}\n", line);
  return text;
}

// If the property's case also fails by itself, it is recorded as an ordinary failure, as if the
// fuzzer had found it.
void note_failure(StageContext& context, BackendUnderTest& tested, NightFinding finding) {
  if (!finding.record.case_text.empty() && !context.end.has_passed()) {
    CaseRunner runner(tested.backend(), context.run_plan({}).job, context.end);
    try {
      const fuzz::Reply reply =
          runner.run({finding.record.case_text}, support::Seconds(context.options.timeout));
      if (reply.verdict.status == harness::Verdict::Status::kFailed) {
        return context.add_failure(
            tested, failure_of(harness::read_case(finding.record.case_text), {reply, finding.log}));
      }
    } catch (const support::OutOfTime&) {
      finding.record.details += "There was no time to replay its case.\n";
    }
  }
  context.night.findings.push_back(std::move(finding));
}

}  // namespace

std::optional<NightFinding> check_property(const StageContext& context,
                                           const BackendUnderTest& tested, const std::string& name,
                                           const std::string& params, support::Deadline deadline) {
  if (deadline.has_passed()) return std::nullopt;
  const support::ScratchFolder folder(context.scratch);
  support::ChildProcess process(
      {fs::absolute(properties_program(tested.name)), "--gtest_filter=" + name},
      {.environment = {{"RC_PARAMS", params}}, .folder = folder.path()});
  const std::optional<int> status = process.wait_until(deadline);
  process.signal(SIGKILL);
  process.finish();
  NightFinding finding{.record = {.source = std::string(Record::kProperty),
                                  .backend = tested.name,
                                  .subject = name,
                                  .kind = "property",
                                  .what = "it does not hold",
                                  .symptoms = {"it does not hold"},
                                  .arguments = params},
                       .tonight = {.runs = 1},
                       .log = process.output()};
  finding.record.id = id_for(finding.record);
  if (status == 0) {
    if (finding.log.find("[  PASSED  ] 1 test") != std::string::npos) return finding;
    throw support::CannotRun(fmt::format("{} did not run:\n{}", name, last_lines(finding.log)));
  }
  if (finding.log.find(": cannot write") != std::string::npos ||
      finding.log.find("No space left") != std::string::npos)
    throw support::CannotRun(
        fmt::format("{} cannot save its cases:\n{}", name, last_lines(finding.log)));
  finding.record.case_text = saved_case(folder.path(), status.has_value());
  if (!status && finding.record.case_text.empty()) return std::nullopt;
  finding.record.details = last_lines(finding.log);
  finding.tonight.failures = 1;
  return finding;
}

void run_properties(StageContext& context, BackendUnderTest& tested, support::Deadline deadline) {
  const fs::path program = properties_program(tested.name);
  const bool is_there = access(program.c_str(), X_OK) == 0;
  context.scope().note_search(tested.name + "/properties", is_there);
  if (!is_there) {
    const bool has_properties = harness::abilities_of(tested.name).has_test_programs;
    return context.add_gap(
        {"properties on " + tested.name, has_properties ? "this build has no " + program.string()
                                                        : "they test kvassay's own kernels"});
  }
  context.run_stage("properties", tested.name, [&](Stage& stage) {
    const support::Deadline first_result = context.for_first_result(deadline);
    std::vector<std::string> names;
    size_t place = 0;
    for (const std::string& name : list_properties(program, first_result)) {
      const auto is_its_own = [&](const std::string& op) { return name.ends_with("/" + op); };
      const std::vector<std::string>& ops = context.options.ops;
      if ((ops.empty() || std::ranges::any_of(ops, is_its_own)) && context.is_in_shard(place++))
        names.push_back(name);
    }
    if (names.empty()) return;

    std::atomic<size_t> next = 0;
    std::mutex mutex;
    ByName<NightFinding> results;
    const auto work = [&](size_t /*worker*/) {
      for (size_t turn = next++; turn < kMostRounds * names.size(); turn = next++) {
        const std::string& name = names[(turn + context.seed % names.size()) % names.size()];
        if (const std::scoped_lock lock(mutex);
            results.contains(name) && results.at(name).tonight.failures > 0)
          continue;
        const std::string params = fmt::format("seed={} max_success=100", context.seed + turn);
        const auto result =
            check_property(context, tested, name, params, turn == 0 ? first_result : deadline);
        if (!result) return;
        const std::scoped_lock lock(mutex);
        if (results[name].tonight.failures == 0) results[name] = *result;
      }
    };
    // What has failed is noted even if another property breaks down.
    std::exception_ptr breakdown;
    try {
      support::on_threads(tested.workers.size(), work);
    } catch (...) {
      breakdown = std::current_exception();
    }
    for (auto& [name, result] : results) {
      ++(result.tonight.failures > 0 ? stage.failed : stage.passed);
      if (result.tonight.failures > 0) note_failure(context, tested, std::move(result));
    }
    if (breakdown) std::rethrow_exception(breakdown);
    context.note_shortfall(stage, std::ssize(names), "property test");
  });
}

}  // namespace kvassay::campaign
