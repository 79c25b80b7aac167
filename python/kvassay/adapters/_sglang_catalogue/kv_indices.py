"""SGLang's kernels for the bookkeeping of its KV cache, launched as its server launches them."""

from typing import Any

import torch

from ... import Unsupported, kernel
from ...catalogue import kv_indices
from .._sglang_import import is_newest_interface, next_power_of_two, ops
from .common import BFLOAT16, CUDA, POSITIVE, TRITON

_CONTEXTS = {"context": [16, 700, 40960]}
_LATENTS: dict[str, Any] = {"recompiles": {"latent": [512, 40], "rope": [64, 8]}}
_PAGES: dict[str, Any] = {"recompiles": {"page": [1, 16, 64]}}


def _addresses(tensors: Any, device: Any) -> Any:
    return torch.tensor([each.data_ptr() for each in tensors], dtype=torch.uint64, device=device)


@kernel(
    kv_indices.move_kv_rows,
    **TRITON,
    dtypes="bfloat16|int64",
    recompiles={"moves": [2, 7, 128], "width": [64, 576, 2048, 4096]},
)
def move_kv_rows(targets: Any, sources: Any, caches: Any) -> None:
    row_bytes = caches.shape[2] * caches.element_size()
    # These are the tiles that the server's pool chooses.
    tile, warps = (512, 8) if row_bytes >= 8192 else (256 if row_bytes >= 4096 else 128, 4)
    ops("kvcache.cache_move").copy_all_layer_kv_cache_func(
        _addresses(caches, caches.device),
        torch.full((len(caches),), row_bytes, device=caches.device),
        targets,
        sources,
        len(targets),
        next_power_of_two(len(targets)),
        {"bytes_per_tile": tile, "byte_tiles": -(-row_bytes // tile), "num_warps": warps},
    )


def _index_kernels() -> Any:
    return ops("attention.kv_indices" if is_newest_interface() else "kvcache.kv_indices")


@kernel(kv_indices.list_kv_slots, **TRITON, recompiles=_CONTEXTS)
def list_kv_slots(rows: Any, table: Any, offsets: Any, starts: Any, slots: Any) -> None:
    launch = _index_kernels().create_flashinfer_kv_indices_triton[(len(rows),)]
    launch(table, rows, offsets.diff(), offsets, starts, slots, table.stride(0))


@kernel(
    kv_indices.list_kv_slots.renamed("list_kv_slots_of_chunks"),
    **TRITON,
    dtypes="int64",
    recompiles=_CONTEXTS,
)
def list_kv_slots_of_chunks(rows: Any, table: Any, offsets: Any, starts: Any, slots: Any) -> None:
    starts = torch.zeros_like(rows) if starts is None else starts
    launch = _index_kernels().create_chunked_prefix_cache_kv_indices[(len(rows),)]
    launch(table, rows, starts, offsets.diff(), offsets, slots, table.stride(0))


@kernel(
    kv_indices.list_kv_pages,
    **TRITON,
    dtypes="int64",
    recompiles={"page": [16, 64], "width": [3, 300]},
)
def list_kv_pages(rows: Any, table: Any, lengths: Any, page: int, pages: Any) -> None:
    blocks = _index_kernels().get_num_kv_index_blocks_flashmla(pages.shape[1], page)
    launch = _index_kernels().create_flashmla_kv_indices_triton[(len(rows), blocks)]
    launch(table, rows, lengths, None, pages, table.stride(0), pages.stride(0), page)


@kernel(kv_indices.last_kv_slots, **TRITON, dtypes="int64")
def last_kv_slots(rows: Any, table: Any, lengths: Any) -> Any:
    return ops("memory.common").get_last_loc_triton(table, rows, lengths)


@kernel(kv_indices.record_kv_slots, **TRITON, recompiles=_CONTEXTS)
def record_kv_slots(
    rows: Any, prefix_lengths: Any, prefixes: Any, offsets: Any, new_slots: Any, table: Any
) -> None:
    counts = offsets.diff()
    ops("memory.common").write_req_to_token_pool_triton[(len(rows),)](
        table,
        rows,
        _addresses(prefixes, rows.device),
        prefix_lengths,
        prefix_lengths + counts,
        counts,
        new_slots,
        table.stride(0),
    )


def _last_slots(cached: Any, last_pages: Any, page: int) -> Any:
    return torch.where(cached > 0, last_pages * page + (cached - 1) % page, -1)


def _scan_and_page(batch: int, page: int) -> tuple[int, ...]:
    """Before 1.0, the allocators were compiled for each power of two of requests."""
    return (page,) if is_newest_interface() else (next_power_of_two(batch), page)


@kernel(kv_indices.allocate_for_prefill, **TRITON, **_PAGES)
def allocate_for_prefill(
    cached: Any, offsets: Any, last_pages: Any, free_pages: Any, page: int, slots: Any
) -> None:
    last_slots = _last_slots(cached, last_pages, page)
    launch = ops("memory.allocator").alloc_extend_kernel[(len(cached),)]
    constants = _scan_and_page(len(cached), page)
    launch(cached, cached + offsets.diff(), last_slots, free_pages, slots, *constants)


@kernel(kv_indices.allocate_for_decode, **TRITON, **_PAGES)
def allocate_for_decode(
    cached: Any, last_pages: Any, free_pages: Any, page: int, slots: Any
) -> None:
    last_slots = _last_slots(cached, last_pages, page)
    launch = ops("memory.allocator").alloc_decode_kernel[(len(cached),)]
    launch(cached + 1, last_slots, free_pages, slots, *_scan_and_page(len(cached), page))


def _every_slot() -> dict[str, int]:
    """Since 1.0, slot 0 is taken for padding unless the caller says otherwise."""
    return {"reserved_skip_index": -1} if is_newest_interface() else {}


@kernel(kv_indices.store_latent_rows, **CUDA, **BFLOAT16, **_LATENTS)
def store_latent_rows(latents: Any, ropes: Any, slots: Any, cache: Any) -> None:
    if torch.cuda.get_device_capability() < (9, 0):
        raise Unsupported("its bulk stores need sm_90")
    store = ops("kvcache.set_mla_kv_buffer").set_mla_kv_buffer
    store(cache, slots, latents, ropes, **_every_slot())


# It hands over to the kernel above wherever that can run.
@kernel(
    kv_indices.store_latent_rows.renamed("store_latent_rows_triton"),
    **TRITON,
    dtypes="bfloat16|int64",
    **_LATENTS,
)
def store_latent_rows_triton(latents: Any, ropes: Any, slots: Any, cache: Any) -> None:
    store = ops("kvcache.mla_buffer").set_mla_kv_buffer_triton
    store(cache, slots, latents, ropes, **_every_slot())


@kernel(
    kv_indices.load_latent_rows,
    **TRITON,
    dtypes="bfloat16|int64",
    recompiles={"latent": [512, 128], "rope": [64]},  # It needs powers of two.
)
def load_latent_rows(slots: Any, cache: Any, latents: Any, ropes: Any) -> None:
    ops("kvcache.mla_buffer").get_mla_kv_buffer_triton(cache, slots, latents, ropes)


@kernel(
    kv_indices.join_latent_heads.renamed("join_latent_keys"),
    **CUDA,
    **BFLOAT16,
    limits={"tokens": POSITIVE, "heads": [128], "shared": [1], "latent": [128], "rope": [64]},
)
def join_latent_keys(latents: Any, ropes: Any, out: Any) -> None:
    ops("attention.concat_mla").concat_mla_k(out, latents, ropes)


@kernel(
    kv_indices.join_latent_heads.renamed("join_latent_queries"),
    **CUDA,
    **BFLOAT16,
    limits={"tokens": POSITIVE, "shared": [0], "latent": [512], "rope": [64]},
)
def join_latent_queries(latents: Any, ropes: Any) -> Any:
    return ops("attention.concat_mla").concat_mla_absorb_q(latents, ropes)
