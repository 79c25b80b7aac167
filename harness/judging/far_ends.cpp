#include "harness/judging/far_ends.h"

namespace kvassay::harness {
namespace {

constexpr std::byte kMark{0xF5};

void for_each_far_end(const Binding& memory, const auto& visit) {
  for (const auto& [name, place] : memory.layout().placements()) {
    const TensorData& tensor = *place.tensor;
    if (place.traits.is_output && tensor.rows && tensor.span().size() > 0)
      visit(name, memory.first_element(place)[tensor.span().end - tensor.first_byte() - 1]);
  }
}

}  // namespace

void mark_far_ends(const Binding& memory) {
  for_each_far_end(memory, [](const std::string& /*name*/, std::byte& last) { last = kMark; });
}

std::optional<Fault> find_unwritten_far_end(const Binding& memory) {
  std::optional<Fault> fault;
  for_each_far_end(memory, [&](const std::string& name, std::byte last) {
    if (last == kMark) fault = Fault{"the last element of " + name + " was not written", ""};
  });
  return fault;
}

}  // namespace kvassay::harness
