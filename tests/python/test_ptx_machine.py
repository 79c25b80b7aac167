"""CUDA that nvcc has built gets the right verdict on the PTX machine."""

import functools
import json
import subprocess
import sys
from pathlib import Path

import pytest
from marked_lines import marked_line

SOURCE = Path(__file__).parents[1] / "plugins/row_sums.cu"

pytestmark = pytest.mark.usefixtures("nvcc")


def build(source, library, *flags):
    command = ["build", source, "-o", library, "--", *flags]
    subprocess.run([sys.executable, "-m", "kvassay", *command], check=True)
    return library


@pytest.fixture(scope="module")
def library(nvcc, tmp_path_factory):
    return build(SOURCE, tmp_path_factory.mktemp("ptx") / "row_sums.so")


line_of = functools.partial(marked_line, SOURCE)


@pytest.mark.parametrize(
    "kernel",
    [
        "staged",
        "copied",
        "with_cub",
        "with_groups",
        "most_lanes_exit",
        "named_barrier",
        "lock_in_a_warp",
        "last_block_stores",
        "last_block_resets",
        "relaxed_reset",
        "cooperative",
        "volatile_partial_sums",
        "volatile_lanes",
        "lane_waits_for_lane",
        "block_atomics",
        "read_only_cache",
        "on_host",
        "swapping_loop",
        "in_turns",
        "with_calls",
        "as_on_a_gpu",
        "large_shared_memory",
        "unknown_instruction_not_reached",
    ],
)
def test_a_right_kernel_passes(bench, monkeypatch, library, kernel):
    monkeypatch.setenv("KERNEL", kernel)
    summary = bench.assert_clean(library, "--backend", "ptx", "--jobs", 1, time=0.1)
    assert "not on a GPU" in summary["device"]
    skips = [each["reason"] for each in summary["skip_reasons"]]
    assert all("refused capture" in reason for reason in skips), skips


@pytest.mark.parametrize(
    ("kernel", "what", "detail"),
    [
        ("staged_without_barrier", "a race on shared memory", "a write at " + line_of("staging")),
        ("staged_in_part", "wrong values in out", "read shared memory that it had not written"),
        ("staged_past_the_end", "a write outside the block's shared memory", line_of("staging")),
        ("copied_without_wait", "wrong values in out", "before it had waited for an asynchronous"),
        ("wrong_named_barrier", "a deadlock", "wait at a barrier at " + line_of("waiting")),
        ("last_block_without_fence", "a race", "of another block"),
        ("last_block_with_block_fence", "a race", "of another block"),
        ("reset_by_the_first_block", "a race", "of another block"),
        ("cooperative_without_sync", "a race", "of another block"),
        ("grid_sync_in_a_plain_launch", "a trap", ""),
        ("volatile_without_fence", "wrong values in out", "store at " + line_of("partial")),
        (
            "volatile_lanes_in_lockstep",
            "wrong values in out",
            "lane's store at " + line_of("lockstep"),
        ),
        ("block_atomics_across_blocks", "a race", "of block scope at " + line_of("scope")),
        ("read_only_cache_after_write", "a race", "read-only cache at " + line_of("cached")),
        ("on_host_without_wait", "wrong values in out", ""),
        ("on_host_without_copy", "the worker died of SIG", ""),
        ("turn_never_comes", "a deadlock", "wait for a value in memory at " + line_of("polling")),
        ("reads_too_far", "a read past the end of x", line_of("overrun")),
        ("misaligned", "a read at a misaligned address", line_of("vector")),
        ("barrier_in_a_branch", "the threads of a warp wait at different barriers", "0x000000ff"),
        ("asserts", "a failed assertion", "x[0] < 0"),
        ("too_many_threads", "a failure from a call that should run", "launch bounds"),
        ("large_shared_memory_of_another", "a failure from a call that should run", "48 KiB"),
    ],
)
def test_a_fault_is_found_and_explained(bench, monkeypatch, library, kernel, what, detail):
    monkeypatch.setenv("KERNEL", kernel)
    finding = bench.first_finding(library, "--backend", "ptx", "--shrink-time", 0)
    assert finding["what"].startswith(what), bench.last.stdout
    assert detail in finding["details"], bench.last.stdout
    assert not any("replay command" in caveat for caveat in finding["caveats"])


def test_an_unknown_instruction_is_neither_a_pass_nor_a_finding(bench, monkeypatch, library):
    monkeypatch.setenv("KERNEL", "unknown_instruction")
    done = bench.kvassay("fuzz", "--plugin", library, "--backend", "ptx", "--time", 0.2)
    assert done.returncode == 2
    assert f"the PTX machine does not support `fns.b32` at {line_of('unknown')}" in done.stdout


def test_the_summary_names_the_lines_that_never_ran(bench, monkeypatch, library):
    monkeypatch.setenv("KERNEL", "unknown_instruction_not_reached")
    lines = bench.assert_clean(library, "--backend", "ptx", time=0.1)["lines"]["row_sums.cu"]
    missed = {f"row_sums.cu:{number}" for number in lines["missed"]}
    # The first is in a branch of this kernel, and the second in another kernel.
    assert {line_of("unknown"), line_of("staging")} <= missed
    assert line_of("summing") not in missed
    assert f"of the kernels' {lines['total']} lines. These never ran:" in bench.last.stdout


