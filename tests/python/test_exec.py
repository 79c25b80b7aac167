"""`kvassay exec` checks the kernels of a user's own program or test suite."""

import functools
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest
from marked_lines import marked_line

SOURCE = Path(__file__).parents[1] / "plugins/program.cu"


def needs(*packages):
    lacking = [each for each in packages if not importlib.util.find_spec(each)]
    return pytest.mark.skipif(bool(lacking), reason=f"it needs {', '.join(lacking)}")


line_of = functools.partial(marked_line, SOURCE)


def build_program(source, folder):
    command = ["build", "--program", source, "-o", folder / source.stem]
    subprocess.run([sys.executable, "-m", "kvassay", *command], check=True)
    return folder / source.stem


@pytest.fixture(scope="module")
def program(nvcc, tmp_path_factory):
    return build_program(SOURCE, tmp_path_factory.mktemp("exec"))


def test_a_build_without_a_host_compiler_says_how_to_get_one(bench, nvcc, monkeypatch):
    monkeypatch.setenv("NVCC_CCBIN", "absent-g++")
    done = bench.kvassay("build", "--program", SOURCE, "-o", "program")
    assert done.returncode == 2
    assert "nvcc needs g++" in done.stderr


def test_a_right_program_passes_and_gets_its_results(bench, program):
    done = bench.kvassay("exec", "--", program)
    assert (done.returncode, done.stdout) == (0, "The total is 2000.\n"), done.stderr
    assert "2 kernels ran on the PTX machine, not on a GPU" in done.stderr


@pytest.mark.parametrize(
    ("fault", "status", "says"),
    [
        ("overrun", 1, ["add_one: a read past the end", "it has 4000 bytes", line_of("adding")]),
        ("race", 1, ["add_up: a race on global memory", line_of("summing")]),
        ("two_races", 1, ["2 faults:", line_of("first race"), line_of("second race")]),
        ("unknown", 2, ["unknown", "does not support `fns.b32`"]),
        ("unknown_then_overrun", 2, ["does not support `fns.b32`"]),
        ("long_fill", 2, ["it ended with status 4"]),
        ("fails", 2, ["it ended with status 3"]),
    ],
)
def test_the_verdict_does_not_depend_on_the_program_s_own(bench, program, fault, status, says):
    done = bench.kvassay("exec", "--", "sh", "-c", f'"$0" {fault}', program)
    assert done.returncode == status, done.stderr
    assert all(each in done.stderr for each in says), done.stderr


@pytest.fixture(scope="module")
def waits(nvcc, tmp_path_factory):
    return build_program(SOURCE.with_name("waits.cu"), tmp_path_factory.mktemp("exec"))


@pytest.mark.parametrize(
    ("mode", "status", "says"),
    [
        ("barrier", 0, "No memory fault"),
        ("same_flag", 0, "No memory fault"),
        ("long_volatile_loop", 0, "No memory fault"),
        ("fetched_refusal", 0, "No memory fault"),
        ("no_wait", 2, "before it had waited for an asynchronous copy"),
        ("too_few_arrivals", 1, "copy_tile: a deadlock"),
        ("write_during_copy", 1, "before an asynchronous copy to it has ended"),
        ("count_in_global", 1, "count: a race on global memory"),
        ("count_in_shared", 1, "count: a race on shared memory"),
        ("ignored_refusal", 2, "CUDA refused its launch, and the program went on"),
    ],
)
def test_mistakes_within_one_warp_and_in_waiting(bench, waits, mode, status, says):
    done = bench.kvassay("exec", "--seed", 1, "--", waits, mode)
    assert done.returncode == status, done.stderr
    assert says in done.stderr


@pytest.mark.parametrize(
    ("command", "says"),
    [
        (["true"], "none was launched"),
        (["no-such-program"], "no-such-program"),
        ([], "name a command"),
        ([sys.executable, "-m", "kvassay", "ops"], "cannot run under `kvassay exec`"),
    ],
)
def test_a_command_without_kernels_does_not_pass(bench, command, says):
    done = bench.kvassay("exec", "--", *command)
    assert done.returncode == 2
    assert says in done.stderr


def test_the_user_s_own_sitecustomize_still_runs(bench, monkeypatch):
    bench.write("sitecustomize.py", "import sys; sys.is_customised = True")
    monkeypatch.setenv("PYTHONPATH", str(bench.folder), prepend=":")
    done = bench.kvassay("exec", "--", sys.executable, "-c", "import sys; print(sys.is_customised)")
    assert done.stdout == "True\n", done.stderr


