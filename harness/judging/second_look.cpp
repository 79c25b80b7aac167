#include "harness/judging/second_look.h"

#include <fmt/format.h>

#include <algorithm>

namespace kvassay::harness {
namespace {

Verdict skipped_because(std::string reason, const Verdict& failure) {
  return {Verdict::Status::kSkipped, {std::move(reason), failure.fault.details}};
}

// Frameworks and C kernels pass these errors on only as text.
bool mentions(const Raised& raised, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases, [&](std::string_view phrase) {
    return raised.message.find(phrase) != std::string::npos;
  });
}

bool is_cuda_error(const Raised& raised) {
  if (raised.capture != Raised::Capture::kNone) return raised.capture == Raised::Capture::kBroken;
  return raised.message == "invalid argument" ||
         mentions(raised, {"CUDA error", "CUDA_ERROR_", "cudaError", "Triton Error [CUDA]",
                           "invalid configuration argument"});
}

bool is_lack_of_memory(const Raised& raised) {
  return raised.type == "MemoryError" ||
         mentions(raised, {"out of memory", "Out of memory", "can't allocate memory",
                           "Unable to allocate"});
}

// Running out of memory is excused only in a large call. In a small one, it means that the kernel
// has computed a wrong size.
bool is_large(const Layout& layout) {
  constexpr int64_t kLeastBytes = 1 << 16;
  return std::ranges::any_of(layout.blocks(),
                             [](const Layout::Block& block) { return block.bytes >= kLeastBytes; });
}

Case plain_twin(Case call) {
  call.expect.reset();
  call.conditions.graph = false;
  call.conditions.stream = call.conditions.far_lead = 0;
  call.conditions.far_axis.clear();
  for (auto& [name, value] : call.args) {
    if (auto* tensor = std::get_if<TensorData>(&value)) tensor->straighten();
  }
  return call;
}

// A plug-in may refuse a call that it has not promised to support. That counts as a skip if it has
// written nothing, and if it passes the plain form of the same call.
std::optional<Verdict> as_refusal(const Verdict& failure, const Trial& trial,
                                  const std::function<Verdict(const Case&)>& rerun) {
  const Support& support = *trial.support;
  const std::vector<Support::Liberty> liberties = support.liberties_of(trial.layout.call());
  const Raised& raised = *trial.result.raised;
  if (liberties.empty() || is_cuda_error(raised)) return std::nullopt;
  const bool is_of_capture = raised.capture == Raised::Capture::kRefused;
  if (is_of_capture && support.graphs == Support::Promise::kYes) return std::nullopt;
  if (!support.refusal_may_write && trial.before.first_difference(trial.actual)) {
    Verdict unclean = failure;
    unclean.fault.details +=
        "\nThe kernel may refuse this call, but it had already written to a tensor when it raised "
        "the error.";
    return unclean;
  }
  // A pool that was saved at far offsets cannot be made plain, so such a call is not rerun.
  const Case twin = plain_twin(trial.layout.call());
  if (support.liberties_of(twin).empty()) {
    if (Verdict plain = rerun(twin); plain.status != Verdict::Status::kPassed) return plain;
  }
  const std::string_view refused =
      is_of_capture ? "capture in a CUDA graph" : liberties.front().what;
  return skipped_because(
      fmt::format("the kernel refused {}, which it has not promised to support", refused), failure);
}

// A call with a far lead can fail without any 32-bit overflow: the op's results may depend on where
// its slices lie, or the sampled blocks may need others that did not run. Both would also show with
// a lead that is too short to overflow.
bool fails_with_a_short_lead(const Trial& trial, const std::function<Verdict(const Case&)>& rerun) {
  constexpr int64_t kShortening = 64;
  Case near = trial.layout.call();
  near.conditions.far_lead = near.conditions.far_lead / kShortening + 1;
  return rerun(near).status != Verdict::Status::kPassed;
}

}  // namespace

Verdict after_second_look(Verdict failure, const Trial& trial,
                          const std::function<Verdict(const Case&)>& rerun) {
  if (trial.oracle.refusal) return failure;
  const Case& call = trial.layout.call();
  if (trial.support != nullptr && trial.result.raised) {
    if (is_lack_of_memory(*trial.result.raised) && is_large(trial.layout))
      return skipped_because("the kernel ran out of memory in a large call", failure);
    if (std::optional<Verdict> refusal = as_refusal(failure, trial, rerun)) failure = *refusal;
    if (failure.status != Verdict::Status::kFailed) return failure;
  }
  const bool is_about_values =
      failure.fault.kind == Fault::Kind::kResult || failure.fault.kind == Fault::Kind::kRefusal;
  if (trial.support != nullptr && !trial.support->extremes && is_about_values &&
      !trial.result.malformed && has_extreme_input(call)) {
    return skipped_because(
        "the kernel failed on extreme input, with a float beyond 2^16, which counts only if it "
        "promises `extremes`",
        failure);
  }
  if (call.conditions.far_lead > 0 && fails_with_a_short_lead(trial, rerun))
    return skipped_because(
        "a call that tests offsets past 2^31 also failed at small offsets, so it says nothing "
        "about 32-bit overflow",
        failure);
  return failure;
}

}  // namespace kvassay::harness
