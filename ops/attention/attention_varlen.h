#pragma once

#include "core/ops/attention_varlen.h"
#include "ops/attention/request_sizes.h"
#include "ops/common/descriptor.h"

namespace kvassay::ops {

struct AttentionVarlenOp : DescriptorDefaults {
  using Args = AttentionVarlenArgs;
  static constexpr std::string_view kSummary = "softmax attention within each packed sequence";
  static constexpr int kFuzzWeight = 24;

  static ByName<TensorData> results(const Case& call);
  static bool can_capture(const Case& call) {
    return call.has("cu_seqlens_q_host") && call.has("cu_seqlens_k_host");
  }
  static void check(const Args& args) { read_boundaries_and_check(args, read_host_integers); }
  static std::vector<std::string_view> hidden_size_names() { return {kQueriesPerRequest}; }
  static NamedSizes hidden_sizes(const Case& call) { return queries_per_request(call); }
  static Spec spec();
  static void complete(Case& call, Draw& draw);
  static void generate(Case& call, Draw& draw);
  static void add_far_offsets(Case& call, int64_t address_space, Draw& draw);
  static void make_giant(Case& call, Draw& draw);
  static void add_breakers(Breakers& breakers);
  static std::vector<Dimension> dimensions(const Case& call);
  static int64_t most_rows_used(const Case& call, std::string_view tensor);
  static int64_t reference_bytes_per_row(std::string_view tensor);
  static void corrupt_indices(Case& call, Draw& draw);

  static Work work(const Case& call);

  static bool has_bad_data(const Args& args) { return reference::has_bad_data(args); }
  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.outcome = reference::attention_varlen(args);
  }
};

}  // namespace kvassay::ops
