"""Writes the report, in Markdown, round a script that has been seen to fail."""

import re
import shlex

import numpy

from .. import _native
from .._secrets import text_without_secrets
from .draft import Draft
from .outcome import SOURCE_LINE, MachineFault, Outcome
from .recording import Recording
from .script import Script, bounds_of, element_of
from .tensors import literal

MOST_LINES = 39
MOST_LINES_OF_PROSE = 12


def _shown(value: numpy.generic) -> str:
    return f"{value:.6g}" if isinstance(value, numpy.floating) else literal(value)


def _wrong_values(recording: Recording) -> tuple[str, str]:
    demand, count = recording.demands[0], recording.wrong_count
    if recording.stray_writes:
        what = "an element" if count == 1 else f"{count} elements"
        return (
            f"makes a stray write at `{demand.tensor}`",
            f"overwrites {what} that it must leave alone. The nearest is at offset "
            f"{demand.index[0]} from the start of `{demand.tensor}`",
        )
    title = "returns wrong values" if demand.tensor.startswith("result") else ""
    title = title or f"leaves wrong values in `{demand.tensor}`"
    got = f"gives {_shown(demand.got)} in `{element_of(demand)}`"
    if demand.objection:
        return title, f"{got}, which is wrong: {demand.objection}"
    is_exact = demand.low == demand.high or demand.low != demand.low
    right = _shown(demand.low) if is_exact else "from {} to {}".format(*bounds_of(demand))
    return title, f"{got}, which should be {right}" + f" ({count} values are wrong)" * (count > 1)


def _found_by_machine(fault: MachineFault) -> tuple[str, str]:
    title = fault.title.replace("a tensor or an allocation", "a tensor")
    lines = dict.fromkeys(SOURCE_LINE.findall(" ".join(fault.details)))
    places = " and ".join(f"`{each}`" for each in lines)
    where = f" in the kernel `{fault.kernel}`"
    if fault.is_race:
        return f"has {title}", f"has {title}{where}: nothing orders the accesses at {places}"
    return f"makes {title}", f"makes {title}{where}" + f", at {places}" * bool(places)


def _how_to_run(name: str, draft: Draft, outcome: Outcome, fault: MachineFault | None) -> str:
    command = f"python {shlex.quote(f'{name}.py')}"
    if fault is None:
        return f"`{command}` ends with `{str(outcome).replace('`', chr(39))}`."
    arch = " --ptx-arch sm_90" * (draft.variables.get("KVASSAY_PTX_ARCH") == "sm_90")
    seen = f"The script checks no value. `kvassay exec{arch} -- {command}` shows the fault"
    if fault.is_race and "shared" not in fault.title:
        return f"{seen}. compute-sanitizer does not look for races in global memory."
    sanitizer = f"compute-sanitizer --tool {'racecheck' if fault.is_race else 'memcheck'}"
    # PyTorch's allocator would put other tensors in the memory round each one.
    variable = "" if fault.is_race else "PYTORCH_NO_CUDA_MEMORY_CACHING=1 "
    return f"{seen}. On a GPU, try `{variable}{sanitizer} {command}`."


def write_report(
    name: str,
    draft: Draft,
    recording: Recording,
    script: Script,
    outcome: Outcome,
    device: str,
    needs: str,
) -> str:
    """`needs` is a sentence on the files that the script opens, or is empty."""
    seen = None if script.checks else outcome.fault_like(draft.fault)
    if recording.demands:
        title, sentence = _wrong_values(recording)
    elif seen:
        title, sentence = _found_by_machine(seen)
    elif draft.call["refusal"]:
        kind, message = draft.call["refusal"]
        title = "does not refuse an invalid call as it should"
        sentence = f"should raise `{kind}{f': {message}' if message else ''}`, and does not"
    else:
        title = f"raises {outcome.error_kinds[0]}" if outcome.error_kinds else "crashes"
        sentence = f"{title}, where it should run"
    given = "an index or a length that is wrong" if draft.call["is_bad_data"] else "the input below"
    # The machine explains a wrong value in this way if a race or a stray read has led to it.
    causes = re.findall(r"^\s*(The kernel .*:\d+.*)$", draft.fault.details, re.MULTILINE)
    attached = f" It reads the attached `{name}.npz`." * bool(script.data)
    attached += f" {needs}" * bool(needs)
    before = [
        f"# `{recording.function}` {title}",
        "",
        f"Given {given}, `{recording.function}` {sentence}.",
        *causes[:2],
        "",
        f"Found by kvassay {_native.version} with {', '.join(recording.versions)}, on {device}.",
        "",
    ]
    prose = text_without_secrets("\n".join(before))
    return (
        f"{prose}\n```python\n{script}```\n\n{_how_to_run(name, draft, outcome, seen)}{attached}\n"
    )
