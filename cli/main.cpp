// The `kvassay` command. It is built without sanitizers and loads no kernel. Its workers do both.
#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "campaign/cases/case_storage.h"
#include "campaign/compiler/build_plugin.h"
#include "campaign/fuzzing/fuzz_run.h"
#include "campaign/installation.h"
#include "campaign/programs/run_on_machine.h"
#include "campaign/reports/error_manual.h"
#include "campaign/workers/compute_sanitizer.h"
#include "cli/bench.h"
#include "cli/listings.h"
#include "cli/nightly_options.h"
#include "cli/options.h"
#include "cli/probe.h"
#include "cli/replay.h"
#include "cli/reproducer.h"
#include "cli/shrink.h"
#include "cli/simulate_options.h"
#include "ops/built_in.h"
#include "support/exec_log.h"
#include "support/text.h"

namespace kvassay::cli {
namespace {

void add_require_gpu(CLI::App& command, bool& requires_gpu) {
  command.add_flag("--require-gpu", requires_gpu, "Refuse to run unless the kernels run on a GPU");
}

class Commands {
 public:
  Commands(CLI::App& app, const char* program, const support::Words& after_dashes) {
    build_.flags = exec_.command = after_dashes;
    fuzz_.command = campaign::own_command(program);
    add_fuzz(*app.add_subcommand("fuzz",
                                 "Search for cases on which the kernels and the reference differ"));
    add_replay(*app.add_subcommand("replay", "Run case files, or folders of them"));
    add_shrink(*app.add_subcommand("shrink", "Make a failing case as small as it can be"));
    add_reproducer(
        *app.add_subcommand("reproducer", "Print a short bug report, with a script, for a case"));
    add_build(*app.add_subcommand("build", "Build C, C++ or CUDA source into a plug-in"));
    add_exec(*app.add_subcommand("exec",
                                 "Run the command after --, and check its kernels without a GPU"));
    add_bench(*app.add_subcommand("bench",
                                  "Time the kernels, another project's kernels and the reference"));
    add_compare(
        *app.add_subcommand("compare", "Compare two runs of bench, and list the slowdowns"));
    nightly_.emplace(app, fuzz_.command, KVASSAY_VERSION, status_);
    add_simulate(*app.add_subcommand(
        "simulate", "Run the guard in a simulated engine, with or without a fault"));
    add_show(
        *app.add_subcommand("show", "Print a case file or benchmark results in a readable form"));
    add_probe(
        *app.add_subcommand("probe", "Tell, in JSON, whether a backend or a plug-in can run here"));
    add_ops(*app.add_subcommand("ops", "List the ops and their kernel variants"));
    add_errors(*app.add_subcommand("errors", "List every rule with its id and its message"));
  }

  campaign::ExitStatus status() const { return status_; }
  void withdraw_last_reports() const { nightly_->withdraw_last_reports(); }

 private:
  void add_fuzz(CLI::App& command) {
    command.add_option("--time", fuzz_.time, "How long to fuzz")
        ->transform(seconds())
        ->type_name("SECONDS")
        ->capture_default_str();
    add_op_filter(command, fuzz_.ops);
    add_worker_options(command, fuzz_.backend, fuzz_.timeout);
    add_jobs(command, fuzz_.jobs);
    add_seed(command, fuzz_.seed);
    command.add_option("--out", fuzz_.out, "The folder for summary.json and findings/")
        ->check(naming("a folder"))
        ->type_name("DIR")
        ->capture_default_str();
    command
        .add_option("--shrink-time", fuzz_.shrink_time,
                    "How long to shrink and examine each finding afterwards")
        ->transform(number(0.0, 1e8, "a number of seconds from 0 to 1e8"))
        ->type_name("SECONDS")
        ->capture_default_str();
    command.add_flag("--first", fuzz_.stops_at_first, "Stop at the first finding");
    command.add_flag("--until-tested", fuzz_.goes_on_until_tested,
                     "Go on past --time while an op has had too few valid calls");
    add_require_gpu(command, fuzz_.requires_gpu);
    command.callback([this] { status_ = campaign::run_fuzz(fuzz_); });
  }

