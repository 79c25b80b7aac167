#include "harness/shrinking/probing.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <utility>

#include "core/arithmetic.h"
#include "harness/generation/draw.h"
#include "harness/judging/run_case.h"
#include "harness/shrinking/growth.h"
#include "harness/shrinking/range_search.h"
#include "harness/specs/parameter.h"

namespace kvassay::harness {
namespace {

using Type = Parameter::Type;

// Nearly every fault needs values that are not all tiny, so only a need for at least this magnitude
// is worth reporting.
constexpr int64_t kLeastDistinctiveMagnitude = 32;

Need choice_of(std::string_view name, const Features& features) {
  return {.feature = std::string(name), .choices = {features.choices.find(name)->second}};
}

// Some calls cannot be varied one feature at a time: a sequence or a case with an expectation, a
// refused call, and a sampled call. Returns the single need that describes such a call.
std::optional<Need> sole_need(const Features& features) {
  for (const std::string_view name : {feature::kWholeCase, feature::kRule, feature::kSampled}) {
    if (features.choices.contains(name)) return choice_of(name, features);
  }
  return std::nullopt;
}

Needs odd_layouts(const Features& features, bool is_proved) {
  Needs needs;
  for (const auto& [name, choice] : features.choices) {
    if (feature::is_layout(name))
      needs.push_back({.feature = name, .choices = {choice}, .is_distinctive = is_proved});
  }
  return needs;
}

std::vector<std::string> float_tensors(const Case& call) {
  std::vector<std::string> names = data_tensors(call);
  std::erase_if(names, [&](const std::string& name) { return !is_float(call.tensor(name).dtype); });
  return names;
}

Case with_values(Case call, const std::vector<std::string>& tensors, const auto& change) {
  for (const std::string& name : tensors) {
    TensorData& tensor = call.tensor(name);
    for (int64_t i = 0, count = tensor.count(); i < count; ++i)
      store_number(tensor.dtype, tensor.at(i), change(load_number(tensor.dtype, tensor.at(i))));
  }
  return call;
}

Need presumed_size(const Size& size) {
  return {.feature = size.name, .low = size.value, .is_distinctive = false};
}

class Prober {
 public:
  Prober(const Case& call, const Features& features, const Experiments& experiments)
      : call_(call),
        op_(op_of(call)),
        features_(features),
        experiments_(experiments),
        dimensions_(op_.dimensions(call)),
        kind_(kind_of(call)),
        ranges_([this](const MaybeCase& candidate) { return outcome_of(candidate); },
                {.is_failing_slow = experiments.is_failing_slow,
                 .has_floats = !float_tensors(call).empty()}),
        needs_(odd_layouts(features, /*is_proved=*/true)) {}

  // Experiments with larger calls take longest, so they come last, in case the time runs out.
  Needs run() {
    struct Along {
      const Dimension& dimension;
      Needs places;
      std::optional<Knob> size = {};
      std::optional<int64_t> low = {};
    };
    Needs layouts = std::exchange(needs_, {});
    std::vector<Along> alongs;
    for (const Dimension& dimension : dimensions_) {
      // If the fault needs the last index, every larger call would pass merely because that index
      // is no longer the last. So the size is not probed.
      const bool needs_last = probe_places(dimension);
      Along& along = alongs.emplace_back(dimension, std::exchange(needs_, {}));
      const std::optional<Size> size = size_along(call_, dimension);
      if (needs_last || !size) continue;
      along.size = knob_of(dimension, *size);
      along.low = ranges_.find_least(*along.size);
    }
    probe_conditions();
    probe_optional_arguments();
    probe_scalars_and_dtypes();
    probe_values();
    // A finding's title names the dimensions first, so the needs found so far are appended later.
    const Needs others = std::exchange(needs_, std::move(layouts));
    for (const Along& along : alongs) {
      std::ranges::copy(along.places, std::back_inserter(needs_));
      if (along.size) probe_size(along.dimension, *along.size, along.low);
    }
    for (const Dimension& smaller : dimensions_) {
      for (const Dimension& larger : dimensions_) probe_relation(larger, smaller);
    }
    std::ranges::copy(others, std::back_inserter(needs_));
    return needs_;
  }

