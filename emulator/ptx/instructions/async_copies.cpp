// cp.async. A copy reads its source at once, and its destination has the value only after a wait.
#include <algorithm>
#include <cstring>
#include <map>
#include <memory>

#include "emulator/ptx/instructions/families.h"
#include "emulator/ptx/instructions/memory_barriers.h"
#include "emulator/ptx/instructions/memory_modifiers.h"

namespace kvassay::emulator::ptx {
namespace {

Action begin_copies(Form& form) {
  const size_t hints = form.has("L2::cache_hint") ? 1 : 0;
  ignore_cache_hints(form);
  const uint64_t bytes = form.integer(2);
  if (take_space(form) != Space::kShared || !form.take("global") ||
      (bytes != 4 && bytes != 8 && bytes != 16))
    Form::refuse();
  // The fourth operand says how much of the source is read, or that none is. Zeros fill the rest.
  Register read_bytes = form.symbols().constant(/*is_wide=*/false, bytes);
  Predicate reads_nothing{.flip = kAllLanes};
  if (form.operand_count() > 3 + hints) {
    const Operand& limit = form.operand(3);
    if (!limit.name.empty() && form.symbols().find(limit.name).kind == Symbol::Kind::kPredicate) {
      reads_nothing = form.predicate(limit);
    } else {
      read_bytes = form.input(limit, Type::bits_of(32));
    }
  }
  return [=, to = form.address(0, Space::kShared), from = form.address(1, Space::kGlobal)](
             Warp& warp, Mask active) {
    Accesses sources(warp, Space::kGlobal, bytes);
    Accesses destinations(warp, Space::kShared, bytes);
    const Registers& registers = warp.registers;
    const Mask reading = active & ~registers.get(reads_nothing);
    const Lanes<uint64_t> wanted = registers.widened(read_bytes);
    Mask reading_all = 0;
    for_each_lane(reading, [&](int lane) {
      if (wanted[lane] > bytes)
        warp.fault(lane, "an asynchronous copy whose source is larger than the copy");
      reading_all |= Mask{wanted[lane] == bytes} << lane;
    });
    const Lanes<uint64_t> origins = from.in_lanes(registers);
    const Lanes<uint64_t> targets = to.in_lanes(registers);
    const Lanes<const std::byte*> data = sources.read_lanes(reading_all, origins);
    AsyncCopies& copies = *warp.copies.emplace_back(
        std::make_shared<AsyncCopies>(active, warp.pc(), bytes, warp.committed_groups, targets));
    for_each_lane(reading, [&](int lane) {
      if (wanted[lane] == 0) return;
      const std::byte* source = has_lane(reading_all, lane)
                                    ? data[lane]
                                    : sources.read_part(lane, origins[lane], wanted[lane]);
      std::memcpy(copies.data[lane].data(), source, wanted[lane]);
    });
    destinations.begin_copies(active, targets);
  };
}

void commit_group(Warp& warp, Mask active) {
  for_each_lane(active, [&](int lane) { ++warp.committed_groups[lane]; });
}

void forget_finished_copies(Warp& warp) {
  std::erase_if(warp.copies, [](const auto& copies) { return copies->lanes == 0; });
}

// `is_due` gets a lane and the group of its copy.
void finish_copies(Warp& warp, Mask active, const auto& is_due) {
  for (const std::shared_ptr<AsyncCopies>& each : warp.copies) {
    AsyncCopies& copies = *each;
    Mask due = 0;
    for_each_lane(copies.lanes & active,
                  [&](int lane) { due |= Mask{is_due(lane, copies.groups[lane])} << lane; });
    warp.block().land(copies, due & copies.announced);
    due &= ~copies.announced;
    if (due != 0) Accesses(warp, Space::kShared, copies.bytes).finish_copies(due, copies);
    copies.lanes &= ~due;
  }
  forget_finished_copies(warp);
}

void wait_for_groups(Warp& warp, Mask active, uint64_t left_running) {
  finish_copies(warp, active, [&](int lane, uint32_t group) {
    return group + left_running < warp.committed_groups[lane];
  });
}

// The lanes arrive at once, but their data comes only when some thread sees the phase end.
Action arrive_after_copies(Form& form) {
  form.ignore({"arrive", "b64"});
  const Space space = take_space(form);
  return [space, address = form.address(0, space), adds_itself = !form.take("noinc")](Warp& warp,
                                                                                      Mask active) {
    Accesses accesses(warp, space, sizeof(uint64_t));
    std::map<uint64_t, Mask> lanes_by_barrier;
    for_each_lane(active, [&](int lane) {
      lanes_by_barrier[address.in(warp.registers, lane)] |= Mask{1} << lane;
    });
    forget_finished_copies(warp);
    for (const auto& [place, lanes] : lanes_by_barrier) {
      MemoryBarrier& barrier = accesses.barrier(std::countr_zero(lanes), place);
      for (const std::shared_ptr<AsyncCopies>& copies : warp.copies)
        barrier.add_copies(copies, lanes);
      for_each_lane(lanes, [&](int lane) {
        if (adds_itself) barrier.expect_more_arrivals(1);
        arrive_at(barrier, 1, warp, lane);
      });
    }
  };
}

}  // namespace

Action decode_async_copy(Form& form) {
  if (!form.is({"cp"}) || form.has("bulk")) return {};
  if (!form.take("async")) Form::refuse();
  if (form.take("mbarrier")) return arrive_after_copies(form);
  if (form.take("commit_group")) return commit_group;
  if (form.take("wait_group"))
    return [count = form.integer(0)](Warp& warp, Mask active) {
      wait_for_groups(warp, active, count);
    };
  if (!form.take("wait_all")) return begin_copies(form);
  return [](Warp& warp, Mask active) {
    commit_group(warp, active);
    wait_for_groups(warp, active, 0);
  };
}

}  // namespace kvassay::emulator::ptx
