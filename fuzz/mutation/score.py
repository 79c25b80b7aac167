"""Turns outcomes into a score. survivors.toml says why each surviving mutant survives."""

import sys
from collections import Counter
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from .edits import Mutant
from .lab import Outcome

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

TARGET = 0.95


class Fate(Enum):
    FUZZED = "Killed by fuzzing"
    TESTED = "Killed by a test"
    MISSED = "Missed"
    RIGHT = "Still right"
    EQUIVALENT = "Equivalent"


_SURVIVORS = (Fate.MISSED, Fate.RIGHT, Fate.EQUIVALENT)


@dataclass(frozen=True)
class Verdict:
    mutant: Mutant
    fate: Fate
    reason: str


def judge(outcomes: dict[Mutant, Outcome]) -> list[Verdict]:
    tables = tomllib.loads(Path(__file__).with_name("survivors.toml").read_text())
    labels = {
        name: (fate, reason)
        for fate in _SURVIVORS
        for name, reason in tables[fate.name.lower()].items()
    }
    return [
        Verdict(mutant, Fate.TESTED if outcome.is_by_tests else Fate.FUZZED, outcome.killed_by)
        if outcome.killed_by
        else Verdict(mutant, *labels.get(mutant.name, (Fate.MISSED, "Not explained yet.")))
        for mutant, outcome in outcomes.items()
    ]


def score(verdicts: list[Verdict]) -> float:
    """The share of the faults that were killed. A mutant that is still right is no fault."""
    fates = Counter(verdict.fate for verdict in verdicts)
    killed = fates[Fate.FUZZED] + fates[Fate.TESTED]
    return 1 - fates[Fate.MISSED] / max(killed + fates[Fate.MISSED], 1)


def _row(name: str, verdicts: list[Verdict]) -> str:
    fates = Counter(verdict.fate for verdict in verdicts)
    cells = [name, len(verdicts), *(fates[fate] for fate in Fate), f"{score(verdicts):.1%}"]
    return f"| {' | '.join(map(str, cells))} |"


def report(verdicts: list[Verdict]) -> str:
    titles = ["Class", "Mutants", *(fate.value for fate in Fate), "Score"]
    lines = [f"| {' | '.join(titles)} |", "|---" * len(titles) + "|"]
    for kind in sorted({verdict.mutant.kind for verdict in verdicts}):
        lines.append(_row(kind, [verdict for verdict in verdicts if verdict.mutant.kind == kind]))
    lines.append(_row("all", verdicts))
    by_place = sorted(verdicts, key=lambda each: (each.mutant.file, each.mutant.line))
    for fate in _SURVIVORS:
        for verdict in (each for each in by_place if each.fate is fate):
            mutant = verdict.mutant
            place = f"{mutant.file}:{mutant.line}"
            lines += ["", f"{mutant.name} {fate.value.lower()}, {place}: {verdict.reason}"]
            lines += [f"  - {mutant.old.strip()}", f"  + {mutant.new.strip()}"]
    return "\n".join(lines)
