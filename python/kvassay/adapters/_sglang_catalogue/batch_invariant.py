"""The kernels that SGLang puts in the place of PyTorch's for deterministic inference."""

from typing import Any

from ... import kernel
from ...catalogue import logits, matmuls
from .._sglang_import import batch_invariant_ops
from .common import BFLOAT16, POSITIVE, TRITON

# The products stand in for PyTorch's, which take any strides.
_ANY_STRIDES: dict[str, Any] = TRITON | {"strides": "any"}


@kernel(matmuls.mean, **TRITON, recompiles={"inner": [1, 3]})
def mean(x: Any) -> Any:
    return batch_invariant_ops().mean_batch_invariant(x, [1])


@kernel(
    matmuls.linear,
    **_ANY_STRIDES,
    **BFLOAT16,
    limits={"tokens": POSITIVE},
    recompiles={"inputs": [16, 80], "outputs": [2, 144]},
)
def linear(x: Any, weight: Any, bias: Any) -> Any:
    if bias is None:
        return batch_invariant_ops().mm_batch_invariant(x, weight.T)
    return batch_invariant_ops().addmm_batch_invariant(bias, x, weight.T)


@kernel(logits.log_softmax, **TRITON)
def log_softmax(logits: Any) -> Any:
    return batch_invariant_ops().log_softmax(logits)