SUITE = """
    import pytest, torch, triton, triton.language as tl

    pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

    @triton.autotune([triton.Config({"BLOCK": 32}), triton.Config({"BLOCK": 64})], key=["n"])
    @triton.jit
    def double(x, out, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        values = tl.load(x + at, mask=(at < n) | (BLOCK == 64))
        tl.store(out + at, 2 * values, mask=at < n)

    @pytest.mark.parametrize("n", [128, 96])
    def test_double(n):
        torch.set_default_device("cuda")
        x = torch.randn(n, generator=torch.Generator(device="cuda").manual_seed(1))
        out = torch.empty_like(x)
        double[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, out, n)
        torch.testing.assert_close(out, 2 * x)
    """


@needs("torch", "triton")
def test_a_pytest_suite_of_triton_kernels(bench):
    command = ["exec", "--", sys.executable, "-m", "pytest", bench.write("test_mine.py", SUITE)]
    done = bench.kvassay(*command, "-k", "128")
    assert done.returncode == 0, done.stdout + done.stderr
    done = bench.kvassay(*command)
    assert done.returncode == 1
    for text in ["double: a read past the end", "at test_mine.py:10", "test_double[96]"]:
        assert text in done.stderr, done.stderr
    # The second test finds the tuner's key taken, and must still try the faulty configuration.
    bench.write("test_mine.py", SUITE.replace('key=["n"]', "key=[]"))
    assert bench.kvassay(*command).returncode == 1


FFI_MODULE = '''
    import os, torch, tvm_ffi.cpp

    module = tvm_ffi.cpp.load_inline("reversal", functions="reverse", cuda_sources="""
    __global__ void reverse_row(float* x, int width, bool syncs) {
      __shared__ float row[128];
      row[threadIdx.x] = x[blockIdx.x * width + threadIdx.x];
      if (syncs) __syncthreads();
      x[blockIdx.x * width + threadIdx.x] = row[width - 1 - threadIdx.x];
    }
    void reverse(tvm::ffi::TensorView x, bool syncs) {
      TVM_FFI_ICHECK(x.device().device_type == kDLCUDA && x.size(1) <= 128) << "no CUDA row";
      auto stream = static_cast<cudaStream_t>(TVMFFIEnvGetStream(kDLCUDA, 0));
      reverse_row<<<x.size(0), x.size(1), 0, stream>>>(
          static_cast<float*>(x.data_ptr()), x.size(1), syncs);
    }""")

    def reverse_rows(x):
        module.reverse(x, "RACES" not in os.environ)
    '''

FFI_PLUGIN = """
    import os
    WIDEST = int(os.environ.get("WIDEST", 128))

    @kvassay.op(
        x=kvassay.InOut("rows width", "float32"),
        sizes={"rows": range(1, 9), "width": range(1, WIDEST + 1)},
    )
    def reverse(x):
        x[...] = x[:, ::-1].copy()

    @kvassay.kernel(reverse, tensors="torch", strides="contiguous", far_offsets=False)
    def kernel(x):
        import reversal
        reversal.reverse_rows(x)
    """


@needs("torch", "tvm_ffi")
def test_a_module_of_tvm_ffi_in_a_script_and_in_a_plugin(bench, nvcc, monkeypatch):
    monkeypatch.setenv("TVM_FFI_CACHE_DIR", str(bench.folder / "cache"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    bench.write("reversal.py", FFI_MODULE)
    script = (
        "import reversal, torch; x = torch.rand(3, 100, device='cuda'); want = x.flip(1);"
        "reversal.reverse_rows(x); assert torch.equal(x, want)"
    )
    done = bench.kvassay("exec", "--", sys.executable, "-c", script)
    assert done.returncode == 0, done.stderr
    plugin = bench.plugin(FFI_PLUGIN)
    bench.assert_clean(plugin, "--jobs", 1, time=1)

    with monkeypatch.context() as patch:
        patch.setenv("WIDEST", "200")
        assert "no CUDA row" in bench.first_finding(plugin, "--shrink-time", 0)["details"]

    monkeypatch.setenv("RACES", "1")
    done = bench.kvassay("exec", "--", sys.executable, "-c", script)
    assert done.returncode == 1
    assert "reverse_row: a race on shared memory" in done.stderr
    assert bench.first_finding(plugin, "--shrink-time", 0)["what"] == "a race on shared memory"
