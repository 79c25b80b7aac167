"""The share of the planted faults that was found, and the tables that show it."""

from collections.abc import Mapping, Sequence
from statistics import median

from .catalogue import Fault, Kind
from .lab import Outcome

TARGET = 0.95

Results = Mapping[Fault, Sequence[Outcome]]  # One outcome for each seed.


def is_found(outcomes: Sequence[Outcome]) -> bool:
    """A fault counts only if every seed finds it."""
    return all(outcome.seconds is not None for outcome in outcomes)


def score(results: Results) -> float:
    return sum(map(is_found, results.values())) / len(results)


def table(rows: Sequence[Sequence[str]], *, numbers: range = range(0)) -> str:
    """The columns in `numbers` are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(widths[column]) if column in numbers else cell.ljust(widths[column])
            for column, cell in enumerate(row)
        ).rstrip()
        for row in rows
    )


def time_of(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds:.2f} s"


def _row_of_fault(fault: Fault, outcomes: Sequence[Outcome]) -> list[str]:
    misses = dict.fromkeys(each.remark for each in outcomes if each.seconds is None)
    times = [time_of(each.seconds) for each in outcomes]
    return [fault.name, fault.twin.op, fault.kind.value, *times, "; ".join(misses)]


def _row_of_class(name: str, results: Results) -> list[str]:
    times = [each.seconds for row in results.values() for each in row if each.seconds is not None]
    return [
        name,
        f"{sum(map(is_found, results.values()))} of {len(results)}",
        f"{score(results):.1%}",
        time_of(median(times) if times else None),
        time_of(max(times, default=None)),
    ]


def report(results: Results, seeds: Sequence[int]) -> str:
    faults = [["fault", "op", "class", *(f"seed {seed}" for seed in seeds), ""]]
    faults += [_row_of_fault(fault, outcomes) for fault, outcomes in results.items()]
    classes = [["class", "found", "share", "median", "slowest"]]
    for kind in Kind:
        if chosen := {fault: row for fault, row in results.items() if fault.kind is kind}:
            classes.append(_row_of_class(kind.value, chosen))
    classes.append(_row_of_class("all", results))
    return "\n\n".join(
        [
            table(faults, numbers=range(3, 3 + len(seeds))),
            table(classes, numbers=range(1, 5)),
            f"Found on every seed: {score(results):.1%}. The target is {TARGET:.0%}.",
        ]
    )
