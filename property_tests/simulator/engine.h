// A small serving engine: continuous batching over a paged pool with a prefix cache, chunked
// prefill, sliding windows, and EAGLE speculation with rollback.
#pragma once

#include <deque>

#include "property_tests/simulator/saboteur.h"

namespace kvassay::simulation {

// How often each thing has happened that a guard could mistake for corruption.
struct Events {
  int64_t requests = 0;
  int64_t shared_tokens = 0;
  int64_t evictions = 0;
  int64_t split_prompts = 0;  // Chunks that did not end their prompt.
  int64_t slid_windows = 0;   // Steps after which a running request lacked a window page.
  int64_t rejected_drafts = 0;
  int64_t aborts = 0;
};

class Engine {
 public:
  Engine(const Scenario& scenario, Draw& draw);

  std::optional<Alarm> step(int64_t number);

  Events events() const;
  const std::optional<Injection>& injection() const { return saboteur_.injection(); }
  int64_t protected_tokens() const { return model_->protected_tokens(); }

 private:
  void admit();
  Integers draw_prompt();
  void reuse_cache(Request& request);
  Integers cache_key(const Request& request, int64_t page) const;
  Batch schedule();

  void add_page(Request& request, int64_t page);
  void reserve(Request& request, int64_t length);
  void add_to(Pass& pass, const Request& request, int64_t first,
              std::span<const int64_t> tokens) const;
  void run(const Pass& pass);
  void extend(const Batch& batch);
  void speculate(const Batch& batch);
  void commit(const Batch& batch);

  void publish(Request& request);
  void retire(Request& request);
  void slide_windows();

  const Scenario& scenario_;
  Draw& draw_;
  Tables tables_;
  std::unique_ptr<Model> model_;
  PagePool pool_;
  Requests running_;
  Saboteur saboteur_;
  Integers free_rows_;
  std::deque<Integers> conversations_;  // New prompts continue these.
  Events events_;
};

}  // namespace kvassay::simulation
