#include "property_tests/simulator/engine.h"

#include <algorithm>
#include <numeric>

#include "reference/hash.h"

namespace kvassay::simulation {
namespace {

constexpr int64_t kVocabulary = 1000;
constexpr size_t kConversations = 4;

// Stands in for the sampler, so that the input check knows each token beforehand.
int64_t oracle(const Request& request, int64_t position) {
  return static_cast<int64_t>(reference::mix(request.id ^ position) % kVocabulary);
}

std::span<const int64_t> tokens_of(const Request& request, int64_t first, int64_t count) {
  return std::span(request.tokens).subspan(first, count);
}

}  // namespace

Engine::Engine(const Scenario& scenario, Draw& draw)
    : scenario_(scenario),
      draw_(draw),
      tables_{std::vector<int32_t>((scenario.max_requests + 1) * scenario.context),
              Integers(scenario.slots())},
      model_(make_model(scenario, tables_, draw.fork().bits())),
      pool_(scenario, tables_, draw),
      saboteur_(scenario, running_, pool_, tables_, *model_, draw),
      free_rows_(scenario.max_requests) {
  std::iota(free_rows_.begin(), free_rows_.end(), 1);
}

Events Engine::events() const {
  Events events = events_;
  events.evictions = pool_.evictions();
  return events;
}

std::optional<Alarm> Engine::step(int64_t number) {
  if (!running_.empty() && !injection() && draw_.one_in(40)) {
    retire(running_.front());
    running_.pop_front();
    ++events_.aborts;
  }
  while (!free_rows_.empty() && (running_.empty() || draw_.one_in(3))) admit();

  const Batch batch = schedule();
  saboteur_.begin_step(number, batch);
  scenario_.draft_tokens > 0 && !batch.front()->is_prefilling() ? speculate(batch) : extend(batch);
  commit(batch);
  running_.remove_if([&](Request& request) {
    if (request.is_finished()) retire(request);
    return request.is_finished();
  });

  if (scenario_.window > 0) slide_windows();
  if (scenario_.sweep_interval > 0 && number % scenario_.sweep_interval == 0)
    model_->sweep(pool_.next_slice(scenario_.sweep_slice));
  return model_->end_step(number + 1 == scenario_.steps);
}

Integers Engine::draw_prompt() {
  const int64_t length = draw_.between(1, scenario_.context * 2 / 3);
  Integers prompt;
  if (!conversations_.empty() && !draw_.one_in(3)) {
    prompt = conversations_[draw_.below(std::ssize(conversations_))];
    prompt.resize(std::min(std::ssize(prompt), draw_.pick({length, draw_.below(length)})));
  }
  for (Draw bulk = draw_.fork(); std::ssize(prompt) < length;)
    prompt.push_back(bulk.below(kVocabulary));
  return prompt;
}

void Engine::admit() {
  Integers prompt = draw_prompt();
  const int64_t length = std::ssize(prompt);
  const int64_t longest = scenario_.context - scenario_.draft_tokens;
  conversations_.push_back(prompt);
  Request& request =
      running_.emplace_back(Request{.id = ++events_.requests << 20,
                                    .row = free_rows_.back(),
                                    .tokens = std::move(prompt),
                                    .prompt_length = length,
                                    .final_length = draw_.between(length + 1, longest),
                                    .publishes_early = draw_.one_in(2)});
  free_rows_.pop_back();
  while (conversations_.size() > kConversations) conversations_.pop_front();
  reuse_cache(request);
  model_->record_tokens(request.row, 0, request.tokens);
}

// A draft's KV at a position is of the token after it.
Integers Engine::cache_key(const Request& request, int64_t page) const {
  const auto key = tokens_of(request, page * scenario_.page_size,
                             scenario_.page_size + (scenario_.draft_tokens > 0 ? 1 : 0));
  return {key.begin(), key.end()};
}

// The longest cached prefix that leaves a token to compute, and that has its whole window.
void Engine::reuse_cache(Request& request) {
  const int64_t page_size = scenario_.page_size;
  Integers found;
  int64_t usable = 0;
  int64_t windowed = 0;  // The last pages that all have their window pages.
  while ((std::ssize(found) + 1) * page_size < request.prompt_length) {
    const auto page = pool_.find(found.empty() ? PagePool::kRoot : found.back(),
                                 cache_key(request, std::ssize(found)));
    if (!page) break;
    found.push_back(*page);
    windowed = pool_.has_window_page(*page) ? windowed + 1 : 0;
    if (windowed == std::ssize(found) || windowed * page_size >= scenario_.window)
      usable = std::ssize(found);
  }
  for (const int64_t page : std::span(found).first(usable)) {
    pool_.use(page);
    add_page(request, page);
  }
  request.cached_pages = usable;
  request.computed = usable * page_size;
  events_.shared_tokens += request.computed;
}

// Prompts come first, as far as the chunk goes.
Batch Engine::schedule() {
  Batch batch;
  int64_t budget = scenario_.chunk;
  for (Request& request : running_) {
    request.planned =
        request.is_prefilling() ? std::min(request.prompt_length - request.computed, budget) : 0;
    budget -= request.planned;
    if (request.planned > 0) batch.push_back(&request);
  }
  if (!batch.empty() && !scenario_.mixes_batches) return batch;
  for (Request& request : running_) {
    if (request.is_prefilling()) continue;
    request.planned = 1;
    batch.push_back(&request);
  }
  return batch;
}

void Engine::add_page(Request& request, int64_t page) {
  const int64_t first = std::ssize(request.pages) * scenario_.page_size;
  request.pages.push_back(page);
  for (int64_t i = 0; i < std::min(scenario_.page_size, scenario_.context - first); ++i)
    tables_.req_to_token[request.row * scenario_.context + first + i] =
        static_cast<int32_t>(page * scenario_.page_size + i);
}

void Engine::reserve(Request& request, int64_t length) {
  while (std::ssize(request.pages) * scenario_.page_size < length) {
    const std::optional<int64_t> in_use = saboteur_.page_in_use(request);
    add_page(request, in_use ? *in_use : pool_.allocate());
  }
}

void Engine::add_to(Pass& pass, const Request& request, int64_t first,
                    std::span<const int64_t> tokens) const {
  pass.rows.push_back(request.row);
  pass.prefixes.push_back(first);
  pass.extends.push_back(std::ssize(tokens));
  for (int64_t position = first; const int64_t token : tokens) {
    const bool was_sampled =
        !pass.is_draft && position == first && position >= request.prompt_length;
    pass.tokens.push_back(token);
    pass.expected_tokens.push_back(was_sampled ? oracle(request, position) : token);
    pass.slots.push_back(tables_.req_to_token[request.row * scenario_.context + position]);
    pass.positions.push_back(position++);
  }
}

void Engine::run(const Pass& pass) {
  saboteur_.note_pass(pass);
  model_->forward(pass);
}

void Engine::extend(const Batch& batch) {
  Pass pass;
  for (Request* request : batch) {
    reserve(*request, request->computed + request->planned);
    add_to(pass, *request, request->computed,
           tokens_of(*request, request->computed, request->planned));
  }
  run(pass);
}

// The draft guesses token by token, and the target checks all guesses in one pass. Leaves in
// `planned` how many of that pass's tokens stay.
void Engine::speculate(const Batch& batch) {
  const int64_t drafts = scenario_.draft_tokens;
  std::vector<Integers> inputs;
  for (Request* request : batch) {
    reserve(*request, request->computed + drafts + 1);
    const int64_t room = request->final_length - std::ssize(request->tokens);
    const int64_t right = std::min(draw_.between(0, drafts), room - 1);
    Integers& tokens = inputs.emplace_back(1, request->tokens.back());
    for (int64_t i = 1; i <= drafts; ++i)
      tokens.push_back((oracle(*request, request->computed + i) + (i > right ? 1 : 0)) %
                       kVocabulary);
    request->planned = 1 + right;
    events_.rejected_drafts += drafts - right;
  }
  for (int64_t i = 0; i < drafts; ++i) {
    Pass pass{.is_draft = true};
    for (size_t r = 0; r < batch.size(); ++r)
      add_to(pass, *batch[r], batch[r]->computed + i, std::span(inputs[r]).subspan(i + 1, 1));
    for (int64_t& position : pass.positions) position = saboteur_.draft_position(position);
    run(pass);
  }
  Pass pass;
  for (size_t r = 0; r < batch.size(); ++r) add_to(pass, *batch[r], batch[r]->computed, inputs[r]);
  run(pass);
}

// Samples, brings the draft's pool up to date, and gives back the pages of rejected guesses.
void Engine::commit(const Batch& batch) {
  Integers known;
  for (Request* request : batch) {
    known.push_back(std::ssize(request->tokens));
    request->computed += request->planned;
    while (std::ssize(request->tokens) <= request->computed)
      request->tokens.push_back(oracle(*request, std::ssize(request->tokens)));
    if (request->is_prefilling()) ++events_.split_prompts;
  }
  saboteur_.after_sampling(batch);

  Pass draft{.is_draft = true};
  for (size_t r = 0; r < batch.size(); ++r) {
    const Request& request = *batch[r];
    if (!request.is_prefilling())
      model_->record_tokens(request.row, known[r], std::span(request.tokens).subspan(known[r]));
    if (scenario_.draft_tokens == 0) continue;
    const int64_t first = request.computed - request.planned;
    add_to(draft, request, first, tokens_of(request, first + 1, request.planned));
    if (request.is_prefilling())
      draft.tokens.back() =
          saboteur_.end_of_chunk(request, draft.tokens.back(), oracle(request, request.computed));
  }
  if (!draft.rows.empty()) run(draft);

  for (Request* request : batch) {
    for (; (std::ssize(request->pages) - 1) * scenario_.page_size >= request->computed;
         request->pages.pop_back())
      pool_.free(request->pages.back());
    saboteur_.after_commit(*request, request->computed - request->planned);
    if (request->publishes_early) publish(*request);
  }
}

void Engine::publish(Request& request) {
  for (int64_t& next = request.cached_pages; next < request.computed / scenario_.page_size;
       ++next) {
    const int64_t parent = next == 0 ? PagePool::kRoot : request.pages[next - 1];
    if (request.lost_page >= 0 ||
        !pool_.publish(parent, cache_key(request, next), request.pages[next]))
      break;
  }
}

void Engine::retire(Request& request) {
  publish(request);
  saboteur_.note_departure(request);
  for (int64_t i = 0; i < std::ssize(request.pages); ++i) {
    if (i == request.lost_page) continue;
    i < request.cached_pages ? pool_.release(request.pages[i]) : pool_.free(request.pages[i]);
  }
  free_rows_.push_back(request.row);
  conversations_.push_back(request.tokens);
}

void Engine::slide_windows() {
  std::set<int64_t> needed;
  for (const Request& request : running_) {
    const int64_t first =
        std::max<int64_t>(request.computed - scenario_.window, 0) / scenario_.page_size;
    needed.insert(request.pages.begin() + first, request.pages.end());
  }
  pool_.drop_window_pages(needed, draw_);
  const auto has_slid = [&](const Request& each) {
    return !each.pages.empty() && !pool_.has_window_page(each.pages[0]);
  };
  if (std::ranges::any_of(running_, has_slid)) ++events_.slid_windows;
}

}  // namespace kvassay::simulation
