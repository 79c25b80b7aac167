// Catches corruption of a KV cache while a model serves. docs/guard.md is its manual.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "core/ops/canary.h"
#include "optimized/launch_options.h"

namespace kvassay {

enum class GuardMode : int64_t { kNone, kLog, kRaise };
enum class GuardLogLevel : uint8_t { kInfo, kWarning };

// One KV pool. A positive `window` makes it a sliding-window pool.
struct GuardGroup {
  int64_t slots = 0;  // Slot 0 is padding.
  // A layer's tensor may have any rank from 2 up. A num_bytes_per_token of 0 means a row's bytes
  // divided by the page size, and a read_bytes of 0 means all of a token's bytes.
  std::vector<RealKvSource> k_layers = {};
  // If any of these is hashed, V gets canaries of its own.
  std::vector<RealKvSource> v_layers = {};
  int64_t window = 0;
  std::optional<Tensor> full_to_swa_index_mapping =
      std::nullopt;          // int64 [full slots]; 0 is evicted
  int64_t token_offset = 0;  // 1 for an EAGLE draft pool, whose position p holds token p + 1.
};

// The tensors in a config must outlive the guard, and must not move.
struct GuardConfig {
  GuardMode mode = GuardMode::kLog;
  Tensor req_to_token = {};  // int32 [rows, context]; row 0 is padding
  // A full pool, a sliding-window pool, or both in that order.
  std::vector<GuardGroup> groups = {};
  int64_t write_req_capacity = 0;    // The most requests in a step.
  int64_t write_entry_capacity = 0;  // The most new tokens in a step.
  // By default, the first 16 bytes of a slot are hashed in every layer that the group is given,
  // and the whole slot in the first and the last of those layers.
  std::optional<RealKvHashMode> real_kv_hash_mode = std::nullopt;
  std::vector<int64_t> hashed_layers = {};  // Indices into each list of layers. Empty means all.
  // Checks tokens against those given to record_tokens(), which takes as much memory again as
  // req_to_token. If it is not set, tokens are not checked and record_tokens() is refused.
  std::optional<bool> check_tokens = std::nullopt;
  bool check_positions = true;     // Each new token's position must follow the previous one's.
  bool same_step_verdict = false;  // Makes poll() wait for the step to finish.
  int64_t ring_capacity = 1024;    // Violations that are kept between two readings.

  int64_t health_period = 100;  // In steps. 0 turns the health check off.
  int64_t stats_period = 100;
  // If unset, the guard logs to standard error.
  std::function<void(GuardLogLevel, std::string_view)> log = {};
};

// The inputs of one forward pass. All tensors are int64 and 1-D.
struct GuardBatch {
  Tensor req_pool_indices;  // [requests]
  Tensor input_ids;         // [tokens]
  Tensor positions;         // [tokens]
  Tensor out_cache_loc;     // [tokens]; slots of the full pool, of which a negative one is skipped
  // [requests], both or neither. Without them it is a decode step: a request has one token, whose
  // position is the length of its prefix.
  std::optional<Tensor> prefix_lens = std::nullopt;
  std::optional<Tensor> extend_seq_lens = std::nullopt;
  // [tokens]. If these are given, input_ids and positions are checked against them.
  std::optional<Tensor> expected_input_tokens = std::nullopt;
  std::optional<Tensor> expected_input_positions = std::nullopt;
};

// Each request's true tokens from `start_lens` on. All int64 and 1-D.
struct GuardTokens {
  Tensor req_pool_indices;                    // [requests], distinct but for padding
  Tensor start_lens;                          // [requests]
  Tensor tokens;                              // All requests' tokens, one request after another.
  std::optional<Tensor> lens = std::nullopt;  // [requests]; if unset, each has 1 token
};

// Tokens that a prefix cache holds now. All int64 and 1-D, in slots of the full pool.
struct GuardCache {
  Tensor slots;
  Tensor positions;
  Tensor previous_slots;  // -1 at position 0.
};

struct GuardViolation {
  int64_t launch_tag;
  int64_t slot;
  int64_t position;
  int64_t stored_token;
  int64_t expected_token;  // -1 if it was not checked.
  int64_t stored_chain_hash;
  int64_t expected_aux;  // The expected chain hash or, for a write, the expected position.
  int64_t reasons;       // kReason bits.
  int64_t req_pool_idx;  // -1 in a sweep.
  int64_t step;          // The number of forward passes before the one that found it.
  int64_t expected_position;
  int64_t stored_kv_hash;
  int64_t kv_hash;
};

// The guard's counts as of its last reading from the device. flush() brings them up to date.
struct GuardStats {
  int64_t steps = 0;             // As poll() has counted them.
  int64_t protected_tokens = 0;  // Slots that were checked or stamped, in all buffers.
  int64_t violations = 0;
  int64_t repeats = 0;       // Violations that were folded into an earlier report.
  int64_t dropped = 0;       // Violations that were lost because the ring was full.
  int64_t sweep_passes = 0;  // Passes that have ended without a refused slice.
  int64_t failed_calls = 0;  // Calls whose error was only logged, in log mode.
  int64_t device_bytes = 0;
};

// What the guard throws in raise mode. It has no violations if only a health check has failed.
class GuardAlarm : public std::runtime_error {
 public:
  GuardAlarm(const std::string& report, std::vector<GuardViolation> violations)
      : std::runtime_error(report), violations_(std::move(violations)) {}
  const std::vector<GuardViolation>& violations() const { return violations_; }

