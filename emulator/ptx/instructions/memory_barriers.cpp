// mbarrier.
#include "emulator/ptx/instructions/memory_barriers.h"
#include "emulator/ptx/instructions/families.h"
#include "emulator/ptx/instructions/memory_modifiers.h"

namespace kvassay::emulator::ptx {
namespace {

Action initialise_barrier(Form& form, Space space) {
  return [=, address = form.address(0, space), count = form.input(1, Type::bits_of(32))](
             Warp& warp, Mask active) {
    Accesses accesses(warp, space, sizeof(uint64_t));
    for_each_lane(active, [&](int lane) {
      accesses.make_barrier(lane, address.in(warp.registers, lane),
                            static_cast<int64_t>(warp.registers.get(count, lane)));
    });
  };
}

// The state that it gives is the number of the phase.
Action arrive_at_barrier(Form& form, Space space, bool drops) {
  const bool expects_bytes = form.take("expect_tx");
  form.ignore({"noComplete"});
  const Register amount = form.operand_count() > 2 ? form.input(2, Type::bits_of(32))
                                                   : form.symbols().constant(/*is_wide=*/false, 1);
  return on_each_barrier(
      form, space, 1,
      [=, state = form.output(0, Type::bits_of(64))](Warp& warp, int lane, MemoryBarrier& barrier) {
        const auto value = static_cast<int64_t>(warp.registers.get(amount, lane));
        const int64_t count = expects_bytes ? 1 : value;
        if (expects_bytes) barrier.expect_bytes(value);
        if (drops) barrier.drop(count);
        warp.registers.set(state, lane, barrier.phase());
        arrive_at(barrier, count, warp, lane);
      });
}

Action test_barrier(Form& form, Space space) {
  const Register phase = form.input(2, Type::bits_of(form.take("parity") ? 32 : 64));
  return on_each_barrier(
      form, space, 1,
      [=, to = form.predicate_output(0)](Warp& warp, int lane, MemoryBarrier& barrier) {
        const bool has_ended = barrier.has_ended(warp.index(), warp.registers.get(phase, lane));
        if (!has_ended) warp.note_poll(reinterpret_cast<uintptr_t>(&barrier));
        warp.registers.store(to, has_ended ? kAllLanes : 0, Mask{1} << lane);
      });
}

}  // namespace

Action decode_memory_barrier(Form& form) {
  if (!form.is({"mbarrier"})) return {};
  form.ignore({"b64", "release", "acquire", "relaxed", "cta", "cluster"});
  const Space space = take_space(form);
  if (form.take("init")) return initialise_barrier(form, space);
  if (form.take("inval")) return do_nothing;
  if (form.take_one_of({"test_wait", "try_wait"})) return test_barrier(form, space);
  if (const std::optional<size_t> which = form.take_one_of({"arrive", "arrive_drop"}))
    return arrive_at_barrier(form, space, /*drops=*/*which == 1);
  const int64_t sign = form.require_one_of({"expect_tx", "complete_tx"}) == 0 ? 1 : -1;
  return on_each_barrier(
      form, space, 0,
      [=, bytes = form.input(1, Type::bits_of(32))](Warp& warp, int lane, MemoryBarrier& barrier) {
        barrier.expect_bytes(sign * static_cast<int64_t>(warp.registers.get(bytes, lane)));
      });
}

}  // namespace kvassay::emulator::ptx
