"""Finishes a reproducer by running it until it fails for its finding's reason.

Its arguments are FOLDER TIMEOUT. It reads FOLDER/draft.json, and keeps FOLDER/result.json up to
date, because `kvassay` may end it at any time.

A script is run without the user's environment, as the reader of a bug report would run it. It is
given a variable only when it does not show the fault without.
"""

import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from ._reproducer import Draft
from ._reproducer_outcome import Outcome
from ._secrets import is_of_the_machine, may_be_published
from ._source import Source


class Repeats(NamedTuple):
    """A script stops repeating its call at whichever of these comes first."""

    times: int
    seconds: float


_FEW = Repeats(1000, 5)
_MANY = Repeats(100_000, 20)
_AT_ONCE = 2  # One check calls the kernel once or twice.


@dataclasses.dataclass(frozen=True)
class Script:
    source: Source
    repeats: Repeats = _FEW
    variables: frozenset[str] = frozenset()  # Those that it is run with.


class Trial:
    def __init__(self, folder: Path, timeout: float) -> None:
        self._folder = folder
        self._timeout = timeout
        self._draft: Draft = json.loads((folder / "draft.json").read_text())
        self._sources = [Source(*each) for each in self._draft["sources"]]
        self._outcomes: dict[Script, Outcome] = {}
        self._machine = {name: os.environ[name] for name in os.environ if is_of_the_machine(name)}
        if self._draft["visible_gpus"] is not None:
            self._machine["CUDA_VISIBLE_DEVICES"] = self._draft["visible_gpus"]
        self._others = frozenset(os.environ) - set(self._machine)
        self._read: frozenset[str] = frozenset()  # Those of the others that a run has looked up.

    def run(self) -> None:
        plain = Script(self._sources[0])
        self._publish(self._text(plain), "The time ran out before the script was seen to fail.")
        script = self._find_failing_script()
        if script is None:
            outcome = self._outcome(dataclasses.replace(plain, variables=self._read))
            self._publish(
                self._text(Script(plain.source, _MANY, self._read), publishes_values=False),
                f"The script does not show this fault: when it was run, {outcome}.",
            )
        else:
            self._publish(self._text(script), "")

    def _find_failing_script(self) -> Script | None:
        for source in self._sources:
            if script := self._with_what_it_reads(Script(source)):
                return self._finished(self._with_needed_setup(script))
        # Python does not see the variables that a C library reads.
        if self._fails(script := Script(self._sources[0], variables=self._others)):
            return self._finished(script)
        for source in self._sources:
            has_passed = self._outcome(Script(source, variables=self._read)).has_passed
            if has_passed and (script := self._with_what_it_reads(Script(source, _MANY))):
                return self._finished(script)
        return None

    def _with_what_it_reads(self, script: Script) -> Script | None:
        """Gives the script the variables that it looks up, until it fails or looks up no more."""
        while True:
            script = dataclasses.replace(script, variables=self._read)
            if self._fails(script):
                return script
            if self._read == script.variables:
                return None

    def _with_needed_setup(self, script: Script) -> Script:
        """A kernel that lacks a call which sets it up may fail too, but it fails differently."""
        for source in self._sources[self._sources.index(script.source) + 1 : -1]:
            fuller = self._with_what_it_reads(dataclasses.replace(script, source=source))
            if fuller and self._outcome(fuller).message != self._outcome(script).message:
                return fuller
        return script

    def _finished(self, script: Script) -> Script | None:
        """Without the variables that the fault does not need, and with enough repeats."""
        calls = self._outcome(script).calls
        script = dataclasses.replace(script, repeats=Repeats(20 * calls, _MANY.seconds))
        script = self._without_needless(script, sorted(script.variables))
        script = dataclasses.replace(script, repeats=_MANY if calls > _AT_ONCE else _FEW)
        return script if self._fails(script) else None

    def _without_needless(self, script: Script, names: list[str]) -> Script:
        """Leaves out all of `names` if it can, and otherwise tries each half of them."""
        smaller = dataclasses.replace(script, variables=script.variables.difference(names))
        if not names or self._fails(smaller):
            return smaller
        if len(names) > 1:
            for half in (names[: len(names) // 2], names[len(names) // 2 :]):
                script = self._without_needless(script, half)
        return script

    def _fails(self, script: Script) -> bool:
        return self._outcome(script).shows(self._draft)

    def _outcome(self, script: Script) -> Outcome:
        if script not in self._outcomes:
            self._outcomes[script] = self._execute(script)
            self._read |= self._outcomes[script].read & self._others
        return self._outcomes[script]

    def _execute(self, script: Script) -> Outcome:
        file, log = self._folder / "reproducer.py", self._folder / "log"
        file.write_text(self._text(script), encoding="utf-8")
        log.write_text("")
        withheld = script.variables.difference(self._published(script))
        status = subprocess.call(
            [sys.executable, Path(__file__).with_name("_reproducer_watch.py"), file, log],
            env=self._machine | {name: os.environ[name] for name in withheld},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        return Outcome.from_log(status, log.read_text(errors="replace"))

    @staticmethod
    def _published(script: Script) -> dict[str, str]:
        values = {name: os.environ[name] for name in sorted(script.variables)}
        return {name: value for name, value in values.items() if may_be_published(name, value)}

    def _text(self, script: Script, *, publishes_values: bool = True) -> str:
        published = self._published(script) if publishes_values else {}
        heading = self._draft["heading"]
        if withheld := sorted(script.variables.difference(published)):
            heading += (
                "\n\nSet these variables before you run it. Their values are left out, as they may "
                f"be secret:\n{', '.join(withheld)}"
            )
        times, seconds = script.repeats
        parts = [
            "\n".join(f"# {line}".rstrip() for line in heading.splitlines()),
            "from __future__ import annotations",
            f"import os\nos.environ.update({published!r})" if published else "",
            script.source.statements,
            f"\n{self._draft['checker']}\n",
            'if __name__ == "__main__":\n'
            f"    show_fault({script.source.expression}, timeout={self._timeout:g}, "
            f"times={times}, seconds={seconds:g})\n"
            '    print("It passed.")\n',
        ]
        return "\n\n".join(filter(None, parts))

    def _publish(self, script: str, caveat: str) -> None:
        partial = self._folder / "result.partial"
        partial.write_text(json.dumps({"script": script, "caveat": caveat}))
        partial.replace(self._folder / "result.json")


if __name__ == "__main__":
    Trial(Path(sys.argv[1]), float(sys.argv[2])).run()
