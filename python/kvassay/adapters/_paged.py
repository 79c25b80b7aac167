"""What the adapters of paged attention share."""

import collections
from collections.abc import Callable
from typing import Any, TypeVar

import torch

import kvassay

Plan = TypeVar("Plan")

PAGED_SUPPORT: dict[str, Any] = {
    "tensors": "torch",
    "dtypes": ["float16", "bfloat16", "int32"],
    "limits": {"head_dim": [64, 128], "value_dim": [64, 128]},
}
# On an 8-bit cache these kernels round the queries or the weights to 8 bits too, which the op's
# bounds do not allow. So they get such a cache only from the benchmark, which knows that.
TIMED_SUPPORT: dict[str, Any] = {"tensors": "torch"}

# A graph goes on using its plan, so the last few are kept.
_plans: collections.deque[Any] = collections.deque(maxlen=16)


def planned(make_plan: Callable[[], Plan]) -> Plan:
    """Plans anew for each call, but not in a graph, which gets the plan of the call before it."""
    if not torch.cuda.is_current_stream_capturing():
        _plans.append(make_plan())
    plan: Plan = _plans[-1]
    return plan


def query_bounds(q: Any, cache_seqlens: Any, cu_seqlens_q: Any) -> Any:
    if cu_seqlens_q is not None:
        return cu_seqlens_q
    requests = torch.arange(len(cache_seqlens) + 1, dtype=torch.int32, device=q.device)
    return requests * (len(q) // len(cache_seqlens))


def decline_unusual_call(q: Any, v_cache: Any, lengths: Any, table: Any, bounds: Any) -> None:
    """Leaves what an engine asks for: a page table, no padding, and each query's own key."""
    if q is None or table is None or len(q) == 0:
        raise kvassay.Unsupported("it is given q, a page table and at least one query")
    counts = query_bounds(q, lengths, bounds).diff()
    if counts.sum() != len(q) or (counts > lengths).any() or (counts == 0).any():
        raise kvassay.Unsupported("every token has a request, and every request queries and keys")
    first_keys = torch.arange(table.shape[1], device=table.device) * v_cache.shape[1]
    pages = table[first_keys < lengths[:, None]]
    if ((pages < 0) | (pages >= len(v_cache))).any():
        raise kvassay.Unsupported("a request's pages all exist, even those before its window")
    if v_cache.dtype == torch.bfloat16 and (v_cache.nan_to_num(0, 0, 0).abs() > 1e30).any():
        raise kvassay.Unsupported("the values are huge")


def one_descale(descale: Any) -> float:
    if descale is None:
        return 1.0
    if descale.min() != descale.max():
        raise kvassay.Unsupported("it takes one descale for all requests and heads")
    return float(descale.max())


def joined_for_mla(q: Any, qv: Any, k_cache: Any, v_cache: Any) -> tuple[Any, Any]:
    """The queries and the cache with heads of 576, in which the latent part comes first."""
    if (*k_cache.shape[2:], v_cache.shape[3]) != (1, 64, 512):
        raise kvassay.Unsupported("MLA has one K/V head of 64 and 512")
    return torch.cat((qv, q), -1), torch.cat((v_cache, k_cache), -1)
