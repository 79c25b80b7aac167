"""How one run of a short script ended, and whether that is the fault that it was written for."""

import re
import signal
from dataclasses import dataclass

from .._reproducer import Fault
from .._secrets import text_without_secrets
from .script import Script

SOURCE_LINE = re.compile(r"[\w.-]+\.\w+:\d+")
_LONGEST_MESSAGE = 200


@dataclass
class MachineFault:
    """One of those that `kvassay exec` lists."""

    kernel: str
    title: str
    details: list[str]

    @property
    def is_race(self) -> bool:
        return self.title.startswith("a race")


@dataclass
class Outcome:
    status: int = 0  # The script's own, which is negative for a signal.
    error_kinds: tuple[str, ...] = ()  # The exception's class, and its bases.
    message: str = ""
    line: int = 0  # The script's statement that raised it.
    machine_faults: tuple[MachineFault, ...] = ()

    def __str__(self) -> str:
        if stop := self.stopping_fault():
            return stop.title
        if self.error_kinds:
            lines = text_without_secrets(self.message).strip().splitlines() or [""]
            # A compiler's message starts with a place and a quote, and ends with its complaint.
            message = lines[-1] if lines[0].endswith(":") else lines[0]
            message = re.sub(
                r"(?<![\w/])/(?:[\w.+-]+/)+", "", message
            )  # The reader has no such folder.
            return f"{self.error_kinds[0]}: {message.strip()[:_LONGEST_MESSAGE]}".rstrip(": ")
        if self.status < 0:
            return f"signal {-self.status} ({signal.strsignal(-self.status)})"
        if self.machine_faults:
            return self.machine_faults[0].title
        return f"exit status {self.status}"

    def stopping_fault(self) -> MachineFault | None:
        """After any fault but a race the machine runs no more, and so the results mean nothing."""
        return next((each for each in self.machine_faults if not each.is_race), None)

    def fault_like(self, fault: Fault) -> MachineFault | None:
        """The one of the machine's that is of the finding's sort, and at one of its lines."""
        lines = set(SOURCE_LINE.findall(fault.details))
        for each in self.machine_faults:
            is_there = not lines or lines & set(SOURCE_LINE.findall(" ".join(each.details)))
            if is_there and each.title.split()[:2] == fault.what.split()[:2]:
                return each
        return None

    def shows(self, fault: Fault, script: Script, *, should_refuse: bool) -> bool:
        if script.checks:
            is_failed_check = self.line in script.checks and "AssertionError" in self.error_kinds
            return is_failed_check and not self.stopping_fault()
        if self.fault_like(fault):
            return True
        if named := re.search(r"\bSIG[A-Z]+\b", fault.what):
            return self.status == -getattr(signal, named[0], signal.NSIG)
        if self.line not in script.call:
            return False
        if fault.kind == "refusal" and should_refuse:
            if "call ran" in fault.what or self.message.startswith("the call ran,"):
                return "call ran" in fault.what and self.message.startswith("the call ran,")
            # The script's own assertion is that of the error's message.
            words = re.findall(r"\w+", f"AssertionError {fault.what} {fault.details}")
            return self.error_kinds[0] in words
        if fault.kind == "refusal":
            return not set(self.error_kinds).isdisjoint(fault.what.split())
        return fault.kind == "crash" and "CUDA" in self.message


def machine_faults_in(output: str) -> tuple[MachineFault, ...]:
    """Reads the summary that `kvassay exec` prints last."""
    summary = output.rpartition("\nkvassay: ")[2]
    listed = re.findall(r"^  (\S.*?): (.*)\n((?:    .*\n)+)", summary.partition(" fault")[2], re.M)
    return tuple(
        MachineFault(kernel, title, re.findall(r"\S.*", details))
        for kernel, title, details in listed
    )
