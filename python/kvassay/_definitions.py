"""Reads an op from a definition file of FlashInfer-Bench."""

import json
import os
import re
from pathlib import Path
from typing import Any

from ._arguments import Argument, In, Offsets, Out
from ._op import Op, op

_ENDS_AT = re.compile(r"(\w+) *== *(\w+)\[-1\](?:\.item\(\))?")
_IS_ONE_MORE = re.compile(r"(\w+) *== *(\w+) *\+ *1")


def _offsets(definition: dict[str, Any], constraints: list[str]) -> dict[str, Argument]:
    """An input whose last value is the size of an axis holds running sums."""
    batches = {found[1]: found[2] for found in map(_IS_ONE_MORE.fullmatch, constraints) if found}
    offsets: dict[str, Argument] = {}
    for found in filter(None, map(_ENDS_AT.fullmatch, constraints)):
        total, name = found.groups()
        tensor = definition["inputs"][name]
        (length,) = tensor["shape"]
        offsets[name] = Offsets(
            batches.get(length, f"{length}_requests"), tensor["dtype"], total=total
        )
    return offsets


def _missing_domain(name: str, tensor: dict[str, Any]) -> str | None:
    """What to pass for an input whose values the definition leaves open, if it is one."""
    shape, dtype = tensor["shape"], tensor["dtype"]
    if shape is None:
        word = "Choice(False, True)" if dtype == "bool" else "Float" if "float" in dtype else "Int"
        return f"{name}={word}" + ("" if dtype == "bool" else "(least, most)")
    if dtype in ("int16", "int32", "int64"):
        start = f'"{" ".join(shape)}", "{dtype}"'
        return f'{name}=Index({start}, into="AXIS"), or a Lengths, or an In with its `values`'
    return None


def _declaration(definition: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    constraints = [each.strip() for each in definition.get("constraints", [])]
    arguments = _offsets(definition, constraints) | given
    inputs, outputs = definition["inputs"], definition["outputs"]
    lacking = [
        _missing_domain(name, each) for name, each in inputs.items() if name not in arguments
    ]
    if any(lacking):
        raise ValueError(
            "it does not say which values these may have, so pass:\n  "
            + "\n  ".join(filter(None, lacking))
        )
    declared = {
        name: arguments.get(name) or word(" ".join(each["shape"] or []), each["dtype"])
        for word, tensors in ((In, inputs), (Out, outputs))
        for name, each in tensors.items()
    }
    words = {word for each in declared.values() for word in re.findall(r"\w+", repr(each))}
    sizes = {
        name: [axis["value"]]
        for name, axis in definition["axes"].items()
        if axis["type"] == "const"
    }
    # A constraint on the values of tensors is for the arguments' own declarations to keep.
    on_axes = [each for each in constraints if not set(re.findall(r"\w+", each)) & set(inputs)]
    kept = []
    for constraint in on_axes:
        axis, _, formula = (part.strip() for part in constraint.partition("=="))
        is_formula = axis in definition["axes"] and axis not in sizes and "==" not in formula
        if is_formula and formula:
            sizes[axis] = formula
        else:
            kept.append(constraint)
    words.update(re.findall(r"\w+", " ".join(kept)))
    for _ in sizes:
        words.update(
            *(re.findall(r"\w+", str(each)) for name, each in sizes.items() if name in words)
        )
    return (
        declared
        | given
        | {
            "sizes": {name: each for name, each in sizes.items() if name in words}
            | given.get("sizes", {}),
            "constraints": [*kept, *given.get("constraints", [])],
            "tensors": "torch",
        }
    )


def import_definition(path: str | os.PathLike[str], /, **given: Any) -> Op:
    """The op of a FlashInfer-Bench definition. This runs the Python code that the file holds.

    The keywords are those of `op`. They must declare each scalar and each tensor of indices, since
    a definition does not say which values those may have.
    """
    try:
        definition = json.loads(Path(path).read_bytes())
        declaration = _declaration(definition, given)
        name, source, inputs = definition["name"], definition["reference"], definition["inputs"]
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(
            f"{path} is no FlashInfer-Bench definition: {type(error).__name__}: {error}"
        ) from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    namespace: dict[str, Any] = {"__name__": name}
    exec(compile(source, f"{Path(path).name}:reference", "exec"), namespace)
    if not callable(run := namespace.get("run")):
        raise ValueError(f"{path}: its reference defines no function `run`")

    def reference(**arguments: Any) -> Any:
        results = run(*(arguments[each] for each in inputs))
        return (
            tuple(results[each] for each in definition["outputs"])
            if isinstance(results, dict)
            else results
        )

    reference.__name__ = re.sub(r"\W", "_", name, flags=re.ASCII)
    reference.__doc__ = definition.get("description")
    return op(**declaration)(reference)
