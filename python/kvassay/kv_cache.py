"""Storing into a KV cache, RoPE with that store, and offloading the cache to the host.

A slot or a position outside its tensor does no harm, and sets the optional `status` to 1.
"""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from typing import Any

from . import _native
from ._calls import is_compiling, launch, run
from ._frameworks import (
    Tensor,
    as_rows,
    copy_of,
    device_of,
    dtype_name,
    empty,
    filled,
    functions_for,
    is_on_gpu,
)
from ._gradients import refuse_gradients

__all__ = [
    "FusedSetKVBufferArg",
    "KvOffloader",
    "apply_rope_inplace",
    "apply_rope_inplace_with_kvcache",
    "apply_rope_with_cos_sin_cache_inplace",
    "can_use_store_cache",
    "load_kv",
    "rope_pool_fused",
    "store_cache",
    "store_kv",
]


def can_use_store_cache(k_row_bytes: int, v_row_bytes: int = 0, num_threads: int = 0) -> bool:
    """Whether `store_cache` takes rows of these sizes. It takes every size that a row can have."""
    return min(k_row_bytes, v_row_bytes) >= 0


def _check_row_bytes(keyword: str, stated: int, rows: Tensor) -> None:
    if stated and rows.ndim == 2 and stated != rows.shape[1] * rows.itemsize:
        raise ValueError(
            f"kv_store: {keyword} is {stated}, but a row has {rows.shape[1] * rows.itemsize} bytes"
        )


def store_cache(
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    indices: Tensor,
    *,
    row_bytes: int = 0,
    v_row_bytes: int = 0,
    num_split: int = 0,
    size_limit: int = 0,
    reserved_skip_index: int = 0,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    status: Tensor | None = None,
) -> None:
    """Puts each token's K and V into its slot, divided by its scale for a float8 cache.

    With a positive `size_limit`, the cache ends after that many slots. `num_split` only tunes
    SGLang's kernel, and is not read.
    """
    k, v = as_rows(k, "k"), as_rows(v, "v")
    k_cache, v_cache = as_rows(k_cache, "k_cache"), as_rows(v_cache, "v_cache")
    _check_row_bytes("row_bytes", row_bytes, k)
    _check_row_bytes("v_row_bytes", v_row_bytes, v)
    if size_limit > 0 and k_cache.ndim == v_cache.ndim == 2 and size_limit < k_cache.shape[0]:
        k_cache, v_cache = k_cache[:size_limit], v_cache[:size_limit]
    run(
        "kv_store",
        k=k,
        v=v,
        k_cache=k_cache,
        v_cache=v_cache,
        indices=indices,
        k_scale=None if k_scale is None else k_scale.reshape(-1),
        v_scale=None if v_scale is None else v_scale.reshape(-1),
        reserved_skip_index=reserved_skip_index,
        status=status,
    )


def _as_heads(rows: Tensor, like: Tensor) -> Tensor:
    """Flat rows, with the heads of `like`. Splitting a dimension never copies."""
    is_flat = rows.ndim == 2 and like.ndim == 3 and rows.shape[1] == like.shape[1] * like.shape[2]
    return rows.reshape(rows.shape[0], *like.shape[1:]) if is_flat else rows


def _without_store(k: Tensor) -> dict[str, Tensor]:
    """The arguments with which `rope_store` only rotates: every slot is negative."""
    device, dtype = device_of(k), dtype_name(k)
    shape = tuple(k.shape) if k.ndim == 3 else (0, 0, 0)  # Any other `k` is about to be refused.
    return {
        "v": functions_for(k).broadcast_to(filled(shape[2:], dtype, device, 0), shape),
        "slots": filled(shape[:1], "int32", device, -1),
        "k_pool": empty((0, *shape[1:]), dtype, device),
        "v_pool": empty((0, *shape[1:]), dtype, device),
    }


def _rotate(arguments: dict[str, Any]) -> None:
    refuse_gradients("rope_store", arguments)
    q, k = arguments["q"], arguments["k"]
    is_mixed = q.dtype != k.dtype and {dtype_name(q), dtype_name(k)} == {"float16", "bfloat16"}
    if not is_mixed or q.ndim != 3:
        launch("rope_store", arguments)
        return
    # The op takes one dtype, so `k` and `q` each get a call, beside queries that have no heads.
    for call in (arguments, {**arguments, "k": q, **_without_store(q)}):
        no_heads = empty((q.shape[0], 0, q.shape[2]), dtype_name(call["k"]), device_of(q))
        launch("rope_store", {**call, "q": no_heads})


def apply_rope_inplace(
    q: Tensor,
    k: Tensor,
    cos_sin_cache: Tensor,
    positions: Tensor,
    *,
    is_neox: bool,
    rope_dim: int = 0,
    status: Tensor | None = None,
) -> None:
    """Rotates as much of each head of `q` and `k` as the table is wide."""
    arguments = {
        "q": q,
        "k": k,
        **_without_store(k),
        "positions": positions,
        "cos_sin_cache": cos_sin_cache,
        "rotary_dim": rope_dim or None,
        "interleaved": not is_neox,
        "status": status,
    }
    _rotate(arguments)


def apply_rope_inplace_with_kvcache(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    cos_sin_cache: Tensor,
    positions: Tensor,
    out_loc: Tensor,
    *,
    is_neox: bool,
    rope_dim: int = 0,
    status: Tensor | None = None,
) -> None:
    """Rotates as much of each head of `q` and `k` as the table is wide, and stores `k` and `v`."""
    arguments = {
        "q": q,
        "k": k,
        "v": _as_heads(v, k),
        "slots": out_loc,
        "k_pool": _as_heads(k_cache, k),
        "v_pool": _as_heads(v_cache, k),
        "positions": positions,
        "cos_sin_cache": cos_sin_cache,
        "rotary_dim": rope_dim or None,
        "interleaved": not is_neox,
        "status": status,
    }
    _rotate(arguments)


