#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/fields.h"
#include "core/rules.h"
#include "core/tensor.h"

namespace kvassay {

// Lays out a speculative batch whose requests verify different numbers of tokens. Every tensor may
// have any strides.
struct VerifyLayoutArgs {
  static constexpr std::string_view kOp = "verify_layout";

  int64_t rows() const { return padded_bs.value_or(verify_lens.shape[0]); }
  // The number of tokens that the captured graph takes: graph_num_tokens, or else the first entry
  // of `grid` that is large enough.
  int64_t tier() const;

  Tensor verify_lens;                                        // int32 or int64 [requests]
  std::optional<std::vector<int64_t>> verify_lens_cpu = {};  // The same values, for the rules.
  std::optional<int64_t> total_verify_tokens = {};           // Their sum, as a check.
  std::optional<int64_t> graph_num_tokens = {};
  std::optional<std::vector<int64_t>> grid = {};  // Ascending.
  int64_t graph_num_tokens_floor = 0;
  std::optional<int64_t> padded_bs =
      {};  // If it is given, the tier's unused tokens are handed out.
  std::optional<int64_t> cap = {};
  Tensor padded_lens;       // int32 [rows]
  Tensor qo_indptr;         // int32 [rows + 1]
  Tensor extend_start_loc;  // int32 [rows]
  std::optional<Tensor> status = {};
};

void fields(VerifyLayoutArgs& args, auto& field) {
  field("verify_lens", args.verify_lens, sized("requests", kAnyDtype));
  field("verify_lens_cpu", args.verify_lens_cpu);
  field("total_verify_tokens", args.total_verify_tokens, kHint);
  field("graph_num_tokens", args.graph_num_tokens);
  field("grid", args.grid);
  field("graph_num_tokens_floor", args.graph_num_tokens_floor, kDefaulted);
  field("padded_bs", args.padded_bs);
  field("cap", args.cap);
  field("padded_lens", args.padded_lens, as_result("request"));
  field("qo_indptr", args.qo_indptr, as_result("request"));
  field("extend_start_loc", args.extend_start_loc, as_result("request"));
  field("status", args.status, kOutput);
}

template <>
const RuleSet& rules_of<VerifyLayoutArgs>();

}  // namespace kvassay
