"""`kvassay reproducer` gives a short report, whose script fails until the project is mended."""

import os
import re
import subprocess
import sys

import numpy
import pytest

from kvassay._report.patterns import formula_for, variants
from kvassay._report.tensors import literal

# The project takes its tokens along the columns, so the plug-in has to transpose.
PROJECT = """
import dataclasses, enum, functools, numpy

class Mode(enum.Enum):
    PLAIN = 1

@dataclasses.dataclass
class Job:
    columns: numpy.ndarray
    mode: Mode

def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **keywords):
        return function(*args, **keywords)
    return wrapper

@logged
def other(job):
    pass

@logged
def double(job, scratch, factor=2, unused=None):
    out = job.columns * factor
    pass  # The fault.
    return out
"""
PLUGIN = """
import project
from kvassay import In, Out

@kvassay.op(x=In("tokens hidden", "float32"), out=Out("tokens hidden", like="x"))
def doubled(x):
    return 2 * x

@kvassay.kernel(doubled)
def mine(x):
    job = project.Job(x.T, project.Mode.PLAIN)
    return project.double(job, numpy.zeros(2, "int32"), 2).T
"""
SMALL = numpy.array([[1, 2, 3], [4, 5, 6]], "float32")
LARGE = numpy.random.default_rng(0).normal(size=(40, 30)).astype("float32")


def save_case(bench, op, **tensors):
    numpy.savez(bench.folder / "tensors.npz", **tensors)
    code = f"import kvassay, mine, numpy; kvassay.save_case('bug.json', mine.{op}, **numpy.load('tensors.npz'))"  # noqa: E501
    done = bench.python("-c", code)
    assert done.returncode == 0, done.stderr


def reproducer(bench, *flags):
    return bench.kvassay("reproducer", "bug.json", "--plugin", "mine.py", "--out", "sent", *flags)


def attempt(bench, fault, x=SMALL, plugin=PLUGIN):
    bench.write("project.py", PROJECT.replace("pass  # The fault.", fault))
    bench.plugin(plugin)
    save_case(bench, "doubled", x=x)
    return reproducer(bench)


def report_of(bench, done):
    """Checks what holds for every report."""
    assert done.returncode == 0, done.stderr
    assert len(done.stdout.splitlines()) < 40
    script = re.search(r"```python\n(.*?)```", done.stdout, re.DOTALL)[1]
    assert script == (bench.folder / "sent/bug.py").read_text()
    return done.stdout


def run_script(bench):
    code = "import runpy, sys; sys.modules['kvassay'] = None; runpy.run_path('bug.py')"
    command = [sys.executable, "-B", "-c", code]
    return subprocess.run(command, cwd=bench.folder / "sent", capture_output=True, text=True)


def assert_fails_until_mended(bench, error, mended=PROJECT):
    assert error in run_script(bench).stderr
    bench.write("project.py", mended)
    done = run_script(bench)
    assert done.returncode == 0, done.stderr


def test_a_report_makes_the_project_s_call_and_checks_the_project_s_element(bench):
    report = report_of(bench, attempt(bench, "out[2, 0] = 9"))
    assert report.startswith("# `double` returns wrong values\n")
    assert "gives 9 in `result[2, 0]`, which should be from 5.99" in report
    assert f"numpy {numpy.__version__}" in report
    assert "job = Job(columns, mode=Mode.PLAIN)\nresult = double(job, scratch)\n" in report
    assert_fails_until_mended(bench, "AssertionError: 9.0")


def test_an_element_is_not_mistaken_for_a_right_one_of_the_same_value(bench):
    assert "`result[2, 0]`" in report_of(bench, attempt(bench, "out[2, 0] = out[0, 0]"))
    assert_fails_until_mended(bench, "AssertionError: 2.0")


def test_a_long_tensor_becomes_a_formula_if_the_fault_stays(bench):
    report = report_of(bench, attempt(bench, "out[-1] = out[0]", LARGE))
    assert "numpy.arange(1200)" in report
    assert not list(bench.folder.glob("sent/*.npz"))
    assert_fails_until_mended(bench, "AssertionError")


def test_values_that_the_fault_needs_go_into_a_file(bench):
    fault = f"out[0, 0] += job.columns[3, 3] == numpy.float32({float(LARGE[3, 3])})"
    assert "the attached `bug.npz`" in report_of(bench, attempt(bench, fault, LARGE))
    assert_fails_until_mended(bench, "AssertionError")


@pytest.mark.parametrize(
    ("fault", "title", "error"),
    [
        ("raise KeyError('no tile')", "raises KeyError", "KeyError: 'no tile'"),
        ("import faulthandler, os; faulthandler.enable(); os.abort()", "crashes", "Aborted"),
    ],
)
def test_a_report_of_a_call_that_does_not_return(bench, fault, title, error):
    assert report_of(bench, attempt(bench, fault)).startswith(f"# `double` {title}\n")
    assert_fails_until_mended(bench, error)


