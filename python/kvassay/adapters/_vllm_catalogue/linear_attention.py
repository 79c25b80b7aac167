"""vLLM's kernels for linear attention."""

from typing import Any

from ...catalogue import linear_attention as ops
from .._vllm_import import from_vllm
from .common import triton_kernel

_MODULE = "model_executor.layers.lightning_attn"


@triton_kernel(
    ops.decayed_attention_prefill,
    dtypes="bfloat16",
    limits={"starts": range(1, 1 << 20)},
    recompiles={"heads": [1], "dim": [64, 256], "batch": [1], "tokens": [3, 300]},
)
def decayed_attention_prefill(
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
    """As in the server, each request has a call of its own, and that is made in float32."""
    attend = from_vllm(_MODULE, "lightning_attention")
    for request, slot in enumerate(slots.tolist()):
        if slot < 0:
            continue
        own = slice(*starts[request : request + 2].tolist())
        state = states[slot, None] * has_state[request]
        heads = (each[None, own].transpose(1, 2).float() for each in (q, k, v))
        result, history = attend(*heads, slopes, kv_history=state)
        out[own], states[slot] = result[0].transpose(0, 1), history[0, :, -1]


@triton_kernel(
    ops.decayed_attention_decode,
    rows="states",
    dtypes="bfloat16",
    recompiles={"heads": [3], "dim": [64, 128]},
)
def decayed_attention_decode(q: Any, k: Any, v: Any, slopes: Any, states: Any, slots: Any) -> Any:
    attend = from_vllm(_MODULE, "linear_decode_forward_triton")
    return attend(*(each[:, :, None] for each in (q, k, v)), states, slopes, slots).view(q.shape)
