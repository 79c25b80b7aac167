#include "tests/support/cases.h"

#include "harness/generation/case_generator.h"

namespace kvassay::testing {

harness::Case fuzzed_case(uint64_t seed, const harness::Op* only_op) {
  harness::Draw draw(seed << 20, harness::Scale::kTiny);
  std::array<uint8_t, harness::CaseGenerator::kInputBytes> input{};
  for (uint8_t& byte : input) byte = static_cast<uint8_t>(draw.bits());
  const auto ops =
      only_op != nullptr ? std::span<const harness::Op* const>(&only_op, 1) : harness::all_ops();
  return harness::CaseGenerator(ops, harness::FuzzProfile::of("emulator"))(input);
}

}  // namespace kvassay::testing