 private:
  // Whether the candidate is the same kind of call as the original: valid, bad data, or refused.
  bool is_like_the_call(const Case& candidate) const {
    const Verdict verdict = run_case(candidate, *reference_);
    return verdict.status == Verdict::Status::kPassed && verdict.kind == kind_;
  }

  Outcome outcome_of(const MaybeCase& candidate) const {
    if (!candidate || experiments_.is_late() || !is_like_the_call(*candidate))
      return Outcome::kUnknown;
    return experiments_.run(*candidate);
  }
  bool fails(const MaybeCase& candidate) const { return outcome_of(candidate) == Outcome::kFails; }
  bool passes(const MaybeCase& candidate) const {
    return outcome_of(candidate) == Outcome::kPasses;
  }

  Case changed(const auto& change) const {
    Case candidate = call_;
    change(candidate);
    return candidate;
  }

  bool tells_apart(const std::optional<Twins>& twins) const {
    return twins && passes(twins->without) && fails(twins->with);
  }

  // Tests whether the fault needs an empty request or a special index along the dimension. Returns
  // whether it needs the dimension's last index.
  bool probe_places(const Dimension& dimension) {
    if (tells_apart(twins_for_empty_requests(call_, dimension))) {
      needs_.push_back({.feature = feature::request_length(offsets_along(call_, dimension)),
                        .low = 0,
                        .high = 0});
    }
    if (!offsets_along(call_, dimension).empty()) return false;
    bool needs_last = false;
    for (const SpecialPlace& place : special_places(call_, dimension)) {
      if (!tells_apart(twins_for_place(call_, dimension, place))) continue;
      needs_.push_back(choice_of(place.feature(), features_));
      needs_last |= place.kind == SpecialPlace::Kind::kLast;
    }
    return needs_last;
  }

  // Replaces float zeros with small random values. Shrinking sets the floats that the fault does
  // not need to zero, but in a larger call the fault may need other elements. For example, a wrong
  // mapping of heads moves when the number of heads changes.
  static MaybeCase without_float_zeros(const MaybeCase& sparse) {
    if (!sparse) return std::nullopt;
    const std::vector<std::string> floats = float_tensors(*sparse);
    if (floats.empty()) return std::nullopt;
    Draw draw(0, Scale::kTiny);
    return with_values(*sparse, floats, [&](Number value) {
      return value != 0 ? value : static_cast<Number>(draw.between(-16, 16)) / 16;
    });
  }

  // Tries several ways to grow the call by `count`, and prefers one that still fails.
  MaybeCase larger(const Dimension& dimension, int64_t count) const {
    MaybeCase repeated = grown(call_, dimension, count);
    if (experiments_.is_failing_slow) return repeated;
    MaybeCase renumbered = grown_with_new_indices(call_, dimension, count);
    const MaybeCase filled = without_float_zeros(repeated);
    if ((!renumbered && !filled) || fails(repeated)) return repeated;
    if (fails(renumbered)) return renumbered;
    return fails(filled) ? filled : repeated;
  }

  // One size may cap another, as a row's width caps the tokens that are copied into it. Growing
  // either alone then changes nothing, and a fault at 7 tokens would seem to be one at 7 or more.
  // These knobs grow the dimension together with each other one that might cap it.
  std::vector<Knob> roomy_knobs(const Dimension& dimension, const Size& size) const {
    std::vector<Knob> knobs;
    if (experiments_.is_failing_slow) return knobs;
    for (const Dimension& other : dimensions_) {
      const std::optional<Size> room = size_along(call_, other);
      if (&other == &dimension || !room || room->value < size.value || limited_.contains(&other))
        continue;
      const auto set = [this, &dimension, &other, size, room](int64_t value) -> MaybeCase {
        if (value <= size.value || value < room->value) return std::nullopt;
        const int64_t more = ((value - room->value) / other.step + 1) * other.step;
        const MaybeCase roomier = grown(call_, other, more);
        // Growing only the other dimension must not make the call pass.
        return fails(roomier) ? grown(*roomier, dimension, value - size.value) : std::nullopt;
      };
      knobs.push_back({size.name, size.value, set, dimension.step});
    }
    return knobs;
  }

