// The checks of a tensor argument that need not know which op it belongs to.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/rule_set.h"
#include "core/tensor.h"

namespace kvassay {

// Whether the tensor's address is a multiple of `bytes`. A null address passes only if the tensor
// is empty.
bool is_aligned(const Tensor& tensor, int64_t bytes);
bool has_negative_extent_or_stride(const Tensor& tensor);
bool plainly_overlaps_itself(const Tensor& tensor);
bool plainly_overlap(const Tensor& a, const Tensor& b);

// A tensor argument, or a list of them.
struct AnyOperand {
  AnyOperand(std::string argument, std::string label,
             std::function<const Tensor*(AnyArgs, size_t)> get, RuleSet::Count count);

  std::string argument;                               // Its name in rule ids and case files.
  std::string label;                                  // Its name in messages.
  std::function<const Tensor*(AnyArgs, size_t)> get;  // Gives null if it is absent.
  RuleSet::Count count;                               // Set only for a list.
};

class OperandRules : public RuleSet {
 public:
  // `prefix` starts each message that this class generates.
  OperandRules(std::string op, std::string prefix);

  // Changes the prefix for the rules that follow, for example where SGLang's rules end and ours
  // begin.
  void worded_with(std::string prefix);

  void contiguous(const AnyOperand& arg);
  void dtype(const AnyOperand& arg, DType dtype);
  void dtype_among(const AnyOperand& arg, const std::vector<DType>& dtypes);
  void integers(const AnyOperand& arg);
  void rank(const AnyOperand& arg, int rank);
  // Like rank() above, but with the caller's message, which must have no placeholder.
  void rank(const AnyOperand& arg, int rank, const std::string& message,
            ErrorKind kind = ErrorKind::kValueError);
  // Add this before a rule that reads an extent. A 0-D tensor has none, and so gets its rank error
  // here.
  void has_extent(const AnyOperand& arg, int rank);
  void single_element(const AnyOperand& arg);
  void same_dtype(const AnyOperand& arg, const AnyOperand& first);
  void on_host(const AnyOperand& arg);
  void same_device(const AnyOperand& arg, const AnyOperand& first);
  void no_self_overlap(const AnyOperand& arg);

 protected:
  using TensorTest = std::function<Breach(const Tensor&, AnyArgs)>;

  // Appends a rule on `arg`, which is skipped if that is absent.
  void append_on(const AnyOperand& arg, const std::string& check, const std::string& message,
                 const TensorTest& test, ErrorKind kind = ErrorKind::kValueError);
  void on_gpu(const AnyOperand& arg);
  // The first `inputs` entries of `all` are inputs, and the rest are outputs.
  void views_are_safe(const std::vector<const AnyOperand*>& all, size_t inputs,
                      const std::vector<std::string>& aligned_already);

  const std::string& prefix() const { return prefix_; }

 private:
  void rank_between(const AnyOperand& arg, int named, int least, int most);
  void disjoint(const AnyOperand& output, std::vector<AnyOperand> others);

  std::string prefix_;
};

}  // namespace kvassay
