#include "harness/generation/tensors.h"
#include "property_tests/property.h"

namespace kvassay::properties {
namespace {

class Topk : public Property {};

TensorData shared(const char* storage, const Integers& shape) {
  TensorData tensor = TensorData::without_values(DType::kInt32, shape);
  tensor.storage = storage;
  return tensor;
}

// Forward passes of one size, some from a graph, which may overwrite each other's slots.
TEST_F(Topk, GetReturnsWhatWasLastCapturedForEachSlot) {
  for_all([&](Draw& draw) {
    const int64_t tokens = 1 + draw.extent({1, 8, 40, 100, 100});
    const int64_t slots = tokens + draw.extent(2 * tokens);
    const int64_t layers = draw.between(1, 4);
    const int64_t k = draw.between(1, 8);
    const int64_t kd = k + draw.below(2);
    const TensorData device = shared("device", {tokens, layers, kd});
    const TensorData host = on_host(shared("host", {slots, layers, k}));

    Case sequence;
    const auto add = [&](const char* op, harness::ByName<harness::Argument> args) {
      sequence.calls.push_back(
          {.op = op,
           .args = std::move(args),
           .conditions = {.graph = draw.one_in(2),
                          .stream = draw.below(harness::Conditions::kStreams)}});
    };
    TensorData latest = TensorData::filled(DType::kInt32, {slots, layers, k});
    for (int64_t passes = draw.between(1, 3); passes > 0; --passes) {
      Integers places = draw.permutation(slots);
      places.resize(tokens);
      for (int64_t layer = 0; layer < layers; ++layer) {
        const TensorData indices = random_below(DType::kInt64, {tokens, kd}, 256, draw);
        add("topk_capture",
            {{"device_buffer", device}, {"layer_id", layer}, {"topk_indices", indices}});
        for (int64_t i = 0; i < tokens * k; ++i)
          latest.set((places[i / k] * layers + layer) * k + i % k, indices.get(i / k * kd + i % k));
      }
      add("topk_commit", {{"device_buffer", device},
                          {"out_cache_loc", harness::int64s(places)},
                          {"host_buffer", host}});
    }

    TensorData table = TensorData::filled(DType::kInt32, {1, slots});
    for (int64_t slot = 0; slot < slots; ++slot) table.set(slot, slot);
    add("topk_get", {{"host_buffer", host},
                     {"req_to_token", table},
                     {"req_pool_idx", int64_t{0}},
                     {"seqlen", slots + 1}});
    sequence.calls.back().expect = harness::Expectation{.tensors = {{"topk", latest}}};
    require_passes(sequence);
  });
}

}  // namespace
}  // namespace kvassay::properties
