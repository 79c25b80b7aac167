"""Runs the kvassay command on a planted fault, or on its right twin."""

import json
import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .catalogue import KERNELS, Fault, Twin

PASSED, FAILED = 0, 1  # kvassay's exit statuses.


class CannotMeasure(Exception):
    pass


@dataclass(frozen=True)
class Outcome:
    """One seed's hunt for one fault. `seconds` is None unless that counts as a find."""

    seconds: float | None
    remark: str


def title_of(finding: dict[str, Any]) -> str:
    return ", given ".join(filter(None, [finding["what"], finding["cause"]]))


class Lab:
    def __init__(self, kvassay: str, folder: Path, shrink_time: float | None) -> None:
        self._kvassay, self._folder = kvassay, folder
        self._shrinking = [] if shrink_time is None else ["--shrink-time", shrink_time]
        self._plugins: dict[str, Path] = {}

    def prepare(self, twin: Twin) -> None:
        """Builds the twin's plug-in if it is in CUDA. That one library holds its faults too."""
        if twin.file in self._plugins:
            return
        plugin = source = KERNELS / twin.file
        if source.suffix == ".cu":
            plugin = self._folder / f"{source.stem}.so"
            built = self._run(None, "build", source, "-o", plugin)
            if built.returncode != 0:
                raise CannotMeasure(f"{twin.file} does not build:\n{built.stdout}")
        self._plugins[twin.file] = plugin

    def hunt(self, fault: Fault, seed: int, seconds: float) -> Outcome:
        summary = self._fuzz(fault.twin, fault, seed, seconds)
        if summary["verdict"] != "failed":
            return Outcome(None, "; ".join(["missed", *(e["why"] for e in summary["untested"])]))
        finding = summary["finding_list"][0]
        title = title_of(finding)
        if summary["seconds"] > seconds:
            return Outcome(None, f"found only after {summary['seconds']:.1f} s: {title}")
        # The finding's own command, since it repeats a case that fails only in some runs.
        words = shlex.split(finding["replay"])
        replay = words[words.index("replay") :]
        if self._run(fault, *replay).returncode != FAILED:
            return Outcome(None, f"its case does not fail on replay: {title}")
        if self._run(None, *replay).returncode != PASSED:
            return Outcome(None, f"its case does not pass with the twin: {title}")
        return Outcome(summary["seconds"], title)

    def check(self, twin: Twin, seed: int, seconds: float) -> tuple[str, str]:
        """The verdict on a right twin, as summary.json gives it, and a remark."""
        summary = self._fuzz(twin, None, seed, seconds)
        remarks = [
            f"{summary['valid']:,} valid calls, {summary['skipped']:,} skipped",
            *map(title_of, summary["finding_list"]),
            *(each["why"] for each in summary["untested"]),
        ]
        return summary["verdict"], "; ".join(remarks)

    def _fuzz(self, twin: Twin, fault: Fault | None, seed: int, seconds: float) -> dict[str, Any]:
        name = fault.name if fault else f"twin-{twin.file}-{twin.op}"
        out = self._folder / f"{name}-seed-{seed}"
        shutil.rmtree(out, ignore_errors=True)
        target = ["--plugin", self._plugins[twin.file], "--op", twin.op, "--out", out]
        settings = ["--jobs", 1, "--first", "--seed", seed, "--time", seconds, *self._shrinking]
        run = self._run(fault, "fuzz", *target, *settings)
        if not (out / "summary.json").exists():
            raise CannotMeasure(f"kvassay could not fuzz {name}:\n{run.stdout}")
        (out / "output.txt").write_text(run.stdout)
        summary: dict[str, Any] = json.loads((out / "summary.json").read_text())
        return summary

    def _run(self, fault: Fault | None, *arguments: object) -> subprocess.CompletedProcess[str]:
        environment = os.environ | {
            "PLANTED_FAULT": fault.name if fault else "",
            "PYTHONDONTWRITEBYTECODE": "1",
            # Or NumPy's products would use more than the one core that is being measured.
            "OPENBLAS_NUM_THREADS": "1",
            "OMP_NUM_THREADS": "1",
        }
        try:
            return subprocess.run(
                [self._kvassay, *map(str, arguments)],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
            )
        except OSError as error:
            raise CannotMeasure(f"cannot run {self._kvassay}: {error.strerror}") from None
