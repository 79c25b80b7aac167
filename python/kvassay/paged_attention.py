"""Attention over a paged cache, under the name and keywords of `flash_attn_with_kvcache`."""

import sys
from numbers import Integral
from typing import Any

from ._calls import is_compiling, launch
from ._frameworks import NUMPY, Tensor, device_of, dtype_name, empty, filled
from ._gradients import refuse_gradients

__all__ = ["flash_attn_with_kvcache"]

_BAD_DATA = (
    "flash_attn_with_kvcache: page_table names a page outside the cache, cache_seqlens has "
    "a length that its pages cannot hold, or cu_seqlens_q is out of order or out of range"
)


def _refuse_lacked(*harmless: object, **arguments: object) -> None:
    """For arguments that we lack. `harmless` are their values that ask for nothing."""
    for name, value in arguments.items():
        if not (value is None or isinstance(value, Integral)) or value not in harmless:
            allowed = " or ".join(map(str, harmless))
            raise NotImplementedError(f"flash_attn_with_kvcache: {name} can only be {allowed}")


def _flattened(tensor: Tensor | None) -> Tensor | None:
    if tensor is None or tensor.ndim != 4:
        return tensor
    batch, length, *head = tensor.shape
    return tensor.reshape(batch * length, *head)


def _lengths(
    cache_seqlens: Tensor | int | None, batch: int, v_cache: Tensor, page_table: Tensor | None
) -> Tensor:
    if cache_seqlens is None:
        pages = page_table.shape[1] if page_table is not None and page_table.ndim == 2 else 1
        cache_seqlens = pages * v_cache.shape[1] if v_cache.ndim == 4 else 0
    if isinstance(cache_seqlens, Integral):
        return filled((batch,), "int32", device_of(v_cache), int(cache_seqlens))
    if not hasattr(cache_seqlens, "shape"):
        raise TypeError(
            "flash_attn_with_kvcache: cache_seqlens must be a tensor, an integer or None, got "
            f"{type(cache_seqlens).__name__}"
        )
    return cache_seqlens


def _launch(call: dict[str, Any]) -> None:
    """On the CPU bad data is an error, unless the caller has a status. A GPU would have to wait."""
    device = device_of(call["out"])
    is_on_cpu = device is NUMPY or str(device) == "cpu"
    if not is_on_cpu or call["status"] is not None:
        launch("attention_paged", call)
        return
    status = filled((1,), "int32", device, 0)
    launch("attention_paged", call | {"status": status})
    if is_compiling():
        sys.modules["torch"]._assert_async(status == 0, _BAD_DATA)
    elif status[0]:
        raise ValueError(_BAD_DATA)


