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

constexpr size_t kShapeBytes = 4;  // These bytes choose the op and the scale.

Conditions draw_conditions(const Op& op, Conditions conditions, Draw& draw) {
  conditions.schedule_seed = draw.bits() >> 32;
  // The guard's head kernel needs eight multiprocessors to get two writing blocks for each of K and
  // V.
  conditions.multiprocessors = draw.pick({1, 1, 2, 3, 8});
  // Only on a whole H100 does a kernel split one row among dozens of blocks.
  if (draw.one_in(16)) conditions.multiprocessors = 132;
  conditions.graph = draw.one_in(16);
  const std::vector<std::string_view> variants = op.variants();
  const int64_t variant = draw.below(3 * std::ssize(variants));
  if (variant < std::ssize(variants)) conditions.variant = variants[variant];
  return conditions;
}

// Sometimes leaves `status` out, and sometimes sets it before the call, in which case the op must
// not clear it.
void vary_status(const Op& op, Case& call, Draw& draw) {
  const int64_t style = draw.below(16);
  if (op.find_parameter(kStatus) == nullptr) return;
  if (style == 14) call.conditions.without_status = true;
  if (style == 15) call.set(kStatus, TensorData::single(DType::kInt32, 1));
}

}  // namespace

// What the first bytes of an input decide.
struct CaseGenerator::Start {
  uint64_t mix_seed;
  uint64_t seed;
  const Op& op;
  Scale scale;
  std::vector<uint8_t> choices;  // The other bytes.
};

FuzzProfile FuzzProfile::of(std::string_view runs_on, Supports supports) {
  const BackendAbilities abilities = abilities_of(runs_on);
  const bool is_plugin = !supports.empty();
  FuzzProfile profile{{1500, 5500, 2600, 400, 0},
                      30,
                      {.address_space = int64_t{512} << 30,
                       .takes_long_batches = !abilities.has_one_memory,
                       .takes_huge_extents = !is_plugin}};
  if (abilities.is_emulated && !is_plugin) profile.giant_odds = 50;
  if (abilities.is_gpu) {
    profile.scale_weights = {2000, 5000, 2700, 298, 2};
    // A GPU has to allocate and clear what a call with far offsets spans, which takes milliseconds.
    profile.far_offset_odds = 4000;
    profile.far_room.address_space = int64_t{18} << 30;
  }
  if (!is_plugin) return profile;
  // A plug-in's kernel may be a loop in Python, or copy a whole pool. So whatever may be slow is
  // left to the large calls, whose time is measured.
  profile.scale_weights = {2000, 5400, 2550, 50, 0};
  profile.far_offset_odds = 0;
  profile.large_shares = {0.18, 0.18, 0.05};
  profile.supports = std::move(supports);
  return profile;
}

std::optional<Case> repeat_of(const Case& call, const Support* support, uint64_t seed) {
  Draw draw(seed, Scale::kSmall);
  if (support != nullptr) draw.keep_to(&support->fuzzed);
  std::optional<Case> again = op_of(call).repeated(call, draw);
  if (again && support != nullptr) fit_arguments(*again, *support, draw);
  return again;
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
  // Fitting the call to the kernel may break an earlier rule. So the call gets no `expect`, and the
  // reference decides which error is due.
  draw.keep_to(&support->fuzzed);
  Case call = op->generate(draw);
  fit_call(call, *support, Liberties::kNone, draw);
  try {
    Case broken = call;
    if (breaker->apply(broken, draw)) return support->adapted(std::move(broken));
  } catch (const std::out_of_range&) {
    return call;  // The breaker needs an argument that the kernel does not take.
  }
  return call;
}

Intent CaseGenerator::intent_of(const Recipe& recipe) const {
  if (recipe.large) return Intent::kLarge;
  return recipe.is_repeat ? Intent::kRepeated : intent_of(recipe.input);
}

CaseGenerator::Start CaseGenerator::start_of(std::span<const uint8_t> input) const {
  std::array<uint8_t, kInputBytes> padded{};
  std::copy_n(input.begin(), std::min(input.size(), kInputBytes), padded.begin());
  std::array<uint64_t, 2> seeds{};
  static_assert(kMixBytes == sizeof(seeds[0]));
  std::memcpy(seeds.data(), padded.data(), sizeof(seeds));
  const std::span<const uint8_t> rest = std::span(padded).subspan(sizeof(seeds));
  Draw shape(seeds[1], Scale::kTiny, rest.first(kShapeBytes));
  const Op& op = *ops_[shape.weighted(op_weights_)];
  const auto scale = static_cast<Scale>(shape.weighted(profile_.scale_weights));
  return {seeds[0], seeds[1], op, scale, {rest.begin() + kShapeBytes, rest.end()}};
}

