"""How one run of a reproducer ended, and whether that is the fault that it was written for."""

import json
import re
import signal
from dataclasses import dataclass, field

from ._reproducer import Draft
from ._secrets import text_without_secrets

_LONGEST_MESSAGE = 200


@dataclass
class Outcome:
    status: int  # The process's, which is negative for a signal.
    read: set[str] = field(default_factory=set)  # The environment variables that it looked up.
    calls: int = 0  # It called the kernel at least so often, and less than twice as often.
    has_passed: bool = False
    has_hung: bool = False
    error_kinds: list[str] = field(default_factory=list)  # The exception's class, and its bases.
    message: str = ""
    is_failed_check: bool = False  # Whether the script raised the exception, and not the kernel.

    @classmethod
    def from_log(cls, status: int, log: str) -> "Outcome":
        """Reads what _reproducer_watch.py and faulthandler have written."""
        outcome = cls(status)
        for line in log.splitlines():
            if line.startswith("Timeout ("):
                outcome.has_hung = True
                break
            match json.loads(line):
                case ["read", name]:
                    outcome.read.add(name)
                case ["calls", calls]:
                    outcome.calls = calls
                case ["passed"]:
                    outcome.has_passed = True
                case ["raised", kinds, message, is_a_check]:
                    outcome.error_kinds, outcome.message = kinds, message
                    outcome.is_failed_check = is_a_check
        return outcome

    def __str__(self) -> str:
        if self.has_passed:
            return "it passed"
        if self.has_hung:
            return "it hung"
        if self.error_kinds:
            message = " ".join(text_without_secrets(self.message).split())[:_LONGEST_MESSAGE]
            return f"it raised {self.error_kinds[0]}: {message}".rstrip(": .")
        if self.status < 0:
            return f"it was ended by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"it exited with status {self.status}"

    def shows(self, finding: Draft) -> bool:
        """Whether the script failed for the finding's reason."""
        kind, what = finding["kind"], finding["what"]
        if self.has_passed or self.calls == 0:
            return False
        if self.has_hung or kind == "hang":
            return self.has_hung and kind == "hang"
        if kind == "crash":
            return self._is_the_crash(what)
        if kind == "refusal":
            return self._is_the_wrong_refusal(finding)
        if not self.is_failed_check:
            return False
        if what.startswith("a read "):
            return "depends on memory outside the call" in self.message
        if kind == "stray access":
            return "StrayWrite" in self.error_kinds
        names = finding["tensors"]
        return not names or any(re.search(rf"(^|; ){re.escape(n)}\W", self.message) for n in names)

    def _is_the_crash(self, what: str) -> bool:
        if named := re.search(r"\bSIG[A-Z]+\b", what):
            return self.status == -getattr(signal, named[0], signal.NSIG)
        if exited := re.search(r"exited with status (\d+)", what):
            return self.status == int(exited[1]) and not self.error_kinds
        # What is left are a GPU's errors, which a framework raises.
        return not self.is_failed_check

    def _is_the_wrong_refusal(self, finding: Draft) -> bool:
        has_run = self.message.startswith("the call ran,")
        if not self.error_kinds or ("StrayWrite" in self.error_kinds and not has_run):
            return False
        if finding["is_refused"]:
            return has_run == ("call ran" in finding["what"])
        return not self.is_failed_check and not set(self.error_kinds).isdisjoint(
            finding["what"].split()
        )