def test_the_log_names_each_launched_kernel(bench, monkeypatch, library):
    log = bench.folder / "launches"
    monkeypatch.setenv("KERNEL", "with_cub")
    monkeypatch.setenv("KVASSAY_PTX_LAUNCH_LOG", str(log))
    bench.assert_clean(library, "--backend", "ptx", "--jobs", 1, time=0.1)
    launches = [line.split() for line in log.read_text().splitlines()]
    assert len(launches) >= 100
    for name, instructions, seconds in launches:
        assert "with_cub" in name
        assert int(instructions) > 0
        assert float(seconds) >= 0


# These are plain text, LZ4 and Zstandard.
@pytest.mark.parametrize("mode", ["none", "speed", "size"])
def test_ptx_is_read_however_it_is_compressed(bench, nvcc, mode):
    if "--compress-mode" not in subprocess.check_output(["nvcc", "--help"], text=True):
        pytest.skip("this nvcc has only one way to compress")
    source = bench.root / "examples/scatter.cu"
    built = build(source, bench.folder / "mine.so", f"--compress-mode={mode}")
    bench.assert_clean(built, "--backend", "ptx", "--jobs", 1, time=0.1)


def test_a_long_file_is_read_a_kernel_at_a_time(bench, monkeypatch):
    padding = 'asm volatile("{ .reg .b32 ' + "x" * 1000 + '; }");'
    unused = f"__global__ void unused() {{ {padding * 1100} }}"
    source = SOURCE.read_text().replace("namespace {", f"{unused} namespace {{", 1)
    built = build(bench.folder / bench.write("row_sums.cu", source), bench.folder / "long.so")
    monkeypatch.setenv("KERNEL", "unknown_instruction_not_reached")
    lines = bench.assert_clean(built, "--backend", "ptx", time=0.1)["lines"]["row_sums.cu"]
    missed = {f"row_sums.cu:{number}" for number in lines["missed"]}
    assert line_of("unknown") in missed
    assert line_of("staging") not in missed


def test_a_fault_in_a_helper_names_the_kernels_line_too(bench, monkeypatch):
    bench.write("helper.cuh", "__device__ int load(const int2* pair) { return __ldg(pair).y; }")
    source = SOURCE.read_text().replace("#include <algorithm>", '#include "helper.cuh"')
    vector = "(reinterpret_cast<const int2*>(own_row(x) + 1))"
    source = source.replace(f"__ldg{vector}.y", f"load{vector}")
    built = build(bench.folder / bench.write("row_sums.cu", source), bench.folder / "helped.so")
    monkeypatch.setenv("KERNEL", "misaligned")
    finding = bench.first_finding(built, "--backend", "ptx", "--shrink-time", 0)
    assert f"helper.cuh:1 (inlined at {line_of('vector')})" in finding["details"]


@pytest.mark.slow
def test_a_night_uses_it_when_asked_to(bench, monkeypatch, library):
    night = ["nightly", "--plugin", library, "--backend", "ptx", "--time", 6, "--out", "nights"]
    monkeypatch.setenv("KERNEL", "staged_without_barrier")
    failed = bench.kvassay(*night)
    assert failed.returncode == 1, failed.stdout + failed.stderr
    assert "a race on shared memory" in failed.stdout
    monkeypatch.setenv("KERNEL", "staged")
    mended = bench.kvassay(*night)
    assert mended.returncode == 0, mended.stdout + mended.stderr


def test_it_is_used_without_a_gpu_but_never_passes_for_one(bench, monkeypatch, library):
    monkeypatch.setenv("KERNEL", "staged")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    bench.assert_clean(library, "--jobs", 1, time=0.1)
    assert "Using the PTX machine" in bench.last.stderr
    for command in (
        ["fuzz", "--require-gpu"],
        ["fuzz", "--backend", "cuda"],
        ["nightly", "--time", 5],
    ):
        assert bench.kvassay(*command, "--plugin", library).returncode == 2
    probed = bench.kvassay("probe", "--plugin", library)
    assert json.loads(probed.stdout)["status"] == "no_gpu"


@pytest.mark.parametrize(
    ("old", "new", "flags", "says"),
    [
        (
            "  const cudaError_t error",
            "  cudaDeviceReset();\n  const cudaError_t error",
            [],
            "does not support cudaDeviceReset",
        ),
        ("", "", ["-gencode=arch=compute_80,code=sm_80"], "holds no PTX"),
    ],
)
def test_a_library_that_it_cannot_run_says_why(bench, old, new, flags, says):
    source = (bench.root / "examples/scatter.cu").read_text().replace(old, new, 1)
    built = build(bench.folder / bench.write("mine.cu", source), bench.folder / "mine.so", *flags)
    done = bench.kvassay("fuzz", "--plugin", built, "--backend", "ptx", "--time", 0.2)
    assert done.returncode == 2
    assert says in done.stdout + done.stderr
