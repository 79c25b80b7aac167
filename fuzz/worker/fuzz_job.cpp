// The libFuzzer target. Its input is the string of choices from which a case is generated.
#include <fmt/format.h>

#include <algorithm>

#include <chrono>
#include <cstdlib>

#include "fuzz/features.h"
#include "fuzz/fuzz_state.h"
#include "fuzz/shared_memory.h"
#include "fuzz/worker/jobs.h"
#include "harness/judging/run_case.h"
#include "harness/judging/unchecked.h"

// libFuzzer's interface, whose header is not installed with it.
extern "C" int LLVMFuzzerRunDriver(int* argc, char*** argv, int (*test)(const uint8_t*, size_t));
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

// There only in the worker that scripts/coverage builds.
extern "C" __attribute__((weak)) int __llvm_profile_write_file();

namespace kvassay::fuzz {
namespace {

using harness::CaseGenerator;
using harness::Verdict;
using Clock = std::chrono::steady_clock;

std::vector<const harness::Op*> ops_of(const Job& job) {
  std::vector<const harness::Op*> ops(job.ops.size());
  std::ranges::transform(job.ops, ops.begin(), harness::find_op);
  return ops;
}

class Target {
 public:
  Target(const Job& job, harness::Backend& backend, const Channel& channel)
      : backend_(backend),
        channel_(channel),
        state_(map_shared<FuzzState>(kStateFile)),
        generator_(ops_of(job), harness::FuzzProfile::of(backend.runs_on(), backend.supports())),
        reports_features_(job.reports_features),
        makes_large_calls_(job.makes_large_calls),
        best_classes_(job.best_classes) {}

  // libFuzzer takes any exit() for a crash, and never returns, so the way out is _Exit().
  void run(std::span<const uint8_t> input) {
    if (state_->should_stop) {
      if (&__llvm_profile_write_file != nullptr) __llvm_profile_write_file();
      std::_Exit(0);
    }
    Recipe recipe;
    std::ranges::copy(input.first(std::min(input.size(), recipe.input.size())),
                      recipe.input.begin());
    if (reports_features_) clear_features();
    note_any_feature();  // libFuzzer gives up if its first inputs cover nothing at all.
    harness::KeptMemory memory;
    const Outcome outcome = attempt(recipe, memory);
    if (!outcome.is_valid) return;
    last_valid_ = {outcome.op, recipe};
    // A server gives a kernel the same shapes at the same addresses again and again.
    if (outcome.has_passed && !backend_.supports().empty() && ++passes_ % kPassesToARepeat == 0)
      attempt({.input = recipe.input, .is_repeat = true}, memory);
  }

  // libFuzzer would credit an input with all that these calls reach, so they are made between runs.
  void make_large_calls() {
    if (!last_valid_ || !makes_large_calls_) return;
    const harness::Op& op = *last_valid_->first;
    Recipe recipe = last_valid_->second;
    last_valid_.reset();
    const auto may_go_on = [&] {
      return !state_->should_stop &&
             !is_resting(op, family_index(op, harness::Intent::kLarge, false));
    };
    for (int left = kMostLargeCallsInARow; left > 0 && may_go_on(); --left) {
      const TimeShares& shares = state_->shares.at(op_index(op.name()));
      recipe.large = shares.due(op, generator_);
      if (!recipe.large) break;
      state_->seconds_below_large_call = shares.seconds_below(*recipe.large);
      ++recipe.input[0];
      harness::KeptMemory own_memory;
      attempt(recipe, own_memory, &op);
    }
  }

 private:
  static constexpr int64_t kPassesToARepeat = 6;
  static constexpr int kMostLargeCallsInARow = 16;

  struct Outcome {
    const harness::Op* op = nullptr;
    bool is_valid = false;
    bool has_passed = false;
  };

