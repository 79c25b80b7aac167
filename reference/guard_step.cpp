// A step is planned as `plan` does it, and each buffer then goes through `verify` and `write`.
#include <algorithm>
#include <unordered_set>

#include "core/ops/guard_step.h"
#include "reference/canary.h"
#include "reference/guard_violations.h"
#include "reference/new_tokens.h"
#include "reference/planner.h"
#include "reference/reference.h"

namespace kvassay::reference {
namespace {

struct PlannedRequest {
  int64_t row;
  std::vector<int64_t> bad_numbers = {};  // A row or a length that is out of range.
  std::vector<CanaryCall::Entry> entries = {};
  int64_t seed = -1;
  std::vector<CanaryCall::Token> tokens = {};
};

int64_t translate(const GuardStepArgs& args, int64_t slot) {
  if (!args.batch.full_to_swa_index_mapping || slot < 0) return slot;
  const auto mapping = vector<int64_t>(*args.batch.full_to_swa_index_mapping);
  return slot < mapping.size() ? mapping(slot) : std::max(slot, args.k_head.shape[0]);
}

std::vector<PlannedRequest> plan_requests(const GuardStepArgs& args) {
  Planner planner(args.batch);
  const Tensor& table = args.batch.req_to_token;
  std::vector<PlannedRequest> requests;
  int64_t begin = 0;
  bool has_run_out = false;
  for (int64_t index = 0; index < planner.batch_size(); ++index) {
    auto [row, start, prefix, extend] = planner.request(index);
    PlannedRequest& request = requests.emplace_back(row);
    const int64_t given_prefix = vector<int64_t>(args.batch.prefix_lens)(index);
    const int64_t given_extend = vector<int64_t>(args.batch.extend_seq_lens)(index);
    if (row != 0 && (!within(row, table.shape[0]) || !within(given_prefix, table.shape[1] + 1))) {
      request.bad_numbers.push_back(within(row, table.shape[0]) ? given_prefix : row);
      start = prefix = 0;
    }
    const auto slot_at = [&](int64_t position) {
      return position < 0 ? -1 : translate(args, planner.cell(table, row, position));
    };
    for (int64_t position = start; position < prefix; ++position) {
      const int64_t column = wrapping_sum(position, args.kv_token_id_vs_position_offset);
      const auto& known = args.req_to_verify_expected_tokens;
      request.entries.push_back({slot_at(position), slot_at(position - 1), position,
                                 known ? planner.cell(*known, row, column) : -1});
    }

    const int64_t length = std::min(extend, args.input_ids.shape[0] - begin);
    has_run_out |= length < extend;
    if ((has_run_out && extend > 0) || (row != 0 && given_extend < 0))
      request.bad_numbers.push_back(given_extend);
    if (length > 0) request.seed = slot_at(prefix - 1);
    request.tokens = tokens_of(args, begin, begin + length);
    for (CanaryCall::Token& token : request.tokens) token.slot = translate(args, token.slot);
    begin += length;
  }
  return requests;
}

// Returns false if a slot that the step writes is written twice, or is also read.
bool has_distinct_slots(const std::vector<PlannedRequest>& requests, int64_t slots) {
  std::unordered_set<int64_t> written;
  for (const PlannedRequest& request : requests) {
    for (const CanaryCall::Token& token : request.tokens) {
      if (within(token.slot, slots) && !written.insert(token.slot).second) return false;
    }
  }
  const auto clashes = [&](const CanaryCall::Entry& entry) {
    return (entry.slot != 0 && written.contains(entry.slot)) ||
           (entry.previous != 0 && written.contains(entry.previous));
  };
  return std::ranges::none_of(requests, [&](const PlannedRequest& request) {
    return written.contains(request.seed) || std::ranges::any_of(request.entries, clashes);
  });
}

// Runs `verify` and `write` on one buffer, counted as a single launch.
class Pass {
 public:
  Pass(const GuardStepArgs& args, GuardLaunch launch, bool is_v, int64_t step,
       GuardViolations& found)
      : is_head_(launch == GuardLaunch::kHead),
        step_(step),
        args_(args),
        found_(found),
        context_(make_context(launch, is_v)),
        call_(context_) {}

