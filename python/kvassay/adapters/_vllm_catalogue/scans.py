"""vLLM's kernels that take whole prompts through Mamba-2 and the gated delta rule."""

import itertools
from typing import Any

import torch

from ...catalogue import scans as ops
from .._vllm_import import from_vllm
from .common import on_device, triton_kernel

_DELTA = "third_party.flash_linear_attention.ops"
_CHUNK = 64
# The server gives a prompt to these kernels only in a step in which it has tokens.
_PROMPTS: dict[str, Any] = {"dtypes": "bfloat16", "limits": {"starts": range(1, 2049)}}


@triton_kernel(
    ops.selective_scan,
    recompiles={"groups": [2], "group": [2], "dim": [32], "size": [16]},
    **_PROMPTS,
)
def selective_scan(
    x: Any, step: Any, rate: Any, b: Any, c: Any, skip: Any, starts: Any, states: Any, out: Any
) -> None:
    """A chunk belongs to one request, and the host works out where the chunks lie."""
    chunks = [range(start, end, _CHUNK) for start, end in itertools.pairwise(starts.tolist())]
    chunk_starts = [*itertools.chain(*chunks), len(x)]
    last_chunks = [end - 1 for end in itertools.accumulate(map(len, chunks))]
    owners = [request for request, own in enumerate(chunks) for _ in own]
    layout = (on_device(each, torch.int32, x) for each in (chunk_starts, last_chunks, owners))
    scan = from_vllm(
        "model_executor.layers.mamba.ops.ssd_combined", "mamba_chunk_scan_combined_varlen"
    )
    states[...] = scan(
        *(x, step, rate, b, c, _CHUNK, starts, *layout, out),
        D=skip,
        initial_states=states,
        dt_softplus=True,
        state_dtype=states.dtype,
    )


@triton_kernel(
    ops.gated_delta_prefill,
    recompiles={"key_heads": [1], "group": [2], "key_dim": [64], "dim": [32]},
    **_PROMPTS,
)
def gated_delta_prefill(
    q: Any, k: Any, v: Any, log_decay: Any, strength: Any, starts: Any, states: Any
) -> Any:
    scan = from_vllm(f"{_DELTA}.chunk", "chunk_gated_delta_rule")
    out, states[...] = scan(
        *(each[None] for each in (q, k, v, log_decay, strength)),
        initial_state=states,
        output_final_state=True,
        cu_seqlens=starts.clone(),  # It remembers a tensor's chunks by that tensor's identity.
        use_qk_l2norm_in_kernel=True,
    )
    return out[0]


@triton_kernel(
    ops.gated_delta_prefill.renamed("gated_delta_prefill_by_token"),
    recompiles={"key_heads": [1], "group": [2], "key_dim": [24], "dim": [8]},
    **_PROMPTS,
)
def gated_delta_prefill_by_token(
    q: Any, k: Any, v: Any, log_decay: Any, strength: Any, starts: Any, states: Any
) -> Any:
    """The kernel that has no chunks, with a state for each request as its docstring asks."""
    scan = from_vllm(f"{_DELTA}.fused_recurrent", "fused_recurrent_gated_delta_rule")
    out, after_each_token = scan(
        *(each[None] for each in (q, k, v, log_decay, strength)),
        initial_state=states,
        inplace_final_state=False,
        cu_seqlens=starts,
        use_qk_l2norm_in_kernel=True,
    )
    states[...] = after_each_token[starts[1:] - 1]
    return out[0]
