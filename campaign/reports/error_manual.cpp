#include "campaign/reports/error_manual.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "core/rules.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

struct Advice {
  std::string_view title;
  std::string_view ids;  // Shell patterns. A rule goes under the first advice that matches.
  std::string_view cause;
  std::string_view fix;
};

constexpr auto kAdvice = std::to_array<Advice>({
    {"A guard that is called out of turn",
     "guard.phase.order guard.stream.capturing guard.state.closed guard.check_tokens.required",
     "The guard's calls have an order, some of them wait for the GPU, and none works once it is "
     "closed.",
     "Follow the sequence of calls in [The guard](guard.md), and poll outside any captured graph."},
    {"A setting that the guard does not take",
     "guard.mode.* guard.*_period.* guard.steps.* guard.groups.* guard.window.* "
     "guard.token_offset.* guard.hashed_layers.* guard.?_layers.required "
     "guard.*_capacity.* guard.slots.* guard.req_to_token.positive guard.req_to_token.limit "
     "guard.full_to_swa_index_mapping.coverage",
     "A size is unset or out of range, or two settings disagree.",
     "Take the sizes from the engine's pools. [The guard](guard.md) has a table of its settings."},
    {"A layer that the guard cannot hash",
     "guard.layers.* guard.page_size.* guard.num_bytes_per_token.* guard.read_bytes.*",
     "A layer is [slots, ...] or [pages, page_size, ...], with contiguous rows in multiples of 8 "
     "bytes.",
     "Pass each layer's whole cache, with tokens before heads, and the `page_size` of its layout."},
    {"A batch that is too large for the guard", "guard.*.capacity guard.input_ids.decode",
     "The batch has more requests or tokens than the guard was made for, or is no decode step and "
     "lacks its lengths.",
     "Size the guard for the largest batch, and pass `prefix_lens` and `extend_seq_lens` for a "
     "prefill."},
    {"A speculative batch that has no layout",
     "verify_layout.grid.* verify_layout.verify_lens_cpu.* verify_layout.cap.* "
     "verify_layout.total_verify_tokens.* verify_layout.graph_num_tokens.* "
     "verify_layout.padded_bs.*",
     "Each request verifies at least its anchor token, and the batch must fit one of the tiers for "
     "which graphs were captured.",
     "Count the anchor in each length, drop finished requests, and run a batch that is past the "
     "largest tier without a graph."},
    {"A routing that cannot be made",
     "moe_gate.scoring_func.* moe_gate.bias.required moe_gate.topk.* moe_gate.topk_group.* "
     "moe_gate.num_expert_group.* moe_gate.num_fused_shared_experts.*",
     "The model's settings ask for more experts or groups than there are, or than a warp can rank.",
     "Count the shared experts in `topk`. Pass a `num_expert_group` of 1 for a model without "
     "groups."},
    {"A rotation that cannot be made", "rope_store.rope_base.* rope_store.*.even",
     "RoPE turns pairs of elements, by angles from a table or from a base.",
     "Pass one of the two. Give `rotary_dim` if only the start of each head is rotated."},
    {"A norm that the op does not take",
     "norm_scale_shift.*.frames norm_scale_shift.norm_type.* norm_scale_shift.x.sglang_width "
     "norm_scale_shift.residual.pair",
     "A scale for each frame needs whole frames, and SGLang's kernel takes only some widths.",
     "Cut the sequence at a frame's end, and give a gate its residual. Under the default limits "
     "any width will do."},
    {"A scale for a cache that is not float8", "kv_store.*.unasked",
     "Rows that keep their dtype are copied as they are.", "Leave the scales out."},
    {"Host pages without tokens", "kv_offload.host_pages.page_size",
     "The host's memory is [pages, layers, page_size, width].",
     "View a pool of single tokens with a page size of 1."},
    {"A real number that is out of range", "moe_gate.*.finite norm_scale_shift.eps.finite",
     "The value came from a division by zero, or is too large for a float32.",
     "Leave it out for its default."},
    {"Wrong rank", "*.rank *.least_rank *.layout",
     "A tensor has more or fewer dimensions than the op takes, often a batch dimension that was "
     "never flattened, or a scalar passed as 0-D.",
     "Reshape it: `flatten`, `view(-1, width)`, or `view(1)` for a scalar."},
    {"Wrong dtype", "*.dtype *.type *_dtype",
     "The ops convert nothing, since a hidden copy would allocate. Lengths and indices are often "
     "int32 in one part of an engine and int64 in another.",
     "Convert it with `to(dtype)` where it is made, outside any captured graph."},
    {"Wrong length or shape",
     "*.length *.least_length *.shape *.columns *.counts *.layers topk_capture.*.width "
     "topk_commit.*.width *.k.head_size *.cu_seqlens_k.batch *.requests",
     "Tensors that describe the same requests, tokens or heads disagree on how many there are.",
     "Cut every per-request and per-token tensor from the same batch, with the same padding. "
     "Offsets and boundaries have one element more than there are requests."},
    {"Not contiguous", "*.contiguous *.row_stride *.last_stride",
     "The tensor is a slice, a transpose or a broadcast, and this op reads plain rows.",
     "Pass `contiguous()` of an input. Allocate an output whole, since a copy would take the "
     "result."},
    {"Wrong device", "*.device *.on_gpu *.on_host",
     "A tensor is on the CPU or another GPU, or a host tensor is on a GPU.",
     "Move it to the device that the message names. `host_buffer` and `topk` belong on the host."},
    {"Too many requests", "*.batch_limit *.sglang_batch_limit *.sglang_batch_range",
     "The batch is past the limits that the call chose.",
     "Split the batch. Under `sglang` limits, the default ones allow 1,048,576 requests."},
    {"Too many heads", "*.head_limit", "The axes of `q` are in another order than the op takes.",
     "Pass `q` as [tokens, heads, head_dim]."},
    {"Too many tokens for the top-k buffer", "topk_capture.*.batch topk_commit.*.batch",
     "One forward pass has more tokens than `device_buffer` has rows.",
     "Size `max_batch` for the largest prefill chunk, and not for the largest number of requests."},
    {"A capacity that is not positive",
     "*.positive *.verify_capacity.negative *.negative_capacity *write_offsets.empty",
     "A capacity was worked out from an empty pool or an unset limit.",
     "Clamp it to at least 1, and make the plan with `verify_plan_allocate` or "
     "`write_plan_allocate`."},
    {"A capacity that is too large", "*.limit *.memory",
     "A plan's count is an int32, and a VerifyPlan takes 32 bytes an entry.",
     "Ask for less. A step that overflows a smaller plan is not verified, which is no error."},
    {"A plan of another size", "*.mismatch *.capacity",
     "The plan was allocated for another capacity, or for fewer requests than the batch has.",
     "Pass the capacity that the plan was made with, and allocate for the largest batch."},
    {"A window without a mapping",
     "*.full_to_swa_index_mapping.required *.full_to_swa_index_mapping.empty",
     "Sliding-window layers have a pool of their own, whose slots the mapping gives.",
     "Pass a mapping with an entry for each slot, or `swa_window_size` 0 and no mapping."},
    {"A token table without lengths", "*_valid_lens.required",
     "The plan cannot tell how much of each row of the table is filled.",
     "Pass the lengths with the table, or neither."},
    {"Expected inputs and their flag", "*.tensors_missing *.tensors_unasked",
     "The flag and the two expected tensors go together.",
     "Pass both tensors with `enable_write_input_assert`, and neither without it."},
    {"Arguments that go together", "*.pair *.v_sources.range",
     "A V half has both of its buffers, and only then sources. The input check needs both of its "
     "tensors.",
     "Pass both or neither, and count in `v_sources` the last sources, which are V's."},
    {"A step that is too large", "*.step_limit",
     "The fused kernels count a step's requests, tokens and positions in 32 bits.",
     "Split the batch, or pass a table with fewer columns."},
    {"A real-KV source that is too short", "*.coverage",
     "Each slot of the canary buffers needs its KV bytes.",
     "Pass the whole pool, its padding page included."},
    {"A real-KV source that cannot be hashed",
     "*.real_kv_sources.page_size *.num_bytes_per_token *.read_bytes *.real_kv_sources.width "
     "*.page_fit",
     "Sources are read in 16-byte pieces, or by the guard in 8-byte words, from rows that each "
     "hold a page of tokens.",
     "View the cache as [pages, page_size * num_bytes_per_token] bytes, and round `read_bytes` "
     "down to a multiple of 16."},
    {"Too many real-KV sources", "*.count", "One launch hashes at most four tensors.",
     "Hash fewer layers, or give the rest a canary buffer of their own."},
    {"Canary slots of the wrong size", "*.slot_bytes *.slot_alignment", "A slot holds four int64.",
     "Allocate `canary_buf` as uint8 [slots, 32], or wider by multiples of 8."},
    {"An unknown kind or mode", "*.kernel_kind.range *.real_kv_hash_mode.range",
     "An integer was cast to an enum that lacks it.",
     "Use a kind from 0 to 11, and the mode `none`, `partial` or `all`."},
    {"An index outside its buffer", "*.layer_id.range *.req_pool_idx.range *.slot",
     "The layer, request or slot does not exist. Negative indices do not count from the end. A "
     "request that was freed often has -1 for its slots.",
     "Number layers from 0, size the buffers for the whole KV pool, and call `topk_get` before the "
     "request is freed."},
    {"A negative start", "*.start_len.negative",
     "A start was worked out as a length minus a window that is longer.", "Clamp it to 0."},
    {"Missing queries or caches", "*_cache.required *.q.required *.q.or_qv *.qv.required",
     "A tensor was None. Only MLA with `only_qv` can do without `q` and `k_cache`, and it then "
     "needs `qv`.",
     "Pass `q`, `k_cache` and `v_cache`. For MLA, `v_cache` and `qv` are the latent part of each "
     "head."},
    {"A cache that cannot hold the batch", "*.page_table.required *.v_cache.page_size",
     "A cache is [pages, page_size, heads, size]. Without a page table, request b has page b.",
     "Pass the page table. View a pool of single slots with a page size of 1."},
    {"A window, softcap or descale that the op does not take",
     "*.window *.softcap.cap *.qv.descales",
     "A window is a number of keys, or -1 for all. A softcap is positive, or 0 for none. One "
     "product cannot have the descales of both caches.",
     "Pass -1 or 0 to turn the feature off. For MLA, fold a descale into `softmax_scale` and the "
     "result."},
    {"Missing boundaries", "*.cu_seqlens_?.required",
     "Packed tensors do not show where their sequences end.",
     "Pass the boundaries. For packed self-attention both are the same tensor, and for one "
     "sequence they are `[0, tokens]`."},
    {"Wrong boundaries", "*.start *.end *.order *.host_length",
     "The values are lengths and not their running sum, leave out padding tokens, or belong to an "
     "earlier batch.",
     "Pass 0 followed by the running sum of the lengths, ending at the number of tokens, and a "
     "host copy of just that."},
    {"A sequence that is empty on one side", "*.allow_empty.required",
     "A sequence has queries but no keys, or keys but no queries, as chunks of ring attention do.",
     "Set `allow_empty`. Queries without keys then get out 0 and lse -inf."},
    {"Heads that the op does not take", "*.heads *.head_groups *.head_size *.qv.depth",
     "Each K/V head serves a whole number of query heads, of a size from 1 to 576.",
     "Check that the tensors are [tokens, heads, size], and not [heads, tokens, size]."},
    {"A scale that is not finite", "*.finite",
     "The scale came from a division by zero, or was never set.", "Leave it out for D^-0.5."},
    {"A negative extent or stride", "*.negative_layout",
     "The tensor is a reversed view, as NumPy and CuPy can make, or its descriptor is damaged.",
     "Copy it to a tensor with positive strides."},
    {"A misaligned address", "*.alignment",
     "The tensor starts partway into a buffer of bytes, or has no memory.",
     "Start it at a multiple of the bytes that the message names."},
    {"Overlapping memory", "*.overlap *.self_overlap",
     "An output shares memory with another argument, or is a broadcast view. Only `rope_store` "
     "works in place, on `q` and `k`.",
     "Give each output memory of its own."},
});

