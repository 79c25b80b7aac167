"""Finds the elements of an op's results that are wrong, and says what each should be.

A Demand's `tensor` is here the op's name for it, and its `index` is a row-major position.
"""

from typing import Any

import numpy

from .._op import Op
from .._reference import Reference
from .._reproducer_numbers import array_of
from .._reproducer_runtime import HELD_AS
from . import NoReport
from .recording import Demand

MOST_DEMANDS = 3
_MOST_WRONG_TOGETHER = 8


def _by_distance(got: Any, low: Any, high: Any) -> Any:
    """All positions, starting with those that are furthest from their range, for their size."""
    got, low, high = (each.astype("float64") for each in (got, low, high))
    with numpy.errstate(all="ignore"):
        distance = numpy.maximum(low - got, got - high) / (abs(low) + abs(high) + 1e-300)
    return numpy.argsort(-numpy.nan_to_num(distance, nan=numpy.inf), kind="stable")


def outside_bounds(call: dict[str, Any], name: str, got: Any) -> tuple[list[Demand], int]:
    """The worst few, and how many there are in all."""
    expected = call["expected"][name]
    if "values" in expected:
        low = high = array_of(expected["values"], call["tensors"][name]["dtype"])
    else:
        low, high = array_of(expected["low"], "float64"), array_of(expected["high"], "float64")
    is_right = ((low <= got) & (got <= high)) | (numpy.isnan(low) & numpy.isnan(got))
    for key in ("unspecified", "non_finite"):
        is_right[array_of(expected.get(key, b""), "int64")] = True
    order = _by_distance(got, low, high)
    wrong = order[~is_right[order]].tolist()
    worst = wrong[:MOST_DEMANDS]
    return [Demand(name, (at,), got[at], low[at], high[at]) for at in worst], len(wrong)


def _for_reference(op: Op, call: dict[str, Any], flat: dict[str, Any]) -> dict[str, Any]:
    """Adds the sizes that the tensors' shapes show, and widens the floats."""
    arguments = {}
    for name, values in flat.items():
        tensor = call["tensors"][name]
        is_float = values.dtype.kind == "f" or tensor["dtype"] in HELD_AS
        arguments[name] = values.astype("float64" if is_float else values.dtype)
        arguments[name] = arguments[name].reshape(tensor["shape"])
        axes = op._arguments[name].get("shape", "").split()
        arguments |= dict(zip(axes, tensor["shape"], strict=False))
    return arguments | dict(call["scalars"])


def turned_down(
    op: Op, call: dict[str, Any], name: str, before: dict[str, Any], after: dict[str, Any]
) -> list[Demand]:
    """For a result that has a judge: the few values that it turns down, also in a right result."""
    reference = Reference(op)
    results = _for_reference(op, call, before | after)
    objection = reference.judge(name, results)
    if objection is None:
        return []
    right = _for_reference(op, call, before)
    if reference.compute(right) is None and reference.judge(name, right) is None:
        got, wanted = results[name].ravel(), right[name].ravel().copy()
        order = _by_distance(got, wanted, wanted)
        is_suspect = got != wanted
        if got.dtype.kind != "f":  # An index in another place may only be another right order.
            is_suspect &= ~numpy.isin(got, wanted)
        suspects = order[is_suspect[order]][:_MOST_WRONG_TOGETHER].tolist()
        for count, at in enumerate(suspects, 1):
            right[name].flat[at] = got[at]
            if reference.judge(name, right) == objection:
                reason = objection.partition("\n")[0].removeprefix("its judge raised ")
                reason = reason.removeprefix("AssertionError: ")
                return [
                    Demand(name, (i,), after[name][i], objection=reason) for i in suspects[:count]
                ]
    raise NoReport(f"several results are right, and no few values show that {name} is not")
