// Shuffles, votes and reductions within a warp, and barriers.
#include <algorithm>

#include "emulator/ptx/instructions/families.h"

namespace kvassay::emulator::ptx {
namespace {

// Calls `act` for each group of the lanes that name the same members. That orders their accesses,
// as it does on every GPU, although PTX promises it only for a barrier.
Action for_each_group(Form& form, size_t members_operand, Action act) {
  if (!form.take("sync")) Form::refuse();
  form.gather_members(members_operand);
  return [act = std::move(act), members = form.instruction.members](Warp& warp, Mask active) {
    const Lanes<uint32_t>& named = warp.registers.lanes<uint32_t>(members);
    for (Mask left = active; left != 0;) {
      const int first = std::countr_zero(left);
      if (!has_lane(named[first], first))
        warp.fault(first, "a lane takes part in an operation of a warp whose mask leaves it out");
      const Mask group = left & named[first];
      left &= ~group;
      warp.note_sync(group);
      act(warp, group);
    }
  };
}

Action shuffle(Form& form) {
  enum Mode : uint8_t { kUp, kDown, kButterfly, kIndex };
  const auto mode = static_cast<Mode>(form.require_one_of({"up", "down", "bfly", "idx"}));
  const Type& type = form.take_type();
  if (type.width() != 32) Form::refuse();
  return for_each_group(
      form, 4,
      [mode, from = form.input(1, type), steps = form.input(2, type), limits = form.input(3, type),
       to = form.output(0, type), is_inside = form.predicate_after_bar(0)](Warp& warp, Mask group) {
        Registers& registers = warp.registers;
        Lanes<uint32_t> results{};
        Mask inside = 0;
        for_each_lane(group, [&](int lane) {
          const auto step = static_cast<int>(registers.lanes<int>(steps)[lane] % kWarpSize);
          const uint32_t limit = registers.lanes<int>(limits)[lane];
          const auto segment = static_cast<int>((limit >> 8) % kWarpSize);
          const int edge = (lane & segment) | (static_cast<int>(limit % kWarpSize) & ~segment);
          int source = mode == kUp          ? lane - step
                       : mode == kDown      ? lane + step
                       : mode == kButterfly ? lane ^ step
                                            : (lane & segment) | (step & ~segment);
          const bool fits = mode == kUp ? source >= edge : source <= edge;
          if (!fits) source = lane;
          inside |= Mask{fits} << lane;
          // PTX leaves open what a lane that takes no part gives. Many kernels rely on a GPU's
          // zero.
          results[lane] = has_lane(group, source) ? registers.lanes<int>(from)[source] : 0;
        });
        registers.store(to, results, group);
        registers.store(is_inside, inside, group);
      });
}

void set_all(Warp& warp, Register to, Mask lanes, uint64_t value) {
  for_each_lane(lanes, [&](int lane) { warp.registers.set(to, lane, value); });
}

Action vote(Form& form) {
  enum Mode : uint8_t { kAll, kAny, kUniform, kBallot };
  const auto mode = static_cast<Mode>(form.require_one_of({"all", "any", "uni", "ballot"}));
  const Type& type = form.take_type();
  const Predicate votes = form.predicate(1);
  if (mode == kBallot) {
    return for_each_group(form, 2, [=, to = form.output(0, type)](Warp& warp, Mask group) {
      set_all(warp, to, group, warp.registers.get(votes) & group);
    });
  }
  return for_each_group(form, 2, [=, to = form.predicate_output(0)](Warp& warp, Mask group) {
    const Mask ayes = warp.registers.get(votes) & group;
    const bool holds = mode == kAny ? ayes != 0 : ayes == group || (mode == kUniform && ayes == 0);
    warp.registers.store(to, holds ? kAllLanes : 0, group);
  });
}

Action match(Form& form) {
  const bool needs_all = form.require_one_of({"any", "all"}) == 1;
  return for_each_group(
      form, 2,
      [needs_all, from = form.input(1, form.take_type()), to = form.output(0, Type::bits_of(32)),
       all_match = form.predicate_after_bar(0)](Warp& warp, Mask group) {
        Registers& registers = warp.registers;
        Lanes<Mask> matches{};
        for_each_lane(group, [&](int lane) {
          for_each_lane(group, [&](int other) {
            matches[lane] |= Mask{registers.get(from, lane) == registers.get(from, other)} << other;
          });
        });
        const bool are_equal = matches[std::countr_zero(group)] == group;
        registers.store(to, needs_all && !are_equal ? Lanes<Mask>{} : matches, group);
        registers.store(all_match, are_equal ? kAllLanes : 0, group);
      });
}

Action reduce(Form& form) {
  const size_t kind = form.require_one_of({"add", "min", "max", "and", "or", "xor"});
  const Type& type = form.take_type();
  if (type.is_float() || type.bits != 32) Form::refuse();
  return for_each_group(
      form, 2,
      [kind, &type, from = form.input(1, type), to = form.output(0, type)](Warp& warp, Mask group) {
        const auto value_of = [&](int lane) {
          return static_cast<int64_t>(type.extended(warp.registers.get(from, lane)));
        };
        int64_t total = value_of(std::countr_zero(group));
        for_each_lane(group & (group - 1), [&](int lane) {
          const int64_t value = value_of(lane);
          total = std::array{total + value, std::min(total, value), std::max(total, value),
                             total & value, total | value,          total ^ value}
                      .at(kind);
        });
        set_all(warp, to, group, total);
      });
}

Action elect(Form& form) {
  return for_each_group(form, 1,
                        [to = form.output(0, Type::bits_of(32)),
                         is_elected = form.predicate_after_bar(0)](Warp& warp, Mask group) {
                          set_all(warp, to, group, std::countr_zero(group));
                          warp.registers.store(is_elected, group & -group, group);
                        });
}

}  // namespace

Action decode_collective(Form& form) {
  if (form.is({"shfl"})) return shuffle(form);
  if (form.is({"vote"})) return vote(form);
  if (form.is({"match"})) return match(form);
  if (form.is({"redux"})) return reduce(form);
  if (form.is({"elect"})) return elect(form);
  if (!form.is({"activemask"})) return {};
  return [to = form.output(0, form.take_type())](Warp& warp, Mask active) {
    set_all(warp, to, active, active);
  };
}

Action decode_barrier(Form& form) {
  if (!form.is({"bar", "barrier"})) return {};
  if (form.take("warp")) {
    Action action = for_each_group(form, 0, do_nothing);
    form.instruction.flow = Instruction::Flow::kWarpSync;
    return action;
  }
  if (form.take("cluster")) {
    // The wait stands for the arrival too.
    if (form.require_one_of({"arrive", "wait"}) == 1)
      form.make_barrier({.among = BarrierUse::Among::kCluster, .is_aligned = false});
    form.ignore({"aligned", "release", "relaxed", "acquire"});
    return do_nothing;
  }
  form.ignore({"cta"});
  const size_t kind = form.require_one_of({"sync", "arrive", "red"});
  const size_t first = kind == 2 ? 1 : 0;
  const Type& bits = Type::bits_of(32);
  BarrierUse use{.number = form.input(first, bits),
                 .waits = kind != 1,
                 .is_aligned = form.take("aligned") || form.is({"bar"})};
  if (form.operand_count() > 2 * first + 1) use.threads = form.input(first + 1, bits);
  if (kind == 2) {
    use.reduction =
        static_cast<BarrierUse::Reduction>(1 + form.require_one_of({"popc", "and", "or"}));
    use.vote = form.predicate(form.operand_count() - 1);
    const Type& type = form.take_type();
    if (use.reduction == BarrierUse::Reduction::kCount) {
      use.count = form.output(0, type);
    } else {
      use.outcome = form.predicate_output(0);
    }
  }
  form.make_barrier(use);
  return do_nothing;
}

}  // namespace kvassay::emulator::ptx
