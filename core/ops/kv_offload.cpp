#include "core/ops/kv_offload.h"

#include "core/tensor_rules.h"

namespace kvassay {

template <>
const RuleSet& rules_of<KvOffloadArgs>() {
  static const RuleSet all = [] {
    using Args = KvOffloadArgs;
    using Arg = Operand<Args>;
    TensorRules<Args> rules("kv_offload", "kv_offload: ");
    const Arg kv_indices = Arg::of("kv_indices", &Args::kv_indices);
    const Arg host_pages = Arg::of("host_pages", &Args::host_pages);
    const Arg page_indices = Arg::of("page_indices", &Args::page_indices);
    const Arg layers = Arg::of_list("layers", &Args::layers);

    rules.rank(kv_indices, 1);
    rules.add("token_count.length",
              "store_kv: token_ids has {n} entries but kv_indices has {m} entries",
              [](const Args& args) {
                const int64_t slots = args.kv_indices.shape[0];
                return broken_if(args.token_count.value_or(slots) != slots,
                                 args.token_count.value_or(0), slots);
              });
    rules.integers(kv_indices);
    rules.rank(host_pages, 4);
    rules.on(
        host_pages, "page_size", "{name} must have pages of at least one token, got shape {shape}",
        [](const Tensor& got, const Args&) { return broken_if(got.shape[2] < 1, got.extents()); });
    rules.on(host_pages, "layers", "{name} must have room for {n} layers, got {actual}",
             [](const Tensor& got, const Args& args) {
               return broken_if(got.shape[1] != std::ssize(args.layers), std::ssize(args.layers),
                                got.shape[1]);
             });
    rules.rank(layers, 2);
    rules.shape(layers, [](const Args& args) {
      return std::array{args.layers[0].tensor.shape[0], args.host_pages.shape[3]};
    });
    rules.same_dtype(layers, host_pages);
    rules.length(page_indices, &Args::whole_pages);
    rules.integers(page_indices);
    rules.on_host(host_pages);
    // The layers count as inputs here, because checking every pair of them for overlap would take
    // longer than a short copy.
    rules.safe_on_one_gpu({kv_indices, {kv_indices, page_indices, layers}, {}});
    rules.safe_views(/*inputs=*/{}, /*outputs=*/{host_pages});
    for (const Arg& arg : {layers, host_pages}) rules.no_self_overlap(arg);
    return rules;
  }();
  return all;
}

template void check(const KvOffloadArgs& args);

}  // namespace kvassay
