"""FlashAttention-3's packed attention: `--plugin flash-attention-3`."""

from typing import Any

import flash_attn_interface

import kvassay

from ._lengths import lengths_of
from .flash_attention import SUPPORT, decline_unusual_calls

__all__ = ["attention"]

_CHOOSES_ITS_OWN_SPLITS = 0


def forward(
    tensors: tuple[Any, ...], longest: list[int], causal: bool, scale: float | None = None
) -> Any:
    try:
        return flash_attn_interface.flash_attn_varlen_func(
            *tensors,
            *longest,
            softmax_scale=scale,
            causal=causal,
            num_splits=_CHOOSES_ITS_OWN_SPLITS,
            return_attn_probs=True,
        )
    except RuntimeError as error:
        # Each build leaves out some head sizes and features, and says so when it meets one.
        if "does not support" in str(error):
            raise kvassay.Unsupported(str(error)) from error
        raise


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
