"""The recurrent layers over whole prompts. Kernels work in chunks, and these go token by token."""

from typing import Any

import numpy as np

from .. import In, InOut, Offsets, Out, op

_HALVES = "bfloat16|float16"
_STARTS = Offsets("batch", "int32", total="tokens")
_SIZES = {"tokens": range(1, 2049), "group": range(1, 17), "dim": range(1, 257)}


def _requests(starts: Any) -> Any:
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


@op(
    x=In("tokens heads dim", _HALVES),
    step=In("tokens heads", like="x", values=(-8, 2)),
    rate=In("heads", "float32", values=(-4, -0.01)),
    b=In("tokens groups size", like="x"),
    c=In("tokens groups size", like="x"),
    skip=In("heads", "float32"),
    starts=_STARTS,
    states=InOut("batch heads dim size", "float32"),
    out=Out("tokens heads dim", like="x"),
    sizes=_SIZES | {"heads": "groups * group", "size": range(1, 257)},
)
def selective_scan(
    x: Any, step: Any, rate: Any, b: Any, c: Any, skip: Any, starts: Any, states: Any
) -> Any:
    """Mamba-2 over packed requests, each of which starts from its state and leaves a new one."""
    b, c = (np.repeat(each, x.shape[1] // each.shape[1], axis=1)[:, :, None] for each in (b, c))
    times = np.logaddexp(0, step)[:, :, None, None]
    out = skip[:, None] * x
    for token, request in enumerate(_requests(starts)):
        state = states[request]
        state *= np.exp(rate[:, None, None] * times[token])
        state += times[token] * x[token, :, :, None] * b[token]
        out[token] += (state * c[token]).sum(axis=2)
    return out


@op(
    q=In("tokens key_heads key_dim", _HALVES),
    k=In("tokens key_heads key_dim", like="q"),
    v=In("tokens heads dim", like="q"),
    log_decay=In("tokens heads", "float32", values=(-2, 0)),
    strength=In("tokens heads", like="q", values=(0, 1)),
    starts=_STARTS,
    states=InOut("batch heads dim key_dim", "float32"),
    out=Out("tokens heads dim", like="q"),
    sizes=_SIZES | {"heads": "key_heads * group", "key_dim": range(1, 257)},
)
def gated_delta_prefill(
    q: Any, k: Any, v: Any, log_decay: Any, strength: Any, starts: Any, states: Any, key_dim: int
) -> Any:
    """The gated delta rule over packed requests, with q and k scaled to length 1."""
    q, k = (each / np.sqrt((each * each).sum(axis=2, keepdims=True) + 1e-6) for each in (q, k))
    q, k = (np.repeat(each, v.shape[1] // each.shape[1], axis=1)[:, :, None] for each in (q, k))
    out = np.empty_like(v)
    for token, request in enumerate(_requests(starts)):
        state = states[request]
        state *= np.exp(log_decay[token])[:, None, None]
        correction = (v[token] - (state * k[token]).sum(axis=2)) * strength[token, :, None]
        state += correction[:, :, None] * k[token]
        out[token] = (state * q[token]).sum(axis=2) * key_dim**-0.5
    return out
