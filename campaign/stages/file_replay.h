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
  // No case starts after this time. One that has started may run until the plan's deadline, so that
  // a hang can be recognised.
  support::Deadline last_start;
};

// Returns the files that got no result.
Files replay_files(StageContext& context, BackendUnderTest& tested, Stage& stage,
                   const FileBatch& batch);

}  // namespace kvassay::campaign
