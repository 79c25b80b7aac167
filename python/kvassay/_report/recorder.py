"""Makes a failing call again, and records how it reaches the project.

Its arguments are PLUGIN FOLDER. It reads FOLDER/draft.json, and leaves a Recording, or the reason
why there is none, in FOLDER/recording. That file is written before the project is entered, since
the call may crash.
"""

import contextlib
import importlib.metadata
import inspect
import os
import pickle
import platform
import re
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from .._loading import load_plugin
from .._reproducer import for_runtime
from .._reproducer_runtime import Guarded, call_with, from_bits
from .._secrets import source_without_secrets
from .._source import Source, sources_of, with_search_path
from . import NoReport
from .arguments import Arguments, is_tensor, values_of
from .boundary import arguments_of, callee_of, watching
from .draft import Draft
from .locating import Run, traced, with_stray_writes
from .recording import Demand, Recording
from .wrong_values import outside_bounds, turned_down

# Zeros make the plainest script. The other filler is -1 or NaN, and shows where a zero is written.
_FILLERS = (b"\0\0", b"\xff\xff")
_SECONDS_FOR_A_RARE_FAULT = 5


def _results_in(returned: Any) -> dict[str, Any]:
    if isinstance(returned, (tuple, list)):
        return {f"result[{at}]": each for at, each in enumerate(returned) if is_tensor(each)}
    return {"result": returned} if is_tensor(returned) else {}


def _versions(module: str, framework: str) -> list[str]:
    versions = []
    for package in dict.fromkeys([module.partition(".")[0], framework, "triton"]):
        for name in (package, f"{package}-python") if package in sys.modules else ():
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                versions.append(f"{name} {importlib.metadata.version(name)}")
    return [*versions, f"Python {platform.python_version()}"]


