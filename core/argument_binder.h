// Fills an op's Args from a NamedCall.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "core/fields.h"
#include "core/named_call.h"

namespace kvassay {

// The visitor that bind_arguments() hands to an op's `fields`.
class ArgumentBinder {
 public:
  explicit ArgumentBinder(const NamedCall& call) : call_(call), used_(call.arguments.size()) {}

  template <class T>
  void operator()(std::string_view name, T& member, const Traits& traits = {}) {
    if (const NamedArgument* argument = take(name, /*is_required=*/!traits.has_default))
      read(*argument, member, traits);
  }

  template <class T>
  void operator()(std::string_view name, std::optional<T>& member, const Traits& traits = {}) {
    if (const NamedArgument* argument = take(name, /*is_required=*/false))
      read(*argument, member.emplace(), traits);
  }

  // The members of a list's items have names such as "sources[0].tensor".
  template <class Item>
  void operator()(std::string_view name, std::vector<Item>& items, const Traits& /*traits*/ = {}) {
    while (enter_item(name, items.size())) fields(items.emplace_back(), *this);
  }

  void require_all_used() const;

 private:
  // A list's items come in order, so looking at the next argument first spares a search for each.
  std::string_view next_name() const {
    return next_ < call_.arguments.size() ? call_.arguments[next_].name : std::string_view();
  }
  const NamedArgument* take(std::string_view name, bool is_required);
  // Returns whether the call has this item of the list. If so, the names that follow refer to the
  // item's members.
  bool enter_item(std::string_view list, size_t index);

  void read(const NamedArgument& argument, Tensor& member, const Traits& traits) const;
  void read(const NamedArgument& argument, std::vector<int64_t>& member,
            const Traits& traits) const;
  void read(const NamedArgument& argument, double& member, const Traits& traits) const;
  template <class T>
  void read(const NamedArgument& argument, T& member, const Traits& /*traits*/) const {
    if constexpr (std::is_enum_v<T>) {
      member = static_cast<T>(choice(argument, choices_of(member)));
    } else {
      member = static_cast<T>(integer(argument));
    }
  }
  int64_t integer(const NamedArgument& argument) const;
  int64_t choice(const NamedArgument& argument, const Choices& choices) const;

  const NamedCall& call_;
  // Inside a list's item: the item's prefix, followed by the latest member's name.
  std::string key_;
  size_t prefix_length_ = 0;
  std::vector<bool> used_;
  size_t next_ = 0;  // The place after that of the argument that was taken last.
};

// Throws WrongCall.
template <class Args>
Args bind_arguments(const NamedCall& call) {
  Args args;
  ArgumentBinder binder(call);
  fields(args, binder);
  if (!call.is_from_case) binder.require_all_used();
  return args;
}

}  // namespace kvassay
