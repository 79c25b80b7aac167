"""The worked examples and the README's, as printed, and with faults planted in them."""

import re
import shlex

import pytest


def build(bench, example, *edit):
    source = (bench.root / "examples" / example).read_text()
    assert not edit or edit[0] in source
    bench.write(example, source.replace(*edit) if edit else source)
    built = bench.kvassay("build", example, "-o", "mine.so")
    assert built.returncode == 0, built.stderr
    return "mine.so"


def test_the_readme_s_kernel_gives_the_finding_that_the_readme_shows(bench):
    section = (bench.root / "README.md").read_text().partition("## Test your own kernel")[2]
    source, commands, output = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)[:3]
    bench.write("mine.py", source)
    done = bench.kvassay(*shlex.split(commands.splitlines()[-1], comments=True)[1:])
    assert done.returncode == 1
    assert output.strip().partition(" (in ")[0] in done.stdout


def test_the_python_example_is_clean(bench):
    bench.assert_clean(bench.root / "examples/scatter.py")


def test_the_c_example_is_clean(bench):
    summary = bench.assert_clean(build(bench, "topk_capture.c"))
    assert summary["rules_fired"] == summary["rules_total"] == 1


@pytest.fixture
def without_a_gpu(nvcc, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def test_the_cuda_example_is_clean_on_the_ptx_machine(bench, without_a_gpu):
    summary = bench.assert_clean(build(bench, "scatter.cu"))
    assert "not on a GPU" in summary["device"]
    assert summary["lines"]["scatter.cu"]["missed"] == []


def test_a_cuda_plug_in_on_another_backend_is_pointed_to_the_ptx_machine(bench, without_a_gpu):
    plugin = build(bench, "scatter.cu")
    for backend in ("emulator", "reference"):
        done = bench.kvassay("replay", "--plugin", plugin, "--backend", backend)
        assert done.returncode == 2
        assert f"do not run on the {backend} backend" in done.stderr
        assert "pass --backend ptx" in done.stderr and "driver" not in done.stderr


def test_cuda_source_is_not_built_for_the_emulator(bench):
    source = bench.root / "examples/scatter.cu"
    refused = bench.kvassay("build", source, "-o", "mine.so", "--backend", "emulator")
    assert refused.returncode == 2
    assert "leave out --backend" in refused.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "what"),
    [
        ("__syncthreads();", "", "a race on shared memory"),
        ("static_cast<cudaStream_t>(call->stream)", "nullptr", "work was left on another stream"),
        (
            "  const cudaError_t error",
            "  cudaDeviceSynchronize();\n  const cudaError_t error",
            "a broken capture",
        ),
        ("threadIdx.x < 2", "threadIdx.x < 3", "a read .* offsets|a write outside|undefined"),
        (
            "rows[blockIdx.x] * row_stride",
            "int(rows[blockIdx.x] * row_stride)",
            # Two rows may also wrap around to the same address.
            "wrong values|a crash|a write|a race on pool_out",
        ),
    ],
)
def test_a_fault_in_cuda_source_is_found_without_a_gpu(bench, without_a_gpu, old, new, what):
    finding = bench.first_finding(build(bench, "scatter.cu", old, new), "--shrink-time", 2)
    assert re.match(what, finding["what"])
    if "threadIdx" in old or "sync" in old:
        assert re.search(r"scatter\.cu:[12]\d", finding["details"])


def test_a_finding_names_a_launch_that_cuda_refused(bench, without_a_gpu):
    source = (bench.root / "examples/scatter.cu").read_text()
    unchecked = source.replace("cudaGetLastError()", "cudaSuccess").replace(", 64, 0", ", 2048, 0")
    built = bench.kvassay("build", bench.write("mine.cu", unchecked), "-o", "mine.so")
    assert built.returncode == 0, built.stderr
    details = bench.first_finding("mine.so", "--shrink-time", 0)["details"]
    assert "a block must have from 1 to 1024 threads" in details


@pytest.mark.slow
def test_a_fault_behind_three_conditions_is_found(bench, without_a_gpu):
    maze = (
        "if (length == 23) if (blockIdx.x == 3) if (gridDim.x == 11) return;\n  for (int64_t column"
    )
    finding = bench.first_finding(
        build(bench, "scatter.cu", "for (int64_t column", maze), "--shrink-time", 0
    )
    assert finding["what"] == "wrong values in pool_out"


def test_threads_may_exit_before_a_barrier(bench, without_a_gpu):
    early = "if (threadIdx.x >= 2 + columns) return;\n  __syncthreads();"
    bench.assert_clean(build(bench, "scatter.cu", "__syncthreads();", early))


def test_dynamic_shared_memory_has_the_size_that_the_launch_gives(
    bench, without_a_gpu, monkeypatch
):
    source = (bench.root / "examples/scatter.cu").read_text()
    source = source.replace("__shared__ int64_t bounds[2];", "extern __shared__ int64_t bounds[];")
    bench.write("dynamic.cu", source.replace(", 64, 0", ', 64, atoi(getenv("BYTES"))'))
    built = bench.kvassay("build", "dynamic.cu", "-o", "mine.so")
    assert built.returncode == 0, built.stderr
    for size, findings in ((16, 0), (8, 1)):
        monkeypatch.setenv("BYTES", str(size))
        assert bench.fuzz("mine.so", "--shrink-time", 0, time=1)["findings"] == findings


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "KVASSAY_PLUGIN(kDLCPU,",
            "#undef KVASSAY_ABI_VERSION\n#define KVASSAY_ABI_VERSION 9\nKVASSAY_PLUGIN(kDLCPU,",
            "built for version 9",
        ),
        ("KVASSAY_PLUGIN(", "#define NOTHING(...)\nNOTHING(", "exports no kvassay_plugin()"),
        ('{"topk_capture"', '{"capture"', "no op called capture"),
        ("far_offsets", "far", "in what its topk_capture supports: far: unknown key"),
    ],
)
def test_a_wrong_library_says_why(bench, old, new, message):
    done = bench.kvassay("replay", "--plugin", build(bench, "topk_capture.c", old, new))
    assert done.returncode == 2
    assert message in done.stderr


def test_a_build_for_a_gpu_that_is_not_there_needs_its_architecture(bench, without_a_gpu):
    command = ["build", bench.root / "examples/scatter.cu", "-o", "mine.so", "--backend", "cuda"]
    refused = bench.kvassay(*command)
    assert refused.returncode == 2
    assert "no GPU answers" in refused.stderr
    assert not (bench.folder / "mine.so").exists()
    assert bench.kvassay(*command, "--", "-arch=sm_90").returncode == 0
    assert (bench.folder / "mine.so").exists()
