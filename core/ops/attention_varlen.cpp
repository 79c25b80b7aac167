// The first rules are SGLang's, from its Ascend backend, and keep their wording on every device.
#include "core/ops/attention_varlen.h"

#include <algorithm>
#include <cmath>

#include "core/tensor_rules.h"

namespace kvassay {
namespace {

using Args = AttentionVarlenArgs;
using Arg = Operand<Args>;
using Rules = TensorRules<Args>;
using Boundaries = std::vector<int64_t>;

// The arguments of one side: the queries or the keys.
struct Side {
  const char* name;
  std::optional<Tensor> Args::* tensor;
  std::optional<Boundaries> Args::* copy;
  Tensor Args::* tokens;
};

constexpr std::array<Side, 2> kSides{
    {{"cu_seqlens_q", &Args::cu_seqlens_q, &Args::cu_seqlens_q_host, &Args::q},
     {"cu_seqlens_k", &Args::cu_seqlens_k, &Args::cu_seqlens_k_host, &Args::k}}};

// Returns a breach that names those of q, k and v for which `is_wrong` is true, if there are any.
Breach name_the_wrong(const Args& args, const auto& is_wrong) {
  std::string names;
  for (const auto& [name, tensor] : {std::pair{"q", &args.q}, {"k", &args.k}, {"v", &args.v}}) {
    if (is_wrong(*tensor)) names.append(names.empty() ? "" : ", ").append(name);
  }
  return broken_if(!names.empty(), names);
}

void add_qkv_rules(Rules& rules) {
  const std::string lead = "NPU packed attention requires ";
  rules.add("qkv.layout", lead + "q, k, and v in [T, N, D] layout; invalid tensors: {names}",
            [](const Args& args) {
              return name_the_wrong(args, [](const Tensor& tensor) { return tensor.rank != 3; });
            });
  rules.add("qkv.device", lead + "q, k, and v on the same NPU; invalid tensors: {names}",
            [](const Args& args) {
              return name_the_wrong(
                  args, [&](const Tensor& tensor) { return tensor.device != args.q.device; });
            });
  rules.add("qkv.dtype", lead + "q, k, and v with the same dtype", [](const Args& args) {
    return broken_if(args.k.dtype != args.q.dtype || args.v.dtype != args.q.dtype);
  });
  rules.add("v.counts", lead + "matching K/V token and head counts", [](const Args& args) {
    return broken_if(args.k.shape[0] != args.v.shape[0] || args.k.shape[1] != args.v.shape[1]);
  });
  rules.add("k.head_size", lead + "matching Q/K head dimensions",
            [](const Args& args) { return broken_if(args.q.shape[2] != args.k.shape[2]); });
}

void add_side_rules(Rules& rules, const Side& side) {
  const std::string name = side.name;
  rules.add(name + ".required", name + " is required for NPU packed attention",
            [side](const Args& args) { return broken_if(!(args.*side.tensor)); });
  rules.add(name + ".type", name + " must be a 1D int32 or int64 tensor",
            [side](const Args& args) { return broken_if(!is_integer_list(*(args.*side.tensor))); });

  // If there is no host copy, the tensor could not be read, and a later rule refuses it.
  const auto on_values = [&](const std::string& check, const std::string& message, auto test) {
    rules.add(name + check, name + message, [side, test](const Args& args) {
      return args.*side.copy ? test(*(args.*side.copy), args) : Breach();
    });
  };
  on_values(".host_length", " and its host copy must have the same length",
            [side](const Boundaries& values, const Args& args) {
              return broken_if(std::ssize(values) != (args.*side.tensor)->shape[0]);
            });
  on_values(".start", " must start with 0 and contain at least one sequence",
            [](const Boundaries& values, const Args&) {
              return broken_if(values.size() < 2 || values.front() != 0);
            });
  on_values(".end", " must end at the packed token count {total}, got {last}",
            [side](const Boundaries& values, const Args& args) {
              const int64_t total = (args.*side.tokens).shape[0];
              return broken_if(values.back() != total, total, values.back());
            });
  on_values(".order", " must be non-decreasing", [](const Boundaries& values, const Args&) {
    return broken_if(!std::ranges::is_sorted(values));
  });
}

bool has_one_sided_sequence(const Args& args) {
  if (!args.cu_seqlens_q_host || !args.cu_seqlens_k_host) return false;
  const Boundaries& queries = *args.cu_seqlens_q_host;
  const Boundaries& keys = *args.cu_seqlens_k_host;
  for (size_t i = 1; i < queries.size(); ++i) {
    if ((queries[i] == queries[i - 1]) != (keys[i] == keys[i - 1])) return true;
  }
  return false;
}

void add_batch_rules(Rules& rules) {
  rules.add("cu_seqlens_k.batch", "cu_seqlens_q and cu_seqlens_k must describe the same batch",
            [](const Args& args) {
              return broken_if(args.cu_seqlens_q->shape[0] != args.cu_seqlens_k->shape[0]);
            });
  rules.add(
      "allow_empty.required",
      "NPU packed attention does not support a sequence that is empty only on the query or "
      "key/value side",
      [](const Args& args) { return broken_if(!args.allow_empty && has_one_sided_sequence(args)); },
      ErrorKind::kNotImplementedError);
}

void add_range_rules(Rules& rules, const Arg& q, const Arg& k, const Arg& v) {
  rules.on(q, "dtype",
           "{name} must have dtype torch.float16, torch.bfloat16 or torch.float32, got {dtype}",
           [](const Tensor& tensor, const Args&) {
             return broken_if(!is_model_dtype(tensor.dtype), tensor.dtype);
           });
  for (const Arg& arg : {q, k}) {
    rules.on(arg, "heads", "{name} must have at least one head, got {n}",
             [](const Tensor& tensor, const Args&) {
               return broken_if(tensor.shape[1] < 1, tensor.shape[1]);
             });
  }
  rules.on(q, "head_groups", "{name}'s {H} heads must be a multiple of k's {Hk}",
           [](const Tensor& tensor, const Args& args) {
             return broken_if(tensor.shape[1] % args.k.shape[1] != 0, tensor.shape[1],
                              args.k.shape[1]);
           });
  for (const Arg& arg : {q, v}) {
    rules.on(arg, "head_size",
             "{name} must have a head size from 1 to " + to_text(kMaxHeadSize) + ", got {n}",
             [](const Tensor& tensor, const Args&) {
               return broken_if(tensor.shape[2] < 1 || tensor.shape[2] > kMaxHeadSize,
                                tensor.shape[2]);
             });
  }
  rules.add(
      "softmax_scale.finite", "attention_varlen: softmax_scale must be finite",
      [](const Args& args) { return broken_if(!std::isfinite(args.softmax_scale.value_or(0))); });
}

RuleSet make_rules() {
  Rules rules("attention_varlen", "attention_varlen: ");
  const Arg q = Arg::of("q", &Args::q);
  const Arg k = Arg::of("k", &Args::k);
  const Arg v = Arg::of("v", &Args::v);
  const Arg query_bounds = Arg::of("cu_seqlens_q", &Args::cu_seqlens_q);
  const Arg key_bounds = Arg::of("cu_seqlens_k", &Args::cu_seqlens_k);
  const Arg out = Arg::of("out", &Args::out);
  const Arg lse = Arg::of("lse", &Args::lse);

  add_qkv_rules(rules);
  for (const Side& side : kSides) add_side_rules(rules, side);
  add_batch_rules(rules);
  add_range_rules(rules, q, k, v);

  rules.shape(out, [](const Args& args) {
    return std::array{args.q.shape[0], args.q.shape[1], args.v.shape[2]};
  });
  rules.same_dtype(out, q);
  rules.shape(lse, [](const Args& args) { return std::array{args.q.shape[1], args.q.shape[0]}; });
  rules.dtype(lse, DType::kFloat32);
  for (const Arg& arg : {query_bounds, key_bounds, out, lse}) rules.same_device(arg, q);
  rules.safe_to_launch(
      {.first = q, .inputs = {q, k, v, query_bounds, key_bounds}, .outputs = {out, lse}});
  for (const Arg& arg : {out, lse}) rules.no_self_overlap(arg);
  return rules;
}

bool is_readable(const std::optional<Tensor>& list) {
  return list && is_integer_list(*list) && !has_negative_extent_or_stride(*list) &&
         is_aligned(*list, element_bytes(list->dtype));
}

}  // namespace

template <>
const RuleSet& rules_of<AttentionVarlenArgs>() {
  static const RuleSet rules = make_rules();
  return rules;
}

template void check(const AttentionVarlenArgs& args);

void read_boundaries_and_check(const AttentionVarlenArgs& args, const ReadIntegers& read) {
  if (args.cu_seqlens_q_host && args.cu_seqlens_k_host) return check(args);
  Args complete = args;
  for (const Side& side : kSides) {
    if (args.*side.copy || !is_readable(args.*side.tensor)) continue;
    complete.*side.copy = read(*(args.*side.tensor));
  }
  check(complete);
}

}  // namespace kvassay
