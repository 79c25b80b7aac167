"""The steps of a mixture of experts whose tokens are sent to the ranks that hold the experts."""

from typing import Any

import numpy as np

from .. import In, Index, InOut, Int, Lengths, Out, op
from ._dtypes import FLOATS
from .activations import silu_and_mul

_FP8_MAX = 448
_TOP_K = {"top_k": range(1, 17)}


@op(
    ids=Index("tokens top_k", "int32|int64", into="experts", skip=-1),
    counts=Out("experts", "int32"),
    sizes=_TOP_K | {"experts": range(1, 257)},
)
def count_expert_tokens(ids: Any, experts: int) -> Any:
    """How many tokens have chosen each expert."""
    return np.bincount(ids[ids >= 0], minlength=experts)


@op(
    x=In("tokens hidden", FLOATS),
    ids=Index("tokens top_k", "int32", into="experts"),
    weights=In("tokens top_k", "float32", values=(0, 1)),
    real=Int(1, 512),
    out=Out("tokens hidden", like="x"),
    sizes=_TOP_K | {"idle": range(1, 257), "experts": "real + idle"},
)
def identity_experts(x: Any, ids: Any, weights: Any, real: int) -> Any:
    """The weighted sum over a token's experts after the real ones, which return their input."""
    return x * (weights * (ids >= real)).sum(axis=1, keepdims=True)


@op(
    x=In("experts capacity 2*hidden", "bfloat16", values=(-8, 8)),
    counts=Lengths("experts", "int32", most="capacity"),
    scales=In("experts", "float32", values=(0.01, 4)),
    out=InOut("experts capacity hidden", "float8_e4m3fn"),
    sizes={"experts": range(1, 65)},
)
def silu_and_mul_fp8_experts(x: Any, counts: Any, scales: Any, out: Any) -> None:
    """Is `silu_and_mul` for each expert's first rows, divided by its scale into float8."""
    for expert, count in enumerate(counts):
        products = silu_and_mul.function(x[expert, :count], out.shape[2])
        out[expert, :count] = (products / scales[expert]).clip(-_FP8_MAX, _FP8_MAX)


@op(
    places=Index("tokens top_k", "int32", into="rows", skip=-1),
    weights=In("tokens top_k", "float32", values=(0, 1)),
    results=In("rows hidden", FLOATS),
    out=Out("tokens hidden", like="results"),
    sizes=_TOP_K,
)
def combine_expert_rows(places: Any, weights: Any, results: Any) -> Any:
    """Adds up the weighted rows that hold each token's results. A place of -1 adds nothing."""
    return (results[places] * (weights * (places >= 0))[:, :, None]).sum(axis=1)
