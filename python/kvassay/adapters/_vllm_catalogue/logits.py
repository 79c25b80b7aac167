"""The kernels of the sampler in vLLM's GPU worker."""

from typing import Any

import torch

from ... import Unsupported
from ...catalogue import logits as ops
from ...catalogue import sampling
from .._vllm_import import from_vllm
from .common import multiples, triton_kernel

# The sampler works on a float32 copy of the logits. Only logprobs may come from the model's own.
_IN_FLOAT32: dict[str, Any] = {"dtypes": "float32"}
_IN_EITHER: dict[str, Any] = {"dtypes": "float32|bfloat16"}
_FILTER: dict[str, Any] = {"recompiles": {"vocab": [50, 5000]}, **_IN_FLOAT32}


def _sampler(module: str, name: str) -> Any:
    return from_vllm(f"v1.worker.gpu.sample.{module}", name)


def _for_each_step(logits: Any, rows: Any) -> tuple[Any, Any, Any]:
    """The logits as rows, with each one's request and step."""
    batch, steps, _ = logits.shape
    own_steps = multiples(1, steps, rows).repeat(batch)
    return logits.flatten(0, 1), rows.repeat_interleave(steps), own_steps


@triton_kernel(ops.apply_temperature, rows="logits", **_IN_FLOAT32)
def apply_temperature(logits: Any, rows: Any, temperatures: Any) -> None:
    _sampler("gumbel", "apply_temperature")(logits, rows, temperatures)


@triton_kernel(ops.apply_min_p, rows="logits", **_IN_FLOAT32)
def apply_min_p(logits: Any, rows: Any, min_p: Any) -> None:
    _sampler("min_p", "apply_min_p")(logits, rows, min_p)