 private:
  std::vector<GuardViolation> violations_;
};

// The calls of a guard must be ordered: from one thread at a time, on one stream or on streams that
// wait for each other. In raise mode they throw GuardAlarm, Error and CudaError. In log mode they
// log those errors instead.
class Guard {
 public:
  // Logs what this guard checks and what it does not. In any mode, throws Error for a wrong
  // setting, and CudaError if there is not enough memory.
  explicit Guard(const GuardConfig& config);
  // If the guard is still open, closes it, and logs what close() would throw.
  ~Guard();
  Guard(Guard&&) noexcept;
  Guard& operator=(Guard&&) noexcept;

  // These three neither allocate nor wait, and can be captured in a graph. The forward pass may
  // overwrite the batch's tensors.
  void before_forward(const GuardBatch& batch, cudaStream_t stream = nullptr);
  void after_forward(cudaStream_t stream = nullptr);
  // Records these requests' true tokens, and forgets any later ones. Does nothing if check_tokens
  // is false.
  void record_tokens(const GuardTokens& tokens, cudaStream_t stream = nullptr);

  // These three must be called outside any graph. sweep() checks a slice of the cache, whose size
  // the engine chooses. `ends_pass` says that this slice completes a pass over the whole cache.
  void sweep(const GuardCache& slice, cudaStream_t stream = nullptr, bool ends_pass = true);
  // Reports the violations that have reached the host, without waiting. `steps` is the number of
  // steps that were launched or replayed since the last call.
  void poll(cudaStream_t stream = nullptr, int64_t steps = 1);
  // Waits for the stream, and reports everything.
  void flush(cudaStream_t stream = nullptr);

  // Waits for the device, reports everything, and frees the guard's memory, even if it then throws
  // GuardAlarm. It is refused while `stream` is being captured. Afterwards stats() still works, a
  // second close() does nothing, and the calls above are refused.
  void close(cudaStream_t stream = nullptr);

  GuardStats stats() const;
  // Returns a group's buffers, each uint8 [slots, 32]: K's head and tail, and then V's. If the
  // engine moves KV between slots, it must move these too.
  std::vector<Tensor> canary_buffers(size_t group) const;
  // Whoever holds this keeps the canary buffers allocated, even after the guard is closed.
  std::shared_ptr<const void> memory() const;

 private:
  class Runtime;

  std::unique_ptr<Runtime> runtime_;  // Null in mode none.
};

}  // namespace kvassay
