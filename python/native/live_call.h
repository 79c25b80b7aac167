// A call's arguments from Python, as views of the caller's own memory.
#pragma once

#include <nanobind/ndarray.h>

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "core/named_call.h"
#include "harness/specs/parameter.h"
#include "python/native/values.h"

namespace kvassay::python {

int64_t to_integer(std::string_view name, nb::handle value);  // Raises TypeError, with the name.

// Takes any object with __dlpack__, and keeps what it exports alive.
class TensorImporter {
 public:
  explicit TensorImporter(bool only_reads) : only_reads_(only_reads) {}

  // Raises TypeError, with the name.
  Tensor import(std::string_view name, nb::handle object, const Traits& traits);

  // That of the first tensor on a GPU. Nothing if there was none.
  std::optional<void*> current_stream() const;

 private:
  bool only_reads_;
  std::vector<nb::ndarray<nb::ro>> exported_;
  nb::object first_on_gpu_;
  int gpu_index_ = 0;
};

class LiveCall {
 public:
  // A value of None counts as absent. Raises TypeError for a wrong name or type.
  LiveCall(const harness::Op& op, const nb::dict& arguments, bool only_reads = false);

  NamedCall named() const { return {op_.name(), arguments_}; }
  const TensorImporter& tensors() const { return tensors_; }

 private:
  void add(std::string_view name, nb::handle value, const harness::Parameter& parameter);
  void add_items(const harness::Parameter& list, nb::handle items);

  const harness::Op& op_;
  TensorImporter tensors_;
  std::deque<std::string> keys_;
  std::vector<NamedArgument> arguments_;
};

}  // namespace kvassay::python
