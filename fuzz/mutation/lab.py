"""Builds a mutant's programs for the emulator in a scratch copy of the sources, and runs them."""

import itertools
import json
import os
import shlex
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from .edits import PRELUDE, Mutant, sources_of

OBJECTS = "optimized/CMakeFiles/kvassay_kernels_emulated.dir/kvassay_kernels_emulated"
_GUARD_OBJECTS = "guard/CMakeFiles/kvassay_guard_emulated.dir/"
_WORKER = "kvassay-worker-emulator"
_SIMULATOR = "kvassay-simulator-emulator"
_TESTS = "kvassay-test-device-emulator"
_LONGEST_TEST_SECONDS = 240
_ATTENTION = ["attention_varlen", "attention_paged"]
# Kernel files that serve ops of another name.
OPS_OF_FILE = {
    "attention_decode": _ATTENTION,
    "attention_decode_teams": _ATTENTION,
    "attention_dispatch": _ATTENTION,
    "attention_join": _ATTENTION,
    "attention_mma": _ATTENTION,
    "attention_problem": _ATTENTION,
    "attention_sharing": _ATTENTION,
    "attention_team_join": _ATTENTION,
    "attention_tiled": _ATTENTION,
    "attention_tiling": _ATTENTION,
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


@dataclass(frozen=True)
class Outcome:
    killed_by: str | None
    seconds: float
    is_by_tests: bool = False  # The fuzzers have missed it, and a test has failed.


class Lab:
    """Copies all that it needs at the start, so that the checkout is free to change."""

    def __init__(self, root: Path, build: Path, scratch: Path) -> None:
        self._root = root
        self._build = build
        self._scratch = scratch
        for folder in ("core", "emulator", "guard", "optimized"):
            shutil.copytree(root / folder, scratch / "source" / folder)
        (scratch / "prelude.h").write_text(PRELUDE)
        shutil.copy(build / "bin/kvassay", scratch)
        self._links = {name: self._copy_link(name) for name in (_WORKER, _SIMULATOR, _TESTS)}

        units = units_in(root, "optimized")
        self._includes = {unit: self._ninja("deps", object_of(unit)).split() for unit in units}
        words = shlex.split(self._ninja("commands", "-s", object_of(units[0])))
        # The command may start with ccache, which has no use for a mutant.
        compiler = next(place for place, word in enumerate(words) if "clang" in Path(word).name)
        flags = words[compiler + 1 : words.index("-MD")]
        kernels = (f"-I{root}", f"-I{root}/emulator/include")
        self._compiler = [words[compiler]] + [
            flag.replace(str(root), str(scratch / "source")) if flag in kernels else flag
            for flag in flags
        ]
        # The build compiles several of the guard's files as one, which would slow each mutant.
        self._guard_units = units_in(root, "guard")
        if not all(self._compile(scratch / "source", unit) for unit in self._guard_units):
            raise RuntimeError("the guard does not compile")

    def test(self, mutant: Mutant, seconds: float) -> Outcome | None:
        """None if the mutant does not compile, or is in code that the emulator does not have."""
        folder, source = self._scratch / mutant.name, self._scratch / "source"
        top = Path(mutant.file).parts[0]
        shutil.copytree(source / top, folder / top)
        (folder / mutant.file).write_text(mutant.apply((source / mutant.file).read_text()))
        path = str(self._root / mutant.file)
        including = [unit for unit, includes in self._includes.items() if path in includes]
        units = [mutant.file] if top == "guard" else including
        try:
            if not all(self._compile(folder, unit) for unit in units):
                return None
            edited = units
            units = self._guard_units if top == "guard" else units
            # No op makes a Guard or a TopkCapturer. The simulator makes the first.
            fuzzers = [] if top == "guard" else [self._fuzz]
            if top == "guard" or "guard_step" in ops_of(units):
                fuzzers.append(self._simulate)
            start = time.monotonic()
            for trial in [*fuzzers, self._run_tests]:
                if killer := trial(folder, units, seconds):
                    return Outcome(killer, time.monotonic() - start, trial not in fuzzers)
            survival = Outcome(None, time.monotonic() - start)
            return survival if self._changes_objects(folder, mutant, edited) else None
        finally:
            shutil.rmtree(folder)

    def _ninja(self, *tool: str) -> str:
        return subprocess.check_output(["ninja", "-C", self._build, "-t", *tool], text=True)

    def _copy_link(self, program: str) -> list[str]:
        """Gives the command that links the program, and copies the objects that it names."""
        link = shlex.split(self._ninja("commands", "-s", f"bin/{program}").split(" && ")[1])
        for before, word in itertools.pairwise(link):
            if word.endswith((".o", ".a")) and not word.startswith("/") and before != "-Xlinker":
                (self._scratch / word).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(self._build / word, self._scratch / word)
        return link

    def _compile(self, folder: Path, unit: str) -> bool:
        compiler, *flags = self._compiler
        command = [compiler, f"-I{folder}", *flags, "-w", "-include", f"{self._scratch}/prelude.h"]
        command += ["-gdwarf-4"]  # Its objects hold no checksums of their sources.
        command += ["-x", "c++", "-c", unit, "-o", f"{unit}.o"]
        return subprocess.run(command, cwd=folder, capture_output=True, check=False).returncode == 0

    def _changes_objects(self, folder: Path, mutant: Mutant, units: list[str]) -> bool:
        """An edit under `#if __CUDA_ARCH__`, or in a template that only Hopper uses, does not."""
        shutil.copy(self._scratch / "source" / mutant.file, folder / mutant.file)
        for unit in units:
            mutated = (folder / f"{unit}.o").read_bytes()
            self._compile(folder, unit)
            if (folder / f"{unit}.o").read_bytes() != mutated:
                return True
        return False

    def _link(self, folder: Path, program: str, units: list[str]) -> None:
        """Links the program with the folder's objects of these units, in place of the build's."""
        replaced = [_GUARD_OBJECTS] if units == self._guard_units else map(object_of, units)
        starts = tuple(replaced)
        link = [word for word in self._links[program] if not word.startswith(starts)]
        place = link.index("-o")
        objects = [f"{folder}/{unit}.o" for unit in units]
        link[place : place + 2] = [*objects, "-o", f"{folder}/{program}"]
        subprocess.run(link, cwd=self._scratch, check=True)

    def _run(
        self, folder: Path, command: list[str], timeout: float | None
    ) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command,
            cwd=folder,
            env={**os.environ, "KVASSAY_WORKER_DIR": str(folder)},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            check=False,
        )

    def _failure_of(
        self, name: str, folder: Path, command: list[str], seconds: float
    ) -> str | None:
        try:
            status = self._run(folder, command, seconds + _LONGEST_TEST_SECONDS).returncode
        except subprocess.TimeoutExpired:
            return f"a hang in {name}"
        # Status 2 says that too little was tested, which is no kill.
        return None if status in (0, 2) else f"a failure in {name}"

    def _run_tests(self, folder: Path, units: list[str], seconds: float) -> str | None:
        self._link(folder, _TESTS, units)
        command = [f"{folder}/{_TESTS}", "--gtest_fail_fast"]
        return self._failure_of("the device tests", folder, command, seconds)

    def _simulate(self, folder: Path, units: list[str], seconds: float) -> str | None:
        self._link(folder, _SIMULATOR, units)
        command = [f"{self._scratch}/kvassay", "simulate", "--backend", "emulator"]
        command += ["--fuzz", str(seconds), "--seed", "1"]
        return self._failure_of("the simulator", folder, command, seconds)

    def _fuzz(self, folder: Path, units: list[str], seconds: float) -> str | None:
        self._link(folder, _WORKER, units)
        command = [f"{self._scratch}/kvassay", "fuzz", "--backend", "emulator"]
        command += ["--op", ",".join(ops_of(units)), "--jobs", "1", "--seed", "1"]
        command += ["--time", str(seconds), "--until-tested", "--first", "--shrink-time", "0"]
        run = self._run(folder, [*command, "--out", str(folder)], timeout=None)
        if run.returncode not in (0, 1):
            raise RuntimeError(f"fuzzing failed in {folder}:\n{run.stderr}")
        findings = json.loads((folder / "summary.json").read_text())["finding_list"]
        return findings[0]["what"] if findings else None
