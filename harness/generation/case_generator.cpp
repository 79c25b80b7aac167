#include "harness/generation/case_generator.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "harness/generation/breakers.h"
#include "harness/generation/views.h"

namespace kvassay::harness {
namespace {

enum Intent : uint8_t { kValid, kSpoiled, kRefused };
// Many spoiled calls turn out valid, since the op skips the value or it lies just inside.
constexpr std::array<int64_t, 3> kIntentWeights{52, 26, 22};

constexpr size_t kSeedBytes = 8;
constexpr size_t kShapeBytes = 4;  // The op and the scale.

Conditions draw_conditions(const Op& op, Conditions conditions, Draw& draw) {
  conditions.schedule_seed = draw.bits() >> 32;
  conditions.multiprocessors = draw.pick({1, 1, 2, 3});
  conditions.graph = draw.one_in(16);
  const std::vector<std::string_view> variants = op.variants();
  const int64_t variant = draw.below(3 * std::ssize(variants));
  if (variant < std::ssize(variants)) conditions.variant = variants[variant];
  return conditions;
}

// Leaves `status` out, or sets it beforehand, which no op may undo.
void vary_status(const Op& op, Case& call, Draw& draw) {
  const int64_t style = draw.below(16);
  if (op.find_parameter(kStatus) == nullptr) return;
  if (style == 14) call.conditions.without_status = true;
  if (style == 15) call.set(kStatus, TensorData::single(DType::kInt32, 1));
}

}  // namespace

FuzzProfile FuzzProfile::of(std::string_view backend) {
  // A GPU has to allocate and clear what a spread call spans, which takes milliseconds.
  if (backend == "cuda") return {{2000, 5000, 2700, 298, 2}, 4000, int64_t{10} << 30};
  return {{1500, 5500, 2600, 400, 0}, 50, int64_t{512} << 30};
}

CaseGenerator::CaseGenerator(std::span<const Op* const> ops, const FuzzProfile& profile)
    : ops_(ops.begin(), ops.end()), profile_(profile) {
  for (const Op* op : ops) {
    op_weights_.push_back(op->fuzz_weight());
    for (const Breaker& breaker : op->breakers()) breakers_.emplace_back(op, &breaker);
  }
}

Case CaseGenerator::operator()(std::span<const uint8_t> input) const {
  std::array<uint8_t, kInputBytes> padded{};
  std::copy_n(input.begin(), std::min(input.size(), kInputBytes), padded.begin());
  std::span<const uint8_t> rest = padded;
  const auto take = [&](size_t bytes) {
    return std::exchange(rest, rest.subspan(bytes)).first(bytes);
  };
  const auto take_seed = [&] {
    uint64_t seed = 0;
    std::memcpy(&seed, take(kSeedBytes).data(), kSeedBytes);
    return seed;
  };

  static_assert(kMixBytes == kSeedBytes);
  Draw mix(take_seed(), Scale::kTiny);
  const uint64_t seed = take_seed();
  Draw shape(seed, Scale::kTiny, take(kShapeBytes));
  const Op& op = *ops_[shape.weighted(op_weights_)];
  const auto scale = static_cast<Scale>(shape.weighted(profile_.scale_weights));

  const size_t intent = mix.weighted(kIntentWeights);
  if (intent == kRefused) {
    const auto [owner, breaker] = breakers_[mix.below(std::ssize(breakers_))];
    Draw draw(mix.bits(), std::min(scale, Scale::kSmall));
    Case call = generate_refused(*owner, *breaker, draw);
    call.conditions = draw_conditions(*owner, call.conditions, draw);
    return call;
  }

  Draw draw(seed, scale, rest);
  Case call = op.generate(draw);
  call.conditions = draw_conditions(op, call.conditions, draw);
  vary_status(op, call, draw);
  if (intent == kSpoiled) op.spoil(call, mix);
  if (mix.one_in(profile_.spread_odds) && scale <= Scale::kMedium) {
    op.spread(call, profile_.address_space, mix);
  }
  vary_views(op, call, draw);
  return call;
}

}  // namespace kvassay::harness
