"""Calls the lightning attention of MiniMax's models, of which vLLM and SGLang each have a copy."""

from collections.abc import Callable
from typing import Any


def prefill(
    attend: Callable[..., Any],
    q: Any,
    k: Any,
    v: Any,
    starts: Any,
    has_state: Any,
    slopes: Any,
    states: Any,
    slots: Any,
    out: Any,
) -> None:
    """As in the servers, each request has a call of its own, and that is made in float32."""
    for request, slot in enumerate(slots.tolist()):
        if slot < 0:
            continue
        own = slice(*starts[request : request + 2].tolist())
        state = states[slot, None] * has_state[request]
        heads = (each[None, own].transpose(1, 2).float() for each in (q, k, v))
        result, history = attend(*heads, slopes, kv_history=state)
        out[own], states[slot] = result[0].transpose(0, 1), history[0, :, -1]


def decode(
    attend: Callable[..., Any], q: Any, k: Any, v: Any, slopes: Any, states: Any, slots: Any
) -> Any:
    return attend(*(each[:, :, None] for each in (q, k, v)), states, slopes, slots).view(q.shape)