def test_a_stray_write_is_checked_in_the_memory_round_the_tensor(bench):
    fault = "numpy.lib.stride_tricks.as_strided(job.columns, (9,), (4,))[8] = 0"
    report = report_of(bench, attempt(bench, fault))
    assert "The nearest is at offset 8 from the start of `columns`" in report
    assert_fails_until_mended(bench, "AssertionError: 0.0")


def test_a_fault_that_comes_now_and_then_gets_a_loop(bench):
    # It fails at once in a worker, and elsewhere at every 50th call.
    fault = (
        "import sys; Job.calls = getattr(Job, 'calls', 0) + 1; "
        "out[0, 0] += Job.calls % 50 == 0 or 'kvassay._worker_loop' in sys.modules"
    )
    assert "\nfor _ in range(" in report_of(bench, attempt(bench, fault))
    assert_fails_until_mended(bench, "AssertionError: 3.0")


@pytest.mark.parametrize(
    ("fault", "change", "reason"),
    [
        ("out[0, 0] += hasattr(Job, 'x')", ("job =", "project.Job.x = job ="), "exit status 0"),
        ("out[0, 0] += 1", ("2).T", "4).T / 2"), "are not copies of what double gave"),
        ("out[0, 0] += 1", ('numpy.zeros(2, "int32")', "object()"), "cannot make the object"),
    ],
    ids=["the plug-in's own state", "arithmetic after the call", "an argument"],
)
def test_no_report_is_given_unless_its_script_fails(bench, fault, change, reason):
    done = attempt(bench, fault, plugin=PLUGIN.replace(*change))
    assert (done.returncode, done.stdout) == (2, "")
    assert "There is no short report, as" in done.stderr
    assert reason in done.stderr and "--full gives" in done.stderr
    assert not (bench.folder / "sent").exists()


def test_a_kernel_that_calls_no_project_is_quoted_and_a_long_one_is_said_to_be_long(bench):
    own = PLUGIN[: PLUGIN.index("    job =")].replace("import project", "")
    report = report_of(bench, attempt(bench, "pass", plugin=own + "    return 3 * x\n"))
    assert "def mine(x):\n    return 3 * x\n" in report
    assert "AssertionError" in run_script(bench).stderr

    done = attempt(bench, "pass", plugin=own + "    x = x + 1\n" * 40 + "    return x\n")
    assert done.returncode == 2
    assert f"The report has {len(done.stdout.splitlines())} lines" in done.stderr


@pytest.mark.parametrize("x", [SMALL, LARGE], ids=["listed values", "a data file"])
def test_a_script_may_open_a_file_by_a_relative_path(bench, x):
    bench.write("factor.txt", "3")
    own = PLUGIN[: PLUGIN.index("    job =")].replace(
        "import project", 'FACTOR = int(open("./factor.txt").read())'
    )
    body = f"    return (FACTOR if x.flat[7 % x.size] == {float(x.flat[7 % x.size])} else 2) * x\n"
    report = report_of(bench, attempt(bench, "pass", x, plugin=own + body))
    assert "Run it in the folder that has `./factor.txt`." in report
    assert ("bug.npz" in report) == (x is LARGE)
    assert str(bench.folder) not in report
    assert "AssertionError" in bench.python("sent/bug.py").stderr
    bench.write("factor.txt", "2")
    assert bench.python("sent/bug.py").returncode == 0


@pytest.mark.parametrize("plugin", ["mine.py", "installed_plugin"])
def test_a_report_has_no_path_to_an_installed_project(bench, monkeypatch, plugin):
    (bench.folder / "packages/project-1.dist-info").mkdir(parents=True)
    bench.write("packages/project-1.dist-info/METADATA", "Name: project\nVersion: 1\n")
    bench.write("packages/project.py", PROJECT.replace("pass  # The fault.", "out[2, 0] = 9"))
    bench.write("packages/installed_plugin.py", (bench.folder / bench.plugin(PLUGIN)).read_text())
    # Neither of these is the project.
    (bench.folder / "project").mkdir()
    bench.write("project.log", "")
    monkeypatch.setenv("PYTHONPATH", str(bench.folder / "packages"), prepend=os.pathsep)
    save_case(bench, "doubled", x=SMALL)
    done = bench.kvassay("reproducer", "bug.json", "--plugin", plugin, "--out", "sent")
    assert "sys.path" not in report_of(bench, done)
    assert "AssertionError: 9.0" in run_script(bench).stderr


