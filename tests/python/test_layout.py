"""The sources keep to the order of folders that docs/design.md gives."""

import re
from pathlib import Path, PurePosixPath

ROOT = Path(__file__).resolve().parents[2]
SUFFIXES = {".h", ".c", ".cpp", ".cu", ".cuh"}


def ranks_of_folders():
    """Each folder's row in the design's table. Folders in one row may not use each other."""
    section = (ROOT / "docs/design.md").read_text().split("## Folders")[1].split("\n## ")[0]
    rows = [line.split("|")[1] for line in section.splitlines() if line.startswith("| `")]
    return {name: rank for rank, row in enumerate(rows) for name in re.findall(r"`(.+?)/`", row)}


RANKS = ranks_of_folders()


def sources_under(*folders):
    return {
        PurePosixPath(path.relative_to(ROOT)): path.read_text()
        for folder in folders
        for path in (ROOT / folder).rglob("*")
        if path.suffix in SUFFIXES
    }


def product_sources():
    tops = {path.name for path in ROOT.iterdir() if (path / "CMakeLists.txt").exists()}
    return sources_under(
        *tops - {"tests", "examples", "property_tests"}, "property_tests/simulator"
    )


def includes_of(text):
    names = re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', text, re.MULTILINE)
    return [PurePosixPath(name) for name in names if (ROOT / name).is_file()]


def includes_against_the_order(sources):
    return [
        f"{path} includes {header}"
        for path, text in sources.items()
        for header in includes_of(text)
        if header.parent != path.parent
        and RANKS.get(str(header.parent), len(RANKS)) >= RANKS[str(path.parent)]
    ]


def test_the_table_lists_every_folder_of_sources_and_no_missing_one():
    assert {str(path.parent) for path in product_sources()} <= set(RANKS)
    assert [name for name in RANKS if not (ROOT / name).is_dir()] == []


def test_a_folder_uses_only_those_above_it():
    assert includes_against_the_order(product_sources()) == []


def test_an_include_against_the_order_is_noticed():
    for path, header in [
        ("bindings/new.h", "harness/specs/op.h"),
        ("harness/backends/new.h", "harness/judging/trial.h"),
        ("ops/topk/new.h", "ops/canary/verify.h"),
        ("cli/new.h", "tests/support/files.h"),
    ]:
        assert includes_against_the_order({PurePosixPath(path): f'#include "{header}"\n'})


def test_the_harness_names_no_op():
    ops = [path.name for path in (ROOT / "corpus").iterdir() if path.is_dir()]
    assert "attention_varlen" in ops
    # Some ops have plain words for names, such as "write". Those count only as whole strings.
    names = re.compile("|".join(name if "_" in name else f'"{name}"' for name in ops))
    for path, text in sources_under("harness").items():
        assert not names.search(text), path
        assert "core/ops" not in [str(header.parent) for header in includes_of(text)], path
