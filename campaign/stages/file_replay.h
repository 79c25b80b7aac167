// Replays a batch of case files for a stage, and records each result in the night.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

#include "campaign/stages/backend_under_test.h"
#include "campaign/stages/corpus_files.h"

namespace kvassay::campaign {

enum class FileSource : uint8_t { kCorpus, kPending, kSavedInputs };

struct FileBatch {
  FileSource source;
  std::span<const std::filesystem::path> files;
  std::span<const OpenedBackend> workers;
  RunPlan plan;
  // No case starts after this. One that has started may go on until the plan's deadline, so that a
  // hang is seen to be one.
  support::Deadline last_start;
};

// Gives the files that have no result.
Files replay_files(StageContext& context, BackendUnderTest& tested, Stage& stage,
                   const FileBatch& batch);

}  // namespace kvassay::campaign
