"""FlashAttention-3's packed and paged attention: `--plugin flash-attention-3`."""

import contextlib
from collections.abc import Iterator
from typing import Any

import flash_attn_interface
import torch

import kvassay

from ._lengths import lengths_of
from ._paged import PAGED_SUPPORT, TIMED_SUPPORT, decline_unusual_call, planned
from .flash_attention import SUPPORT, decline_unusual_calls

__all__ = ["attention", "paged"]

_CHOOSES_ITS_OWN_SPLITS = 0


@contextlib.contextmanager
def _unsupported_if_left_out() -> Iterator[None]:
    """Each build leaves out some head sizes and features, and says so when it meets one."""
    try:
        yield
    except RuntimeError as error:
        if "does not support" in str(error):
            raise kvassay.Unsupported(str(error)) from error
        raise


def forward(
    tensors: tuple[Any, ...], longest: list[int], causal: bool, scale: float | None = None
) -> Any:
    with _unsupported_if_left_out():
        return flash_attn_interface.flash_attn_varlen_func(
            *tensors,
            *longest,
            softmax_scale=scale,
            causal=causal,
            num_splits=_CHOOSES_ITS_OWN_SPLITS,
            return_attn_probs=True,
        )


@kvassay.kernel("attention_varlen", **SUPPORT)
def attention(
    q: Any,
    k: Any,
    v: Any,
    cu_seqlens_q: Any,
    cu_seqlens_k: Any,
    causal: bool,
    softmax_scale: float | None,
    return_softmax_lse: bool,
) -> Any:
    decline_unusual_calls(v, cu_seqlens_q, cu_seqlens_k, causal, softmax_scale)
    if q.shape[2] != v.shape[2] or len(q) == 0:
        raise kvassay.Unsupported("it is given one head size, and at least one query")
    longest = [int(bounds.diff().max()) for bounds in (cu_seqlens_q, cu_seqlens_k)]
    return forward((q, k, v, cu_seqlens_q, cu_seqlens_k), longest, causal, softmax_scale)


def _without_waiting(
    q: Any,
    k: Any,
    v: Any,
    cu_seqlens_q: Any,
    cu_seqlens_k: Any,
    cu_seqlens_q_host: list[int],
    cu_seqlens_k_host: list[int],
    causal: bool,
    return_softmax_lse: bool,
) -> Any:
    longest = [max(lengths_of(bounds)) for bounds in (cu_seqlens_q_host, cu_seqlens_k_host)]
    return forward((q, k, v, cu_seqlens_q, cu_seqlens_k), longest, causal)


attention._when_timed = kvassay.kernel("attention_varlen", **SUPPORT)(_without_waiting)


def _paged(
    q: Any,
    k_cache: Any,
    v_cache: Any,
    cache_seqlens: Any,
    page_table: Any,
    cu_seqlens_q: Any,
    k_descale: Any,
    v_descale: Any,
    sinks: Any,
    window_left: int,
    causal: bool,
) -> Any:
    def plan() -> dict[str, Any]:
        decline_unusual_call(q, v_cache, cache_seqlens, page_table, cu_seqlens_q)
        if k_cache.shape != v_cache.shape:
            raise kvassay.Unsupported("it is given one head size")
        if v_cache.dtype != torch.float8_e4m3fn and not (k_descale is v_descale is None):
            raise kvassay.Unsupported("it applies descales only to an 8-bit cache")
        if sinks is not None and sinks.dtype != torch.bfloat16:
            raise kvassay.Unsupported("it takes sinks only in bfloat16")
        batch, (_, page_size, kv_heads, size) = len(cache_seqlens), v_cache.shape
        is_even = cu_seqlens_q is None
        longest = len(q) // batch if is_even else int(cu_seqlens_q.diff().max())
        left = -1 if window_left >= 2**30 else window_left
        options = {
            "cache_seqlens": cache_seqlens,
            "cu_seqlens_q": cu_seqlens_q,
            "causal": causal,
            "window_size": (left, -1),
            "num_splits": _CHOOSES_ITS_OWN_SPLITS,
        }
        sizes = (batch, longest, page_table.shape[1] * page_size, q.shape[1], kv_heads, size)
        queries = q.to(v_cache.dtype)  # It takes one dtype. The conversion is not timed.
        return options | {
            "q": queries.unflatten(0, (batch, longest)) if is_even else queries,
            "max_seqlen_q": None if is_even else longest,
            "sinks": sinks,
            "scheduler_metadata": flash_attn_interface.get_scheduler_metadata(
                *sizes, qkv_dtype=v_cache.dtype, page_size=page_size, **options
            ),
        }

    with _unsupported_if_left_out():
        out = flash_attn_interface.flash_attn_with_kvcache(
            k_cache=k_cache,
            v_cache=v_cache,
            page_table=page_table,
            k_descale=k_descale,
            v_descale=v_descale,
            **planned(plan),
        )
    return out.flatten(0, -3)


paged = kvassay.kernel("attention_paged", **PAGED_SUPPORT)(_paged)
paged._when_timed = kvassay.kernel("attention_paged", **TIMED_SUPPORT)(_paged)
