"""Calls a declared op's reference and judges with the tensors that the harness exports."""

import importlib
from typing import Any

import numpy

from ._errors import Unsupported, as_text, described
from ._frameworks import framework_of, numpy_view
from ._op import Op


class _WrongResult(Exception):
    """Its text goes on from "the reference"."""


def _as_array(value: Any) -> Any:
    if framework_of(value) == "torch":
        value = value.detach().cpu()
        return (value.double() if value.is_floating_point() else value).numpy()
    return numpy.asarray(value)


def _store(name: str, value: Any, target: Any) -> None:
    try:
        array = _as_array(value)
    except (TypeError, ValueError):
        array = numpy.array(None)
    if array.dtype.kind in "OSUc":
        raise _WrongResult(f"gave {value!r:.60} for {name}, and not an array of real numbers")
    if array.shape != target.shape:
        raise _WrongResult(
            f"gave the shape {list(array.shape)} for {name}, which is declared as "
            f"{list(target.shape)}"
        )
    target[...] = array
    if target.dtype.kind != "f" and array.dtype != target.dtype and (target != array).any():
        lost = array[target != array].flat[0]
        raise _WrongResult(f"gave {lost} in {name}, which its dtype {target.dtype} cannot hold")


def _is_lack_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or "can't allocate memory" in as_text(error)


def _is_large(arguments: dict[str, Any]) -> bool:
    """In a small call, a reference that runs out of memory has worked out a wrong size."""
    return sum(getattr(each, "nbytes", 0) for each in arguments.values()) >= 1 << 16


class Reference:
    """What the native loop calls."""

    def __init__(self, op: Op) -> None:
        self._op = op
        self._torch = importlib.import_module("torch") if op._tensors == "torch" else None
        self._outs = [] if op._fills_results else op._named("Out")
        self._written = op._named("InOut", "Out") if op._fills_results else op._named("InOut")
        self._keywords = op._keywords_of(op.function, op.name, has_results=op._fills_results)
        self._judges = {
            name: (judge, op._keywords_of(judge, name, has_results=True))
            for name, judge in op._judges.items()
        }

    def compute(self, exported: dict[str, Any]) -> tuple[str, bool] | None:
        """Writes the results. Gives why it has not, and whether it has only declined the call."""
        given = self._bind(self._keywords, exported)
        try:
            # Where an exact result is not finite, that is for the harness to weigh.
            with numpy.errstate(all="ignore"):
                results = self._results(self._op.function(**given), given)
                for name, value in results.items():
                    if name in exported:  # It may be an optional Out that the call does not want.
                        _store(name, value, numpy_view(exported[name]))
        except Unsupported as reason:
            return f"does not take it: {as_text(reason)}", True
        except _WrongResult as mistake:
            return as_text(mistake), False
        except (Exception, SystemExit) as error:
            if _is_lack_of_memory(error) and _is_large(given):
                return "ran out of memory in a large call", True
            return f"raised {described(error)}", False
        return None

    def judge(self, result: str, exported: dict[str, Any]) -> str | None:
        """What is wrong with the result. A judge may raise any error on a kernel's garbage."""
        function, keywords = self._judges[result]
        try:
            with numpy.errstate(all="ignore"):
                answer = function(**self._bind(keywords, exported))
            if isinstance(answer, str):
                return as_text(answer) or None
            is_right = answer is None or _as_array(answer).all()
        except (Exception, SystemExit) as error:
            return f"its judge raised {described(error)}"
        return None if is_right else "its judge returned False"

    def _bind(self, keywords: list[str], exported: dict[str, Any]) -> dict[str, Any]:
        """Each tensor is a copy, so that the function may change it or keep it."""
        arguments = self._op._decoded({name: exported.get(name) for name in keywords})
        for name, value in arguments.items():
            if hasattr(value, "__dlpack__"):
                array = numpy_view(value).copy()
                arguments[name] = self._torch.from_numpy(array) if self._torch else array
        return arguments

    def _results(self, returned: Any, given: dict[str, Any]) -> dict[str, Any]:
        changed = {name: given[name] for name in self._written if given[name] is not None}
        is_several = isinstance(returned, tuple) or (
            isinstance(returned, list) and len(self._outs) > 1
        )
        values = list(returned) if is_several else [] if returned is None else [returned]
        if len(values) != len(self._outs):
            values = [each for each in values if all(each is not own for own in changed.values())]
        if len(values) != len(self._outs):
            wanted = ", ".join(self._outs) or "nothing, and change each InOut in place"
            raise _WrongResult(f"returned {len(values)} value(s), and must return {wanted}")
        return changed | dict(zip(self._outs, values, strict=True))
