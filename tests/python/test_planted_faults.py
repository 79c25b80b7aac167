import re
import shlex
import sys

import pytest


@pytest.fixture
def measure(bench, monkeypatch):
    """Runs the suite's command on the kvassay that is being tested."""
    monkeypatch.syspath_prepend(bench.root / "fuzz")
    command = bench.folder / "this-kvassay"
    command.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m kvassay "$@"\n')
    command.chmod(0o755)
    start = (
        f"import runpy, sys; sys.path.insert(0, {str(bench.root / 'fuzz')!r});"
        "runpy.run_module('planted', run_name='__main__')"
    )
    return lambda *words: bench.python("-B", "-c", start, "--kvassay", command, *words)


def test_the_catalogue_lists_each_fault_that_the_kernels_hold(measure):
    from planted.catalogue import FAULTS, KERNELS, Kind

    sources = {path.name: path.read_text() for path in KERNELS.iterdir() if path.is_file()}
    held = {file: set(re.findall(r'planted\("(\w+)"\)', text)) for file, text in sources.items()}
    assert sorted(fault.name for fault in FAULTS) == sorted(set().union(*held.values()))
    assert len(FAULTS) >= 64
    assert {fault.kind for fault in FAULTS} == set(Kind)
    for fault in FAULTS:
        assert fault.name in held[fault.twin.file] | held["flash.py"]
        assert fault.twin.op in sources[fault.twin.file]
        assert fault.description.endswith(".")


def test_an_easy_fault_is_found_and_scored(measure):
    run = measure("commit_slot_0_skipped", "--seeds", 1, "--shrink-time", 0.2)
    assert run.returncode == 0, run.stdout + run.stderr
    assert re.search(r"^commit_slot_0_skipped +topk_commit .* \d+\.\d\d s$", run.stdout, re.M)
    assert re.search(r"^all +1 of 1 +100\.0%", run.stdout, re.M)


def test_its_twin_passes(measure):
    run = measure("commit_slot_0_skipped", "--twins", 1)
    # On a busy machine, one second may be too short for the op to count as tested.
    assert re.search(r": (clean|incomplete) \([1-9]", run.stdout), run.stdout + run.stderr
    assert run.returncode == (0 if "1 of 1 right twins are clean" in run.stdout else 2)


def test_a_fault_that_one_seed_misses_does_not_count(measure):
    from planted.catalogue import FAULTS
    from planted.lab import Outcome
    from planted.score import report, score

    found, missed = Outcome(1.5, "wrong values"), Outcome(None, "missed")
    results = {FAULTS[0]: [found, found], FAULTS[1]: [found, missed]}
    assert score(results) == 0.5
    assert re.search(r"^all +1 of 2 +50\.0% +1\.50 s", report(results, [1, 2]), re.M)
