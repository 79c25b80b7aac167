"""FlashInfer's appends to a paged cache."""

from typing import Any

import torch

import kvassay
from kvassay.catalogue import pages

from ._shared import CUDA, NOT_EMPTY, TRITON, function

_APPEND: dict[str, Any] = CUDA | {"far_offsets": True, "limits": {"tokens": NOT_EMPTY}}


def _page_lists(places: Any, table: Any, page: int) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Each token's request and position, and the table as lists of full pages."""
    batch, width = table.shape
    starts = torch.arange(batch + 1, dtype=torch.int32, device=table.device) * width
    tokens = (places // (width * page), places % (width * page))
    return tokens, (table.flatten().contiguous(), starts, starts.new_full((batch,), page))


@kvassay.kernel(
    pages.append_to_pages,
    **_APPEND,
    dtypes=["float16", "bfloat16", "float8_e4m3fn"],
    strides="rows",
)
def append_to_pages(k: Any, v: Any, places: Any, table: Any, k_cache: Any, v_cache: Any) -> None:
    if k_cache.stride() != v_cache.stride():
        raise kvassay.Unsupported("the two caches have the same strides")
    tokens, lists = _page_lists(places, table, k_cache.shape[1])
    function("page.append_paged_kv_cache")(k, v, *tokens, (k_cache, v_cache), *lists)


@kvassay.kernel(
    pages.append_latent_to_pages,
    **_APPEND,
    dtypes=["float16", "bfloat16", "float8_e4m3fn"],
    strides="rows",
)
def append_latent_to_pages(
    latent: Any, rope: Any, places: Any, table: Any, latent_cache: Any, rope_cache: Any
) -> None:
    tokens, lists = _page_lists(places, table, latent_cache.shape[1])
    append = function("page.append_paged_mla_kv_cache")
    append(latent, rope, *tokens, latent_cache, rope_cache, *lists)


@kvassay.kernel(pages.appended_positions, **TRITON, strides="contiguous")
def appended_positions(offsets: Any, lengths: Any, requests: Any, positions: Any) -> None:
    fill = function("page.get_batch_indices_positions")
    fill(offsets, lengths, len(requests), requests, positions)
