"""The layout of a ragged speculative batch, and the sizes that SGLang derives from it."""

import bisect
import enum
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ._calls import check, launch
from ._frameworks import (
    Device,
    Tensor,
    counting_to,
    device_of,
    empty,
    filled,
    framework_of,
    functions_for,
    integers_on,
)

__all__ = [
    "RaggedTargetVerifyGeometry",
    "RaggedVerifyLayout",
    "RaggedVerifyMode",
    "VerifyExtendLengths",
    "build_capture_verify_lens",
    "build_ragged_target_verify_geometry",
    "compute_target_verify_graph_key",
    "compute_uniform_extend_lengths",
    "ragged_verify_compact_enabled",
    "ragged_verify_token_rows",
    "read_ragged_verify_mode",
    "round_up_grid",
]

_MODE_VARIABLE = "SGLANG_RAGGED_VERIFY_MODE"


class RaggedVerifyMode(str, enum.Enum):
    STATIC = "static"
    CAP_ACCEPT = "cap-accept"
    COMPACT = "compact"


def read_ragged_verify_mode() -> RaggedVerifyMode:
    """The mode that SGLang's environment variable names at this moment."""
    name = os.environ.get(_MODE_VARIABLE, "static")
    try:
        return RaggedVerifyMode(name)
    except ValueError:
        names = str([each.value for each in RaggedVerifyMode])[1:-1]
        raise ValueError(f"invalid {_MODE_VARIABLE}={name!r}; expected one of {names}") from None


def ragged_verify_compact_enabled() -> bool:
    return read_ragged_verify_mode() is RaggedVerifyMode.COMPACT


def round_up_grid(total: int, grid: Sequence[int]) -> int:
    """The smallest tier of the ascending `grid` that holds `total` tokens."""
    place = bisect.bisect_left(grid, total)
    if place < len(grid):
        return grid[place]
    if place == 0:
        raise ValueError("round_up_grid requires a non-empty grid")
    raise ValueError(
        f"total {total} exceeds max grid tier {grid[-1]}; the caller must reject this batch before "
        "selecting a graph tier"
    )