  // Makes and runs the call, and charges its time to its op, or to `op` if there is no such call.
  Outcome attempt(const Recipe& recipe, harness::KeptMemory& memory,
                  const harness::Op* op = nullptr) {
    const Clock::time_point start = Clock::now();
    state_->attempt.call = recipe;
    ++state_->cases_begun;
    const std::optional<harness::Case> call = generator_.make(recipe);
    Outcome outcome{.op = call ? harness::find_op(call->op) : op};
    const auto seconds = [&] {
      return std::chrono::duration<double>(Clock::now() - start).count();
    };
    if (outcome.op == nullptr) return outcome;
    TimeShares& shares = state_->shares.at(op_index(outcome.op->name()));
    if (!call && recipe.large) shares.charge_miss(*recipe.large, seconds());
    if (!call || is_resting(*outcome.op, family_index(*call, intent()))) return outcome;
    const Verdict verdict = run_call(*call, memory);
    count(*call, verdict);
    shares.charge(recipe.large, seconds());
    outcome.is_valid =
        intent() != harness::Intent::kRefused && verdict.kind == harness::CallKind::kValid;
    outcome.has_passed = verdict.status == Verdict::Status::kPassed;
    return outcome;
  }

  Verdict run_call(const harness::Case& call, harness::KeptMemory& memory) {
    if (would_compile(call))
      return {Verdict::Status::kSkipped, {"it has a value that is not in `recompiles`", ""}};
    Attempt& past = past_[call.op];
    state_->attempt.previous = past.previous;
    state_->attempt.first = past.first;
    state_->is_in_case = true;
    Verdict verdict = run_case(call, backend_, memory);
    // A user's reference may give nothing but NaN, and then no kernel could fail.
    if (call.declared_op != nullptr && verdict.kind == harness::CallKind::kValid)
      verdict = count_unchecked_as_skipped(std::move(verdict));
    if (Reply{verdict}.ends_worker() || verdict.has_reference_failed) {
      channel_.send(encode(Reply{verdict}));
      std::_Exit(1);
    }
    state_->is_in_case = false;
    if (verdict.status != Verdict::Status::kSkipped && verdict.kind == harness::CallKind::kValid) {
      past.previous = state_->attempt.call;
      if (!past.first) past.first = past.previous;
    }
    return verdict;
  }

  harness::Intent intent() const { return generator_.intent_of(state_->attempt.call); }

  void count(const harness::Case& call, const Verdict& verdict) {
    state_->ops.at(op_index(call.op))
        .add(verdict, is_plain_call(call, intent(), backend_.supports()));
    for (const auto& [line, has_run] : backend_.take_news_of_lines())
      state_->lines.add(line, has_run);
    // Every failure is sent, since two that look alike may have different causes.
    if (verdict.status == Verdict::Status::kFailed) {
      const std::string_view bytes(reinterpret_cast<const char*>(&state_->attempt),
                                   sizeof(Attempt));
      channel_.send(encode(Reply{.verdict = verdict, .text = std::string(bytes)}));
    }
    if (verdict.status != Verdict::Status::kPassed) return;
    if (!verdict.variant.empty()) ++state_->launches.at(variant_index(call.op, verdict.variant));
    if (!verdict.rule.empty()) return void(++state_->refusals.at(rule_index(verdict.rule)));
    if (const std::optional<harness::LargeCallPlan>& plan = state_->attempt.call.large)
      state_->ops.at(op_index(call.op)).add_large_pass(call, plan->kind);
    if (intent() >= harness::Intent::kRepeated) return;  // The input alone does not make it.
    note_shapes(call, verdict);
    if (reports_features_) offer_input(call);
  }

  // If it reaches a feature first, or is of a smaller class than any that has.
  void offer_input(const harness::Case& call) {
    Reply reply{.features = reached_features(), .size_class = size_class_of(call)};
    bool is_best = false;
    for (const uint32_t feature : reply.features) {
      if (feature >= best_classes_.size()) best_classes_.resize(feature + 1);
      if (best_classes_[feature] != 0 && best_classes_[feature] <= reply.size_class) continue;
      best_classes_[feature] = reply.size_class;
      is_best = true;
    }
    if (!is_best) return;
    reply.text.assign(state_->attempt.call.input.begin(), state_->attempt.call.input.end());
    channel_.send(encode(reply));
  }

