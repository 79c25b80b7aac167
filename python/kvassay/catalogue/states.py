"""Merges of attention states.

A state is the output of attention over some of the keys, with the log of its softmax's denominator,
which is called its lse. That log is natural, or to base 2 if `base_two` is set.
"""

import math
from typing import Any

import numpy as np

from .. import Choice, In, InOut, Offsets, Out, op
from ._dtypes import FLOATS

_BASE = Choice(False, True)
_SIZES = {"heads": range(1, 129), "dim": [32, 64, 96, 128, 256, 512]}
_OTHER: dict[str, Any] = {
    "other": In("tokens heads dim", like="state"),
    "other_lse": In("tokens heads", "float32"),
}
_MERGED: dict[str, Any] = {
    "out": Out("tokens heads dim", like="state"),
    "out_lse": Out("tokens heads", "float32"),
}


def _merged(states: Any, lses: Any, base_two: bool) -> tuple[Any, Any]:
    """Merges along the first axis."""
    unit = math.log(2) if base_two else 1.0
    largest = lses.max(axis=0)
    weights = np.exp((lses - largest) * unit)
    total = weights.sum(axis=0)
    return (states * (weights / total)[..., None]).sum(axis=0), largest + np.log(total) / unit


@op(
    state=In("tokens heads dim", FLOATS),
    lse=In("tokens heads", "float32"),
    **_OTHER,
    base_two=_BASE,
    **_MERGED,
    sizes=_SIZES,
    workloads={"prefill": {"tokens": 2048, "heads": 32, "dim": 128}},
)
def merge_two_states(
    state: Any, lse: Any, other: Any, other_lse: Any, base_two: bool
) -> tuple[Any, Any]:
    """Merges two attention states into the state of all their keys."""
    return _merged(np.stack([state, other]), np.stack([lse, other_lse]), base_two)


@op(
    state=InOut("tokens heads dim", FLOATS),
    lse=InOut("tokens heads", "float32"),
    **_OTHER,
    mask=In("tokens", "bool", optional=True),
    base_two=_BASE,
    sizes=_SIZES,
)
def merge_state_in_place(
    state: Any, lse: Any, other: Any, other_lse: Any, mask: Any, base_two: bool
) -> None:
    """Merges another attention state into the first, for the tokens that the mask chooses."""
    chosen = slice(None) if mask is None else mask
    out, out_lse = merge_two_states(state, lse, other, other_lse, base_two)
    state[chosen], lse[chosen] = out[chosen], out_lse[chosen]


@op(
    state=In("tokens parts heads dim", FLOATS),
    lse=In("tokens parts heads", "float32"),
    base_two=_BASE,
    **_MERGED,
    sizes=_SIZES | {"parts": range(1, 257)},
    workloads={"decode": {"tokens": 64, "parts": 16, "heads": 32, "dim": 128}},
)
def merge_many_states(state: Any, lse: Any, base_two: bool) -> tuple[Any, Any]:
    """Merges the same number of attention states for each token."""
    return _merged(state.swapaxes(0, 1), lse.swapaxes(0, 1), base_two)


@op(
    state=In("parts heads dim", FLOATS),
    lse=In("parts heads", "float32"),
    offsets=Offsets("tokens", "int32", total="parts"),
    base_two=_BASE,
    **_MERGED,
    sizes=_SIZES,
)
def merge_ragged_states(
    state: Any, lse: Any, offsets: Any, base_two: bool, tokens: int
) -> tuple[Any, Any]:
    """Merges each token's run of attention states. A token without any gets 0, and any lse."""
    out = np.zeros((tokens, *state.shape[1:]))
    out_lse = np.full((tokens, lse.shape[1]), np.nan)
    for token in np.flatnonzero(np.diff(offsets)):
        own = slice(offsets[token], offsets[token + 1])
        out[token], out_lse[token] = _merged(state[own], lse[own], base_two)
    return out, out_lse
