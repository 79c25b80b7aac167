#include <rapidcheck.h>

#include "harness/generation/reals.h"
#include "harness/generation/tensors.h"
#include "property_tests/property.h"

namespace kvassay::properties {
namespace {

class Attention : public Property {};

void copy_tokens(const TensorData& from, int64_t first, TensorData& to, int64_t place,
                 int64_t count) {
  const int64_t bytes = from.row_count() * element_bytes(from.dtype);
  std::copy_n(from.bytes.begin() + first * bytes, count * bytes, to.bytes.begin() + place * bytes);
}

TEST_F(Attention, ASequenceIgnoresItsNeighboursAndTheirOrder) {
  for_all([&](Draw& draw) {
    const int64_t queries = 1 + draw.extent({2, 9, 40, 40, 40});
    const int64_t keys = draw.extent({3, 70, 140, 140, 140});
    testing::AttentionSizes sizes{draw_float_dtype(draw), {queries},         {keys},
                                  draw.pick({2, 6}),      draw.pick({1, 2}), draw.pick({3, 8, 20})};
    Case alone = attention_case(sizes, draw);
    alone.set("causal", draw.one_in(2));
    const Tensors wanted = run(alone);

    const int64_t others = draw.between(1, 4);
    const int64_t place = draw.between(0, others);
    sizes.queries = draw.lengths(others, 40);
    sizes.keys = draw.lengths(others, 100);
    sizes.queries.insert(sizes.queries.begin() + place, queries);
    sizes.keys.insert(sizes.keys.begin() + place, keys);
    const int64_t first_query = harness::running_sum(sizes.queries)[place];
    Case packed = attention_case(sizes, draw);
    packed.set("causal", alone.flag("causal"));
    for (const std::string name : {"q", "k", "v"}) {
      TensorData& tensor = packed.tensor(name);
      if (draw.one_in(3)) std::ranges::fill(tensor.bytes, std::byte{0xFF});  // NaN in every format.
      copy_tokens(alone.tensor(name), 0, tensor,
                  name == "q" ? first_query : harness::running_sum(sizes.keys)[place],
                  alone.tensor(name).length());
    }

    // A sequence's tiles start where it does, so even the rounding is the same.
    const Tensors got = run(packed);
    TensorData out = wanted.at("out");
    copy_tokens(got.at("out"), first_query, out, 0, queries);
    RC_ASSERT(std::ranges::equal(out.bytes, wanted.at("out").bytes));
    for (int64_t i = 0; i < wanted.at("lse").count(); ++i) {
      const std::byte* lse =
          got.at("lse").at(i / queries * got.at("lse").shape[1] + first_query + i % queries);
      RC_ASSERT(load_real(DType::kFloat32, lse) ==
                load_real(DType::kFloat32, wanted.at("lse").at(i)));
    }
  });
}

}  // namespace
}  // namespace kvassay::properties
