"""The bookkeeping of a KV cache: handing out slots, listing them, and moving or storing rows.

A slot table has a row for each request, which holds the slot of each of that request's tokens.
"""

from typing import Any

import numpy as np

from .. import Choice, In, Index, InOut, Lengths, Offsets, Out, op
from ._dtypes import FLOATS

_INTEGERS = "int64|int32"
_MOST_SLOTS = 2**31 - 1
_MOST_TOKENS = 1 << 20
_PAGE = Choice(16, 1, 4, 64, 256)
_CONTEXTS = [16, 700, 4096, 40960]
_TABLE: dict[str, Any] = {
    "rows": Index("batch", _INTEGERS, into="requests"),
    "table": In("requests context", "int32", values=(0, _MOST_SLOTS)),
}
_ALLOCATOR: dict[str, Any] = {
    "last_pages": Lengths("batch", "int64", least=1, most=_MOST_TOKENS),
    "free_pages": Lengths("free", "int64", least=1, most=_MOST_TOKENS),
    "page": _PAGE,
}
_LATENT_SIZES = {"latent": [512, 256, 128, 40], "rope": [64, 32, 8], "row": "latent + rope"}


@op(
    targets=Index("moves", _INTEGERS, into="slots", unique=True),
    sources=Index("moves", like="targets", into="slots"),
    caches=InOut("layers slots width", FLOATS),
    sizes={"layers": range(1, 129), "width": range(8, 8193, 8)},
    workloads={"verify": {"moves": 256, "layers": 32, "slots": 1024, "width": 1024}},
)
def move_kv_rows(targets: Any, sources: Any, caches: Any) -> None:
    """Gives each target slot the row that its source had before the call, in every layer."""
    caches[:, targets] = caches[:, sources]


@op(
    **_TABLE,
    offsets=Offsets("batch", "int32", total="tokens"),
    starts=Lengths("batch", "int32", most="spare", optional=True),
    slots=Out("tokens", _INTEGERS),
    sizes={"tokens": range(32769), "spare": range(1025), "context": _CONTEXTS},
    constraints=["tokens + spare <= context"],
    workloads={"decode": {"batch": 64, "requests": 64, "tokens": 16384, "context": 40960}},
)
def list_kv_slots(rows: Any, table: Any, offsets: Any, starts: Any, tokens: int) -> Any:
    """Packs a run of each request's slots, from its start or from 0, into one list."""
    lengths = np.diff(offsets)
    shifts = (0 if starts is None else starts) - offsets[:-1]
    return table[np.repeat(rows, lengths), np.arange(tokens) + np.repeat(shifts, lengths)]


@op(
    **_TABLE,
    lengths=Lengths("batch", "int32", most="context"),
    page=_PAGE,
    pages=InOut("batch width", "int32"),
    sizes={"width": range(1, 1025), "context": "width * page"},
)
def list_kv_pages(rows: Any, table: Any, lengths: Any, pages: Any, page: int, width: int) -> None:
    """Writes the pages that each request uses, and leaves the rest of its row alone."""
    is_used = np.arange(width) * page < lengths[:, None]
    pages[is_used] = table[rows, ::page][is_used] // page


@op(
    **_TABLE,
    lengths=Lengths("batch", _INTEGERS, most="context"),
    slots=Out("batch", like="lengths"),
)
def last_kv_slots(rows: Any, table: Any, lengths: Any) -> Any:
    """Gives the slot of each request's last token, or -1 for a request without tokens."""
    return np.where(lengths > 0, table[rows, lengths - 1], -1)


@op(
    rows=Index("batch", "int64", into="requests", unique=True),
    prefix_lengths=Lengths("batch", "int64", most="spare"),
    prefixes=Lengths("batch spare", "int64", most=_MOST_SLOTS),
    offsets=Offsets("batch", "int64", total="tokens"),
    new_slots=Lengths("tokens", "int64", most=_MOST_SLOTS),
    table=InOut("requests context", "int32"),
    sizes={"context": _CONTEXTS},
    constraints=["tokens + spare <= context"],
)
def record_kv_slots(
    rows: Any, prefix_lengths: Any, prefixes: Any, offsets: Any, new_slots: Any, table: Any
) -> None:
    """Writes the slots of each request's cached prefix, and then its new ones, into its row."""
    for request, row in enumerate(rows):
        new = new_slots[offsets[request] : offsets[request + 1]]
        slots = np.concatenate([prefixes[request, : prefix_lengths[request]], new])
        table[row, : len(slots)] = slots


