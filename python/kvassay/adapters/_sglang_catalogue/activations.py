"""SGLang's activations."""

from typing import Any

from ... import kernel
from ...catalogue import activations
from .._sglang_import import ops
from .common import BFLOAT16, CUDA, TRITON, with_row_strides

_WHOLE_VECTORS: dict[str, Any] = CUDA | BFLOAT16 | {"limits": {"dim": range(16, 32769, 16)}}


@kernel(activations.silu_and_mul, **_WHOLE_VECTORS)
def silu_and_mul(x: Any, out: Any) -> None:
    ops("activation.activation").silu_and_mul(x, out)


@kernel(activations.silu_and_mul.renamed("silu_and_mul_rounded"), **_WHOLE_VECTORS)
def silu_and_mul_rounded(x: Any, out: Any) -> None:
    ops("activation.activation").silu_and_mul_with_activation_rounding(x, out)


@kernel(activations.gelu_and_mul, **_WHOLE_VECTORS)
def gelu_and_mul(x: Any, out: Any) -> None:
    ops("activation.activation").gelu_and_mul(x, out)


@kernel(activations.gelu_tanh_and_mul, **_WHOLE_VECTORS)
def gelu_tanh_and_mul(x: Any, out: Any) -> None:
    ops("activation.activation").gelu_tanh_and_mul(x, out)


@kernel(activations.relu_squared, **_WHOLE_VECTORS)
def relu_squared(x: Any, out: Any) -> None:
    ops("activation.activation").relu2(x, out)


@kernel(
    activations.gelu_and_mul.renamed("gelu_and_mul_triton"),
    **TRITON,
    **BFLOAT16,
    recompiles={"dim": [100, 4096]},
)
def gelu_and_mul_triton(x: Any) -> Any:
    return ops("activation.gelu_and_mul_triton").gelu_and_mul_triton(x)


@kernel(activations.softcap, **with_row_strides("out"), dtypes="float32")
def softcap(x: Any, cap: float, out: Any) -> None:
    ops("activation.softcap").softcap_inplace_logits(out.copy_(x), cap)
