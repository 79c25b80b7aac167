// What `kvassay` and a worker say to each other. Both come from one build, so none of it is stable.
//
// The worker sends a Greeting and is sent a Job. To replay, it is then sent the bytes of one case
// file after another, and answers each with a Reply. To fuzz, it keeps a FuzzState up to date and
// sends a Reply only for a failure. It exits after that, and after a crash, which may have spoilt
// its backend.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "harness/judging/verdict.h"

namespace kvassay::fuzz {

struct Greeting {
  bool is_available = false;
  std::string description;  // The device, or why there is none.
};

struct Job {
  bool is_fuzzing = false;

  int64_t max_memory = 0;
  bool exact_allocations = false;
  bool every_variant = false;

  std::vector<std::string> ops = {};
  std::vector<std::string> resting_ops = {};  // Left out for the first `rest_seconds`.
  int64_t rest_seconds = 0;
  bool pools_inputs =
      true;  // With the other workers. It must then first run all that they have kept.
  uint32_t seed = 0;
  std::string scratch = {};  // A folder for libFuzzer.
  int state_file = -1;       // Holds the FuzzState.
};

struct Reply {
  bool ends_worker() const { return verdict.fault.kind == harness::Fault::Kind::kCrash; }

  harness::Verdict verdict = {};
  std::string unreadable = {};  // What is wrong with the file, if there is no verdict.
};

template <class Message>
std::string encode(const Message& message);
template <class Message>
Message decode(const std::string& bytes);

}  // namespace kvassay::fuzz
