#include "guard/guard.h"

#include <algorithm>
#include <utility>

#include "core/arithmetic.h"
#include "core/message.h"
#include "guard/description.h"
#include "guard/group.h"
#include "guard/rules.h"
#include "guard/token_table.h"
#include "optimized/runtime.h"

namespace kvassay {
namespace {

using guard::refuse;

void refuse_capture(cudaStream_t stream, const char* call) {
  if (is_capturing(stream)) refuse("stream.capturing", {call});
}

// While any thread captures a graph in CUDA's global mode, a wait or a query on another thread
// spoils that capture, even if it concerns another stream. This exempts the calling thread until
// the end of the scope. The emulator has no capture modes.
class RelaxedCaptureMode {
 public:
  RelaxedCaptureMode() { exchange(); }
  ~RelaxedCaptureMode() { exchange(); }
  RelaxedCaptureMode(const RelaxedCaptureMode&) = delete;
  RelaxedCaptureMode& operator=(const RelaxedCaptureMode&) = delete;

 private:
#ifdef KVASSAY_EMULATOR
  void exchange() {}
#else
  void exchange() { cudaThreadExchangeStreamCaptureMode(&other_mode_); }

  cudaStreamCaptureMode other_mode_ = cudaStreamCaptureModeRelaxed;
#endif
};

[[noreturn]] void refuse_order(const std::string& what) { refuse("phase.order", {what}); }

}  // namespace

class Guard::Runtime {
 public:
  // The config's device must be the current CUDA device.
  explicit Runtime(GuardConfig config)
      : config_(std::move(config)),
        memory_(std::make_shared<guard::Memory>(device())),
        mailbox_(std::in_place, *memory_, config_.ring_capacity, config_.mode == GuardMode::kLog),
        monitor_(config_) {
    if (config_.check_tokens.value_or(false)) tokens_.emplace(config_, *memory_);
    const auto true_tokens = tokens_ ? std::optional(tokens_->tokens()) : std::nullopt;
    for (const GuardGroup& group : config_.groups)
      groups_.emplace_back(group, config_, true_tokens, *mailbox_, *memory_);
    const std::vector<int64_t> ones(config_.write_req_capacity, 1);
    ones_ = Tensor::contiguous(memory_->copy_of(ones.data(), ones.size() * sizeof(int64_t)),
                               DType::kInt64, {std::ssize(ones)}, device());
    rehearse();
  }

  ~Runtime() {
    if (is_closed()) return;
    try {
      const CurrentDevice current(device());
      read_for_the_last_time();
      monitor_.log_alarm();
    } catch (const std::exception& error) {
      monitor_.note_failed_call(error.what());
    }
  }
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  void before_forward(const GuardBatch& batch, cudaStream_t stream) {
    attempt([&] {
      if (phase_ == Phase::kOpen)
        refuse_order("before_forward was called twice, with no after_forward");
    });
    phase_ = Phase::kSkipped;
    attempt([&] {
      guard::check(batch, config_);
      for (guard::Group& group : groups_) group.head(batch, ones_, stream);
      phase_ = Phase::kOpen;
    });
  }

  void after_forward(cudaStream_t stream) {
    const Phase found = std::exchange(phase_, Phase::kBetweenSteps);
    attempt([&] {
      if (found == Phase::kBetweenSteps)
        refuse_order("after_forward was called with no before_forward");
      if (found == Phase::kSkipped) return;
      for (const guard::Group& group : groups_) group.tail(stream);
    });
  }

  void record_tokens(const GuardTokens& tokens, cudaStream_t stream) {
    attempt([&] {
      guard::check(tokens, config_);
      if (!config_.check_tokens.has_value()) {
        refuse("check_tokens.required");
      }
      if (tokens_) tokens_->record(tokens, groups_.front(), stream);
    });
  }