  void add_replay(CLI::App& command) {
    command.add_option("PATH", replay_.paths, "Case files or folders (default: the corpus)")
        ->type_name("");
    add_worker_options(command, replay_.backend, replay_.timeout);
    add_jobs(command, replay_.jobs);
    add_max_memory(command, replay_.max_memory);
    command.add_option("--repeat", replay_.repeats, "Run each case N times, or until it fails")
        ->transform(number<int64_t>(1, 1'000'000'000, "a whole number from 1 to 1000000000"))
        ->type_name("N");
    command.add_flag("--only-promised", replay_.only_promised,
                     "Leave out the cases that the backend does not promise to support");
    add_require_gpu(command, replay_.requires_gpu);
    command.add_flag("--every-variant", replay_.every_variant,
                     "Also run each kernel variant that fits, directly and in a CUDA graph");
    command.add_flag(
        "--exact-allocations", replay_.exact_allocations,
        "Allocate each tensor separately and without guard bands, for compute-sanitizer");
    command
        .add_option("--sanitizer", replay_.sanitizer, "Run under this tool of compute-sanitizer")
        ->check(one_of(campaign::kSanitizerTools))
        ->type_name("TOOL");
    command.add_flag("-v,--verbose", replay_.verbose,
                     "Also list the cases that pass, and print whole crash reports");
    command.callback([this, &command] {
      if (!replay_.sanitizer.empty() && command.count("--timeout") == 0)
        replay_.timeout *= campaign::kSanitizerSlowdown;
      if (replay_.paths.empty()) {
        // The user has not named these cases, and most plug-ins take only a few of them.
        replay_.paths = {campaign::installed("share/kvassay/corpus")};
        replay_.only_promised = true;
      }
      status_ = run_replay(replay_);
    });
  }

  void add_shrink(CLI::App& command) {
    command.add_option("CASE", shrink_.path, "A case file that fails")->required()->type_name("");
    command.add_option("--out", shrink_.out, "Where to save the result (default: standard output)")
        ->type_name("FILE");
    command.add_option("--time", shrink_.times.time, "How long to shrink")
        ->transform(seconds())
        ->type_name("SECONDS")
        ->capture_default_str();
    add_worker_options(command, shrink_.backend, shrink_.times.timeout);
    add_max_memory(command, shrink_.max_memory);
    command.callback([this] { status_ = run_shrink(shrink_); });
  }

  void add_reproducer(CLI::App& command) {
    command.add_option("CASE", reproducer_.path, "A case file that fails")
        ->required()
        ->type_name("");
    add_worker_options(command, reproducer_.backend, reproducer_.timeout);
    command.get_option("--plugin")->required();
    command.add_flag("--full", reproducer_.is_full,
                     "Print the long script that checks every value, in place of the report");
    command.add_option("--out", reproducer_.out, "Where to save the report's script and data")
        ->type_name("DIR")
        ->capture_default_str();
    command.callback([this] { status_ = print_reproducer(reproducer_); });
  }

  void add_build(CLI::App& command) {
    command
        .add_option("SOURCE", build_.sources,
                    "Source files, and after -- any flags for the compiler")
        ->required()
        ->type_name("");
    command.add_option("-o,--out", build_.out, "The shared library to make")
        ->required()
        ->type_name("FILE");
    command
        .add_option(
            "--backend", build_.backend,
            "emulator: compile C or C++ with ASan; ptx: compile with nvcc, for the PTX machine and "
            "any GPU; cuda: like ptx, but require a GPU (default: ptx if a source is .cu)")
        ->check(backend_with(&BackendAbilities::builds_plugins))
        ->type_name("B");
    command.add_flag("--program", build_.is_program,
                     "Build CUDA source into a program for `kvassay exec`, instead of a plug-in");
    command.callback([this] { campaign::build_plugin(build_); });
  }

  void add_exec(CLI::App& command) {
    add_seed(command, exec_.seed);
    add_ptx_arch(command, exec_.ptx_arch);
    command.footer("For example: kvassay exec -- pytest tests/kernels");
    command.callback([this] { status_ = campaign::run_on_machine(exec_); });
  }

  void add_bench(CLI::App& command) {
    command
        .add_option("--filter", bench_.filter, "Only workloads that match this regular expression")
        ->type_name("RE");
    command.add_option("--out", bench_.out, "Where to save the results")
        ->check(naming("a file"))
        ->type_name("FILE")
        ->capture_default_str();
    command
        .add_option(
            "--backend", bench_.backend,
            "cuda, or reference to time only the CPU reference (default: cuda if there is a GPU)")
        ->check(backend_with(&BackendAbilities::is_timed))
        ->type_name("B");
    add_peer(command, bench_.peer);
    add_plugin(command, bench_.plugin)
        ->description("Time this plug-in's kernels for the ops that it declares, in place of ours")
        ->excludes("--backend", "--peer");
    command.add_flag("--list", bench_.only_lists, "Print the workloads' names, and time nothing");
    command.callback([this] { status_ = run_bench(bench_); });
  }

  void add_compare(CLI::App& command) {
    command.add_option("OLD", compare_.old_path, "The baseline's results")
        ->required()
        ->type_name("");
    command.add_option("NEW", compare_.new_path, "The results to judge")->required()->type_name("");
    add_threshold(command, compare_.threshold_percent);
    command
        .add_option("--filter", compare_.filter,
                    "Only workloads that match this regular expression")
        ->type_name("RE");
    command.add_option("--markdown", compare_.markdown_path, "Also save the table as Markdown")
        ->check(naming("a file"))
        ->type_name("FILE");
    command.add_flag("--changes", compare_.only_changes, "List only what is slower or faster");
    command.callback([this] { status_ = run_compare(compare_); });
  }

  void add_simulate(CLI::App& command) {
    simulate_.command = fuzz_.command;
    add_simulate_options(command, simulate_);
    command.callback([this] { status_ = run_simulate(simulate_); });
  }

  void add_show(CLI::App& command) {
    command.add_option("FILE", shown_, "A case file, or the results of bench")
        ->required()
        ->type_name("");
    command
        .add_option("--as", form_,
                    "Show benchmark results as a table or as a chart (default: text)")
        ->check(CLI::IsMember({"text", "markdown", "svg"}))
        ->type_name("FORM");
    add_max_memory(command, replay_.max_memory);
    command.callback([this] {
      if (!form_.empty() || holds_results(shown_)) return show_results(shown_, form_);
      support::print(show_case(campaign::load_case(shown_, replay_.max_memory)));
    });
  }

  void add_probe(CLI::App& command) {
    command.add_option("--backend", probed_.name, "The backend to probe (default: cuda)")
        ->check(backend_with(&BackendAbilities::has_worker))
        ->type_name("B");
    add_plugin(command, probed_.plugin);
    command.callback([this] { status_ = run_probe(probed_); });
  }

  void add_ops(CLI::App& command) {
    add_plugin(command, probed_.plugin);
    command.callback([this] { list_ops(ops_to_list(probed_, {})); });
  }

  void add_errors(CLI::App& command) {
    add_op_filter(command, listed_ops_);
    add_plugin(command, probed_.plugin);
    const CLI::Option* example =
        command.add_option("--example", shown_, "Print a case file that breaks this rule")
            ->type_name("ID")
            ->excludes("--op");
    const CLI::Option* markdown =
        command.add_flag("--markdown")
            ->description("Print the manual's page of errors, with their causes and fixes")
            ->excludes("--op", "--example", "--plugin");
    command.callback([this, example, markdown] {
      const Ops ops = ops_to_list(probed_, listed_ops_);
      if (!example->empty()) return print_error_example(ops, shown_);
      const auto rules =
          rules_to_list(ops, /*with_guard=*/listed_ops_.empty() && probed_.plugin.empty());
      markdown->empty() ? list_errors(rules) : support::print(campaign::error_manual(rules));
    });
  }

  campaign::FuzzOptions fuzz_;
  ReplayOptions replay_;
  ShrinkOptions shrink_;
  ReproducerOptions reproducer_;
  campaign::BuildOptions build_;
  campaign::ExecOptions exec_;
  BenchOptions bench_;
  CompareOptions compare_;
  SimulateOptions simulate_;
  std::optional<NightlyCommands> nightly_;
  campaign::BackendChoice probed_;
  std::string shown_;
  std::string form_;
  std::vector<std::string> listed_ops_;
  campaign::ExitStatus status_ = campaign::ExitStatus::kAllWell;
};

campaign::ExitStatus run(int argc, char** argv) {
  CLI::App app("Differential testing of LLM-serving GPU kernels against a CPU reference.",
               "kvassay");
  app.footer(
      "Exit status: 0 if everything was tested and no fault was found, 1 if a fault was found, and "
      "2 if something was not tested or the usage was wrong.");
  app.set_version_flag("--version", "kvassay " KVASSAY_VERSION);
  app.require_subcommand(0, 1);
  // CLI11 would hand what follows `--` back to the top level.
  char** const end = argv + argc;
  const std::string_view name = argc > 1 ? argv[1] : "";
  char** const dashes =
      name == "build" || name == "exec" ? std::find(argv, end, std::string_view("--")) : end;
  // The workers have their own PTX machine, which the one that `exec` preloads would hide.
  if (std::getenv(support::exec_log::kPathVariable) != nullptr && name != "build")
    throw support::CannotRun("this command cannot run under `kvassay exec`");
  Commands commands(app, argv[0], support::Words(std::min(dashes + 1, end), end));
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return campaign::ExitStatus::kAllWell;
  } catch (const CLI::ParseError& error) {
    commands.withdraw_last_reports();
    throw support::CannotRun(
        fmt::format("{}\nRun with --help for the commands and options.", error.what()));
  }
  if (app.get_subcommands().empty()) throw support::CannotRun("name a command\n\n" + app.help());
  if (std::ferror(stdout) != 0) throw support::CannotRun("the output could not be written");
  return commands.status();
}

}  // namespace
}  // namespace kvassay::cli

int main(int argc, char** argv) {
  using namespace kvassay;
  try {
    kvassay::ops::register_built_in_ops();
    campaign::offer_own_symbolizer();
    return static_cast<int>(cli::run(argc, argv));
  } catch (const std::exception& error) {
    support::print(std::string("kvassay: ") + error.what() + "\n", stderr);
    return static_cast<int>(campaign::ExitStatus::kCouldNotRun);
  }
}
