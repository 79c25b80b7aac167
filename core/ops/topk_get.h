#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/fields.h"
#include "core/integer_list.h"
#include "core/rules.h"
#include "core/tensor.h"

namespace kvassay {

// Gathers the host rows of a request's tokens from `start_len` on. The last token is left out,
// since it was sampled but never run.
struct TopkGetArgs {
  static constexpr std::string_view kOp = "topk_get";

  Tensor host_buffer;   // int32 [slots, layers, k], on the host
  Tensor req_to_token;  // int32 [rows, cols]
  int64_t req_pool_idx = 0;
  int64_t seqlen = 0;
  int64_t start_len = 0;
  Tensor topk;  // The result: int32 of topk_shape(), on the host
};

// Returns the result's shape, [m, layers, k]. This is safe even for arguments that would be
// refused.
std::array<int64_t, 3> topk_shape(const TopkGetArgs& args);

void fields(TopkGetArgs& args, auto& field) {
  field("host_buffer", args.host_buffer,
        {.is_on_host = true, .is_pool = true, .sizes = ",layers,k"});
  field("req_to_token", args.req_to_token, kSlotTablePool);
  field("req_pool_idx", args.req_pool_idx);
  field("seqlen", args.seqlen);
  field("start_len", args.start_len, kDefaulted);
  field("topk", args.topk,
        {.is_output = true, .is_result = true, .is_on_host = true, .axes = "token,layer,index"});
}

template <>
const RuleSet& rules_of<TopkGetArgs>();

// The part of req_to_token that a call which passes check() reads.
Tensor slot_list(const TopkGetArgs& args);
// Checks the call, including the slots that it points to, and returns those slots.
std::vector<int64_t> check_and_read_slots(const TopkGetArgs& args, const ReadIntegers& read);

}  // namespace kvassay
