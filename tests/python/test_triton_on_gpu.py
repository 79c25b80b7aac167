"""Triton kernels for declared ops, with default settings. Skipped without PyTorch on a GPU."""

import json
from pathlib import Path

import pytest

OPS = str(Path(__file__).with_name("triton_ops.py"))


@pytest.fixture(autouse=True)
def triton(torch_on_gpu):
    return pytest.importorskip("triton")


def test_right_kernels_raise_no_alarm(bench):
    summary = bench.assert_clean(OPS, time=30)
    assert all(counts["large"]["far"] > 0 for counts in summary["ops"].values())


def test_a_kernel_that_waits_refuses_graphs_and_passes(bench, monkeypatch):
    monkeypatch.setenv("FAULTS", "waits_for_the_gpu")
    summary = bench.assert_clean(OPS, "--op", "paged_decode", time=20)
    assert any("refused capture" in each["reason"] for each in summary["skip_reasons"])


@pytest.mark.parametrize(
    ("fault", "op", "keyword"),
    [
        ("offsets_in_32_bits", "rms_norm", "far_offsets=False"),
        ("offsets_in_32_bits", "rope_to_cache", "far_offsets=False"),
        ("strides_ignored", "rms_norm", 'strides="contiguous"'),
        ("default_stream", "rms_norm", "graphs=False"),
    ],
)
def test_a_fault_is_found_and_names_what_would_rule_it_out(bench, monkeypatch, fault, op, keyword):
    monkeypatch.setenv("FAULTS", fault)
    finding = bench.first_finding(OPS, "--op", op)
    assert keyword in " ".join(finding["caveats"]), bench.last.stdout
    monkeypatch.delenv("FAULTS")
    replayed = bench.kvassay("replay", "--plugin", OPS, f"kvassay-out/{finding['file']}")
    assert replayed.returncode == 0 or "refused strided tensors" in replayed.stdout


def test_a_declared_op_is_timed(bench):
    run = bench.kvassay("bench", "--plugin", OPS, "--filter", "rms_norm", "--out", "times.json")
    assert run.returncode == 0, run.stdout + run.stderr
    assert "rms_norm/prefill" in json.dumps(json.loads((bench.folder / "times.json").read_text()))
