// A descriptor names each member of its op's Args once, in `fields(args, field)`. These two
// visitors make that list the schema of its case files and the binding of a case to Args.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "core/ops/batch_limits.h"
#include "core/ops/canary.h"
#include "harness/memory/binding.h"
#include "harness/specs/parameter.h"

namespace kvassay::harness {

void fields(RealKvSource& source, auto& field) {
  field("tensor", source.tensor, {.is_read_as_bytes = true, .alignment = 16});
  field("page_size", source.page_size);
  field("num_bytes_per_token", source.num_bytes_per_token);
  field("read_bytes", source.read_bytes);
}

class SchemaVisitor {
 public:
  template <class T>
  void operator()(std::string_view name, T& /*member*/, Traits traits = {}) {
    Parameter parameter = describe(std::type_identity<T>());
    parameter.name = name;
    traits.has_default |= parameter.traits.has_default;
    parameter.traits = traits;
    parameters.push_back(std::move(parameter));
  }

  std::vector<Parameter> parameters;

 private:
  using Type = Parameter::Type;
  template <class T>
  using Tag = std::type_identity<T>;

  static Parameter describe(Tag<Tensor>) { return {.type = Type::kTensor}; }
  static Parameter describe(Tag<int64_t>) { return {.type = Type::kInteger}; }
  static Parameter describe(Tag<bool>) { return {.type = Type::kFlag}; }
  static Parameter describe(Tag<double>) { return {.type = Type::kReal}; }
  static Parameter describe(Tag<Integers>) { return {.type = Type::kIntegers}; }
  static Parameter describe(Tag<Limits>) {
    return {.type = Type::kChoice, .traits = kDefaulted, .choices = {"default", "sglang"}};
  }
  static Parameter describe(Tag<RealKvHashMode>) {
    return {.type = Type::kChoice, .choices = {"none", "partial", "all"}, .takes_any_index = true};
  }
  template <class T>
  static Parameter describe(Tag<std::optional<T>>) {
    Parameter parameter = describe(Tag<T>());
    parameter.traits.has_default = true;
    return parameter;
  }
  template <class Item>
  static Parameter describe(Tag<std::vector<Item>>) {
    SchemaVisitor members;
    Item item;
    fields(item, members);
    return {.type = Type::kList, .traits = kDefaulted, .members = members.parameters};
  }
};

class BindVisitor {
 public:
  explicit BindVisitor(const Binding& binding, std::string prefix = "")
      : binding_(binding), prefix_(std::move(prefix)) {}

  template <class T>
  void operator()(std::string_view name, T& member, const Traits& /*traits*/ = {}) {
    prefix_.empty() ? bind(name, member) : bind(prefix_ + std::string(name), member);
  }

 private:
  void bind(std::string_view key, Tensor& member) { member = binding_.tensor(key); }
  void bind(std::string_view key, std::optional<Tensor>& member) {
    if (binding_.has_tensor(key)) member = binding_.tensor(key);
  }

  template <class T>
  void bind(std::string_view key, std::optional<T>& member) {
    const auto found = binding_.call().args.find(key);
    if (found != binding_.call().args.end()) member = std::get<T>(found->second);
  }

  template <class T>
  void bind(std::string_view key, T& member) {
    const auto found = binding_.call().args.find(key);
    if (found == binding_.call().args.end()) return;
    member =
        static_cast<T>(std::get<std::conditional_t<std::is_enum_v<T>, int64_t, T>>(found->second));
  }

  template <class Item>
  void bind(std::string_view key, std::vector<Item>& items) {
    items.resize(binding_.call().item_count(key));
    for (int64_t i = 0; i < std::ssize(items); ++i) {
      BindVisitor visitor(binding_, item_key(key, i, ""));
      fields(items[i], visitor);
    }
  }

  const Binding& binding_;
  std::string prefix_;
};

template <class Descriptor>
typename Descriptor::Args bind_args(const Binding& binding) {
  typename Descriptor::Args args;
  BindVisitor visitor(binding);
  Descriptor::fields(args, visitor);
  return args;
}

}  // namespace kvassay::harness