def _allocated(cached: Any, counts: Any, last_pages: Any, free_pages: Any, page: int) -> Any:
    """A request fills its last page, and then takes free ones. The first request chooses first."""
    owned = -(-cached // page)
    wanted = -(-(cached + counts) // page) - owned
    request = np.repeat(np.arange(len(counts)), counts)
    positions = np.arange(len(request)) + (cached - (counts.cumsum() - counts))[request]
    nth_new = positions // page - owned[request]
    new_pages = free_pages[np.maximum((wanted.cumsum() - wanted)[request] + nth_new, 0)]
    return np.where(nth_new < 0, last_pages[request], new_pages) * page + positions % page


@op(
    cached=Lengths("batch", "int64", most=_MOST_TOKENS),
    offsets=Offsets("batch", "int64", total="tokens"),
    **_ALLOCATOR,
    slots=Out("tokens", "int64"),
    sizes={"tokens": range(65537), "free": "tokens // page + batch + 1"},
    workloads={"prefill": {"batch": 16, "tokens": 16384, "page": 16}},
)
def allocate_for_prefill(
    cached: Any, offsets: Any, last_pages: Any, free_pages: Any, page: int
) -> Any:
    """Gives a slot to each new token of requests that already have `cached` tokens."""
    return _allocated(cached, np.diff(offsets), last_pages, free_pages, page)


@op(
    cached=Lengths("batch", "int64", most=_MOST_TOKENS),
    **_ALLOCATOR,
    slots=Out("batch", "int64"),
    sizes={"free": "batch + 1"},
    workloads={"decode": {"batch": 256, "page": 16}},
)
def allocate_for_decode(cached: Any, last_pages: Any, free_pages: Any, page: int) -> Any:
    """Gives a slot to the one new token of each request."""
    return _allocated(cached, np.ones_like(cached), last_pages, free_pages, page)


@op(
    latents=In("tokens latent", FLOATS),
    ropes=In("tokens rope", like="latents"),
    slots=Index("tokens", _INTEGERS, into="pool", unique=True),
    cache=InOut("pool row", like="latents"),
    sizes=_LATENT_SIZES,
    workloads={"prefill": {"tokens": 2048, "pool": 16384, "latent": 512, "rope": 64}},
)
def store_latent_rows(latents: Any, ropes: Any, slots: Any, cache: Any) -> None:
    """Puts each token's latent, and then its rotary part, into its slot of an MLA cache."""
    cache[slots] = np.concatenate([latents, ropes], axis=1)


@op(
    slots=Index("tokens", _INTEGERS, into="pool"),
    cache=In("pool row", FLOATS),
    latents=Out("tokens latent", like="cache"),
    ropes=Out("tokens rope", like="cache"),
    sizes=_LATENT_SIZES,
)
def load_latent_rows(slots: Any, cache: Any, latent: int) -> tuple[Any, Any]:
    """Takes each token's latent and its rotary part from its slot of an MLA cache."""
    return cache[slots, :latent], cache[slots, latent:]


@op(
    latents=In("tokens heads latent", FLOATS),
    ropes=In("tokens rope_heads rope", like="latents"),
    out=Out("tokens heads row", like="latents"),
    sizes=_LATENT_SIZES
    | {"heads": range(1, 129), "shared": [0, 1], "rope_heads": "heads - shared * (heads - 1)"},
)
def join_latent_heads(latents: Any, ropes: Any, rope: int) -> Any:
    """Appends a rotary part to each head, which is its own or one that all heads share."""
    return np.concatenate([latents, np.broadcast_to(ropes, (*latents.shape[:2], rope))], axis=2)
