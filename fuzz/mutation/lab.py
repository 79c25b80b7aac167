"""Links a mutant's programs in a scratch folder, and runs them."""

import abc
import itertools
import json
import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from .edits import PRELUDE, Mutant

ATTENTION_OPS = ["attention_varlen", "attention_paged"]
_LONGEST_TEST_SECONDS = 240
_MOST_SLOWDOWN = 5

# It gives what has killed the mutant, or None.
Trial = Callable[[], str | None]


@dataclass(frozen=True)
class Outcome:
    killed_by: str | None
    seconds: float
    is_by_tests: bool = False  # The fuzzers have missed it, and a test has failed.


def outcome_of(fuzzers: list[Trial], tests: list[Trial]) -> Outcome:
    start = time.monotonic()
    for trial in [*fuzzers, *tests]:
        if killer := trial():
            return Outcome(killer, time.monotonic() - start, trial in tests)
    return Outcome(None, time.monotonic() - start)


class Lab(abc.ABC):
    """Copies all that it needs at the start, so that the checkout is free to change."""

    def __init__(self, root: Path, build: Path, scratch: Path, programs: Iterable[str]) -> None:
        self._root = root
        self._build = build
        self._scratch = scratch
        self._source = scratch / "source"
        for folder in ("core", "emulator", "guard", "optimized"):
            shutil.copytree(root / folder, self._source / folder)
        (scratch / "prelude.h").write_text(PRELUDE)
        shutil.copy(build / "bin/kvassay", scratch)
        self._links = {name: self._copy_link(name) for name in programs}

    def test(self, mutant: Mutant, seconds: float) -> Outcome | None:
        """None if the mutant does not compile, or changes no code that is compiled."""
        folder, top = self._scratch / mutant.name, Path(mutant.file).parts[0]
        shutil.copytree(self._source / top, folder / top)
        (folder / mutant.file).write_text(mutant.apply((self._source / mutant.file).read_text()))
        try:
            return self._test_in(folder, mutant, seconds)
        finally:
            shutil.rmtree(folder)

    @abc.abstractmethod
    def _test_in(self, folder: Path, mutant: Mutant, seconds: float) -> Outcome | None:
        """The folder has the mutant's copy of the sources."""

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

    def _link(
        self, folder: Path, program: str, units: list[str], replaced: Iterable[str] = ()
    ) -> None:
        """Links the program with the folder's objects of these units. It leaves out the build's
        objects whose paths start with one of `replaced`."""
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
        # The limit is on processor time, so that a busy machine does not pass for a hang.
        limit = int(seconds + _LONGEST_TEST_SECONDS)
        try:
            limited = ["prlimit", f"--cpu={limit}", *command]
            status = self._run(folder, limited, _MOST_SLOWDOWN * limit).returncode
        except subprocess.TimeoutExpired:
            return f"a hang in {name}"
        # Status 2 says that too little was tested, which is no kill.
        return None if status in (0, 2) else f"a failure in {name}"

    def _first_finding(
        self, folder: Path, backend: str, ops: list[str], seconds: float
    ) -> str | None:
        command = [f"{self._scratch}/kvassay", "fuzz", "--backend", backend]
        command += ["--op", ",".join(ops), "--jobs", "1", "--seed", "1"]
        command += ["--time", str(seconds), "--until-tested", "--first", "--shrink-time", "0"]
        run = self._run(folder, [*command, "--out", str(folder)], timeout=None)
        if run.returncode not in (0, 1):
            raise RuntimeError(f"fuzzing failed in {folder}:\n{run.stderr}")
        findings = json.loads((folder / "summary.json").read_text())["finding_list"]
        return findings[0]["what"] if findings else None
