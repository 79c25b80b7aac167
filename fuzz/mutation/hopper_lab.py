"""Tests mutants of Hopper's kernels on the PTX machine, as nvcc compiles them."""

import shlex
import shutil
import subprocess
from pathlib import Path

from .edits import Mutant
from .lab import ATTENTION_OPS, Lab, Outcome, outcome_of

_WORKER = "kvassay-worker-ptx-built-in"
_TESTS = "kvassay-test-device-ptx"


def _object_of(unit: str) -> str:
    return f"optimized/CMakeFiles/kvassay_hopper.dir/{Path(unit).relative_to('optimized')}.o"


class HopperLab(Lab):
    def __init__(self, root: Path, build: Path, scratch: Path) -> None:
        super().__init__(root, build, scratch, (_WORKER, _TESTS))
        for op in ATTENTION_OPS:
            shutil.copytree(root / "corpus" / op, scratch / "corpus" / op)
        paths = (root / "optimized/attention/hopper").glob("*.cu")
        units = sorted(str(path.relative_to(root)) for path in paths)
        self._includes = {unit: self._ninja("deps", _object_of(unit)).split() for unit in units}
        words = shlex.split(self._ninja("commands", "-s", _object_of(units[0])))
        # The command may start with ccache, and may ask for machine code. A mutant needs neither.
        compiler = next(place for place, word in enumerate(words) if Path(word).name == "nvcc")
        self._compiler = [
            word
            for word in words[compiler : words.index("-MD")]
            if word != f"-I{root}" and not word.endswith("code=sm_90a")
        ]

    def _test_in(self, folder: Path, mutant: Mutant, seconds: float) -> Outcome | None:
        path = str(self._root / mutant.file)
        units = [unit for unit, includes in self._includes.items() if path in includes]
        if not all(self._compile(folder, unit) for unit in units):
            return None
        # The linker takes these objects in place of the library's, since they come before it.
        for program in (_WORKER, _TESTS):
            self._link(folder, program, units)
        tests = [f"{folder}/{_TESTS}", "--gtest_fail_fast", "--gtest_filter=*hopper*"]
        replay = [f"{self._scratch}/kvassay", "replay", "--backend", "ptx", "--every-variant"]
        replay += ["--jobs", "1", f"{self._scratch}/corpus"]
        return outcome_of(
            [lambda: self._first_finding(folder, "ptx", ATTENTION_OPS, seconds)],
            [
                lambda: self._failure_of("the device tests", folder, tests, seconds),
                lambda: self._failure_of("the corpus", folder, replay, seconds),
            ],
        )

    def _compile(self, folder: Path, unit: str) -> bool:
        command = [*self._compiler, f"-I{folder}", f"-I{self._source}", "-w"]
        command += ["-c", unit, "-o", f"{unit}.o"]
        return subprocess.run(command, cwd=folder, capture_output=True, check=False).returncode == 0
