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

from . import _native

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
Strides = Literal["contiguous", "rows", "any"]
Strictness = Literal["skip", "any", "kind", "exact"]

_NUMPY_FLOATS = ["float16", "float32", "float64"]


class Unsupported(Exception):
    """A kernel raises this, before it writes anything, to have a call skipped."""


def globals_of(function: Callable[..., Any]) -> dict[str, Any]:
    """Empty for a callable that is not a Python function, and wraps none."""
    namespace: dict[str, Any] = getattr(inspect.unwrap(function), "__globals__", {})
    return namespace


class Kernel(Generic[Arguments, Returned]):
    """What `kernel` makes of a callable. Calling it calls that."""

    def __init__(
        self,
        op: str,
        function: Callable[Arguments, Returned],
        tensors: str,
        device: str,
        support: dict[str, Any],
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self.op = op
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
        parameters = _native.parameters(op)
        self._results = [each["name"] for each in parameters if each["is_result"]]
        taken, names_status = _taken_names(op, function, parameters)
        self._defaults = {
            each["name"]: each["default"] for each in parameters if each["name"] in taken
        }
        if support["bad_data"] is None and names_status:
            support["bad_data"] = "flags"
        if support["bad_data"] == "flags" and "status" not in taken:
            raise TypeError(f'with bad_data="flags", the kernel for {op} must take `status`')
        self._declaration = json.dumps({**support, "without": _left_out(parameters, taken)})
        _native.check_support(op, self._declaration)

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        return self.function(*args, **kwargs)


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
        if frame.f_globals is not globals()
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
        return set(known), "status" in named
    needed = [each["name"] for each in parameters if not (each["is_optional"] or each["is_result"])]
    if missing := [name for name in needed if name not in named]:
        raise TypeError(f"a kernel for {op} must also take {', '.join(missing)}")
    return named & set(known), "status" in named


def _left_out(parameters: "list[_native.Parameter]", taken: set[str]) -> list[str]:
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


def _listed(values: Iterable[int | str]) -> list[int | str]:
    return [each if isinstance(each, str) else operator.index(each) for each in values]


def _dtype_names(dtypes: Iterable[object] | None, tensors: str) -> list[str]:
    listed = [dtypes] if isinstance(dtypes, str) else dtypes or []
    names = [str(getattr(each, "__name__", each)).removeprefix("torch.") for each in listed]
    if tensors != "numpy":
        return names
    for name in {"bfloat16", "float8_e4m3fn"} & set(names):
        raise ValueError(
            f'NumPy has no {name}, so it cannot be tested; use tensors="torch" with device="cpu"'
        )
    # Without a float in the list, a kernel would promise bfloat16 too.
    return names if any("float" in name for name in names) else [*names, *_NUMPY_FLOATS]


def kernel(
    op: str,
    *,
    tensors: Literal["numpy", "torch", "cupy"] = "numpy",
    device: Literal["cpu", "cuda"] | None = None,
    dtypes: Iterable[object] | None = None,
    strides: Strides | Mapping[str, Strides] | None = None,
    alignment: int = 16,
    far_offsets: bool = False,
    keeps_non_finite: bool = False,
    limits: Mapping[str, int | Iterable[int | str]] | None = None,
    sglang_limits: bool = False,
    recompiles: Mapping[str, Iterable[int | str]] | None = None,
    compile_time: float = 60,
    errors: Strictness | Mapping[str, Strictness] | None = None,
    refusal_may_write: bool = False,
    bad_data: Literal["skip", "survives", "flags"] | None = None,
) -> Callable[[Callable[Arguments, Returned]], Kernel[Arguments, Returned]]:
    """Makes a function a kernel for `op`, which `kvassay fuzz --plugin FILE` tests.

    It gets the op's arguments that it names, as keywords. By default it promises only the right
    result of valid calls on contiguous tensors; each keyword here widens or narrows that.
    """
    if not isinstance(op, str):
        raise TypeError('name the op, as in @kvassay.kernel("scatter_req_token_ids")')
    devices = {"numpy": ["cpu"], "torch": ["cuda", "cpu"], "cupy": ["cuda"]}.get(tensors)
    if devices is None:
        raise ValueError(f'tensors must be "numpy", "torch" or "cupy", got {tensors!r}')
    if device is not None and device not in devices:
        raise ValueError(f"{tensors} tensors lie on {' or '.join(devices)}, not on {device!r}")
    support = {
        "dtypes": _dtype_names(dtypes, tensors) or None,
        "strides": dict(strides) if isinstance(strides, Mapping) else strides,
        "alignment": alignment,
        "far_offsets": far_offsets,
        "keeps_non_finite": keeps_non_finite,
        "limits": {name: _allowed(each) for name, each in (limits or {}).items()},
        "sglang_limits": sglang_limits,
        "recompiles": {name: _listed(each) for name, each in (recompiles or {}).items()},
        "compile_time": compile_time,
        "errors": dict(errors) if isinstance(errors, Mapping) else errors,
        "refusal_may_write": refusal_may_write,
        "bad_data": bad_data,
    }

    registration = Registration(op, *_registration_site())
    _announce(registration)

    def register(function: Callable[Arguments, Returned]) -> Kernel[Arguments, Returned]:
        made = Kernel(op, function, tensors, device or devices[0], dict(support))
        registration.is_used = True
        _announce(made)
        return made

    return register
