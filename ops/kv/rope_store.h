#pragma once

#include "core/ops/rope_store.h"
#include "ops/common/from_spec.h"

namespace kvassay::ops {

struct RopeStoreOp : FromSpec<RopeStoreOp, RopeStoreArgs, reference::rope_store> {
  static constexpr std::string_view kSummary = "rotates q and k, and puts k and v into their slots";
  static constexpr std::string_view kSpec = R"({
    "name": "rope_store",
    "args": [
      {"name": "q", "is": "InOut", "shape": "tokens heads dim",
       "dtypes": ["bfloat16", "float16", "float32"]},
      {"name": "k", "is": "InOut", "shape": "tokens kv_heads dim", "like": "q"},
      {"name": "v", "is": "In", "shape": "tokens kv_heads dim", "like": "q"},
      {"name": "positions", "is": "Index", "shape": "tokens", "dtypes": ["int64", "int32"],
       "into": "context"},
      {"name": "slots", "is": "Index", "shape": "tokens", "dtypes": ["int64", "int32"],
       "into": "pool", "unique": true, "skip": -1},
      {"name": "k_pool", "is": "InOut", "shape": "pool kv_heads dim", "like": "q"},
      {"name": "v_pool", "is": "InOut", "shape": "pool kv_heads dim", "like": "q"},
      {"name": "cos_sin_cache", "is": "In", "shape": "context rotated", "dtypes": ["float32"],
       "values": [-1, 1]},
      {"name": "interleaved", "is": "Choice", "values": [false, true]}],
    "sizes": {"rotated": [0, 2, 6, 16, 24, 32, 48, 64, 128, 256], "dim": "rotated + plain",
              "plain": [0, 1, 8, 24, 64], "heads": {"min": 0, "max": 8388608},
              "kv_heads": {"min": 0, "max": 8388608}}})";

  static void complete(Case& call, Draw& draw);
  static void make_giant(Case& call, Draw& draw);
  static void corrupt_indices(Case& call, Draw& draw);
  static Work work(const Case& call);
};

}  // namespace kvassay::ops