  bool would_compile(const harness::Case& call) const {
    const auto support = backend_.supports().find(call.op);
    return support != backend_.supports().end() &&
           !support->second.keeps_to_compiled_values(call) &&
           kind_of(call) != harness::CallKind::kRefused;
  }

  bool is_resting(const harness::Op& op, size_t family) const {
    return state_->is_waiting.at(op_index(op.name())) ||
           Clock::now().time_since_epoch().count() < state_->resting_until.at(family);
  }

  harness::Backend& backend_;
  const Channel& channel_;
  std::shared_ptr<FuzzState> state_;
  CaseGenerator generator_;
  bool reports_features_;
  bool makes_large_calls_;
  std::vector<uint8_t> best_classes_;
  harness::ByName<Attempt> past_;  // By op.
  int64_t passes_ = 0;
  std::optional<std::pair<const harness::Op*, Recipe>> last_valid_;
};

Target* target = nullptr;  // libFuzzer's callbacks take no context.

size_t mutate(std::span<uint8_t> input, size_t used, unsigned seed) {
  target->make_large_calls();
  harness::Draw draw(seed, harness::Scale::kTiny);
  const auto redraw = [&](std::span<uint8_t> bytes) {
    for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(draw.bits());
  };
  // Fresh inputs keep the search wide where coverage has little to say.
  if (used < input.size() || draw.one_in(2)) {
    redraw(input);
    return input.size();
  }
  redraw(input.first(CaseGenerator::kMixBytes));
  const std::span<uint8_t> choices = input.subspan(CaseGenerator::kMixBytes);
  if (draw.one_in(2)) {
    LLVMFuzzerMutate(choices.data(), choices.size(), choices.size());
  } else {
    for (int64_t left = draw.between(1, 6); left > 0; --left) {
      redraw(choices.subspan(2 * draw.below(std::ssize(choices) / 2), 2));
    }
  }
  return input.size();
}

}  // namespace

void fuzz_until_stopped(const Job& job, harness::Backend& backend, const Channel& channel) {
  static Target only_target(job, backend, channel);
  target = &only_target;
  // `kvassay` watches for hangs and reads the crashes, so libFuzzer does neither.
  std::vector<std::string> arguments{"kvassay-worker",
                                     fmt::format("-seed={}", job.seed),
                                     fmt::format("-max_len={}", CaseGenerator::kInputBytes),
                                     fmt::format("-artifact_prefix={}/", job.scratch),
                                     "-use_value_profile=1",
                                     "-len_control=0",
                                     "-reduce_inputs=0",
                                     "-entropic_scale_per_exec_time=1",
                                     "-entropic_feature_frequency_threshold=7",
                                     "-verbosity=0",
                                     "-print_funcs=0",
                                     "-timeout=0",
                                     "-rss_limit_mb=0",
                                     "-detect_leaks=0",
                                     "-handle_abrt=0",
                                     "-handle_bus=0",
                                     "-handle_fpe=0",
                                     "-handle_ill=0",
                                     "-handle_int=0",
                                     "-handle_segv=0",
                                     "-handle_term=0"};
  if (job.pools_inputs) arguments.push_back(job.scratch + "/corpus");
  std::vector<char*> pointers(arguments.size() + 1);
  std::ranges::transform(arguments, pointers.begin(),
                         [](std::string& text) { return text.data(); });
  int argc = static_cast<int>(arguments.size());
  char** argv = pointers.data();
  LLVMFuzzerRunDriver(&argc, &argv, [](const uint8_t* data, size_t size) {
    target->run({data, size});
    return 0;
  });
}

}  // namespace kvassay::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  constexpr size_t kBytes = kvassay::harness::CaseGenerator::kInputBytes;
  return max_size < kBytes ? size : kvassay::fuzz::mutate({data, kBytes}, size, seed);
}
