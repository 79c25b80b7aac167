#include "emulator/ptx/machine/warp.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <span>
#include <utility>

#include "emulator/ptx/language/not_supported.h"
#include "emulator/ptx/machine/block.h"
#include "emulator/ptx/machine/coverage.h"
#include "emulator/runtime/fault.h"
#include "emulator/runtime/races.h"

namespace kvassay::emulator::ptx {

using Flow = Instruction::Flow;

std::byte* Warp::local_memory(int lane) {
  return local_memory_.data() + lane * block_.kernel().local_bytes;
}

void Warp::load_kernel() {
  const Kernel& kernel = block_.kernel();
  registers.narrow.resize(kernel.narrow_registers);
  registers.wide.resize(kernel.wide_registers);
  for (const auto& [constant, value] : kernel.constants) registers.fill(constant, value);
}

void Warp::start() {
  const Kernel& kernel = block_.kernel();
  const int lanes = std::min(block_.threads() - thread(0), kWarpSize);
  live_ = kAllLanes >> (kWarpSize - lanes);
  paths_ = {{0, live_}};
  has_arrived_ = false;
  polled_ = polled_before_ = 0;
  copies.clear();
  bulk_stores.clear();
  products.clear();
  show_stores_of(kAllLanes);
  committed_groups = {};

  const std::byte junk = block_.grid().junk;
  local_memory_.assign(kWarpSize * kernel.local_bytes, junk);
  for (const Register each : kernel.maybe_unwritten)
    registers.fill(each, std::to_integer<uint64_t>(junk) * 0x0101010101010101);
  registers.predicates.assign(kernel.predicates, 0);
  registers.predicates[0] = kAllLanes;
  for (int lane = 0; lane < lanes; ++lane) {
    const ThreadPlace place = block_.place_of(thread(lane));
    for (const auto& [special, value_at] : kernel.special_registers)
      registers.set(special, lane, value_at(place));
  }
}

void Warp::add_path(Path path) {
  if (path.lanes == 0) return;
  for (Path& other : paths_) {
    const bool joins_gathering =
        other.state == Path::State::kGathering && path.state == Path::State::kReady;
    if (other.pc != path.pc || (other.state != path.state && !joins_gathering)) continue;
    other = {path.pc, other.lanes | path.lanes, path.state};
    return;
  }
  paths_.push_back(path);
}

bool Warp::run(int branches) {
  while (branches > 0) {
    const auto first = std::ranges::min_element(paths_, {}, [](const Path& path) {
      return std::pair(path.state != Path::State::kReady, path.pc);
    });
    if (first == paths_.end()) return false;
    if (first->state != Path::State::kReady) {
      if (!release_warp_syncs()) return false;
      continue;
    }
    const Path path = *first;
    paths_.erase(first);
    run_path(path, branches);
  }
  return true;
}

// Runs until the path ends, splits, waits or meets another.
void Warp::run_path(Path path, int& branches) {
  const Kernel& kernel = block_.kernel();
  const Instruction* const code = kernel.code.data();
  uint8_t* const has_run = kernel.has_run.data();
  uint32_t meeting = std::numeric_limits<uint32_t>::max();
  for (const Path& other : paths_) {
    if (other.pc > path.pc) meeting = std::min(meeting, other.pc);
  }
  Mask lanes = path.lanes;
  uint64_t& instructions = block_.grid().instructions;
  for (pc_ = path.pc; pc_ != meeting;) {
    ++instructions;
    const Instruction& instruction = code[pc_];
    Mask active = lanes & registers.get(instruction.guard);
    has_run[pc_] |= active != 0 || instruction.flow == Flow::kBranch ? 1 : 0;
    if (instruction.flow == Flow::kNext) [[likely]] {
      if (active != 0) instruction.action(*this, active);
    } else if (instruction.flow == Flow::kBranch) {
      note_coverage(kernel.coverage_seed, pc_, (active != 0 ? 1 : 0) + (active != lanes ? 2 : 0));
      if (active != 0) {
        const bool spins = instruction.target <= pc_ && polled_ != 0 && is_spinning();
        if (--branches > 0 && !spins && active == live_) {
          pc_ = instruction.target;
          continue;
        }
        add_path({instruction.target, active, spins ? Path::State::kPolling : Path::State::kReady});
        return add_path({pc_ + 1, lanes & ~active});
      }
    } else if (active != 0 && instruction.flow >= Flow::kBarrier) {
      add_path({pc_ + 1, lanes & ~active});
      if (instruction.flow == Flow::kExit) return exit(active);
      add_path({pc_, active, Path::State::kAtBarrier});
      return arrive_if_complete();
    } else if (active != 0) {
      const Mask waiting =
          lanes == live_ ? 0 : active & ~lanes_with_members_in(lanes, instruction, active);
      add_path({pc_, waiting, Path::State::kGathering});
      lanes &= ~waiting;
      active &= ~waiting;
      if (lanes == 0) return;
      if (active != 0) instruction.action(*this, active);
    }
    ++pc_;
  }
  add_path({pc_, lanes});
}

Mask Warp::lanes_with_members_in(Mask present, const Instruction& instruction, Mask lanes) const {
  Mask complete = 0;
  for_each_lane(lanes, [&](int lane) {
    if ((registers.get(instruction.members, lane) & live_ & ~present) == 0)
      complete |= Mask{1} << lane;
  });
  return complete;
}

// Whether a loop has come round to read the same address again, and nothing has been stored since.
bool Warp::is_spinning() {
  const bool has_news = !has_seen_all_stores();
  stores_seen_ = block_.grid().stores;
  const uint64_t address = std::exchange(polled_, 0);
  return std::exchange(polled_before_, address) == address && !has_news;
}

bool Warp::has_seen_all_stores() const { return stores_seen_ == block_.grid().stores; }

bool Warp::is_polling() const {
  return std::ranges::count(paths_, Path::State::kPolling, &Path::state) > 0;
}

bool Warp::wake_polling_paths() {
  if (!is_polling()) return false;
  for (Path path : std::exchange(paths_, {})) {
    if (path.state == Path::State::kPolling) path.state = Path::State::kReady;
    add_path(path);
  }
  return true;
}

void Warp::exit(Mask lanes) {
  for (auto& [lane, stores] : bulk_stores) {
    if (!has_lane(lanes, lane)) continue;
    stores.commit();
    stores.wait(0);
  }
  live_ &= ~lanes;
  if (live_ == 0) return block_.note_exit(*this);
  for (Path& path : paths_) {
    if (path.state == Path::State::kGathering) path.state = Path::State::kReady;
  }
  arrive_if_complete();
}

void Warp::arrive_if_complete() {
  const auto is_at_barrier = [](const Path& path) { return path.state == Path::State::kAtBarrier; };
  if (has_arrived_ || !std::ranges::all_of(paths_, is_at_barrier)) return;
  const Kernel& kernel = block_.kernel();
  const auto use_at = [&](const Path& path) -> const BarrierUse& {
    return kernel.barrier_uses[kernel.code[path.pc].target];
  };
  const auto number_at = [&](const Path& path) {
    if (use_at(path).among != BarrierUse::Among::kNamed) return uint64_t{0};
    return registers.get(use_at(path).number, std::countr_zero(path.lanes));
  };
  const Path first = paths_.front();
  const int lane = std::countr_zero(first.lanes);
  pc_ = first.pc;
  int votes = 0;
  for (const Path& path : paths_) {
    if (path.pc != first.pc && (use_at(path).is_aligned || number_at(path) != number_at(first)))
      fault(lane, "the threads of a warp wait at different barriers", describe_waiting());
    votes += std::popcount(registers.get(use_at(path).vote) & path.lanes);
  }
  const BarrierUse& use = use_at(first);
  has_arrived_ = true;
  show_stores_of(kAllLanes);
  block_.arrive(*this,
                {.among = use.among,
                 .number = number_at(first),
                 .threads = use.threads ? static_cast<int>(registers.get(*use.threads, lane)) : 0,
                 .waits = use.waits,
                 .votes = votes});
}

void Warp::leave_barrier(int count, int threads) {
  using enum BarrierUse::Reduction;
  const Kernel& kernel = block_.kernel();
  has_arrived_ = false;
  for (Path& path : paths_) {
    const BarrierUse& use = kernel.barrier_uses[kernel.code[path.pc].target];
    if (use.reduction == kCount) {
      for_each_lane(path.lanes, [&](int lane) { registers.set(use.count, lane, count); });
    } else if (use.reduction != kNone) {
      const bool holds = use.reduction == kAll ? count == threads : count > 0;
      registers.store(use.outcome, holds ? kAllLanes : 0, path.lanes);
    }
    path = {path.pc + 1, path.lanes};
  }
}

bool Warp::release_warp_syncs() {
  const std::vector<Instruction>& code = block_.kernel().code;
  const auto is_at = [&](const Path& path, Flow flow) {
    return path.state == Path::State::kGathering && code[path.pc].flow == flow;
  };
  Mask present = 0;
  Mask at_collectives = 0;
  for (const Path& path : paths_) {
    present |= is_at(path, Flow::kWarpSync) ? path.lanes : 0;
    at_collectives |= is_at(path, Flow::kCollective) ? path.lanes : 0;
  }
  if ((present | at_collectives) == 0) return false;
  Mask released = 0;
  for (const Path& path : paths_) {
    if (is_at(path, Flow::kWarpSync))
      released |= lanes_with_members_in(present, code[path.pc], path.lanes);
    if (is_at(path, Flow::kCollective) &&
        lanes_with_members_in(at_collectives, code[path.pc], path.lanes) != 0) {
      throw NotSupported(
          fmt::format("the lanes of a warp meet in different `{}` instructions, one of them at {}",
                      code[path.pc].operation->text, block_.kernel().source_line(path.pc)));
    }
  }
  if (released == 0) return false;
  note_sync(released);
  for (const Path& path : std::exchange(paths_, {})) {
    add_path({path.pc, path.lanes & ~released, path.state});
    add_path({path.pc + 1, path.lanes & released});
  }
  return true;
}

void Warp::show_stores_of(Mask lanes) {
  if (unsynced_stores.empty()) return;
  std::erase_if(unsynced_stores, [&](const auto& entry) {
    return has_lane(lanes, static_cast<int>(entry.second.writer));
  });
}

void Warp::note_sync(Mask lanes) {
  show_stores_of(lanes == live_ ? kAllLanes : lanes);
  races::warp_synced(index_, lanes == live_ ? kAllLanes : lanes);
}

size_t Warp::fingerprint() const {
  size_t hash = 0;
  const auto add = [&](const auto& values) {
    const std::span bytes = std::as_bytes(std::span(values));
    hash = hash * 31 + std::hash<std::string_view>()(
                           {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  };
  add(registers.narrow);
  add(registers.wide);
  add(registers.predicates);
  add(local_memory_);
  for (const Path& path : paths_) hash += (size_t{path.pc} << 32 | path.lanes) * 0x9E3779B97F4A7C15;
  return hash;
}

std::string Warp::describe_waiting() const {
  constexpr std::array kReasons{"run", "wait for other lanes", "wait at a barrier",
                                "wait for a value in memory"};
  std::string text;
  for (const Path& path : paths_) {
    text += fmt::format("{}lanes {:#010x} {} at {}", text.empty() ? "" : ", and ", path.lanes,
                        kReasons.at(static_cast<size_t>(path.state)),
                        block_.kernel().source_line(path.pc));
  }
  return text;
}

void Warp::fault(int lane, const std::string& what, const std::string& details) const {
  races::switch_to_thread(thread(lane));
  emulator::fault(what, fmt::format("{}{}at {}", details, details.empty() ? "" : "\n  ",
                                    block_.kernel().source_line(pc_)));
}

}  // namespace kvassay::emulator::ptx
