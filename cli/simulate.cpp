#include "cli/simulate.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>
#include <charconv>
#include <random>

#include "campaign/findings/replay_command.h"
#include "campaign/installation.h"
#include "campaign/verdict.h"
#include "campaign/workers/opened_backend.h"
#include "property_tests/simulator/order.h"
#include "support/files.h"
#include "support/scratch_folder.h"
#include "support/text.h"

namespace kvassay::cli {
namespace {

namespace fs = std::filesystem;
using simulation::kFaultNames;

std::vector<uint8_t> bytes_of(std::string_view hex) {
  std::vector<uint8_t> bytes(hex.size() / 2);
  bool is_sound = hex.size() % 2 == 0 && bytes.size() <= simulation::kScheduleBytes;
  for (size_t i = 0; i < bytes.size(); ++i) {
    const char* first = hex.data() + 2 * i;
    is_sound &= std::from_chars(first, first + 2, bytes[i], 16).ptr == first + 2;
  }
  if (!is_sound)
    throw support::CannotRun(
        "--schedule must be up to 256 pairs of hex digits, as --fuzz prints them");
  return bytes;
}

simulation::Order order_of(const SimulateOptions& options) {
  simulation::Order order{.fault = static_cast<simulation::Fault>(
                              std::ranges::find(kFaultNames, options.fault) - kFaultNames.begin()),
                          .site = options.site,
                          .steps = options.steps,
                          .seed = options.seed ? *options.seed : std::random_device()(),
                          .runs = options.runs,
                          .schedule = bytes_of(options.schedule),
                          .fuzz_seconds = options.fuzz_seconds};
  if (!options.group.empty()) order.site.group = options.group == "swa" ? 1 : 0;
  if (!options.half.empty()) order.site.half = options.half == "v" ? 1 : 0;
  const auto [group, half, layer, byte] = order.site;
  if (!flips_kv(order.fault) && std::max({group, half, layer, byte}) >= 0)
    throw support::CannotRun(
        "only the real_kv faults flip a byte, and so take --group, --half, --layer and --byte");
  return order;
}

// libFuzzer tries an empty input first, which is the schedule of one zero.
void print_replay(const SimulateOptions& options, const campaign::OpenedBackend& backend,
                  const std::string& bytes) {
  std::string hex;
  for (const char byte : bytes) hex += fmt::format("{:02x}", static_cast<uint8_t>(byte));
  const std::string command = fmt::format("{} simulate {} --schedule {}", options.command,
                                          backend.flags, hex.empty() ? "00" : hex);
  support::print(fmt::format("Replay it with: {}\n", command));
  constexpr double kLongestReplay = 300;
  support::print(
      support::indented(campaign::check_replay_command(
                            command, support::Deadline().within(kLongestReplay), "Simulating on"),
                        0));
}

}  // namespace

campaign::ExitStatus run_simulate(const SimulateOptions& options) {
  simulation::Order order = order_of(options);
  const campaign::OpenedBackend backend = campaign::open_backend(options.backend);
  std::optional<support::ScratchFolder> scratch;
  if (order.fuzz_seconds > 0)
    order.artifact = scratch.emplace(fs::temp_directory_path()).path() + "/schedule";
  support::print(
      fmt::format("Simulating on {} ({}){}\n", backend.name, backend.device,
                  order.schedule.empty() ? fmt::format(", with seed {}", order.seed) : ""),
      stderr);

  const int ending = support::run_program(
      {campaign::simulator_program(backend.name), nlohmann::json(order).dump()},
      "Build or install kvassay again.");
  const int status = WIFEXITED(ending) ? WEXITSTATUS(ending) : -1;
  const std::string subject = "the guard";
  campaign::Evidence evidence{.asked = {subject}};
  if (scratch && fs::exists(order.artifact)) {
    print_replay(options, backend, support::load(order.artifact));
    evidence.faults.push_back({"a schedule on which the guard goes wrong"});
  } else if (status == simulation::kFound) {
    evidence.faults.push_back({"what the simulator has reported"});
  } else if (status == simulation::kUnproven) {
    evidence.untested.push_back({subject, "the simulation did not show that it works"});
  } else if (status != 0) {
    // This must not exit with 1, which would mean that the guard has fired.
    throw support::CannotRun("the simulator died before it had a verdict");
  }
  if (evidence.untested.empty()) evidence.tested.insert(subject);
  const campaign::RunVerdict verdict = campaign::reach_verdict(evidence);
  support::print(verdict.untested_text(), stderr);
  return verdict.status;
}

}  // namespace kvassay::cli
