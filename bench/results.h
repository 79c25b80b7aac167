// What a benchmark run measured: the format kvassay-bench/1. Times are in microseconds.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "harness/cases/case.h"
#include "harness/specs/work.h"
#include "harness/specs/workload.h"

namespace kvassay::bench {

inline constexpr std::string_view kOurs = "kvassay";
inline constexpr std::string_view kReference = "reference";

// The clocks, starting with the one that says most about a kernel.
inline constexpr std::string_view kWarm = "warm";  // CUDA events around a graph of many calls.
// CUDA events around one call, after emptying L2.
inline constexpr std::string_view kFlushed = "flushed";
// The host's time for a call and the wait for it.
inline constexpr std::string_view kWall = "wall";

struct Timing {
  double median() const;
  // Half the distance from the 10th to the 90th percentile, divided by the median.
  double spread() const;

  bool operator==(const Timing&) const = default;

  std::string subject;  // kOurs, kReference or a peer.
  std::string clock;
  std::vector<double> samples;
  // The time of a fixed job on the host, measured between the samples of a wall clock. It reveals a
  // busy machine.
  double control = 0;
  std::string variant = {};
  // The mean relative error of the first float result, in the parts that were checked.
  double error = 0;
};

struct Omission {
  bool operator==(const Omission&) const = default;

  std::string subject;
  std::string why;
  bool has_failed;  // Its output was wrong, or it crashed.
};

struct Row {
  const Timing* find(std::string_view subject, std::string_view clock) const;
  bool operator==(const Row&) const = default;

  std::string workload;
  double target = 0;
  harness::Work work = {};
  std::vector<Timing> timings = {};
  std::vector<Omission> omissions = {};
  // What the target is measured against, if not the run's peer: another peer, kFloor or kFastest.
  std::string peer = {};
};

// The measured limits of the GPU, or of the CPU if a plug-in's kernels run there.
struct Ceilings {
  double floor_of(const harness::Work& work) const;
  bool operator==(const Ceilings&) const = default;

  double launch;  // The time of an empty kernel in a graph.
  double mix;     // The time of one hash round that depends on the previous one.
  double device_bytes_a_microsecond;
  double host_bytes_a_microsecond;
  // Only for the CPU, whose caches make a small copy several times as fast as a large one: by the
  // bytes that a copy moves, how many it moves in a microsecond.
  std::map<int64_t, double> cached_bytes_a_microsecond = {};
};

struct Results {
  // Whether the subject is a kernel under test, as opposed to a peer or the reference.
  bool is_under_test(std::string_view subject) const { return !plugin.empty() || subject == kOurs; }
  bool has_kernels() const { return !gpu.empty() || !plugin.empty(); }
  bool operator==(const Results&) const = default;

  std::string gpu;  // Empty if there was none.
  std::string cpu;
  int64_t threads = 0;  // The threads that OpenMP may use, which affects top-k. 0 without a GPU.
  std::string caller;   // "C++" or "Python", whose overhead a wall clock includes.
  std::string peer;     // Empty if there was none.
  std::string command;
  std::string date;
  harness::ByName<std::string> versions;
  std::optional<Ceilings> ceilings;
  std::vector<Row> rows;
  std::string plugin = {};  // If it is set, each subject is one of that plug-in's kernels.
};

double quantile(std::vector<double> values, double share);

std::string write_results(const Results& results);
// Whether the bytes claim to be results, of any version.
bool is_results_file(std::string_view bytes);
Results read_results(std::string_view bytes);  // Throws FileError.

}  // namespace kvassay::bench
