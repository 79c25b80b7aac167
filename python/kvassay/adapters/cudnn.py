"""PyTorch's dense cuDNN attention, called once for each sequence: `--plugin cudnn`."""

import itertools
from typing import Any

import torch

import kvassay

from ._lengths import lengths_of

__all__ = ["attention"]


def require_aligned_mask(q: Any, k: Any, causal: bool) -> None:
    if causal and len(q) != len(k):
        raise kvassay.Unsupported("its mask starts at the first key, and ours ends at the last")


def one_sequence(q: Any, k: Any, v: Any, causal: bool, scale: float | None) -> Any:
    """From and to [tokens, heads, size]."""
    require_aligned_mask(q, k, causal)
    dense = [each.transpose(0, 1)[None] for each in (q, k, v)]
    parameters = torch.backends.cuda.SDPAParams(*dense, None, 0.0, causal, True)
    if not torch.backends.cuda.can_use_cudnn_attention(parameters):
        raise kvassay.Unsupported("PyTorch would not give it to cuDNN")
    out, lse = torch.ops.aten._scaled_dot_product_cudnn_attention(
        *dense, None, True, 0.0, causal, False, scale=scale
    )[:2]
    return out[0].transpose(0, 1), lse.reshape(q.shape[1], len(q))


@kvassay.kernel(
    "attention_varlen",
    tensors="torch",
    dtypes=["float16", "bfloat16"],
    limits={"head_dim": range(8, 257, 8), "value_dim": range(8, 257, 8)},
    recompiles={"head_dim": [8, 64, 128, 256], "value_dim": [8, 64, 128, 256]},
)
def attention(
    q: Any,
    k: Any,
    v: Any,
    cu_seqlens_q: Any,
    cu_seqlens_k: Any,
    causal: bool,
    softmax_scale: float | None,
    out: Any,
    lse: Any,
) -> None:
    if softmax_scale is not None and not 1e-6 <= softmax_scale <= 1:
        raise kvassay.Unsupported("it is given only scales of an ordinary size")
    if (v.float().nan_to_num(0, 0, 0).abs() > 1e30).any():
        raise kvassay.Unsupported("its sums overflow near the largest float")
    if len(cu_seqlens_q) > 5:
        raise kvassay.Unsupported("each new length costs it a plan")
    queries, keys = (
        [slice(*ends) for ends in itertools.pairwise(bounds.tolist())]
        for bounds in (cu_seqlens_q, cu_seqlens_k)
    )
    for rows, columns in zip(queries, keys, strict=True):
        if rows.start == rows.stop:
            continue
        out[rows], sums = one_sequence(q[rows], k[columns], v[columns], causal, softmax_scale)
        if lse is not None:
            lse[:, rows] = sums


def _as_one_batch(
    q: Any,
    k: Any,
    v: Any,
    cu_seqlens_q: Any,  # The copies on the host are read in place of these two.
    cu_seqlens_k: Any,
    cu_seqlens_q_host: list[int],
    cu_seqlens_k_host: list[int],
    causal: bool,
    return_softmax_lse: bool,
) -> Any:
    lengths = lengths_of(cu_seqlens_q_host)
    if len(set(lengths)) > 1 or len(set(lengths_of(cu_seqlens_k_host))) > 1:
        raise kvassay.Unsupported("a dense batch has one length")
    require_aligned_mask(q, k, causal)
    dense = [each.unflatten(0, (len(lengths), -1)).transpose(1, 2) for each in (q, k, v)]
    return torch.ops.aten._scaled_dot_product_cudnn_attention(*dense, None, True, 0.0, causal)[:2]


def _packed(results: Any) -> Any:
    out, lse = results
    return out.transpose(1, 2).flatten(0, 1), lse.transpose(0, 1).flatten(1)


attention._when_timed = kvassay.kernel("attention_varlen", tensors="torch")(_as_one_batch)
attention._when_timed._arrange = _packed
