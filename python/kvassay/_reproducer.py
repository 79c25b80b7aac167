"""Drafts a script that shows a finding, and needs only what the kernel itself needs.

The worker, which has the plug-in loaded, makes the draft. _reproducer_trial.py then runs it.
"""

import ast
import inspect
import json
import os
import pprint
import re
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from . import _native, _reproducer_runtime
from ._kernel import Kernel
from ._loading import Plugin
from ._reproducer_numbers import written_doubles, written_expectation, written_tensor
from ._secrets import source_without_secrets, text_without_secrets
from ._source import Source, sources_of


class Fault(NamedTuple):
    kind: str
    what: str
    details: str
    device: str

    def named(self, tensors: Iterable[str]) -> list[str]:
        """Those of the tensors that the fault's title names."""
        return [
            name for name in tensors if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", self.what)
        ]


class Draft(TypedDict):
    heading: str
    sources: list[Source]  # The ways to get at the kernel. The first that works is used.
    checker: str  # The source of the script's function `show_fault`.
    kind: str
    what: str
    tensors: list[str]  # Those that `what` names.
    is_refused: bool  # Whether the kernel should refuse the call.
    visible_gpus: str | None


def _literal(value: object) -> str:
    return pprint.pformat(value, width=96, compact=True, sort_dicts=False)


def _runtime(check: str) -> str:
    """Of the checks, only the one that is used."""
    source = inspect.getsource(_reproducer_runtime)
    parts = [
        ast.get_source_segment(source, statement) or ""
        for statement in ast.parse(source).body[1:]
        if not getattr(statement, "name", "").startswith("require_") or statement.name in check  # type: ignore[attr-defined]
    ]
    imports = [part for part in parts if part.startswith(("import ", "from "))]
    return "\n\n".join(["\n".join(imports), *parts[len(imports) :]])


def _check(call: dict[str, Any], fault: Fault, named: list[str]) -> str:
    if call["refusal"]:
        kind, message = call["refusal"]
        return f"require_refusal(kernel, call, {kind}, {message!r})"
    if fault.what.startswith("a read "):
        return f"require_no_stray_read(kernel, call, spare_rows={_literal(call['spare_rows'])})"
    if fault.what.startswith("too much rounding error"):
        usual = written_doubles(call["expected"][named[0]]["usual_errors"])
        return f"require_precision(kernel, call, {named[0]!r}, usual_errors={_literal(usual)})"
    if fault.kind == "hang":
        return "run(kernel, call)"
    # Several outputs may be wrong, and the script should name the one that the finding names.
    expected = {
        name: written_expectation(call["expected"][name], call["tensors"][name]["dtype"])
        for name in sorted(call["expected"], key=lambda name: name not in named)
    }
    return f"require_values(kernel, call, expected={_literal(expected)})"


def for_runtime(kernel: Kernel[..., Any], call: dict[str, Any]) -> dict[str, Any]:
    """The harness's description of a call, in the form that _reproducer_runtime.py takes."""
    scalars = kernel._decoded(call["scalars"])
    promises = json.loads(kernel._declaration)
    return {
        "on": (kernel._tensors, kernel._device),
        "tensors": {name: written_tensor(each) for name, each in call["tensors"].items()},
        "keywords": {name: scalars.get(name, empty) for name, empty in kernel._defaults.items()},
        "items": {name: value for name, value in scalars.items() if "[" in name},
        "outputs": call["outputs"] if not call["refusal"] or promises["refusal_may_write"] else [],
        "results": kernel._results,
        "in_place": kernel._in_place,
        "unordered": call["unordered"],
        "compile_time": promises["compile_time"],
    }


def _checker(kernel: Kernel[..., Any], call: dict[str, Any], check: str) -> str:
    """It is one function, so that none of its names can clash with the plug-in's."""
    parts = [
        '"""Makes the call, and fails if the result is wrong or takes over `timeout` seconds."""',
        "from math import inf, nan",
        f'call = {_literal(for_runtime(kernel, call))}\ncall["timeout"] = timeout',
        f"def check():\n{textwrap.indent(check, '    ')}",
        f"# ---- The rest of this function is alike in all reproducers. ----\n{_runtime(check)}",
        "repeat(check, call, times, seconds)",
    ]
    body = textwrap.indent("\n\n".join(parts), "    ")
    return f"def show_fault(kernel, timeout, times, seconds):\n{body}"


def draft(plugin: Plugin, call: dict[str, Any], fault: Fault) -> str:
    """A Draft, as JSON."""
    entry = plugin.entries[call["op"]]
    named = fault.named(call["tensors"])
    data = "holds a wrong index or length" if call["is_bad_data"] else "is valid"
    heading = (
        f"{call['op']}: {fault.what}\n\n{fault.details}\n\n"
        f"The call {'breaks a rule' if call['breaks_a_rule'] else data}. "
        f"This script fails for as long as the fault is there.\n"
        f"Found by kvassay {_native.version} on {fault.device}, "
        f"in {Path(inspect.getfile(plugin.module)).name}."
    )
    return json.dumps(
        Draft(
            heading=text_without_secrets(heading).replace("\0", " "),
            sources=[
                each._replace(statements=source_without_secrets(each.statements))
                for each in sources_of(entry, plugin.module)
            ],
            checker=_checker(entry.kernel, call, _check(call, fault, named)),
            kind=fault.kind,
            what=text_without_secrets(fault.what),
            tensors=named,
            is_refused=bool(call["refusal"]),
            visible_gpus=os.environ.get("CUDA_VISIBLE_DEVICES"),
        )
    )
