"""The kernels that SGLang puts in the place of PyTorch's for deterministic inference."""

from typing import Any

from ... import kernel
from ...catalogue import logits, matmuls
from .._sglang_import import batch_invariant_ops
from .common import TRITON


@kernel(matmuls.mean, **TRITON, recompiles={"inner": [1, 3]})
def mean(x: Any) -> Any:
    return batch_invariant_ops().mean_batch_invariant(x, [1])


@kernel(logits.log_softmax, **TRITON)
def log_softmax(logits: Any) -> Any:
    return batch_invariant_ops().log_softmax(logits)