// A plug-in gets one more lane of far calls, which holds small calls with huge strides.
int CaseGenerator::lanes(const Op& op, LargeCallPlan::Kind kind) const {
  const Support* support = support_of(op);
  const int own = std::min(op.lanes(kind), LargeCallPlan::kMostLanes - 1);
  if (kind != LargeCallPlan::Kind::kFar || support == nullptr) return own;
  return support->far_offsets == Support::Promise::kNo || !op.returned().empty() ? 0 : own + 1;
}

std::optional<Case> CaseGenerator::large_call(const Op& op, const LargeCallPlan& plan,
                                              uint64_t seed) const {
  const Support* support = support_of(op);
  const bool has_far_strides = plan.kind == LargeCallPlan::Kind::kFar && support != nullptr &&
                               plan.lane == lanes(op, plan.kind) - 1;
  Draw draw(seed, has_far_strides ? Scale::kSmall : Scale::kVast);
  if (support != nullptr) draw.keep_to(&support->fuzzed);
  std::optional<Case> call =
      has_far_strides ? op.generate(draw) : op.large_call(plan, profile_.far_room, draw);
  if (!call) return std::nullopt;
  call->conditions = draw_conditions(op, call->conditions, draw);
  call->conditions.graph = false;
  if (support != nullptr) fit_call(*call, *support, Liberties::kNone, draw);
  if (!has_far_strides) return call;
  // A finding's script has to allocate this much too, if only as address space.
  constexpr int64_t kMostBytes = int64_t{18} << 30;
  op.add_far_offsets(*call, std::min(profile_.far_room.address_space, kMostBytes), draw);
  fit_call(*call, *support, Liberties::kAll, draw);
  // No server has a pool of 2^31 slots, so a kernel may hold a slot's number in 32 bits.
  const bool has_huge_extent = std::ranges::any_of(call->args, [](const auto& argument) {
    const auto* tensor = std::get_if<TensorData>(&argument.second);
    return tensor != nullptr && tensor->rows && tensor->length() > kInt32Max;
  });
  const bool is_wanted = !has_huge_extent || support->far_offsets == Support::Promise::kYes;
  return is_wanted && !support->objection(*call, "") ? call : std::nullopt;
}

std::optional<Case> CaseGenerator::make(const Recipe& recipe) const {
  if (!recipe.large && !recipe.is_repeat) return (*this)(recipe.input);
  const Start start = start_of(recipe.input);
  if (recipe.large) return large_call(start.op, *recipe.large, start.mix_seed);
  return repeat_of((*this)(recipe.input), support_of(start.op), start.mix_seed);
}

Case CaseGenerator::operator()(std::span<const uint8_t> input) const {
  const auto [mix_seed, seed, op, scale, choices] = start_of(input);
  Draw mix(mix_seed, Scale::kTiny);
  const Intent intent = intent_of(input);
  if (intent == Intent::kRefused) return refused_call(scale, mix);

  const Support* support = support_of(op);
  if (intent == Intent::kValid && mix.one_in(profile_.giant_odds)) {
    if (std::optional<Case> giant = op.giant(mix)) {
      giant->conditions.schedule_seed = mix.bits() >> 32;
      return *std::move(giant);
    }
  }
  Draw draw(seed, scale, choices);
  if (support != nullptr) draw.keep_to(&support->fuzzed);
  Case call = op.generate(draw);
  call.conditions = draw_conditions(op, call.conditions, draw);
  vary_status(op, call, draw);
  if (intent == Intent::kCorruptedNear) mix.stay_near();
  const bool takes_bad_data = support == nullptr || support->bad_data != Support::BadData::kSkip;
  if (intent != Intent::kValid && takes_bad_data) op.corrupt_indices(call, mix);
  if (mix.one_in(profile_.far_offset_odds) && scale <= Scale::kMedium)
    op.add_far_offsets(call, profile_.far_room.address_space, mix);
  vary_views(op, call, draw);
  if (support == nullptr) return call;

  const bool is_valid = intent == Intent::kValid || !takes_bad_data;
  if (mix.one_in(8)) call.conditions.stream = 1;
  // Only a third of the valid calls keep their liberties, so that a kernel that refuses everything
  // unpromised still runs most of its calls.
  fit_call(call, *support, is_valid && mix.one_in(3) ? Liberties::kAll : Liberties::kNone, draw);
  return call;
}

}  // namespace kvassay::harness
