"""SGLang's kernels for Mamba and for linear attention."""

from typing import Any

import torch

from ... import kernel
from ...catalogue import linear_attention, recurrent, scans
from .. import _lightning
from .._mamba import expanded_per_head
from .._sglang_import import ops
from .common import BFLOAT16, POSITIVE, TRITON, with_row_strides

_CONVOLUTION = {"channels": [300], "width": [2, 4, 5]}
_LIGHTNING = "attention.linear.lightning_attn"


@kernel(recurrent.causal_conv_prefill, **TRITON, **BFLOAT16, recompiles=_CONVOLUTION)
def causal_conv_prefill(
    x: Any, starts: Any, has_state: Any, weight: Any, bias: Any, states: Any, slots: Any, silu: bool
) -> Any:
    convolve = ops("mamba.causal_conv1d_triton").causal_conv1d_fn
    lengths, activation = starts.diff().tolist(), "silu" if silu else None
    return convolve(x.T, weight, bias, states.mT, starts, lengths, slots, has_state, activation).T


@kernel(
    recurrent.causal_conv_prefill.renamed("causal_conv_prefill_no_states"),
    **TRITON,
    **BFLOAT16,
    recompiles={"channels": [8], "width": [4], "silu": [True]},
)
def causal_conv_prefill_no_states(
    x: Any, starts: Any, has_state: Any, weight: Any, bias: Any, states: Any, slots: Any, silu: bool
) -> Any:
    """The launcher's docstring and checks let new requests do without states."""
    out = causal_conv_prefill(x, starts, has_state, weight, bias, states, slots, silu)
    if has_state.any():
        return out
    convolve = ops("mamba.causal_conv1d_triton").causal_conv1d_fn
    activation = "silu" if silu else None
    return convolve(
        x.T, weight, bias, None, starts, starts.diff().tolist(), activation=activation
    ).T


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


@kernel(
    linear_attention.decayed_attention_prefill.renamed("decayed_attention_prefill_minimax"),
    **TRITON,
    **BFLOAT16,
    limits={"starts": POSITIVE},
    recompiles={"heads": [1], "dim": [64], "batch": [1], "tokens": [1, 300]},
)
def decayed_attention_prefill_minimax(out: Any, **call: Any) -> None:
    """The server uses this kernel and the next for a model whose `linear_backend` is "minimax"."""
    _lightning.prefill(ops(_LIGHTNING).lightning_attention, **call, out=out)


@kernel(
    linear_attention.decayed_attention_decode.renamed("decayed_attention_decode_minimax"),
    **with_row_strides("q", "k", "v", "states"),
    **BFLOAT16,
    recompiles={"heads": [1, 3], "dim": [64]},
)
def decayed_attention_decode_minimax(
    q: Any, k: Any, v: Any, slopes: Any, states: Any, slots: Any
) -> Any:
    attend = ops(_LIGHTNING).linear_decode_forward_triton
    return _lightning.decode(attend, q, k, v, slopes, states, slots)


@kernel(recurrent.chunk_cumsum, **TRITON, limits={"tokens": POSITIVE}, recompiles={"heads": [1, 3]})
def chunk_cumsum(x: Any, starts: Any, chunk: int) -> Any:
    # It remembers what it has worked out from a tensor by that tensor's identity.
    cumsum = ops("attention.fla.cumsum").chunk_local_cumsum
    return cumsum(x[None], chunk, cu_seqlens=starts.clone())[0]


@kernel(
    scans.gated_delta_prefill.renamed("gated_delta_prefill_by_token"),
    **TRITON,
    **BFLOAT16,
    limits={"tokens": POSITIVE},
    recompiles={"key_heads": [1], "group": [2], "key_dim": [24], "dim": [8]},
)
def gated_delta_prefill_by_token(
    q: Any, k: Any, v: Any, log_decay: Any, strength: Any, starts: Any, states: Any
) -> Any:
    """The kernel that has no chunks. A strength of 1 is its default, and so is left out."""
    out, states[...] = ops("attention.fla.fused_recurrent").fused_recurrent_gated_delta_rule(
        *(each[None] for each in (q, k, v, log_decay)),
        beta=None if (strength == 1).all() else strength[None],
        initial_state=states,
        output_final_state=True,
        cu_seqlens=starts,
        use_qk_l2norm_in_kernel=True,
    )
    return out[0]
