"""Products of matrices, plain, quantised or routed to experts, and the sums that go with them.

A weight has a row for each output, as a linear layer keeps it.
"""

from typing import Any

import numpy as np

from .. import Choice, In, Index, Out, op

_HALVES = "bfloat16|float16"
_FP8 = "float8_e4m3fn"
_SCALES = (1e-3, 1.0)
_BLOCK = 128
_DECODE = {"decode": {"tokens": 64, "inputs": 4096, "outputs": 4096}}


@op(
    x=In("tokens inputs", _HALVES),
    weight=In("outputs inputs", like="x"),
    bias=In("outputs", like="x", optional=True),
    out=Out("tokens outputs", like="x"),
    workloads=_DECODE,
)
def linear(x: Any, weight: Any, bias: Any) -> Any:
    """Multiplies each token by a weight, and adds a bias."""
    return x @ weight.T + (0 if bias is None else bias)


@op(
    a=In("batch rows inner", _HALVES),
    b=In("batch inner columns", like="a"),
    out=Out("batch rows columns", like="a"),
    workloads={"latent": {"batch": 16, "rows": 64, "inner": 128, "columns": 512}},
)
def batched_matmul(a: Any, b: Any) -> Any:
    """Multiplies each pair of matrices."""
    return a @ b


@op(
    x=In("tokens inputs", f"int8|{_FP8}"),
    weight=In("outputs inputs", like="x"),
    x_scales=In("tokens 1", "float32", values=_SCALES),
    weight_scales=In("outputs 1", "float32", values=_SCALES),
    bias=In("outputs", "bfloat16", optional=True),
    out=Out("tokens outputs", "bfloat16"),
    workloads=_DECODE,
)
def scaled_linear(x: Any, weight: Any, x_scales: Any, weight_scales: Any, bias: Any) -> Any:
    """A linear layer on 8-bit values, with a scale for each token and for each output."""
    return linear(x * x_scales, weight * weight_scales, bias)


@op(
    x=In("tokens inputs", _FP8),
    weight=In("outputs inputs", like="x"),
    x_scales=In("tokens (inputs+127)//128", "float32", values=_SCALES),
    weight_scales=In("(outputs+127)//128 (inputs+127)//128", "float32", values=_SCALES),
    out=Out("tokens outputs", "bfloat16"),
    workloads=_DECODE,
)
def block_scaled_linear(
    x: Any, weight: Any, x_scales: Any, weight_scales: Any, inputs: int, outputs: int
) -> Any:
    """A linear layer in float8, with a scale for 128 of a token's values or 128 x 128 weights."""
    rows, columns = np.arange(outputs) // _BLOCK, np.arange(inputs) // _BLOCK
    return linear(x * x_scales[:, columns], weight * weight_scales[rows][:, columns], None)


@op(
    x=In("tokens inputs", _HALVES),
    weights=In("experts outputs inputs", like="x"),
    expert_ids=Index("tokens top_k", "int32", into="experts", unique="row"),
    factors=In("tokens top_k", "float32", values=(0, 1)),
    is_weighted=Choice(False, True),
    out=Out("tokens top_k outputs", like="x"),
    sizes={"top_k": range(1, 9), "experts": range(1, 257)},
    workloads={"decode": {"tokens": 64, "top_k": 2, "experts": 8, "inputs": 2048, "outputs": 1024}},
)
def expert_linear(
    x: Any, weights: Any, expert_ids: Any, factors: Any, is_weighted: bool, outputs: int
) -> Any:
    """Multiplies each token by the weight of each of its experts, and by the router's factor."""
    out = np.zeros((*expert_ids.shape, outputs), x.dtype)
    for expert in np.unique(expert_ids):
        tokens, choices = np.nonzero(expert_ids == expert)
        out[tokens, choices] = x[tokens] @ weights[expert].T
    return out * factors[:, :, None] if is_weighted else out


@op(x=In("outer length inner", f"float32|{_HALVES}"), out=Out("outer inner", like="x"))
def mean(x: Any) -> Any:
    """The mean along the middle axis."""
    return x.mean(axis=1)
