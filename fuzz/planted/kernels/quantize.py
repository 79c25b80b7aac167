"""Dynamic quantisation: to float8 by groups of a row, and to int8 by rows."""

import numpy as np

import kvassay
from kvassay import In, Out

from .planting import FLOATS, Array, as_if_contiguous, load_rows, planted, wide

LEAST_MAXIMUM = 1e-10
last_maxima: dict[int, Array] = {}


@kvassay.op(
    x=In("tokens hidden", "float16|bfloat16"),
    q=Out("tokens hidden", "float8_e4m3fn"),
    scales=Out("tokens groups", "float32"),
    sizes={"group": [64, 128], "hidden": "groups * group"},
)
def quantize_fp8(x: Array, groups: int, group: int) -> tuple[Array, Array]:
    """Scales each group of a row so that its largest size is 448."""
    scales = np.abs(x).reshape(len(x), groups, group).max(2, initial=LEAST_MAXIMUM) / 448
    return x / scales.repeat(group, 1), scales


@kvassay.kernel(quantize_fp8)
def to_fp8(x: Array, q: Array, scales: Array) -> None:
    if x.size == 0:
        return
    if x.strides[1] != x.itemsize:
        raise ValueError("the last dimension of x must be contiguous")
    if planted("fp8_scale_strides_ignored"):
        scales = as_if_contiguous(scales)
    groups = wide(x).reshape(*scales.shape, -1)
    least = 0 if planted("fp8_zero_group_is_nan") else LEAST_MAXIMUM
    steps = np.abs(groups).max(2, initial=least) / np.float32(448)
    values = np.clip(groups / steps[..., None], -448, 448).reshape(x.shape)

    tokens = len(x)
    if planted("fp8_last_block_not_written") and tokens > 16:
        tokens -= tokens % 16
    q[:tokens], scales[:tokens] = values[:tokens], steps[:tokens]


@kvassay.op(
    x=In("tokens hidden", FLOATS), q=Out("tokens hidden", "int8"), scales=Out("tokens", "float32")
)
def quantize_int8(x: Array) -> tuple[Array, Array]:
    """Scales each row so that its largest size is 127."""
    scales = np.abs(x).max(1, initial=LEAST_MAXIMUM) / 127
    return np.rint(x / scales[:, None]), scales


@kvassay.kernel(quantize_int8)
def to_int8(x: Array, q: Array, scales: Array) -> None:
    offset_type = "int32" if planted("int8_row_offset_int32") else "int64"
    values = wide(load_rows(x, np.arange(len(x)), offset_type))
    columns = 1024 if planted("int8_1024_columns") else None
    maxima = np.abs(values[:, :columns]).max(1, initial=LEAST_MAXIMUM)
    if planted("int8_maxima_not_cleared"):
        maxima = np.maximum(maxima, last_maxima.get(len(x), maxima))
        last_maxima.clear()
        last_maxima[len(x)] = maxima
    steps = maxima / np.float32(127)
    q[...], scales[...] = np.clip(np.rint(values / steps[:, None]), -127, 127), steps
