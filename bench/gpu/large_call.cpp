#include "bench/gpu/large_call.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <span>

#include "bench/gpu/probes.h"
#include "bench/gpu/resident.h"
#include "bench/run/sampling.h"
#include "bench/run/session.h"
#include "harness/judging/memory_comparison.h"
#include "harness/judging/run_case.h"
#include "harness/specs/parameter.h"
#include "harness/specs/work.h"
#include "optimized/runtime.h"

namespace kvassay::bench {
namespace {

using harness::Case;
using harness::Range;
using harness::TensorData;

// The tensors that the call's results go to, in the order of the op's arguments.
std::vector<std::string> results_of(const harness::Op& op, const harness::Layout& layout) {
  std::vector<std::string> names;
  for (const harness::Parameter& parameter : op.parameters()) {
    if (parameter.traits.is_result && layout.placements().contains(parameter.name))
      names.emplace_back(parameter.name);
  }
  return names;
}

double relative_error(const TensorData& got, std::span<const reference::Estimate> estimates) {
  double error_squares = 0;
  double squares = 0;
  for (int64_t at = 0; at < got.count(); ++at) {
    const double exact = estimates[at].exact;
    error_squares +=
        std::pow(static_cast<double>(harness::load_number(got.dtype, got.at(at))) - exact, 2);
    squares += exact * exact;
  }
  return std::sqrt(error_squares / squares);
}

// The kernel would not be given such an argument, and would compute something else.
void refuse_untaken_arguments(const harness::Support& support, const Case& call) {
  for (const std::string& name : support.without) {
    const Traits traits = support.op->traits_of(name);
    if (call.has(name) && !traits.is_hint && !traits.is_result)
      throw harness::Unsupported("it does not take " + name);
  }
}

// A backend that only plays back the outputs that a kernel has already computed, so that the
// harness can judge them as usual.
class Recording : public harness::Backend {
 public:
  explicit Recording(Case after) : after_(std::move(after)) {}

  std::string_view name() const override { return "cuda"; }
  std::string device() const override { return ""; }
  int64_t workspace_bytes(const harness::Op& /*op*/,
                          const harness::Layout& /*layout*/) const override {
    return 0;
  }
  harness::Result run(const harness::Op& /*op*/, const harness::Image& image) override {
    for (const auto& [name, value] : after_.args) {
      if (const auto* tensor = std::get_if<TensorData>(&value))
        image.binding().store(name, tensor->bytes);
    }
    return {};
  }

 private:
  Case after_;
};

class LargeCall {
 public:
  LargeCall(const Workload& workload, const harness::Layout& layout, const Stopwatch& stopwatch)
      : workload_(workload),
        op_(op_of(layout.call())),
        results_(results_of(op_, layout)),
        image_(layout),
        memory_(image_, stopwatch) {
    memory_.upload();
    fill_inputs(stopwatch.stream());
  }

  // Captures the call in a graph, checks its results, and returns its clock. Throws Unsupported or
  // BackendFault.
  Clock prepare(GpuSubject& subject, Timing& timing) {
    const Stopwatch& stopwatch = subject.stopwatch();
    const GpuSubject::Launch launch = subject.bind(op_, memory_.binding(), stopwatch.stream());
    stopwatch.gpu().wait_for_all_streams();
    timing.variant = launch(true);  // It may compile, or build a plan.
    const Graph checked = stopwatch.capture([&] { launch(true); });
    if (checked == nullptr) throw harness::Unsupported("it cannot be captured in a graph");
    if (workload_.sample) fill_inputs(stopwatch.stream());
    fill_outputs_with_nan(stopwatch.stream());
    stopwatch.gpu().wait_for_all_streams();
    const Case before = take_sample();
    stopwatch.replay(checked);
    stopwatch.gpu().wait_for_all_streams();
    if (workload_.sample) {
      check_sample(before);
    } else {
      timing.error = check(subject.name() == kOurs ? 0 : workload_.peer_error);
    }
    const auto bare = [&] { launch(false); };
    const Clock clock = stopwatch.warm_clock(bare, stopwatch.capture_again(bare));
    return {clock.name, [launch, clock] { return clock.microseconds(); }};  // Keeps its plan alive.
  }

 private:
  static bool is_only_written(const Traits& traits) {
    return traits.is_result || (traits.is_output && traits.is_pool);
  }

  void fill_inputs(cudaStream_t stream) const {
    uint64_t seed = 0;
    for (const auto& [name, place] : image_.layout().placements()) {
      if (place.tensor->rows && is_float(place.tensor->dtype) && !is_only_written(place.traits))
        launch_normal(memory_.binding().tensor(name), ++seed, stream);
    }
  }

  void fill_outputs_with_nan(cudaStream_t stream) const {
    constexpr int kNanByte = 0xFF;
    for (const auto& [name, place] : image_.layout().placements()) {
      if (!is_only_written(place.traits)) continue;
      const Tensor output = memory_.binding().tensor(name);
      check_cuda(cudaMemsetAsync(output.data, kNanByte,
                                 output.element_count() * element_bytes(output.dtype), stream),
                 "cudaMemsetAsync");
    }
  }

  TensorData gather(std::string_view name, int dim, const harness::Integers& places) const {
    const Tensor whole = memory_.binding().tensor(name);
    harness::Integers shape(whole.extents().begin(), whole.extents().end());
    shape[dim] = std::ssize(places);
    TensorData part = TensorData::filled(whole.dtype, shape);
    const int64_t slice = whole.strides[dim] * element_bytes(whole.dtype);
    const int64_t outer = whole.element_count() / whole.shape[dim] / whole.strides[dim];
    for (int64_t i = 0; i < outer * shape[dim]; ++i) {
      const int64_t from = i / shape[dim] * whole.shape[dim] + places[i % shape[dim]];
      check_cuda(cudaMemcpy(&part.bytes[i * slice], whole.as<std::byte>() + from * slice, slice,
                            cudaMemcpyDeviceToHost),
                 "cudaMemcpy");
    }
    return part;
  }

