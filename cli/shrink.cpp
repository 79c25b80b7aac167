#include "cli/shrink.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/listings.h"
#include "cli/text.h"
#include "harness/judging/run_case.h"
#include "harness/judging/sequence.h"
#include "harness/shrinking/shrinker.h"

namespace kvassay::cli {
namespace {

using harness::Case;

using Test = std::function<bool(const Case&)>;

std::optional<Failure> run_once(const Case& call, CaseRunner& runner, Seconds timeout) {
  const harness::Verdict verdict = runner.run({write_case(call)}, timeout).verdict;
  if (verdict.status != harness::Verdict::Status::kFailed) return std::nullopt;
  return Failure{call.op, verdict.kind, verdict.fault, call};
}

// One of its calls, if that fails alone; or else the sequence without the calls that it does not
// need.
Case shrink_sequence(Case sequence, const Test& still_fails, Clock::time_point deadline) {
  for (const Case& call : standalone_calls(sequence)) {
    if (Clock::now() < deadline && still_fails(call)) return call;
  }
  for (size_t i = sequence.calls.size();
       i-- > 0 && sequence.calls.size() > 1 && Clock::now() < deadline;) {
    Case shorter = sequence;
    shorter.calls.erase(shorter.calls.begin() + static_cast<ptrdiff_t>(i));
    if (still_fails(shorter)) sequence = shorter;
  }
  return sequence;
}

}  // namespace

std::optional<Failure> shrink_failure(const Case& call, CaseRunner& runner, ShrinkLimits limits) {
  const Backend& backend = runner.backend();
  const Seconds timeout(limits.timeout);
  const auto run_with_report = [&](const Case& candidate) {
    runner.wait_for_compilers(true);
    std::optional<Failure> failure = run_once(candidate, runner, timeout);
    if (failure) {
      failure->worker_output = runner.last_words();
      failure->input = kind_of(candidate);  // A worker that has died has not said.
    }
    return failure;
  };
  const std::optional<Failure> first = run_with_report(call);
  if (!first) return std::nullopt;

  // Naming source lines is most of what a crash costs, and waiting most of what a hang does.
  std::optional<CaseRunner> without_symbols;
  if (backend.runs_on == "emulator") {
    Backend quick = backend;
    for (const char* variable : {"ASAN_OPTIONS", "UBSAN_OPTIONS"})
      quick.launcher.environment[variable] = "symbolize=0";
    without_symbols.emplace(quick, runner.job(), runner.deadline());
  }
  CaseRunner& quick = without_symbols ? *without_symbols : runner;
  const bool is_hang = first->fault.kind == harness::Fault::Kind::kHang;
  const Seconds patience =
      is_hang ? std::min(timeout, Seconds(backend.is_plugin() ? 2 : 0.5)) : timeout;
  quick.wait_for_compilers(!is_hang);
  // Each new value would cost seconds.
  const auto is_compiled = [&](const Case& candidate) {
    const auto support = backend.supports.find(candidate.op);
    return support == backend.supports.end() || support->second.keeps_to_compiled_values(candidate);
  };
  const Test still_fails = [&](const Case& candidate) {
    if (is_compiled(call) && !is_compiled(candidate)) return false;
    const std::optional<Failure> failure = run_once(candidate, quick, patience);
    return failure && failure->fault.what == first->fault.what;
  };

  const auto deadline =
      Clock::now() + std::chrono::duration_cast<Clock::duration>(Seconds(limits.time));
  Case smaller = call.calls.empty() ? call : shrink_sequence(call, still_fails, deadline);
  if (smaller.calls.empty()) {
    // What a case expects would not hold for a smaller one.
    Case bare = smaller;
    bare.expect.reset();
    if (!smaller.expect || still_fails(bare)) smaller = shrink(bare, still_fails, deadline);
  }
  const std::optional<Failure> last = run_with_report(smaller);
  return last && last->fault.what == first->fault.what ? last : first;
}

ExitStatus run_shrink(const ShrinkOptions& options) {
  const Case call = load_case(options.path, options.max_memory);
  const Backend backend = open_backend(options.backend);
  print(fmt::format("Shrinking on {} for up to {:g} s\n", backend.name, options.limits.time),
        stderr);
  CaseRunner runner(backend, {.max_memory = options.max_memory});
  const std::optional<Failure> failure = shrink_failure(call, runner, options.limits);
  if (!failure) {
    throw CannotRun(fmt::format("{} does not fail on {}, so there is nothing to shrink",
                                options.path, backend.name));
  }

  const std::string text = write_case(*failure->call);
  options.out.empty() ? print(text) : save(options.out, text);
  print(fmt::format("From {} to {} bytes{}. It fails with: {}\n{}",
                    with_commas(std::ssize(write_case(call))), with_commas(std::ssize(text)),
                    failure->call->expect ? ", since the failure is in what the case expects" : "",
                    failure->fault.what, indented(failure->fault.details, 4)),
        stderr);
  return ExitStatus::kAllWell;
}

}  // namespace kvassay::cli
