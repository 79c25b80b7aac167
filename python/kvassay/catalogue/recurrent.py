"""The layers that keep a state in place of a KV cache: Mamba and the gated delta rule.

Each request has one slot in a pool of states. A request whose slot is the padding value changes
no state, and its output may hold anything.
"""

from typing import Any

import numpy as np

from .. import Choice, Float, In, Index, InOut, Offsets, Out, op
from ._dtypes import FLOATS

_SLOTS = Index("batch", "int32", into="pool", unique=True, skip=-1)
_CONVOLUTION: dict[str, Any] = {
    "weight": In("channels width", like="x"),
    "bias": In("channels", like="x", optional=True),
    "states": InOut("pool width-1 channels", like="x"),
    "slots": _SLOTS,
    "silu": Choice(True, False),
}
_WIDTH = {"width": range(2, 8)}


def _sigmoid(x: Any) -> Any:
    return np.exp(-np.logaddexp(0, -x))


def _unit_length(x: Any, eps: float = 1e-6) -> Any:
    return x / np.sqrt((x * x).sum(axis=-1, keepdims=True) + eps)


def _convolved(x: Any, weight: Any, bias: Any, state: Any, silu: bool) -> Any:
    """One request's output. Its state, which is its last inputs, moves on past x."""
    inputs = np.concatenate([state, x])
    state[...] = inputs[len(x) :]
    out = sum(inputs[tap : tap + len(x)] * weight[:, tap] for tap in range(weight.shape[1]))
    out = out if bias is None else out + bias
    return out * _sigmoid(out) if silu else out


@op(
    x=In("tokens channels", FLOATS),
    starts=Offsets("batch", "int32", total="tokens"),
    has_state=In("batch", "bool"),
    **_CONVOLUTION,
    out=Out("tokens channels", like="x"),
    sizes=_WIDTH,
    workloads={"prefill": {"tokens": 2048, "batch": 4, "pool": 64, "channels": 4096, "width": 4}},
)
def causal_conv_prefill(
    x: Any, starts: Any, has_state: Any, weight: Any, bias: Any, states: Any, slots: Any, silu: bool
) -> Any:
    """Convolves each channel of packed requests with its past, which is zeros for a new one."""
    out = np.full_like(x, np.nan)
    for request in np.flatnonzero((slots >= 0) & (np.diff(starts) > 0)):
        own, state = slice(starts[request], starts[request + 1]), states[slots[request]]
        if not has_state[request]:
            state[...] = 0
        out[own] = _convolved(x[own], weight, bias, state, silu)
    return out


@op(
    x=In("batch steps channels", FLOATS),
    **_CONVOLUTION,
    out=Out("batch steps channels", like="x"),
    sizes=_WIDTH | {"steps": range(1, 9)},
    workloads={"decode": {"batch": 256, "steps": 1, "pool": 512, "channels": 4096, "width": 4}},
)
def causal_conv_decode(x: Any, weight: Any, bias: Any, states: Any, slots: Any, silu: bool) -> Any:
    """Convolves each channel of a few new tokens with the inputs that the state remembers."""
    out = np.full_like(x, np.nan)
    for request in np.flatnonzero(slots >= 0):
        out[request] = _convolved(x[request], weight, bias, states[slots[request]], silu)
    return out


@op(
    x=In("batch heads dim", FLOATS),
    step=In("batch heads", like="x", values=(-8, 30)),
    step_bias=In("heads", "float32", values=(-4, 4)),
    rate=In("heads", "float32", values=(-16, -0.01)),
    b=In("batch groups size", like="x"),
    c=In("batch groups size", like="x"),
    skip=In("heads", "float32", optional=True),
    gate=In("batch heads dim", like="x", optional=True),
    states=InOut("pool heads dim size", "float32"),
    slots=_SLOTS,
    out=Out("batch heads dim", like="x"),
    sizes={"heads": "groups * group", "group": range(1, 17), "size": range(1, 257)},
    workloads={
        "decode": {"batch": 32, "pool": 32, "groups": 8, "group": 8, "dim": 64, "size": 128}
    },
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
) -> Any:
    """One token of Mamba-2: the state decays, takes in x through b, and is read out through c."""
    b, c = (np.repeat(each, x.shape[1] // each.shape[1], axis=1)[:, :, None] for each in (b, c))
    time = np.logaddexp(0, step + step_bias)[:, :, None, None]
    new = states[slots] * np.exp(rate[:, None, None] * time) + time * x[..., None] * b
    states[slots[slots >= 0]] = new[slots >= 0]
    out = (new * c).sum(axis=3) + (0 if skip is None else skip[:, None] * x)
    out[slots < 0] = np.nan
    return out if gate is None else out * gate * _sigmoid(gate)


@op(
    x=In("rows dim", FLOATS),
    eps=Float(1e-6, 1e-5),
    out=Out("rows dim", like="x"),
    sizes={"dim": range(1, 1025)},
    workloads={"prefill": {"rows": 32768, "dim": 128}},
)
def l2_norm(x: Any, eps: float) -> Any:
    """Scales each row to a length of 1."""
    return _unit_length(x, eps)


@op(
    x=In("tokens heads", "float32"),
    starts=Offsets("batch", "int32", total="tokens"),
    chunk=Choice(64, 16),
    out=Out("tokens heads", "float32"),
    sizes={"heads": range(1, 129)},
)
def chunk_cumsum(x: Any, starts: Any, chunk: int) -> Any:
    """Running sums over each request's tokens, which start afresh with each chunk."""
    out = np.empty_like(x)
    for start, end in zip(starts[:-1], starts[1:], strict=True):
        for first in range(start, end, chunk):
            own = slice(first, min(first + chunk, end))
            out[own] = x[own].cumsum(axis=0)
    return out


@op(
    q=In("batch key_heads key_dim", FLOATS),
    k=In("batch key_heads key_dim", like="q"),
    v=In("batch heads dim", like="q"),
    step=In("batch heads", like="q", values=(-8, 30)),
    step_bias=In("heads", "float32", values=(-4, 4)),
    log_rate=In("heads", "float32", values=(-4, 3)),
    strength=In("batch heads", like="q", values=(-8, 8)),
    states=InOut("pool heads dim key_dim", "float32"),
    slots=Index("batch", "int32", into="pool", unique=True, skip=0),
    out=Out("batch heads dim", like="q"),
    sizes={
        "heads": "key_heads * group",
        "group": range(1, 5),
        "key_dim": range(1, 257),
        "dim": range(1, 257),
    },
    constraints=["batch < pool"],
    workloads={
        "decode": {"batch": 32, "pool": 64, "key_heads": 16, "group": 2, "key_dim": 128, "dim": 128}
    },
)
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
    key_dim: int,
) -> Any:
    """One token of the gated delta rule, with q and k scaled to length 1. Slot 0 is padding."""
    group = v.shape[1] // k.shape[1]
    q, k = (np.repeat(_unit_length(each), group, axis=1)[:, :, None] for each in (q, k))
    decay = np.exp(-np.exp(log_rate) * np.logaddexp(0, step + step_bias))
    new = states[slots] * decay[:, :, None, None]
    correction = (v - (new * k).sum(axis=3)) * _sigmoid(strength)[:, :, None]
    new += correction[..., None] * k
    states[slots[slots > 0]] = new[slots > 0]
    out = (new * q).sum(axis=3) * key_dim**-0.5
    out[slots == 0] = np.nan
    return out
