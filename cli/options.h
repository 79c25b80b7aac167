// Defines the options that several commands share.
#pragma once

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <limits>

#include "campaign/workers/backend_choice.h"
#include "harness/specs/backend_abilities.h"
#include "support/ptx_arch.h"

namespace kvassay::cli {

CLI::IsMember one_of(const auto& names) {
  return CLI::IsMember(std::vector<std::string>(names.begin(), names.end()));
}

using harness::BackendAbilities;

inline CLI::IsMember backend_with(bool BackendAbilities::* ability) {
  return one_of(harness::backends_with(ability));
}

// CLI11's own ranges let NaN through, wrap negative numbers, and read 010 as octal.
template <class Number>
CLI::Validator number(Number low, Number high, const std::string& wanted) {
  const auto check = [=](std::string& text) {
    Number value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    const bool is_in_range = value >= low && value <= high;
    if (error != std::errc() || *end != '\0' || !is_in_range) {
      return fmt::format("must be {}, got '{}'", wanted, text);
    }
    text = fmt::to_string(value);
    return std::string();
  };
  return {check, ""};
}

inline CLI::Validator seconds() {
  return number(0.001, 1e8, "a number of seconds from 0.001 to 1e8");
}

inline CLI::Validator naming(const std::string& thing) {
  return {[=](const std::string& text) { return text.empty() ? "must name " + thing : ""; }, ""};
}

inline CLI::Option* add_plugin(CLI::App& command, std::string& plugin) {
  return command
      .add_option("--plugin", plugin,
                  "Your kernels: a Python file or module, a shared library, or an adapter "
                  "(sglang, vllm, flash-attention, flash-attention-3, cudnn, cudnn-packed, "
                  "flashinfer, flashinfer-xqa, flashmla, sglang-triton)")
      ->check(naming("a plug-in"))
      ->type_name("P");
}

inline void add_timeout(CLI::App& command, double& timeout) {
  command
      .add_option("--timeout", timeout,
                  "Report a kernel call that takes longer than this as a hang")
      ->transform(seconds())
      ->type_name("SECONDS")
      ->capture_default_str();
}

inline CLI::Option* add_size(CLI::App& command, const std::string& name, int64_t& bytes,
                             const std::string& description) {
  return command.add_option(name, bytes, description)
      ->transform(number<int64_t>(1, int64_t{1} << 50, "a size from 1 byte to 1PiB, such as 16GiB"))
      ->transform(CLI::AsSizeValue(false).description(""))
      ->type_name("SIZE");
}

inline void add_worker_memory(CLI::App& command, int64_t& bytes) {
  add_size(command, "--worker-memory", bytes,
           "How much a worker's memory may grow after it has loaded the kernels (default: 2GiB; "
           "8GiB on a GPU)")
      ->envname("KVASSAY_WORKER_MEMORY");
}

inline void add_ptx_arch(CLI::App& command, std::string& arch) {
  command
      .add_option("--ptx-arch", arch,
                  "The GPU architecture that the PTX machine emulates (default: sm_80, or what a "
                  "library needs)")
      ->check(CLI::IsMember({support::kAmpereArch, support::kHopperArch}))
      ->envname(support::kPtxArchVariable)
      ->type_name("ARCH");
}

inline void add_worker_options(CLI::App& command, campaign::BackendChoice& backend,
                               double& timeout) {
  command
      .add_option("--backend", backend.name,
                  "The backend to test, or to run a plug-in on (default: cuda; without a GPU, "
                  "emulator for our kernels and ptx for a plug-in)")
      ->check(backend_with(&BackendAbilities::has_worker))
      ->type_name("B");
  add_plugin(command, backend.plugin);
  add_ptx_arch(command, backend.ptx_arch);
  add_timeout(command, timeout);
  add_worker_memory(command, backend.worker_memory);
}

inline CLI::Option* add_jobs(CLI::App& command, int& jobs) {
  return command
      .add_option("--jobs", jobs,
                  "How many workers run at once (default: one per core, up to 16; on cuda one, or "
                  "several to fuzz a Python plug-in)")
      ->transform(number(1, 256, "a whole number from 1 to 256"))
      ->type_name("N");
}

inline void add_max_memory(CLI::App& command, int64_t& bytes) {
  add_size(command, "--max-memory", bytes,
           "The most memory that running one case may take (default: 8GiB)");
}

inline void add_op_filter(CLI::App& command, std::vector<std::string>& ops) {
  command.add_option("--op", ops, "Only this op; may be repeated")
      ->delimiter(',')
      ->check(naming("an op"))
      ->type_name("OP");
}

inline void add_seed(CLI::App& command, std::optional<uint64_t>& seed) {
  command.add_option("--seed", seed, "The random seed (default: a new one for each run)")
      ->transform(number<uint64_t>(0, std::numeric_limits<uint64_t>::max(),
                                   "a whole number from 0 to 2^64 - 1"))
      ->type_name("N");
}

inline void add_threshold(CLI::App& command, double& percent) {
  command.add_option("--threshold", percent, "The largest slowdown that is tolerated")
      ->transform(number(0.0, 1e4, "a percentage from 0 to 10000"))
      ->type_name("PERCENT")
      ->capture_default_str();
}

inline void add_peer(CLI::App& command, std::string& peer) {
  command
      .add_option("--peer", peer,
                  "A Python plug-in whose kernels are timed for comparison, or none (default: the "
                  "peers that are installed)")
      ->check(naming("a plug-in"))
      ->type_name("P");
}

}  // namespace kvassay::cli
