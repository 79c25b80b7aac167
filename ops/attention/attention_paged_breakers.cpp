#include <fmt/format.h>

#include <cmath>

#include "harness/generation/tensor_breakers.h"
#include "harness/generation/views.h"
#include "ops/attention/attention_paged.h"

namespace kvassay::ops {
namespace {

constexpr const char* kPrefix = "attention_paged: ";

// With only_qv the op ignores q and k_cache, so the flag is removed from a call that has them.
void use_every_tensor(Case& call) {
  if (call.has("q")) call.erase("only_qv");
}

// An 8-bit tensor cannot be misaligned, so such tensors are converted to the result's dtype.
void add_results_and_widen(Case& call) {
  use_every_tensor(call);
  call.set("return_softmax_lse", true);
  const DType dtype = paged_result_dtype(call.tensor(queries_name(call)).dtype);
  for (const char* name : {"q", "qv", "k_cache", "v_cache"}) {
    if (call.has(name)) call.tensor(name).convert(dtype);
  }
  add_results(call);
}

void add_sglang_breakers(Breakers& breakers) {
  TensorBreakers tensors(breakers, "", use_every_tensor);
  const auto leave_out = [&](const std::string& name, const char* message) {
    tensors.on({name}, "required", [message](Victim& victim) {
      victim.call.erase(victim.name);
      return message;
    });
  };
  leave_out("v_cache", "v_cache must be provided");
  leave_out("k_cache", "k_cache can only be None when only_qv=True");
  leave_out("q", "q can only be None when only_qv=True");
  const auto space_out = [](Victim& victim) -> Message {
    if (victim.tensor.shape.back() < 2) return std::nullopt;
    for (int64_t& stride : explicit_strides(victim.tensor)) stride *= 2;
    return victim.name + " must have contiguous last dimension";
  };
  for (const char* name : {"v_cache", "k_cache"})
    tensors.on({name}, "last_stride", space_out, ErrorKind::kAssertionError);
  breakers.add("q.or_qv", [](Case& call, Draw&) {
    call.set("only_qv", true);
    for (const char* name : {"q", "qv"}) call.erase(name);
    return "q must be provided unless qv is provided with only_qv=True";
  });
  breakers.add("qv.required", [](Case& call, Draw&) -> Message {
    if (!call.has("q")) return std::nullopt;
    call.set("only_qv", true);
    call.erase("qv");
    return "only_qv=True requires qv to be provided";
  });
}

void add_dtype_breakers(Breakers& breakers) {
  TensorBreakers tensors(breakers, kPrefix, use_every_tensor);
  const auto leave_the_floats = [](Victim& victim) -> Message {
    if (victim.name != queries_name(victim.call)) return std::nullopt;
    change_dtype(victim,
                 {DType::kFloat16, DType::kBfloat16, DType::kFloat32, DType::kFloat8E4m3fn});
    return fmt::format(
        "{} must have dtype torch.float16, torch.bfloat16, torch.float32 or torch.float8_e4m3fn, "
        "got {}",
        victim.name, torch_name(victim.tensor.dtype));
  };
  for (const char* name : {"q", "qv"}) tensors.on({name}, "float_dtype", leave_the_floats);
  tensors.on({"v_cache"}, "cache_dtype", [](Victim& victim) {
    const DType queries = victim.call.tensor(queries_name(victim.call)).dtype;
    change_dtype(victim, {queries, DType::kFloat8E4m3fn});
    return fmt::format("v_cache must have the queries' dtype {} or torch.float8_e4m3fn, got {}",
                       torch_name(queries), torch_name(victim.tensor.dtype));
  });
  tensors.on({"sinks"}, "float_dtype", [](Victim& victim) {
    change_dtype(victim, {DType::kFloat16, DType::kBfloat16, DType::kFloat32});
    return "sinks must have dtype torch.float16, torch.bfloat16 or torch.float32, got " +
           torch_name(victim.tensor.dtype);
  });
  tensors.dtype({{.argument = "qv", .needs = "q"},
                 {"k_cache"},
                 {"cache_seqlens"},
                 {"page_table"},
                 {"cu_seqlens_q"},
                 {"q_descale"},
                 {"k_descale"},
                 {"v_descale"}});
}

void add_head_breakers(Breakers& breakers) {
  TensorBreakers tensors(breakers, kPrefix, use_every_tensor);
  tensors.rank({{"q"}, {"qv"}, {"k_cache"}, {"v_cache"}});
  tensors.on({"v_cache"}, "page_size", [](Victim& victim) {
    set_extent(victim.call, {"k_cache", "v_cache"}, 1, 0);
    return "v_cache must have at least one slot in a page, got 0";
  });
  tensors.on({"v_cache"}, "head_groups", [](Victim& victim) {
    const auto [heads, kv_heads] =
        victim.draw.pick<std::pair<int64_t, int64_t>>({{0, 1}, {2, 0}, {1, 2}, {7, 4}});
    set_extent(victim.call, {"q", "qv"}, 1, heads);
    set_extent(victim.call, {"k_cache", "v_cache"}, 2, kv_heads);
    return fmt::format("the queries' {} heads must be a positive multiple of v_cache's {}", heads,
                       kv_heads);
  });
  for (const char* name : {"q", "v_cache"}) {
    tensors.on({name}, "head_size", [name](Victim& victim) {
      const int64_t size = victim.draw.pick({0, 577});
      set_extent(victim.call, {name}, static_cast<int>(victim.tensor.shape.size()) - 1, size);
      return fmt::format("{} must have a head size from 1 to 576, got {}", name, size);
    });
  }
  for (const char* name : {"k_cache", "qv"}) {
    tensors.on({name}, "shape", [](Victim& victim) {
      const Integers wanted = victim.tensor.shape;
      const int64_t rank = std::ssize(wanted);
      change_extent(victim, victim.call.has("q") ? victim.draw.below(rank) : rank - 1);
      return fmt::format("{} must have shape {}, got {}", victim.name, python_tuple(wanted),
                         python_tuple(victim.tensor.shape));
    });
  }
  tensors.on({.argument = "qv", .needs = "q"}, "depth", [](Victim& victim) {
    const int64_t size = 577 - victim.tensor.shape[2];
    set_extent(victim.call, {"q"}, 2, size);
    set_extent(victim.call, {"k_cache"}, 3, size);
    return "the head sizes of q and qv must add up to at most 576, got 577";
  });
}

void add_batch_breakers(Breakers& breakers) {
  TensorBreakers tensors(breakers, kPrefix, use_every_tensor);
  tensors.rank({{"cache_seqlens"}, {"page_table"}, {"cu_seqlens_q"}});
  tensors.on({"page_table"}, "requests", [](Victim& victim) {
    const int64_t batch = change_extent(victim);
    return fmt::format("page_table must have a row for each of {} requests, got {}", batch,
                       victim.tensor.length());
  });
  tensors.on({"cu_seqlens_q"}, "requests", [](Victim& victim) {
    const int64_t batch = change_extent(victim) - 1;
    return fmt::format("cu_seqlens_q must have one entry more than the {} requests, got {}", batch,
                       victim.tensor.length());
  });
  tensors.on({"page_table"}, "required", [](Victim& victim) {
    Case& call = victim.call;
    const int64_t batch = victim.tensor.length();
    call.erase("page_table");
    set_extent(call, {"k_cache", "v_cache"}, 0, batch - 1);
    return fmt::format("without page_table, the cache needs a page for each of {} requests, got {}",
                       batch, batch - 1);
  });
  tensors.on({"cu_seqlens_q"}, "required", [](Victim& victim) -> Message {
    Case& call = victim.call;
    const int64_t batch = victim.tensor.length() - 1;
    if (batch < 2) return std::nullopt;
    const int64_t tokens = victim.draw.pick({batch - 1, batch + 1});
    call.erase("cu_seqlens_q");
    set_extent(call, {"q", "qv"}, 0, tokens);
    return fmt::format("without cu_seqlens_q, {} queries must divide evenly among {} requests",
                       tokens, batch);
  });
}

void add_score_breakers(Breakers& breakers) {
  TensorBreakers tensors(breakers, kPrefix, use_every_tensor);
  tensors.shape({{"q_descale"}, {"k_descale"}, {"v_descale"}, {"sinks"}});
  tensors.on({"qv"}, "descales", [](Victim& victim) {
    Case& call = victim.call;
    call.set(victim.draw.pick<std::string>({"q_descale", "k_descale", "v_descale"}),
             TensorData::filled(DType::kFloat32, {call.tensor("cache_seqlens").length(),
                                                  call.tensor("v_cache").shape[2]}));
    return "qv cannot be combined with descales";
  });
  breakers.add("softmax_scale.finite", [](Case& call, Draw& draw) {
    call.set("softmax_scale", draw.pick<double>({NAN, INFINITY, -INFINITY}));
    return "attention_paged: softmax_scale must be finite";
  });
  breakers.add("softcap.cap", [](Case& call, Draw& draw) {
    call.set("softcap", draw.pick<double>({NAN, INFINITY, -1, 0x1.FFp-21, 0x1p20 + 1}));
    return "attention_paged: softcap must be 0, or from 2^-20 to 2^20";
  });
  for (const std::string name : {"window_left", "window_right"}) {
    breakers.add(name + ".window", [name](Case& call, Draw& draw) {
      call.set(name, draw.pick({-2, -100, kInt64Min}));
      return fmt::format("attention_paged: {} must be -1 or more, got {}", name,
                         call.integer(name));
    });
  }
}

}  // namespace

void AttentionPagedOp::add_breakers(Breakers& breakers) {
  add_sglang_breakers(breakers);
  add_dtype_breakers(breakers);
  add_head_breakers(breakers);
  add_batch_breakers(breakers);
  add_score_breakers(breakers);

  TensorBreakers tensors(breakers, kPrefix, add_results_and_widen);
  const auto cache = [](const char* name) {
    return Target{.argument = name, .any_strides = true, .has_contiguous_rows = true};
  };
  TensorBreakers::Targets inputs{cache("k_cache")};
  for (const char* name : {"q", "qv", "cache_seqlens", "page_table", "cu_seqlens_q", "q_descale",
                           "k_descale", "v_descale", "sinks"})
    inputs.push_back(strided(name));
  const TensorBreakers::Targets outputs{strided("out"), strided("lse")};
  tensors.shape(outputs);
  tensors.dtype(outputs);
  tensors.device(inputs, cache("v_cache"));
  tensors.device(outputs, cache("v_cache"));
  inputs.push_back(cache("v_cache"));
  tensors.safe_to_launch({.first = cache("v_cache"), .inputs = inputs, .outputs = outputs});
  for (const Target& output : outputs) tensors.self_overlap(output);
}

}  // namespace kvassay::ops