  Knob knob_of(const Dimension& dimension, const Size& size) const {
    const auto resized = [this, &dimension, size](int64_t value) -> MaybeCase {
      if (value > size.value) return larger(dimension, value - size.value);
      // The last entry of a tensor of offsets is the total, so it must not be cut.
      const int64_t end = extent_of(call_, dimension);
      const int64_t last = holds_offsets(dimension) && end > 1 ? end - 1 : end;
      const Range cut{last - (size.value - value), last};
      if (cut.begin < 0) return std::nullopt;
      // If an index points to the last slice, cutting that makes the call invalid. The first slices
      // are then cut instead.
      const Case smaller = without(call_, dimension, cut);
      return is_like_the_call(smaller) || dimension.places.empty()
                 ? smaller
                 : without(call_, dimension, {0, cut.end - cut.begin});
    };
    return {size.name, size.value, resized, dimension.step};
  }

  // `low` is the least size that fails. It is unset if no smaller size was found to pass.
  void probe_size(const Dimension& dimension, const Knob& knob, std::optional<int64_t> low) {
    const Size size{knob.feature, knob.value};
    std::optional<Need> need = ranges_.find_range(knob, low, roomy_knobs(dimension, size));
    if (experiments_.is_late()) {
      need = presumed_size(size);
      need->is_distinctive = low == size.value && size.value > dimension.step;
    }
    if (!need) return;
    if (need->high != Need::kNoHigh) limited_.insert(&dimension);
    const bool counts_offsets =
        holds_offsets(dimension) && size.value == extent_of(call_, dimension);
    if (counts_offsets && need->low <= 2 && need->high == Need::kNoHigh)
      need->is_distinctive = false;
    if (need->is_distinctive && is_about_one_request(dimension, *need))
      need->feature = feature::request_length(offsets_along(call_, dimension));
    need_of_[&dimension] = needs_.size();
    needs_.push_back(*need);
  }

  // If the fault disappears just where one size catches up with another, it may need only that the
  // other is larger. This tests that at several sizes.
  void probe_relation(const Dimension& larger, const Dimension& smaller) {
    if (!need_of_.contains(&larger) || !need_of_.contains(&smaller)) return;
    const Size more = *size_along(call_, larger);
    const Size fewer = *size_along(call_, smaller);
    Need& floor = needs_[need_of_.at(&larger)];
    Need& ceiling = needs_[need_of_.at(&smaller)];
    if (more.value != fewer.value + 1 || floor.low != more.value || ceiling.high != fewer.value ||
        floor.high != Need::kNoHigh)
      return;
    const auto with_sizes = [&](int64_t of_larger, int64_t of_smaller) {
      MaybeCase resized = grown(call_, larger, of_larger - more.value);
      if (resized) resized = grown(*resized, smaller, of_smaller - fewer.value);
      const MaybeCase filled = without_float_zeros(resized);
      return filled ? filled : resized;
    };
    bool fails_both_ways = true;
    for (const int64_t size : {more.value + 1, more.value + 4, more.value + 37}) {
      if (!fails(with_sizes(size + 1, size)) || !passes(with_sizes(size, size))) return;
      fails_both_ways = fails_both_ways && fails(with_sizes(size, size + 1));
    }
    const int64_t least = std::min(ceiling.low, fewer.value);
    floor = {.feature = floor.feature, .low = least, .is_distinctive = false};
    ceiling = {.feature = ceiling.feature, .low = least, .is_distinctive = least > 1};
    needs_.push_back(
        {.feature = (fails_both_ways ? feature::unequal : feature::more)(more.name, fewer.name),
         .choices = {std::string(feature::kPresent)}});
  }

  // Whether the dimension counts requests, which it does if one of its tensors holds the offsets of
  // another dimension.
  bool holds_offsets(const Dimension& requests) const {
    return std::ranges::any_of(dimensions_, [&](const Dimension& other) {
      return std::ranges::count(requests.axes, offsets_along(call_, other),
                                &Dimension::Axis::tensor) > 0;
    });
  }

  // Whether a need such as 65 tokens is about the length of one request, and not about the total.
  bool is_about_one_request(const Dimension& dimension, Need need) const {
    const std::string offsets = offsets_along(call_, dimension);
    need.feature = feature::request_length(offsets);
    if (offsets.empty() || !need.is_met_by(features_)) return false;
    const int64_t total = extent_of(call_, dimension);
    if (need.high != Need::kNoHigh) {
      const MaybeCase longer = grown(call_, dimension, need.high + 1 - total);
      return longer && fails(with_request_split(*longer, dimension, total));
    }
    // Splitting also adds a request. As a control, adding an empty request must not make the call
    // pass.
    return passes(with_request_split(call_, dimension, total / 2)) &&
           fails(with_request_split(call_, dimension, 0));
  }

