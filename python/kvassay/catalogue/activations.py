"""Activations of a feed-forward layer. A gated one has its gate in the first half of each row."""

import math
from typing import Any

import numpy as np

from .. import Float, In, Out, op
from ._dtypes import FLOATS

_ROWS: dict[str, Any] = {
    "sizes": {"dim": range(1, 32769)},
    "workloads": {"decode": {"tokens": 64}, "prefill": {"tokens": 2048}},
}
_GATED: dict[str, Any] = {"x": In("tokens 2*dim", FLOATS), "out": Out("tokens dim", like="x")}
_PLAIN: dict[str, Any] = {"x": In("tokens dim", FLOATS), "out": Out("tokens dim", like="x")}


def sigmoid(x: Any) -> Any:
    """It is written so that no exponential overflows."""
    return np.exp(-np.logaddexp(0, -x))


def _gelu(x: Any) -> Any:
    erf = np.frompyfunc(math.erf, 1, 1)(x / math.sqrt(2)).astype(x.dtype)
    return x * (1 + erf) / 2


def _gelu_tanh(x: Any) -> Any:
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))) / 2


@op(**_GATED, **_ROWS)
def silu_and_mul(x: Any, dim: int) -> Any:
    """Multiplies the SiLU of each row's first half by its second half."""
    return x[:, :dim] * sigmoid(x[:, :dim]) * x[:, dim:]


@op(**_GATED, **_ROWS)
def gelu_and_mul(x: Any, dim: int) -> Any:
    """Multiplies the exact GELU of each row's first half by its second half."""
    return _gelu(x[:, :dim]) * x[:, dim:]


@op(**_GATED, **_ROWS)
def gelu_tanh_and_mul(x: Any, dim: int) -> Any:
    """Multiplies the tanh form of the GELU of each row's first half by its second half."""
    return _gelu_tanh(x[:, :dim]) * x[:, dim:]


@op(**_PLAIN, **_ROWS)
def relu_squared(x: Any) -> Any:
    """Squares the positive values, and sets the others to zero."""
    return np.maximum(x, 0) ** 2


@op(**_PLAIN, cap=Float(1.0, 50.0), **_ROWS)
def softcap(x: Any, cap: float) -> Any:
    """Squeezes each value into (-cap, cap), as cap * tanh(x / cap)."""
    return cap * np.tanh(x / cap)
