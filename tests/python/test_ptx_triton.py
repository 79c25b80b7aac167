"""Triton plug-ins that were written for a GPU run on the PTX machine as they are."""

import importlib.util
import sys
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
    assert "Not covered: side streams" in bench.last.stdout
    assert "Not tested" not in bench.last.stdout


@pytest.mark.parametrize(
    ("fault", "what", "details"),
    [
        ("one_configuration_unmasked", "a read ", ["at triton_product.py:"]),
        ("splits_race", "a race on global memory", ["at triton_product.py:", "ran with TILE: "]),
        ("tuning_adds_twice", "wrong values in out", ["when the tuner times it"]),
        ("result_on_the_host", "ValueError from a call that should run", ["a tensor on the CPU"]),
        ("operand_on_the_host", "RuntimeError from a call that should run", ["two devices"]),
        ("own_error_names_cuda", "RuntimeError from a call that should run", ["too many rows"]),
        ("sums_not_cleared", "wrong values in out", []),
    ],
)
def test_a_fault_is_found_and_replays(bench, monkeypatch, fault, what, details):
    monkeypatch.setenv("FAULTS", fault)
    finding = bench.first_finding(PRODUCT, "--shrink-time", 0)
    assert finding["what"].startswith(what)
    assert all(each in finding["details"] for each in details), finding["details"]
    assert not any("replay command" in caveat for caveat in finding["caveats"])


IN_PLACE = """
import torch, triton, triton.language as tl

@kvassay.op(x=kvassay.InOut("rows width", "float32"), sizes={{"rows": range(1, 4), "width": [{}]}})
def reverse(x):
    x[...] = x[:, ::-1].copy()

@triton.jit
def swap(x, HALF: tl.constexpr, OVERLAP: tl.constexpr):
    at = tl.arange(0, HALF * OVERLAP)
    row = x + tl.program_id(0) * 2 * HALF
    first, last = row + at, row + 2 * HALF - 1 - at
    left, right = tl.load(first), tl.load(last)
    tl.store(first, right)
    tl.store(last, left)

library = torch.library.Library("mine", "DEF")
library.define("reverse(Tensor(a!) x) -> ()")
library.impl("reverse", lambda x: None, "CPU")
library.impl("reverse", lambda x: swap[(len(x),)](x, x.shape[1] // 2, {}) and None, "CUDA")

@kvassay.kernel(reverse, tensors="torch", strides="contiguous", alignment=16)
def kernel(x):
    torch.ops.mine.reverse(x)
"""


def test_spare_warps_of_a_kernel_in_place_are_no_race(bench):
    bench.assert_clean(bench.plugin(IN_PLACE.format(64, 1)), "--jobs", 1, time=1)


def test_warps_that_use_what_others_overwrite_give_a_finding(bench):
    finding = bench.first_finding(bench.plugin(IN_PLACE.format(128, 2)), "--shrink-time", 0)
    assert "with no barrier between them" in finding["details"]


@pytest.mark.parametrize(
    ("fault", "says"),
    [
        ("no_triton", "launched no kernel"),
        ("compiled_extension", "needs a real GPU"),
        ("real_graph", "needs a real GPU"),
    ],
)
def test_what_did_not_run_on_the_machine_is_not_tested(bench, monkeypatch, fault, says):
    monkeypatch.setenv("FAULTS", fault)
    done = bench.kvassay("fuzz", "--plugin", PRODUCT, "--time", 1)
    assert done.returncode == 2
    assert says in done.stdout


DESCRIPTORS = """
import torch, triton, triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

@triton.jit
def product(a, b, out, rows, depth, TILE: tl.constexpr):
    results = tl.make_tensor_descriptor(out, [rows, TILE], [TILE, 1], [TILE, TILE])
    first = tl.program_id(0) * TILE
    sums = tl.zeros([TILE, TILE], tl.float32)
    for at in range(0, depth, TILE):
        sums = tl.dot(a.load([first, at]), b.load([at, 0]), sums)
    results.store([first, 0], sums)

triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device="cuda"))
a, b = (torch.randint(-3, 4, shape, device="cuda").half() for shape in ([100, 328], [328, 64]))
out = torch.empty(100, 64, device="cuda")
described = (TensorDescriptor.from_tensor(each, [64, 64]) for each in (a, b))
kernel = product[(2,)](*described, out, 100, 328, 64, num_stages=3)
assert torch.equal(out, a.float() @ b.float())
print([word for word in ("wgmma", "cp.async.bulk.tensor") if word in kernel.asm["ptx"]])
"""


@pytest.mark.parametrize(
    ("arch", "uses"), [("sm_80", []), ("sm_90", ["wgmma", "cp.async.bulk.tensor"])]
)
def test_tensor_descriptors_of_the_host_and_of_the_kernel(bench, arch, uses):
    script = bench.write("product.py", DESCRIPTORS)
    done = bench.kvassay("exec", "--ptx-arch", arch, "--", sys.executable, script)
    assert (done.returncode, done.stdout) == (0, f"{uses}\n"), done.stderr


def test_a_finding_on_hopper_replays_there(bench, monkeypatch):
    monkeypatch.setenv("FAULTS", "sums_not_cleared")
    finding = bench.first_finding(PRODUCT, "--ptx-arch", "sm_90", "--shrink-time", 0)
    assert "--ptx-arch sm_90" in finding["replay"]
