// Defines the options of `kvassay nightly`, and of the commands that work on its results.
#pragma once

#include "campaign/nights/merge_shards.h"
#include "campaign/nights/run_night.h"
#include "campaign/reports/report_folder.h"
#include "campaign/workers/backend_choice.h"
#include "cli/options.h"
#include "cli/state_commands.h"
#include "support/text.h"

namespace kvassay::cli {

// The options of `nightly`, and of the commands that go with it.
class NightlyCommands {
 public:
  NightlyCommands(CLI::App& app, const std::string& program, const std::string& version,
                  campaign::ExitStatus& status)
      : app_(app), status_(status) {
    nightly_.command = merge_.command = program;
    nightly_.version = version;
    add_nightly(*app.add_subcommand(
        "nightly", "Run every check within a time limit, and track the findings from run to run"));
    add_merge(*app.add_subcommand("merge", "Merge the shards of a nightly run into one result"));
    add_report(
        *app.add_subcommand("report", "Write a night's reports again from its summary.json"));
    add_findings(*app.add_subcommand("findings", "List the findings of past nights"));
    add_mute(*app.add_subcommand("mute", "Keep a finding from failing nights until it is fixed"));
    add_promote(*app.add_subcommand("promote", "Copy a finding's case into the corpus"));
    add_drop(*app.add_subcommand("drop",
                                 "Stop expecting a GPU, backend, op or workload in nightly runs"));
  }

  // Called when the command line was refused, so that nobody takes the last night's reports for
  // this run's.
  void withdraw_last_reports() const {
    // The options' values may not have been stored yet, so this reads the raw words.
    const auto words_of = [&](const char* command, const char* option) {
      return app_.get_subcommand(command)->get_option(option)->results();
    };
    try {
      for (const std::string& out : words_of("nightly", "--out")) campaign::withdraw_reports(out);
      for (const std::string& out : words_of("merge", "--out"))
        campaign::withdraw_merged_reports(
            {.shard_folders = words_of("merge", "SHARD"), .folders = {.out = out}});
    } catch (const support::CannotRun& reason) {
      support::print(fmt::format("kvassay: {}\n", reason.what()), stderr);
    }
  }

 private:
  static constexpr int64_t kMostShards = 10'000;

  static CLI::Option* add_state(CLI::App& command, std::string& state, std::string_view usually) {
    return command
        .add_option(
            "--state", state,
            fmt::format("The folder that keeps findings, inputs and timings between nights{}",
                        usually))
        ->check(naming("a folder"))
        ->type_name("DIR");
  }

  static void add_folders(CLI::App& command, campaign::NightFolders& folders) {
    command.add_option("--out", folders.out, "The folder for the reports")
        ->check(naming("a folder"))
        ->required()
        ->type_name("DIR");
    add_state(command, folders.state, " (default: the folder state inside --out)");
  }

  void add_id(CLI::App& command) {
    command.add_option("ID", finding_.id, "A finding's id, or a unique prefix of it")
        ->check(naming("a finding"))
        ->required()
        ->type_name("");
    add_state(command, finding_.state, "")->required();
  }

  void set_shard(const std::string& text) {
    const char* const end = text.data() + text.size();
    const char* slash = std::from_chars(text.data(), end, nightly_.shard).ptr;
    if (slash == text.data() || *slash != '/' ||
        std::from_chars(slash + 1, end, nightly_.shards).ptr != end || nightly_.shard < 1 ||
        nightly_.shard > nightly_.shards || nightly_.shards > kMostShards) {
      throw CLI::ValidationError(
          "--shard", fmt::format("must be I/N, with I from 1 to N and N up to {}, got '{}'",
                                 kMostShards, text));
    }
  }

