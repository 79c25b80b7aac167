#pragma once

#include "ops/descriptor.h"

namespace kvassay::harness {

struct AttentionVarlenOp : DescriptorDefaults {
  using Args = AttentionVarlenArgs;
  static constexpr std::string_view kName = "attention_varlen";
  static constexpr std::string_view kSummary = "softmax attention within each packed sequence";
  static constexpr int kFuzzWeight = 24;

  static void fields(Args& args, auto& field) {
    bool wants_lse = false;  // The op itself goes by whether it is given the tensor.
    field("q", args.q, sized("queries,heads,head_dim", kAnyDtype));
    field("k", args.k, sized("keys,kv_heads"));
    field("v", args.v, sized(",,value_dim"));
    field("cu_seqlens_q", args.cu_seqlens_q, kAnyDtype);
    field("cu_seqlens_k", args.cu_seqlens_k, kAnyDtype);
    field("cu_seqlens_q_host", args.cu_seqlens_q_host, kHint);
    field("cu_seqlens_k_host", args.cu_seqlens_k_host, kHint);
    field("softmax_scale", args.softmax_scale);
    field("return_softmax_lse", wants_lse, kDefaulted);
    field("causal", args.causal, kDefaulted);
    field("allow_empty", args.allow_empty, kDefaulted);
    field("out", args.out, result("token,head,dim"));
    field("lse", args.lse, result("head,token"));
    field("status", args.status, kOutput);
  }

  static ByName<TensorData> results(const Case& call);
  static bool can_capture(const Case& call) {
    return call.has("cu_seqlens_q_host") && call.has("cu_seqlens_k_host");
  }
  static void check(const Args& args) { read_boundaries_and_check(args, read_host_integers); }
  static void generate(Case& call, Draw& draw);
  static void spread(Case& call, int64_t address_space, Draw& draw);
  static void make_giant(Case& call, Draw& draw);
  static void add_breakers(Breakers& breakers);
  static std::vector<Dimension> dimensions(const Case& call);
  static void spoil(Case& call, Draw& draw);

  static Work work(const Case& call);

  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.outcome = reference::attention_varlen(args);
  }
  static void run_kernel(const Args& args, const auto& options, Invocation& invocation) {
    invocation.variant = attention_varlen(args, options).variant;
  }
};

}  // namespace kvassay::harness
