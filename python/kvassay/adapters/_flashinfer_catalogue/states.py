"""FlashInfer's merges of attention states, whose logs are to base 2."""

from typing import Any

import torch

import kvassay
from kvassay.catalogue import states

from ._shared import CUDA, HALVES, NOT_EMPTY, TRITON, function

_MERGE: dict[str, Any] = CUDA | {
    "dtypes": HALVES,
    "limits": {"tokens": NOT_EMPTY, "dim": [64, 128, 256, 512], "base_two": [True]},
}
# These kernels take one value at a time, so large calls are slow even on a GPU.
_TRITON_MERGE: dict[str, Any] = TRITON | {
    "dtypes": ["float16"],
    "far_offsets": False,
    "limits": {"base_two": [True]},
    "recompiles": {"heads": [1, 3], "dim": [32]},
}


def _in_triton(name: str) -> Any:
    if torch.cuda.get_device_capability()[0] != 9:
        raise kvassay.Unsupported("FlashInfer's merges in Triton are only for Hopper")
    return function(f"triton.cascade.{name}")


@kvassay.kernel(states.merge_two_states, **_MERGE)
def merge_two_states(state: Any, lse: Any, other: Any, other_lse: Any, base_two: bool) -> Any:
    return function("cascade.merge_state")(state, lse, other, other_lse)


@kvassay.kernel(states.merge_state_in_place, **_MERGE, strides={"mask": "contiguous"})
def merge_state_in_place(
    state: Any, lse: Any, other: Any, other_lse: Any, mask: Any, base_two: bool
) -> None:
    function("cascade.merge_state_in_place")(state, lse, other, other_lse, mask)


@kvassay.kernel(states.merge_many_states, **_MERGE)
def merge_many_states(state: Any, lse: Any, base_two: bool) -> Any:
    return function("cascade.merge_states")(state, lse)


@kvassay.kernel(states.merge_two_states.renamed("merge_two_states_triton"), **_TRITON_MERGE)
def merge_two_states_triton(
    state: Any, lse: Any, other: Any, other_lse: Any, base_two: bool
) -> Any:
    return _in_triton("merge_state")(state, lse, other, other_lse)


@kvassay.kernel(states.merge_many_states.renamed("merge_many_states_triton"), **_TRITON_MERGE)
def merge_many_states_triton(state: Any, lse: Any, base_two: bool) -> Any:
    return _in_triton("merge_states")(state, lse)


@kvassay.kernel(
    states.merge_state_in_place.renamed("merge_state_in_place_triton"),
    **_TRITON_MERGE,
    strides={"mask": "contiguous"},
)
def merge_state_in_place_triton(
    state: Any, lse: Any, other: Any, other_lse: Any, mask: Any, base_two: bool
) -> None:
    _in_triton("merge_state_in_place")(state, lse, other, other_lse, mask)


@kvassay.kernel(states.merge_ragged_states, **_TRITON_MERGE, strides={"offsets": "contiguous"})
def merge_ragged_states(state: Any, lse: Any, offsets: Any, base_two: bool) -> Any:
    return _in_triton("variable_length_merge_states")(state, lse, offsets)