def flash_attn_with_kvcache(
    q: Tensor | None,
    k_cache: Tensor | None,
    v_cache: Tensor | None,
    k: None = None,
    v: None = None,
    qv: Tensor | None = None,
    rotary_cos: None = None,
    rotary_sin: None = None,
    cache_seqlens: Tensor | int | None = None,
    cache_batch_idx: None = None,
    cache_leftpad: None = None,
    page_table: Tensor | None = None,
    cu_seqlens_q: Tensor | None = None,
    cu_seqlens_k_new: Tensor | None = None,
    max_seqlen_q: int | None = None,
    rotary_seqlens: None = None,
    q_descale: Tensor | None = None,
    k_descale: Tensor | None = None,
    v_descale: Tensor | None = None,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    attention_chunk: int | None = None,
    softcap: float = 0.0,
    rotary_interleaved: bool = True,
    scheduler_metadata: Tensor | None = None,
    num_splits: int = 0,
    pack_gqa: bool | None = None,
    only_qv: bool = False,
    sm_margin: int = 0,
    return_softmax_lse: bool = False,
    sinks: Tensor | None = None,
    score_mod: None = None,
    aux_tensors: None = None,
    ver: int = 3,
    out: Tensor | None = None,
    *,
    invariant: bool = False,
    status: Tensor | None = None,
) -> Tensor | tuple[Tensor, Tensor]:
    """Gives `out`, or `out` and `lse`. It never waits for the GPU.

    `q` is [batch, queries, heads, size], or [tokens, heads, size] with `cu_seqlens_q`.
    `num_splits=1` means `invariant=True`. `max_seqlen_q` and `scheduler_metadata` are not needed,
    since the kernels read the lengths and make their plan themselves. `cu_seqlens_k_new` has no
    meaning without `k`, nor `rotary_interleaved` without `rotary_cos`.
    """
    # Nearly every call leaves these as they are, and testing that takes a tenth of the time.
    if not (
        k is v is rotary_cos is rotary_sin is cache_batch_idx is cache_leftpad is None
        and rotary_seqlens is score_mod is None
        and aux_tensors is attention_chunk is pack_gqa is None
        and type(num_splits) is type(sm_margin) is type(ver) is int
        and (num_splits, sm_margin, ver) in ((0, 0, 3), (1, 0, 3))
    ):
        _refuse_lacked(
            None,
            k=k,
            v=v,
            rotary_cos=rotary_cos,
            rotary_sin=rotary_sin,
            cache_batch_idx=cache_batch_idx,
            cache_leftpad=cache_leftpad,
            rotary_seqlens=rotary_seqlens,
            score_mod=score_mod,
            aux_tensors=aux_tensors,
        )
        _refuse_lacked(None, 0, attention_chunk=attention_chunk)
        _refuse_lacked(0, 1, num_splits=num_splits)
        _refuse_lacked(None, True, pack_gqa=pack_gqa)
        _refuse_lacked(0, sm_margin=sm_margin)
        _refuse_lacked(3, ver=ver)
    if not isinstance(window_size, (tuple, list)) or len(window_size) != 2:
        raise ValueError(
            f"flash_attn_with_kvcache: window_size must be (left, right), got {window_size!r}"
        )
    call: dict[str, Any] = {
        "k_cache": k_cache,
        "v_cache": v_cache,
        "page_table": page_table,
        "cu_seqlens_q": cu_seqlens_q,
        "q_descale": q_descale,
        "k_descale": k_descale,
        "v_descale": v_descale,
        "sinks": sinks,
        "status": status,
        "softmax_scale": softmax_scale,
        "softcap": softcap,
        "window_left": window_size[0],
        "window_right": window_size[1],
        "causal": causal,
        "only_qv": only_qv,
        "invariant": invariant or num_splits == 1,
    }
    refuse_gradients("attention_paged", call | {"q": q, "qv": qv, "out": out})
    queries = qv if only_qv else q
    if queries is None or v_cache is None:
        # The op refuses this call before it looks at the lengths or the result.
        unused = empty((0,), "int32", "cpu")
        launch("attention_paged", call | {"q": q, "qv": qv, "cache_seqlens": unused, "out": unused})
        raise AssertionError("a call without queries or values was not refused")

    is_batched = cu_seqlens_q is None
    if queries.ndim != (4 if is_batched else 3):
        raise ValueError(
            "flash_attn_with_kvcache: the queries must be 4-D, or 3-D with cu_seqlens_q, got shape "
            f"{tuple(queries.shape)}"
        )
    if qv is not None and tuple(qv.shape[:-1]) != tuple(queries.shape[:-1]):
        raise ValueError(
            "flash_attn_with_kvcache: q and qv may differ only in their last dimension, got shapes "
            f"{tuple(queries.shape)} and {tuple(qv.shape)}"
        )
    batch = len(queries) if cu_seqlens_q is None else max(len(cu_seqlens_q) - 1, 0)
    lengths = _lengths(cache_seqlens, batch, v_cache, page_table)
    if is_batched and tuple(lengths.shape) != (batch,):
        raise ValueError(
            f"flash_attn_with_kvcache: cache_seqlens must have shape ({batch},), got "
            f"{tuple(lengths.shape)}"
        )
    *tokens, heads, _ = queries.shape
    shape = (*tokens, heads, v_cache.shape[-1] if v_cache.ndim > 0 else 0)
    if out is not None and tuple(out.shape) != shape:
        raise ValueError(
            f"flash_attn_with_kvcache: out must have shape {shape}, got {tuple(out.shape)}"
        )
    device = device_of(queries)
    dtype = dtype_name(queries).replace("float8_e4m3fn", "bfloat16")
    result = empty(shape, dtype, device) if out is None else out
    # Flattening copies a batch that is not one run of tokens, and the copy takes the result.
    flat: Tensor = _flattened(result)
    call |= {"q": _flattened(q), "qv": _flattened(qv), "cache_seqlens": lengths, "out": flat}
    if return_softmax_lse:
        call["lse"] = empty((heads, len(flat)), "float32", device)
    _launch(call)
    if out is not None and is_batched:
        out[...] = flat.reshape(shape)
    if not return_softmax_lse:
        return result
    lse = call["lse"].reshape(heads, *tokens)
    return result, lse.swapaxes(0, 1) if is_batched else lse
