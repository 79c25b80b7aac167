// Laws of the canary ops. None takes its answer from the reference.
#include <rapidcheck.h>

#include <map>

#include "harness/generation/tensors.h"
#include "harness/judging/sequence.h"
#include "ops/canary/canary_context.h"
#include "property_tests/canary_world.h"

namespace kvassay::properties {
namespace {

using harness::Expectation;
using harness::int64s;

class Canary : public Property {
 protected:
  // The last call, with the values that the backend left in its storages.
  Case after(const std::vector<Case>& calls) {
    Tensors state;
    Case call;
    for (const Case& next : calls) {
      if (!call.op.empty()) {
        for (const auto& [name, tensor] : run(call)) state[name] = tensor;
      }
      call = harness::Storages().fill(next);
      for (const auto& [name, tensor] : state) {
        if (call.has(name)) call.set(name, tensor);
      }
    }
    return call;
  }

  Case verify_of_all(const CanaryWorld& world) {
    const Integers& ends = world.lengths();
    return after({world.plan(world.zeros(), ends, world.total()), world.write(world.zeros(), ends),
                  world.plan(ends, ends, world.total()), world.verify(world.total())});
  }
};

TensorData int32(int64_t value) { return TensorData::single(DType::kInt32, value); }

// A later point in each request, the last of `steps` being its end.
Integers advance(const Integers& prefixes, const CanaryWorld& world, int64_t steps, Draw& draw) {
  Integers ends = world.lengths();
  for (size_t i = 0; i < ends.size() && steps > 1; ++i)
    ends[i] = prefixes[i] + draw.extent(ends[i] - prefixes[i]);
  return ends;
}

TEST_F(Canary, VerifyAcceptsWhatWriteStored) {
  for_all([&](Draw& draw) {
    const CanaryWorld world(draw);
    Case call = verify_of_all(world);
    call.expect = Expectation{.tensors = {{"violation_write_index", int32(0)},
                                          {"slot_run_counter", int64s({2 * world.total()})}}};
    require_passes(call);
  });
}

TEST_F(Canary, AChainWrittenInAnyChunksEqualsOneWrittenAtOnce) {
  for_all([&](Draw& draw) {
    const CanaryWorld world(draw);
    std::vector<Case> calls;
    Integers prefixes = world.zeros();
    for (int64_t steps = draw.between(2, 5); steps > 0; --steps) {
      const Integers ends = advance(prefixes, world, steps, draw);
      calls.push_back(world.plan(prefixes, ends, world.total()));
      calls.push_back(world.write(std::exchange(prefixes, ends), ends));
    }
    calls.back().expect =
        Expectation{.tensors = {{"canary_buf", verify_of_all(world).tensor("canary_buf")}}};
    require_passes(CanaryWorld::sequence(calls));
  });
}

TEST_F(Canary, AnyFlippedBitIsReportedWithItsReason) {
  for_all([&](Draw& draw) {
    const CanaryWorld world(draw);
    Case call = verify_of_all(world);
    const int64_t position = draw.below(world.lengths()[0]);
    const int64_t slot = world.slot(0, position);
    const CanaryContext context = ops::view_context(call);
    const bool is_hashed =
        context.real_kv_hash_mode != RealKvHashMode::kNone && !context.real_kv_sources.empty();
    const int64_t word = draw.below(ops::kSlotWords + (is_hashed ? 1 : 0));

    if (word < ops::kSlotWords) {
      ops::slot_word(context.canary_buf, slot, word) ^=
          static_cast<int64_t>(uint64_t{1} << draw.below(64));
    } else {
      const RealKvSource& source =
          context.real_kv_sources[draw.below(std::ssize(context.real_kv_sources))];
      const int64_t byte =
          draw.below(context.real_kv_hash_mode == RealKvHashMode::kAll ? source.read_bytes : 16);
      const int64_t page =
          slot / source.page_size * source.tensor.shape[1] * element_bytes(source.tensor.dtype);
      source.tensor
          .as<uint8_t>()[page + slot % source.page_size * source.num_bytes_per_token + byte] ^=
          1 << draw.below(8);
    }
    constexpr std::array kReasons{kReasonVerifyToken, kReasonPosition, kReasonChainHash,
                                  kReasonRealKvHash, kReasonRealKvHash};
    std::map<int64_t, int64_t> wanted{{slot, kReasons.at(word)}};
    if (word < ops::kRealKvHash && position + 1 < world.lengths()[0])
      wanted[world.slot(0, position + 1)] = kReasonChainHash;

    const Tensors got = run(call);
    RC_ASSERT(got.at("violation_write_index").get(0) == std::ssize(wanted));
    std::map<int64_t, int64_t> reported;
    for (int64_t row = 0; row < std::ssize(wanted); ++row) {
      reported[got.at("violation_ring").get(row * 8 + 1)] =
          got.at("violation_ring").get(row * 8 + 7);
    }
    RC_ASSERT(reported == wanted);
  });
}

TEST_F(Canary, APlanOverflowsExactlyAtCapacityPlusOne) {
  for_all([&](Draw& draw) {
    const CanaryWorld world(draw);
    for (const int64_t spare : {1, 0, -1}) {
      Case call = harness::Storages().fill(
          world.plan(world.lengths(), world.lengths(), world.total() + spare));
      call.expect = Expectation{
          .tensors = {{"enable", int32(spare >= 0 ? 1 : 0)},
                      {"verify_num_valid", int32(world.total() + std::min<int64_t>(spare, 0))}}};
      require_passes(call);
    }
  });
}

// As an engine does: the same buffers at each step, on any stream, and often from the same graph.
TEST_F(Canary, StepsThatReuseBuffersStreamsAndGraphsRaiseNoAlarm) {
  for_all([&](Draw& draw) {
    const CanaryWorld world(draw);
    const int64_t capacity = draw.pick({world.total(), world.total() / 2});
    std::vector<Case> calls;
    Integers prefixes = world.zeros();
    for (int64_t steps = draw.between(2, 6); steps > 0; --steps) {
      const Integers ends = advance(prefixes, world, steps, draw);
      calls.insert(calls.end(), {world.plan(prefixes, ends, capacity), world.verify(capacity),
                                 world.write(prefixes, ends)});
      // Now and then a request is retracted, and its tokens are written again.
      prefixes = ends;
      if (draw.one_in(3)) prefixes[0] = draw.extent(prefixes[0]);
    }
    for (Case& call : calls) {
      call.conditions = {.graph = !draw.one_in(4),
                         .stream = draw.below(harness::Conditions::kStreams)};
      if (call.op != "plan")
        call.expect = Expectation{.tensors = {{"violation_write_index", int32(0)}}};
    }
    require_passes(CanaryWorld::sequence(calls));
  });
}

}  // namespace
}  // namespace kvassay::properties
