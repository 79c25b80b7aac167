#include "harness/generation/breakers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stdexcept>

#include "harness/specs/op.h"

namespace kvassay::harness {

Case generate_refused(const Op& op, const Breaker& breaker, Draw& draw) {
  // The most demanding breakers can use only about one tiny call in fifty.
  constexpr int kAttempts = 10'000;
  Draw tiny = draw.fork(Scale::kTiny);
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    Draw& source = attempt == 0 ? draw : tiny;
    Case call = op.generate(source);
    if (const Message message = breaker.apply(call, source)) {
      call.expect = Expectation{.error = ExpectedError{breaker.kind, message, breaker.rule}};
      return call;
    }
  }
  throw std::logic_error("no generated call suits the breaker of " + breaker.rule);
}

std::string python_tuple(const Integers& values) {
  return fmt::format("({}{})", fmt::join(values, ", "), values.size() == 1 ? "," : "");
}

std::string torch_name(DType dtype) { return fmt::format("torch.{}", dtype_name(dtype)); }

}  // namespace kvassay::harness
