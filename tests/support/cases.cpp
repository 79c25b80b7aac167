#include "tests/support/cases.h"

#include "harness/generation/case_generator.h"

namespace kvassay::testing {

harness::Case fuzzed_case(uint64_t seed, std::string_view backend) {
  harness::Draw draw(seed << 20, harness::Scale::kTiny);
  std::array<uint8_t, harness::CaseGenerator::kInputBytes> input{};
  for (uint8_t& byte : input) byte = static_cast<uint8_t>(draw.bits());
  return harness::CaseGenerator(harness::all_ops(), harness::FuzzProfile::of(backend))(input);
}

}  // namespace kvassay::testing
