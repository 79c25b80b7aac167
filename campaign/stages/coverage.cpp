// The stage that works out which lines of the kernels a night has reached.
#include <algorithm>
#include <charconv>
#include <map>

#include "campaign/stages/stages.h"
#include "campaign/workers/case_runner.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

bool measures_coverage(const BackendUnderTest& tested) {
  return harness::abilities_of(tested.name).measures_coverage;
}

}  // namespace

void read_edge_places(StageContext& context, BackendUnderTest& tested) {
  if (!measures_coverage(tested)) return;
  context.run_stage("kernel coverage", tested.name, [&](Stage&) {
    CaseRunner runner(tested.backend(), {}, context.allow(0.2));
    try {
      tested.edge_places = runner.run({.wants_places = true}, support::Seconds(60)).text;
    } catch (const support::OutOfTime&) {
      context.add_gap({"kernel coverage", why_time_is_up()});
    }
  });
}

void measure_coverage(StageContext& context) {
  const auto tested = std::ranges::find_if(context.backends, measures_coverage);
  if (tested == context.backends.end())
    return context.add_gap({"kernel coverage", "it is measured on the emulator backend"});
  ByName<std::map<int64_t, bool>> files;
  size_t edge = 0;
  for (const std::string_view place : support::split(tested->edge_places, '\n')) {
    const bool is_reached = edge < tested->edges_reached.size() && tested->edges_reached[edge];
    ++edge;
    const size_t folder = place.rfind("/optimized/");
    const size_t colon = place.rfind(':');
    if (folder == std::string_view::npos || colon < folder) continue;
    const std::string_view file = place.substr(folder + 1, colon - folder - 1);
    int64_t line = 0;
    std::from_chars(place.data() + colon + 1, place.data() + place.size(), line);
    if (line > 0 && (file.ends_with(".cu") || file.ends_with(".cuh")))
      files[std::string(file)][line] |= is_reached;
  }
  if (files.empty() && edge > 0)
    context.add_gap(
        {"kernel coverage", "it needs llvm-symbolizer, and workers that are not stripped"});
  for (const auto& [file, lines] : files) {
    FileCoverage& coverage = context.night.coverage[file] = {std::ssize(lines)};
    for (const auto& [line, is_reached] : lines) {
      if (!is_reached) coverage.missed.insert(line);
    }
  }
}

}  // namespace kvassay::campaign
