// Random choices that the generators of packed and paged attention share.
#pragma once

#include "harness/declared/spec.h"
#include "harness/generation/draw.h"
#include "ops/common/namespace.h"

namespace kvassay::ops {

struct HeadSizes {
  int64_t kv_heads;
  int64_t group;
  int64_t head_size;
  int64_t value_size;
};

struct SequenceLengths {
  Integers queries;
  Integers keys;
};

struct QueriesAndKeys {
  TensorData q;
  TensorData k;
};

HeadSizes draw_sizes(Draw& draw);
HeadSizes draw_packed_sizes(Draw& draw);  // Sizes that the tensor-core kernels support.
HeadSizes within_bounds(const HeadSizes& wanted,
                        Draw& draw);  // Of the plug-in that is being fuzzed.
SequenceLengths draw_lengths(const HeadSizes& sizes, Draw& draw);
// Kernels split the keys of a long decode, so such calls must be tested. Small heads keep them
// affordable.
HeadSizes with_small_heads(HeadSizes sizes, Draw& draw);
SequenceLengths draw_long_decodes(const HeadSizes& sizes, Draw& draw);
// Gives all keys, or a run of them, a score of minus infinity with every query.
void sink_some_keys(TensorData& q, TensorData& k, Draw& draw);
// Both shapes are [tokens, heads, size].
QueriesAndKeys draw_queries_and_keys(DType q_dtype, const Integers& q_shape, DType k_dtype,
                                     const Integers& k_shape, Draw& draw);
// Sets `causal`, `return_softmax_lse` and, now and then, `softmax_scale` and `invariant`.
void draw_shared_options(Case& call, Draw& draw);

// Like draw_shared_options(), but with a scale that a real model may have.
void draw_ordinary_options(Case& call, Draw& draw);

// Lets a kernel's limit on `queries_per_request` bound the spec's `cu_seqlens_q`.
Spec with_limit_on_queries(Spec spec);

}  // namespace kvassay::ops
