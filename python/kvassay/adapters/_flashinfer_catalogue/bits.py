"""FlashInfer's packing of attention masks."""

from typing import Any

import torch

import kvassay
from kvassay.catalogue import bits

from ._shared import CUDA, NOT_EMPTY, function

_FLAGS: dict[str, Any] = CUDA | {"alignment": 1, "limits": {"count": NOT_EMPTY}}


@kvassay.kernel(bits.pack_bits, **_FLAGS)
def pack_bits(flags: Any, order: str) -> Any:
    return function("packbits")(flags, order)


@kvassay.kernel(bits.pack_segment_bits, **_FLAGS, graphs=False)
def pack_segment_bits(flags: Any, offsets: Any, order: str) -> tuple[Any, Any]:
    packed, packed_offsets = function("segment_packbits")(flags, offsets, order)
    spare = len(flags) // 8 + len(offsets) - 1 - len(packed)
    return torch.nn.functional.pad(packed, (0, spare)), packed_offsets
