#include "harness/plugins/plugin.h"

#include <fmt/format.h>

#include <exception>

#include "harness/backends/kernel_call.h"
#include "harness/declared/declared_op.h"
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

Result Plugin::run(const Op& op, const Image& image) {
  const Support& support = supports_.find(op.name())->second;
  const std::string specialisation = support.specialisation(image.layout().call());

  const Binding binding = memory_->upload(image, nullptr);
  std::optional<KernelCall> running(std::in_place, image.layout(),
                                    compiled_.contains(specialisation) ? 0 : support.compile_time);
  Result result;
  std::exception_ptr failure;
  try {
    memory_->wait_for_all_streams();
    result = call(op, binding);
    if (!result.raised) compiled_.insert(specialisation);
  } catch (...) {
    failure = std::current_exception();
  }
  memory_->wait_for_all_streams();
  running.reset();
  memory_->download(image, nullptr);
  if (failure) std::rethrow_exception(failure);
  result.races = memory_->take_races();
  return result;
}

}  // namespace kvassay::harness
