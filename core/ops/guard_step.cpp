#include "core/ops/guard_step.h"

#include "core/ops/batch_limits.h"
#include "core/ops/source_rules.h"

namespace kvassay {
namespace {

using Args = GuardStepArgs;
using Arg = Operand<Args>;

template <class Member>
Arg of_batch(const std::string& name, Member member) {
  return Arg::of(name, [member](const Args& args) { return pointer_to(args.batch.*member); });
}

class Rules : public SourceRules<Args> {
 public:
  Rules() : SourceRules("guard_step", /*unit=*/8) {
    source_fields();
    source_layouts();
    companions();
    for (const auto& [arg, type, dimensions, is_output] : forms_) {
      contiguous(arg);
      dtype(arg, type);
      rank(arg, dimensions);
    }
    std::vector<Arg> inputs{sources};
    std::vector<Arg> outputs;
    for (const Form& form : forms_) (form.is_output ? outputs : inputs).push_back(form.arg);
    for (const Arg& arg : inputs) same_device(arg, k_head_);
    for (size_t i = 1; i < outputs.size(); ++i) same_device(outputs[i], k_head_);

    std::vector<std::string> aligned{sources.argument};
    for (const Arg& buffer : {k_head_, k_tail_, v_head_, v_tail_}) {
      aligned_to(buffer, 16);
      aligned.push_back(buffer.argument);
    }
    source_addresses();
    hash_mode();
    safe_to_launch({k_head_, inputs, outputs, aligned});
    limits();
    shapes();
    // If a source lacked slots, the tail would skip slots that the head has put into a chain.
    on(sources, "coverage", "{name} must hold all {slots} slots, got {n}",
       [](const Tensor& tensor, const Args& args) {
         const auto source = std::ranges::find(args.real_kv_sources, &tensor,
                                               [](const auto& each) { return &each.tensor; });
         const int64_t held = saturating_multiply(tensor.shape[0], source->page_size);
         return broken_if(held < args.k_head.shape[0], args.k_head.shape[0], held);
       });
  }

 private:
  struct Form {
    Arg arg;
    DType dtype;
    int rank;
    bool is_output = false;
  };

  void companions() {
    add("v_head.pair", "kv-canary: v_head and v_tail must be given together", [](const Args& args) {
      return broken_if(args.v_head.has_value() != args.v_tail.has_value());
    });
    add("expected_input_tokens.pair",
        "kv-canary: expected_input_tokens and expected_input_positions must be given together",
        [](const Args& args) {
          return broken_if(args.expected_input_tokens.has_value() !=
                           args.expected_input_positions.has_value());
        });
    add("full_to_swa_index_mapping.required",
        "kv-canary: launch_canary_plan_kernels requires full_to_swa_index_mapping when "
        "swa_window_size > 0",
        [](const Args& args) {
          return broken_if(args.batch.swa_window_size > 0 && !args.batch.full_to_swa_index_mapping);
        });
    add("v_sources.range", "kv-canary: v_sources must be in [0, {most}], got {n}",
        [](const Args& args) {
          const int64_t most = args.v_head ? std::ssize(args.real_kv_sources) : 0;
          return broken_if(args.v_sources < 0 || args.v_sources > most, most, args.v_sources);
        });
  }

  void limit(const Arg& arg, int dim, int64_t most, const std::string& things) {
    on(arg, "step_limit", "{name} may have at most " + to_text(most) + " " + things + ", got {n}",
       [=](const Tensor& tensor, const Args&) {
         return broken_if(tensor.shape[dim] > most, tensor.shape[dim]);
       });
  }

  void limits() {
    limit(rows_, 0, kMaxBatch, "requests");
    limit(ids_, 0, kInt32Max, "tokens");
    limit(table_, 1, kMaxGuardContext, "columns");
  }