  void run(const std::vector<PlannedRequest>& requests) {
    const bool is_full = !args_.batch.full_to_swa_index_mapping;
    for (const PlannedRequest& request : requests) {
      call_.count_slots(std::ssize(request.entries));
      for (const CanaryCall::Entry& entry : request.entries) {
        is_full&& entry.slot == 0 ? call_.report_bad_index(0, entry.position) : call_.verify(entry);
        pass_on(request.row, &entry);
      }
    }
    for (const PlannedRequest& request : requests) {
      for (const int64_t number : request.bad_numbers) {
        if (is_head_) call_.report_bad_index(number, -1);
      }
      call_.write(request.seed, request.tokens, args_.enable_chain_position_assert);
      pass_on(request.row, nullptr);
    }
  }

 private:
  CanaryContext make_context(GuardLaunch launch, bool is_v) {
    const int tag = launch_tag(args_.batch.full_to_swa_index_mapping.has_value(), launch, is_v);
    const auto counter = [&](const Tensor& counters) {
      return Tensor::contiguous(&vector<int64_t>(counters)(tag), DType::kInt64, {1});
    };
    const Tensor& k_buffer = is_head_ ? args_.k_head : args_.k_tail;
    const std::vector<RealKvSource>& sources = args_.real_kv_sources;
    const auto first_of_v = sources.end() - args_.v_sources;
    return {
        .canary_buf = is_v ? *(is_head_ ? args_.v_head : args_.v_tail) : k_buffer,
        .kernel_kind = tag,
        .violation_ring = Tensor::contiguous(nullptr, DType::kInt64, {0, kViolationFields}),
        .violation_write_index = Tensor::contiguous(&narrow_count_, DType::kInt32, {1}),
        .slot_run_counter = counter(args_.slot_run_counter),
        .kernel_run_counter = counter(args_.kernel_run_counter),
        .real_kv_sources = {is_v ? first_of_v : sources.begin(), is_v ? sources.end() : first_of_v},
        .real_kv_hash_mode = is_head_ ? RealKvHashMode::kNone : args_.real_kv_hash_mode};
  }

  // Adds the guard's columns to the newest violations. They come from verifying `entry`, or from a
  // write if that is null.
  void pass_on(int64_t request_row, const CanaryCall::Entry* entry) {
    const std::vector<Violation>& violations = call_.violations();
    for (; passed_on_ < violations.size(); ++passed_on_) {
      const auto [tag, slot, position, token, expected_token, hash, aux, reasons] =
          violations[passed_on_];
      GuardViolation row{tag,  slot, position, token,       expected_token,
                         hash, aux,  reasons,  request_row, step_,
                         aux,  0,    0};
      if (reasons == kReasonBadIndex) {
        row[10] = position;
      } else if (entry != nullptr) {
        row[10] = entry->position;
        row[11] = call_.load(slot).real_kv_hash;
        row[12] = real_kv_hash(context_, slot);
      }
      found_.push_back(row);
      auto& count = scalar<int64_t>(args_.violation_count);
      auto ring = matrix<int64_t>(args_.violation_ring);
      if (within(count, ring.rows())) std::ranges::copy(row, &ring(count, 0));
      count = wrapping_sum(count, 1);
    }
  }

  bool is_head_;
  int64_t step_;
  const GuardStepArgs& args_;
  GuardViolations& found_;
  int32_t narrow_count_ = 0;
  size_t passed_on_ = 0;
  CanaryContext context_;
  CanaryCall call_;
};

}  // namespace

Outcome guard_step(const GuardStepArgs& args) {
  check(args);
  const std::vector<PlannedRequest> requests = plan_requests(args);
  Outcome outcome{.bad_data = !has_distinct_slots(requests, args.k_head.shape[0])};
  auto& found = outcome.details.emplace<GuardViolations>();
  const auto launches = [&](GuardLaunch launch) {
    const bool is_swa = args.batch.full_to_swa_index_mapping.has_value();
    return vector<int64_t>(args.kernel_run_counter)(launch_tag(is_swa, launch, false));
  };
  const auto run = [&](GuardLaunch launch, int64_t step) {
    Pass(args, launch, false, step, found).run(requests);
    if (args.v_head) Pass(args, launch, true, step, found).run(requests);
  };
  run(GuardLaunch::kHead, launches(GuardLaunch::kTail));
  run(GuardLaunch::kTail, wrapping_sum(launches(GuardLaunch::kHead), -1));
  return outcome;
}

}  // namespace kvassay::reference
