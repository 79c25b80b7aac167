"""Makes one-edit mutants of the kernels, which clang-format keeps regular enough to match."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

Replacement = Callable[[re.Match[str]], str]

# Text in which brackets balance, up to two deep, and with no comma or semicolon outside them.
_INNER = r"(?:[^(){};\n]|\([^()\n]*\)|\{[^{}\n]*\})*"
_OPERAND = rf"(?:[^(){{}},;\n]|\({_INNER}\)|\{{{_INNER}\}})+"
_NEIGHBOUR = {"<": "<=", "<=": "<", ">": ">=", ">=": ">", "==": "!=", "!=": "=="}
# These only choose among kernels that are all right, by how long each would take.
_HOPPER_ESTIMATES = ("offer", "packed_shapes", "paged_plan", "paged_shapes", "tile_width")

RULES: list[tuple[str, str, Replacement]] = [
    ("comparison", r"(?<= )(<=?|>=?|[=!]=)(?= )", lambda m: _NEIGHBOUR[m[1]]),
    ("off by one", r" [+-] 1\b(?![.'])", lambda m: ""),
    ("off by one", r"(for \(\w+ \w+ = )0;", lambda m: f"{m[1]}1;"),
    (
        "off by one",
        rf"\bceil_div\(({_OPERAND}), ({_OPERAND})\)",
        lambda m: f"(({m[1]}) / ({m[2]}))",
    ),
    ("off by one", r"(?<=[\w\]])\[([a-z][\w.]*)\]", lambda m: f"[{m[1]} + 1]"),
    ("bounds check", r"(?<=[(=] |.\()!?[\w.]+ [<>]=? [\w.]+(?= &&|\) [^{]| \?)", lambda m: "true"),
    ("bounds check", r"(?<=\|\| )[\w.]+ [<>]=? [\w.]+(?= \|\||[);])", lambda m: "false"),
    ("bounds check", rf"\bin_range\({_OPERAND}, {_OPERAND}\)(?! \{{)", lambda m: "true"),
    ("bounds check", rf"\bif \({_OPERAND}\) (?:return|continue|break)\b[^;\n]*;", lambda m: "{}"),
    ("bounds check", rf"(?<![:\w])(?:min|max)\(({_OPERAND}), {_OPERAND}\)", lambda m: f"({m[1]})"),
    ("barrier", r"__sync(?:threads|warp)\(\);|__pipeline_wait_prior\(\d\);", lambda m: "{}"),
    ("narrowing", rf"(\bint64_t \w+ = )(?!\d)({_OPERAND});", lambda m: f"{m[1]}int32_t({m[2]});"),
    (
        "narrowing",
        r"\b((?:\w+\.)?\w+) \* ((?:\w+\.)?\w*(?:stride|cols|_words|_pieces))\b",
        lambda m: f"int32_t({m[1]} * {m[2]})",
    ),
    ("atomic", r"\batomic(Add|Exch|CAS)\(", lambda m: f"plain_{m[1].lower()}("),
]
# Hopper's kernels also have barriers and fences of their own.
_WAITS = r"a?wait|await_\w+(?:<\w+>)?|sync_group|publish_to_async_units|__threadfence"
HOPPER_RULES: list[tuple[str, str, Replacement]] = [
    *RULES,
    ("barrier", rf"(?<= )(?:[\w.\[\]]+\.)?(?:{_WAITS})\({_INNER}\);", lambda m: "{}"),
]

PRELUDE = """
template <class T, class U> T plain_exch(T* at, U value) { T old = *at; *at = value; return old; }
template <class T, class U> T plain_add(T* at, U more) { T old = *at; *at += more; return old; }
template <class T> T plain_cas(T* at, T seen, T value) {
  return *at == seen ? plain_exch(at, value) : *at;
}
"""


@dataclass(frozen=True)
class Mutant:
    file: str  # From the top of the repository.
    kind: str
    line: int
    old: str
    new: str
    twin: int  # How many earlier lines of the file take the same edit.

    @property
    def name(self) -> str:
        """Stays the same when other lines move, or the file moves to another folder."""
        text = f"{Path(self.file).name}\n{self.old.strip()}\n{self.new.strip()}\n{self.twin}"
        return hashlib.sha256(text.encode()).hexdigest()[:8]

    def apply(self, source: str) -> str:
        lines = source.split("\n")
        lines[self.line - 1] = self.new
        return "\n".join(lines)


def mutants_of(file: str, source: str) -> Iterator[Mutant]:
    seen: Counter[tuple[str, str]] = Counter()
    for number, line in enumerate(source.split("\n"), start=1):
        code = line.split("//")[0].rstrip()
        if code.lstrip().startswith(("#", "static_assert")):
            continue
        for kind, pattern, replace in HOPPER_RULES if Path(file).parent.name == "hopper" else RULES:
            for match in re.finditer(pattern, code):
                new = code[: match.start()] + replace(match) + code[match.end() :]
                yield Mutant(file, kind, number, code, new, seen[code.strip(), new.strip()])
                seen[code.strip(), new.strip()] += 1


def sources_of(root: Path) -> list[str]:
    """The kernels, their launchers and the guard, but for what the emulator cannot run."""
    return sorted(
        str(path.relative_to(root))
        for folder in ("guard", "optimized")
        for path in (root / folder).rglob("*")
        if path.suffix in (".cu", ".cuh", ".cpp") and path.parent.name != "hopper"
    )


def hopper_sources_of(root: Path) -> list[str]:
    return sorted(
        str(path.relative_to(root))
        for path in (root / "optimized/attention/hopper").iterdir()
        if path.stem not in _HOPPER_ESTIMATES
    )


def all_mutants(root: Path, seed: int, of_hopper: bool) -> list[Mutant]:
    """In an order that favours no file. Outside Hopper's kernels, barriers and atomics are so rare
    that they come first, to be in any sample."""
    mutants = [
        mutant
        for file in (hopper_sources_of if of_hopper else sources_of)(root)
        for mutant in mutants_of(file, (root / file).read_text())
    ]

    def place(mutant: Mutant) -> tuple[bool, bytes]:
        is_common = of_hopper or mutant.kind not in ("barrier", "atomic")
        return is_common, hashlib.sha256(f"{seed} {mutant.name}".encode()).digest()

    return sorted(mutants, key=place)
