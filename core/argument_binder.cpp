#include "core/argument_binder.h"

#include <algorithm>

namespace kvassay {
namespace {

[[noreturn]] void fail(const NamedCall& call, std::string_view complaint, std::string_view name) {
  throw WrongCall(std::string(call.op) + " " + std::string(complaint) + " " + std::string(name));
}

template <class T>
const T& value_of(const NamedCall& call, const NamedArgument& argument, std::string_view type) {
  if (const T* value = std::get_if<T>(&argument.value)) return *value;
  fail(call, "needs " + std::string(type) + " for", argument.name);
}

bool has_name_with_prefix(const NamedCall& call, std::string_view prefix) {
  const auto has_prefix = [&](const NamedArgument& each) { return each.name.starts_with(prefix); };
  if (!call.is_from_case) return std::ranges::any_of(call.arguments, has_prefix);
  const auto first = std::ranges::lower_bound(call.arguments, prefix, {}, &NamedArgument::name);
  return first != call.arguments.end() && has_prefix(*first);
}

}  // namespace

const NamedArgument* NamedCall::find(std::string_view name) const {
  const auto found = is_from_case
                         ? std::ranges::lower_bound(arguments, name, {}, &NamedArgument::name)
                         : std::ranges::find(arguments, name, &NamedArgument::name);
  return found != arguments.end() && found->name == name ? &*found : nullptr;
}

void ArgumentBinder::require_all_used() const {
  for (size_t i = 0; i < call_.arguments.size(); ++i) {
    const std::string_view name = call_.arguments[i].name;
    if (used_[i] || name == kWorkspace) continue;
    const bool is_repeated = std::ranges::count(call_.arguments, name, &NamedArgument::name) > 1;
    fail(call_, is_repeated ? "got two values for" : "has no argument", name);
  }
}

const NamedArgument* ArgumentBinder::take(std::string_view name, bool is_required) {
  if (prefix_length_ > 0) {
    key_.resize(prefix_length_);
    name = key_.append(name);
  }
  const NamedArgument* argument = next_name() == name ? &call_.arguments[next_] : call_.find(name);
  if (argument != nullptr) {
    next_ = argument - call_.arguments.data();
    used_[next_++] = true;
  }
  if (argument == nullptr && is_required) fail(call_, "needs the argument", name);
  return argument;
}

bool ArgumentBinder::enter_item(std::string_view list, size_t index) {
  key_.assign(list).append("[").append(std::to_string(index)).append("].");
  const bool has_item = next_name().starts_with(key_) || has_name_with_prefix(call_, key_);
  prefix_length_ = has_item ? key_.size() : 0;
  return prefix_length_ > 0;
}

void ArgumentBinder::read(const NamedArgument& argument, Tensor& member,
                          const Traits& traits) const {
  member = value_of<Tensor>(call_, argument, "a tensor");
  if (call_.claims_gpu && !traits.is_on_host) member.device = Device::cuda();
}

void ArgumentBinder::read(const NamedArgument& argument, std::vector<int64_t>& member,
                          const Traits& /*traits*/) const {
  member = value_of<std::vector<int64_t>>(call_, argument, "a list of integers");
}

void ArgumentBinder::read(const NamedArgument& argument, double& member,
                          const Traits& /*traits*/) const {
  const auto* whole = std::get_if<int64_t>(&argument.value);
  member = whole != nullptr ? static_cast<double>(*whole)
                            : value_of<double>(call_, argument, "a number");
}

int64_t ArgumentBinder::integer(const NamedArgument& argument) const {
  return value_of<int64_t>(call_, argument, "an integer");
}

int64_t ArgumentBinder::choice(const NamedArgument& argument, const Choices& choices) const {
  const int64_t index = integer(argument);
  const int64_t count = std::ssize(choices.names);
  if (choices.takes_any_index || (index >= 0 && index < count)) return index;
  fail(call_, (count == 2 ? "needs 0 or " : "needs 0 to ") + std::to_string(count - 1) + " for",
       argument.name);
}

}  // namespace kvassay
