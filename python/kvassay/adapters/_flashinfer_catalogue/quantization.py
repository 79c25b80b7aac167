"""FlashInfer's quantisation in groups, on its CUDA backend."""

from typing import Any

import kvassay
from kvassay.catalogue import quantization

from ._shared import CUDA, HALVES, function

_UNALIGNED: dict[str, Any] = CUDA | {"alignment": 1}


@kvassay.kernel(
    quantization.quantize_fp8_groups,
    **_UNALIGNED,
    dtypes=HALVES,
    # Its scales that are powers of two have a floor of 1e-10, which the op's do not.
    limits={"group": [128], "power_of_two": [False]},
)
def quantize_fp8_groups(x: Any, power_of_two: bool, group: int) -> Any:
    return function("quantization.per_token_group_quant_8bit")(x, group, backend="cuda")
