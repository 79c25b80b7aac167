"""Registers a callable as a kernel to test. docs/plugins.md explains each promise."""

import dataclasses
import functools
import inspect
import json
import operator
import traceback
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Generic, Literal, ParamSpec, TypeVar

from . import _frameworks, _native
from ._arguments import Dtypes, dtype_names
from ._op import Op

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
Strides = Literal["contiguous", "rows", "any"]
Strictness = Literal["skip", "survives", "any", "kind", "exact"]

_NUMPY_FLOATS = ["float16", "float32", "float64"]


def name_or_spec(op: str | Op) -> str:
    """How the native module is told an op."""
    return op.spec if isinstance(op, Op) else op


def globals_of(function: Callable[..., Any]) -> dict[str, Any]:
    """Empty for a callable that is not a Python function, and wraps none."""
    namespace: dict[str, Any] = getattr(inspect.unwrap(function), "__globals__", {})
    return namespace


class Kernel(Generic[Arguments, Returned]):
    """What `kernel` makes of a callable. Calling it calls that."""

    def __init__(
        self,
        op: str | Op,
        function: Callable[Arguments, Returned],
        tensors: str,
        device: str,
        support: dict[str, Any],
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._declared = op if isinstance(op, Op) else None
        self.op = op.name if isinstance(op, Op) else op
        self.function = function
        self._tensors = tensors
        self._device = device
        # Where it was registered, and the globals of each module whose code was running then, by
        # the module's name. The innermost comes first.
        self._place, self._registrars = _registration_site()
        self._first_globals = dict(globals_of(function))  # To tell later what a test has replaced.
        self._when_timed: Kernel[..., Any] = self  # An adapter may put a leaner one here.
        self._is_only_timed = False  # It gives the op's result on benchmarks' calls alone.
        # Brings such a one's results into the op's shapes, outside the time.
        self._arrange: Callable[[Any], Any] = lambda returned: returned
        parameters = _native.parameters(name_or_spec(op))
        self._results = [each["name"] for each in parameters if each["is_result"]]
        self._on_host = {each["name"] for each in parameters if each["is_on_host"]}
        self._allocated = _native.returned(name_or_spec(op))
        taken, names_status = _taken_names(self.op, function, parameters)
        self._defaults = {
            each["name"]: each["default"] for each in parameters if each["name"] in taken
        }
        if support.get("bad_data") is None and names_status:
            support["bad_data"] = "flags"
        if support.get("bad_data") == "flags" and "status" not in taken:
            raise TypeError(f'with bad_data="flags", the kernel for {self.op} must take `status`')
        if self._declared:
            support["errors"] = _errors_to_test(support.get("errors"), set(self._results) - taken)
        if tensors == "numpy":
            _require_numpy_dtypes(self._declared, support.get("dtypes") or [])
        without = _left_out(parameters, taken, is_declared=self._declared is not None)
        self._results = [name for name in self._results if name not in without]
        named = inspect.signature(function).parameters
        self._in_place = [name for name in self._results if name in named]
        self._declaration = json.dumps({**support, "without": without})
        _native.check_support(name_or_spec(op), self._declaration)

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        return self.function(*args, **kwargs)

    def _decoded(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return self._declared._decoded(arguments) if self._declared else arguments


@dataclasses.dataclass
class Registration:
    """One call of `kernel()`, which is used once the decorator that it returns is applied."""

    op: str
    place: str
    registrars: dict[str, dict[str, Any]]
    is_used: bool = False


# While a plug-in is imported, these are told of each call of `kernel()` and of each new kernel.
listeners: list[Callable[[Registration | Kernel[..., Any]], None]] = []


def _announce(news: Registration | Kernel[..., Any]) -> None:
    for listener in listeners:
        listener(news)


def _registration_site() -> tuple[str, dict[str, dict[str, Any]]]:
    frames = [
        (frame, line)
        for frame, line in traceback.walk_stack(inspect.currentframe())
        if frame.f_globals.get("__name__") not in (__name__, f"{__package__}._libraries")
    ]
    top_levels = [(frame, line) for frame, line in frames if frame.f_code.co_name == "<module>"]
    frame, line = (top_levels or frames)[0]
    namespaces = [each.f_globals for each, _ in [frames[0], *top_levels]]
    place = f"{Path(frame.f_code.co_filename).name}:{line}"
    return place, {each.get("__name__", ""): each for each in namespaces}


def _taken_names(
    op: str, function: Callable[..., object], parameters: "list[_native.Parameter]"
) -> tuple[set[str], bool]:
    known = [each["name"] for each in parameters if each["name"] != "limits"]
    own = inspect.signature(function).parameters.values()
    named = {each.name for each in own}
    for each in own:
        is_variadic = each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        is_given = each.name in known and each.kind != each.POSITIONAL_ONLY
        if not (is_variadic or is_given or each.default is not each.empty):
            raise TypeError(
                f"{op} has no keyword `{each.name}` to give its kernel; it has {', '.join(known)}"
            )
    if any(each.kind == each.VAR_KEYWORD for each in own):
        implied = {each["name"] for each in parameters if each["is_implied"]}
        return set(known) - (implied - named), "status" in named
    needed = [
        each["name"]
        for each in parameters
        if not (each["is_optional"] or each["is_result"] or each["is_implied"])
    ]
    if missing := [name for name in needed if name not in named]:
        raise TypeError(f"a kernel for {op} must also take {', '.join(missing)}")
    return named & set(known), "status" in named


def _left_out(
    parameters: "list[_native.Parameter]", taken: set[str], *, is_declared: bool
) -> list[str]:
    if is_declared:
        return [
            each["name"] for each in parameters if each["is_optional"] and each["name"] not in taken
        ]
    # A result may be returned instead, and being given `lse` is being asked for it.
    implied = {"limits", "status"} | ({"return_softmax_lse"} if "lse" in taken else set())
    return [
        each["name"]
        for each in parameters
        if each["is_optional"] and not each["is_result"] and each["name"] not in taken | implied
    ]


def _allowed(values: int | Iterable[int | str]) -> object:
    if isinstance(values, range) and values and values.step > 0:
        return {"min": values.start, "max": values[-1], "step": values.step}
    if isinstance(values, (bool, str)):
        return [values]
    return _listed(values) if isinstance(values, Iterable) else operator.index(values)


def _recompiled(name: str, values: Iterable[int | str]) -> list[int | str]:
    values = list(values)
    if reals := [each for each in values if isinstance(each, float)]:
        raise TypeError(
            f"`recompiles` takes integers and strings, and {name} has {reals[0]}. Keep a real "
            f'argument to one value with limits={{"{name}": ({reals[0]}, {reals[0]})}}'
        )
    return _listed(values)


def _listed(values: Iterable[int | str]) -> list[int | str]:
    return [each if isinstance(each, str) else operator.index(each) for each in values]


def _limits(op: str | Op, limits: Mapping[str, Any]) -> dict[str, object]:
    reals = {
        each["name"] for each in _native.parameters(name_or_spec(op)) if each["type"] == "real"
    }
    choices = op._choices if isinstance(op, Op) else {}

    def as_json(name: str, values: Any) -> object:
        if name in choices:
            return [
                repr(each) for each in (values if isinstance(values, (list, tuple)) else [values])
            ]
        if name not in reals:
            return _allowed(values)
        is_range = isinstance(values, Iterable)
        return {"min": float(min(values)), "max": float(max(values))} if is_range else float(values)

    return {name: as_json(name, values) for name, values in limits.items()}


def _errors_to_test(errors: Any, returned: set[str]) -> Any:
    """A kernel cannot refuse a wrong tensor for a result that it returns."""
    if errors is None:
        return None
    unseen = {
        f"{name}.{check}": "skip" for name in returned for check in ("rank", "dtype", "shape")
    }
    return (errors if isinstance(errors, dict) else {"*": errors}) | dict(sorted(unseen.items()))


def _promised_dtypes(op: str | Op, dtypes: Dtypes | None, tensors: str) -> list[str] | None:
    names = dtype_names([] if dtypes is None else dtypes)
    # A NumPy kernel for a built-in op promises bfloat16 and fp8 only if it lists them.
    if tensors == "numpy" and isinstance(op, str) and not any("float" in name for name in names):
        names += _NUMPY_FLOATS
    return names or None


def _require_numpy_dtypes(op: Op | None, listed: list[str]) -> None:
    lists_floats = any("float" in name for name in listed)
    needed = set(listed)
    for argument in op._arguments.values() if op else []:
        declared = argument.get("dtypes", [])
        needed.update(declared if len(declared) == 1 or not lists_floats else [])
    for name in sorted(needed.intersection(_frameworks.NOT_IN_NUMPY)):
        _frameworks.added_dtype(name)


def kernel(
    op: str | Op,
    *,
    tensors: Literal["numpy", "torch", "cupy"] = "numpy",
    device: Literal["cpu", "cuda"] | None = None,
    dtypes: Dtypes | None = None,
    strides: Strides | Mapping[str, Strides] | None = None,
    alignment: int | None = None,
    far_offsets: bool | None = None,
    streams: bool | None = None,
    graphs: bool | None = None,
    extremes: bool = False,
    keeps_non_finite: bool = False,
    limits: Mapping[str, float | Iterable[float | str | None]] | None = None,
    sglang_limits: bool = False,
    recompiles: Mapping[str, Iterable[int | str]] | None = None,
    compile_time: float = 60,
    errors: Strictness | Mapping[str, Strictness] | None = None,
    refusal_may_write: bool = False,
    bad_data: Literal["skip", "survives", "flags"] | None = None,
) -> Callable[[Callable[Arguments, Returned]], Kernel[Arguments, Returned]]:
    """Makes a function a kernel for `op`, which `kvassay fuzz --plugin FILE` tests.

    It gets the op's arguments that it names, as keywords. By default it must give the right
    result of a valid call. It may refuse strided, misaligned or huge tensors, side streams and
    graphs, but may not get them wrong. Each keyword here widens or narrows that.
    """
    if not isinstance(op, (str, Op)):
        raise TypeError(
            'name the op, as in @kvassay.kernel("scatter_req_token_ids"), or give it a function '
            "that has @kvassay.op(...) on it"
        )
    devices = {"numpy": ["cpu"], "torch": ["cuda", "cpu"], "cupy": ["cuda"]}.get(tensors)
    if devices is None:
        raise ValueError(f'tensors must be "numpy", "torch" or "cupy", got {tensors!r}')
    if device is not None and device not in devices:
        raise ValueError(f"{tensors} tensors lie on {' or '.join(devices)}, not on {device!r}")
    support = {
        "dtypes": _promised_dtypes(op, dtypes, tensors),
        "strides": dict(strides) if isinstance(strides, Mapping) else strides,
        "alignment": alignment,
        "far_offsets": far_offsets,
        "streams": streams,
        "graphs": graphs,
        "extremes": extremes,
        "keeps_non_finite": keeps_non_finite,
        "limits": _limits(op, limits or {}),
        "sglang_limits": sglang_limits,
        "recompiles": {name: _recompiled(name, each) for name, each in (recompiles or {}).items()},
        "compile_time": compile_time,
        "errors": dict(errors) if isinstance(errors, Mapping) else errors,
        "refusal_may_write": refusal_may_write,
        "bad_data": bad_data,
    }

    return register_with_json(op, tensors, device or devices[0], support)


def register_with_json(
    op: str | Op, tensors: str, device: str, support: dict[str, Any]
) -> Callable[[Callable[Arguments, Returned]], Kernel[Arguments, Returned]]:
    """`support` is what a kernel promises, in the form that a plug-in in C gives it."""
    registration = Registration(op.name if isinstance(op, Op) else op, *_registration_site())
    _announce(registration)

    def register(function: Callable[Arguments, Returned]) -> Kernel[Arguments, Returned]:
        made = Kernel(op, function, tensors, device, dict(support))
        registration.is_used = True
        _announce(made)
        return made

    return register