class Recorder:
    def __init__(self, plugin: str, folder: Path) -> None:
        self._file = folder / "recording"
        self._draft = Draft.from_text((folder / "draft.json").read_text())
        self._plugin = load_plugin(plugin)
        self._entry = self._plugin.entries[self._draft.call["op"]]
        self._call = for_runtime(self._entry.kernel, self._draft.call)
        self._framework = self._entry.kernel._tensors
        # Whether the script is to hold the plug-in's own kernel, because it calls no project.
        self._records_kernel = False

    def save(self, outcome: Recording | str) -> None:
        self._file.write_bytes(pickle.dumps(outcome))

    def record(self) -> None:
        if self._framework == "cupy":
            raise NoReport("a short script has only PyTorch's and NumPy's tensors")
        if any("rows" in each for each in self._call["tensors"].values()):
            raise NoReport("the case holds only some rows of a large tensor")
        # The kernel's own source is saved first, in case it crashes before it reaches any project.
        self._records_kernel = True
        with contextlib.suppress(NoReport):
            self._run(_FILLERS[0], only_records=True)
        self._records_kernel = False
        first = self._run(_FILLERS[0])
        if first.recording is None:
            self._records_kernel = True
            first = self._run(_FILLERS[0])
        fault = self._draft.fault
        if fault.kind == "result":
            self._record_wrong_values(first)
        elif fault.kind in ("stray access", "crash"):
            for run in self._runs(first) if "write" in fault.what else ():
                if recording := with_stray_writes(run, self._call["outputs"]):
                    self.save(recording)
                    return
            # The harness puts huge indices into a tensor's gaps. Where a kernel takes them for
            # elements, the zeros of a script give wrong values in place of a stray access.
            try:
                self._record_wrong_values(first)
            except NoReport:
                assert first.recording
                self.save(first.recording)

    def _runs(self, first: Run) -> Iterator[Run]:
        yield first
        yield self._run(_FILLERS[1])
        end = time.monotonic() + _SECONDS_FOR_A_RARE_FAULT
        while not self._draft.is_on_ptx and time.monotonic() < end:
            run = self._run(_FILLERS[0])
            assert run.recording
            run.recording.is_rare = True
            yield run

    def _fill_new_tensors(self, is_wanted: bool) -> None:
        """What `torch.empty` gives the plug-in then holds one value, and no junk to write down."""
        if self._framework == "torch" and not self._draft.is_on_ptx:
            sys.modules["torch"].use_deterministic_algorithms(is_wanted, warn_only=True)

    def _own_source(self) -> Source:
        source = sources_of(self._entry, self._plugin.module)[0]
        if re.search(r"^\s*(from|import) kvassay\b", source.statements, re.MULTILINE):
            raise NoReport("the plug-in calls no function of another project, and needs kvassay")
        return source._replace(statements=source_without_secrets(source.statements))

    def _begin(
        self, run: Run, recording: Recording, signature: inspect.Signature, *given: Any
    ) -> None:
        arguments = Arguments(recording, run.filler)
        recording.call += f"({arguments.listed(signature, *given)})"
        recording.versions = _versions(recording.module, self._framework)
        run.recording, run.live = recording, arguments.live
        self.save(recording)

    def _run(
        self,
        filler: bytes,
        *,
        at_return: Callable[[dict[str, Any]], None] = lambda _: None,
        only_records: bool = False,
    ) -> Run:
        """`at_return` gets the project's tensors before the plug-in goes on with them."""
        specs = self._call["tensors"]
        run = Run({name: Guarded(specs[name], filler, *self._call["on"]) for name in specs}, filler)
        obstacles: list[NoReport] = []

        def on_call(frame: FrameType) -> None:
            self._fill_new_tensors(False)  # The project must run as it does in the script.
            try:
                callee = callee_of(frame)
                line = Source(f"from {callee.module} import {callee.name}", callee.name)
                imports = with_search_path(line, self._plugin.module).statements.splitlines()
                recording = Recording(self._framework, callee.name, callee.module, imports)
                recording.call = callee.name + callee.grid
                self._begin(run, recording, callee.signature, *arguments_of(frame))
            except NoReport as obstacle:  # The plug-in might catch it, or call the project again.
                obstacles[:] = [obstacle]
                self.save(str(obstacle))
            else:
                obstacles.clear()

        def on_return(returned: Any) -> None:
            with contextlib.suppress(RuntimeError):  # A GPU that has had a fault gives no values.
                run.live |= _results_in(returned)
                run.after = {name: values_of(each).ravel() for name, each in run.live.items()}
                at_return(run.live)

        def kernel(**keywords: Any) -> Any:
            function = self._entry.function
            if not self._records_kernel:
                own = {self._plugin.module.__name__, self._entry.module.__name__, "__main__"}
                self._fill_new_tensors(True)
                with watching(own, on_call, on_return):
                    return function(**keywords)
            self._fill_new_tensors(False)
            source = self._own_source()
            recording = Recording(self._framework, self._entry.path, "", [source.statements])
            recording.call = source.expression
            self._begin(run, recording, inspect.signature(function), (), keywords)
            returned = None if only_records else function(**keywords)
            on_return(returned)
            return returned

        try:
            call_with(kernel, self._call, run.placed)
        except NoReport:
            raise
        except (Exception, SystemExit):
            pass  # That may be the fault, and the trial of the script will tell.
        if obstacles:
            raise obstacles[0]
        return run

    def _wrong_values(self, run: Run) -> tuple[list[Demand], int]:
        call, op = self._draft.call, self._entry.kernel._declared
        after = {name: run.placed[name].values() for name in call["outputs"]}
        is_named = self._draft.fault.kind == "result"
        for name in self._draft.fault.named(after) if is_named else after:
            if is_named and op and name in op._judges:
                before = {
                    name: from_bits(each.before.view(each.dtype)[each.cells], each.name)
                    for name, each in run.placed.items()
                }
                return turned_down(op, call, name, before, after), 0
            if name in call["expected"] and name not in call["unordered"]:
                wrong = outside_bounds(call, name, after[name])
                if is_named or wrong[0]:
                    return wrong
        raise NoReport("the fault does not lie in a few values of one result")

    def _record_wrong_values(self, first: Run) -> None:
        for run in self._runs(first):
            demands, count = self._wrong_values(run)
            if demands and run.recording:
                run.recording.wrong_count = count
                for name in sorted(run.after, key=lambda name: not name.startswith("result")):
                    if located := traced(demands, run, name, self._run):
                        run.recording.demands = located
                        self.save(run.recording)
                        return
                raise NoReport(
                    f"the wrong values are not copies of what {run.recording.function} gave"
                )
        raise NoReport("no single value was wrong when the call was made without the harness")


def main(plugin: str, folder: Path) -> None:
    recorder = Recorder(plugin, folder)
    try:
        recorder.record()
    except NoReport as reason:
        recorder.save(str(reason))
    except Exception:  # After a fault of the GPU's, the recording that is saved already will do.
        traceback.print_exc()
    sys.stderr.flush()
    os._exit(0)  # A framework takes seconds to shut down, and may hang on a dead GPU.


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