@triton_kernel(ops.apply_token_bitmask, rows="logits", dtypes="bfloat16")
def apply_token_bitmask(logits: Any, rows: Any, bitmask: Any) -> None:
    """Its launcher takes the server's whole batch. Here each request has one row of logits."""
    tokens, vocab = logits.shape
    apply = from_vllm("v1.worker.gpu.structured_outputs", "_apply_grammar_bitmask_kernel")
    apply[lambda settings: (len(rows), -(-vocab // settings["BLOCK_SIZE"]))](
        *(logits, logits.stride(0), rows, multiples(1, tokens + 1, rows)),
        *(bitmask, bitmask.stride(0), vocab),
        MASK_STRIDE=1,
    )


# Each kind of vocabulary size compiles a kernel with 64 values a thread, which takes seconds.
@triton_kernel(ops.apply_penalties, recompiles={"vocab": [7, 100, 8200, 8704]})
def apply_penalties(
    logits: Any,
    rows: Any,
    drafts: Any,
    repetition: Any,
    frequency: Any,
    presence: Any,
    in_prompt: Any,
    counts: Any,
) -> None:
    logits, rows, steps = _for_each_step(logits, rows)
    _sampler("penalties", "apply_penalties")(
        logits, rows, drafts, steps, repetition, frequency, presence, in_prompt, counts
    )


@triton_kernel(ops.count_tokens)
def count_tokens(
    rows: Any, history: Any, prompt_lengths: Any, output_lengths: Any, in_prompt: Any, counts: Any
) -> None:
    lengths = prompt_lengths + output_lengths
    _sampler("penalties", "bincount")(
        rows, history, prompt_lengths, lengths, in_prompt, counts, history.shape[1]
    )


# The server's lists always have room for 1024 tokens, and for 128 stop tokens.
@triton_kernel(ops.apply_logit_bias, recompiles={"listed": [5, 1024], "most_stops": [3, 128]})
def apply_logit_bias(
    logits: Any,
    rows: Any,
    allowed: Any,
    allowed_counts: Any,
    biased: Any,
    biases: Any,
    bias_counts: Any,
    stops: Any,
    stop_counts: Any,
    positions: Any,
    least_lengths: Any,
) -> None:
    _sampler("logit_bias", "apply_logit_bias")(
        *(logits, rows, positions, allowed_counts, allowed, bias_counts, biased, biases),
        *(least_lengths, stop_counts, torch.zeros_like(stop_counts), stops),
    )


@triton_kernel(ops.ban_phrases, recompiles={"most_phrases": [3, 128], "longest": [3]})
def ban_phrases(
    logits: Any,
    rows: Any,
    drafts: Any,
    outputs: Any,
    output_lengths: Any,
    phrases: Any,
    phrase_lengths: Any,
    phrase_counts: Any,
) -> None:
    is_padding = multiples(1, phrases.shape[2], rows) >= phrase_lengths[:, :, None]
    packed = phrases.flatten(1).gather(1, is_padding.flatten(1).int().argsort(stable=True))
    starts = torch.nn.functional.pad(phrase_lengths.cumsum(1), (1, 0)).int()
    logits, rows, steps = _for_each_step(logits, rows)
    _sampler("bad_words", "apply_bad_words")(
        *(logits, rows, packed, starts, phrase_counts, outputs, torch.zeros_like(output_lengths)),
        *(output_lengths, drafts, steps, phrases.shape[1]),
    )


@triton_kernel(ops.token_logprobs, rows="logits", recompiles={"asked": [1, 21]}, **_IN_EITHER)
def token_logprobs(logits: Any, token_ids: Any) -> Any:
    return _sampler("logprob", "compute_token_logprobs")(logits, token_ids)


@triton_kernel(ops.token_ranks, rows="logits", **_IN_FLOAT32)
def token_ranks(logits: Any, token_ids: Any, out: Any) -> None:
    """Its launcher returns a class of the server."""
    _sampler("logprob", "_ranks_kernel")[(len(logits),)](
        out, logits, logits.stride(0), token_ids, logits.shape[1], BLOCK_SIZE=8192
    )


# A smaller vocabulary is left to PyTorch.
@triton_kernel(ops.greedy_tokens, recompiles={"vocab": [4096, 8193]}, **_IN_EITHER)
def greedy_tokens(logits: Any) -> Any:
    return _sampler("greedy_argmax", "greedy_argmax")(logits)


@triton_kernel(ops.greedy_tokens.renamed("greedy_tokens_gumbel"), rows="logits", **_IN_FLOAT32)
def greedy_tokens_gumbel(logits: Any) -> Any:
    """The sampler's draw adds no noise at a temperature of 0."""
    zeros = logits.new_zeros(max(len(logits), 1), dtype=torch.int64)
    return _sampler("gumbel", "gumbel_sample")(
        logits, zeros, zeros.float(), zeros, zeros, apply_temperature=False, is_drafting=False
    )


@triton_kernel(ops.verify_drafts_greedily, recompiles={"steps": [2, 4], "vocab": [2, 8200]})
def verify_drafts_greedily(logits: Any, drafts: Any) -> Any:
    batch, steps, _ = logits.shape
    rows = multiples(1, batch, logits).long()
    logits, own_rows, own_steps = _for_each_step(logits, rows)
    verify = from_vllm("v1.worker.gpu.spec_decode.rejection_sampler_utils", "rejection_sample")
    tokens, counts = verify(
        *(logits, None, drafts.flatten(), multiples(steps, batch + 1, rows), own_steps.long()),
        *(rows, own_rows, own_steps, logits.new_zeros(batch), rows, steps - 1),
    )
    return tokens.masked_fill(multiples(1, steps, rows) >= counts[:, None], -1)


def _filtered(logits: Any, top_k: Any, top_p: Any) -> Any:
    module = "v1.sample.ops.topk_topp_triton"
    if not from_vllm(module, "is_supported")(logits.shape[1]):
        raise Unsupported("it leaves this vocabulary to PyTorch")
    return from_vllm(module, "apply_top_k_top_p_triton")(logits.clone(), top_k, top_p)


@triton_kernel(sampling.top_k_mask, **_FILTER)
def top_k_mask(logits: Any, top_k: Any) -> Any:
    return _filtered(logits, top_k, None)


@triton_kernel(sampling.top_p_renorm, **_FILTER)
def top_p_renorm(logits: Any, top_p: Any) -> Any:
    return _filtered(logits, None, top_p).softmax(1)
