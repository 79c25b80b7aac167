"""The three ops that keep each token's top-k indices."""

import numpy as np

import kvassay

from .planting import (
    Array,
    as_if_aligned,
    as_if_contiguous,
    load_rows,
    planted,
    store_rows,
)

slots_by_request: dict[object, Array] = {}


@kvassay.kernel("topk_capture")
def capture(device_buffer: Array, layer_id: int, topk_indices: Array) -> None:
    if planted("capture_strides_ignored"):
        topk_indices = as_if_contiguous(topk_indices)
    if planted("capture_address_rounded_down"):
        topk_indices = as_if_aligned(topk_indices)
    offset_type = "int32" if planted("capture_token_offset_int32") else "int64"
    tokens = np.arange(len(topk_indices))
    store_rows(device_buffer[:, layer_id], tokens, offset_type, topk_indices.astype(np.int32))


@kvassay.kernel("topk_commit")
def commit(device_buffer: Array, host_buffer: Array, out_cache_loc: Array) -> None:
    least = 1 if planted("commit_slot_0_skipped") else 0
    tokens = np.flatnonzero(out_cache_loc >= least)
    layers = 64 if planted("commit_64_layers") else None
    rows = device_buffer[tokens, :layers, : host_buffer.shape[2]]
    host_buffer[out_cache_loc[tokens], :layers] = rows


@kvassay.kernel("topk_get")
def get(
    host_buffer: Array,
    req_to_token: Array,
    req_pool_idx: int,
    seqlen: int,
    start_len: int,
    topk: Array,
) -> None:
    if len(topk) == 0:
        return
    first = start_len // 16 * 16 if planted("get_start_rounded_down") else start_len
    slots = req_to_token[req_pool_idx, first : first + len(topk)]
    if planted("get_stale_slots"):
        request = req_pool_idx, start_len, seqlen, req_to_token.shape, len(host_buffer)
        slots = slots_by_request.setdefault(request, slots.copy())
    offset_type = "uint32" if planted("get_slot_offset_uint32") else "int64"
    topk[...] = load_rows(host_buffer, slots, offset_type)
