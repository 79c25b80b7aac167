// Defines the options of `kvassay simulate`.
#pragma once

#include "cli/options.h"
#include "cli/simulate.h"

namespace kvassay::cli {

inline void add_simulate_options(CLI::App& command, SimulateOptions& options) {
  using simulation::Site;
  command.footer(
      "Exit status: 0 no fault and no alarm, 1 the guard fired, 2 the fault was not reported or "
      "the "
      "command could not run.\nWith --runs or --fuzz: 0 the guard was right every time, 1 it was "
      "not, 2 too few steps to tell.");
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
      add_word("--fault", options.fault, one_of(simulation::kFaultNames), "What to inject")
          ->capture_default_str(),
      add_whole("--steps", options.steps, 1, 1'000'000'000, "The most steps of a run")
          ->capture_default_str(),
      add_whole("--runs", options.runs, 1, 1'000'000,
                "Run this many seeds in a row, and sum them up"),
      add_word("--group", options.group, CLI::IsMember({"full", "swa"}),
               "The pool whose KV is flipped (default: any)"),
      add_word("--half", options.half, CLI::IsMember({"k", "v"}),
               "The half that is flipped (default: any)"),
      add_whole("--layer", options.site.layer, 0, Site::kMostLayers - 1,
                "The layer that is flipped (default: any)"),
      add_whole("--byte", options.site.byte, 0, Site::kMostBytes - 1,
                "The byte of the slot that is flipped (default: any)")};
  add_seed(command, options.seed);
  add_word("--backend", options.backend.name, backend_with(&BackendAbilities::has_test_programs),
           "Where to run (default: cuda if a GPU answers, else emulator)")
      ->type_name("B");
  CLI::Option* fuzz = add_whole("--fuzz", options.fuzz_seconds, 1, 100'000'000,
                                "Hunt for a schedule on which the guard fails")
                          ->type_name("SECONDS");
  CLI::Option* schedule =
      command.add_option("--schedule", options.schedule, "Replay what --fuzz has found")
          ->check(naming("a schedule"))
          ->type_name("HEX")
          ->excludes("--fuzz", "--seed");
  for (CLI::Option* option : of_one_fault) option->excludes(fuzz)->excludes(schedule);
}

}  // namespace kvassay::cli
