#include "harness/generation/case_generator.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>

#include "harness/generation/breakers.h"
#include "harness/generation/fitting.h"
#include "harness/generation/views.h"
#include "harness/specs/backend_abilities.h"

namespace kvassay::harness {
namespace {

constexpr size_t kSeedBytes = 8;
constexpr size_t kShapeBytes = 4;  // The op and the scale.

Conditions draw_conditions(const Op& op, Conditions conditions, Draw& draw) {
  conditions.schedule_seed = draw.bits() >> 32;
  // It takes eight for the guard's head to have two writing blocks for each of K and V.
  conditions.multiprocessors = draw.pick({1, 1, 2, 3, 8});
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

FuzzProfile FuzzProfile::of(std::string_view runs_on, Supports supports) {
  FuzzProfile profile{{1500, 5500, 2600, 400, 0}, 30, int64_t{512} << 30};
  if (abilities_of(runs_on).is_emulated && supports.empty()) profile.giant_odds = 50;
  // A GPU has to allocate and clear what a call with far offsets spans, which takes milliseconds.
  if (abilities_of(runs_on).is_gpu) profile = {{2000, 5000, 2700, 298, 2}, 4000, int64_t{10} << 30};
  if (supports.empty()) return profile;

  // A plug-in's kernel may be a loop in Python, and each of its calls is made twice.
  profile.scale_weights = {2000, 5200, 2550, 250, 0};
  profile.far_offset_odds = std::min<int64_t>(profile.far_offset_odds, 400);
  profile.supports = std::move(supports);
  return profile;
}

CaseGenerator::CaseGenerator(std::span<const Op* const> ops, FuzzProfile profile)
    : ops_(ops.begin(), ops.end()), profile_(std::move(profile)) {
  for (const Op* op : ops) {
    op_weights_.push_back(op->fuzz_weight());
    const Support* support = support_of(*op);
    for (const Breaker& breaker : op->breakers()) {
      if (support == nullptr || support->errors_of(breaker.rule) != Support::Errors::kSkip)
        breakers_.emplace_back(op, &breaker);
    }
  }
  if (breakers_.empty()) intent_weights_.back() = 0;
}

const Support* CaseGenerator::support_of(const Op& op) const {
  const auto found = profile_.supports.find(op.name());
  return found != profile_.supports.end() ? &found->second : nullptr;
}

Intent CaseGenerator::intent_of(std::span<const uint8_t> input) const {
  uint64_t seed = 0;
  std::copy_n(input.begin(), std::min(input.size(), kMixBytes), reinterpret_cast<uint8_t*>(&seed));
  return static_cast<Intent>(Draw(~seed, Scale::kTiny).weighted(intent_weights_));
}

Case CaseGenerator::refused_call(Scale scale, Draw& mix) const {
  const auto [op, breaker] = breakers_[mix.below(std::ssize(breakers_))];
  Draw draw(mix.bits(), std::min(scale, Scale::kSmall));
  const Support* support = support_of(*op);
  if (support == nullptr) {
    Case call = generate_refused(*op, *breaker, draw);
    call.conditions = draw_conditions(*op, call.conditions, draw);
    return call;
  }
  // Fitting the call may break an earlier rule, so the reference says what is due.
  draw.keep_to(&support->fuzzed);
  Case call = op->generate(draw);
  fit_call(call, *support, draw);
  try {
    Case broken = call;
    if (breaker->apply(broken, draw)) return support->adapted(std::move(broken));
  } catch (const std::out_of_range&) {
    return call;  // The breaker needs an argument that the kernel does not take.
  }
  return call;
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

  const Intent intent = intent_of(input);
  if (intent == Intent::kRefused) return refused_call(scale, mix);

  const Support* support = support_of(op);
  if (intent == Intent::kValid && mix.one_in(profile_.giant_odds)) {
    if (std::optional<Case> giant = op.giant(mix)) {
      giant->conditions.schedule_seed = mix.bits() >> 32;
      return *std::move(giant);
    }
  }
  Draw draw(seed, scale, rest);
  if (support != nullptr) draw.keep_to(&support->fuzzed);
  Case call = op.generate(draw);
  call.conditions = draw_conditions(op, call.conditions, draw);
  vary_status(op, call, draw);
  if (intent == Intent::kCorruptedNear) mix.stay_near();
  const bool takes_bad_data = support == nullptr || support->bad_data != Support::BadData::kSkip;
  if (intent != Intent::kValid && takes_bad_data) op.corrupt_indices(call, mix);
  if (mix.one_in(profile_.far_offset_odds) && scale <= Scale::kMedium &&
      (support == nullptr || support->far_offsets)) {
    op.add_far_offsets(call, profile_.address_space, mix);
  }
  vary_views(op, call, draw);
  if (support != nullptr) fit_call(call, *support, draw);
  return call;
}

}  // namespace kvassay::harness