def _lay_out(verify_lens: Tensor, **arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Gives the lengths, their running sum, and each request's start."""
    requests = verify_lens.shape[0] if verify_lens.ndim > 0 else 0
    rows = max(arguments.get("padded_bs", requests), 0)
    lengths, offsets, starts = (
        empty((count,), "int32", device_of(verify_lens)) for count in (rows, rows + 1, rows)
    )
    results = {"padded_lens": lengths, "qo_indptr": offsets, "extend_start_loc": starts}
    launch("verify_layout", {"verify_lens": verify_lens, **arguments, **results})
    return lengths, offsets, starts


@dataclass(frozen=True)
class RaggedVerifyLayout:
    verify_lens: Tensor
    graph_num_tokens: int
    extend_start_loc: Tensor
    qo_indptr_device: Tensor
    verify_lens_cpu: list[int] | None = None
    total_verify_tokens: int | None = None
    cap: int | None = None

    def __post_init__(self) -> None:
        if self.verify_lens_cpu is None:
            return
        device = device_of(self.verify_lens)
        arguments = {
            "verify_lens": self.verify_lens,
            "verify_lens_cpu": self.verify_lens_cpu,
            "total_verify_tokens": self.total_verify_tokens,
            "graph_num_tokens": self.graph_num_tokens,
            "cap": self.cap,
            "padded_lens": empty((self.bs,), "int32", device),
            "qo_indptr": self.qo_indptr_device,
            # The caller's own may be a view of the running sum.
            "extend_start_loc": empty(self.extend_start_loc.shape, "int32", device),
        }
        check("verify_layout", arguments)

    @property
    def bs(self) -> int:
        return int(self.verify_lens.shape[0])

    def is_full_block(self, verify_num_draft_tokens: int) -> bool:
        full = self.bs * verify_num_draft_tokens
        return self.total_verify_tokens == self.graph_num_tokens == full

    @classmethod
    def from_verify_lens(
        cls,
        *,
        verify_lens_cpu: Sequence[int],
        device: Device,
        grid: Sequence[int],
        graph_num_tokens_floor: int = 0,
    ) -> "RaggedVerifyLayout":
        """Takes the smallest tier of the ascending `grid` that holds the batch and the floor."""
        on_host = [int(length) for length in verify_lens_cpu]
        lengths, offsets, starts = _lay_out(
            integers_on(device, on_host, "int64"),
            verify_lens_cpu=on_host,
            grid=grid,
            graph_num_tokens_floor=graph_num_tokens_floor,
        )
        tier = round_up_grid(max(sum(on_host), graph_num_tokens_floor), grid)
        return cls(lengths, tier, starts, offsets, on_host, sum(on_host))

    @classmethod
    def from_verify_lens_device(
        cls, *, verify_lens: Tensor, graph_num_tokens: int
    ) -> "RaggedVerifyLayout":
        """It does not wait for the GPU, and so cannot check the lengths."""
        lengths, offsets, starts = _lay_out(verify_lens, graph_num_tokens=graph_num_tokens)
        return cls(lengths, graph_num_tokens, starts, offsets)

    def padded_to_bucket(self, *, padded_bs: int, cap: int | None = None) -> "RaggedVerifyLayout":
        """Hands the tier's unused tokens to the rows of padding, or else to the last request."""
        tier = self.graph_num_tokens
        lengths, offsets, starts = _lay_out(
            self.verify_lens, graph_num_tokens=tier, padded_bs=padded_bs, cap=cap
        )
        total = tier if cap is None else None
        return RaggedVerifyLayout(lengths, tier, starts, offsets, None, total, cap)


def build_capture_verify_lens(
    *, num_tokens: int, num_slots: int, num_draft_tokens: int
) -> list[int]:
    """Deals a graph's tokens evenly to its rows. The first rows take the remainder."""
    if not 1 <= num_slots <= num_tokens:
        raise ValueError(
            f"capture layout needs 1 <= num_slots <= num_tokens, got {num_slots=}, {num_tokens=}"
        )
    lengths = [len(range(row, num_tokens, num_slots)) for row in range(num_slots)]
    if lengths[0] > num_draft_tokens:
        raise ValueError(
            f"capture layout cannot pack {num_tokens=} into {num_slots} rows of at most "
            f"{num_draft_tokens} tokens"
        )
    return lengths


def ragged_verify_token_rows(layout: RaggedVerifyLayout, num_tokens: int) -> Tensor:
    """Each packed token's request. A token of padding after the last request gets `layout.bs`."""
    ends = layout.qo_indptr_device[1:]
    return functions_for(ends).searchsorted(ends, counting_to(num_tokens, like=ends), side="right")


@dataclass
class RaggedTargetVerifyGeometry:
    """The lengths that attention takes, once the verified tokens are in the cache."""

    cache_seqlens_int32: Tensor
    cu_seqlens_q: Tensor
    cu_seqlens_k: Tensor
    max_seq_len_q: int | None


def _as_int32(tensor: Tensor) -> Tensor:
    return tensor.int() if framework_of(tensor) == "torch" else tensor.astype("int32", copy=False)


def build_ragged_target_verify_geometry(
    *, seq_lens: Tensor, layout: RaggedVerifyLayout
) -> RaggedTargetVerifyGeometry:
    """`seq_lens` counts each request's tokens before this step."""
    keys = _as_int32(seq_lens + layout.verify_lens)
    key_offsets = filled((layout.bs + 1,), "int32", device_of(keys), 0)
    key_offsets[1:] = keys.cumsum(0)
    longest = None if layout.verify_lens_cpu is None else max(layout.verify_lens_cpu)
    return RaggedTargetVerifyGeometry(
        keys, _as_int32(layout.qo_indptr_device), key_offsets, longest
    )


def compute_target_verify_graph_key(
    *, bs: int, num_draft_tokens: int, ragged_layout: RaggedVerifyLayout | None
) -> tuple[int, int]:
    """The number by which the batch's graph is looked up, and the tokens that this graph has."""
    full = bs * num_draft_tokens
    if ragged_layout is None:
        return bs, full
    tier, total = ragged_layout.graph_num_tokens, ragged_layout.total_verify_tokens
    if tier > full:
        raise AssertionError(
            f"ragged verify graph_num_tokens={tier} exceeds full block num_draft*bs={full}"
        )
    if total is not None and total > tier:
        raise AssertionError(
            f"ragged verify total_verify_tokens={total} exceeds the round-up bucket "
            f"graph_num_tokens={tier}"
        )
    return tier, tier


@dataclass(frozen=True)
class VerifyExtendLengths:
    seq_lens_extended: Tensor
    seq_lens_cpu_extended: list[int] | None
    extend_seq_lens_cpu: list[int]
    num_tokens: int
    extend_start_loc: Tensor | None


def compute_uniform_extend_lengths(
    *, seq_lens: Tensor, seq_lens_cpu: Sequence[int] | None, extend_len: int
) -> VerifyExtendLengths:
    """The lengths of a batch that is not ragged: every request grows by `extend_len` tokens."""
    growth = [extend_len] * len(seq_lens)
    on_host = None if seq_lens_cpu is None else [length + extend_len for length in seq_lens_cpu]
    return VerifyExtendLengths(seq_lens + extend_len, on_host, growth, sum(growth), None)
