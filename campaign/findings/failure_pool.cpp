#include "campaign/findings/failure_pool.h"

#include <algorithm>
#include <bit>
#include <tuple>

namespace kvassay::campaign {
namespace {

// Every failure is kept up to these limits. After that one is kept only if it has a feature with a
// value that its group has not had, and only up to the last limit.
constexpr size_t kSamplesOfASymptom = 1000;
constexpr int64_t kBytesForAny = int64_t{64} << 20;
constexpr int64_t kBytesForTheUnusual = int64_t{256} << 20;
constexpr size_t kMostGroups = 1000;

int64_t bytes_of(const Failure& failure) {
  constexpr int64_t kOverhead = 8192;
  int64_t bytes = kOverhead + failure.call->bytes() + std::ssize(failure.worker_output) +
                  std::ssize(failure.fault.details);
  for (const harness::Case& call : failure.call->calls) bytes += call.bytes();
  return bytes;
}

// Small sizes stay exact, and larger ones keep their three leading bits.
int64_t rounded(int64_t value) {
  constexpr int64_t kLargestExact = 16;
  if (value <= kLargestExact) return std::max<int64_t>(value, -1);
  const int dropped = std::bit_width(static_cast<uint64_t>(value)) - 3;
  return value >> dropped << dropped;
}

}  // namespace

const FailurePool::Sample* FailurePool::add(Failure failure, Observation seen) {
  Key key{failure.op, seen.symptom};
  // A kernel can make up a new symptom for each call, by naming its exceptions.
  if (groups_.size() >= kMostGroups && !groups_.contains(key)) key.second = {};
  Group& group = groups_[key];

  bool is_unusual = failure.passed_before || !failure.origin.empty();
  for (const auto& [name, values] : seen.features.numbers) {
    for (const int64_t value : values)
      is_unusual |= group.values_seen.emplace(name, std::to_string(rounded(value))).second;
  }
  for (const auto& choice : seen.features.choices)
    is_unusual |= group.values_seen.emplace(choice).second;

  const int64_t bytes = bytes_ + bytes_of(failure);
  const bool has_room = group.samples.size() < kSamplesOfASymptom && bytes <= kBytesForAny;
  const bool earns_room = is_unusual && bytes <= kBytesForTheUnusual;
  if (!group.samples.empty() && !has_room && !earns_room) {
    // A dropped failure is credited to the samples in turn, so that each finding's count stays
    // proportional to its samples.
    ++group.samples.front().hits;
    group.samples.splice(group.samples.end(), group.samples, group.samples.begin());
    return nullptr;
  }
  bytes_ = bytes;
  const Sample& sample = group.samples.emplace_back(std::move(failure), std::move(seen));
  return group.samples.size() == 1 ? &sample : nullptr;
}

std::vector<const FailurePool::Sample*> FailurePool::in_order() const {
  std::vector<const Sample*> samples;
  for (const auto& [key, group] : groups_) {
    for (const Sample& sample : group.samples) samples.push_back(&sample);
  }
  std::ranges::sort(samples, {}, [](const Sample* sample) {
    return std::tuple(sample->failure.input != harness::CallKind::kValid,
                      !sample->failure.call->calls.empty(),
                      sample->failure.call->conditions.sampled, sample->failure.call->bytes());
  });
  return samples;
}

void FailurePool::remove(const Sample* sample) {
  bytes_ -= bytes_of(sample->failure);
  auto group = groups_.find({sample->failure.op, sample->seen.symptom});
  const auto is_it = [&](const Sample& each) { return &each == sample; };
  if (group == groups_.end() || std::ranges::none_of(group->second.samples, is_it))
    group = groups_.find({sample->failure.op, {}});
  group->second.samples.remove_if(is_it);
  if (group->second.samples.empty()) groups_.erase(group);
}

}  // namespace kvassay::campaign
