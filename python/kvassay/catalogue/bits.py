"""Packs flags, such as those of an attention mask, into bytes."""

from typing import Any

import numpy as np

from .. import Choice, In, Offsets, Out, op

_ORDER = Choice("big", "little")


@op(
    flags=In("count", "bool"),
    order=_ORDER,
    packed=Out("(count+7)//8", "uint8"),
    workloads={"mask": {"count": 1 << 20}},
)
def pack_bits(flags: Any, order: Any) -> Any:
    """Packs eight flags into each byte. With the order `big`, the first is the highest bit."""
    return np.packbits(flags, bitorder=order)


@op(
    flags=In("count", "bool"),
    offsets=Offsets("segments", "int32", total="count"),
    order=_ORDER,
    packed=Out("count//8+segments", "uint8"),
    packed_offsets=Out("segments+1", "int32"),
)
def pack_segment_bits(flags: Any, offsets: Any, order: Any, segments: int) -> tuple[Any, Any]:
    """Packs each segment's flags into bytes of its own. The bytes after the last segment are 0."""
    parts = [np.packbits(each, bitorder=order) for each in np.split(flags, offsets[1:-1])]
    ends = np.cumsum([0, *map(len, parts)])
    return np.pad(np.concatenate(parts), (0, len(flags) // 8 + segments - ends[-1])), ends
