#include <rapidcheck.h>

#include "harness/generation/reals.h"
#include "harness/generation/tensors.h"
#include "harness/judging/memory_comparison.h"
#include "property_tests/property.h"

namespace kvassay::properties {
namespace {

using testing::AttentionSizes;
using testing::paged_twin;

class PagedAttention : public Property {};

AttentionSizes draw_sizes(Draw& draw) {
  const int64_t batch = draw.between(1, 4);
  AttentionSizes sizes{draw.pick<DType>({DType::kBfloat16, DType::kFloat16}),
                       draw.lengths(batch, draw.pick({4, 40})),
                       draw.lengths(batch, draw.at_scale({9, 140, 500, 500, 500})),
                       draw.pick({2, 6}),
                       draw.pick({1, 2}),
                       draw.pick({8, 72})};
  sizes.queries[0] += 1;
  return sizes;
}

int64_t draw_page_size(Draw& draw) { return draw.pick({1, 5, 16, 64}); }

Case with_variant(Case call, const char* variant) {
  call.conditions.variant = variant;
  return call;
}

TEST_F(PagedAttention, GivesThePackedResultWhateverThePages) {
  for_all([&](Draw& draw) {
    Case packed = attention_case(draw_sizes(draw), draw);
    packed.set("causal", draw.one_in(2));
    const Case paged = paged_twin(packed, draw_page_size(draw), draw);
    const auto exact = testing::evaluate(packed, *harness::make_reference_backend()).outcome;
    for (const auto& [name, tensor] : run(paged)) {
      if (exact.estimates.contains(name))
        RC_ASSERT(!harness::compare_floats(name, {}, exact.estimates.at(name), tensor));
    }
    // One kernel that splits nothing rounds alike, wherever the keys lie.
    packed.set("invariant", true);
    const char* variant = draw.one_in(2) ? "mma" : "tiled";
    const Case twin = paged_twin(packed, draw_page_size(draw), draw);
    RC_ASSERT(run(with_variant(twin, variant)).at("out").bytes ==
              run(with_variant(packed, variant)).at("out").bytes);
  });
}

TEST_F(PagedAttention, GivesTheSameResultSplitAsWhole) {
  for_all([&](Draw& draw) {
    Case split = paged_twin(attention_case(draw_sizes(draw), draw), draw_page_size(draw), draw);
    split.set("causal", draw.one_in(2));
    split.set("window_left", draw.pick({-1, -1, 70, 200}));
    split.set("sinks", harness::real_tensor(DType::kFloat32, {split.tensor("q").shape[1]},
                                            [&](int64_t) { return 3 * about_normal(draw); }));
    Case whole = split;
    whole.set("invariant", true);
    const Tensors wanted = run(whole);
    const Tensors got = run(with_variant(split, draw.one_in(2) ? "decode" : "mma_split"));
    // Values are at most 3, and each side rounds its weights and its result once.
    const double roundoff = wanted.at("out").dtype == DType::kFloat16 ? 0x1p-11 : 0x1p-8;
    for (const auto& [name, allowed] : {std::pair{"out", 4 * 3 * roundoff}, {"lse", 1e-4}}) {
      const TensorData& tensor = wanted.at(name);
      for (int64_t i = 0; i < tensor.count(); ++i) {
        RC_ASSERT(std::abs(load_real(tensor.dtype, tensor.at(i)) -
                           load_real(tensor.dtype, got.at(name).at(i))) <= allowed);
      }
    }
  });
}

TEST_F(PagedAttention, InInvariantModeARequestsBitsIgnoreItsBatch) {
  for_all([&](Draw& draw) {
    Case packed = attention_case(draw_sizes(draw), draw);
    packed.set("causal", draw.one_in(2));
    packed.set("invariant", true);
    const Case batch = draw.one_in(3) ? packed : paged_twin(packed, draw_page_size(draw), draw);

    Case alone = packed;
    for (const auto& [bounds, tensors] :
         {std::pair<std::string, std::vector<std::string>>{"cu_seqlens_q", {"q"}},
          {"cu_seqlens_k", {"k", "v"}}}) {
      const int64_t count = packed.tensor(bounds).get(1);
      alone.set(bounds, harness::int64s({0, count}));
      for (const std::string& name : tensors) {
        const Integers shape = packed.tensor(name).shape;
        alone.tensor(name).reshape({count, shape[1], shape[2]});
      }
    }
    if (batch.op != alone.op) alone = paged_twin(alone, draw_page_size(draw), draw);
    const std::vector<std::byte> wanted = run(alone).at("out").bytes;
    std::vector<std::byte> got = run(batch).at("out").bytes;
    got.resize(wanted.size());
    RC_ASSERT(got == wanted);
  });
}

}  // namespace
}  // namespace kvassay::properties
