// The simulated engine's device: its KV pools, a forward pass that fills them, and the guards.
#pragma once

#include <memory>
#include <optional>

#include "property_tests/simulator/scenario.h"

namespace kvassay::simulation {

struct Tables {
  std::vector<int32_t> req_to_token;  // [max_requests + 1, context]
  Integers full_to_swa;               // [slots]
};

struct Pass {
  bool is_draft = false;
  Integers rows = {};  // By request.
  Integers prefixes = {};
  Integers extends = {};
  Integers tokens = {};  // By token.
  Integers positions = {};
  Integers slots = {};
  Integers expected_tokens = {};
};

struct CachedTokens {
  Integers slots;
  Integers positions;
  Integers previous_slots;
  bool ends_pass = false;
};

struct Alarm {
  struct Row {
    int64_t tag;
    int64_t reasons;
  };

  std::string report;
  std::vector<Row> rows = {};
};

class Model {
 public:
  virtual ~Model() = default;

  virtual void record_tokens(int64_t row, int64_t start, std::span<const int64_t> tokens) = 0;
  virtual void forward(const Pass& pass) = 0;
  virtual void sweep(const CachedTokens& cache) = 0;
  virtual void flip(const Site& site, int64_t slot) = 0;  // In the target's pool of that group.

  // Waits as an engine does for its sampled tokens, and then polls the guards, or flushes them.
  virtual std::optional<Alarm> end_step(bool is_last) = 0;
  virtual int64_t protected_tokens() const = 0;
};

// On the backend that the program is linked with. Each pass reads `tables` anew.
std::unique_ptr<Model> make_model(const Scenario& scenario, const Tables& tables,
                                  uint64_t schedule_seed);

}  // namespace kvassay::simulation
