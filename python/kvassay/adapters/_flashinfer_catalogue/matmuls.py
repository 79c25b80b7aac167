"""FlashInfer's products of matrices in Triton."""

from typing import Any

import kvassay
from kvassay.catalogue import matmuls

from ._shared import NOT_EMPTY, TRITON, function


@kvassay.kernel(
    matmuls.linear,
    **TRITON,
    dtypes=["bfloat16"],
    strides="contiguous",
    alignment=16,
    limits={"tokens": NOT_EMPTY},
    recompiles={"inputs": [16, 80], "outputs": [16, 144]},
)
def linear(x: Any, weight: Any) -> Any:
    return function("triton.sm_constraint_gemm.gemm")(x, weight.T)
