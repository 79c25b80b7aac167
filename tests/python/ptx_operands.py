"""The operands on which each instruction is tried: edges in all pairs, then random ones."""

import zlib

import ml_dtypes
import numpy as np

COUNT = 2048
FLOATS = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "tf32": np.float32,
    "f64": np.float64,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
}


def element_of(kind):
    """The float dtype of the type's elements, or None."""
    return FLOATS.get(kind.removeprefix("small_").removesuffix("x2"))


def width_of(kind):
    """The bits of the register that holds it, or 1 for a predicate."""
    if kind in ("pred", "rare"):
        return 1
    if kind in ("count", "angle") or kind.startswith("small_"):
        return 32
    if element := element_of(kind):
        return 8 * np.dtype(element).itemsize * (2 if kind.endswith("x2") else 1)
    return max(int(kind[1:]), 16)


def _bits(values, dtype):
    with np.errstate(all="ignore"):
        narrow = np.asarray(values, np.float64).astype(dtype)
    return narrow.view(f"u{narrow.itemsize}").astype(np.uint64)


def _float_edges(dtype):
    info = ml_dtypes.finfo(dtype)
    tiny, least, eps = (float(each) for each in (info.tiny, info.smallest_subnormal, info.eps))
    sizes = [0, least, tiny - least, tiny, 0.5, 1, 1 + eps, 1.5, 2.5, 448, 464, 65520, 2**31, 2**63]
    sizes += [float(info.max), np.inf]
    return _bits([*sizes, *(-size for size in sizes), np.nan], dtype)


def _packed(parts, bits):
    return sum(part << np.uint64(bits * place) for place, part in enumerate(parts))


def values_of(kind, position):
    """The bits of an instruction's input. The first two inputs go through all pairs of edges."""
    # Unlike NumPy's distributions, the raw stream is the same in every version.
    random = np.random.PCG64(zlib.crc32(f"{kind} {position}".encode())).random_raw(COUNT)
    dtype = element_of(kind)
    width = width_of(kind)
    if kind in ("pred", "rare", "count"):
        return (
            random % np.uint64(70)
            if kind == "count"
            else (random % np.uint64(2 if kind == "pred" else 40) == 0).astype(np.uint64)
        )
    if kind == "angle":
        return _bits((random / 2**64 * 2 - 1) * np.pi, np.float32)
    if dtype is None:
        edges = [
            0,
            1,
            2,
            3,
            127,
            128,
            255,
            256,
            2**15,
            2**23,
            2**24 + 1,
            2**31,
            2**32 - 1,
            2**53 + 1,
        ]
        edges += [2 ** (width - 1) - 1, 2 ** (width - 1)]
        edges = np.array(
            [each % 2**width for each in (*edges, *(-each for each in edges))], np.uint64
        )
        return _with_edges(
            random
            >> (random % np.uint64(3) * np.uint64(7) + np.uint64(64 - width)) % np.uint64(64),
            edges,
            position,
        )
    bits = 8 * np.dtype(dtype).itemsize
    if kind.startswith("small_"):
        digits = [(random >> np.uint64(8 * place)) % np.uint64(7) for place in range(32 // bits)]
        return _packed([_bits(each.astype(np.float64) / 2 - 1.5, dtype) for each in digits], bits)
    # Half of the random ones are of like size, so that sums round and cancel.
    ordinary = _bits((random >> np.uint64(11)) / 2**53 * 16 - 8, dtype)
    values = np.where(random % np.uint64(2) == 0, ordinary, random >> np.uint64(64 - bits))
    values = _with_edges(values, _float_edges(dtype), position)
    return _packed([values, values[::-1]][: width // bits], bits)


def _with_edges(values, edges, position):
    pairs = np.arange(len(edges) ** 2)
    first, second = pairs // len(edges), pairs % len(edges)
    values[pairs] = edges[
        (second if position == 0 else first + (position - 1) * second) % len(edges)
    ]
    return values
