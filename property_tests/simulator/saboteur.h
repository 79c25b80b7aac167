// Injects a scenario's fault, where the engine gives it the chance. It strikes only where the
// damage will be read, so that a guard that stays silent has failed.
#pragma once

#include "property_tests/simulator/page_pool.h"
#include "property_tests/simulator/request.h"

namespace kvassay::simulation {

struct Injection {
  int64_t step;
  std::string what;
  // False while it may still lapse: a page that was given away, and not yet overwritten and read.
  bool has_taken_effect = true;
};

class Saboteur {
 public:
  Saboteur(const Scenario& scenario, Requests& running, PagePool& pool, Tables& tables,
           Model& model, Draw& draw);

  const std::optional<Injection>& injection() const { return injection_; }

  // The engine's calls, in the order of a step.
  void begin_step(int64_t step, const Batch& batch);
  std::optional<int64_t> page_in_use(const Request& asker);
  int64_t draft_position(int64_t position);
  int64_t end_of_chunk(const Request& request, int64_t next_in_prompt, int64_t sampled);
  void note_pass(const Pass& pass);
  void after_sampling(const Batch& batch);
  void after_commit(const Request& request, int64_t first_written);
  void note_departure(const Request& request);

 private:
  bool is_armed(Fault fault) const {
    return scenario_.fault == fault && !injection_ && step_ >= scenario_.onset;
  }
  void note(std::string what, bool has_taken_effect = true);
  int64_t slot_of(const Request& request, int64_t position) const;
  Request* any_of(const Batch& batch, bool (*suits)(const Request&));

  void redirect_entry(const Batch& batch);
  void flip(int64_t slot, const std::string& whose);
  void flip_in_prefix(const Request& request, int64_t least_position);
  void flip_in_cache();
  std::optional<int64_t> take_page(const Request* spared, std::string_view deed);

  const Scenario& scenario_;
  Requests& running_;
  PagePool& pool_;
  Tables& tables_;
  Model& model_;
  Draw& draw_;
  int64_t step_ = 0;
  int64_t lapses_at_ = -1;
  std::optional<Injection> injection_;
  Integers histories_;  // By slot: a hash of all tokens up to the one that was last written there.
  Integers lost_histories_;  // Those of the page that was given away, as its owner left them.
};

}  // namespace kvassay::simulation
