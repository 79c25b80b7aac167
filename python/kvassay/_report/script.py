"""Writes a Recording as a script that makes the tensors, makes the call and checks the result."""

import decimal
import math
import re
from dataclasses import dataclass
from typing import Any

from .recording import Demand, Recording
from .tensors import TensorWriter, literal

_WIDTH = 120
_MOST_LISTED = 256  # A longer list of values goes into the data file even if there is room for it.
_REPEATS = 10_000
_WORD = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\S)+""")
_STRING = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")


@dataclass
class Script:
    lines: list[str]
    data: dict[str, Any]  # The arrays of its data file, if it has one.
    call: range  # The numbers of the lines that make the call, and wait for it.
    checks: range

    def __str__(self) -> str:
        return "\n".join(self.lines) + "\n"


def _wrapped(statement: str) -> list[str]:
    """Breaks it after commas that are inside brackets."""
    indent = statement[: len(statement) - len(statement.lstrip())]
    pieces, depth = [""], 0
    for word in _WORD.findall(statement):
        pieces[-1] = f"{pieces[-1]} {word}".lstrip()
        code = _STRING.sub("", word)
        depth += sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))
        if depth > 0 and word.endswith(","):
            pieces.append("")
    lines = [indent + pieces[0]]
    for piece in pieces[1:]:
        if len(lines[-1]) + len(piece) < _WIDTH:
            lines[-1] += f" {piece}"
        else:
            lines.append(f"{indent}    {piece}")
    return lines


def bounds_of(demand: Demand) -> tuple[str, str]:
    """They are rounded outward, so that no right value fails, but never as far as the wrong one."""
    low, high, got = float(demand.low), float(demand.high), float(demand.got)
    for digits in range(4, 17) if math.isfinite(high - low) else ():
        floor = decimal.Context(digits, decimal.ROUND_FLOOR).create_decimal_from_float(low)
        ceiling = decimal.Context(digits, decimal.ROUND_CEILING).create_decimal_from_float(high)
        if not float(floor) <= got <= float(ceiling):
            return repr(float(floor)), repr(float(ceiling))
    return literal(demand.low), literal(demand.high)


def element_of(demand: Demand) -> str:
    return f"{demand.tensor}[{', '.join(map(str, demand.index)) or '()'}]"


def _checks(recording: Recording, writers: dict[str, TensorWriter]) -> list[str]:
    demands = recording.demands
    if demands and demands[0].objection:
        is_one = len(demands) == 1
        elements = ", ".join(f"{element_of(each)}.item()" for each in demands)
        got = ", ".join(literal(each.got) for each in demands)
        test = f"{elements} != {got}" if is_one else f"[{elements}] != [{got}]"
        return [f"assert {test}, {demands[0].objection!r}"]
    checks = []
    for demand in demands:
        element = element_of(demand)
        if recording.stray_writes:
            element = f"{demand.tensor}_memory[{writers[demand.tensor].offset + demand.index[0]}]"
        got = f"(got := {element}.item())"
        if demand.low != demand.low:
            checks.append(f'assert str{got} == "nan", got')
        elif demand.low == demand.high:
            checks.append(f"assert {got} == {literal(demand.low)}, got")
        else:
            low, high = bounds_of(demand)
            checks.append(f"assert {low} <= {got} <= {high}, got")
    return checks


def _call(recording: Recording, refusal: tuple[str, str | None] | None) -> list[str]:
    is_result_used = any(each.tensor.startswith("result") for each in recording.demands)
    call = f"result = {recording.call}" if is_result_used else recording.call
    if refusal and not recording.demands:
        kind, message = refusal
        handler = "pass" if message is None else f"assert str(error) == {message!r}, error"
        has_run = f'raise AssertionError("the call ran, but should raise {kind}")'
        return [
            "try:",
            f"    {call}",
            f"except {kind} as error:",
            f"    {handler}",
            "else:",
            f"    {has_run}",
        ]
    is_on_gpu = any(each.place == "cuda" for each in recording.tensors)
    return [call, "torch.cuda.synchronize()"] if is_on_gpu else [call]


def _imports(recording: Recording, has_data: bool) -> list[str]:
    frameworks = sorted({recording.framework, *["numpy"] * has_data})
    lines = [f"import {each}" for each in frameworks]
    if not recording.module:  # The first is the kernel's source.
        source = recording.imports[0].splitlines()
        return [each for each in lines if each not in source] + source + recording.imports[1:]
    names: dict[str, list[str]] = {}
    for line in dict.fromkeys(filter(None, recording.imports)):
        start, separator, name = line.partition(" import ")
        names.setdefault(start + separator, []).append(name)
    return lines + [start + ", ".join(each) for start, each in names.items()]


def write_script(
    recording: Recording, refusal: tuple[str, str | None] | None, data_path: str, room: int
) -> Script:
    """Moves the longest lists of values into a data file until there are at most `room` lines.

    `data_path` is the expression by which the script finds that file.
    """
    strays = {each.tensor: recording.stray_writes for each in recording.demands}
    writers = {
        tensor.name: TensorWriter(tensor, recording.framework, strays.get(tensor.name) or ())
        for tensor in recording.tensors
    }
    listed = {name: writer.count_listed() for name, writer in writers.items()}

    def with_file_of(names: list[str]) -> Script:
        def wrapped(statements: list[str]) -> list[str]:
            indent = "    " * recording.is_rare
            return [line for each in statements for line in _wrapped(indent + each)]

        lines = [*_imports(recording, bool(names)), ""]
        lines += [f"data = numpy.load({data_path})"] * bool(names)
        lines += [f"for _ in range({_REPEATS}):  # It fails only now and then."] * recording.is_rare
        for name, writer in writers.items():
            lines += wrapped(writer.statements(is_in_file=name in names))
        lines += wrapped(recording.objects)
        call = len(lines) + 1
        lines += wrapped(_call(recording, refusal))
        checks = len(lines) + 1
        lines += wrapped(_checks(recording, writers))
        data = {name: writers[name].values_for_file() for name in names}
        return Script(lines, data, range(call, checks), range(checks, len(lines) + 1))

    longest_first = sorted(filter(listed.get, listed), key=lambda name: -listed[name])
    least = sum(count > _MOST_LISTED for count in listed.values())
    scripts = [with_file_of(longest_first[:n]) for n in range(least, len(longest_first) + 1)]
    fitting = (each for each in scripts if len(each.lines) <= room)
    return next(fitting, min(scripts, key=lambda each: len(each.lines)))
