"""vLLM's kernels for linear attention."""

from typing import Any

from ...catalogue import linear_attention as ops
from .. import _lightning
from .._vllm_import import from_vllm
from .common import triton_kernel

_MODULE = "model_executor.layers.lightning_attn"


@triton_kernel(
    ops.decayed_attention_prefill,
    dtypes="bfloat16",
    limits={"starts": range(1, 1 << 20)},
    recompiles={"heads": [1], "dim": [64, 256], "batch": [1], "tokens": [3, 300]},
)
def decayed_attention_prefill(out: Any, **call: Any) -> None:
    _lightning.prefill(from_vllm(_MODULE, "lightning_attention"), **call, out=out)


@triton_kernel(
    ops.decayed_attention_decode,
    rows="states",
    dtypes="bfloat16",
    recompiles={"heads": [3], "dim": [64, 128]},
)
def decayed_attention_decode(q: Any, k: Any, v: Any, slopes: Any, states: Any, slots: Any) -> Any:
    attend = from_vllm(_MODULE, "linear_decode_forward_triton")
    return _lightning.decode(attend, q, k, v, slopes, states, slots)
