"""A call of a project's function, and what was wrong after it, as plain data."""

from dataclasses import dataclass, field
from typing import Any

ALIGNMENT = 16  # A script keeps each tensor's address modulo this many bytes.


@dataclass
class Tensor:
    name: str
    dtype: str
    values: Any  # A NumPy array of the tensor's shape, from before the call.
    strides: tuple[int, ...]  # In elements.
    address: int
    item_size: int
    place: str  # "cuda", "cpu" or "pinned"
    gap: Any  # The value that lies between its elements, and round them.


@dataclass
class Demand:
    """What one element must be, and is not."""

    tensor: str  # An expression, such as `out` or `result[1]`.
    # For a stray write, this is one number: how many elements it lies after the tensor's first.
    index: tuple[int, ...]
    got: Any
    low: Any = None  # Both bounds are NaN if it must be NaN.
    high: Any = None
    # Where several results are right, there are no bounds. The values that the demands have got are
    # then wrong together, for this reason.
    objection: str = ""


@dataclass
class Recording:
    framework: str
    function: str  # The name by which a report calls it.
    module: str  # The project's, or empty if the script holds the kernel's own source.
    imports: list[str]
    tensors: list[Tensor] = field(default_factory=list)
    objects: list[str] = field(default_factory=list)  # Statements that make the other arguments.
    call: str = ""
    demands: list[Demand] = field(default_factory=list)
    # For a stray write, the lowest and the highest position that it has changed.
    stray_writes: tuple[int, int] | None = None
    wrong_count: int = 0
    is_rare: bool = False  # Whether the call had to be repeated before it failed.
    versions: list[str] = field(default_factory=list)
