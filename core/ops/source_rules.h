// The rules for the real-KV sources. An op has those either in its context or among its own
// arguments.
#pragma once

#include <string>

#include "core/arithmetic.h"
#include "core/ops/canary.h"
#include "core/python_text.h"
#include "core/tensor_rules.h"

namespace kvassay {

template <class Args>
class SourceRules : public TensorRules<Args> {
 public:
  using Arg = Operand<Args>;

  // A source's sizes and its address are multiples of `unit` bytes. SGLang demands 16.
  explicit SourceRules(const std::string& op, int64_t unit = 16)
      : TensorRules<Args>(op, "kv-canary: "), unit_(unit) {}

  // SGLang checks these as each RealKvSource is made, and so before anything else.
  void source_fields() {
    this->for_each_item(sources.count, [&] {
      on_source("page_size", "page_size must be >= 1, got {n}", [](const RealKvSource& source) {
        return broken_if(source.page_size < 1, source.page_size);
      });
      const std::string multiple = "multiple of " + to_text(unit_);
      on_source("num_bytes_per_token",
                "num_bytes_per_token must be a positive " + multiple + ", got {n}",
                [unit = unit_](const RealKvSource& source) {
                  const int64_t bytes = source.num_bytes_per_token;
                  return broken_if(bytes <= 0 || bytes % unit != 0, bytes);
                });
      on_source(
          "read_bytes",
          "read_bytes must be a positive " + multiple + " in (0, num_bytes_per_token={m}], got {n}",
          [unit = unit_](const RealKvSource& source) {
            const int64_t bytes = source.read_bytes;
            const int64_t most = source.num_bytes_per_token;
            return broken_if(bytes <= 0 || bytes > most || bytes % unit != 0, most, bytes);
          });
      on_source("least_rank", "tensor must be at least 2-D, got shape {shape}",
                [](const RealKvSource& source) {
                  return broken_if(source.tensor.rank < 2, source.tensor.extents());
                });
      on_source("width",
                "tensor row stride must be a " + multiple +
                    " bytes, got {n} bytes (shape={shape}, strides={strides}, dtype={dtype})",
                [unit = unit_](const RealKvSource& source) {
                  const Tensor& tensor = source.tensor;
                  const int64_t bytes =
                      saturating_multiply(tensor.strides[0], element_bytes(tensor.dtype));
                  return broken_if(tensor.shape[0] > 1 && bytes % unit != 0, bytes,
                                   tensor.extents(), tensor.steps(), tensor.dtype);
                });
      on_source("page_fit",
                "tensor row is {n} bytes wide but page_size={page_size} x num_bytes_per_token={m} "
                "needs {bytes} (shape={shape}, dtype={dtype})",
                [](const RealKvSource& source) -> Breach {
                  const Tensor& tensor = source.tensor;
                  const int64_t bytes =
                      saturating_multiply(tensor.shape[1], element_bytes(tensor.dtype));
                  if (bytes / source.num_bytes_per_token >= source.page_size) return std::nullopt;
                  return broken_if(true, bytes, source.page_size, source.num_bytes_per_token,
                                   python_product(source.page_size, source.num_bytes_per_token),
                                   tensor.extents(), tensor.dtype);
                });
    });
    this->add("real_kv_sources.count",
              "kv-canary: at most 4 RealKvSource entries supported by the CUDA ABI, got {n}",
              [](const Args& args) {
                const auto given = std::ssize(holder(args).real_kv_sources);
                return broken_if(given > kMaxRealKvSources, given);
              });
  }

  void source_layouts() {
    this->for_each_item(sources.count, [&] {
      this->on(sources, "contiguous",
               "{name} rows must be packed (stride(-1) == 1), got strides {strides}",
               [](const Tensor& tensor, const Args&) {
                 return broken_if(!tensor.is_empty() && tensor.extents().back() > 1 &&
                                      tensor.steps().back() != 1,
                                  tensor.steps());
               });
      this->on(sources, "rank", "{name} (viewed as uint8) must be 2-D, got {n}-D",
               [](const Tensor& tensor, const Args&) {
                 return broken_if(tensor.rank != 2, int64_t{tensor.rank});
               });
    });
  }

  void source_addresses() { aligned_to(sources, unit_); }

  void hash_mode() {
    this->add("real_kv_hash_mode.range",
              "kv-canary: real_kv_hash_mode must be none (0), partial (1) or all (2), got {n}",
              [](const Args& args) {
                const RealKvHashMode mode = holder(args).real_kv_hash_mode;
                return broken_if(mode < RealKvHashMode::kNone || mode > RealKvHashMode::kAll,
                                 static_cast<int64_t>(mode));
              });
  }

  void aligned_to(const Arg& arg, int64_t bytes) {
    this->on(
        arg, "alignment",
        "{name} must have a non-null address that is a multiple of " + to_text(bytes) + " bytes",
        [bytes](const Tensor& tensor, auto&) { return broken_if(!is_aligned(tensor, bytes)); });
  }

  const Arg sources = Arg::of_list("real_kv_sources", [](const Args& args) -> const auto& {
    return holder(args).real_kv_sources;
  });

 private:
  static const auto& holder(const Args& args) {
    if constexpr (requires { args.context; }) {
      return args.context;
    } else {
      return args;
    }
  }

  template <class Test>
  void on_source(const std::string& check, const std::string& message, Test test) {
    this->add(
        "real_kv_sources." + check, "kv-canary: RealKvSource." + message,
        [test](const Args& args, size_t item) { return test(holder(args).real_kv_sources[item]); });
  }

  int64_t unit_;
};

}  // namespace kvassay
