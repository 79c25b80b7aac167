"""The tiled attention that the packed, paged and decode kernels share."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .planting import Array, planted, rounded_to

TILE = 128


@dataclass(frozen=True)
class Scoring:
    scale: float
    window_left: int = -1
    window_right: int = -1
    softcap: float = 0
    sinks: Array | None = None


def batches_of_equal_lengths(queries: Array, keys: Array) -> Iterator[tuple[Array, int, int]]:
    """The requests that have queries, in groups that one product of tensors can serve."""
    groups = defaultdict(list)
    for request, lengths in enumerate(zip(queries.tolist(), keys.tolist(), strict=True)):
        if lengths[0] > 0:
            groups[lengths].append(request)
    for (query_count, key_count), requests in groups.items():
        yield np.array(requests), query_count, key_count


def _is_seen(positions: Array, keys: Array, length: int, scoring: Scoring) -> Array:
    ahead = keys - positions[:, None, None]
    seen: Array = keys < length
    if scoring.window_left >= 0:
        reach = scoring.window_left - planted("paged_window_one_short")
        seen = seen & (-ahead <= reach)
    if scoring.window_right >= 0:
        seen = seen & (ahead <= scoring.window_right)
    return seen


def _attend_tile(
    q: Array, k: Array, v: Array, positions: Array, length: int, scoring: Scoring, is_first: bool
) -> tuple[Array, Array]:
    """Takes q [batch, kv_heads, queries, group, dim], and k and v [batch, kv_heads, keys, dim]."""
    rows = q.shape[:4]
    queries = q.astype(np.float64).reshape(*rows[:2], -1, q.shape[4])
    # A sink is a first key, of weight 1 and value 0. One at -inf counts for nothing.
    top = np.full((*rows, 1), -np.inf)
    if scoring.sinks is not None:
        top[...] = scoring.sinks.astype(np.float64).reshape(rows[1], 1, rows[3], 1)
    total, sums = np.ones_like(top), np.zeros((*rows, v.shape[3]))

    step = 16 if planted("varlen_sums_in_16_bits") else TILE
    for start in range(0, k.shape[2], step):
        keys = np.arange(start, min(start + step, k.shape[2]))
        tile = slice(start, start + step)
        if planted("varlen_stale_key_tile") and start == 0 and not is_first:
            tile = slice(-step, None)
        scores = (queries @ k[:, :, tile].swapaxes(2, 3)).reshape(*rows, -1) * scoring.scale
        if scoring.softcap:
            scores = scoring.softcap * np.tanh(scores / scoring.softcap)
        scores = np.where(_is_seen(positions, keys, length, scoring), scores, -np.inf)

        before, top = top, np.maximum(top, scores.max(4, keepdims=True))
        base = top if planted("varlen_masked_row_is_nan") else np.where(top == -np.inf, 0, top)
        weights, kept = np.exp(scores - base), np.exp(before - base)
        if planted("varlen_no_maximum"):
            top = np.zeros_like(top)
            weights, kept = np.exp(scores.astype(np.float32)).astype(np.float64), np.exp(before)
        total = total * kept + weights.sum(4, keepdims=True)
        products = weights.reshape(*rows[:2], -1, len(keys)) @ v[:, :, tile]
        sums = sums * kept + products.reshape(sums.shape)
        if planted("varlen_sums_in_16_bits"):
            sums = rounded_to(q.dtype, sums)
    return sums / np.where(total == 0, 1, total), top + np.log(total)


def attend(q: Array, k: Array, v: Array, length: int, scoring: Scoring) -> tuple[Array, Array]:
    """Gives out [batch, queries, heads, dim] and lse [batch, queries, heads].

    k and v are [batch, keys, kv_heads, dim], and the keys from `length` on are masked.
    """
    batch, count, heads, dim = q.shape
    q = q.reshape(batch, count, k.shape[2], -1, dim)
    k, v = (each.astype(np.float64).swapaxes(1, 2) for each in (k, v))
    out, lse = np.empty((*q.shape[:4], v.shape[3])), np.empty((*q.shape[:4], 1))
    positions = np.arange(count) + (0 if planted("varlen_causal_from_top_left") else length - count)
    for first in range(0, count, TILE):
        tile = slice(first, first + TILE)
        state = _attend_tile(
            q[:, tile].swapaxes(1, 2), k, v, positions[tile], length, scoring, first == 0
        )
        out[:, tile], lse[:, tile] = (each.swapaxes(1, 2) for each in state)
    return out.reshape(batch, count, heads, -1), lse.reshape(batch, count, heads)
