"""Finds where, in the tensors of the project's call, a wrong value or a stray write lies."""

import dataclasses
import sys
from collections.abc import Callable, Container
from typing import Any

import numpy

from .._frameworks import dtype_name, framework_of
from .._reproducer_runtime import Guarded, from_bits, on_host
from .arguments import address_of
from .recording import Demand, Recording
from .wrong_values import MOST_DEMANDS


@dataclasses.dataclass
class Run:
    """One call of the plug-in's kernel."""

    placed: dict[str, Guarded]
    filler: bytes
    recording: Recording | None = None
    live: dict[str, Any] = dataclasses.field(default_factory=dict)  # Arguments, and then results.
    after: dict[str, Any] = dataclasses.field(default_factory=dict)  # Their values at the return.


def _paint(tensor: Any, values: Any) -> None:
    values = values.reshape(tuple(tensor.shape))
    if framework_of(tensor) == "torch":
        tensor.copy_(sys.modules["torch"].from_numpy(values))
    else:
        tensor[...] = values


def traced(
    demands: list[Demand], run: Run, name: str, run_again: Callable[..., Run]
) -> list[Demand]:
    """The demands on the project's tensor `name`, if the plug-in copies their elements from it.

    A plug-in may slice, transpose or gather what it gets. So the tensor is overwritten with
    two marks, once for each bit of a position, and the marks that arrive spell the positions.
    """
    values, tensor = run.after[name], run.live[name]
    got = numpy.array([each.got for each in demands])
    if not (numpy.isin(got, values) | (numpy.isnan(got) & numpy.isnan(values).any())).all():
        return []
    marks = numpy.array([0, 1] if dtype_name(tensor) == "bool" else [2, 5])
    positions = numpy.arange(len(values))

    def arriving(bits: Any) -> Any:
        painted = run_again(run.filler, at_return=lambda live: _paint(live[name], marks[bits]))
        return painted.placed[demands[0].tensor].values()[[each.index[0] for each in demands]]

    if any((arriving(positions * 0 + bit) != marks[bit]).any() for bit in (0, 1)):
        return []
    found = numpy.zeros(len(demands), "int64")
    for bit in range((len(values) - 1).bit_length()):
        found |= (arriving(positions >> bit & 1) == marks[1]).astype("int64") << bit
    if found.max() >= len(values) or not numpy.array_equal(values[found], got, equal_nan=True):
        return []
    indices = [tuple(map(int, numpy.unravel_index(at, tuple(tensor.shape)))) for at in found]
    return [
        dataclasses.replace(each, tensor=name, index=index)
        for each, index in zip(demands, indices, strict=True)
    ]


def with_stray_writes(run: Run, outputs: Container[str]) -> Recording | None:
    """The run's recording with demands on the memory that it should not have changed, if any."""
    if run.recording is None:
        return None
    for name, placed in run.placed.items():
        changed = numpy.unique(placed.changed_elements())
        if name in outputs:
            changed = changed[~numpy.isin(changed, placed.cells)]
        start, size = address_of(placed.buffer), placed.dtype.itemsize
        for tensor in run.recording.tensors if len(changed) else ():
            first = (tensor.address - start) // size
            if tensor.dtype != placed.name or not 0 <= first < len(placed.before) // size:
                continue
            was, now = (
                from_bits(each.view(placed.dtype), placed.name)
                for each in (placed.before, on_host(placed.buffer))
            )
            nearest = sorted(changed.tolist(), key=lambda at: abs(at - first))[:MOST_DEMANDS]
            return dataclasses.replace(
                run.recording,
                demands=[
                    Demand(tensor.name, (at - first,), now[at], was[at], was[at]) for at in nearest
                ],
                stray_writes=(int(changed[0]) - first, int(changed[-1]) - first),
                wrong_count=len(changed),
            )
    return None
