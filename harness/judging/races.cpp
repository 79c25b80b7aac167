#include "harness/judging/races.h"

#include <algorithm>

#include "harness/specs/parameter.h"

namespace kvassay::harness {
namespace {

std::string tensor_at(const Binding& memory, int64_t address) {
  for (const auto& [name, placement] : memory.layout().placements()) {
    const int64_t byte = address - reinterpret_cast<int64_t>(memory.first_element(placement));
    if (byte >= 0 && byte < placement.tensor->span().size()) return name;
  }
  return "global memory";
}

}  // namespace

std::optional<Fault> find_forbidden_race(const Op& op, const Binding& memory, bool is_bad_data,
                                         const Races& races) {
  if (races.addresses.empty() || memory.layout().is_aliased()) return std::nullopt;
  std::vector<Range> allowed = is_bad_data ? std::vector<Range>() : op.allowed_races(memory);
  std::ranges::sort(allowed, {}, &Range::begin);
  for (size_t i = 0; i < races.addresses.size(); ++i) {
    const auto address = static_cast<int64_t>(races.addresses[i]);
    const auto after = std::ranges::upper_bound(allowed, address, {}, &Range::begin);
    if (after != allowed.begin() && address < std::prev(after)->end) continue;
    const std::string tensor = tensor_at(memory, address);
    if (is_bad_data && tensor != kStatus && op.traits_of(tensor).is_output) continue;
    return Fault{"a race on " + tensor, races.describe(i), Fault::Kind::kOrdering};
  }
  return std::nullopt;
}

}  // namespace kvassay::harness
