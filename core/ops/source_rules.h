// The rules of the real-KV sources, which an op has in its context or among its own arguments.
#pragma once

#include <string>

#include "core/arithmetic.h"
#include "core/ops/canary.h"
#include "core/tensor_rules.h"

namespace kvassay {

template <class Args>
class SourceRules : public TensorRules<Args> {
 public:
  using Arg = Operand<Args>;

  explicit SourceRules(const std::string& op) : TensorRules<Args>(op, "kv-canary: ") {}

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

  void source_pages() {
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

  const Arg sources{
      "real_kv_sources", "real_kv_sources[{i}].tensor",
      [](const Args& args, size_t item) { return &holder(args).real_kv_sources[item].tensor; },
      source_count};

 private:
  static const auto& holder(const Args& args) {
    if constexpr (requires { args.context; }) {
      return args.context;
    } else {
      return args;
    }
  }

  static size_t source_count(const Args& args) { return holder(args).real_kv_sources.size(); }

  static int64_t row_bytes(const Tensor& tensor) {
    return saturating_multiply(tensor.shape[1], element_bytes(tensor.dtype));
  }

  template <class Test>
  void on_source(const std::string& check, const std::string& message, Test test) {
    this->add(
        "real_kv_sources." + check, "kv-canary: RealKvSource." + message,
        [test](const Args& args, size_t item) { return test(holder(args).real_kv_sources[item]); });
  }
};

}  // namespace kvassay
