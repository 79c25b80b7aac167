// A property takes a Draw whose choices RapidCheck makes, and so can shrink. Each case that it runs
// is first saved, so that whatever fails last, even by a crash, is left as a file.
#pragma once

#include <functional>

#include "harness/generation/draw.h"
#include "tests/device/on_device.h"
#include "tests/support/attention.h"

namespace kvassay::properties {

using harness::Case;
using harness::Draw;
using harness::Integers;
using harness::TensorData;
using Tensors = harness::ByName<TensorData>;

class Property : public testing::OnDevice {
 protected:
  // RC_PARAMS overrides the fixed seed and the number of runs.
  void for_all(const std::function<void(Draw&)>& law);

  Tensors run(const Case& call);  // On the backend alone: its outputs.
  // On the backend, held to the reference and to what the case expects.
  void require_passes(const Case& call);

 private:
  void save(const Case& call);

  std::string running_file_;
};

// A valid call of the op, from its own generator.
Case valid_call(std::string_view op, Draw& draw);

}  // namespace kvassay::properties
