// Builds the KvassayCall for a user's C function, and owns everything that it points to.
#pragma once

#include <kvassay/c_api.h>

#include <cstring>
#include <deque>
#include <string>
#include <variant>
#include <vector>

#include "core/dlpack.h"
#include "core/named_call.h"

namespace kvassay::bindings {

class CCall {
 public:
  // If `is_on_host` is set, all tensors are marked as lying on the host.
  CCall(std::span<const NamedArgument> arguments, bool is_on_host)
      : arguments_(arguments.begin(), arguments.end()) {
    for (NamedArgument& argument : arguments_) {
      const char* name = names_.emplace_back(argument.name).c_str();
      if (auto* tensor = std::get_if<Tensor>(&argument.value)) {
        if (is_on_host) tensor->device = Device::host();
        list_.push_back(kvassay_tensor_argument(name, &views_.emplace_back(to_dlpack(*tensor))));
      } else if (const auto* number = std::get_if<int64_t>(&argument.value)) {
        list_.push_back(kvassay_integer_argument(name, *number));
      } else if (const auto* real = std::get_if<double>(&argument.value)) {
        list_.push_back(kvassay_real_argument(name, *real));
      } else {
        const auto& values = std::get<std::vector<int64_t>>(argument.value);
        list_.push_back(kvassay_integers_argument(name, values.data(), std::ssize(values)));
      }
    }
    call_ = {.arguments = list_.data(), .argument_count = std::ssize(list_)};
  }
  CCall(const CCall&) = delete;
  CCall& operator=(const CCall&) = delete;

  KvassayCall* get() { return &call_; }
  std::string message() const {
    return {call_.message, strnlen(call_.message, sizeof(call_.message))};
  }

 private:
  std::vector<NamedArgument> arguments_;
  std::deque<std::string> names_;
  std::deque<DLTensor> views_;
  std::vector<KvassayArgument> list_;
  KvassayCall call_{};
};

}  // namespace kvassay::bindings
