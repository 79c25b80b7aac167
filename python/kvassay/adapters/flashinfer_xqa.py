"""FlashInfer's XQA kernels for decoding: `--plugin flashinfer-xqa`."""

import functools
from typing import Any

import flashinfer
import torch

import kvassay

from ._paged import PAGED_SUPPORT, TIMED_SUPPORT, decline_unusual_call, one_descale, planned

__all__ = ["paged"]

_PAGE_SIZES = [16, 32, 64, 128]


@functools.cache
def _workspace() -> Any:
    """Its semaphores must start at 0."""
    return torch.zeros(256 << 20, dtype=torch.uint8, device="cuda")


def _paged(
    q: Any,
    k_cache: Any,
    v_cache: Any,
    cache_seqlens: Any,
    page_table: Any,
    k_descale: Any,
    v_descale: Any,
    sinks: Any,
    window_left: int,
    causal: bool,  # One query a request sees the same keys either way.
) -> Any:
    def plan() -> dict[str, Any]:
        decline_unusual_call(q, v_cache, cache_seqlens, page_table, None)
        if len(q) != len(cache_seqlens) or k_cache.shape != v_cache.shape:
            raise kvassay.Unsupported("it is given one query a request, and one head size")
        if v_cache.shape[1] not in _PAGE_SIZES:
            raise kvassay.Unsupported("its pages have 16, 32, 64 or 128 slots")
        return {
            "workspace_buffer": _workspace(),
            "seq_lens": cache_seqlens.view(torch.uint32),
            "max_seq_len": page_table.shape[1] * v_cache.shape[1],
            "bmm1_scale": one_descale(k_descale) * q.shape[2] ** -0.5,
            "bmm2_scale": one_descale(v_descale),
            "window_left": -1 if window_left >= 2**30 else window_left,
            "sinks": None if sinks is None else sinks.float(),
        }

    options = planned(plan)
    return flashinfer.decode.xqa_batch_decode_with_kv_cache(
        q, (k_cache, v_cache), block_tables=page_table, **options
    )


# It compiles a module for each head size, page size and number of heads in a group.
_COMPILED = {
    "head_dim": [128],
    "value_dim": [128],
    "page_size": [16],
    "heads": [4],
    "kv_heads": [1],
}
paged = kvassay.kernel(
    "attention_paged",
    **PAGED_SUPPORT,
    recompiles=_COMPILED,
    compile_time=600,
)(_paged)
paged._when_timed = kvassay.kernel("attention_paged", **TIMED_SUPPORT)(_paged)
