"""Linear attention with a fixed decay for each head, as in MiniMax's and Ling's models.

A head's state is the sum of its keys times its values, and shrinks by exp(-slope) with each token.
A request whose slot is -1 changes no state, and its output may hold anything.
"""

from typing import Any

import numpy as np

from .. import In, Index, InOut, Offsets, Out, op

_POOL: dict[str, Any] = {
    "slopes": In("heads", "float32", values=(0.001, 1)),
    "states": InOut("pool heads dim dim", "float32", values=(-4, 4)),
    "slots": Index("batch", "int32", into="pool", unique=True, skip=-1),
}
_SIZES = {"heads": range(1, 65), "dim": [64, 128, 256]}


def _tokens(axis: str) -> dict[str, Any]:
    shape = f"{axis} heads dim"
    return {
        "q": In(shape, "bfloat16|float16", values=(-4, 4)),
        "k": In(shape, like="q", values=(-4, 4)),
        "v": In(shape, like="q", values=(-4, 4)),
    }


def _attend(q: Any, k: Any, v: Any, slopes: Any, state: Any) -> Any:
    """One token's output. The state takes that token in first."""
    state[...] = state * np.exp(-slopes)[:, None, None] + k[:, :, None] * v[:, None]
    return (q[:, None] @ state)[:, 0]


@op(
    **_tokens("tokens"),
    starts=Offsets("batch", "int32", total="tokens"),
    has_state=In("batch", "bool"),
    **_POOL,
    out=Out("tokens heads dim", like="q"),
    sizes=_SIZES | {"tokens": range(2049)},
)
def decayed_attention_prefill(
    q: Any, k: Any, v: Any, starts: Any, has_state: Any, slopes: Any, states: Any, slots: Any
) -> Any:
    """Linear attention over packed requests, of which a new one starts from a state of zeros."""
    out = np.full_like(q, np.nan)
    for request in np.flatnonzero(slots >= 0):
        state = states[slots[request]]
        if not has_state[request]:
            state[...] = 0
        for token in range(starts[request], starts[request + 1]):
            out[token] = _attend(q[token], k[token], v[token], slopes, state)
    return out


@op(**_tokens("batch"), **_POOL, out=Out("batch heads dim", like="q"), sizes=_SIZES)
def decayed_attention_decode(q: Any, k: Any, v: Any, slopes: Any, states: Any, slots: Any) -> Any:
    """Linear attention for one new token of each request."""
    out = np.full_like(q, np.nan)
    for request in np.flatnonzero(slots >= 0):
        out[request] = _attend(q[request], k[request], v[request], slopes, states[slots[request]])
    return out
