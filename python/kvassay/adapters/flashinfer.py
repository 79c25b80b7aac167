"""FlashInfer's paged attention, MLA and kernels for the catalogue: `--plugin flashinfer`."""

import functools
from collections.abc import Callable
from typing import Any

import flashinfer
import torch

import kvassay

from ._flashinfer_catalogue import (  # noqa: F401
    activations,
    bits,
    matmuls,
    norms,
    pages,
    quantization,
    rotary,
    sampling,
    states,
)
from ._paged import (
    PAGED_SUPPORT,
    TIMED_SUPPORT,
    decline_unusual_call,
    one_descale,
    planned,
    query_bounds,
)


@functools.cache
def _workspace() -> Any:
    return torch.zeros(256 << 20, dtype=torch.uint8, device="cuda")


def _page_lists(lengths: Any, table: Any, page_size: int) -> tuple[Any, Any, Any]:
    """Each request's start in a list of all pages, that list, and the keys in each last page."""
    counts = (lengths + page_size - 1) // page_size
    starts = torch.nn.functional.pad(counts.cumsum(0), (1, 0)).int()
    is_used = torch.arange(table.shape[1], device=table.device) < counts[:, None]
    return starts, table[is_used], (lengths - 1) % page_size + 1


def _paged(
    q: Any,
    k_cache: Any,
    v_cache: Any,
    qv: Any,
    cache_seqlens: Any,
    page_table: Any,
    cu_seqlens_q: Any,
    k_descale: Any,
    v_descale: Any,
    window_left: int,
    causal: bool,
) -> Any:
    def plan() -> Callable[[Any, Any, Any, Any], Any]:
        decline_unusual_call(q, v_cache, cache_seqlens, page_table, cu_seqlens_q)
        _, page_size, kv_heads, value_size = v_cache.shape
        _, heads, size = q.shape
        left = -1 if window_left >= 2**30 else window_left
        bounds = query_bounds(q, cache_seqlens, cu_seqlens_q)
        starts, page_list, last_keys = _page_lists(cache_seqlens, page_table, page_size)
        if qv is not None:
            if (kv_heads, size, value_size, left) != (1, 64, 512, -1):
                raise kvassay.Unsupported("MLA has one K/V head of 64 and 512, and no window")
            latent = flashinfer.mla.BatchMLAPagedAttentionWrapper(_workspace())
            sizes = (heads, value_size, size, page_size)
            scale = (size + value_size) ** -0.5
            latent.plan(
                bounds,
                starts,
                page_list,
                cache_seqlens,
                *sizes,
                causal,
                scale,
                q.dtype,
                v_cache.dtype,
            )
            return lambda q, qv, k, v: latent.run(qv, q, v[:, :, 0], k[:, :, 0])
        if size != value_size:
            raise kvassay.Unsupported("it is given one head size")
        call = (starts, page_list, last_keys, heads, kv_heads, size, page_size)
        options = {"window_left": left, "q_data_type": q.dtype, "kv_data_type": v_cache.dtype}
        if len(q) == len(cache_seqlens):
            wrapper = flashinfer.decode.BatchDecodeWithPagedKVCacheWrapper(
                _workspace(), use_tensor_cores=True, backend="fa2"
            )
            wrapper.plan(*call, **options)
        else:
            wrapper = flashinfer.prefill.BatchPrefillWithPagedKVCacheWrapper(
                _workspace(), backend="fa2"
            )
            wrapper.plan(bounds, *call, causal=causal, **options)
        descales = {"k_scale": one_descale(k_descale), "v_scale": one_descale(v_descale)}
        needed = {name: value for name, value in descales.items() if value != 1}
        return lambda q, qv, k, v: wrapper.run(q, (k, v), **needed)

    return planned(plan)(q, qv, k_cache, v_cache)


paged = kvassay.kernel(
    "attention_paged",
    **PAGED_SUPPORT,
    recompiles={"head_dim": [128], "value_dim": [128]},
    compile_time=600,
)(_paged)
paged._when_timed = kvassay.kernel("attention_paged", **TIMED_SUPPORT)(_paged)