def test_where_several_results_are_right_the_script_accepts_each(bench):
    bench.plugin("""
        import project
        from kvassay import In, Out

        def is_a_largest(x, best):
            assert x[best[0]] == x.max(), "a larger value is left out"

        @kvassay.op(x=In("n", "int32"), best=Out("1", "int64", judge=is_a_largest),
                    sizes={"n": range(1, 9)})
        def argmax(x):
            return x.argmax(keepdims=True)

        @kvassay.kernel(argmax)
        def mine(x):
            return project.find(x)
    """)
    project = "import numpy\ndef find(x):\n    return numpy.array([{}])"
    bench.write("project.py", project.format(0))
    save_case(bench, "argmax", x=numpy.array([1, 5, 5], "int32"))
    assert "which is wrong: a larger value is left out" in report_of(bench, reproducer(bench))
    assert_fails_until_mended(bench, "a larger value is left out", project.format("1 + 1"))


def test_a_call_that_should_be_refused(bench):
    bench.plugin("""
        import project

        @kvassay.kernel("scatter_req_token_ids", errors="kind")
        def scatter(flat_in, offsets, req_pool_indices, pool_out):
            project.scatter(pool_out)
    """)
    bench.write("project.py", "def scatter(pool):\n    pass")
    case = bench.root / "corpus/scatter_req_token_ids/error-pool_out-3d.json"
    bench.write("bug.json", case.read_text())
    assert "should raise `ValueError`" in report_of(bench, reproducer(bench))
    assert_fails_until_mended(bench, "the call ran", "def scatter(pool):\n    raise ValueError")


TRITON_PROJECT = """
import triton
import triton.language as tl

@triton.jit
def double(x, out, count, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at), at < count)
"""
TRITON_PLUGIN = (
    PLUGIN[: PLUGIN.index("@kvassay.kernel")]
    + """
@kvassay.kernel(doubled, tensors="torch")
def mine(x, out):
    project.double[(1,)](x, out, x.numel(), BLOCK=8)
"""
)


def test_a_stray_read_on_the_ptx_machine_gets_its_line_and_a_command(bench, monkeypatch):
    pytest.importorskip("torch")
    pytest.importorskip("triton")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    bench.write("project.py", TRITON_PROJECT)
    bench.plugin(TRITON_PLUGIN)
    save_case(bench, "doubled", x=SMALL)
    report = report_of(bench, reproducer(bench))
    assert (
        "makes a read past the end of a tensor in the kernel `double`, at `project.py:8`" in report
    )
    assert "double[(1,)](x, out, count=6, BLOCK=8)" in report
    assert "compute-sanitizer --tool memcheck python bug.py" in report

    bench.write("project.py", TRITON_PROJECT.replace("(x + at)", "(x + at, at < count)"))
    assert bench.kvassay("exec", "--", sys.executable, "sent/bug.py").returncode == 0


def test_the_full_script_is_not_offered_on_the_ptx_machine_which_has_none(bench, monkeypatch):
    pytest.importorskip("torch")
    pytest.importorskip("triton")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    bench.write("project.py", TRITON_PROJECT)
    bench.plugin(TRITON_PLUGIN.replace("[(1,)]", "[lambda _: (1,)]"))
    save_case(bench, "doubled", x=SMALL)
    done = reproducer(bench)
    assert done.returncode == 2
    assert "`kvassay replay` shows the fault" in done.stderr and "--full" not in done.stderr


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_literal_gives_back_its_value(dtype):
    values = numpy.random.default_rng(0).integers(0, 256, 4000, "uint8").view(dtype)
    written = numpy.array([eval(literal(each, dtype)) for each in values], dtype)
    assert numpy.array_equal(written, values, equal_nan=True)
    assert literal(numpy.array(0.1, dtype), dtype) == "0.1"


def test_each_variant_keeps_to_the_range_of_its_tensor_and_has_a_formula():
    values = numpy.random.default_rng(0).uniform(0.01, 0.9, 300)
    case = {"args": {"x": {"dtype": "float32", "shape": [300], "data": values.tolist()}, "k": 2}}
    constant, *patterned = (numpy.array(each["args"]["x"]["data"]) for each in variants(case))
    assert set(constant) == {values[0]}
    assert len(patterned) == 4
    for each in patterned:
        assert values.min() <= each.min() < each.max() <= values.max()
        assert (eval(formula_for(each, "numpy.arange(300)")) == each).all()
    assert formula_for(values, "positions") is None


def test_scratch_memory_is_not_written_down_and_neither_is_a_secret(bench, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setenv("HUB_TOKEN", "opensesame")
    bench.write("project.py", "def double(x, scratch, token):\n    return 3 * x")
    bench.plugin(
        PLUGIN[: PLUGIN.index("@kvassay.kernel")]
        + """
import os, torch

@kvassay.kernel(doubled, tensors="torch", device="cpu")
def mine(x):
    torch.rand(5000)  # Its memory is the next to be handed out.
    return project.double(x, torch.empty(5000), os.environ["HUB_TOKEN"])
"""
    )
    save_case(bench, "doubled", x=SMALL)
    report = report_of(bench, reproducer(bench))
    assert 'scratch = torch.full((5000,), float("nan"), dtype=torch.float32)' in report
    assert "opensesame" not in report
