// Writes an op's rules in terms of its own arguments.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/operand_rules.h"
#include "core/tensor.h"

namespace kvassay {

inline const Tensor* pointer_to(const Tensor& tensor) { return &tensor; }
inline const Tensor* pointer_to(const Tensor* tensor) { return tensor; }
inline const Tensor* pointer_to(const std::optional<Tensor>& tensor) {
  return tensor ? &*tensor : nullptr;
}

// The float dtypes in which a model computes.
inline bool is_model_dtype(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBfloat16 || dtype == DType::kFloat32;
}

// A tensor among `Args`, or a list of them.
template <class Args>
struct Operand : AnyOperand {
  // `get` is a member pointer or a function, giving a Tensor that may be optional.
  template <class Get>
  static Operand of(const std::string& argument, Get get, const std::string& label = "") {
    return {{argument, label.empty() ? argument : label,
             [get](AnyArgs args, size_t) { return pointer_to(std::invoke(get, args.as<Args>())); },
             nullptr}};
  }

  // `items` gives a vector, each of whose items has a `tensor`.
  template <class Items>
  static Operand of_list(const std::string& argument, Items items) {
    return {{argument, argument + "[{i}].tensor",
             [items](AnyArgs args, size_t item) {
               return &std::invoke(items, args.as<Args>())[item].tensor;
             },
             [items](AnyArgs args) { return std::invoke(items, args.as<Args>()).size(); }}};
  }
};

template <class Args>
class TensorRules : public OperandRules {
 public:
  using Arg = Operand<Args>;
  using OperandRules::OperandRules;

  void check(const Args& args) const { check_any(args); }

  // Appends a rule, whose name is "{argument}.{check}". `test` takes the arguments and, if it
  // wants, the index of the item under for_each_item().
  template <class TypedTest>
  void add(std::string_view name, std::string message, const TypedTest& test,
           ErrorKind kind = ErrorKind::kValueError) {
    const auto untyped = [test](AnyArgs args, [[maybe_unused]] size_t item) -> Breach {
      if constexpr (std::is_invocable_v<TypedTest, const Args&, size_t>) {
        return test(args.as<Args>(), item);
      } else {
        return test(args.as<Args>());
      }
    };
    append(name, std::move(message), untyped, kind);
  }

  // A rule on `arg`, skipped if it is absent. `test` takes the tensor and the arguments.
  template <class TypedTest>
  void on(const Arg& arg, const std::string& check, const std::string& message,
          const TypedTest& test, ErrorKind kind = ErrorKind::kValueError) {
    append_on(
        arg, check, message,
        [test](const Tensor& tensor, AnyArgs args) -> Breach {
          return test(tensor, args.as<Args>());
        },
        kind);
  }

  // Adds a rule on the range of an integer argument, which may be optional.
  template <class Member>
  void in_range(const std::string& name, Member member, int64_t least, int64_t most) {
    add(name + ".range",
        prefix() + name + " must be from " + to_text(least) + " to " + to_text(most) + ", got {n}",
        [=](const Args& args) {
          const int64_t value = std::optional<int64_t>(args.*member).value_or(least);
          return broken_if(value < least || value > most, value);
        });
  }

  // Adds a rule that a real argument, which may be optional, is finite and passes `test`. `test` is
  // given only finite values.
  template <class Member, class IsAllowed>
  void finite(const std::string& name, Member member, const std::string& demand, IsAllowed test) {
    add(name + ".finite", prefix() + name + " must be finite and " + demand, [=](const Args& args) {
      const std::optional<double> value = args.*member;
      return broken_if(value && !(std::isfinite(static_cast<float>(*value)) &&
                                  test(static_cast<float>(*value))));
    });
  }

  // `wanted` is a member pointer or a function, giving the length.
  template <class Wanted>
  void length(const Arg& arg, const Wanted& wanted) {
    rank(arg, 1);
    on(arg, "length", "{name} length must be {n}, got {actual}",
       [wanted](const Tensor& tensor, const Args& args) {
         const int64_t length = std::invoke(wanted, args);
         return broken_if(tensor.shape[0] != length, length, tensor.shape[0]);
       });
  }

  // `wanted` gives the extents, as an array or a span.
  template <class Wanted>
  void shape(const Arg& arg, const Wanted& wanted) {
    on(arg, "shape", "{name} must have shape {shape}, got {actual}",
       [wanted](const Tensor& tensor, const Args& args) {
         const auto extents = wanted(args);
         return broken_if(!std::ranges::equal(tensor.extents(), extents),
                          std::span<const int64_t>(extents), tensor.extents());
       });
  }

  struct Operands {
    Arg first;  // The tensor whose device the others are already known to share.
    std::vector<Arg> inputs;
    std::vector<Arg> outputs;
    std::vector<std::string> aligned_already = {};  // Arguments with a stricter rule of their own.
  };

  // Adds the rules that every op checks last, so that no tensor view can make a kernel access
  // memory out of bounds.
  void safe_to_launch(const Operands& operands) {
    std::vector<Arg> outputs = operands.outputs;
    if constexpr (requires { &Args::status; }) {
      const Arg status = Arg::of("status", &Args::status);
      dtype(status, DType::kInt32);
      single_element(status);
      same_device(status, operands.first);
      outputs.push_back(status);
    }
    on_gpu(operands.first);
    safe_views(operands.inputs, outputs, operands.aligned_already);
  }

  // Like safe_to_launch(), but first requires all tensors to be on one device, and afterwards that
  // no output overlaps itself.
  void safe_on_one_gpu(const Operands& operands) {
    for (const std::vector<Arg>* list : {&operands.inputs, &operands.outputs}) {
      for (const Arg& arg : *list) {
        if (arg.argument != operands.first.argument || arg.count) same_device(arg, operands.first);
      }
    }
    safe_to_launch(operands);
    for (const Arg& output : operands.outputs) no_self_overlap(output);
  }

  // The part of safe_to_launch() that also applies to an op's host tensors.
  void safe_views(const std::vector<Arg>& inputs, const std::vector<Arg>& outputs,
                  const std::vector<std::string>& aligned_already = {}) {
    std::vector<const AnyOperand*> all;
    all.reserve(inputs.size() + outputs.size());
    for (const Arg& arg : inputs) all.push_back(&arg);
    for (const Arg& arg : outputs) all.push_back(&arg);
    views_are_safe(all, inputs.size(), aligned_already);
  }
};

}  // namespace kvassay
