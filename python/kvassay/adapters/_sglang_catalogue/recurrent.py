"""SGLang's kernels for Mamba and for linear attention."""

from typing import Any

import torch

from ... import kernel
from ...catalogue import linear_attention, recurrent
from .._mamba import expanded_per_head
from .._sglang_import import ops
from .common import BFLOAT16, POSITIVE, TRITON

_CONVOLUTION = {"channels": [300], "width": [2, 4, 5]}


@kernel(recurrent.causal_conv_prefill, **TRITON, **BFLOAT16, recompiles=_CONVOLUTION)
def causal_conv_prefill(
    x: Any, starts: Any, has_state: Any, weight: Any, bias: Any, states: Any, slots: Any, silu: bool
) -> Any:
    convolve = ops("mamba.causal_conv1d_triton").causal_conv1d_fn
    lengths, activation = starts.diff().tolist(), "silu" if silu else None
    return convolve(x.T, weight, bias, states.mT, starts, lengths, slots, has_state, activation).T


@kernel(
    recurrent.causal_conv_decode, **TRITON, **BFLOAT16, recompiles=_CONVOLUTION | {"steps": [1, 5]}
)
def causal_conv_decode(x: Any, weight: Any, bias: Any, states: Any, slots: Any, silu: bool) -> Any:
    update = ops("mamba.causal_conv1d_triton").causal_conv1d_update
    return update(x.mT, states.mT, weight, bias, silu, conv_state_indices=slots).mT


@kernel(
    recurrent.selective_state_update,
    **TRITON,
    **BFLOAT16,
    recompiles={"groups": [2], "group": [3], "dim": [5], "size": [12, 128]},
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
    ops("mamba.triton_ops.mamba_ssm").selective_state_update(
        states,
        x,
        B=b,
        C=c,
        z=gate,
        **expanded_per_head(states, x, step, step_bias, rate, skip),
        dt_softplus=True,
        state_batch_indices=slots,
        out=out,
    )


@kernel(
    linear_attention.decayed_attention_prefill,
    **TRITON,
    **BFLOAT16,
    limits={"starts": POSITIVE, "batch": POSITIVE},
    recompiles={"heads": [1, 3], "dim": [128]},
)
def decayed_attention_prefill(
    q: Any, k: Any, v: Any, starts: Any, has_state: Any, slopes: Any, states: Any, slots: Any
) -> Any:
    module = ops("attention.linear.seg_la")
    batch = module.SegLaMeta(len(slots), None, starts, slots, starts.diff(), has_state)
    return module.seg_la_fwd(q, k, v, states, slopes, batch, softmax_scale=1.0)


@kernel(
    linear_attention.decayed_attention_decode,
    **TRITON,
    **BFLOAT16,
    limits={"batch": POSITIVE},
    recompiles={"heads": [1, 3], "dim": [64, 128]},
)
def decayed_attention_decode(q: Any, k: Any, v: Any, slopes: Any, states: Any, slots: Any) -> Any:
    starts = torch.arange(len(q) + 1, dtype=torch.int32, device=q.device)
    has_state = torch.ones_like(slots, dtype=torch.bool)
    return decayed_attention_prefill(q, k, v, starts, has_state, slopes, states, slots)
