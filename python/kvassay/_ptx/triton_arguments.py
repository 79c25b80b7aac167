"""Turns the arguments of a Triton kernel's launch into the bits of its PTX's parameters."""

import ctypes
import struct
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from . import machine
from .tensor_places import is_beyond_kernels

_FLOAT_FORMATS = {"fp16": "e", "fp32": "f", "f32": "f", "fp64": "d"}
# PTX and the driver number these three types of a tensor map differently.
_DRIVER_TYPES = {8: 10, 9: 8, 10: 9}


class NotSupported(Exception):
    pass


def _bits(kind: str, value: Any) -> int:
    if isinstance(value, torch.Tensor) and value.numel() > 0 and is_beyond_kernels(value):
        raise ValueError("a tensor on the CPU was passed to a Triton kernel")
    if kind.startswith("*"):
        return int(value.data_ptr() if hasattr(value, "data_ptr") else value or 0)
    if kind in _FLOAT_FORMATS:
        # ctypes rounds a float that is too large to infinity, where `struct` would raise.
        narrowed = value if kind == "fp64" else ctypes.c_float(float(value)).value
        return int.from_bytes(struct.pack(f"<{_FLOAT_FORMATS[kind]}", narrowed), "little")
    if kind[0] not in "iu":
        raise NotSupported(f"an argument of the type {kind}")
    return int(value) % 2**64


def _descriptor_bits(descriptor: Any, layout: dict[str, Any] | None) -> list[int]:
    """Without a layout, the kernel was compiled for a GPU that has no tensor maps."""
    address = _bits("*", descriptor.base)
    sizes = [*descriptor.shape, *descriptor.strides]
    fills_with_nan = getattr(descriptor, "padding", "zero") == "nan"
    rounds = getattr(descriptor, "round_f32_to_tf32", None)
    if layout is None:
        return [address, *sizes, fills_with_nan, *([] if rounds is None else [rounds]), *sizes]
    if rounds or layout.get("is_im2col") or layout.get("fp4_padded"):
        raise NotSupported("a tensor descriptor for tf32, im2col or fp4")
    bits = machine.tensor_map(
        _DRIVER_TYPES.get(layout["elem_type"], layout["elem_type"]),
        address,
        descriptor.shape,
        [stride * layout["elem_size"] for stride in descriptor.strides],
        layout["block_size"],
        layout["swizzle"],
        fills_with_nan,
    )
    if bits is None:
        raise RuntimeError("Triton Error [CUDA]: a tensor descriptor is not valid")
    return [bits, *sizes]


def parameters(
    types: Iterable[Any], values: Iterable[Any], layouts: Iterator[Any]
) -> Iterator[int]:
    """`layouts` has Triton's entry for each tensor descriptor."""
    for kind, value in zip(types, values, strict=True):
        if isinstance(kind, tuple):
            yield from parameters(kind, value, layouts)
        elif kind.startswith("tensordesc"):
            yield from _descriptor_bits(value, next(layouts, None))
        elif kind != "constexpr":
            yield _bits(kind, value)