  Case take_sample() const {
    return workload_.sample
               ? workload_.sample(image_.layout().call(), std::bind_front(&LargeCall::gather, this))
               : Case();
  }

  void check_sample(const Case& before) const {
    Recording recording(take_sample());
    const harness::Verdict verdict = run_case(before, recording);
    if (verdict.status != harness::Verdict::Status::kPassed)
      throw harness::BackendFault(describe(verdict.fault));
    if (verdict.kind != harness::CallKind::kValid)
      throw std::logic_error(workload_.name + " is not a valid call");
  }

  TensorData cut(std::string_view name, Range rows, Range columns) const {
    const Tensor whole = memory_.binding().tensor(name);
    const bool has_heads = whole.rank > 2;
    const int64_t all_columns = whole.shape[whole.rank - (has_heads ? 2 : 1)];
    const int64_t cell = has_heads ? whole.shape[whole.rank - 1] : 1;
    harness::Integers shape{rows.size(), columns.size()};
    if (has_heads) shape.push_back(cell);
    TensorData part = TensorData::filled(whole.dtype, shape);
    const int64_t cell_bytes = cell * element_bytes(whole.dtype);
    const int64_t width = columns.size() * cell_bytes;
    check_cuda(cudaMemcpy2D(
                   part.bytes.data(), width,
                   whole.as<std::byte>() + (rows.begin * all_columns + columns.begin) * cell_bytes,
                   all_columns * cell_bytes, width, rows.size(), cudaMemcpyDeviceToHost),
               "cudaMemcpy2D");
    return part;
  }

  // Returns the mean of the excerpts' relative errors in the first result, so that long rows, whose
  // values are small, count as much as short ones. A positive `allowed_error` limits each excerpt's
  // relative error, instead of the op's bounds.
  double check(double allowed_error) {
    const std::vector<Case> excerpts =
        workload_.excerpts(image_.layout().call(), std::bind_front(&LargeCall::cut, this));
    double errors = 0;
    for (size_t i = 0; i < excerpts.size(); ++i) {
      if (i == outcomes_.size()) {
        const harness::Layout layout(op_, excerpts[i], harness::Packing::kGuarded);
        outcomes_.push_back(
            harness::make_reference_backend()->run(op_, harness::Image(layout)).outcome);
      }
      const double error = relative_error(excerpts[i].tensor(results_.front()),
                                          outcomes_[i].estimates.at(results_.front()));
      if (allowed_error == 0) {
        hold_to_bounds(excerpts[i], outcomes_[i]);
      } else if (!(error <= allowed_error)) {
        throw harness::BackendFault(fmt::format("the relative error of {} is {:.2g}, over {}",
                                                results_.front(), error, allowed_error));
      }
      errors += error;
    }
    return errors / static_cast<double>(excerpts.size());
  }

  void hold_to_bounds(const Case& excerpt, const reference::Outcome& outcome) const {
    for (const std::string& name : results_) {
      if (const auto fault = compare_floats(name, op_.traits_of(name), outcome.estimates.at(name),
                                            excerpt.tensor(name)))
        throw harness::BackendFault(describe(*fault));
    }
  }

  const Workload& workload_;
  const harness::Op& op_;
  std::vector<std::string> results_;
  harness::Image image_;
  Resident memory_;

  std::vector<reference::Outcome> outcomes_;  // By excerpt. Every subject has the same inputs.
};

}  // namespace

Row measure_large(const Workload& workload, const std::vector<GpuSubject*>& subjects) {
  const Case call = workload.build();
  const harness::Op& op = op_of(call);
  Row row{.workload = workload.name,
          .target = workload.target,
          .work = op.work(call),
          .peer = workload.peer};
  harness::Layout layout(op, call, harness::Packing::kGuarded);
  layout.add_workspace(subjects.front()->workspace_bytes(op, layout));
  std::optional<LargeCall> large;
  std::vector<Clock> clocks;
  for (GpuSubject* subject : subjects) {
    const auto support = subject->supports().find(call.op);
    const bool has_support = support != subject->supports().end();
    if (!subject->supports().empty() && !has_support) continue;
    Timing timing{std::string(subject->name()), std::string(kWarm), {}};
    try {
      if (has_support) refuse_untaken_arguments(support->second, call);
      if (!large) large.emplace(workload, layout, subject->stopwatch());
      clocks.push_back(large->prepare(*subject, timing));
      row.timings.push_back(timing);
    } catch (const harness::Unsupported& reason) {
      row.omissions.push_back({timing.subject, reason.what(), false});
    } catch (const std::runtime_error& fault) {
      row.omissions.push_back({timing.subject, fault.what(), true});
    }
  }
  const bool names_a_peer = row.peer != harness::kFloor && row.peer != harness::kFastest;
  if (names_a_peer && std::ranges::count(subjects, row.peer, &GpuSubject::name) == 0)
    row.omissions.push_back({row.peer, "it was not loaded", false});
  // These calls run at the card's power limit, so the first subject would profit from a cool card.
  // So the card is warmed up, and the subjects are timed in one order and then in reverse.
  if (!clocks.empty()) sample("", clocks.front());
  for (size_t turn = 0; turn < 2 * clocks.size(); ++turn) {
    const size_t index = std::min(turn, 2 * clocks.size() - 1 - turn);
    Timing& timing = row.timings[index];
    std::ranges::copy(sample(timing.subject, clocks[index]).samples,
                      std::back_inserter(timing.samples));
  }
  return row;
}

}  // namespace kvassay::bench