  void columns(const Arg& arg, int64_t wanted) {
    on(arg, "columns", "{name} must have " + to_text(wanted) + " columns, got {n}",
       [=](const Tensor& tensor, const Args&) {
         return broken_if(tensor.shape[1] != wanted, tensor.shape[1]);
       });
  }

  void shapes() {
    for (const Arg& arg : {prefix_lens_, extend_lens_})
      length(arg, [](const Args& args) { return args.batch.req_pool_indices.shape[0]; });
    for (const Arg& arg : {positions_, slots_, expected_ids_, expected_positions_})
      length(arg, [](const Args& args) { return args.input_ids.shape[0]; });
    columns(k_head_, kCanarySlotBytes);
    for (const Arg& arg : {k_tail_, v_head_, v_tail_})
      shape(arg, [](const Args& args) { return args.k_head.extents(); });
    columns(ring_, kGuardViolationFields);
    single_element(count_);
    for (const Arg& arg : {slot_counter_, kernel_counter_})
      length(arg, [](const Args&) { return kKernelKinds; });
  }

  const Arg rows_ = of_batch("req_pool_indices", &PlanBatch::req_pool_indices);
  const Arg prefix_lens_ = of_batch("prefix_lens", &PlanBatch::prefix_lens);
  const Arg extend_lens_ = of_batch("extend_seq_lens", &PlanBatch::extend_seq_lens);
  const Arg table_ = of_batch("req_to_token", &PlanBatch::req_to_token);
  const Arg ids_ = Arg::of("input_ids", &Args::input_ids);
  const Arg positions_ = Arg::of("positions", &Args::positions);
  const Arg slots_ = Arg::of("out_cache_loc", &Args::out_cache_loc);
  const Arg expected_ids_ = Arg::of("expected_input_tokens", &Args::expected_input_tokens);
  const Arg expected_positions_ =
      Arg::of("expected_input_positions", &Args::expected_input_positions);
  const Arg k_head_ = Arg::of("k_head", &Args::k_head);
  const Arg k_tail_ = Arg::of("k_tail", &Args::k_tail);
  const Arg v_head_ = Arg::of("v_head", &Args::v_head);
  const Arg v_tail_ = Arg::of("v_tail", &Args::v_tail);
  const Arg ring_ = Arg::of("violation_ring", &Args::violation_ring);
  const Arg count_ = Arg::of("violation_count", &Args::violation_count);
  const Arg slot_counter_ = Arg::of("slot_run_counter", &Args::slot_run_counter);
  const Arg kernel_counter_ = Arg::of("kernel_run_counter", &Args::kernel_run_counter);
  const std::vector<Form> forms_{
      {rows_, DType::kInt64, 1},
      {prefix_lens_, DType::kInt64, 1},
      {extend_lens_, DType::kInt64, 1},
      {table_, DType::kInt32, 2},
      {of_batch("full_to_swa_index_mapping", &PlanBatch::full_to_swa_index_mapping), DType::kInt64,
       1},
      {ids_, DType::kInt64, 1},
      {positions_, DType::kInt64, 1},
      {slots_, DType::kInt64, 1},
      {expected_ids_, DType::kInt64, 1},
      {expected_positions_, DType::kInt64, 1},
      {Arg::of("req_to_verify_expected_tokens", &Args::req_to_verify_expected_tokens),
       DType::kInt32, 2},
      {k_head_, DType::kUint8, 2, true},
      {k_tail_, DType::kUint8, 2, true},
      {v_head_, DType::kUint8, 2, true},
      {v_tail_, DType::kUint8, 2, true},
      {ring_, DType::kInt64, 2, true},
      {count_, DType::kInt64, 1, true},
      {slot_counter_, DType::kInt64, 1, true},
      {kernel_counter_, DType::kInt64, 1, true}};
};

}  // namespace

template <>
const RuleSet& rules_of<GuardStepArgs>() {
  static const Rules rules;
  return rules;
}

template void check(const GuardStepArgs& args);

}  // namespace kvassay
