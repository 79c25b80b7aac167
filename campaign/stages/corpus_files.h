// Chooses the case files that a run replays, and the order in which it takes them.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "campaign/stages/backend_under_test.h"
#include "campaign/stages/stage_context.h"

namespace kvassay::campaign {

using Files = std::vector<std::filesystem::path>;

// The files that --corpus names, or that lie in the folders that it names.
std::set<std::filesystem::path> users_files(const NightOptions& options);
// Returns the user's cases and then those that ship with kvassay, without repeats.
Files whole_corpus(const NightOptions& options);
// Returns this shard's share of the corpus. A file that --corpus names directly is kept even if its
// op is not being tested.
Files corpus_share(const StageContext& context, const BackendUnderTest& tested);
// The user's own files come first. The order differs from night to night, so that short nights do
// not always leave out the same files.
Files shuffled(Files files, const StageContext& context);

// Returns nothing if the file cannot be read.
std::optional<harness::Case> try_reading(const std::filesystem::path& file,
                                         const StageContext& context);
// The op of a case, or of the last call of a sequence.
std::string main_op(const harness::Case& call);

}  // namespace kvassay::campaign
