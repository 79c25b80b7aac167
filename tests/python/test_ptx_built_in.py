"""Our own kernels, Hopper's among them, run on the PTX machine as nvcc has built them."""

import json
import os
from pathlib import Path

import pytest

HOPPER_VARIANTS = {"hopper", "hopper_narrow", "hopper_split", "hopper_narrow_split"}


@pytest.fixture(autouse=True)
def built_with_nvcc():
    if not Path(os.environ["KVASSAY_BUILD_DIR"], "bin/kvassay-worker-ptx-built-in").exists():
        pytest.skip("kvassay was built without CUDA")


def test_the_whole_corpus_passes_with_every_variant(bench):
    corpus = bench.root / "corpus"
    done = bench.kvassay("replay", "--backend", "ptx", "--every-variant", "--timeout", 120, corpus)
    cases = len(list(corpus.rglob("*.json")))
    assert f"{cases} passed, 0 failed, 0 skipped" in done.stdout, done.stdout + done.stderr


def test_fuzzing_reaches_the_hopper_kernels_and_finds_nothing(bench):
    ops = ("attention_varlen", "attention_paged")
    flags = ("--op", ",".join(ops), "--seed", 1, "--time", 20, "--until-tested", "--timeout", 120)
    done = bench.kvassay("fuzz", "--backend", "ptx", *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    summary = json.loads((bench.folder / "kvassay-out/summary.json").read_text())
    for op in ops:
        ran = {name for name, count in summary["ops"][op]["launches"].items() if count > 0}
        assert ran >= HOPPER_VARIANTS
