"""Declares an op from its arguments and its reference. docs/declaring-an-op.md is the manual."""

import copy
import functools
import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from . import _native
from ._arguments import Argument, Choice, Judge, Rule, plain

_SETTINGS = {"sizes", "constraints", "rules", "workloads", "tolerance", "tensors"}
Tolerance = float | tuple[float, float] | Mapping[str, Any]


class Op:
    """What `op` makes of a reference. Calling it calls that."""

    def __init__(
        self,
        spec: dict[str, Any],
        function: Callable[..., Any],
        *,
        tensors: str = "numpy",
        judges: Mapping[str, Judge] | None = None,
        choices: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self.name: str = spec["name"]
        self.spec = json.dumps(spec, default=_as_json)
        self.function = function
        self._arguments: dict[str, dict[str, Any]] = {each["name"]: each for each in spec["args"]}
        self._tensors = tensors
        self._judges = dict(judges or {})
        self._choices = dict(choices or {})  # For each Choice of mixed kinds, its values by text.
        # A reference in C writes its results into tensors that it is given, and returns nothing.
        self._fills_results = False
        try:
            self._sizes = _native.size_names(self.spec)
        except ValueError as mistake:
            raise ValueError(f"in the declaration of {self.name}: {mistake}") from None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def renamed(self, name: str) -> "Op":
        """The same op under another name, so that one plug-in can have a second kernel for it."""
        other = copy.copy(self)
        other.name = name
        other.spec = json.dumps(json.loads(self.spec) | {"name": name})
        return other

    def _named(self, *words: str) -> list[str]:
        """The arguments that are declared with one of these words."""
        return [name for name, each in self._arguments.items() if each["is"] in words]

    def _decoded(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """With the user's own value in place of the text by which the harness knows a choice."""
        return arguments | {
            name: by_text[arguments[name]]
            for name, by_text in self._choices.items()
            if name in arguments
        }

    def _keywords_of(
        self, function: Callable[..., Any], who: str, *, has_results: bool
    ) -> list[str]:
        """The arguments and sizes that a reference or a judge takes. Raises TypeError."""
        results = [] if has_results else self._named("Out")
        given = [name for name in self._arguments if name not in results]
        known = [*given, *(name for name in self._sizes if name not in self._arguments)]
        own = inspect.signature(function).parameters.values()
        for each in own:
            is_variadic = each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
            is_given = each.name in known and each.kind != each.POSITIONAL_ONLY
            if each.name in results:
                raise TypeError(f"{who} takes `{each.name}`, but must return that Out instead")
            if not (is_variadic or is_given or each.default is not each.empty):
                raise TypeError(
                    f"{who} takes `{each.name}`, which is not declared; "
                    f"it may take {', '.join(known)}"
                )
        named = [each.name for each in own if each.name in known]
        takes_all = any(each.kind == each.VAR_KEYWORD for each in own)
        return list(dict.fromkeys([*named, *given])) if takes_all else named


def _as_json(value: Any) -> Any:
    if isinstance(value, range):
        ascending = value if value.step > 0 else value[::-1]
        return {"min": ascending[0], "max": ascending[-1], "step": ascending.step} if value else []
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable):
        return list(value)
    raise TypeError(f"a declaration is plain data, and cannot hold {value!r}")


def _tolerance_of(result: str, tolerance: Tolerance | None) -> object:
    if isinstance(tolerance, Mapping):
        is_for_all = bool(tolerance) and set(tolerance) <= {"rtol", "atol"}
        return dict(tolerance) if is_for_all else _tolerance_of(result, tolerance.get(result))
    if tolerance is None:
        return None
    both = tolerance if isinstance(tolerance, (tuple, list)) else (tolerance, tolerance)
    if len(both) != 2:
        raise ValueError(f"a tolerance is one number, or (rtol, atol); got {tolerance!r}")
    return {"rtol": plain(both[0]), "atol": plain(both[1])}


def _entries(arguments: dict[str, Argument], tolerance: Tolerance | None) -> list[dict[str, Any]]:
    entries = {name: {"name": name, **each.fields} for name, each in arguments.items()}
    results = [name for name, each in entries.items() if each["is"] in ("Out", "InOut")]
    if isinstance(tolerance, Mapping):
        for name in set(tolerance) - {"rtol", "atol", *results}:
            raise ValueError(f"`tolerance` names {name}, which is no Out and no InOut")
    for name in results:
        leader = entries.get(entries[name].get("like", name), {})
        is_integer = not any("float" in each for each in leader.get("dtypes", ["float"]))
        # An index is not meant by a tolerance for the whole op.
        is_meant = not is_integer or (isinstance(tolerance, Mapping) and name in tolerance)
        if is_meant and (own := _tolerance_of(name, tolerance)):
            entries[name]["tolerance"] = own
    return list(entries.values())


def op(**declaration: Any) -> Callable[[Callable[..., Any]], Op]:
    """Makes a function the reference of a new op, which has the function's name.

    Each keyword whose value is an `In`, an `Out`, a `Float` or the like declares an argument. The
    other keywords are `sizes`, `constraints`, `rules`, `workloads`, `tolerance` and `tensors`.
    """
    arguments = {name: each for name, each in declaration.items() if isinstance(each, Argument)}
    settings = {name: each for name, each in declaration.items() if name not in arguments}
    for name in settings.keys() - _SETTINGS:
        raise TypeError(
            f"`{name}` is {settings[name]!r}. An argument is an In, InOut, Out, Index, Offsets, "
            "Lengths, PageTable, Float, Int or Choice"
        )
    tensors: Literal["numpy", "torch"] = settings.get("tensors", "numpy")
    if tensors not in ("numpy", "torch"):
        raise ValueError(f'tensors must be "numpy" or "torch", got {tensors!r}')
    rules = settings.get("rules", {})
    if not isinstance(rules, Mapping) or not all(isinstance(each, Rule) for each in rules.values()):
        raise TypeError('`rules` is a dict from names to Rules, as {"even": Rule("dim % 2 == 0")}')

    def declare(function: Callable[..., Any]) -> Op:
        spec = {
            "name": function.__name__,
            "summary": (inspect.getdoc(function) or "").partition("\n")[0],
            "args": _entries(arguments, settings.get("tolerance")),
            "sizes": settings.get("sizes"),
            "constraints": settings.get("constraints"),
            "rules": [{"name": name, **rule.fields} for name, rule in rules.items()],
            "workloads": settings.get("workloads"),
        }
        made = Op(
            {key: value for key, value in spec.items() if value or key == "args"},
            function,
            tensors=tensors,
            judges={name: each.judge for name, each in arguments.items() if each.judge},
            choices={
                name: each.by_text
                for name, each in arguments.items()
                if isinstance(each, Choice) and each.by_text
            },
        )
        who = f"the reference of {made.name}"
        taken = made._keywords_of(function, who, has_results=False)
        for name in set(made._named("InOut")).difference(taken):
            raise TypeError(f"{who} must take `{name}`, and change it in place")
        for name, judge in made._judges.items():
            if name not in made._keywords_of(judge, f"the judge of {name}", has_results=True):
                raise TypeError(f"the judge of {name} must take `{name}`")
        return made

    return declare
