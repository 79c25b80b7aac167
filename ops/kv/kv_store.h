#pragma once

#include "core/ops/kv_store.h"
#include "ops/common/from_spec.h"

namespace kvassay::ops {

struct KvStoreOp : FromSpec<KvStoreOp, KvStoreArgs, reference::kv_store> {
  static constexpr std::string_view kSummary =
      "puts each token's K and V into its slot, as they are or in float8";
  static constexpr std::string_view kSpec = R"({
    "name": "kv_store",
    "args": [
      {"name": "k", "is": "In", "shape": "tokens k_width",
       "dtypes": ["bfloat16", "float16", "float32", "float8_e4m3fn", "uint8", "int64"]},
      {"name": "v", "is": "In", "shape": "tokens v_width", "like": "k"},
      {"name": "k_cache", "is": "InOut", "shape": "slots k_width", "like": "k"},
      {"name": "v_cache", "is": "InOut", "shape": "slots v_width", "like": "k"},
      {"name": "indices", "is": "Index", "shape": "tokens", "dtypes": ["int64", "int32"],
       "into": "slots", "unique": true, "skip": -1}],
    "sizes": {"k_width": {"min": 0, "max": 16777216}, "v_width": {"min": 0, "max": 16777216}}})";

  static void complete(Case& call, Draw& draw);
  static void make_giant(Case& call, Draw& draw);
  static Work work(const Case& call);
};

}  // namespace kvassay::ops
