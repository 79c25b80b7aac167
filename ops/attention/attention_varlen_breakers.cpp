#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "harness/generation/tensor_breakers.h"
#include "harness/generation/tensors.h"
#include "harness/generation/views.h"
#include "ops/attention/attention_varlen.h"

namespace kvassay::ops {
namespace {

constexpr std::array<const char*, 3> kQkv{"q", "k", "v"};

// Corrupts a random, non-empty subset of the last `count` of q, k and v, and returns their names.
std::string corrupt_some(Case& call, Draw& draw, int count, const auto& corrupt) {
  const int64_t chosen = draw.between(1, (1 << count) - 1) << (3 - count);
  std::vector<std::string> names;
  for (size_t i = 0; i < kQkv.size(); ++i) {
    if ((chosen >> i & 1) == 0) continue;
    corrupt(call.tensor(kQkv.at(i)));
    names.emplace_back(kQkv.at(i));
  }
  return fmt::to_string(fmt::join(names, ", "));
}

void add_qkv_breakers(Breakers& breakers) {
  breakers.add("qkv.layout", [](Case& call, Draw& draw) {
    return "NPU packed attention requires q, k, and v in [T, N, D] layout; invalid tensors: " +
           corrupt_some(call, draw, 3, [&](TensorData& tensor) {
             tensor.reshape(Integers(draw.pick({0, 1, 2, 4}), 2));
           });
  });
  breakers.add("qkv.device", [](Case& call, Draw& draw) {
    return "NPU packed attention requires q, k, and v on the same NPU; invalid tensors: " +
           corrupt_some(call, draw, 2, [](TensorData& tensor) { tensor.on_host = true; });
  });
  breakers.add("qkv.dtype", [](Case& call, Draw& draw) {
    Victim victim{call, draw, call.tensor(kQkv.at(draw.below(3))), "", 0};
    change_dtype(victim);
    return "NPU packed attention requires q, k, and v with the same dtype";
  });
  TensorBreakers tensors(breakers, "NPU packed attention requires ");
  tensors.on({"v"}, "counts", [](Victim& victim) {
    change_extent(victim, victim.draw.below(2));
    return "matching K/V token and head counts";
  });
  tensors.on({"k"}, "head_size", [](Victim& victim) {
    change_extent(victim, 2);
    return "matching Q/K head dimensions";
  });
}

// Changes the values that the op checks: the host copy's if there is one.
void set_checked_values(Case& call, const std::string& name, const Integers& values) {
  const bool has_copy = call.has(name + "_host");
  if (has_copy) call.set(name + "_host", values);
  if (!has_copy || call.tensor(name).length() != std::ssize(values)) call.set(name, int64s(values));
}

void add_boundary_breakers(Breakers& breakers, const std::string& name) {
  TensorBreakers tensors(breakers, name + " ");
  const auto on_values = [&](const std::string& check, auto corrupt) {
    tensors.on({name}, check, [corrupt](Victim& victim) {
      Integers values = victim.tensor.integers();
      std::string message = corrupt(values, victim.draw);
      set_checked_values(victim.call, victim.name, values);
      return message;
    });
  };
  tensors.on({name}, "required", [](Victim& victim) {
    victim.call.erase(victim.name);
    return "is required for NPU packed attention";
  });
  tensors.on({name}, "type", [](Victim& victim) {
    if (victim.draw.one_in(2)) {
      change_dtype(victim, {DType::kInt32, DType::kInt64});
    } else {
      victim.tensor.reshape(victim.draw.pick<Integers>({{}, {victim.tensor.length(), 1}}));
    }
    return "must be a 1D int32 or int64 tensor";
  });
  tensors.on({name}, "host_length", [](Victim& victim) {
    Integers copy = victim.tensor.integers();
    copy.resize(victim.draw.pick({std::ssize(copy) + 1, std::ssize(copy) - 1, 0}));
    victim.call.set(victim.name + "_host", copy);
    return "and its host copy must have the same length";
  });
  on_values("start", [](Integers& values, Draw& draw) {
    values[0] = draw.pick({0, 0, 1, -1, int64_t{1} << 32});
    if (values[0] == 0) values.resize(draw.below(2));
    return "must start with 0 and contain at least one sequence";
  });
  on_values("end", [](Integers& values, Draw& draw) {
    const int64_t total = values.back();
    values.back() += draw.pick({1, -1, int64_t{1} << 32});
    return fmt::format("must end at the packed token count {}, got {}", total, values.back());
  });
  on_values("order", [](Integers& values, Draw& draw) {
    const int64_t place = draw.between(1, std::ssize(values) - 1);
    values.insert(values.begin() + place, draw.pick({values[place - 1] - 1, values[place] + 1}));
    return "must be non-decreasing";
  });
}

// Adds a sequence to the end of one side's boundaries.
void append_sequence(Case& call, const std::string& name, int64_t length) {
  Integers values = call.tensor(name).integers();
  values.push_back(values.back() + length);
  set_checked_values(call, name, values);
}

void add_sequence_breakers(Breakers& breakers) {
  breakers.add("cu_seqlens_k.batch", [](Case& call, Draw& draw) {
    append_sequence(call, draw.one_in(2) ? "cu_seqlens_q" : "cu_seqlens_k", 0);
    return "cu_seqlens_q and cu_seqlens_k must describe the same batch";
  });
  const auto add_one_sided_sequence = [](Case& call, Draw& draw) {
    const int64_t queries = draw.below(2);
    append_sequence(call, "cu_seqlens_q", queries);
    append_sequence(call, "cu_seqlens_k", 1 - queries);
    set_extent(call, {"q"}, 0, call.tensor("q").length() + queries);
    set_extent(call, {"k", "v"}, 0, call.tensor("k").length() + 1 - queries);
    call.set("allow_empty", false);
    return "NPU packed attention does not support a sequence that is empty only on the query or "
           "key/value side";
  };
  breakers.add("allow_empty.required", add_one_sided_sequence, ErrorKind::kNotImplementedError);
}

void add_range_breakers(Breakers& breakers) {
  TensorBreakers tensors(breakers, "attention_varlen: ");
  tensors.on({"q"}, "dtype", [](Victim& victim) {
    change_dtype(victim, {DType::kFloat16, DType::kBfloat16, DType::kFloat32});
    for (const char* name : {"k", "v"}) victim.call.tensor(name).convert(victim.tensor.dtype);
    return "q must have dtype torch.float16, torch.bfloat16 or torch.float32, got " +
           torch_name(victim.tensor.dtype);
  });
  tensors.on({"q"}, "heads", [](Victim& victim) {
    set_extent(victim.call, {"q"}, 1, victim.draw.pick({0, 0, -1}));
    return fmt::format("q must have at least one head, got {}", victim.tensor.shape[1]);
  });
  tensors.on({"k"}, "heads", [](Victim& victim) {
    set_extent(victim.call, {"k", "v"}, 1, victim.draw.pick({0, 0, -1}));
    return fmt::format("k must have at least one head, got {}", victim.tensor.shape[1]);
  });
  tensors.on({"q"}, "head_groups", [](Victim& victim) {
    const int64_t kv_heads = victim.draw.between(2, 4);
    set_extent(victim.call, {"k", "v"}, 1, kv_heads);
    set_extent(victim.call, {"q"}, 1, victim.draw.pick({1, kv_heads + 1, 2 * kv_heads - 1}));
    return fmt::format("q's {} heads must be a multiple of k's {}", victim.tensor.shape[1],
                       kv_heads);
  });
  tensors.on({"q"}, "head_size", [](Victim& victim) {
    set_extent(victim.call, {"q", "k"}, 2, victim.draw.pick({0, 577, -1}));
    return fmt::format("q must have a head size from 1 to 576, got {}", victim.tensor.shape[2]);
  });
  tensors.on({"v"}, "head_size", [](Victim& victim) {
    set_extent(victim.call, {"v"}, 2, victim.draw.pick({0, 577, -1}));
    return fmt::format("v must have a head size from 1 to 576, got {}", victim.tensor.shape[2]);
  });
  breakers.add("softmax_scale.finite", [](Case& call, Draw& draw) {
    call.set("softmax_scale", draw.pick<double>({NAN, INFINITY, -INFINITY}));
    return "attention_varlen: softmax_scale must be finite";
  });
}

// With host copies, a breaker may corrupt the boundaries' memory without breaking their own rules.
void add_results_and_copies(Case& call) {
  call.set("return_softmax_lse", true);
  add_results(call);
  for (const std::string name : {"cu_seqlens_q", "cu_seqlens_k"})
    call.set(name + "_host", call.tensor(name).integers());
}

}  // namespace

void AttentionVarlenOp::add_breakers(Breakers& breakers) {
  add_qkv_breakers(breakers);
  add_boundary_breakers(breakers, "cu_seqlens_q");
  add_boundary_breakers(breakers, "cu_seqlens_k");
  add_sequence_breakers(breakers);
  add_range_breakers(breakers);

  TensorBreakers tensors(breakers, "attention_varlen: ", add_results_and_copies);
  const Target q = strided("q");
  const Target query_bounds = strided("cu_seqlens_q");
  const Target key_bounds = strided("cu_seqlens_k");
  const TensorBreakers::Targets outputs{strided("out"), strided("lse")};
  tensors.shape(outputs);
  tensors.dtype(outputs);
  tensors.device({query_bounds, key_bounds}, q);
  tensors.device(outputs, q);
  tensors.safe_to_launch({.first = q,
                          .inputs = {q, strided("k"), strided("v"), query_bounds, key_bounds},
                          .outputs = outputs});
  for (const Target& output : outputs) tensors.self_overlap(output);
}

}  // namespace kvassay::ops
