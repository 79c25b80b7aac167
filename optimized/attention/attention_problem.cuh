// An attention call's tensors and sizes, as every variant takes them.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/ops/attention_varlen.h"
#include "optimized/attention/heads.cuh"
#include "optimized/device/launch.cuh"
#include "optimized/device/strided.cuh"

namespace kvassay {

struct AttentionProblem {
  // `args` must have passed its rules.
  static AttentionProblem of(const AttentionVarlenArgs& args) {
    const double usual_scale = 1 / std::sqrt(static_cast<double>(args.q.shape[2]));
    return {.q = Heads::of(args.q),
            .k = Heads::of(args.k),
            .v = Heads::of(args.v),
            .out = Heads::of(args.out),
            .lse = args.lse ? LogSums::of(*args.lse) : LogSums{},
            .query_bounds = IntegerList::of(*args.cu_seqlens_q),
            .key_bounds = IntegerList::of(*args.cu_seqlens_k),
            .batch = args.cu_seqlens_q->shape[0] - 1,
            .query_count = args.q.shape[0],
            .key_count = args.k.shape[0],
            .kv_heads = args.k.shape[1],
            .group = args.q.shape[1] / args.k.shape[1],
            .scale = args.softmax_scale.value_or(usual_scale),
            .causal = args.causal,
            .status = data_or_null<int32_t>(args.status)};
  }

  Heads q;
  Heads k;
  Heads v;
  Heads out;
  LogSums lse;               // Null data if it is not wanted.
  IntegerList query_bounds;  // Each [batch + 1]. They may differ from the copies that were checked.
  IntegerList key_bounds;
  int64_t batch;
  int64_t query_count;
  int64_t key_count;
  int64_t kv_heads;
  int64_t group;
  double scale;
  bool causal;
  int32_t* status;
};

void launch_tiled_attention(const AttentionProblem& problem, const CurrentDevice& device,
                            cudaStream_t stream);

}  // namespace kvassay
