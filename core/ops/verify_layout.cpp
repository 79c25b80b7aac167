#include "core/ops/verify_layout.h"

#include <numeric>

#include "core/arithmetic.h"
#include "core/ops/batch_limits.h"
#include "core/python_text.h"
#include "core/tensor_rules.h"

namespace kvassay {
namespace {

int64_t sum_of_lengths(const std::vector<int64_t>& lengths) {
  return std::accumulate(lengths.begin(), lengths.end(), int64_t{0}, saturating_add);
}

int64_t least_tier(const VerifyLayoutArgs& args) {
  return std::max(sum_of_lengths(args.verify_lens_cpu.value()), args.graph_num_tokens_floor);
}

}  // namespace

int64_t VerifyLayoutArgs::tier() const {
  return graph_num_tokens ? *graph_num_tokens
                          : *std::ranges::lower_bound(grid.value(), least_tier(*this));
}

template <>
const RuleSet& rules_of<VerifyLayoutArgs>() {
  static const RuleSet all = [] {
    using Args = VerifyLayoutArgs;
    using Arg = Operand<Args>;
    TensorRules<Args> rules("verify_layout", "verify_layout: ");
    const Arg verify_lens = Arg::of("verify_lens", &Args::verify_lens);
    const Arg padded_lens = Arg::of("padded_lens", &Args::padded_lens);
    const Arg qo_indptr = Arg::of("qo_indptr", &Args::qo_indptr);
    const Arg extend_start_loc = Arg::of("extend_start_loc", &Args::extend_start_loc);

    rules.add("grid.or_tier",
              "verify_layout: give either graph_num_tokens, or grid with verify_lens_cpu",
              [](const Args& args) {
                return broken_if(args.grid ? args.graph_num_tokens || !args.verify_lens_cpu
                                           : !args.graph_num_tokens);
              });
    rules.add("grid.empty", "round_up_grid requires a non-empty grid",
              [](const Args& args) { return broken_if(args.grid && args.grid->empty()); });
    rules.add("grid.tier",
              "total {total} exceeds max grid tier {tier}; the caller must reject this batch "
              "before selecting a graph tier",
              [](const Args& args) {
                return args.grid ? broken_if(least_tier(args) > args.grid->back(), least_tier(args),
                                             args.grid->back())
                                 : Breach();
              });
    rules.add(
        "grid.tiers", "verify_layout: grid must be ascending, and from 0 to 2147483647",
        [](const Args& args) {
          return broken_if(args.grid && (!std::ranges::is_sorted(*args.grid) ||
                                         args.grid->front() < 0 || args.grid->back() > kInt32Max));
        });
    const auto on_host_list = [&](std::string_view name, std::string message, auto test) {
      rules.add(name, std::move(message), [test](const Args& args) {
        return args.verify_lens_cpu ? test(*args.verify_lens_cpu, args) : Breach();
      });
    };
    on_host_list("verify_lens_cpu.empty", "RaggedVerifyLayout requires at least one request",
                 [](const auto& lens, const Args&) { return broken_if(lens.empty()); });
    on_host_list("verify_lens_cpu.anchor",
                 "every request must verify the anchor (verify_len >= 1), got {list}",
                 [](const auto& lens, const Args&) {
                   return std::ranges::min(lens) < 1 ? broken_if(true, python_list(lens))
                                                     : Breach();
                 });
    on_host_list("cap.row", "capped layout has a row exceeding cap={cap}: {list}",
                 [](const auto& lens, const Args& args) {
                   return args.cap && std::ranges::max(lens) > *args.cap
                              ? broken_if(true, *args.cap, python_list(lens))
                              : Breach();
                 });
    on_host_list("total_verify_tokens.sum",
                 "total_verify_tokens {total} != sum(verify_lens_cpu) {sum}",
                 [](const auto& lens, const Args& args) {
                   const int64_t sum = sum_of_lengths(lens);
                   return broken_if(args.total_verify_tokens.value_or(sum) != sum,
                                    args.total_verify_tokens.value_or(0), sum);
                 });
    on_host_list("graph_num_tokens.tier",
                 "total_verify_tokens {total} exceeds graph_num_tokens {graph_num_tokens}",
                 [](const auto& lens, const Args& args) {
                   return broken_if(sum_of_lengths(lens) > args.tier(), sum_of_lengths(lens),
                                    args.tier());
                 });
    rules.rank(verify_lens, 1);
    rules.add(
        "padded_bs.tier",
        "padded_bs {padded_bs} < bs {bs}: the captured tier cannot hold this batch's requests",
        [](const Args& args) {
          return broken_if(args.rows() < args.verify_lens.shape[0], args.rows(),
                           args.verify_lens.shape[0]);
        },
        ErrorKind::kAssertionError);

    rules.add("padded_bs.batch_limit",
              "verify_layout: a batch may have at most " + to_text(kMaxBatch) + " rows, got {n}",
              [](const Args& args) { return broken_if(args.rows() > kMaxBatch, args.rows()); });
    rules.integers(verify_lens);
    on_host_list("verify_lens_cpu.length",
                 "verify_layout: verify_lens_cpu must have {n} entries, got {actual}",
                 [](const auto& lens, const Args& args) {
                   return broken_if(std::ssize(lens) != args.verify_lens.shape[0],
                                    args.verify_lens.shape[0], std::ssize(lens));
                 });
    rules.in_range("graph_num_tokens", &Args::graph_num_tokens, 0, kInt32Max);
    rules.in_range("cap", &Args::cap, 0, kInt32Max);
    for (const Arg& arg : {padded_lens, extend_start_loc}) rules.length(arg, &Args::rows);
    rules.length(qo_indptr, [](const Args& args) { return saturating_add(args.rows(), 1); });
    for (const Arg& arg : {padded_lens, qo_indptr, extend_start_loc})
      rules.dtype(arg, DType::kInt32);
    rules.safe_on_one_gpu({verify_lens, {verify_lens}, {padded_lens, qo_indptr, extend_start_loc}});
    return rules;
  }();
  return all;
}

template void check(const VerifyLayoutArgs& args);

}  // namespace kvassay
