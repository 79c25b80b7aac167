"""SGLang's Triton kernels for decode and extend attention: `--plugin sglang-triton`."""

import dataclasses
import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch

import kvassay

from ._paged import (
    PAGED_SUPPORT,
    TIMED_SUPPORT,
    decline_unusual_call,
    joined_for_mla,
    one_descale,
    planned,
    query_bounds,
)
from ._sglang_import import bypass_top_level_imports

__all__ = ["paged"]

bypass_top_level_imports("attention")
_decode, _extend, _metadata = (
    importlib.import_module(f"sglang.kernels.ops.attention.{name}")
    for name in ("decode_attention", "extend_attention", "metadata")
)

_DEFAULT_MOST_SPLITS = 8  # The server's --triton-attention-num-kv-splits.
_LEAST_MLA_SPLIT_KEYS = 32


@dataclasses.dataclass
class _Call:
    """A call as SGLang holds it. Its caches are [slots, K/V heads, size]."""

    q: Any
    k_buffer: Any
    v_buffer: Any
    out: Any
    slots: Any  # [requests, most keys]
    lengths: Any
    window_left: int  # -1 without a window.
    is_mla: bool
    options: dict[str, Any]  # Those that both kernels take.

    def slots_between(self, first: Any, end: Any) -> tuple[Any, Any]:
        """Each request's start in a list of the slots of these keys, and that list."""
        keys = torch.arange(self.slots.shape[1], device=self.slots.device)
        starts = torch.nn.functional.pad((end - first).cumsum(0), (1, 0)).int()
        return starts, self.slots[(keys >= first[:, None]) & (keys < end[:, None])]


def _power_of_two_from(count: int) -> int:
    return 1 << (count - 1).bit_length()


def _splits(call: _Call, lengths: Any) -> tuple[Any, int]:
    """How many pieces each request's keys are split into, and the most, as the server chooses."""
    multiprocessors = torch.cuda.get_device_properties(call.q.device).multi_processor_count
    most = _DEFAULT_MOST_SPLITS
    if call.is_mla:
        useful = min(multiprocessors, -(-call.slots.shape[1] // _LEAST_MLA_SPLIT_KEYS))
        most = max(most, _power_of_two_from(useful))
    splits = torch.empty_like(lengths)
    sizes = (len(lengths), 1, call.q.shape[1], call.v_buffer.shape[1], most, multiprocessors)
    _metadata.get_num_kv_splits_triton[(1,)](
        splits, lengths, *sizes, MAX_NUM_SEQ=max(_power_of_two_from(len(lengths)), 256)
    )
    return splits, most


def _plan_decode(call: _Call) -> Callable[[], object]:
    seen = call.lengths if call.window_left < 0 else call.lengths.clamp(max=call.window_left + 1)
    splits, most = _splits(call, seen.contiguous())
    requests, heads, value_size = call.out.shape
    return functools.partial(
        _decode.decode_attention_fwd,
        *(call.q, call.k_buffer, call.v_buffer, call.out),
        *call.slots_between(call.lengths - seen, call.lengths),
        attn_logits=call.q.new_empty((requests, heads, most, value_size), dtype=torch.float32),
        attn_lse=call.q.new_empty((requests, heads, most), dtype=torch.float32),
        num_kv_splits=splits,
        max_kv_splits=most,
        has_mla=call.is_mla,
        use_pdl=torch.cuda.get_device_capability(call.q.device) >= (9, 0),
        **call.options,
    )


def _plan_extend(call: _Call, bounds: Any, causal: bool) -> Callable[[], object]:
    """The kernel reads only the prefix from the cache. It gets the new tokens' keys as tensors."""
    if call.window_left == 0:
        raise kvassay.Unsupported("its extend kernel takes a window of 0 for none")
    prefixes = call.lengths - bounds.diff()
    _, new_slots = call.slots_between(prefixes, call.lengths)

    def new_tokens(buffer: Any, descale: str) -> Any:
        rows = buffer.view(torch.uint8)[new_slots].view(buffer.dtype)
        return rows.to(call.q.dtype) * call.options[descale]

    return functools.partial(
        _extend.extend_attention_fwd,
        *(call.q, new_tokens(call.k_buffer, "k_scale"), new_tokens(call.v_buffer, "v_scale")),
        *(call.out, call.k_buffer, call.v_buffer, bounds.contiguous()),
        *call.slots_between(torch.zeros_like(prefixes), prefixes),
        custom_mask=None,
        is_causal=causal,
        mask_indptr=None,
        max_len_extend=int(bounds.diff().max()),
        sliding_window_size=call.window_left,
        **call.options,
    )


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
    sinks: Any,
    window_left: int,
    causal: bool,
) -> Any:
    def plan() -> tuple[Callable[[], object], Any]:
        decline_unusual_call(q, v_cache, cache_seqlens, page_table, cu_seqlens_q)
        _, page_size, _, value_size = v_cache.shape
        if qv is None:
            queries, keys, values = q.contiguous(), k_cache.contiguous(), v_cache.contiguous()
        else:
            queries, keys = joined_for_mla(q, qv, k_cache, v_cache)
            values = keys[..., :value_size]
        in_page = torch.arange(page_size, device=q.device)
        call = _Call(
            q=queries,
            k_buffer=keys.flatten(0, 1),
            v_buffer=values.flatten(0, 1),
            out=q.new_empty((*q.shape[:2], value_size)),
            slots=(page_table[:, :, None].long() * page_size + in_page).flatten(1),
            lengths=cache_seqlens,
            window_left=-1 if window_left >= 2**30 else window_left,
            is_mla=qv is not None,
            options={
                "sm_scale": queries.shape[2] ** -0.5,
                "k_scale": one_descale(k_descale),
                "v_scale": one_descale(v_descale),
                "sinks": None if sinks is None else sinks.float().contiguous(),
            },
        )
        if len(q) == len(cache_seqlens):
            return _plan_decode(call), call.out
        return _plan_extend(call, query_bounds(q, cache_seqlens, cu_seqlens_q), causal), call.out

    attend, out = planned(plan)
    attend()
    return out


# Triton compiles a kernel for each head size and each number of heads in a group. A group of 20
# ends in a tile of heads that is only partly filled.
paged = kvassay.kernel(
    "attention_paged",
    **PAGED_SUPPORT,
    recompiles={"head_dim": [128], "value_dim": [128], "heads": [4, 40], "kv_heads": [1, 2, 4]},
    compile_time=120,
)(_paged)
paged._when_timed = kvassay.kernel("attention_paged", **TIMED_SUPPORT)(_paged)
