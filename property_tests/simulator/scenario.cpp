#include "property_tests/simulator/scenario.h"

#include <fmt/format.h>

#include <algorithm>

namespace kvassay::simulation {
namespace {

constexpr int64_t kPartialBytes = 16;

void draw_engine(Scenario& s, Draw& draw) {
  s.page_size = draw.pick({1, 2, 4, 16});
  s.context = draw.between(3 * s.page_size + 24, 96);
  s.max_requests = draw.between(2, 6);
  s.chunk = draw.pick({3, 8, 8, 20});
  if (s.fault != Fault::kChunkToken && draw.one_in(3)) s.chunk = s.context;
  s.window = s.site.group == 1 || draw.one_in(2) ? draw.pick({1, 5, 16, 40}) : 0;
  const bool drafts = s.fault == Fault::kDraftPosition || s.fault == Fault::kChunkToken;
  s.draft_tokens = drafts || draw.one_in(3) ? draw.between(2, 5) : 0;
  s.layers = std::max(draw.pick({1, 2, 3, 6}), s.site.layer + 1);
  s.slot_bytes = std::max(draw.pick({16, 32, 48, 144}), (s.site.byte + 16) / 16 * 16);
  s.mixes_batches = s.draft_tokens == 0 && draw.one_in(2);
  s.uses_graphs = draw.one_in(2);
}

void draw_site(Scenario& s, Draw& draw) {
  const auto choose = [&](int64_t& value, int64_t count) {
    if (value < 0) value = draw.below(count);
  };
  choose(s.site.group, s.window > 0 ? 2 : 1);
  choose(s.site.half, 2);
  choose(s.site.layer, s.layers);
  choose(s.site.byte, s.slot_bytes);
}

void draw_hashing(Scenario& s, Draw& draw) {
  const bool is_partial = s.site.byte < kPartialBytes && draw.one_in(2);
  s.hash_mode = is_partial ? RealKvHashMode::kPartial : RealKvHashMode::kAll;
  s.hashes_v = s.site.half == 1;
  const bool hashes_all = draw.one_in(2);
  for (int64_t layer = 0; layer < s.layers; ++layer) {
    if (hashes_all || layer == s.site.layer || draw.one_in(2)) s.hashed_layers.push_back(layer);
  }
}

void draw_checks(Scenario& s, Draw& draw) {
  const auto is_on = [&](bool is_needed) {
    return is_needed || (s.fault == Fault::kNone && !draw.one_in(8));
  };
  if (is_on(flips_kv(s.fault))) draw_hashing(s, draw);
  s.checks_tokens = is_on(s.fault == Fault::kChunkToken);
  s.checks_inputs = is_on(s.fault == Fault::kNextTokenSwap);
  // A page that is overwritten while it is read may show first as its reader's seed.
  s.checks_positions = s.fault < Fault::kUseAfterFree && !draw.one_in(4);
  s.same_step_verdict = s.fault == Fault::kNone && draw.one_in(4);
  if (!is_on(s.fault == Fault::kRealKvUnusedCache)) return;
  s.sweep_interval = s.fault == Fault::kNone ? draw.pick({1, 4, 4, 250}) : 4;
  s.sweep_slice = draw.pick({64, 100, 1000});
}

}  // namespace

Scenario Scenario::draw(Fault fault, Site site, int64_t steps, Draw& draw) {
  Scenario scenario{.fault = fault, .site = site, .steps = steps};
  scenario.onset = draw.below(std::min<int64_t>(steps / 4, 50));
  draw_engine(scenario, draw);
  draw_site(scenario, draw);
  draw_checks(scenario, draw);
  return scenario;
}

std::string Scenario::describe() const {
  std::string engine = fmt::format("{} requests of up to {} tokens, pages of {}, chunks of {}",
                                   max_requests, context, page_size, chunk);
  if (window > 0) engine += fmt::format(", a window of {}", window);
  if (draft_tokens > 0) engine += fmt::format(", {} draft tokens", draft_tokens);
  if (uses_graphs) engine += ", graphs";

  std::string checks = "chains";
  if (hash_mode != RealKvHashMode::kNone) {
    checks += fmt::format(", {} bytes of {} in {} of {} layers",
                          hash_mode == RealKvHashMode::kAll ? slot_bytes : kPartialBytes,
                          hashes_v ? "K and V" : "K", hashed_layers.size(), layers);
  }
  if (checks_tokens) checks += ", tokens";
  if (checks_inputs) checks += ", inputs";
  if (checks_positions) checks += ", new positions";
  if (sweep_interval > 0)
    checks += fmt::format(", a sweep of {} slots every {}", sweep_slice,
                          sweep_interval == 1 ? "step" : fmt::format("{} steps", sweep_interval));
  return fmt::format("Engine: {}\nChecks: {}\n", engine, checks);
}

}  // namespace kvassay::simulation
