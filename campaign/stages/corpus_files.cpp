#include "campaign/stages/corpus_files.h"

#include <algorithm>
#include <random>

#include "campaign/cases/case_paths.h"
#include "campaign/installation.h"
#include "harness/files/stored_case.h"
#include "support/file_error.h"

namespace kvassay::campaign {

namespace fs = std::filesystem;

std::string main_op(const harness::Case& call) {
  return call.calls.empty() ? call.op : call.calls.back().op;
}

std::optional<harness::Case> try_reading(const fs::path& file, const StageContext& context) {
  try {
    return harness::read_case_file(file, context.options.max_memory);
  } catch (const support::FileError&) {
    return std::nullopt;
  }
}

std::set<fs::path> users_files(const NightOptions& options) {
  const Files files = find_cases(options.corpus);
  return {files.begin(), files.end()};
}

Files whole_corpus(const NightOptions& options) {
  std::vector<std::string> paths = options.corpus;
  paths.push_back(installed("share/kvassay/corpus"));
  std::set<fs::path> seen;
  Files files;
  for (const fs::path& file : find_cases(paths)) {
    std::error_code left_to_the_reader;
    if (seen.insert(fs::weakly_canonical(file, left_to_the_reader)).second) files.push_back(file);
  }
  return files;
}

Files corpus_share(const StageContext& context, const BackendUnderTest& tested) {
  Files files;
  size_t index = 0;
  for (const fs::path& file : whole_corpus(context.options)) {
    if (!context.is_in_shard(index++)) continue;
    const bool is_wanted = tested.ops.size() == harness::all_ops().size() ||
                           std::ranges::count(context.options.corpus, file.string()) > 0;
    const auto call = is_wanted ? std::nullopt : try_reading(file, context);
    if (!call || std::ranges::count(tested.ops, main_op(*call), &harness::Op::name) > 0)
      files.push_back(file);
  }
  return files;
}

Files shuffled(Files files, const StageContext& context) {
  std::ranges::shuffle(files, std::mt19937_64(context.seed));
  const std::set<fs::path> own = users_files(context.options);
  std::ranges::partition(files, [&](const fs::path& file) { return own.contains(file); });
  return files;
}

}  // namespace kvassay::campaign
