// Fills an op's Args from a NamedCall, by the list of fields in its descriptor.
#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "bindings/named_call.h"
#include "harness/specs/schema.h"
#include "ops/all.h"

namespace kvassay::bindings {

inline const NamedArgument* find(const NamedCall& call, std::string_view name) {
  const auto found = std::ranges::find(call.arguments, name, &NamedArgument::name);
  return found != call.arguments.end() ? &*found : nullptr;
}

class NamedVisitor {
 public:
  // With `as_on_gpu`, tensors claim the device that the op wants them on, as the reference's do.
  NamedVisitor(const NamedCall& call, bool as_on_gpu) : call_(call), as_on_gpu_(as_on_gpu) {}

  template <class T>
  void operator()(std::string_view name, T& member, const harness::Traits& traits = {}) {
    prefix_.empty() ? bind(name, member, traits)
                    : bind(prefix_ + std::string(name), member, traits);
  }

  void require_all_used() const {
    for (size_t i = 0; i < call_.arguments.size(); ++i) {
      const std::string_view name = call_.arguments[i].name;
      if (used_[i] || name == harness::kWorkspace) continue;
      fail(find(call_, name) == &call_.arguments[i] ? "has no argument" : "got two values for",
           name);
    }
  }

 private:
  [[noreturn]] void fail(std::string_view complaint, std::string_view name) const {
    throw WrongCall(std::string(call_.op) + " " + std::string(complaint) + " " + std::string(name));
  }

  template <class T>
  const T& value_of(const NamedArgument& argument, std::string_view type) {
    used_[&argument - call_.arguments.data()] = true;
    if (const T* value = std::get_if<T>(&argument.value)) return *value;
    fail("needs " + std::string(type) + " for", argument.name);
  }

  template <class T>
  void read(const NamedArgument& argument, T& member, const harness::Traits& traits) {
    if constexpr (std::is_same_v<T, Tensor>) {
      member = value_of<Tensor>(argument, "a tensor");
      if (as_on_gpu_ && !traits.is_on_host) member.device = Device::cuda();
    } else if constexpr (std::is_same_v<T, std::vector<int64_t>>) {
      member = value_of<T>(argument, "a list of integers");
    } else if constexpr (std::is_same_v<T, double>) {
      member = std::holds_alternative<int64_t>(argument.value)
                   ? static_cast<double>(value_of<int64_t>(argument, ""))
                   : value_of<double>(argument, "a number");
    } else {
      const auto value = value_of<int64_t>(argument, "an integer");
      if (std::is_same_v<T, Limits> && value != 0 && value != 1) fail("needs 0 or 1 for", "limits");
      member = static_cast<T>(value);
    }
  }

  template <class T>
  void bind(std::string_view name, T& member, const harness::Traits& traits) {
    if (const NamedArgument* argument = find(call_, name)) return read(*argument, member, traits);
    if (!traits.has_default && !std::is_same_v<T, Limits>) fail("needs the argument", name);
  }

  template <class T>
  void bind(std::string_view name, std::optional<T>& member, const harness::Traits& traits) {
    if (const NamedArgument* argument = find(call_, name))
      read(*argument, member.emplace(), traits);
  }

  template <class Item>
  void bind(std::string_view name, std::vector<Item>& items, const harness::Traits& /*traits*/) {
    const auto is_of_item = [&](const NamedArgument& each) {
      return each.name.starts_with(prefix_);
    };
    while (true) {
      prefix_ = std::string(name) + "[" + std::to_string(items.size()) + "].";
      if (std::ranges::none_of(call_.arguments, is_of_item)) break;
      harness::fields(items.emplace_back(), *this);
    }
    prefix_.clear();
  }

  const NamedCall& call_;
  bool as_on_gpu_;
  std::string prefix_;
  std::vector<bool> used_ = std::vector<bool>(call_.arguments.size());
};

template <class Descriptor>
Descriptor::Args args_of(const NamedCall& call, bool as_on_gpu) {
  typename Descriptor::Args args;
  NamedVisitor visitor(call, as_on_gpu);
  Descriptor::fields(args, visitor);
  visitor.require_all_used();
  return args;
}

// Calls `use` with the op's descriptor as its template argument, and with its Args.
void with_args(const NamedCall& call, bool as_on_gpu, const auto& use) {
  bool is_known = false;
  harness::for_each_descriptor([&]<class Descriptor>() {
    if (call.op != Descriptor::kName) return;
    is_known = true;
    use.template operator()<Descriptor>(args_of<Descriptor>(call, as_on_gpu));
  });
  if (!is_known) throw WrongCall("there is no op called " + std::string(call.op));
}

// Across these interfaces the caller owns all memory.
class NoAllocator : public Allocator {
 public:
  std::shared_ptr<void> allocate(int64_t /*bytes*/) override {
    throw WrongCall("this op only allocates: make the plan's tensors yourself");
  }
  Device device() const override { return Device::cuda(); }
};

}  // namespace kvassay::bindings
