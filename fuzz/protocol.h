// What `kvassay` and a worker say to each other. Both come from one build, so none of it is stable.
//
// The worker sends a Greeting and is sent a file for its KernelActivity, and a Job. To replay, it
// is then sent one Request after another, and answers each with a Reply. To fuzz, it keeps a
// FuzzState up to date and sends a Reply only for a failure, or an input worth keeping. It exits
// after a crash, which may have spoilt its backend.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "harness/judging/verdict.h"

namespace kvassay::fuzz {

inline constexpr int kStateFile = 100;  // Where a fuzzing worker finds its FuzzState.

struct Greeting {
  bool is_available = false;
  std::string description = {};  // The device, or why there is none.
  std::string name = {};
  std::string runs_on = {};                              // A name in harness::kBackendAbilities.
  std::map<std::string, std::string> declarations = {};  // What a plug-in supports, by op.
  std::vector<std::string> slow_imports = {};  // Python modules that are worth importing only once.
  int visible_gpus = 0;
  bool has_no_gpu = false;  // It is unavailable only because this machine has no GPU.
  // Of the ops that a plug-in declares. Both processes register them in this order.
  std::vector<std::string> specs = {};
  int64_t spare_gpu_bytes = 0;  // What other workers could use of this one's GPU.
};

struct Job {
  bool is_fuzzing = false;
  bool reports_features = false;

  int64_t max_memory = 0;
  bool exact_allocations = false;
  bool every_variant = false;

  std::vector<std::string> ops = {};
  // With the other workers. It must then first run all that they have kept.
  bool pools_inputs = true;
  bool makes_large_calls = true;
  uint32_t seed = 0;
  std::string scratch = {};  // A folder for libFuzzer.
  // By feature, the size class of the smallest input that is known to reach it, or 0.
  std::vector<uint8_t> best_classes = {};
};

struct Request {
  std::string file;
  bool wants_reproducer = false;  // Of `fault`, and no run.
  harness::Fault fault = {};
  bool wants_places = false;   // Of the edges, and no run.
  std::string folder = {};     // Where the case's safetensors file lies, if it was read from disk.
  bool is_experiment = false;  // As in harness::Conditions.
};

struct Reply {
  bool ends_worker() const { return verdict.fault.kind == harness::Fault::Kind::kCrash; }

  harness::Verdict verdict = {};
  std::string unreadable = {};  // What is wrong with the file, if there is no verdict.
  // A reproducer, the edges' places, a replayed case that failed, the bytes of the fuzzer's Attempt
  // that failed, or an input that is worth keeping.
  std::string text = {};
  std::vector<uint32_t> features = {};  // Of a case that passed.
  uint8_t size_class = 0;
};

// In a Greeting or a Reply, this cuts all text that is meant for people to a bounded length.
template <class Message>
std::string encode(const Message& message);
template <class Message>
Message decode(const std::string& bytes);

}  // namespace kvassay::fuzz