  // Returns a need for the call's value of `name`, if changing that value cures the failure.
  // `others` maps each possible value to the call that has it.
  std::optional<Need> needed_choice(std::string_view name, const ByName<Case>& others,
                                    bool needs_proof = true) const {
    Need need = choice_of(name, features_);
    bool is_needed = false;
    for (const auto& [choice, candidate] : others) {
      if (need.choices.contains(choice)) continue;
      const Outcome outcome = outcome_of(candidate);
      if (outcome == Outcome::kFails) need.choices.insert(choice);
      is_needed |= needs_proof ? outcome == Outcome::kPasses : outcome != Outcome::kFails;
    }
    return is_needed ? std::optional(need) : std::nullopt;
  }

  void probe_choice(std::string_view name, const ByName<Case>& others, bool needs_proof = true) {
    if (const auto need = needed_choice(name, others, needs_proof)) needs_.push_back(*need);
  }

  void probe_conditions() {
    if (call_.conditions.graph)
      probe_choice(feature::kGraph,
                   {{"absent", changed([](Case& call) { call.conditions.graph = false; })}});
    if (call_.conditions.stream != 0)
      probe_choice(feature::kSideStream,
                   {{"absent", changed([](Case& call) { call.conditions.stream = 0; })}});
    if (!features_.choices.contains(feature::kVariant)) return;
    ByName<Case> others;
    for (const std::string_view variant : op_.variants())
      others[std::string(variant)] =
          changed([&](Case& call) { call.conditions.variant = variant; });
    // A variant that cannot run this call has not been shown to have the fault, so it counts as
    // passing.
    probe_choice(feature::kVariant, others, /*needs_proof=*/false);
  }

  void probe_optional_arguments() {
    for (const Parameter& parameter : op_.parameters()) {
      const auto choice = features_.choices.find(parameter.name);
      if (choice == features_.choices.end() || choice->second != feature::kPresent) continue;
      const std::string name(parameter.name);
      Case bare = call_;
      std::erase_if(bare.args, [&](const auto& argument) {
        return argument.first == name || argument.first.starts_with(name + "[");
      });
      probe_choice(name, {{"absent", bare}});
    }
  }

  void probe_scalars_and_dtypes() {
    for (const Parameter& parameter : op_.parameters()) {
      if (!call_.has(parameter.name)) probe_setting(std::string(parameter.name), parameter);
    }
    op_.for_each_argument(call_, [&](const std::string& key, const Parameter& parameter) {
      probe_setting(key, parameter);
      if (parameter.traits.has_several_dtypes) probe_dtype(key);
      if (parameter.type != Type::kInteger || holds_places(dimensions_, key)) return;
      const auto set = [&](int64_t value) { return with_argument(key, value); };
      const Knob knob{key, call_.integer(key), set};
      if (const auto need = ranges_.find_range(knob, ranges_.find_least(knob)))
        needs_.push_back(*need);
    });
  }

  Case with_argument(const std::string& key, const Argument& value) const {
    return changed([&](Case& call) { call.set(key, value); });
  }

  // Tests whether the fault needs the value of a flag or a choice argument.
  void probe_setting(const std::string& key, const Parameter& parameter) {
    ByName<Case> others;
    if (parameter.type == Type::kFlag)
      others = {{"false", with_argument(key, false)}, {"true", with_argument(key, true)}};
    for (int64_t index = 0; index < std::ssize(parameter.choices); ++index)
      others[std::string(parameter.choices[index])] = with_argument(key, index);
    if (others.empty()) return;
    if (parameter.traits.has_default)
      others[std::string(feature::kUnset)] = changed([&](Case& call) { call.erase(key); });
    probe_choice(key, others);
  }

