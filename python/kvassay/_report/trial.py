"""Makes a report of a worker's draft. Its arguments are PLUGIN STEM SEED FOLDER TIMEOUT.

It reads FOLDER/draft.json and writes FOLDER/result.json. The report's script is saved as STEM.py,
and any data as STEM.npz. SEED is the case's order of threads on the PTX machine.

A script is run without the user's environment, as the reader of the report would run it. It is
run in the user's folder only if it needs the files there, and the report then says so.
"""

import ast
import contextlib
import dataclasses
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy

from .._paths import PROGRAM
from .._secrets import is_of_the_machine
from . import NoReport
from .draft import Draft
from .outcome import Outcome, machine_faults_in
from .recording import Recording
from .script import Script, write_script
from .text import MOST_LINES, MOST_LINES_OF_PROSE, write_report

_PTX_MACHINE = (
    "its PTX machine (an interpreter on the CPU, which plays a GPU with 2 multiprocessors)"
)
_SCHEDULES = 3  # How many orders of threads are tried for a fault that depends on one.
# As `python -m` does, but without the current folder, whose files could hide a package.
_RUN_MODULE = (
    "import sys; sys.path[:] = filter(None, sys.path); import runpy; "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"
)


def _needed_files(script: Script) -> str:
    """A sentence for a script that fails as it should only in the user's folder."""
    texts = [
        node.value
        for node in ast.walk(ast.parse(str(script)))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    # Unlike Path.is_file, os.path.isfile takes a text that is too long for a path.
    paths = [each for each in texts if os.path.isfile(each) and not Path(each).is_absolute()]  # noqa: PTH113
    files = ", ".join(f"`{each}`" for each in dict.fromkeys(paths))
    return f"Run it in the folder that has {files or 'the files that the kernel opens'}."


class Trial:
    def __init__(self, plugin: str, stem: Path, seed: int, folder: Path) -> None:
        self._plugin, self._stem, self._seed, self._folder = plugin, stem, seed, folder
        self._draft = Draft.from_text((folder / "draft.json").read_text())

    def report(self) -> str:
        fault = self._draft.fault
        if fault.kind == "hang" and "deadlock" not in fault.what:
            raise NoReport("the call hangs, and a short script has no timer")
        is_schedule_free = not self._draft.is_on_ptx or fault.kind not in ("result", "ordering")
        reasons = []
        for seed in range(1 if is_schedule_free else _SCHEDULES):
            try:
                return self._report_with((self._seed + seed) % 2**64)
            except NoReport as reason:
                reasons.append(reason)
        raise reasons[0]

    def alternative(self) -> str:
        """What to send in place of a short report. The PTX machine has no full script."""
        if self._draft.is_on_ptx:
            return (
                "Send the case file and the plug-in, with which `kvassay replay` shows the fault."
            )
        return "--full gives the long script."

    def _report_with(self, seed: int) -> str:
        recording = self._record(seed)
        if self._draft.fault.kind != "result" and recording.demands and not recording.stray_writes:
            # The wrong values may only be what is left after the finding's own fault.
            with contextlib.suppress(NoReport):
                return self._report_of(dataclasses.replace(recording, demands=[]), seed)
        return self._report_of(recording, seed)

    def _report_of(self, recording: Recording, seed: int, *, in_user_folder: bool = False) -> str:
        draft, name = self._draft, self._stem.name
        room = MOST_LINES - MOST_LINES_OF_PROSE
        data_path = (
            '__file__.removesuffix(".py") + ".npz"' if in_user_folder else repr(f"{name}.npz")
        )
        script = write_script(recording, draft.call["refusal"], data_path, room)
        # On a GPU, a script that checks no value would not notice a stray read.
        is_read = draft.fault.what.startswith("a read ") and not script.checks
        is_on_gpu = any(each.place == "cuda" for each in recording.tensors)
        is_on_ptx = draft.is_on_ptx or (is_read and is_on_gpu)
        files = self._write_files(script)
        folder = Path.cwd() if in_user_folder else files[0].parent
        outcome = self._run(files[0], recording.module, seed if is_on_ptx else None, folder)
        if not outcome.shows(draft.fault, script, should_refuse=bool(draft.call["refusal"])):
            # The kernel may have failed to open a library or a table by a relative path.
            if outcome.error_kinds and not in_user_folder:
                return self._report_of(recording, seed, in_user_folder=True)
            raise NoReport(f"a short script does not show this fault: it ended with {outcome}")
        self._stem.parent.mkdir(parents=True, exist_ok=True)
        for file in files:
            shutil.copy(file, self._stem.parent)
        device = _PTX_MACHINE if is_on_ptx else draft.fault.device
        needs = _needed_files(script) if in_user_folder else ""
        return write_report(name, draft, recording, script, outcome, device, needs)

    def _python(
        self, module: str, *arguments: object, seed: int | None, **surroundings: object
    ) -> "subprocess.CompletedProcess[str]":
        """With a seed, it runs on the PTX machine."""
        command = [sys.executable, "-c", _RUN_MODULE, f"{__package__}.{module}", *arguments]
        machine = [] if seed is None else [PROGRAM, "exec", "--seed", seed, "--"]
        return subprocess.run(  # type: ignore[call-overload,no-any-return]
            [str(each) for each in (*machine, *command)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            **surroundings,
        )

    def _record(self, seed: int) -> Recording:
        file = self._folder / "recording"
        file.unlink(missing_ok=True)
        done = self._python(
            "recorder",
            self._plugin,
            self._folder,
            seed=seed if self._draft.is_on_ptx else None,
            env=os.environ | self._draft.variables,
        )
        errors = re.findall(r"^\w[\w.]*(?:Error|CannotLoad): .*", done.stderr, re.MULTILINE)
        failure = f"the call could not be recorded: {errors[-1] if errors else 'it crashed'}"
        recording: Recording | str = pickle.loads(file.read_bytes()) if file.exists() else failure
        if isinstance(recording, str):
            raise NoReport(recording)
        if self._draft.fault.kind == "result" and not recording.demands:
            raise NoReport(failure)
        return recording

    def _write_files(self, script: Script) -> list[Path]:
        folder = self._folder / "script"
        folder.mkdir(exist_ok=True)
        file, data = folder / f"{self._stem.name}.py", folder / f"{self._stem.name}.npz"
        file.write_text(str(script), encoding="utf-8")
        if not script.data:
            return [file]
        numpy.savez_compressed(data, **script.data)
        return [file, data]

    def _run(self, file: Path, module: str, seed: int | None, folder: Path) -> Outcome:
        log = self._folder / "log"
        log.unlink(missing_ok=True)
        variables = {name: os.environ[name] for name in os.environ if is_of_the_machine(name)}
        if "PYTHONPATH" in variables:  # The script may run in another folder.
            folders = variables["PYTHONPATH"].split(os.pathsep)
            variables["PYTHONPATH"] = os.pathsep.join(
                str(Path(each).absolute()) for each in folders
            )
        variables |= self._draft.variables
        done = self._python("watch", file, module, log, seed=seed, env=variables, cwd=folder)
        outcome = Outcome(done.returncode)
        if seed is not None:
            died = re.search(r"it died of signal (\d+)", done.stderr)
            outcome.status = -int(died[1]) if died else int(log.exists())
            outcome.machine_faults = machine_faults_in(done.stderr)
        if log.exists():
            kinds, outcome.message, outcome.line = json.loads(log.read_text())
            outcome.error_kinds = tuple(kinds)
        return outcome


def main(plugin: str, stem: Path, seed: int, folder: Path) -> None:
    report = caveat = ""
    trial = Trial(plugin, stem, seed, folder)
    try:
        report = trial.report()
        if (count := report.count("\n")) > MOST_LINES:
            caveat = f"The report has {count} lines, as this call cannot be written in fewer."
    except NoReport as reason:
        caveat = f"There is no short report, as {reason}. {trial.alternative()}"
    (folder / "result.json").write_text(json.dumps({"script": report, "caveat": caveat}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))