@dataclass
class FusedSetKVBufferArg:
    """The values that a rotation stores beside its keys, the two caches, and each token's slot."""

    value: Tensor
    k_buffer: Tensor
    v_buffer: Tensor
    cache_loc: Tensor


def apply_rope_with_cos_sin_cache_inplace(
    q: Tensor,
    k: Tensor,
    cos_sin_cache: Tensor,
    positions: Tensor,
    *,
    is_neox: bool,
    rope_dim: int = 0,
    fused_args: FusedSetKVBufferArg | None = None,
    status: Tensor | None = None,
) -> None:
    """Rotates `q` and `k`. With `fused_args`, the same launch also stores `k` and the values."""
    options: dict[str, Any] = {"is_neox": is_neox, "rope_dim": rope_dim, "status": status}
    if fused_args is None:
        apply_rope_inplace(q, k, cos_sin_cache, positions, **options)
        return
    stored = (fused_args.value, fused_args.k_buffer, fused_args.v_buffer)
    where = (cos_sin_cache, positions, fused_args.cache_loc)
    apply_rope_inplace_with_kvcache(q, k, *stored, *where, **options)


def rope_pool_fused(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    positions: Tensor,
    slots: Tensor,
    k_pool: Tensor,
    v_pool: Tensor,
    *,
    head_dim: int,
    num_qo_heads: int,
    num_kv_heads: int,
    rope_base: float,
    status: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Gives rotated copies of `q` and `k`, and the two pools, which it has changed in place."""
    rotated_q, rotated_k = copy_of(q), copy_of(k)
    run(
        "rope_store",
        q=rotated_q,
        k=rotated_k,
        v=v,
        positions=positions,
        slots=slots,
        k_pool=k_pool,
        v_pool=v_pool,
        head_dim=head_dim,
        num_qo_heads=num_qo_heads,
        num_kv_heads=num_kv_heads,
        rope_base=rope_base,
        status=status,
    )
    return rotated_q, rotated_k, k_pool, v_pool


def _offload_arguments(
    kv_indices: Tensor, layers: Sequence[Tensor], host_pages: Tensor, page_indices: Tensor
) -> dict[str, Any]:
    return {
        "kv_indices": kv_indices,
        "layers": [{"tensor": as_rows(layer, "a layer")} for layer in layers],
        "host_pages": host_pages,
        "page_indices": page_indices,
    }


def _offload(
    direction: str,
    token_ids: Sized,
    kv_indices: Tensor,
    layers: Sequence[Tensor],
    host_pages: Tensor,
    page_indices: Tensor,
    status: Tensor | None,
) -> None:
    arguments = _offload_arguments(kv_indices, layers, host_pages, page_indices)
    arguments |= {"direction": direction, "token_count": len(token_ids), "status": status}
    launch("kv_offload", arguments)


def store_kv(
    token_ids: Sized,
    kv_indices: Tensor,
    layers: Sequence[Tensor],
    host_pages: Tensor,
    page_indices: Tensor,
    *,
    status: Tensor | None = None,
) -> None:
    """Starts to copy a request's whole pages into pinned memory, and does not wait for that."""
    _offload("to_host", token_ids, kv_indices, layers, host_pages, page_indices, status)


def load_kv(
    token_ids: Sized,
    kv_indices: Tensor,
    layers: Sequence[Tensor],
    host_pages: Tensor,
    page_indices: Tensor,
    *,
    status: Tensor | None = None,
) -> None:
    """Copies what `store_kv` has stored into the slots `kv_indices`, which may be other ones."""
    _offload("to_device", token_ids, kv_indices, layers, host_pages, page_indices, status)


class KvOffloader:
    """`store_kv` and `load_kv` for many requests of one cache.

    It takes in the layers only once, which is most of the time of a short copy. So they must keep
    their memory: do not resize one, or assign to its `data`.
    """

    def __init__(self, layers: Sequence[Tensor], host_pages: Tensor) -> None:
        self._layers = tuple(layers)
        self._host_pages = host_pages
        self._on_gpu: _native.Offloader | None = None
        if self._layers and is_on_gpu(self._layers[0]) and hasattr(_native, "Offloader"):
            none = empty((0,), "int64", device_of(self._layers[0]))
            arguments = _offload_arguments(none, self._layers, host_pages, none)
            self._on_gpu = _native.Offloader(arguments)

    def store_kv(
        self,
        token_ids: Sized,
        kv_indices: Tensor,
        page_indices: Tensor,
        *,
        status: Tensor | None = None,
    ) -> None:
        self._copy("to_host", token_ids, kv_indices, page_indices, status)

    def load_kv(
        self,
        token_ids: Sized,
        kv_indices: Tensor,
        page_indices: Tensor,
        *,
        status: Tensor | None = None,
    ) -> None:
        self._copy("to_device", token_ids, kv_indices, page_indices, status)

    def _copy(
        self,
        direction: str,
        token_ids: Sized,
        kv_indices: Tensor,
        page_indices: Tensor,
        status: Tensor | None,
    ) -> None:
        if is_compiling() or self._on_gpu is None:
            cache = self._layers, self._host_pages
            _offload(direction, token_ids, kv_indices, *cache, page_indices, status)
        else:
            is_to_host = direction == "to_host"
            self._on_gpu.copy(is_to_host, len(token_ids), kv_indices, page_indices, status)
