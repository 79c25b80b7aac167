#include "emulator/ptx/instructions/lanewise.h"

#include <pmmintrin.h>

namespace kvassay::emulator::ptx {

Action lane_by_lane(Form& form, const Type& result, const std::vector<const Type*>& inputs,
                    std::function<uint64_t(const LaneInputs&)> compute, Form::Width width) {
  if (form.operand_count() != 1 + inputs.size()) Form::refuse();
  std::vector<std::pair<Register, Type>> from;
  from.reserve(inputs.size());
  for (const Type* type : inputs) {
    from.emplace_back(form.input(from.size() + 1, *type, width),
                      Type{"", type->kind, type->width()});
  }
  return [from, compute = std::move(compute), to = form.output(0, result, width)](Warp& warp,
                                                                                  Mask active) {
    for_each_lane(active, [&](int lane) {
      LaneInputs values{};
      for (size_t i = 0; i < from.size(); ++i)
        values[i] = from[i].second.extended(warp.registers.get(from[i].first, lane));
      warp.registers.set(to, lane, compute(values));
    });
  };
}

Rounding take_rounding(Form& form) {
  return static_cast<Rounding>(form.take_one_of({"rn", "rz", "rm", "rp"}).value_or(0));
}

Action with_float_mode(Action action, Rounding rounding, bool flushes) {
  constexpr std::array<unsigned, 4> kRoundings{_MM_ROUND_NEAREST, _MM_ROUND_TOWARD_ZERO,
                                               _MM_ROUND_DOWN, _MM_ROUND_UP};
  const unsigned mode = kRoundings.at(static_cast<size_t>(rounding)) |
                        (flushes ? _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON : 0);
  if (mode == 0) return action;
  return [action = std::move(action), mode](Warp& warp, Mask active) {
    const unsigned usual = _mm_getcsr();
    _mm_setcsr(usual | mode);
    action(warp, active);
    _mm_setcsr(usual);
  };
}

}  // namespace kvassay::emulator::ptx
