#include "tests/support/attention.h"

#include "core/named_call.h"
#include "harness/generation/reals.h"
#include "harness/generation/tensors.h"

namespace kvassay::testing {

using harness::Case;
using harness::Integers;
using harness::TensorData;

Case attention_case(const AttentionSizes& sizes, harness::Draw& draw) {
  const Integers query_bounds = harness::running_sum(sizes.queries);
  const Integers key_bounds = harness::running_sum(sizes.keys);
  const auto normal = [&](int64_t tokens, int64_t heads) {
    return harness::real_tensor(sizes.dtype, {tokens, heads, sizes.head_size},
                                [&](int64_t) { return about_normal(draw); });
  };
  Case call{.op = "attention_varlen"};
  call.set("q", normal(query_bounds.back(), sizes.heads));
  call.set("k", normal(key_bounds.back(), sizes.kv_heads));
  call.set("v", normal(key_bounds.back(), sizes.kv_heads));
  call.set("cu_seqlens_q", harness::int64s(query_bounds));
  call.set("cu_seqlens_k", harness::int64s(key_bounds));
  call.set("return_softmax_lse", true);
  call.set("allow_empty", true);
  return call;
}

Case with_keys(Case call, const Integers& begins, const Integers& ends) {
  const Integers bounds = call.tensor("cu_seqlens_k").integers();
  Integers lengths(begins.size());
  for (const char* name : {"k", "v"}) {
    TensorData& tensor = call.tensor(name);
    const int64_t token_bytes = tensor.row_count() * element_bytes(tensor.dtype);
    std::vector<std::byte> kept;
    for (size_t i = 0; i < begins.size(); ++i) {
      const auto first = tensor.bytes.begin() + bounds[i] * token_bytes;
      kept.insert(kept.end(), first + begins[i] * token_bytes, first + ends[i] * token_bytes);
      lengths[i] = ends[i] - begins[i];
    }
    tensor.shape[0] = std::ssize(kept) / token_bytes;
    tensor.bytes = kept;
  }
  call.set("cu_seqlens_k", harness::int64s(harness::running_sum(lengths)));
  return call;
}

Case paged_twin(const Case& packed, int64_t page_size, harness::Draw& draw) {
  const Integers bounds = packed.tensor("cu_seqlens_k").integers();
  Integers lengths;
  for (size_t i = 1; i < bounds.size(); ++i) lengths.push_back(bounds[i] - bounds[i - 1]);
  const int64_t columns = (harness::largest(lengths) + page_size - 1) / page_size;
  TensorData table =
      TensorData::list(DType::kInt32, draw.fork().permutation(std::ssize(lengths) * columns));
  table.shape = {std::ssize(lengths), columns};

  Case call{.op = "attention_paged"};
  for (const std::string name : {"k", "v"}) {
    const TensorData& tokens = packed.tensor(name);
    const int64_t token_bytes = tokens.row_count() * element_bytes(tokens.dtype);
    TensorData cache = TensorData::filled(
        tokens.dtype, {table.count(), page_size, tokens.shape[1], tokens.shape[2]});
    std::ranges::fill(cache.bytes, std::byte{0xFF});  // NaN in every format.
    for (int64_t request = 0; request < std::ssize(lengths); ++request) {
      for (int64_t key = 0; key < lengths[request]; ++key) {
        const int64_t slot =
            table.get(request * columns + key / page_size) * page_size + key % page_size;
        std::copy_n(tokens.bytes.begin() + (bounds[request] + key) * token_bytes, token_bytes,
                    cache.bytes.begin() + slot * token_bytes);
      }
    }
    call.set(name + "_cache", cache);
  }
  for (const char* name : {"q", "causal", "invariant", "return_softmax_lse"}) {
    if (packed.has(name)) call.set(name, packed.args.at(name));
  }
  call.set("cu_seqlens_q",
           TensorData::list(DType::kInt32, packed.tensor("cu_seqlens_q").integers()));
  call.set("cache_seqlens", TensorData::list(DType::kInt32, lengths));
  call.set("page_table", table);
  return call;
}

Evaluation evaluate(const Case& call, harness::Backend& backend) {
  harness::Layout layout(op_of(call), call, harness::Packing::kGuarded);
  layout.add_workspace(backend.workspace_bytes(op_of(call), layout));
  const harness::Image image(layout);
  harness::Result result = backend.run(op_of(call), image);
  if (result.refusal) throw Error(*result.refusal);
  Evaluation evaluation{.outcome = std::move(result.outcome)};
  for (const auto& [name, placement] : layout.placements()) {
    if (placement.traits.is_output && name != kWorkspace)
      evaluation.outputs[name] = image.binding().load(name);
  }
  return evaluation;
}

}  // namespace kvassay::testing
