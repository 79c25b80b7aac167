"""FlashInfer's gated activations."""

from typing import Any

import kvassay
from kvassay.catalogue import activations

from ._shared import CUDA, HALVES, NOT_EMPTY, TRITON, function

_GATED: dict[str, Any] = CUDA | {
    "dtypes": HALVES,
    "strides": "contiguous",
    "limits": {"tokens": NOT_EMPTY},
}


@kvassay.kernel(activations.silu_and_mul, **_GATED)
def silu_and_mul(x: Any, out: Any) -> None:
    function("activation.silu_and_mul")(x, out)


@kvassay.kernel(activations.gelu_and_mul, **_GATED)
def gelu_and_mul(x: Any, out: Any) -> None:
    function("activation.gelu_and_mul")(x, out)


@kvassay.kernel(activations.gelu_tanh_and_mul, **_GATED)
def gelu_tanh_and_mul(x: Any, out: Any) -> None:
    function("activation.gelu_tanh_and_mul")(x, out)


@kvassay.kernel(
    activations.silu_and_mul.renamed("silu_and_mul_triton"),
    **TRITON,
    dtypes=["bfloat16"],
    strides="rows",
)
def silu_and_mul_triton(x: Any) -> Any:
    return function("triton.activation.silu_and_mul")(x)
