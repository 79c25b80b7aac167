// The stages that replay case files: the corpus, pending cases, saved inputs and compute-sanitizer.
#include <fmt/format.h>

#include <algorithm>

#include "campaign/cases/case_storage.h"
#include "campaign/stages/corpus_files.h"
#include "campaign/stages/file_replay.h"
#include "campaign/stages/stage_context.h"
#include "campaign/stages/stages.h"
#include "campaign/workers/case_runner.h"
#include "campaign/workers/compute_sanitizer.h"
#include "harness/files/stored_case.h"
#include "support/file_error.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

namespace fs = std::filesystem;

// The night is incomplete unless every file gets a result.
void replay_all(StageContext& context, BackendUnderTest& tested, Stage& stage, FileSource source,
                const Files& files) {
  RunPlan plan = context.run_plan(context.end);
  plan.job.every_variant = source == FileSource::kCorpus;
  const Files left =
      replay_files(context, tested, stage,
                   {source, shuffled(files, context), tested.workers, plan, context.end});
  if (left.empty()) return;
  context.add_gap({fmt::format("{} on {}: {} of {}", stage.name, tested.name,
                               support::with_commas(std::ssize(left)),
                               support::counted(std::ssize(files), "case")),
                   why_time_is_up(), true});
}

// Returns the ops that have a fault which the ledger does not reflect yet, so that cases which
// passed before may now fail from it.
std::set<std::string> newly_faulty_ops(const StageContext& context,
                                       const BackendUnderTest& tested) {
  const bool is_first_ledger = !context.history.ledgers.contains(tested.name);
  std::set<std::string> ops;
  for (const NightFinding& finding : context.night.findings) {
    const Record& record = finding.record;
    const bool is_news = is_open(record) ? is_first_ledger : finding.tonight.failures > 0;
    if (record.backend == tested.name && is_news) ops.insert(record.subject);
  }
  return ops;
}

}  // namespace

void replay_corpus(StageContext& context, BackendUnderTest& tested) {
  context.run_stage("corpus", tested.name, [&](Stage& stage) {
    context.night.runs.front().corpus_files = std::ssize(whole_corpus(context.options));
    replay_all(context, tested, stage, FileSource::kCorpus, corpus_share(context, tested));
  });
}

void replay_pending(StageContext& context, BackendUnderTest& tested) {
  Files files = cases_in(context.state.pending(tested.name));
  // This run has just saved some of them itself.
  std::erase_if(files, [&](const fs::path& file) {
    return context.night.settled.contains(file.parent_path().filename() / file.filename());
  });
  if (files.empty()) return;
  context.run_stage("pending cases", tested.name, [&](Stage& stage) {
    replay_all(context, tested, stage, FileSource::kPending, files);
  });
}

// Every shard replays all saved inputs, since it has to know which coverage they reach.
void replay_inputs(StageContext& context, BackendUnderTest& tested, support::Deadline deadline) {
  if (tested.saved_inputs.empty()) return;
  context.run_stage("saved inputs", tested.name, [&](Stage& stage) {
    replay_files(context, tested, stage,
                 {FileSource::kSavedInputs, shuffled(tested.saved_inputs, context), tested.workers,
                  context.run_plan(context.end), deadline});
    context.note_shortfall(stage, std::ssize(tested.saved_inputs), "case");
  });
}

void run_sanitizers(StageContext& context, BackendUnderTest& tested, support::Deadline deadline) {
  const std::string part = tested.name + "/sanitizer";
  const double seconds_a_tool = deadline.seconds_left() / kSanitizerTools.size();
  for (const std::string_view tool : kSanitizerTools) {
    context.run_stage(std::string(tool), tested.name, [&](Stage& stage) {
      const support::Deadline share = context.allow(1).within(seconds_a_tool);
      const support::Deadline first_result = context.for_first_result(share);
      std::vector<OpenedBackend> workers;
      try {
        for (const OpenedBackend& worker : tested.workers)
          workers.push_back(under_sanitizer(worker, tool, first_result));
      } catch (const NoSanitizer& reason) {
        context.scope().note_search(part, false);
        return context.add_gap({"compute-sanitizer", reason.what()});
      }
      context.scope().note_search(part, true);
      const auto replay = [&](std::span<const fs::path> some, support::Deadline end) {
        replay_files(context, tested, stage,
                     {FileSource::kCorpus, some, workers, context.run_plan(end, stage.name), end});
      };
      // The tool reports on a batch of cases only at its end, so the first batch is a small one.
      constexpr size_t kFirstBatch = 4;
      const Files files = shuffled(corpus_share(context, tested), context);
      const size_t first = std::min(kFirstBatch, files.size());
      replay(std::span(files).first(first), first_result);
      replay(std::span(files).subspan(first), share);
      if (stage.skipped == std::ssize(files) && !files.empty())
        context.add_gap(
            {fmt::format("{} on {}", tool, tested.name), "every case was skipped", true});
      context.note_shortfall(stage, std::ssize(files), "case");
    });
  }
}

// A case that was not replayed on the night when a fault appeared may fail for that fault on a
// later night. So it stops counting as one that has passed.
void doubt_unreplayed_cases(StageContext& context, const BackendUnderTest& tested) {
  context.night.ledgers.try_emplace(tested.name);
  const std::set<std::string> ops = newly_faulty_ops(context, tested);
  if (ops.empty()) return;
  const auto doubt = [&](const fs::path& file, const std::string& sanitizer) {
    if (tested.replayed.contains(sanitizer) && tested.replayed.at(sanitizer).contains(file)) return;
    context.night.ledgers[ledger_name(tested.name, sanitizer)].failing.insert(
        digest(harness::read_case_text(file).json));
  };
  for (const fs::path& file : tested.saved_inputs) {
    try {
      if (ops.contains(file.parent_path().filename())) doubt(file, "");
    } catch (const support::FileError&) {
      continue;  // Another run has removed it.
    }
  }
  try {
    for (const fs::path& file : corpus_share(context, tested)) {
      const std::optional<harness::Case> call = try_reading(file, context);
      if (!call || !ops.contains(main_op(*call))) continue;
      doubt(file, "");
      if (tested.gpus() == 0) continue;
      for (const std::string_view tool : kSanitizerTools) doubt(file, std::string(tool));
    }
  } catch (const std::exception& error) {
    context.add_gap({"Noting which cases have passed", error.what(), true});
  }
}

}  // namespace kvassay::campaign
