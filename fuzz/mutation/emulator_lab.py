"""Tests mutants of the kernels and of the guard on the emulator."""

import functools
import shlex
import shutil
import subprocess
from pathlib import Path

from .edits import Mutant, sources_of
from .lab import ATTENTION_OPS, Lab, Outcome, Trial, outcome_of

OBJECTS = "optimized/CMakeFiles/kvassay_kernels_emulated.dir/kvassay_kernels_emulated"
_GUARD_OBJECTS = "guard/CMakeFiles/kvassay_guard_emulated.dir/"
_WORKER = "kvassay-worker-emulator"
_SIMULATOR = "kvassay-simulator-emulator"
_TESTS = "kvassay-test-device-emulator"
# Kernel files that serve ops of another name.
OPS_OF_FILE = {
    "attention_decode": ATTENTION_OPS,
    "attention_decode_teams": ATTENTION_OPS,
    "attention_dispatch": ATTENTION_OPS,
    "attention_join": ATTENTION_OPS,
    "attention_mma": ATTENTION_OPS,
    "attention_problem": ATTENTION_OPS,
    "attention_sharing": ATTENTION_OPS,
    "attention_team_join": ATTENTION_OPS,
    "attention_tiled": ATTENTION_OPS,
    "attention_tiling": ATTENTION_OPS,
    "current_device": ["scatter_req_token_ids", "topk_commit", "topk_get"],
    "device_allocator": ["verify_plan_allocate"],
    "guard_head": ["guard_step"],
    "guard_tail": ["guard_step"],
    "host_threads": ["topk_get"],
    "pinned_pool": ["topk_get"],
    "plan_allocate": ["verify_plan_allocate"],
    "plan_offsets": ["plan_offsets", "plan"],
    "runtime": ["attention_varlen", "plan", "topk_commit"],
    "topk_capturer": ["topk_get"],
}


def units_in(root: Path, folder: str) -> list[str]:
    """The files of this folder that the emulator compiles."""
    return [
        file for file in sources_of(root) if file.startswith(folder) and not file.endswith(".cuh")
    ]


def object_of(unit: str) -> str:
    return f"{OBJECTS}/{Path(unit).name}.cpp.o"


def ops_of(units: list[str]) -> list[str]:
    stems = [Path(unit).stem for unit in units]
    return sorted({op for stem in stems for op in OPS_OF_FILE.get(stem, [stem])})


class EmulatorLab(Lab):
    def __init__(self, root: Path, build: Path, scratch: Path) -> None:
        super().__init__(root, build, scratch, (_WORKER, _SIMULATOR, _TESTS))
        units = units_in(root, "optimized")
        self._includes = {unit: self._ninja("deps", object_of(unit)).split() for unit in units}
        words = shlex.split(self._ninja("commands", "-s", object_of(units[0])))
        # The command may start with ccache, which has no use for a mutant.
        compiler = next(place for place, word in enumerate(words) if "clang" in Path(word).name)
        flags = words[compiler + 1 : words.index("-MD")]
        kernels = (f"-I{root}", f"-I{root}/emulator/include")
        self._compiler = [words[compiler]] + [
            flag.replace(str(root), str(self._source)) if flag in kernels else flag
            for flag in flags
        ]
        # The build compiles several of the guard's files as one, which would slow each mutant.
        self._guard_units = units_in(root, "guard")
        if not all(self._compile(self._source, unit) for unit in self._guard_units):
            raise RuntimeError("the guard does not compile")

    def _test_in(self, folder: Path, mutant: Mutant, seconds: float) -> Outcome | None:
        is_of_guard = Path(mutant.file).parts[0] == "guard"
        path = str(self._root / mutant.file)
        including = [unit for unit, includes in self._includes.items() if path in includes]
        edited = [mutant.file] if is_of_guard else including
        if not all(self._compile(folder, unit) for unit in edited):
            return None
        units = self._guard_units if is_of_guard else edited
        # No op makes a Guard or a TopkCapturer. The simulator makes the first.
        fuzzers = [] if is_of_guard else [self._fuzz]
        if is_of_guard or "guard_step" in ops_of(units):
            fuzzers.append(self._simulate)
        trials: list[Trial] = [functools.partial(each, folder, units, seconds) for each in fuzzers]
        outcome = outcome_of(trials, [functools.partial(self._run_tests, folder, units, seconds)])
        # This takes a second compilation, so only a survivor is asked.
        is_real = outcome.killed_by or self._changes_objects(folder, mutant, edited)
        return outcome if is_real else None

    def _compile(self, folder: Path, unit: str) -> bool:
        compiler, *flags = self._compiler
        command = [compiler, f"-I{folder}", *flags, "-w", "-include", f"{self._scratch}/prelude.h"]
        command += ["-gdwarf-4"]  # Its objects hold no checksums of their sources.
        command += ["-x", "c++", "-c", unit, "-o", f"{unit}.o"]
        return subprocess.run(command, cwd=folder, capture_output=True, check=False).returncode == 0

    def _changes_objects(self, folder: Path, mutant: Mutant, units: list[str]) -> bool:
        """An edit under `#if __CUDA_ARCH__`, or in a template that only Hopper uses, does not."""
        shutil.copy(self._source / mutant.file, folder / mutant.file)
        for unit in units:
            mutated = (folder / f"{unit}.o").read_bytes()
            self._compile(folder, unit)
            if (folder / f"{unit}.o").read_bytes() != mutated:
                return True
        return False

    def _link_mutant(self, folder: Path, program: str, units: list[str]) -> None:
        replaced = [_GUARD_OBJECTS] if units == self._guard_units else map(object_of, units)
        self._link(folder, program, units, replaced)

    def _run_tests(self, folder: Path, units: list[str], seconds: float) -> str | None:
        self._link_mutant(folder, _TESTS, units)
        command = [f"{folder}/{_TESTS}", "--gtest_fail_fast"]
        return self._failure_of("the device tests", folder, command, seconds)

    def _simulate(self, folder: Path, units: list[str], seconds: float) -> str | None:
        self._link_mutant(folder, _SIMULATOR, units)
        command = [f"{self._scratch}/kvassay", "simulate", "--backend", "emulator"]
        command += ["--fuzz", str(seconds), "--seed", "1"]
        return self._failure_of("the simulator", folder, command, seconds)

    def _fuzz(self, folder: Path, units: list[str], seconds: float) -> str | None:
        self._link_mutant(folder, _WORKER, units)
        return self._first_finding(folder, "emulator", ops_of(units), seconds)
