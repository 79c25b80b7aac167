#pragma once

#include "core/ops/attention_paged.h"
#include "ops/attention/request_sizes.h"
#include "ops/common/descriptor.h"

namespace kvassay::ops {

struct AttentionPagedOp : DescriptorDefaults {
  using Args = AttentionPagedArgs;
  static constexpr std::string_view kSummary =
      "softmax attention over each request's keys in a paged cache";
  static constexpr int kFuzzWeight = 24;

  static ByName<TensorData> results(const Case& call);
  static std::vector<std::string_view> hidden_size_names() { return {kQueriesPerRequest}; }
  static NamedSizes hidden_sizes(const Case& call);
  static Spec spec();
  static void complete(Case& call, Draw& draw);
  static void generate(Case& call, Draw& draw);
  static void add_far_offsets(Case& call, int64_t address_space, Draw& draw);
  static void corrupt_indices(Case& call, Draw& draw);
  static void add_breakers(Breakers& breakers);
  static std::vector<Dimension> dimensions(const Case& call);
  static PoolRows pool_rows(const Case& call, const std::string& pool);
  static Work work(const Case& call);

  static bool has_bad_data(const Args& args) { return reference::has_bad_data(args); }
  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.outcome = reference::attention_paged(args);
  }
};

inline bool is_set(const Case& call, std::string_view flag) {
  return call.has(flag) && call.flag(flag);
}

// Returns "q" or "qv", whichever determines the call's tokens, heads and dtype.
inline const char* queries_name(const Case& call) { return is_set(call, "only_qv") ? "qv" : "q"; }

}  // namespace kvassay::ops
