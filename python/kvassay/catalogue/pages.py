"""Appends new tokens to a paged cache, through each request's list of pages.

A token's place is `request * width * page + position`, where a request has `width` pages. No two
tokens have one place.
"""

from typing import Any

import numpy as np

from .. import In, Index, InOut, Offsets, Out, op
from ._dtypes import FLOATS

_CACHE_FLOATS = f"{FLOATS}|float8_e4m3fn"
_PLACES: dict[str, Any] = {
    "places": Index("tokens", "int32", into="capacity", unique=True),
    "table": Index("batch width", "int32", into="pages", unique=True),
}
_SIZES = {
    "page": [1, 3, 16],
    "spare": range(9),
    "pages": "batch * width + spare",
    "capacity": "batch * width * page",
}
_DECODE = {"tokens": 256, "batch": 256, "width": 4, "spare": 0, "page": 16}


def _slots(places: Any, table: Any, page: int) -> tuple[Any, Any]:
    """Each token's page, and its slot in that page."""
    return table.reshape(-1)[places // page], places % page


@op(
    k=In("tokens heads dim", _CACHE_FLOATS),
    v=In("tokens heads dim", like="k"),
    **_PLACES,
    k_cache=InOut("pages page heads dim", like="k"),
    v_cache=InOut("pages page heads dim", like="k"),
    sizes=_SIZES | {"heads": range(1, 65), "dim": [64, 128, 256]},
    workloads={"decode": _DECODE | {"heads": 8, "dim": 128}},
)
def append_to_pages(
    k: Any, v: Any, places: Any, table: Any, k_cache: Any, v_cache: Any, page: int
) -> None:
    """Copies each token's keys and values to its position in its request's pages."""
    slots = _slots(places, table, page)
    k_cache[slots], v_cache[slots] = k, v


@op(
    latent=In("tokens 512", _CACHE_FLOATS),
    rope=In("tokens 64", like="latent"),
    **_PLACES,
    latent_cache=InOut("pages page 512", like="latent"),
    rope_cache=InOut("pages page 64", like="latent"),
    sizes=_SIZES,
    workloads={"decode": _DECODE},
)
def append_latent_to_pages(
    latent: Any, rope: Any, places: Any, table: Any, latent_cache: Any, rope_cache: Any, page: int
) -> None:
    """Copies each token's MLA latent and rotary key to its position in its request's pages."""
    slots = _slots(places, table, page)
    latent_cache[slots], rope_cache[slots] = latent, rope


@op(
    offsets=Offsets("batch", "int32", total="tokens"),
    lengths=In("batch", "int32", values=(8192, 1 << 20)),
    requests=Out("tokens", "int32"),
    positions=Out("tokens", "int32"),
    sizes={"tokens": range(8193)},
)
def appended_positions(offsets: Any, lengths: Any, tokens: int) -> tuple[Any, Any]:
    """Gives each new token's request and position, where the lengths count the new tokens too."""
    requests = np.repeat(np.arange(len(lengths)), np.diff(offsets))
    return requests, np.arange(tokens) + (lengths - offsets[1:])[requests]
