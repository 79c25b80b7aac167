"""Formulas that stand for a long list of values in a script.

As a program, it replaces the case in the file that it is given by a JSON list of variants of that
case, whose long tensors follow these formulas. `kvassay` uses the first variant that still fails.
"""

import itertools
import json
import math
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy

from .._reproducer_numbers import array_of

_LONG = 32  # A tensor with no more values than this is written out.
_MOST_VARIANTS = 40
# Each gives whole numbers from 0 up, given the positions 0, 1, 2 and so on.
_PATTERNS: dict[str, Callable[[Any], Any]] = {
    "{} % 7": lambda positions: positions % 7,
    "{} ** 2 % 251": lambda positions: positions**2 % 251,
    "{}": lambda positions: positions,
    "{} * 7919 % 10007": lambda positions: positions * 7919 % 10007,
}
# Every whole number up to this one is exact in the dtype.
_MOST_EXACT = {"bfloat16": 1 << 8, "float16": 1 << 11, "float8_e4m3fn": 16, "float8_e5m2": 8}
_MOST_EXACT_IN_FLOAT32 = 1 << 24


def formula_for(values: Any, positions: str) -> str | None:
    """An expression in `positions` that gives exactly these values, which are flat and differ."""
    low, high = values.min().item(), values.max().item()
    if values.dtype.kind == "b" or not max(-low, high) < _MOST_EXACT_IN_FLOAT32:
        return None
    for template, pattern in _PATTERNS.items():
        levels = pattern(numpy.arange(len(values)))
        step = (high - low) / int(levels.max())
        # PyTorch works a formula out in float32, which must round none of its terms.
        terms = numpy.array([levels * step, values])
        is_exact = (terms == terms.astype("float32")).all() and step == float(numpy.float32(step))
        if is_exact and (levels * step + low == values).all():
            scale = "" if step == 1 else f" * {step:.17g}"
            shift = "" if low == 0 else f" {'-' if low < 0 else '+'} {abs(low):.17g}"
            return template.format(positions) + scale + shift
    return None


def _long_values(tensor: Any) -> Any:
    """Those of an argument of a case, or None if they are few, all alike or not all finite."""
    if not isinstance(tensor, dict) or tensor["dtype"] == "bool" or "storage" in tensor:
        return None
    if "hex" in tensor:
        values = array_of(bytes.fromhex(tensor["hex"]), tensor["dtype"]).astype("float64")
    else:
        values = numpy.array(tensor.get("data", []), "float64")
    is_long = len(values) > _LONG and numpy.isfinite(values).all()
    # Larger integers, such as hashes, are not exact as floats.
    is_exact = "float" in tensor["dtype"] or (abs(values) < 2**53).all()
    return values if is_long and is_exact and values.min() < values.max() else None


def _replacements(values: Any, dtype: str) -> Iterator[list[float]]:
    """Each stays within the range of the values, so that the input is of the same kind."""
    low, high = values.min(), values.max()
    is_float = "float" in dtype
    most_exact = _MOST_EXACT.get(dtype, _MOST_EXACT_IN_FLOAT32)
    constant = 1 if low <= 1 <= high else values[0]
    yield [float(constant) if is_float else int(constant)] * len(values)
    for pattern in _PATTERNS.values():
        levels = pattern(numpy.arange(len(values)))
        step = 2.0 ** math.floor(math.log2((high - low) / (levels.max() + is_float)))
        steps = levels + math.ceil(low / step)
        if abs(steps).max() <= most_exact and (is_float or step >= 1):
            yield (steps * step).astype("float64" if is_float else "int64").tolist()


def variants(case: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Those that replace more tensors come first."""
    choices = {}
    for name, tensor in case["args"].items():
        values = _long_values(tensor)
        if values is not None and formula_for(values, "") is None:
            layout = {key: each for key, each in tensor.items() if key != "hex"}
            made = [layout | {"data": each} for each in _replacements(values, tensor["dtype"])]
            choices[name] = made
    for count in range(len(choices), 0, -1):
        for names in itertools.combinations(choices, count):
            for turn in range(max(len(choices[name]) for name in names)):
                replaced = {name: choices[name][turn % len(choices[name])] for name in names}
                yield case | {"args": case["args"] | replaced}


def main(file: Path) -> None:
    text = file.read_text()
    most = min(_MOST_VARIANTS, (64 << 20) // len(text))  # They are all in memory at once.
    chosen = itertools.islice(variants(json.loads(text)), most)
    file.write_text(json.dumps([json.dumps(each) for each in chosen]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
