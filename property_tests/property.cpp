#include "property_tests/property.h"

#include <rapidcheck.h>

#include <cstdlib>
#include <filesystem>

#include "core/message.h"
#include "harness/files/case_file.h"
#include "harness/judging/run_case.h"
#include "support/text_file.h"

namespace kvassay::properties {

void Property::for_all(const std::function<void(Draw&)>& law) {
  setenv("RC_PARAMS", "seed=1 max_success=100", /*overwrite=*/0);
  const ::testing::TestInfo& test = *::testing::UnitTest::GetInstance()->current_test_info();
  const std::filesystem::path folder = std::filesystem::absolute("kvassay-out/properties");
  const std::string stem =
      folder / (std::string(backend->name()) + "-" + replace_all(test.name(), "/", "-"));
  std::filesystem::create_directories(folder);
  running_file_ = stem + "-running.json";

  const bool holds = rc::check([&] {
    const auto scale = static_cast<harness::Scale>(*rc::gen::inRange(0, 4));
    const auto seed = *rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<uint64_t>()));
    const auto choices = *rc::gen::container<std::vector<uint8_t>>(
        128, rc::gen::resize(100, rc::gen::arbitrary<uint8_t>()));
    Draw draw(seed, scale, choices);
    try {
      law(draw);
    } catch (...) {
      std::error_code if_nothing_ran;
      std::filesystem::rename(running_file_, stem + ".json", if_nothing_ran);
      throw;
    }
  });
  std::filesystem::remove(running_file_);
  EXPECT_TRUE(holds) << "The smallest failing case is in " << stem << ".json";
}

void Property::save(const Case& call) { support::write_file(running_file_, write_case(call)); }

Tensors Property::run(const Case& call) {
  save(call);
  return testing::evaluate(call, *backend).outputs;
}

void Property::require_passes(const Case& call) {
  save(call);
  const harness::Verdict verdict = run_case(call, *backend);
  if (verdict.status == harness::Verdict::Status::kSkipped) RC_DISCARD(verdict.fault.what);
  if (verdict.status == harness::Verdict::Status::kFailed)
    RC_FAIL(verdict.fault.what + "\n" + verdict.fault.details);
}

Case valid_call(std::string_view op, Draw& draw) { return harness::find_op(op)->generate(draw); }

}  // namespace kvassay::properties
