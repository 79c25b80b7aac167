// The rules that `write` and `verify` share.
#pragma once

#include <string>
#include <vector>

#include "core/ops/source_rules.h"

namespace kvassay {

template <class Args>
class CanaryRules : public SourceRules<Args> {
 public:
  using Arg = Operand<Args>;

  explicit CanaryRules(const std::string& op) : SourceRules<Args>(op), op_(op) {}

  template <class Member>
  static Arg plan_tensor(const std::string& name, Member member) {
    return Arg::of(
        name, [member](const Args& args) { return &(args.plan.*member); }, "plan." + name);
  }

  std::vector<Arg> report_tensors() const { return {ring, count, slot_counter, kernel_counter}; }

  void buffer_shape() {
    this->dtype(buffer, DType::kUint8);
    this->rank(buffer, 2);
  }

  void scalar(const Arg& arg, DType dtype) {
    this->dtype(arg, dtype);
    this->single_element(arg);
  }

  void report_shapes() {
    this->dtype(ring, DType::kInt64);
    this->rank(ring, 2);
    this->on(ring, "columns", "{name} must have 8 columns, got {n}",
             [](const Tensor& tensor, const Args&) {
               return broken_if(tensor.shape[1] != kViolationFields, tensor.shape[1]);
             });
    scalar(count, DType::kInt32);
    scalar(slot_counter, DType::kInt64);
    scalar(kernel_counter, DType::kInt64);
  }

  // Adds the rules that are checked last. `inputs` and `outputs` must leave out the sources and
  // report_tensors().
  void finish(std::vector<Arg> inputs, std::vector<Arg> outputs) {
    this->add("canary_buf.slot_bytes",
              "canary_" + op_ + ": slot_stride_bytes must hold at least 32 bytes per slot, got {n}",
              [](const Args& args) {
                const int64_t bytes = args.context.canary_buf.shape[1];
                return broken_if(bytes < kCanarySlotBytes, bytes);
              });
    alignments();
    ranges();
    inputs.push_back(this->sources);
    for (const Arg& arg : report_tensors()) outputs.push_back(arg);
    this->safe_to_launch({.first = buffer,
                          .inputs = inputs,
                          .outputs = outputs,
                          .aligned_already = {buffer.argument, this->sources.argument}});
  }

  const Arg buffer = context_tensor("canary_buf", &CanaryContext::canary_buf);
  const Arg ring = context_tensor("violation_ring", &CanaryContext::violation_ring);
  const Arg count = context_tensor("violation_write_index", &CanaryContext::violation_write_index);
  const Arg slot_counter = context_tensor("slot_run_counter", &CanaryContext::slot_run_counter);
  const Arg kernel_counter =
      context_tensor("kernel_run_counter", &CanaryContext::kernel_run_counter);

 private:
  static Arg context_tensor(const std::string& name, Tensor CanaryContext::* member) {
    return Arg::of(name, [member](const Args& args) { return &(args.context.*member); });
  }

  void alignments() {
    this->on(buffer, "slot_alignment", "{name} must have a multiple of 8 bytes per slot, got {n}",
             [](const Tensor& tensor, const Args&) {
               return broken_if(tensor.shape[1] % 8 != 0, tensor.shape[1]);
             });
    this->aligned_to(buffer, 8);
    this->source_addresses();
  }

  void ranges() {
    this->add("kernel_kind.range", "kv-canary: kernel_kind must be in [0, 11], got {n}",
              [](const Args& args) {
                const int64_t kind = args.context.kernel_kind;
                return broken_if(kind < 0 || kind >= kKernelKinds, kind);
              });
    this->hash_mode();
  }

  std::string op_;
};

}  // namespace kvassay
