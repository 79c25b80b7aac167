// Notices when something that ran on earlier nights can no longer run.
//
// Each such thing is a "part", and has a name like a path: "cuda", "cuda/gpus/2", "cuda/ops/plan",
// "cuda/sanitizer" or "cuda/workloads/scatter/8x512". A name also stands for all parts below it.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "harness/cases/case.h"

namespace kvassay::campaign {

// What one run was asked to test, and what it could test.
struct Scope {
  // Records whether a part is there. Such a part is excused until a stage has looked for it.
  void note_search(const std::string& part, bool is_there);

  std::set<std::string> asked = {};
  std::set<std::string> ran = {};
  // Left out by a flag or for lack of time, so their absence is no loss.
  std::set<std::string> excused = {};
};

// The parts that every later night must run, each with the number of the first night that ran it.
using ExpectedParts = harness::ByName<int64_t>;

std::string op_part(const std::string& backend, std::string_view op);

// Whether `part` is `name`, or lies below it.
bool is_within(std::string_view part, std::string_view name);

// Returns the parts that an earlier night ran, and that one of this night's runs was asked for but
// could not run. If a whole backend is lost, the parts below it are not listed.
std::vector<std::string> lost_parts(const ExpectedParts& expected, std::span<const Scope> runs,
                                    int64_t night);

// Adds the parts that the night ran, except those that some of its shards lacked.
void expect_from_now_on(ExpectedParts& expected, std::span<const Scope> runs, int64_t night);

}  // namespace kvassay::campaign
