import argparse
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .edits import Mutant, all_mutants
from .emulator_lab import EmulatorLab
from .hopper_lab import HopperLab
from .lab import Lab, Outcome
from .score import TARGET, judge, report, score

ROOT = Path(__file__).resolve().parents[2]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/mutate",
        description=f"Fuzzes one-edit mutants of the kernels. Fails on a score under {TARGET:.0%}.",
    )
    parser.add_argument(
        "names", nargs="*", help="only the mutants with these names, or in these files or folders"
    )
    parser.add_argument(
        "--hopper", action="store_true", help="edit Hopper's kernels, and run on the PTX machine"
    )
    parser.add_argument("--count", type=int, default=160, help="how many mutants (default: 160)")
    parser.add_argument("--seed", type=int, default=1, help="chooses the sample (default: 1)")
    parser.add_argument(
        "--time", type=float, default=60, help="seconds of fuzzing for each (default: 60)"
    )
    parser.add_argument(
        "--jobs", type=int, default=len(os.sched_getaffinity(0)), help="mutants at once"
    )
    arguments = parser.parse_args()
    if min(arguments.count, arguments.time, arguments.jobs) <= 0:
        parser.error("--count, --time and --jobs must be positive")
    return arguments


def test_mutants(
    lab: Lab, mutants: Iterator[Mutant], count: int, seconds: float, jobs: int
) -> dict[Mutant, Outcome]:
    lock = threading.Lock()
    outcomes: dict[Mutant, Outcome] = {}

    def take() -> Mutant | None:
        with lock:
            return next(mutants, None)

    def test_one_that_compiles(_: int) -> None:
        while mutant := take():
            if outcome := lab.test(mutant, seconds):
                outcomes[mutant] = outcome
                result = outcome.killed_by or f"SURVIVED: {mutant.new.strip()}"
                place = f"{mutant.name} {mutant.file}:{mutant.line}"
                print(
                    f"[{len(outcomes)}] {place} ({outcome.seconds:.0f} s) {result}", file=sys.stderr
                )
                return

    pool = ThreadPoolExecutor(jobs)
    try:
        list(pool.map(test_one_that_compiles, range(count)))
    finally:
        pool.shutdown(cancel_futures=True)
    return outcomes


def main() -> int:
    arguments = parse_arguments()
    mutants = [
        mutant
        for mutant in all_mutants(ROOT, arguments.seed, arguments.hopper)
        if not arguments.names or {mutant.name, *Path(mutant.file).parts} & set(arguments.names)
    ]
    with tempfile.TemporaryDirectory(prefix="kvassay-mutants-") as scratch:
        lab = (HopperLab if arguments.hopper else EmulatorLab)(
            ROOT, ROOT / "build/default", Path(scratch)
        )
        outcomes = test_mutants(lab, iter(mutants), arguments.count, arguments.time, arguments.jobs)
    if not outcomes:
        print("scripts/mutate: no mutant matches and compiles", file=sys.stderr)
        return 2
    verdicts = judge(outcomes)
    print(report(verdicts))
    return 0 if score(verdicts) >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
