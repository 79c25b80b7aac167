// Breakers for the checks that many ops make on a tensor. They learn the right dtype or shape from
// the valid call that they are given.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "harness/generation/breakers.h"

namespace kvassay::harness {

// A tensor argument, or the tensors of a list's items.
struct Target {
  std::string argument;
  std::string label = argument;  // Its name in messages.
  std::string needs = {};        // An argument without which the op ignores this one.
  bool is_list = false;
  bool is_scalar = false;            // The op checks this tensor's length only after its layout.
  bool any_strides = false;          // It need not be contiguous.
  bool has_contiguous_rows = false;  // An earlier rule demands that its last stride be 1.
};

// The tensor that a breaker is to make invalid.
struct Victim {
  Case& call;
  Draw& draw;
  TensorData& tensor;
  std::string name;  // In messages.
  int64_t item;      // The tensor's index, if it belongs to a list argument.
};

class TensorBreakers {
 public:
  using Targets = std::vector<Target>;

  // `prefix` starts each message. `prepare`, if given, is applied to the valid call before it is
  // broken.
  TensorBreakers(Breakers& breakers, std::string prefix, void (*prepare)(Case&) = nullptr)
      : breakers_(breakers), prefix_(std::move(prefix)), prepare_(prepare) {}

  void on(const Target& target, const std::string& check, std::function<Message(Victim&)> apply,
          ErrorKind kind = ErrorKind::kValueError);

  void contiguous(const Targets& targets);
  void dtype(const Targets& targets);
  void rank(const Targets& targets);
  void length(const Targets& targets);
  void shape(const Targets& targets);
  void on_host(const Targets& targets);
  void device(const Targets& targets, const Target& first);
  // With 0 bytes, the alignment is the element's size.
  void aligned(const Target& target, int64_t bytes = 0);
  void self_overlap(const Target& target);

  struct Operands {
    Target first;
    Targets inputs;
    Targets outputs;
    std::vector<std::string> aligned_already = {};
    bool has_status = true;
  };
  // Adds breakers for the rules that every op checks last, including the rules for `status`.
  void safe_to_launch(Operands operands);
  // Adds only those of the last rules that also apply to host tensors.
  void safe_views(const Operands& operands);

 private:
  void negative_layout(const Target& target);
  void overlap(const Target& output, const Targets& others);

  Breakers& breakers_;
  std::string prefix_;
  void (*prepare_)(Case&);
};

// A tensor that need not be contiguous.
inline Target strided(const std::string& argument) {
  return {.argument = argument, .any_strides = true};
}

// Gives the tensor a dtype that is neither its own nor one of `allowed`, and returns the one that
// it had.
DType change_dtype(Victim& victim, std::initializer_list<DType> allowed = {});
// Gives one dimension another extent, of at least `least`, and returns the one that it had.
int64_t change_extent(Victim& victim, int64_t dim = 0, int64_t least = 0);
// Sets the extent of dimension `dim` in each of the named tensors that the call has.
void set_extent(Case& call, std::initializer_list<const char*> tensors, int dim, int64_t extent);

}  // namespace kvassay::harness
