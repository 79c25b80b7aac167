"""Turns outcomes into a score. survivors.toml says which mutants no input can tell apart."""

import sys
from dataclasses import dataclass
from pathlib import Path

from .edits import Mutant
from .lab import Outcome

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

TARGET = 0.95


@dataclass(frozen=True)
class Verdict:
    mutant: Mutant
    outcome: Outcome
    is_equivalent: bool
    reason: str


def judge(outcomes: dict[Mutant, Outcome]) -> list[Verdict]:
    reasons = tomllib.loads(Path(__file__).with_name("survivors.toml").read_text())
    equivalent, missed = reasons["equivalent"], reasons["missed"]
    return [
        Verdict(
            mutant,
            outcome,
            is_equivalent=outcome.killed_by is None and mutant.name in equivalent,
            reason=equivalent.get(mutant.name, missed.get(mutant.name, "Not explained yet.")),
        )
        for mutant, outcome in outcomes.items()
    ]


def score(verdicts: list[Verdict]) -> float:
    counted = [verdict for verdict in verdicts if not verdict.is_equivalent]
    return (
        sum(verdict.outcome.killed_by is not None for verdict in counted) / len(counted)
        if counted
        else 1
    )


def _row(name: str, verdicts: list[Verdict]) -> str:
    killed = sum(verdict.outcome.killed_by is not None for verdict in verdicts)
    equivalent = sum(verdict.is_equivalent for verdict in verdicts)
    missed = len(verdicts) - killed - equivalent
    return (
        f"| {name} | {len(verdicts)} | {killed} | {equivalent} | {missed} | {score(verdicts):.1%} |"
    )


def report(verdicts: list[Verdict]) -> str:
    lines = [
        "| Class | Mutants | Killed | Equivalent | Missed | Score |",
        "|---|---|---|---|---|---|",
    ]
    for kind in sorted({verdict.mutant.kind for verdict in verdicts}):
        lines.append(_row(kind, [verdict for verdict in verdicts if verdict.mutant.kind == kind]))
    lines.append(_row("all", verdicts))
    for verdict in sorted(
        verdicts, key=lambda each: (each.is_equivalent, each.mutant.file, each.mutant.line)
    ):
        mutant = verdict.mutant
        if verdict.outcome.killed_by is None:
            label = "equivalent" if verdict.is_equivalent else "missed"
            lines += ["", f"{mutant.name} {label}, {mutant.file}:{mutant.line}: {verdict.reason}"]
            lines += [f"  - {mutant.old.strip()}", f"  + {mutant.new.strip()}"]
    return "\n".join(lines)
