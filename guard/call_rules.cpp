#include "core/tensor_rules.h"
#include "guard/rules.h"

namespace kvassay::guard {
namespace {

template <class Tensors>
struct Call {
  const Tensors* tensors;
  const GuardConfig* config;
};

// The rules of a call whose tensors are all 1-D int64.
template <class Tensors>
class ListRules : public TensorRules<Call<Tensors>> {
 public:
  using Args = Call<Tensors>;
  using Arg = Operand<Args>;

  ListRules() : TensorRules<Args>("guard", "kv-canary: ") {}

  template <class Member>
  Arg list(const std::string& name, Member member) {
    Arg arg =
        Arg::of(name, [member](const Args& call) { return pointer_to(call.tensors->*member); });
    const Arg table =
        Arg::of("req_to_token", [](const Args& call) { return &call.config->req_to_token; });
    this->dtype(arg, DType::kInt64);
    this->rank(arg, 1);
    this->contiguous(arg);
    this->same_device(arg, table);
    this->safe_views(/*inputs=*/{arg}, /*outputs=*/{});
    return arg;
  }

  template <class Member>
  void list_like(const Arg& first, const std::string& name, Member member) {
    this->length(list(name, member),
                 [get = first.get](const Args& call) { return get(call, 0)->shape[0]; });
  }

  void capacity(const Arg& arg, const std::string& message, int64_t GuardConfig::* most) {
    this->on(arg, "capacity", message, [most](const Tensor& tensor, const Args& call) {
      return broken_if(tensor.shape[0] > call.config->*most, tensor.shape[0], call.config->*most);
    });
  }

  Arg requests() {
    Arg rows = list("req_pool_indices", &Tensors::req_pool_indices);
    capacity(rows, "forward_batch.batch_size={n} exceeds pre-allocated write_req_capacity={c}",
             &GuardConfig::write_req_capacity);
    return rows;
  }
};

ListRules<GuardBatch> batch_rules() {
  ListRules<GuardBatch> rules;
  const auto rows = rules.requests();
  const auto ids = rules.list("input_ids", &GuardBatch::input_ids);
  rules.capacity(ids,
                 "forward_batch token count={n} exceeds pre-allocated write_entry_capacity={c}",
                 &GuardConfig::write_entry_capacity);
  rules.list_like(ids, "positions", &GuardBatch::positions);
  rules.list_like(ids, "out_cache_loc", &GuardBatch::out_cache_loc);
  rules.list_like(rows, "prefix_lens", &GuardBatch::prefix_lens);
  rules.list_like(rows, "extend_seq_lens", &GuardBatch::extend_seq_lens);
  rules.list_like(ids, "expected_input_tokens", &GuardBatch::expected_input_tokens);
  rules.list_like(ids, "expected_input_positions", &GuardBatch::expected_input_positions);
  rules.add("prefix_lens.pair", "kv-canary: prefix_lens and extend_seq_lens must be given together",
            [](const Call<GuardBatch>& call) {
              return broken_if(call.tensors->prefix_lens.has_value() !=
                               call.tensors->extend_seq_lens.has_value());
            });
  rules.on(ids, "decode",
           "without prefix_lens and extend_seq_lens each request has one token, got {n} for {b}",
           [](const Tensor& tensor, const Call<GuardBatch>& call) {
             const int64_t requests = call.tensors->req_pool_indices.shape[0];
             return broken_if(!call.tensors->prefix_lens && tensor.shape[0] != requests,
                              tensor.shape[0], requests);
           });
  return rules;
}

ListRules<GuardTokens> token_rules() {
  ListRules<GuardTokens> rules;
  rules.list_like(rules.requests(), "start_lens", &GuardTokens::start_lens);
  rules.on(rules.list("lens", &GuardTokens::lens), "length",
           "req_all_ids_lens length {n} != batch_size {b}; ForwardBatch snapshot diverged",
           [](const Tensor& tensor, const Call<GuardTokens>& call) {
             const int64_t requests = call.tensors->req_pool_indices.shape[0];
             return broken_if(tensor.shape[0] != requests, tensor.shape[0], requests);
           });
  rules.on(rules.list("tokens", &GuardTokens::tokens), "length",
           "cumsum(req_all_ids_lens)={n} != req_all_ids_flat.numel()={m}; snapshot inconsistent",
           [](const Tensor& tensor, const Call<GuardTokens>& call) {
             const int64_t requests = call.tensors->req_pool_indices.shape[0];
             return broken_if(!call.tensors->lens && tensor.shape[0] != requests, requests,
                              tensor.shape[0]);
           });
  return rules;
}

ListRules<GuardCache> cache_rules() {
  ListRules<GuardCache> rules;
  const auto slots = rules.list("slots", &GuardCache::slots);
  rules.list_like(slots, "positions", &GuardCache::positions);
  rules.list_like(slots, "previous_slots", &GuardCache::previous_slots);
  return rules;
}

}  // namespace

std::vector<Rule> rules_of_calls() {
  std::vector<Rule> all = batch_rules().rules();
  for (const std::vector<Rule>& more : {token_rules().rules(), cache_rules().rules()})
    all.insert(all.end(), more.begin(), more.end());
  return all;
}

void check(const GuardBatch& batch, const GuardConfig& config) {
  static const auto rules = batch_rules();
  rules.check({&batch, &config});
}

void check(const GuardTokens& tokens, const GuardConfig& config) {
  static const auto rules = token_rules();
  rules.check({&tokens, &config});
}

void check(const GuardCache& cache, const GuardConfig& config) {
  static const auto rules = cache_rules();
  rules.check({&cache, &config});
}

}  // namespace kvassay::guard
