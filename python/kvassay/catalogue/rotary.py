"""Rotary position embeddings of q and k. They rotate the first `rotary` values of each head."""

from typing import Any

import numpy as np

from .. import Choice, Float, In, Index, InOut, Offsets, Out, op
from ._dtypes import FLOATS

_INTEGERS = "int64|int32"
_HEADS: dict[str, Any] = {
    "sizes": {
        "heads": range(1, 129),
        "kv_heads": range(1, 33),
        "dim": [64, 80, 96, 128, 256],
        "rotary": [16, 20, 24, 32, 48, 64, 96, 128, 256],
    },
    "constraints": ["rotary <= dim"],
}
_PREFILL = {"tokens": 2048, "heads": 32, "kv_heads": 8, "dim": 128, "rotary": 128}
_INPUTS: dict[str, Any] = {
    "q": In("tokens heads dim", FLOATS),
    "k": In("tokens kv_heads dim", like="q"),
}
_FROM_BASE: dict[str, Any] = {
    "base": Float(1e4, 1e6),
    "interleaved": Choice(False, True),
    "q_out": Out("tokens heads dim", like="q"),
    "k_out": Out("tokens kv_heads dim", like="q"),
}


def rotated(x: Any, cos: Any, sin: Any, interleaved: bool) -> Any:
    """A pair is two neighbours if `interleaved`, and otherwise a value of each half, as in NeoX."""
    pairs = cos.shape[1]
    firsts = slice(0, 2 * pairs, 2) if interleaved else slice(0, pairs)
    seconds = slice(1, 2 * pairs, 2) if interleaved else slice(pairs, 2 * pairs)
    a, b, cos, sin = x[..., firsts], x[..., seconds], cos[:, None], sin[:, None]
    out = x.copy()
    out[..., firsts] = a * cos - b * sin
    out[..., seconds] = a * sin + b * cos
    return out


def _rotated_from_base(
    q: Any, k: Any, positions: Any, base: float, rotary: int, interleaved: bool
) -> tuple[Any, Any]:
    angles = positions[:, None] * base ** (-np.arange(0, rotary, 2) / rotary)
    cos, sin = np.cos(angles), np.sin(angles)
    return rotated(q, cos, sin, interleaved), rotated(k, cos, sin, interleaved)


@op(
    q=InOut("tokens heads dim", FLOATS),
    k=InOut("tokens kv_heads dim", like="q"),
    table=In("context rotary", "float32", values=(-1.0, 1.0)),
    positions=Index("tokens", _INTEGERS, into="context"),
    interleaved=Choice(False, True),
    workloads={"prefill": _PREFILL, "decode": _PREFILL | {"tokens": 64}},
    **_HEADS,
)
def rope_from_table(q: Any, k: Any, table: Any, positions: Any, interleaved: bool) -> None:
    """Rotates q and k in place. A position's row of the table holds its cosines, then its sines."""
    cos, sin = np.split(table[positions], 2, axis=1)
    q[...] = rotated(q, cos, sin, interleaved)
    k[...] = rotated(k, cos, sin, interleaved)


@op(
    **_INPUTS,
    positions=In("tokens", _INTEGERS, values=(0, 8191)),
    **_FROM_BASE,
    workloads={"prefill": _PREFILL},
    **_HEADS,
)
def rope_from_base(
    q: Any, k: Any, positions: Any, base: float, rotary: int, interleaved: bool
) -> tuple[Any, Any]:
    """Rotates pair i of q and k by the angle position * base ** (-2 * i / rotary)."""
    return _rotated_from_base(q, k, positions, base, rotary, interleaved)


@op(
    **_INPUTS,
    offsets=Offsets("batch", _INTEGERS, total="tokens"),
    first_positions=In("batch", like="offsets", values=(0, 8191)),
    **_FROM_BASE,
    **_HEADS,
)
def rope_ragged(
    q: Any, k: Any, offsets: Any, first_positions: Any, base: float, rotary: int, interleaved: bool
) -> tuple[Any, Any]:
    """Is `rope_from_base` for packed requests, whose positions count up from a given first one."""
    positions = np.arange(len(q)) + np.repeat(first_positions - offsets[:-1], np.diff(offsets))
    return _rotated_from_base(q, k, positions, base, rotary, interleaved)


@op(
    q=InOut("tokens heads dim", FLOATS),
    k=InOut("tokens kv_heads dim", like="q"),
    table=In("context rotary", "float32", values=(-1.0, 1.0)),
    positions=Index("3 tokens", "int64", into="context"),
    interleaved=Choice(False, True),
    take_turns=Choice(False, True),
    sizes=_HEADS["sizes"] | {"spatial": range(1, 43)},
    constraints=["rotary <= dim", "6 * spatial <= rotary"],
)
def rope_three_axes(
    q: Any,
    k: Any,
    table: Any,
    positions: Any,
    interleaved: bool,
    take_turns: bool,
    rotary: int,
    spatial: int,
) -> None:
    """Is `rope_from_table` with a time, a height and a width, which share out the pairs."""
    # Height and width own `spatial` pairs each. Those come last, or take turns with time's first.
    pairs = np.arange(rotary // 2)
    if take_turns:
        axes = np.where(pairs < 3 * spatial, pairs % 3, 0)
    else:
        axes = np.repeat([0, 1, 2], [len(pairs) - 2 * spatial, spatial, spatial])
    cos, sin = (half[positions[axes].T, pairs] for half in np.split(table, 2, axis=1))
    q[...] = rotated(q, cos, sin, interleaved)
    k[...] = rotated(k, cos, sin, interleaved)
