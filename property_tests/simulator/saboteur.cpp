#include "property_tests/simulator/saboteur.h"

#include <fmt/format.h>

#include <algorithm>

#include "reference/hash.h"

namespace kvassay::simulation {

Saboteur::Saboteur(const Scenario& scenario, Requests& running, PagePool& pool, Tables& tables,
                   Model& model, Draw& draw)
    : scenario_(scenario),
      running_(running),
      pool_(pool),
      tables_(tables),
      model_(model),
      draw_(draw),
      histories_(scenario.slots()) {}

void Saboteur::note(std::string what, bool has_taken_effect) {
  injection_ = {step_, std::move(what), has_taken_effect};
}

int64_t Saboteur::slot_of(const Request& request, int64_t position) const {
  return tables_.req_to_token[request.row * scenario_.context + position];
}

Request* Saboteur::any_of(const Batch& batch, bool (*suits)(const Request&)) {
  Batch suited = batch;
  std::erase_if(suited, [&](const Request* request) { return !suits(*request); });
  return suited.empty() ? nullptr : suited[draw_.below(std::ssize(suited))];
}

void Saboteur::begin_step(int64_t step, const Batch& batch) {
  step_ = step;
  if (step == lapses_at_) injection_.reset();
  if (is_armed(Fault::kReqToToken)) redirect_entry(batch);
  if (is_armed(Fault::kRealKvUnusedCache)) flip_in_cache();
  if (is_armed(Fault::kRealKvUsed)) {
    if (const Request* victim =
            any_of(batch, [](const Request& each) { return each.computed > 0; }))
      flip_in_prefix(*victim, 0);
  }
  if (is_armed(Fault::kUseAfterFree)) {
    if (const std::optional<int64_t> page = take_page(nullptr, "freed")) pool_.free(*page);
  }
}

void Saboteur::redirect_entry(const Batch& batch) {
  const auto has_prefix = [](const Request& each) { return each.computed > 0; };
  Batch everyone;
  for (Request& request : running_) everyone.push_back(&request);
  const Request* victim = any_of(batch, has_prefix);
  if (victim == nullptr) return;
  const Request& other = *any_of(everyone, has_prefix);
  const int64_t position = draw_.below(victim->computed);
  const int64_t others_position = draw_.below(other.computed);
  const auto first = victim->tokens.begin();
  if (position == others_position && std::equal(first, first + position, other.tokens.begin())) {
    // A slot with the same past differs only in its token, which only the next slot's chain shows.
    if (position + 1 == victim->computed || victim->tokens[position] == other.tokens[position])
      return;
  }
  const int64_t slot = slot_of(other, others_position);
  note(fmt::format("pointed position {} of row {} at slot {}, not {}", position, victim->row, slot,
                   slot_of(*victim, position)));
  tables_.req_to_token[victim->row * scenario_.context + position] = static_cast<int32_t>(slot);
}

void Saboteur::flip(int64_t slot, const std::string& whose) {
  const Site& site = scenario_.site;
  if (site.group == 1) slot = tables_.full_to_swa[slot];
  model_.flip(site, slot);
  note(fmt::format("flipped byte {} of layer {}'s {} in slot {} of the {} pool, {}", site.byte,
                   site.layer, site.half == 1 ? "V" : "K", slot,
                   site.group == 1 ? "sliding-window" : "full", whose));
}

void Saboteur::flip_in_prefix(const Request& request, int64_t least_position) {
  if (scenario_.site.group == 1)
    least_position = std::max(least_position, request.computed - scenario_.window);
  const int64_t position = draw_.between(least_position, request.computed - 1);
  flip(slot_of(request, position), fmt::format("at position {} of row {}", position, request.row));
}

void Saboteur::flip_in_cache() {
  Integers pages = pool_.idle_pages();
  if (scenario_.site.group == 1)
    std::erase_if(pages, [&](int64_t page) { return !pool_.has_window_page(page); });
  if (pages.empty()) return;
  const int64_t page = pages[draw_.below(std::ssize(pages))];
  pool_.set_aside(page);
  flip(page * scenario_.page_size + draw_.below(scenario_.page_size), "which only the cache holds");
}

// A full page of a request's own, with a token after it. The request goes on reading it.
std::optional<int64_t> Saboteur::take_page(const Request* spared, std::string_view deed) {
  for (Request& victim : running_) {
    const int64_t full_pages = (victim.computed - 1) / scenario_.page_size;
    if (&victim == spared || full_pages <= victim.cached_pages) continue;
    victim.lost_page = draw_.between(victim.cached_pages, full_pages - 1);
    const int64_t page = victim.pages[victim.lost_page];
    const auto first = histories_.begin() + page * scenario_.page_size;
    lost_histories_.assign(first, first + scenario_.page_size);
    note(fmt::format("{} page {}, which row {} still reads", deed, page, victim.row),
         /*has_taken_effect=*/false);
    return page;
  }
  return std::nullopt;
}

std::optional<int64_t> Saboteur::page_in_use(const Request& asker) {
  if (!is_armed(Fault::kDoubleAlloc)) return std::nullopt;
  const std::optional<int64_t> page = take_page(&asker, fmt::format("gave row {}", asker.row));
  if (page) pool_.add_window_page(*page);
  return page;
}

// These two are bugs in the engine's code, and so strike every time.
int64_t Saboteur::draft_position(int64_t position) {
  if (is_armed(Fault::kDraftPosition)) note("began to advance a draft's positions before its pass");
  return scenario_.fault == Fault::kDraftPosition && injection_ ? position + 1 : position;
}

int64_t Saboteur::end_of_chunk(const Request& request, int64_t next_in_prompt, int64_t sampled) {
  if (is_armed(Fault::kChunkToken) && sampled != next_in_prompt)
    note(
        fmt::format("ended a draft's chunk of row {} with the sampled token, not the prompt's next",
                    request.row));
  return scenario_.fault == Fault::kChunkToken && injection_ ? sampled : next_in_prompt;
}

void Saboteur::note_pass(const Pass& pass) {
  if (pass.is_draft) return;
  const auto victim =
      std::ranges::find_if(running_, [](const Request& each) { return each.lost_page >= 0; });
  if (victim != running_.end() && std::ranges::count(pass.rows, victim->row) > 0) {
    const auto now = histories_.begin() + victim->pages[victim->lost_page] * scenario_.page_size;
    injection_->has_taken_effect |=
        !std::equal(lost_histories_.begin(), lost_histories_.end(), now);
  }
  for (size_t request = 0, token = 0; request < pass.rows.size(); ++request) {
    const int64_t last = pass.rows[request] * scenario_.context + pass.prefixes[request] - 1;
    int64_t history = pass.prefixes[request] > 0 ? histories_[tables_.req_to_token[last]] : 1;
    for (int64_t left = pass.extends[request]; left > 0; --left, ++token)
      history = histories_[pass.slots[token]] =
          reference::fold(reference::fold(history, 0), pass.tokens[token]);
  }
}

void Saboteur::after_sampling(const Batch& batch) {
  if (!is_armed(Fault::kNextTokenSwap)) return;
  const auto goes_on = [](const Request& each) {
    return !each.is_prefilling() && !each.is_finished();
  };
  Request* first = any_of(batch, goes_on);
  Request* second = any_of(batch, goes_on);
  if (first == nullptr || first->tokens.back() == second->tokens.back()) return;
  std::swap(first->tokens.back(), second->tokens.back());
  note(fmt::format("swapped the sampled tokens of rows {} and {}", first->row, second->row));
}

void Saboteur::after_commit(const Request& request, int64_t first_written) {
  if (is_armed(Fault::kRealKvPostForward) && !request.is_finished())
    flip_in_prefix(request, first_written);
}

// A request that leaves before it has read another's tokens has come to no harm.
void Saboteur::note_departure(const Request& request) {
  if (request.lost_page < 0 || injection_->has_taken_effect) return;
  // A draft's pass, or one that raced with the write, may have noticed all the same.
  constexpr int64_t kStepsToReport = 3;
  lapses_at_ = step_ + kStepsToReport;
}

}  // namespace kvassay::simulation
