"""vLLM's kernels for Mamba and for the gated delta rule."""

from typing import Any

import torch

from ...catalogue import recurrent as ops
from .._mamba import expanded_per_head
from .._vllm_import import from_vllm
from .common import multiples, triton_kernel

_MAMBA = "model_executor.layers.mamba.ops"
_DELTA = "third_party.flash_linear_attention.ops"
_CONVOLUTION = {"channels": [300], "width": [2, 4]}
_DELTA_DECODE: dict[str, Any] = {
    "dtypes": "bfloat16",
    "recompiles": {"key_heads": [2], "group": [2], "key_dim": [24, 128], "dim": [40]},
}


def _convolve_prompts(
    x: Any,
    starts: Any,
    has_state: Any,
    weight: Any,
    bias: Any,
    states: Any,
    slots: Any,
    silu: bool,
    **padding: int | None,
) -> Any:
    convolve = from_vllm(f"{_MAMBA}.causal_conv1d", "causal_conv1d_fn")
    activation = "silu" if silu else None
    return convolve(x.T, weight, bias, states.mT, starts, slots, has_state, activation, **padding).T


@triton_kernel(ops.causal_conv_prefill, rows="x", dtypes="bfloat16", recompiles=_CONVOLUTION)
def causal_conv_prefill(out: Any, **call: Any) -> None:
    """The server marks padding with its null block."""
    out[...] = _convolve_prompts(**call, null_block_id=-1)


@triton_kernel(
    ops.causal_conv_prefill.renamed("causal_conv_prefill_pad_slot"),
    dtypes="bfloat16",
    recompiles={"channels": [8], "width": [4], "silu": [True]},
)
def causal_conv_prefill_pad_slot(out: Any, **call: Any) -> None:
    """The launcher's docstring marks padding with `pad_slot_id`."""
    out[...] = _convolve_prompts(**call, pad_slot_id=-1, null_block_id=None)


@triton_kernel(
    ops.causal_conv_decode, dtypes="bfloat16", recompiles=_CONVOLUTION | {"steps": [1, 5]}
)
def causal_conv_decode(
    x: Any, weight: Any, bias: Any, states: Any, slots: Any, silu: bool, out: Any
) -> None:
    update = from_vllm(f"{_MAMBA}.causal_conv1d", "causal_conv1d_update")
    update(x.mT, states.mT, weight, bias, silu, slots, null_block_id=-1, out=out.mT)


@triton_kernel(
    ops.causal_conv_decode.renamed("causal_conv_decode_no_slots"),
    dtypes="bfloat16",
    recompiles={"channels": [8], "width": [4], "steps": [1], "silu": [True]},
)
def causal_conv_decode_no_slots(
    x: Any, weight: Any, bias: Any, states: Any, slots: Any, silu: bool, out: Any
) -> None:
    """The launcher's docstring and checks allow a state for each request, in place of a pool."""
    own = states[slots]
    update = from_vllm(f"{_MAMBA}.causal_conv1d", "causal_conv1d_update")
    update(x.mT, own.mT, weight, bias, silu, out=out.mT)
    states[slots[slots >= 0]] = own[slots >= 0]


@triton_kernel(
    ops.selective_state_update,
    dtypes="bfloat16",
    recompiles={"groups": [2], "group": [3], "dim": [5, 64], "size": [12, 128]},
)
def selective_state_update(
    x: Any,
    step: Any,
    step_bias: Any,
    rate: Any,
    b: Any,
    c: Any,
    skip: Any,
    gate: Any,
    states: Any,
    slots: Any,
    out: Any,
) -> None:
    skip = torch.zeros_like(rate) if skip is None else skip  # It is not optional here.
    from_vllm(f"{_MAMBA}.mamba_ssm", "selective_state_update")(
        states,
        x,
        B=b,
        C=c,
        z=gate,
        **expanded_per_head(states, x, step, step_bias, rate, skip),
        dt_softplus=True,
        state_batch_indices=slots,
        null_block_id=-1,
        out=out,
    )


@triton_kernel(ops.l2_norm, dtypes="bfloat16|float32", recompiles={"dim": [24, 128]})
def l2_norm(x: Any, eps: float) -> Any:
    return from_vllm(f"{_DELTA}.l2norm", "l2norm_fwd")(x, eps)


# The server gives it only requests with tokens. After an empty one, it mistakes whose a chunk is.
@triton_kernel(
    ops.chunk_cumsum, recompiles={"heads": [3]}, limits={"starts": range(1, 1 << 20)}, strides="any"
)
def chunk_cumsum(x: Any, starts: Any, chunk: int) -> Any:
    # It remembers what it has worked out from a tensor by that tensor's identity.
    cumsum = from_vllm(f"{_DELTA}.cumsum", "chunk_local_cumsum")
    return cumsum(x[None], chunk, cu_seqlens=starts.clone())[0]


@triton_kernel(ops.gated_delta_decode, **_DELTA_DECODE)
def gated_delta_decode(
    q: Any,
    k: Any,
    v: Any,
    step: Any,
    step_bias: Any,
    log_rate: Any,
    strength: Any,
    states: Any,
    slots: Any,
    out: Any,
) -> None:
    packed = torch.cat([each.flatten(1) for each in (q, k, v)], 1)
    from_vllm(f"{_DELTA}.fused_recurrent", "fused_recurrent_gated_delta_rule_packed_decode")(
        *(packed, step, strength, log_rate, step_bias, q.shape[2] ** -0.5, states, out[:, None]),
        ssm_state_indices=slots,
        use_qk_l2norm_in_kernel=True,
    )


@triton_kernel(ops.gated_delta_decode.renamed("gated_delta_decode_ragged"), **_DELTA_DECODE)
def gated_delta_decode_ragged(
    q: Any,
    k: Any,
    v: Any,
    step: Any,
    step_bias: Any,
    log_rate: Any,
    strength: Any,
    states: Any,
    slots: Any,
) -> Any:
    """The kernel for batches that verify drafts, with one token for each request."""
    out, _ = from_vllm(f"{_DELTA}.fused_sigmoid_gating", "fused_sigmoid_gating_delta_rule_update")(
        *(log_rate, step, strength, step_bias, q[None], k[None], v[None]),
        initial_state=states,
        cu_seqlens=multiples(1, len(slots) + 1, slots),
        ssm_state_indices=slots,
        use_qk_l2norm_in_kernel=True,
    )
    return out[0]
