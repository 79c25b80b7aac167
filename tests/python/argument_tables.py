"""Keeps the tables of arguments in docs/ops.md in step with the built-in ops.

The first three columns of each table come from the op's `fields`. The last two are written by
hand, and are kept. To update the page after `scripts/test` has built the package:

    PYTHONPATH=build/default/site-packages build/venv/bin/python tests/python/argument_tables.py
"""

import re
from pathlib import Path

from kvassay import _native

PAGE = Path(__file__).resolve().parents[2] / "docs/ops.md"
HEADER = "| Argument | Kind | Default | Dtype and shape | Meaning |\n|---|---|---|---|---|\n"
TABLE = re.compile(r"<!-- Arguments of (\w+)\. .*? -->\n\n((?:\|.*\n)*)")
SCALAR_KINDS = {
    "integer": "integer",
    "flag": "flag",
    "real": "float",
    "integers": "list of integers",
    "list": "list",
}


def kind_of(parameter):
    if parameter["type"] == "choice":
        return "one of " + ", ".join(f"`{choice}`" for choice in parameter["choices"])
    if parameter["type"] != "tensor":
        return SCALAR_KINDS[parameter["type"]]
    kind = "result" if parameter["is_result"] else "updated" if parameter["is_output"] else "input"
    return f"{kind}, on the host" if parameter["is_on_host"] else kind


def default_of(parameter):
    default = parameter["default"]
    if not parameter["is_optional"]:
        return "required"
    if default is None:
        return "unset"
    if parameter["type"] == "list":
        return "empty"
    return f"`{default}`" if parameter["type"] == "choice" else str(default).lower()


def arguments_of(op):
    """By name, each argument and each member of a list. The page explains `limits` only once."""
    arguments = {}
    for parameter in _native.parameters(op):
        arguments[parameter["name"]] = parameter
        for member in parameter["members"]:
            arguments[f"{parameter['name']}[i].{member['name']}"] = member
    del arguments["limits"]
    return arguments


def descriptions_in(table):
    """By argument, the two cells that are written by hand: its dtype and shape, and its meaning."""
    rows = [line.split("|")[1:-1] for line in table.splitlines() if line.startswith("| `")]
    return {row[0].strip(" `"): (row[3].strip(), row[4].strip()) for row in rows}


def table_of(op, descriptions):
    lines = []
    for name, parameter in arguments_of(op).items():
        shape, meaning = descriptions.get(name, ("", ""))
        cells = [f"`{name}`", kind_of(parameter), default_of(parameter), shape, meaning]
        lines.append("|" + "".join(f" {cell} |" if cell else " |" for cell in cells) + "\n")
    return HEADER + "".join(lines)


def updated(page):
    def rewrite(match):
        marker = page[match.start() : match.start(2)]
        return marker + table_of(match[1], descriptions_in(match[2]))

    return TABLE.sub(rewrite, page)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text()))