size_t advice_for(const Rule& rule) {
  const auto matches = [&](std::string_view pattern) {
    return fnmatch(std::string(pattern).c_str(), rule.id.c_str(), 0) == 0;
  };
  const auto* advice = std::ranges::find_if(kAdvice, [&](const Advice& each) {
    return std::ranges::any_of(support::split(each.ids, ' '), matches);
  });
  if (advice == kAdvice.end())
    throw std::logic_error("campaign/reports/error_manual.cpp has no advice for " + rule.id);
  return advice - kAdvice.begin();
}

}  // namespace

std::string error_manual(const std::vector<Rule>& rules) {
  std::array<std::string, kAdvice.size()> rows;
  for (const Rule& rule : rules) {
    rows.at(advice_for(rule)) +=
        fmt::format("| `{}` | {} | `{}` |\n", rule.id, kind_name(rule.kind), rule.message);
  }
  std::string text =
      "# Errors\n\n"
      "Search this page for the message or the rule's id. `scripts/run errors --example ID` prints "
      "a case that\n"
      "fires an op's rule, and `scripts/run errors --markdown` prints this page. The rules of\n"
      "[the guard](guard.md) have ids that start with `guard.`.\n";
  for (size_t i = 0; i < kAdvice.size(); ++i) {
    text += fmt::format(
        "\n## {}\n\n**Cause.** {}\n\n**Fix.** {}\n\n| Rule | Kind | Message |\n|---|---|---|\n{}",
        kAdvice.at(i).title, kAdvice.at(i).cause, kAdvice.at(i).fix, rows.at(i));
  }
  return text;
}

}  // namespace kvassay::campaign
