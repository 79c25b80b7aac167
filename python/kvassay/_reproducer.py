"""Writes a script that shows a finding, and needs only what the kernel itself needs."""

import ast
import inspect
import json
import pprint
import textwrap
from pathlib import Path
from typing import Any, NamedTuple

from . import _native, _reproducer_runtime
from ._kernel import Kernel
from ._source import source_of


class Fault(NamedTuple):
    kind: str
    what: str
    details: str
    device: str


def _literal(value: object) -> str:
    return pprint.pformat(value, width=100, compact=True, sort_dicts=False)


def _runtime(check: str) -> str:
    """Of the three checks, only the one that is used."""
    source = inspect.getsource(_reproducer_runtime)
    parts = [
        ast.get_source_segment(source, statement) or ""
        for statement in ast.parse(source).body[1:]
        if not getattr(statement, "name", "").startswith("require_") or statement.name in check  # type: ignore[attr-defined]
    ]
    imports = [part for part in parts if part.startswith(("import ", "from "))]
    return "\n\n\n".join(["\n".join(imports), *parts[len(imports) :]])


def _check(call: dict[str, Any], fault: Fault) -> str:
    if call["refusal"]:
        kind, message = call["refusal"]
        return f"require_refusal(KERNEL, CALL, {kind}, {message!r})"
    if fault.what.startswith("a read "):
        return f"require_no_stray_read(KERNEL, CALL, spare_rows={_literal(call['spare_rows'])})"
    if fault.kind == "hang":
        alarm = "import faulthandler\nfaulthandler.dump_traceback_later(30, exit=True)"
        return f"{alarm}\nrun(KERNEL, CALL)"
    return f"require_values(KERNEL, CALL, expected={_literal(call['expected'])})"


def write(kernel: Kernel[..., Any], call: dict[str, Any], fault: Fault) -> str:
    scalars = call["scalars"]
    may_write = not call["refusal"] or json.loads(kernel._declaration)["refusal_may_write"]
    description = {
        "on": (kernel._tensors, kernel._device),
        "tensors": call["tensors"],
        "keywords": {name: scalars.get(name, empty) for name, empty in kernel._defaults.items()},
        "items": {name: value for name, value in scalars.items() if "[" in name},
        "outputs": call["outputs"] if may_write else [],
        "results": kernel._results,
        "unordered": call["unordered"],
    }
    data = "holds a wrong index or length" if call["is_bad_data"] else "is valid"
    heading = (
        f"{call['op']}: {fault.what}\n\n{fault.details}\n\n"
        f"The call {'breaks a rule' if call['refusal'] else data}. "
        f"This script fails for as long as the fault is there.\n"
        f"Found by kvassay {_native.version} on {fault.device}, "
        f"in {Path(kernel._home.get('__file__', '')).name}."
    )
    statements, expression = source_of(kernel)
    check = _check(call, fault)
    parts = [
        "\n".join(f"# {line}".rstrip() for line in heading.replace("\0", " ").splitlines()),
        "from __future__ import annotations\n\nfrom math import inf, nan",
        f"{statements}\n\nKERNEL = {expression}",
        f"CALL = {_literal(description)}",
        f"# ---- From here to the last lines, all reproducers are alike. ----\n{_runtime(check)}",
        f'if __name__ == "__main__":\n{textwrap.indent(check, "    ")}\n    print("It passed.")',
    ]
    return "\n\n".join(parts) + "\n"
