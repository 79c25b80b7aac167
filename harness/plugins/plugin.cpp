#include "harness/plugins/plugin.h"

#include <fmt/format.h>

#include <exception>

#include "harness/backends/kernel_call.h"
#include "harness/declared/declared_op.h"
#include "harness/specs/backend_abilities.h"
#include "support/file_error.h"

namespace kvassay::harness {

void Plugin::add_op(const std::string& spec, std::unique_ptr<const UserReference> reference) {
  try {
    register_declared_op(spec, std::move(reference));
  } catch (const support::FileError& error) {
    throw Unsupported(fmt::format("in the declaration of an op: {}", error.what()));
  }
}

void Plugin::add_kernel(const std::string& op, const std::string& declaration) {
  if (supports_.contains(op)) throw Unsupported("it has two kernels for " + op);
  try {
    supports_[op] = Support::parse(require_op(op), declaration, runs_on());
  } catch (const std::invalid_argument& error) {
    throw Unsupported(error.what());
  } catch (const support::FileError& error) {
    throw Unsupported(fmt::format("in what its {} supports: {}", op, error.what()));
  }
  declarations_[op] = declaration;
}

Result Plugin::call_as_asked(const Op& op, const Binding& binding) {
  const Conditions& conditions = binding.call().conditions;
  if (conditions.stream == 0 && !conditions.graph) return call(op, binding, nullptr);
  Result result = call(op, binding, memory_->side_stream());
  if (!result.raised && !result.malformed && memory_->has_work_outside(memory_->side_stream())) {
    result.malformed = {"work was left on another stream",
                        "The call's own stream had finished, and other work had not.",
                        Fault::Kind::kOrdering};
  }
  return result;
}

// The tensors are restored after the capture, so that work which ran outside the graph leaves no
// result.
Result Plugin::call_from_graph(const Op& op, const Binding& binding,
                               const std::function<void()>& restore) {
  Result result;
  std::exception_ptr failure;
  restore();
  const std::function<void()> launch = memory_->capture([&] {
    try {
      result = call(op, binding, memory_->side_stream());
    } catch (...) {
      failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
  restore();
  if (launch && !result.raised) {
    launch();
    memory_->wait_for_all_streams();
    return result;
  }
  // Call the kernel once more to clear the failed capture's error, which it would otherwise report
  // in its next case.
  call(op, binding, memory_->side_stream());
  restore();
  const bool is_refusal = result.raised && (launch || may_break_captures());
  Raised raised = result.raised.value_or(Raised{"", "the kernel waited or allocated"});
  if (!is_refusal) raised.type = "a broken capture";
  raised.capture = is_refusal ? Raised::Capture::kRefused : Raised::Capture::kBroken;
  return {.raised = raised};
}

Result Plugin::run(const Op& op, const Image& image) {
  const Support& support = supports_.find(op.name())->second;
  const std::string specialisation = support.specialisation(image.layout().call());

  std::optional<Image> original;
  if (image.layout().call().conditions.graph) original.emplace(image);
  const auto restore = [&] {
    memory_->wait_for_all_streams();
    memory_->restore(image, *original);
    memory_->wait_for_all_streams();
  };
  const Binding binding = memory_->upload(image, nullptr);
  std::optional<KernelCall> running(std::in_place, image.layout(),
                                    compiled_.contains(specialisation) ? 0 : support.compile_time,
                                    abilities_of(runs_on()).is_gpu);
  Result result;
  std::exception_ptr failure;
  try {
    memory_->wait_for_all_streams();
    // As in a server, a kernel runs once before it is captured, so that it can compile and load.
    result = call_as_asked(op, binding);
    if (!result.raised) compiled_.insert(specialisation);
    if (original && !result.raised && !result.malformed)
      result = call_from_graph(op, binding, restore);
  } catch (...) {
    failure = std::current_exception();
  }
  memory_->wait_for_all_streams();
  running.reset();
  result.remark = memory_->take_remark();
  memory_->download(image, nullptr);
  if (const std::string obstacle = memory_->take_obstacle(); !obstacle.empty())
    throw Unsupported(obstacle);
  if (failure) std::rethrow_exception(failure);
  result.races = memory_->take_races();
  return result;
}

}  // namespace kvassay::harness
