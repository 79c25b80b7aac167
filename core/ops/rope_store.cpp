#include "core/ops/rope_store.h"

#include "core/arithmetic.h"
#include "core/tensor_rules.h"

namespace kvassay {

template <>
const RuleSet& rules_of<RopeStoreArgs>() {
  static const RuleSet all = [] {
    using Args = RopeStoreArgs;
    using Arg = Operand<Args>;
    TensorRules<Args> rules("rope_store", "");
    const Arg q = Arg::of("q", &Args::q);
    const Arg k = Arg::of("k", &Args::k);
    const Arg v = Arg::of("v", &Args::v);
    const Arg positions = Arg::of("positions", &Args::positions);
    const Arg slots = Arg::of("slots", &Args::slots);
    const Arg k_pool = Arg::of("k_pool", &Args::k_pool);
    const Arg v_pool = Arg::of("v_pool", &Args::v_pool);
    const Arg table = Arg::of("cos_sin_cache", &Args::cos_sin_cache);
    const auto has_shape = [](const Tensor& tensor, const std::array<int64_t, 3>& shape) {
      return std::ranges::equal(tensor.extents(), shape);
    };

    for (const Arg& arg : {q, k, v}) rules.rank(arg, 3, "rope_pool_fused expects q/k/v to be 3-D");
    for (const Arg& arg : {positions, slots})
      rules.rank(arg, 1, "rope_pool_fused expects positions/slots to be 1-D");
    for (const Arg& arg : {k_pool, v_pool})
      rules.rank(arg, 3, "rope_pool_fused expects pool tensors to be 3-D");
    rules.on(q, "shape", "q shape must be [num_tokens, num_qo_heads, head_dim], got {shape}",
             [=](const Tensor& got, const Args& args) {
               return broken_if(
                   !has_shape(got, {got.shape[0], args.num_qo_heads.value_or(got.shape[1]),
                                    args.head_dim.value_or(got.shape[2])}),
                   got.extents());
             });
    rules.on(k, "shape", "k shape must be [num_tokens, num_kv_heads, head_dim], got {shape}",
             [=](const Tensor& got, const Args& args) {
               return broken_if(
                   !has_shape(got, {args.q.shape[0], args.num_kv_heads.value_or(got.shape[1]),
                                    args.q.shape[2]}),
                   got.extents());
             });
    const auto same_shape = [&](const Arg& arg, const Arg& first) {
      rules.on(
          arg, "shape", "{name} shape must match " + first.label + " shape, got {shape} vs {other}",
          [get = first.get](const Tensor& got, const Args& args) {
            const auto wanted = get(args, 0)->extents();
            return broken_if(!std::ranges::equal(got.extents(), wanted), got.extents(), wanted);
          });
    };
    same_shape(v, k);
    for (const Arg& arg : {positions, slots}) {
      rules.on(arg, "length", "positions/slots must have one entry per token",
               [](const Tensor& got, const Args& args) {
                 return broken_if(got.shape[0] != args.q.shape[0]);
               });
    }
    rules.on(k_pool, "shape", "k_pool has incompatible shape {shape}",
             [=](const Tensor& got, const Args& args) {
               return broken_if(!has_shape(got, {got.shape[0], args.k.shape[1], args.k.shape[2]}),
                                got.extents());
             });
    same_shape(v_pool, k_pool);
    const auto differs = [](const Tensor& got, const Args& args) {
      return broken_if(got.dtype != args.q.dtype);
    };
    for (const Arg& arg : {k, v}) rules.on(arg, "dtype", "q/k/v dtypes must match", differs);
    for (const Arg& arg : {k_pool, v_pool})
      rules.on(arg, "dtype", "pool dtypes must match q/k/v dtype", differs);
    constexpr ErrorKind kFromCpp = ErrorKind::kRuntimeError;
    for (const Arg& arg : {positions, slots}) {
      rules.on(
          arg, "dtype", "rope_pool_fused: positions/slots must be int32",
          [](const Tensor& got, const Args&) {
            return broken_if(got.dtype != DType::kInt32 && got.dtype != DType::kInt64);
          },
          kFromCpp);
    }
    rules.on(
        q, "even", "rope_pool_fused: head_dim must be even",
        [](const Tensor& got, const Args& args) {
          return broken_if(!args.cos_sin_cache && !args.rotary_dim && got.shape[2] % 2 != 0);
        },
        kFromCpp);
    rules.on(
        q, "type", "rope_pool_fused: unsupported dtype",
        [](const Tensor& got, const Args&) { return broken_if(!is_model_dtype(got.dtype)); },
        kFromCpp);

    rules.worded_with("rope_store: ");
    rules.add("rope_base.or_table", "rope_store: give either cos_sin_cache or rope_base",
              [](const Args& args) {
                return broken_if(args.cos_sin_cache.has_value() == args.rope_base.has_value());
              });
    rules.finite("rope_base", &Args::rope_base, "at least 1", [](float base) { return base >= 1; });
    rules.rank(table, 2);
    rules.dtype(table, DType::kFloat32);
    rules.on(table, "columns", "{name} must have rotary_dim={n} columns, got {actual}",
             [](const Tensor& got, const Args& args) {
               return broken_if(args.rotary_dim.value_or(got.shape[1]) != got.shape[1],
                                args.rotary_dim.value_or(0), got.shape[1]);
             });
    rules.add(
        "rotary_dim.even",
        "rope_store: the rotated part of a head must be even and from 0 to head_dim={d}, got {n}",
        [](const Args& args) {
          const int64_t dims = args.rotated_dims();
          return broken_if(dims < 0 || dims > args.q.shape[2] || dims % 2 != 0, args.q.shape[2],
                           dims);
        });
    rules.on(q, "head_limit",
             "q and k may have at most " + to_text(kMostRotatedHeads) +
                 " heads together, of up to " + to_text(kMostRotatedHeadSize) +
                 " elements, got {n} of {d}",
             [](const Tensor& got, const Args& args) {
               const int64_t heads = saturating_add(got.shape[1], args.k.shape[1]);
               return broken_if(heads > kMostRotatedHeads || got.shape[2] > kMostRotatedHeadSize,
                                heads, got.shape[2]);
             });
    rules.safe_on_one_gpu({q, {v, positions, slots, table}, {q, k, k_pool, v_pool}});
    return rules;
  }();
  return all;
}

template void check(const RopeStoreArgs& args);

}  // namespace kvassay
