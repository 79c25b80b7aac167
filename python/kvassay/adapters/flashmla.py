"""FlashMLA's dense decoding, as the package sglang-kernel builds it: `--plugin flashmla`."""

import importlib
from typing import Any

import torch

import kvassay

from ._imports import skip_init
from ._paged import PAGED_SUPPORT, TIMED_SUPPORT, decline_unusual_call, joined_for_mla, planned

__all__ = ["paged"]

skip_init("sgl_kernel", "sglang-kernel==0.4.5")
importlib.import_module("sgl_kernel.flashmla_ops")  # The next module would hide its failure.
_flash_mla = importlib.import_module("sgl_kernel.flash_mla")

_PAGE_SIZE = 64


def _paged(
    q: Any,
    k_cache: Any,
    v_cache: Any,
    qv: Any,
    cache_seqlens: Any,
    page_table: Any,
    causal: bool,
) -> Any:
    def plan() -> dict[str, Any]:
        if qv is None:
            raise kvassay.Unsupported("it is only for MLA")
        decline_unusual_call(q, v_cache, cache_seqlens, page_table, None)
        if v_cache.shape[1] != _PAGE_SIZE or v_cache.dtype == torch.float8_e4m3fn:
            raise kvassay.Unsupported("it is given a 16-bit cache in pages of 64")
        queries, cache = joined_for_mla(q, qv, k_cache, v_cache)
        return {
            "q": queries.unflatten(0, (len(cache_seqlens), -1)),
            "k_cache": cache,
            "block_table": page_table.contiguous(),
            "cache_seqlens": cache_seqlens.contiguous(),
            # The first call that is given this works out the schedule, and leaves it here.
            "tile_scheduler_metadata": _flash_mla.FlashMLASchedMeta(),
        }

    out, _ = _flash_mla.flash_mla_with_kvcache(
        head_dim_v=v_cache.shape[3], causal=causal, **planned(plan)
    )
    return out.flatten(0, 1)


_LIMITS = {"head_dim": [64], "value_dim": [512], "kv_heads": [1], "page_size": [_PAGE_SIZE]}
_SUPPORT: dict[str, Any] = PAGED_SUPPORT | {"limits": _LIMITS}
paged = kvassay.kernel("attention_paged", **_SUPPORT)(_paged)
paged._when_timed = kvassay.kernel("attention_paged", **TIMED_SUPPORT)(_paged)
