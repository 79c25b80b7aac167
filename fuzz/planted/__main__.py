import argparse
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypeVar

from .catalogue import FAULTS, Fault, Twin
from .lab import CannotMeasure, Lab, Outcome
from .score import TARGET, report, score, table, time_of

Item = TypeVar("Item")
Result = TypeVar("Result")


def seed_list(text: str) -> list[int]:
    return list(dict.fromkeys(int(word) for word in text.split(",")))


def matches(fault: Fault, pattern: str) -> bool:
    names = fault.name, fault.twin.op, fault.twin.file, fault.twin.name, fault.kind.name.lower()
    return any(fnmatchcase(name, pattern) for name in names)


def parse_arguments() -> tuple[argparse.Namespace, list[Fault]]:
    parser = argparse.ArgumentParser(
        prog="scripts/planted-faults",
        description="Fuzzes kernels with planted faults, each with default settings on one core. "
        f"Fails if under {TARGET:.0%} of the faults are found on every seed.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "names",
        nargs="*",
        help="only the faults with these names, ops, files or classes; takes shell wildcards",
    )
    parser.add_argument(
        "--time", type=float, default=30, help="seconds of fuzzing for each seed (default: 30)"
    )
    parser.add_argument(
        "--seeds", type=seed_list, help="a list with commas (default: 1,2,3; with --twins, 1)"
    )
    parser.add_argument(
        "--twins",
        type=float,
        metavar="SECONDS",
        help="fuzz each right twin for this long instead, and fail on any finding",
    )
    parser.add_argument("--list", action="store_true", help="print the catalogue instead")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once (default: 1)")
    parser.add_argument(
        "--shrink-time", type=float, metavar="SECONDS", help="for each find (default: as in fuzz)"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep each run's results here")
    parser.add_argument(
        "--kvassay",
        default="kvassay",
        metavar="PATH",
        help="the command to measure (default: this checkout's, which is built first)",
    )
    arguments = parser.parse_args()
    if min(arguments.time, arguments.jobs, 1 if arguments.twins is None else arguments.twins) <= 0:
        parser.error("--time, --twins and --jobs must be positive")
    arguments.seeds = arguments.seeds or ([1] if arguments.twins else [1, 2, 3])
    patterns = arguments.names or ["*"]
    for pattern in patterns:
        if not any(matches(fault, pattern) for fault in FAULTS):
            parser.error(f"no fault matches {pattern}; --list names them all")
    return arguments, [fault for fault in FAULTS if any(matches(fault, p) for p in patterns)]


def for_each_seed(
    run: Callable[[Item, int], Result], items: Sequence[Item], seeds: Sequence[int], jobs: int
) -> dict[Item, list[Result]]:
    pool = ThreadPoolExecutor(jobs)
    try:
        runs = {item: [pool.submit(run, item, seed) for seed in seeds] for item in items}
        return {item: [each.result() for each in futures] for item, futures in runs.items()}
    finally:
        pool.shutdown(cancel_futures=True)


def hunt_faults(lab: Lab, faults: Sequence[Fault], arguments: argparse.Namespace) -> int:
    def hunt(fault: Fault, seed: int) -> Outcome:
        outcome = lab.hunt(fault, seed, arguments.time)
        time = "" if outcome.seconds is None else f" ({time_of(outcome.seconds)})"
        print(f"{fault.name}, seed {seed}{time}: {outcome.remark}", file=sys.stderr)
        return outcome

    results = for_each_seed(hunt, faults, arguments.seeds, arguments.jobs)
    print(report(results, arguments.seeds))
    return 0 if score(results) >= TARGET else 1


def check_twins(lab: Lab, twins: Sequence[Twin], arguments: argparse.Namespace) -> int:
    def check(twin: Twin, seed: int) -> str:
        verdict, remark = lab.check(twin, seed, arguments.twins)
        print(f"{twin.name}, seed {seed}: {verdict} ({remark})", flush=True)
        return verdict

    results = for_each_seed(check, twins, arguments.seeds, arguments.jobs)
    clean = sum(set(verdicts) == {"clean"} for verdicts in results.values())
    print(f"\n{clean} of {len(twins)} right twins are clean.")
    if any("failed" in verdicts for verdicts in results.values()):
        return 1
    return 0 if clean == len(twins) else 2


def main() -> int:
    arguments, faults = parse_arguments()
    if arguments.list:
        print(table([[f.name, f.twin.op, f.kind.name.lower(), f.description] for f in faults]))
        return 0
    twins = list(dict.fromkeys(fault.twin for fault in faults))
    with tempfile.TemporaryDirectory(prefix="kvassay-planted-") as scratch:
        folder = (arguments.out or Path(scratch)).resolve()
        lab = Lab(arguments.kvassay, folder, arguments.shrink_time)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for twin in twins:
                lab.prepare(twin)
            if arguments.twins:
                return check_twins(lab, twins, arguments)
            return hunt_faults(lab, faults, arguments)
        except (CannotMeasure, OSError) as error:
            print(f"scripts/planted-faults: {error}", file=sys.stderr)
            return 2


if __name__ == "__main__":
    sys.exit(main())