  void add_nightly(CLI::App& command) {
    command.add_option("--time", nightly_.time, "The time limit for the whole run")
        ->transform(number(1.0, 1e8, "a number of seconds from 1 to 1e8"))
        ->type_name("SECONDS")
        ->capture_default_str();
    add_folders(command, nightly_.folders);
    command
        .add_option_function<std::string>(
            "--shard", [this](const std::string& text) { set_shard(text); },
            "Run only shard I of N, counting from 1; `kvassay merge` then updates the history")
        ->type_name("I/N");
    command
        .add_option("--backend", nightly_.backends,
                    "Test only these backends, which must be available (default: emulator, and "
                    "cuda if there is a GPU)")
        ->delimiter(',')
        ->check(backend_with(&BackendAbilities::has_worker))
        ->type_name("B");
    add_plugin(command, nightly_.plugin);
    add_ptx_arch(command, nightly_.ptx_arch);
    add_op_filter(command, nightly_.ops);
    command.add_option("--corpus", nightly_.corpus, "More case files, or folders of them")
        ->check(CLI::Validator(CLI::ExistingPath).description(""))
        ->type_name("PATH");
    command.add_option("--skip", nightly_.skipped, "Leave these stages out")
        ->delimiter(',')
        ->check(one_of(campaign::kSkippableStages))
        ->type_name("STAGE");
    command.add_option("--label", nightly_.label, "A label for the reports, such as a commit")
        ->type_name("TEXT");
    add_jobs(command, nightly_.jobs)
        ->description("How many workers run at once (default: one per core)");
    command
        .add_option("--gpus", nightly_.gpus, "Refuse to run unless this many GPUs can be tested")
        ->transform(number(0, 1024, "a whole number from 0 to 1024"))
        ->type_name("N");
    add_max_memory(command, nightly_.max_memory);
    add_worker_memory(command, nightly_.worker_memory);
    add_seed(command, nightly_.seed);
    add_timeout(command, nightly_.timeout);
    add_peer(command, nightly_.peer);
    add_threshold(command, nightly_.threshold_percent);
    command.add_flag("--new-baseline", nightly_.renews_baseline,
                     "Make tonight's timings the baseline for later nights");
    command.add_flag("-q,--quiet", nightly_.is_quiet, "Print only errors and the summary");
    command.callback([this] { status_ = campaign::run_night(nightly_); });
  }

  void add_merge(CLI::App& command) {
    command.add_option("SHARD", merge_.shard_folders, "The shards' --out folders")
        ->required()
        ->type_name("");
    add_folders(command, merge_.folders);
    command
        .add_option("--shards", merge_.shards,
                    "Refuse to merge unless the night was split into this many shards")
        ->transform(number<int64_t>(1, kMostShards, "a whole number from 1 to 10000"))
        ->type_name("N");
    command.callback([this] { status_ = campaign::run_merge(merge_); });
  }

  void add_report(CLI::App& command) {
    command.add_option("DIR", reported_, "The --out folder of nightly or merge")
        ->required()
        ->type_name("");
    command.callback([this] { status_ = run_report(reported_); });
  }

  void add_findings(CLI::App& command) {
    add_state(command, finding_.state, "")->required();
    command.add_flag("--all", finding_.lists_fixed, "Also list the findings that are fixed");
    command.callback([this] { list_findings(finding_); });
  }

  void add_mute(CLI::App& command) {
    add_id(command);
    command
        .add_option("--reason", finding_.reason, "Why the finding is muted; the reports show this")
        ->type_name("TEXT");
    const CLI::Option* undo =
        command.add_flag("--undo")->description("Unmute the finding")->excludes("--reason");
    command.callback([this, undo] {
      if (undo->empty() && finding_.reason.find_first_not_of(" \t\n") == std::string::npos)
        throw support::CannotRun("muting a finding needs a --reason");
      mute_finding(finding_);
    });
  }

  void add_promote(CLI::App& command) {
    add_id(command);
    command
        .add_option("--corpus", finding_.corpus,
                    "The corpus folder; the case is saved in the subfolder of its op")
        ->check(naming("a folder"))
        ->type_name("DIR")
        ->capture_default_str();
    command
        .add_option("--name", finding_.name,
                    "The case file's name (default: made from the fault's description)")
        ->type_name("NAME");
    command.callback([this] { promote_finding(finding_); });
  }

  void add_drop(CLI::App& command) {
    command
        .add_option("NAME", drop_.part,
                    "What to drop, as the report names it (default: list all names)")
        ->check(naming("what is gone"))
        ->type_name("");
    add_state(command, drop_.state, "")->required();
    command.callback([this] { drop_part(drop_); });
  }

  const CLI::App& app_;
  campaign::ExitStatus& status_;
  campaign::NightOptions nightly_;
  campaign::MergeOptions merge_;
  FindingOptions finding_;
  DropOptions drop_;
  std::string reported_;
};

}  // namespace kvassay::cli
