"""The switch that turns a fault on, and the pointer mistakes that several faults share.

The mistakes are made on real addresses, so they read and write where a GPU kernel would.
"""

import os
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

Array = NDArray[Any]
FLOATS = "float16|bfloat16|float32"
FAULT = os.environ.get("PLANTED_FAULT", "")

np.seterr(all="ignore")  # A GPU overflows in silence too.


def planted(name: str) -> bool:
    return name == FAULT


def wide(tensor: Array) -> Array:
    return tensor.astype(np.float32)


def rounded_to(dtype: np.dtype[Any], values: Array) -> Array:
    return values.astype(dtype).astype(values.dtype)


def with_row_stride(tensor: Array, stride_bytes: int) -> Array:
    return as_strided(tensor, strides=(stride_bytes, *tensor.strides[1:]))


def as_if_contiguous(tensor: Array) -> Array:
    """What a kernel sees if it takes the tensor's address and ignores its strides."""
    return as_strided(tensor, (tensor.size,), (tensor.itemsize,)).reshape(tensor.shape)


def shifted(tensor: Array, distance_bytes: int) -> Array:
    both: Array = as_strided(tensor, (2, *tensor.shape), (distance_bytes, *tensor.strides))
    return both[1, ...]


def as_if_aligned(tensor: Array) -> Array:
    """What a kernel sees if it counts addresses in vectors of 16 bytes, and drops the remainder."""
    return shifted(tensor, -(tensor.ctypes.data % 16))


def _wrapping_errors(tensor: Array, rows: Array, offset_type: str) -> Array:
    """How many bytes each row is missed by, if its offset in elements has that integer type."""
    offsets = rows.astype(np.int64) * (tensor.strides[0] // tensor.itemsize)
    errors: Array = (offsets.astype(offset_type) - offsets) * tensor.itemsize
    return errors


def load_rows(tensor: Array, rows: Array, offset_type: str, *inner: Array) -> Array:
    """`tensor[rows, *inner]`, with each row's offset computed in `offset_type`."""
    values: Array = tensor[(rows, *inner)]
    if offset_type != "int64":
        errors = _wrapping_errors(tensor, rows, offset_type)
        for error in np.unique(errors[errors != 0]):
            missed = errors == error
            at = tuple(np.broadcast_to(each, rows.shape)[missed] for each in (rows, *inner))
            values[missed] = shifted(tensor, int(error))[at]
    return values


def store_rows(tensor: Array, rows: Array, offset_type: str, values: Array) -> None:
    """`tensor[rows] = values`, with each row's offset computed in `offset_type`."""
    if offset_type == "int64":
        tensor[rows] = values
        return
    errors = _wrapping_errors(tensor, rows, offset_type)
    for error in np.unique(errors):
        shifted(tensor, int(error))[rows[errors == error]] = values[errors == error]
