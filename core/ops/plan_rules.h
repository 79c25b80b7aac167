// The rules that `plan` and `plan_offsets` share, in the order of SGLang's offsets_kernel.py.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/arithmetic.h"
#include "core/limits.h"
#include "core/ops/batch_limits.h"
#include "core/ops/plan_batch.h"
#include "core/tensor_rules.h"

namespace kvassay {

template <class Args>
class PlanRules : public TensorRules<Args> {
 public:
  using Arg = Operand<Args>;

  struct Outputs {
    std::optional<Arg> scratch;  // Unset for `plan`, which has its own scratch memory.
    Arg write_offsets;
    Arg seeds;
    Arg verify_num_valid;
    Arg enable;
    Arg write_num_valid_reqs;

    std::vector<Arg> plan_tensors() const {
      return {write_offsets, seeds, verify_num_valid, enable, write_num_valid_reqs};
    }
  };

  explicit PlanRules(const std::string& op) : TensorRules<Args>(op, "kv-canary: ") {}

  static int64_t batch_size(const Args& args) { return args.batch.req_pool_indices.shape[0]; }
  std::vector<Arg> batch_inputs() const { return {rows, prefix_lens, extend_lens, table, mapping}; }

  void default_batch_limit() {
    this->on(rows, "batch_limit",
             "bs={bs} exceeds the limit of " + to_text(kMaxBatch) + " requests",
             [](const Tensor& tensor, const Args& args) {
               return broken_if(args.limits != Limits::kSglang && tensor.shape[0] > kMaxBatch,
                                tensor.shape[0]);
             });
  }

  // `first` is the tensor whose device the others must share.
  void offsets_stage(const Outputs& out, const Arg& first) {
    layouts_and_dtypes(out);
    sizes(out);
    shapes(out);
    for (const Arg& arg : batch_inputs()) this->same_device(arg, first);
    for (const Arg& arg : out.plan_tensors()) this->same_device(arg, first);
  }

  const Arg rows = input("req_pool_indices", &PlanBatch::req_pool_indices);
  const Arg prefix_lens = input("prefix_lens", &PlanBatch::prefix_lens);
  const Arg extend_lens = input("extend_seq_lens", &PlanBatch::extend_seq_lens);
  const Arg table = input("req_to_token", &PlanBatch::req_to_token);
  const Arg mapping =
      input("full_to_swa_index_mapping", &PlanBatch::full_to_swa_index_mapping, "lut_tensor");

 private:
  template <class Member>
  static Arg input(const std::string& name, Member member, const std::string& label = "") {
    return Arg::of(
        name, [member](const Args& args) { return pointer_to(args.batch.*member); }, label);
  }

  void layouts_and_dtypes(const Outputs& out) {
    std::vector<std::pair<Arg, DType>> tensors{{rows, DType::kInt64},
                                               {prefix_lens, DType::kInt64},
                                               {extend_lens, DType::kInt64},
                                               {table, DType::kInt32},
                                               {mapping, DType::kInt64}};
    if (out.scratch) tensors.emplace_back(*out.scratch, DType::kInt64);
    for (const Arg& arg : {out.write_offsets, out.seeds}) tensors.emplace_back(arg, DType::kInt64);
    for (const Arg& arg : {out.verify_num_valid, out.enable, out.write_num_valid_reqs}) {
      tensors.emplace_back(arg, DType::kInt32);
    }
    for (const auto& [arg, dtype] : tensors) this->contiguous(arg);
    for (const auto& [arg, dtype] : tensors) this->dtype(arg, dtype);
  }

  void sizes(const Outputs& out) {
    this->has_extent(rows, 1);
    this->on(rows, "sglang_batch_range", "offsets kernel bs must be in [0, 4096], got {bs}",
             [](const Tensor& tensor, const Args& args) {
               const int64_t bs = tensor.shape[0];
               return broken_if(
                   args.limits == Limits::kSglang && (bs < 0 || bs > kSglangMaxPlanBatch), bs);
             });
    default_batch_limit();
    this->has_extent(out.write_offsets, 1);
    this->on(out.write_offsets, "empty", "write_offsets_len must be positive, got {n}",
             [](const Tensor& tensor, const Args&) {
               return broken_if(tensor.shape[0] <= 0, tensor.shape[0]);
             });
    this->has_extent(out.seeds, 1);
    this->on(out.seeds, "negative_capacity", "write_req_capacity must be non-negative, got {n}",
             [](const Tensor& tensor, const Args&) {
               return broken_if(tensor.shape[0] < 0, tensor.shape[0]);
             });
    this->add(
        "verify_capacity.negative", "kv-canary: verify_capacity must be non-negative, got {n}",
        [](const Args& args) { return broken_if(args.verify_capacity < 0, args.verify_capacity); });
    this->has_extent(table, 2);
    this->on(table, "row_stride", "req_to_token_stride0 must be positive, got {n}",
             [](const Tensor& tensor, const Args&) {
               return broken_if(tensor.strides[0] <= 0, tensor.strides[0]);
             });
    this->has_extent(mapping, 1);
    this->on(mapping, "empty", "lut_len must be positive when has_swa_lut is True",
             [](const Tensor& tensor, const Args&) { return broken_if(tensor.shape[0] <= 0); });
  }

  void shapes(const Outputs& out) {
    this->rank(rows, 1);
    this->length(prefix_lens, batch_size);
    this->length(extend_lens, batch_size);
    this->rank(table, 2);
    this->rank(mapping, 1);
    if (out.scratch) {
      this->rank(*out.scratch, 1);
      this->on(*out.scratch, "least_length", "{name} length must be >= {n}, got {actual}",
               [](const Tensor& tensor, const Args& args) {
                 const int64_t least =
                     1 + (args.limits == Limits::kSglang ? kSglangMaxPlanBatch : batch_size(args));
                 return broken_if(tensor.shape[0] < least, least, tensor.shape[0]);
               });
    }
    this->rank(out.write_offsets, 1);
    this->rank(out.seeds, 1);
    for (const Arg& arg : {out.verify_num_valid, out.enable, out.write_num_valid_reqs}) {
      this->single_element(arg);
    }
    this->on(out.write_offsets, "length",
             "write_offsets_len must equal write_req_capacity + 1, got {n} and {capacity}",
             [seeds = out.seeds.get](const Tensor& tensor, const Args& args) {
               const int64_t capacity = seeds(args, 0)->shape[0];
               return broken_if(tensor.shape[0] - 1 != capacity, tensor.shape[0], capacity);
             });
    this->on(out.seeds, "capacity", "bs={bs} exceeds write_req_capacity={capacity}",
             [](const Tensor& tensor, const Args& args) {
               return broken_if(batch_size(args) > tensor.shape[0], batch_size(args),
                                tensor.shape[0]);
             });
  }
};

}  // namespace kvassay
