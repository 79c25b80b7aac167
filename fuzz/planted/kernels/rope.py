"""A rotary embedding that is fused with the store into the KV cache."""

import numpy as np

import kvassay
from kvassay import In, Index, InOut

from .planting import FLOATS, Array, planted, store_rows, wide, with_row_stride


@kvassay.op(
    q=InOut("tokens heads dim", FLOATS),
    k=In("tokens kv_heads dim", like="q"),
    v=In("tokens kv_heads dim", like="q"),
    cos_sin=In("context 2*pairs", "float32", values=(-1, 1)),
    positions=Index("tokens", "int64", into="context"),
    slots=Index("tokens", "int64", into="pool", unique=True, skip=-1),
    k_cache=InOut("pool kv_heads dim", like="q"),
    v_cache=InOut("pool kv_heads dim", like="q"),
    sizes={
        "pairs": range(4, 129, 4),
        "unrotated": [0, 8, 64, 128],
        "dim": "2 * pairs + unrotated",
        "heads": "kv_heads * group",
    },
)
def rope_and_store(
    q: Array,
    k: Array,
    v: Array,
    cos_sin: Array,
    positions: Array,
    slots: Array,
    k_cache: Array,
    v_cache: Array,
    pairs: int,
) -> None:
    """Rotates the start of each head of q and k, and stores k and v in their slots."""
    cos, sin = cos_sin[positions, None, :pairs], cos_sin[positions, None, pairs:]

    def rotated(x: Array) -> Array:
        a, b, rest = np.split(x, [pairs, 2 * pairs], 2)
        return np.concatenate([a * cos - b * sin, a * sin + b * cos, rest], 2)

    q[...] = rotated(q)
    stored = slots >= 0
    k_cache[slots[stored]], v_cache[slots[stored]] = rotated(k)[stored], v[stored]


def rotate_in_place(x: Array, factors: Array) -> None:
    pairs = factors.shape[2] // 2
    cos, sin = factors[..., :pairs], factors[..., pairs:]
    low, high = wide(x[..., :pairs]), wide(x[..., pairs : 2 * pairs])
    x[..., :pairs] = low * cos - high * sin
    x[..., pairs : 2 * pairs] = high * cos + low * sin


@kvassay.kernel(rope_and_store)
def fused(
    q: Array,
    k: Array,
    v: Array,
    cos_sin: Array,
    positions: Array,
    slots: Array,
    k_cache: Array,
    v_cache: Array,
) -> None:
    rotary_dim = cos_sin.shape[1]
    if planted("rope_position_15_bits"):
        positions = positions & 0x7FFF
    if planted("rope_v_has_stride_of_k"):
        v = with_row_stride(v, k.strides[0])
    factors, keys = cos_sin[positions, None], k.copy()
    rotate_in_place(q[:, : 2048 // rotary_dim] if planted("rope_1024_pairs") else q, factors)
    rotate_in_place(keys, factors)

    if planted("rope_padding_goes_to_slot_0"):
        slots = np.maximum(slots, 0)
    stored = slots >= 0
    end = rotary_dim if planted("rope_unrotated_part_not_stored") else None
    offset_type = "int32" if planted("rope_slot_offset_int32") else "int64"
    store_rows(k_cache[..., :end], slots[stored], offset_type, keys[stored, :, :end])
    store_rows(v_cache, slots[stored], offset_type, v[stored])
