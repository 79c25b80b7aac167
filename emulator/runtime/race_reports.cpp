#include "emulator/runtime/race_reports.h"

#include <array>
#include <bit>
#include <utility>

#include "emulator/runtime/fault.h"
#include "emulator/runtime/front_end.h"
#include "emulator/runtime/race_order.h"
#include "emulator/runtime/races.h"
#include "emulator/runtime/signals.h"

namespace kvassay::emulator {
namespace {

// Enough to tell of one fault, beside all the races that a contract may allow.
constexpr size_t kMostRaces = size_t{1} << 20;

std::vector<Race> listed_races;
bool excuses_reads = false;
bool lists_shared_races = false;
std::optional<Race> excused_race;

std::string describe(const Access& access, const FrontEnd& front_end) {
  constexpr std::array kNames{"a read",
                              "a write",
                              "an atomic",
                              "an atomic read",
                              "an atomic of block scope",
                              "a read through the read-only cache"};
  const std::string line = front_end.source_line(access.code);
  return kNames.at(static_cast<size_t>(access.kind)) + (line.empty() ? "" : " at " + line) +
         " by thread " + std::to_string(access.thread);
}

}  // namespace

std::string Race::describe() const {
  if (is_across_launches) {
    return emulator::describe(earlier, *front_end) + " of the launch before, and then " +
           emulator::describe(later, *front_end) + ", whose block has not waited for that launch";
  }
  const char* const cause = later.kind == Access::Kind::kCachedRead
                                ? ", which may get the old value"
                            : in_one_block ? ", with no barrier between them"
                                           : "";
  return emulator::describe(earlier, *front_end) + (in_one_block ? "" : " of another block") +
         ", and then " + emulator::describe(later, *front_end) + cause;
}

std::vector<Race> take_races() { return std::exchange(listed_races, {}); }

void races::report(uintptr_t word, const Access& earlier, const Access& later, bool is_shared) {
  if (was_published_by_last_launch(earlier)) return;
  const bool in_one_block = earlier.block == later.block;
  if (!in_one_block && later.kind != Access::Kind::kCachedRead &&
      has_acquired(*block_clock, watched_warp(), earlier))
    return;
  const uintptr_t address = word + std::countr_zero<unsigned>(earlier.bytes & later.bytes);
  const Race race{address,
                  earlier,
                  later,
                  in_one_block,
                  is_shared,
                  earlier.time < launch_start,
                  current_front_end()};
  if (is_shared && !lists_shared_races) fault("a race on shared memory", race.describe());
  if (excuses_reads && in_one_block && !is_shared &&
      (earlier.kind == Access::Kind::kRead || later.kind == Access::Kind::kRead)) {
    if (!excused_race) excused_race = race;
  } else if (listed_races.size() < kMostRaces) {
    listed_races.push_back(race);
  }
}

void races::list_shared_races() { lists_shared_races = true; }
void races::excuse_reads_within_blocks() { excuses_reads = true; }
void races::stop_excusing_reads() { excuses_reads = false; }
std::optional<Race> races::take_excused_race() { return std::exchange(excused_race, std::nullopt); }

}  // namespace kvassay::emulator