  void sweep(const GuardCache& slice, cudaStream_t stream, bool ends_pass) {
    const bool lacked_a_slice = std::exchange(pass_lacks_a_slice_, true);
    attempt([&] {
      guard::check(slice, config_);
      const CurrentDevice current(device());
      refuse_capture(stream, "sweep");
      for (const guard::Group& group : groups_) group.sweep(slice, stream);
      ++progress_.sweeps;
      progress_.passes_begun = progress_.passes_ended + 1;
      pass_lacks_a_slice_ = lacked_a_slice && !ends_pass;
      if (!ends_pass || lacked_a_slice) return;
      ++progress_.passes_ended;
      progress_.last_sweep_step = progress_.steps;
    });
  }

  void poll(cudaStream_t stream, int64_t steps) {
    attempt([&] {
      if (steps < 0 || steps > kInt32Max) refuse("steps.range", {to_text(steps)});
      const CurrentDevice current(device());
      refuse_capture(stream, "poll");
      const RelaxedCaptureMode relaxed;
      progress_.steps += steps;
      if (monitor_.forget_reports(progress_.steps)) mailbox_->forget_repeats(stream);
      if (config_.same_step_verdict)
        check_cuda(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
      if (asked_at_ && mailbox_->has_arrived()) read();
      if (!asked_at_ && (mailbox_->has_rung() || monitor_.wants_reading(progress_))) ask(stream);
      if (asked_at_ && config_.same_step_verdict) wait_and_read();
      monitor_.raise_alarm();
    });
  }

  void flush(cudaStream_t stream) {
    attempt([&] {
      const CurrentDevice current(device());
      refuse_capture(stream, "flush");
      const RelaxedCaptureMode relaxed;
      read_all(stream);
      monitor_.summarise();
      monitor_.raise_alarm();
    });
  }

  void close(cudaStream_t stream) {
    if (is_closed()) return;
    attempt([&] {
      const CurrentDevice current(device());
      refuse_capture(stream, "close");
      read_for_the_last_time();
      groups_.clear();
      tokens_.reset();
      mailbox_.reset();
      memory_.reset();
      monitor_.raise_alarm();
    });
  }

  GuardStats stats() const {
    GuardStats stats = monitor_.stats();
    stats.steps = progress_.steps;
    stats.device_bytes = is_closed() ? 0 : memory_->device_bytes();
    return stats;
  }

  std::vector<Tensor> canary_buffers(size_t group) const {
    refuse_if_closed();
    if (group >= groups_.size())
      throw std::out_of_range("kv-canary: there is no group " + std::to_string(group));
    return groups_[group].buffers();
  }

  std::shared_ptr<const void> memory() const { return memory_; }

 private:
  enum class Phase : uint8_t { kBetweenSteps, kOpen, kSkipped };

  Device device() const { return config_.req_to_token.device; }

  bool is_closed() const { return memory_ == nullptr; }

  void refuse_if_closed() const {
    if (is_closed()) refuse("state.closed");
  }

  void attempt(const auto& work) {
    const auto work_if_open = [&] {
      refuse_if_closed();
      work();
    };
    if (config_.mode == GuardMode::kRaise) return work_if_open();
    try {
      work_if_open();
    } catch (const CudaError& error) {
      cudaGetLastError();  // Clear the error, so that the engine's next check does not see it too.
      monitor_.note_failed_call(error.what());
    } catch (const std::exception& error) {
      monitor_.note_failed_call(error.what());
    }
  }

  // Makes each launch once with nothing to do. CUDA loads a kernel at its first launch, which
  // allocates, may wait for the device, and may fail.
  void rehearse() {
    const Tensor none = Tensor::contiguous(ones_.data, DType::kInt64, {0}, device());
    const Tensor zero = memory_->tensor(DType::kInt64, {1});
    // The head has one kernel for few tokens per request and another for many. An empty batch takes
    // the second, so `padding` is needed for the first.
    const GuardBatch padding{zero, none, none, none, zero, zero};
    const GuardBatch batch{none, none, none, none};
    const GuardCache cache{none, none, none};
    const GuardTokens tokens{none, none, none};
    guard::check(batch, config_);
    guard::check(cache, config_);
    guard::check(tokens, config_);
    for (guard::Group& group : groups_) {
      group.head(padding, ones_, nullptr);
      group.head(batch, ones_, nullptr);
      group.tail(nullptr);
      group.sweep(cache, nullptr);
    }
    if (tokens_) tokens_->record(tokens, groups_.front(), nullptr);
    mailbox_->clear_ledger(nullptr);
    mailbox_->ask(nullptr);
    mailbox_->wait();
  }

  void ask(cudaStream_t stream) {
    mailbox_->ask(stream);
    asked_at_ = progress_;
  }

  void read() {
    const guard::Progress then = *std::exchange(asked_at_, std::nullopt);
    monitor_.read(mailbox_->ledger(), mailbox_->rows(), then, progress_.steps);
  }

  void wait_and_read() {
    mailbox_->wait();
    read();
  }

  void read_all(cudaStream_t stream) {
    if (asked_at_) wait_and_read();
    ask(stream);
    wait_and_read();
  }

  void read_for_the_last_time() {
    check_cuda(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
    read_all(nullptr);
    monitor_.summarise();
  }

  const GuardConfig config_;
  std::shared_ptr<guard::Memory> memory_;  // These two are empty once the guard is closed.
  std::optional<guard::Mailbox> mailbox_;
  guard::Monitor monitor_;
  std::optional<guard::TokenTable> tokens_;
  std::vector<guard::Group> groups_;
  Tensor ones_;
  Phase phase_ = Phase::kBetweenSteps;
  // A pass with a refused slice is not counted, and so is never called clean.
  bool pass_lacks_a_slice_ = false;
  guard::Progress progress_;
  std::optional<guard::Progress> asked_at_;  // Set while a delivery is on its way.
};

Guard::Guard(const GuardConfig& config) {
  const GuardConfig checked = guard::checked(config);
  if (checked.mode != GuardMode::kNone) {
    const CurrentDevice current(checked.req_to_token.device);
    runtime_ = std::make_unique<Runtime>(checked);
  }
  guard::write_log(checked, GuardLogLevel::kInfo, guard::describe_checks(config, checked));
}

Guard::~Guard() = default;
Guard::Guard(Guard&&) noexcept = default;
Guard& Guard::operator=(Guard&&) noexcept = default;

void Guard::before_forward(const GuardBatch& batch, cudaStream_t stream) {
  if (runtime_) runtime_->before_forward(batch, stream);
}

void Guard::after_forward(cudaStream_t stream) {
  if (runtime_) runtime_->after_forward(stream);
}

void Guard::record_tokens(const GuardTokens& tokens, cudaStream_t stream) {
  if (runtime_) runtime_->record_tokens(tokens, stream);
}

void Guard::sweep(const GuardCache& slice, cudaStream_t stream, bool ends_pass) {
  if (runtime_) runtime_->sweep(slice, stream, ends_pass);
}

void Guard::poll(cudaStream_t stream, int64_t steps) {
  if (runtime_) runtime_->poll(stream, steps);
}

void Guard::flush(cudaStream_t stream) {
  if (runtime_) runtime_->flush(stream);
}

void Guard::close(cudaStream_t stream) {
  if (runtime_) runtime_->close(stream);
}

GuardStats Guard::stats() const { return runtime_ ? runtime_->stats() : GuardStats{}; }

std::vector<Tensor> Guard::canary_buffers(size_t group) const {
  return runtime_ ? runtime_->canary_buffers(group) : std::vector<Tensor>();
}

std::shared_ptr<const void> Guard::memory() const {
  return runtime_ ? runtime_->memory() : nullptr;
}

}  // namespace kvassay
