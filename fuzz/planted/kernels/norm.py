"""RMSNorm."""

import numpy as np

import kvassay
from kvassay import Float, In, Out

from .planting import FLOATS, Array, as_if_aligned, planted, wide, with_row_stride

weights_by_address: dict[object, Array] = {}


@kvassay.op(
    x=In("tokens hidden", FLOATS),
    weight=In("hidden", like="x"),
    eps=Float(1e-6, 1e-5),
    out=Out("tokens hidden", like="x"),
)
def rms_norm(x: Array, weight: Array, eps: float) -> Array:
    """Scales each row to a root mean square of 1, and multiplies it by the weight."""
    out: Array = weight * x / np.sqrt(np.square(x).mean(1, keepdims=True) + eps)
    return out


@kvassay.kernel(rms_norm)
def normalize(x: Array, weight: Array, eps: float, out: Array) -> None:
    hidden = x.shape[1]
    if planted("norm_row_stride_assumed"):
        x = with_row_stride(x, hidden * x.itemsize)
    if planted("norm_weight_address_rounded_down"):
        weight = as_if_aligned(weight)
    factors = wide(weight)
    if planted("norm_stale_weight"):
        factors = weights_by_address.setdefault((weight.ctypes.data, hidden, x.dtype), factors)

    summed = hidden
    if planted("norm_vector_tail") and hidden > 8:
        summed -= hidden % 8
    if planted("norm_hidden_7168") and hidden > 4096:
        summed -= hidden % 2048
    values = wide(x)
    squares = np.square(values[:, :summed])
    if planted("norm_sums_in_16_bits"):
        total = wide(np.cumsum(squares.astype(x.dtype), 1, x.dtype)[:, -1:])
    else:
        total = squares.sum(1, keepdims=True, dtype=np.float64)
    out[...] = values * wide(1 / np.sqrt(total / hidden + eps)) * factors
