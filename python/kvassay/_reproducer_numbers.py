"""Writes a call's numbers for a script: a few as a list, and many as a compressed string.

The function `numbers` in _reproducer_runtime.py reads both forms.
"""

import base64
import zlib
from typing import Any

import numpy

from ._reproducer_runtime import HELD_AS, from_bits

_MOST_LISTED = 4096
_NARROW = {"float32", "float16", *HELD_AS}


def array_of(data: bytes, dtype: str) -> Any:
    return from_bits(numpy.frombuffer(data, HELD_AS.get(dtype, dtype)), dtype)


def _written(array: Any) -> Any:
    if len(array) <= _MOST_LISTED:
        return array.tolist()
    return f"{array.dtype}:{base64.b64encode(zlib.compress(array, 1)).decode()}"


def _narrowed(bounds: Any, inward: float) -> Any:
    """Bounds in half the bytes, which allow exactly the same float32 and 16-bit values."""
    with numpy.errstate(over="ignore", under="ignore"):
        rounded = bounds.astype("float32")
        is_outside = rounded < bounds if inward > 0 else rounded > bounds
        return numpy.where(is_outside, numpy.nextafter(rounded, numpy.float32(inward)), rounded)


def written_doubles(data: bytes) -> Any:
    return _written(array_of(data, "float64"))


def written_tensor(tensor: dict[str, Any]) -> dict[str, Any]:
    if "values" not in tensor:
        return tensor
    return tensor | {"values": _written(array_of(tensor["values"], tensor["dtype"]))}


def written_expectation(expected: dict[str, bytes], dtype: str) -> dict[str, Any]:
    """Of an output whose dtype is `dtype`. `require_values` in the runtime explains the keys."""
    written = {}
    if "values" in expected:
        written["values"] = _written(array_of(expected["values"], dtype))
    else:
        for key, inward in [("low", numpy.inf), ("high", -numpy.inf)]:
            bounds = array_of(expected[key], "float64")
            written[key] = _written(_narrowed(bounds, inward) if dtype in _NARROW else bounds)
    for key in ("unspecified", "non_finite"):
        if expected.get(key):
            written[key] = _written(array_of(expected[key], "int64"))
    return written
