"""A linear layer."""

import numpy as np

import kvassay
from kvassay import In, Out

from .planting import FLOATS, Array, as_if_contiguous, planted, rounded_to, wide

TILE = 64
workspaces: dict[object, Array] = {}


@kvassay.op(
    x=In("tokens inputs", FLOATS),
    weight=In("outputs inputs", like="x"),
    bias=In("outputs", like="x", optional=True),
    out=Out("tokens outputs", like="x"),
)
def linear(x: Array, weight: Array, bias: Array | None) -> Array:
    """x times the transposed weight, plus the bias."""
    out: Array = x @ weight.T + (0 if bias is None else bias)
    return out


@kvassay.kernel(linear)
def split_k(x: Array, weight: Array, bias: Array | None, out: Array) -> None:
    if planted("gemm_weight_strides_ignored"):
        weight = as_if_contiguous(weight)
    depth = x.shape[1]
    if planted("gemm_last_step_dropped") and depth > 32:
        depth -= depth % 32
    left, right = wide(x[:, :depth]), wide(weight[:, :depth]).T

    step = 16 if planted("gemm_sums_in_16_bits") else 512
    sums = np.zeros(out.shape, np.float32)
    if planted("gemm_workspace_not_cleared") and depth > step:
        sums = workspaces.get(out.shape, sums)
        workspaces.clear()
        workspaces[out.shape] = sums
    for first in range(0, depth, step):
        sums += left[:, first : first + step] @ right[first : first + step]
        if planted("gemm_sums_in_16_bits"):
            sums = rounded_to(x.dtype, sums)
    result = sums if bias is None else sums + wide(bias)

    if planted("gemm_tiles_misnumbered"):
        # Block b takes the tile (b % rows, b % columns), where (b % rows, b // rows) is meant.
        rows, columns = (-(-size // TILE) for size in out.shape)
        for block in range(rows * columns):
            top, start = block % rows * TILE, block % columns * TILE
            tile = slice(top, top + TILE), slice(start, start + TILE)
            out[tile] = result[tile]
    else:
        out[...] = result
