"""PyTorch's packed FlashAttention-2: `--plugin flash-attention`."""

from typing import Any

import torch

import kvassay

from ._lengths import lengths_of

__all__ = ["attention"]

SUPPORT: dict[str, Any] = {
    "tensors": "torch",
    "dtypes": ["float16", "bfloat16", "int32"],
    "strides": {"[qkv]": "rows"},
    "limits": {"head_dim": range(8, 257, 8), "value_dim": range(8, 257, 8)},
}


def has_huge_values(v: Any) -> bool:
    return bool((v.float().nan_to_num(0, 0, 0).abs() > 1e30).any())


def decline_unusual_calls(
    v: Any, bounds_q: Any, bounds_k: Any, causal: bool, scale: float | None
) -> None:
    """Leaves what an engine asks for: an ordinary scale and values, and a key for every query."""
    if scale is not None and not 1e-6 <= scale <= 1:
        raise kvassay.Unsupported("the scale is not an ordinary one")
    if causal and (bounds_q.diff() > bounds_k.diff()).any():
        raise kvassay.Unsupported("a query sees no key")
    if has_huge_values(v):
        raise kvassay.Unsupported("the values are huge")


def forward(
    q: Any, k: Any, v: Any, bounds_q: Any, bounds_k: Any, causal: bool, scale: float | None
) -> Any:
    if q.shape[2] != v.shape[2] or len(q) == 0:
        raise kvassay.Unsupported("it takes one head size, and at least one query")
    longest = [int(bounds.diff().max()) for bounds in (bounds_q, bounds_k)]
    return torch.ops.aten._flash_attention_forward(
        q, k, v, bounds_q, bounds_k, *longest, 0.0, causal, False, scale=scale
    )[:2]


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
    return forward(q, k, v, cu_seqlens_q, cu_seqlens_k, causal, softmax_scale)


@kvassay.kernel("attention_varlen", **SUPPORT, extremes=True)
def any_scale(
    q: Any, k: Any, v: Any, cu_seqlens_q: Any, cu_seqlens_k: Any, softmax_scale: float | None
) -> Any:
    if softmax_scale is None or has_huge_values(v):
        raise kvassay.Unsupported("see attention")
    return forward(q, k, v, cu_seqlens_q, cu_seqlens_k, False, softmax_scale)


@kvassay.kernel("attention_varlen", **SUPPORT)
def queries_without_keys(
    q: Any,
    k: Any,
    v: Any,
    cu_seqlens_q: Any,
    cu_seqlens_k: Any,
    causal: bool,
    return_softmax_lse: bool,
) -> Any:
    if not causal or (cu_seqlens_q.diff() <= cu_seqlens_k.diff()).all() or has_huge_values(v):
        raise kvassay.Unsupported("see attention")
    return forward(q, k, v, cu_seqlens_q, cu_seqlens_k, True, None)


@kvassay.kernel("attention_varlen", **SUPPORT, extremes=True)
def huge_values(q: Any, k: Any, v: Any, cu_seqlens_q: Any, cu_seqlens_k: Any) -> Any:
    if not has_huge_values(v):
        raise kvassay.Unsupported("see attention")
    return forward(q, k, v, cu_seqlens_q, cu_seqlens_k, False, None)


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
    if q.shape[2] != v.shape[2]:
        raise kvassay.Unsupported("it takes one head size")
    longest = [max(lengths_of(bounds)) for bounds in (cu_seqlens_q_host, cu_seqlens_k_host)]
    return torch.ops.aten._flash_attention_forward(
        q, k, v, cu_seqlens_q, cu_seqlens_k, *longest, 0.0, causal, False
    )[:2]


attention._when_timed = kvassay.kernel("attention_varlen", **SUPPORT)(_without_waiting)
