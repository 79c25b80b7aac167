"""Quantisation of activations to 8 bits, and the unpacking of 4-bit weights.

A scale is what a quantised value is multiplied by to give the original again.
"""

from typing import Any

import numpy as np

from .. import Choice, In, Out, op
from ._dtypes import FLOATS

_FP8 = "float8_e4m3fn"
_FP8_MAX = 448
_INT8_MAX = 127
# A group of zeros is scaled as if this were its largest magnitude.
_LEAST_MAGNITUDE = 1e-10
_IN_GROUPS = {"group": [128, 64, 32], "groups": range(1, 129), "hidden": "groups * group"}
_STEP = {"step": {"tokens": 256, "hidden": 4096}}
_STEP_IN_GROUPS = {"step": {"tokens": 256, "groups": 32, "group": 128}}


def _scaled(x: Any, group: int, largest: int, power_of_two: bool = False) -> tuple[Any, Any]:
    """The values divided by their group's scale, and those scales."""
    grouped = x.reshape(len(x), x.shape[1] // group, group)
    scales = np.abs(grouped).max(axis=2, initial=_LEAST_MAGNITUDE) / largest
    if power_of_two:
        scales = np.exp2(np.ceil(np.log2(scales)))
    return (grouped / scales[:, :, None]).clip(-largest, largest).reshape(x.shape), scales


@op(
    x=In("tokens hidden", FLOATS),
    scale=In("1", "float32", values=(1e-3, 10)),
    out=Out("tokens hidden", _FP8),
    workloads=_STEP,
)
def quantize_fp8_static(x: Any, scale: Any) -> Any:
    """Divides by a given scale, and saturates to float8."""
    return (x / scale).clip(-_FP8_MAX, _FP8_MAX)


@op(
    x=In("tokens hidden", FLOATS),
    out=Out("tokens hidden", _FP8),
    scales=Out("tokens 1", "float32"),
    sizes={"hidden": range(1, 16385)},
    workloads=_STEP,
)
def quantize_fp8_tokens(x: Any, hidden: int) -> Any:
    """Scales each token so that its largest magnitude is float8's largest."""
    return _scaled(x, hidden, _FP8_MAX)


@op(
    x=In("tokens hidden", FLOATS),
    power_of_two=Choice(False, True),
    out=Out("tokens hidden", _FP8),
    scales=Out("tokens groups", "float32"),
    sizes=_IN_GROUPS,
    workloads=_STEP_IN_GROUPS,
)
def quantize_fp8_groups(x: Any, power_of_two: bool, group: int) -> Any:
    """Scales each group of a token's values to float8, by a power of two if that is asked for."""
    return _scaled(x, group, _FP8_MAX, power_of_two)


@op(
    x=In("tokens 2*hidden", "bfloat16|float16", values=(-100, 100)),
    out=Out("tokens hidden", _FP8),
    scales=Out("tokens groups", "float32"),
    sizes=_IN_GROUPS,
    workloads=_STEP_IN_GROUPS,
)
def silu_and_mul_fp8_groups(x: Any, group: int) -> Any:
    """SiLU of a token's first half times its second half, scaled to float8 in groups."""
    gate, up = np.split(x, 2, axis=1)
    return _scaled(gate / (1 + np.exp(-gate)) * up, group, _FP8_MAX)


@op(
    x=In("tokens hidden", FLOATS),
    out=Out("tokens hidden", "int8"),
    scales=Out("tokens 1", "float32"),
    sizes={"hidden": range(1, 16385)},
    workloads=_STEP,
)
def quantize_int8_tokens(x: Any, hidden: int) -> Any:
    """Scales each token so that its largest magnitude is 127, and rounds to the nearest."""
    values, scales = _scaled(x, hidden, _INT8_MAX)
    return np.rint(values), scales


def _awq_nibbles(words: Any) -> Any:
    """A word holds its four even columns in its low half, and the odd ones in its high half."""
    column = np.arange(8)
    shifts = 4 * (column // 2) + 16 * (column % 2)
    return (words[:, :, None] >> shifts & 15).reshape(len(words), 8 * words.shape[1])


@op(
    packed=In("rows words", "int32"),
    zero_points=In("groups words", "int32"),
    scales=In("groups 8*words", "float16|bfloat16"),
    out=Out("rows 8*words", like="scales"),
    sizes={"group": [128, 64, 32], "groups": range(1, 129), "rows": "groups * group"},
)
def dequantize_awq(packed: Any, zero_points: Any, scales: Any) -> Any:
    """Unpacks AWQ's 4-bit weights, with a zero point and a scale for each group of rows."""
    groups = np.arange(len(packed)) // (len(packed) // len(scales))
    return (_awq_nibbles(packed) - _awq_nibbles(zero_points)[groups]) * scales[groups]


@op(
    x=In("tokens rows", "float16"),
    packed=In("rows words", "int32"),
    zero_points=In("groups words", "int32"),
    scales=In("groups 8*words", like="x", values=(1e-3, 0.1)),
    out=Out("tokens 8*words", like="x"),
    sizes={"group": [128, 64, 32], "groups": range(1, 129), "rows": "groups * group"},
)
def awq_linear(x: Any, packed: Any, zero_points: Any, scales: Any) -> Any:
    """Multiplies each token by a weight that AWQ has packed."""
    return x @ dequantize_awq.function(packed, zero_points, scales)
