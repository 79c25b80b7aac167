// The rules that `write` and `verify` share.
#pragma once

#include <string>
#include <vector>

#include "core/arithmetic.h"
#include "core/canary.h"
#include "core/tensor_rules.h"

namespace kvassay {

template <class Args>
class CanaryRules : public TensorRules<Args> {
 public:
  using Arg = Operand<Args>;

  explicit CanaryRules(const std::string& op) : TensorRules<Args>(op, "kv-canary: "), op_(op) {}

  template <class Member>
  static Arg plan_tensor(const std::string& name, Member member) {
    return Arg::of(
        name, [member](const Args& args) { return &(args.plan.*member); }, "plan." + name);
  }

  std::vector<Arg> report_tensors() const { return {ring, count, slot_counter, kernel_counter}; }

  // SGLang checks these as each RealKvSource is made, and so before anything else.
  void source_fields() {
    this->for_each_item(source_count, [&] {
      on_source("page_size", "page_size must be >= 1, got {n}", [](const RealKvSource& source) {
        return broken_if(source.page_size < 1, source.page_size);
      });
      on_source("num_bytes_per_token",
                "num_bytes_per_token must be a positive multiple of 16, got {n}",
                [](const RealKvSource& source) {
                  const int64_t bytes = source.num_bytes_per_token;
                  return broken_if(bytes <= 0 || bytes % 16 != 0, bytes);
                });
      on_source("read_bytes",
                "read_bytes must be a positive multiple of 16 in (0, num_bytes_per_token={m}], "
                "got {n}",
                [](const RealKvSource& source) {
                  const int64_t bytes = source.read_bytes;
                  const int64_t most = source.num_bytes_per_token;
                  return broken_if(bytes <= 0 || bytes > most || bytes % 16 != 0, most, bytes);
                });
      on_source("least_rank", "tensor must be at least 2-D, got shape {shape}",
                [](const RealKvSource& source) {
                  return broken_if(source.tensor.rank < 2, source.tensor.extents());
                });
      on_source("width",
                "tensor dim-1 byte width must be a multiple of 16, got {n} bytes (shape={shape}, "
                "dtype={dtype})",
                [](const RealKvSource& source) {
                  const Tensor& tensor = source.tensor;
                  return broken_if(row_bytes(tensor) % 16 != 0, row_bytes(tensor), tensor.extents(),
                                   tensor.dtype);
                });
    });
    this->add("real_kv_sources.count",
              "kv-canary: at most 4 RealKvSource entries supported by the CUDA ABI, got {n}",
              [](const Args& args) {
                const auto given = static_cast<int64_t>(source_count(args));
                return broken_if(given > kMaxRealKvSources, given);
              });
  }

  void source_layouts() {
    this->for_each_item(source_count, [&] {
      this->contiguous(sources);
      this->on(sources, "rank", "{name} (viewed as uint8) must be 2-D, got {n}-D",
               [](const Tensor& tensor, const Args&) {
                 return broken_if(tensor.rank != 2, int64_t{tensor.rank});
               });
    });
  }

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

  // The last rules. `inputs` and `outputs` leave out the sources and the report's tensors.
  void finish(std::vector<Arg> inputs, std::vector<Arg> outputs) {
    this->add("canary_buf.slot_bytes",
              "canary_" + op_ + ": slot_stride_bytes must hold at least 32 bytes per slot, got {n}",
              [](const Args& args) {
                const int64_t bytes = args.context.canary_buf.shape[1];
                return broken_if(bytes < kCanarySlotBytes, bytes);
              });
    alignments();
    ranges();
    inputs.push_back(sources);
    for (const Arg& arg : report_tensors()) outputs.push_back(arg);
    this->safe_to_launch({.first = buffer,
                          .inputs = inputs,
                          .outputs = outputs,
                          .aligned_already = {buffer.argument, sources.argument}});
  }

  const Arg buffer = context_tensor("canary_buf", &CanaryContext::canary_buf);
  const Arg ring = context_tensor("violation_ring", &CanaryContext::violation_ring);
  const Arg count = context_tensor("violation_write_index", &CanaryContext::violation_write_index);
  const Arg slot_counter = context_tensor("slot_run_counter", &CanaryContext::slot_run_counter);
  const Arg kernel_counter =
      context_tensor("kernel_run_counter", &CanaryContext::kernel_run_counter);
  const Arg sources{
      "real_kv_sources", "real_kv_sources[{i}].tensor",
      [](const Args& args, size_t item) { return &args.context.real_kv_sources[item].tensor; },
      source_count};

 private:
  static Arg context_tensor(const std::string& name, Tensor CanaryContext::* member) {
    return Arg::of(name, [member](const Args& args) { return &(args.context.*member); });
  }

  static size_t source_count(const Args& args) { return args.context.real_kv_sources.size(); }

  static int64_t row_bytes(const Tensor& tensor) {
    return saturating_multiply(tensor.shape[1], element_bytes(tensor.dtype));
  }

  template <class Test>
  void on_source(const std::string& check, const std::string& message, Test test) {
    this->add(
        "real_kv_sources." + check, "kv-canary: RealKvSource." + message,
        [test](const Args& args, size_t item) { return test(args.context.real_kv_sources[item]); });
  }

  void alignments() {
    this->on(buffer, "slot_alignment", "{name} must have a multiple of 8 bytes per slot, got {n}",
             [](const Tensor& tensor, const Args&) {
               return broken_if(tensor.shape[1] % 8 != 0, tensor.shape[1]);
             });
    const auto aligned_to = [&](const Arg& arg, int64_t bytes) {
      this->on(
          arg, "alignment",
          "{name} must have a non-null address that is a multiple of " + to_text(bytes) + " bytes",
          [bytes](const Tensor& tensor, auto&) { return broken_if(!is_aligned(tensor, bytes)); });
    };
    aligned_to(buffer, 8);
    this->for_each_item(source_count, [&] {
      aligned_to(sources, 16);
      on_source("page_fit",
                "tensor rows must hold a page of {page_size} x {num_bytes_per_token} bytes, got "
                "{n} bytes",
                [](const RealKvSource& source) {
                  const int64_t bytes = row_bytes(source.tensor);
                  return broken_if(bytes / source.num_bytes_per_token < source.page_size,
                                   source.page_size, source.num_bytes_per_token, bytes);
                });
    });
  }

  void ranges() {
    this->add("kernel_kind.range", "kv-canary: kernel_kind must be in [0, 11], got {n}",
              [](const Args& args) {
                const int64_t kind = args.context.kernel_kind;
                return broken_if(kind < 0 || kind >= kKernelKinds, kind);
              });
    this->add("real_kv_hash_mode.range",
              "kv-canary: real_kv_hash_mode must be none (0), partial (1) or all (2), got {n}",
              [](const Args& args) {
                const RealKvHashMode mode = args.context.real_kv_hash_mode;
                return broken_if(mode < RealKvHashMode::kNone || mode > RealKvHashMode::kAll,
                                 static_cast<int64_t>(mode));
              });
  }

  std::string op_;
};

}  // namespace kvassay