  // Tensors such as q, k and v must change their dtype together.
  void probe_dtype(const std::string& key) {
    const TensorData& leader = call_.tensor(key);
    ByName<Case> others;
    for (const DTypeTraits& other : kDTypes) {
      if (other.is_float != is_float(leader.dtype)) continue;
      others[std::string(other.name)] = changed([&](Case& call) {
        for (auto& [name, value] : call.args) {
          auto* tensor = std::get_if<TensorData>(&value);
          if (tensor == nullptr || !tensor->has_values || tensor->dtype != leader.dtype) continue;
          const Traits traits = op_.traits_of(name);
          const bool seems_alike = tensor->shape.size() == leader.shape.size() &&
                                   (other.is_float || traits.has_several_dtypes);
          if (traits.dtype_of.empty() ? seems_alike : traits.dtype_of == key)
            tensor->convert(other.dtype);
        }
      });
    }
    std::optional<Need> need = needed_choice(feature::dtype(key), others);
    if (!need) return;
    // A small error shows in float32 and stays within the bounds of the coarser dtypes. So a need
    // that includes float32 among several dtypes says little about the fault.
    need->is_distinctive = need->choices.size() == 1 || !need->choices.contains("float32");
    needs_.push_back(*need);
  }

  void probe_values() {
    const std::vector<std::string> tensors = data_tensors(call_);
    const auto capped_at = [](int64_t most) {
      return [most](Number value) {
        return std::isfinite(value) ? std::clamp<Number>(value, -most, most) : value;
      };
    };
    const auto finite = [](Number value) { return std::isfinite(value) ? value : 1; };
    const auto positive = [](Number value) { return std::fabs(value); };
    const auto not_negative = [](Number value) { return value < 0 ? 0 : value; };
    // Change all tensors together first. A fault may only need two tensors to hold equal values,
    // and changing one at a time would hide that.
    const Case tame = with_values(
        call_, tensors, [&](Number value) { return capped_at(1)(positive(finite(value))); });
    if (tame == call_ || fails(tame)) return;

    for (const std::string& name : tensors) {
      const auto add_if_needed = [&](const std::string& property, bool is_distinctive,
                                     const auto&... changes) {
        if (features_.choices.contains(property) &&
            (passes(with_values(call_, {name}, changes)) && ...))
          needs_.emplace_back(choice_of(property, features_)).is_distinctive = is_distinctive;
      };
      add_if_needed(feature::non_finite(name), true, finite);
      // Floats of both signs lie further apart, which magnifies any small error. So a need for
      // negative floats is not distinctive.
      add_if_needed(feature::negative(name), !is_float(call_.tensor(name).dtype), positive,
                    not_negative);

      // The knob is the number of bits that a magnitude may have.
      const auto largest = features_.numbers.at(feature::magnitude(name)).front();
      const Knob bits{"", static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(largest))),
                      [&](int64_t count) {
                        return with_values(call_, {name}, capped_at((int64_t{1} << count) - 1));
                      }};
      const std::optional<int64_t> least_bits = ranges_.find_least(bits);
      if (least_bits.value_or(0) <= 1) continue;
      const int64_t low = int64_t{1} << (*least_bits - 1);
      needs_.push_back({.feature = feature::magnitude(name),
                        .low = low,
                        .is_distinctive = low >= kLeastDistinctiveMagnitude});
    }
  }

  const Case& call_;
  const Op& op_;
  const Features& features_;
  const Experiments& experiments_;
  const std::vector<Dimension> dimensions_;
  const CallKind kind_;
  const std::unique_ptr<Backend> reference_ = make_reference_backend();
  const RangeSearch ranges_;
  Needs needs_;
  std::map<const Dimension*, size_t> need_of_;  // The index of each dimension's need in `needs_`.
  // The dimensions in which the fault disappears above some size.
  std::set<const Dimension*> limited_;
};

}  // namespace

Needs find_needs(const Case& call, const Features& features, const Experiments& experiments) {
  if (const std::optional<Need> need = sole_need(features)) return {*need};
  return Prober(call, features, experiments).run();
}

Needs presumed_needs(const Case& call, const Features& features, bool is_shrunk) {
  if (std::optional<Need> need = sole_need(features)) {
    need->is_distinctive = is_shrunk;
    return {*need};
  }
  Needs needs = odd_layouts(features, is_shrunk);
  for (const Dimension& dimension : op_of(call).dimensions(call)) {
    if (const auto size = size_along(call, dimension)) needs.push_back(presumed_size(*size));
  }
  return needs;
}

}  // namespace kvassay::harness
