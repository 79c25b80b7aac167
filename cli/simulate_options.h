// Defines the options of `kvassay simulate`.
#pragma once

#include "cli/options.h"
#include "cli/simulate.h"

namespace kvassay::cli {

inline void add_simulate_options(CLI::App& command, SimulateOptions& options) {
  using simulation::Site;
  command.footer(
      "Exit status: 0 if there was no fault and no alarm, 1 if the guard fired, and 2 if the fault "
      "was not reported or the command could not run.\nWith --runs or --fuzz: 0 if the guard was "
      "right every time, 1 if it was not, and 2 if there were too few steps to tell.");
  const auto add_whole = [&](const char* name, int64_t& value, int64_t least, int64_t most,
                             const char* help) {
    return command.add_option(name, value, help)
        ->transform(number(least, most, fmt::format("a whole number from {} to {}", least, most)))
        ->type_name("N");
  };
  const auto add_word = [&](const char* name, std::string& value, CLI::IsMember words,
                            const char* help) {
    return command.add_option(name, value, help)->check(std::move(words))->type_name("NAME");
  };
  const std::array of_one_fault{
      add_word("--fault", options.fault, one_of(simulation::kFaultNames), "The fault to inject")
          ->capture_default_str(),
      add_whole("--steps", options.steps, 1, 1'000'000'000,
                "The largest number of steps in one run")
          ->capture_default_str(),
      add_whole("--runs", options.runs, 1, 1'000'000,
                "Run this many consecutive seeds, and print a summary"),
      add_word("--group", options.group, CLI::IsMember({"full", "swa"}),
               "The KV pool in which a real_kv fault flips a byte (default: any)"),
      add_word("--half", options.half, CLI::IsMember({"k", "v"}),
               "Whether that byte is in K or in V (default: any)"),
      add_whole("--layer", options.site.layer, 0, Site::kMostLayers - 1,
                "The layer of that byte (default: any)"),
      add_whole("--byte", options.site.byte, 0, Site::kMostBytes - 1,
                "The position of that byte within its slot (default: any)")};
  add_seed(command, options.seed);
  add_word("--backend", options.backend.name, backend_with(&BackendAbilities::has_test_programs),
           "Where to run (default: cuda if a GPU answers, else emulator)")
      ->type_name("B");
  CLI::Option* fuzz = add_whole("--fuzz", options.fuzz_seconds, 1, 100'000'000,
                                "Search this long for a schedule on which the guard fails")
                          ->type_name("SECONDS");
  CLI::Option* schedule =
      command
          .add_option("--schedule", options.schedule, "Replay a schedule that --fuzz has printed")
          ->check(naming("a schedule"))
          ->type_name("HEX")
          ->excludes("--fuzz", "--seed");
  for (CLI::Option* option : of_one_fault) option->excludes(fuzz)->excludes(schedule);
}

}  // namespace kvassay::cli
