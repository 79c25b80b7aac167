"""Triton plug-ins that were written for a GPU run on the PTX machine as they are."""

import importlib.util
from pathlib import Path

import pytest

PRODUCT = Path(__file__).with_name("triton_product.py")
OPS = Path(__file__).with_name("triton_ops.py")

pytestmark = pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ["torch", "triton"])),
    reason="it needs PyTorch and Triton",
)


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.mark.parametrize("plugin", [PRODUCT, OPS], ids=lambda path: path.stem)
def test_right_kernels_pass(bench, plugin):
    summary = bench.assert_clean(plugin, "--jobs", 1, time=5)
    assert "not on a GPU" in summary["device"]
    assert "Using the PTX machine" in bench.last.stderr


@pytest.mark.parametrize(
    ("fault", "what", "details"),
    [
        ("one_configuration_unmasked", "a read past the end of a", ["at triton_product.py:"]),
        ("splits_race", "a race on global memory", ["at triton_product.py:", "ran with TILE: "]),
        ("sums_not_cleared", "wrong values in out", []),
    ],
)
def test_a_fault_is_found_and_replays(bench, monkeypatch, fault, what, details):
    monkeypatch.setenv("FAULTS", fault)
    finding = bench.first_finding(PRODUCT, "--shrink-time", 0)
    assert finding["what"] == what
    assert all(each in finding["details"] for each in details), finding["details"]
    assert not any("replay command" in caveat for caveat in finding["caveats"])


def test_a_call_that_launches_no_kernel_is_not_tested(bench, monkeypatch):
    monkeypatch.setenv("FAULTS", "no_triton")
    done = bench.kvassay("fuzz", "--plugin", PRODUCT, "--time", 1)
    assert done.returncode == 2
    assert "launched no Triton kernel" in done.stdout
