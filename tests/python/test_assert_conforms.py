"""`assert_conforms` passes only a kernel that was tested, and skips only for lack of a GPU."""

import functools
import os
import time
import unittest

import numpy
import pytest

import kvassay
from kvassay.testing import assert_conforms

OP = "scatter_req_token_ids"


def scatter(flat_in, offsets, req_pool_indices, pool_out):
    kvassay.run(OP, **locals())


right = kvassay.kernel(OP)(scatter)
contiguous = kvassay.kernel(OP, strides="contiguous")(scatter)
IDLE = [kvassay.kernel(OP)(lambda **call: None)]


@functools.wraps(right)
def wrapped_wrongly(**call):
    right(**call)
    call["pool_out"][...] = 0


@kvassay.kernel(OP)
def slow(**call):
    time.sleep(0.01)
    kvassay.run(OP, **call)


@kvassay.kernel(OP)
def picky(**call):
    if len(call["flat_in"]) > 0:
        raise kvassay.Unsupported("no tokens yet")


@kvassay.kernel(OP, tensors="torch")
def for_a_gpu(**call):
    pass


@kvassay.kernel(OP)
def configurable(**call):
    global calls
    calls += 1
    kvassay.run(OP, **call)
    add_error(call["pool_out"])


def add_error(pool):
    if PROCESS > 0:
        pool += Settings().error()


class Settings:
    def error(self):
        return ERROR


calls = 0
ERROR = 0
PROCESS = os.getpid()


@pytest.mark.parametrize(("name", "value"), [("ERROR", 1), ("add_error", lambda pool: None)])
def test_a_kernel_is_refused_if_the_test_has_replaced_what_it_uses(monkeypatch, name, value):
    monkeypatch.setitem(globals(), name, value)
    with pytest.raises(ValueError, match=f"has replaced {name}, which"):
        assert_conforms(configurable, seconds=1)


def test_globals_that_the_kernel_or_its_file_sets_are_not_taken_for_replaced(monkeypatch):
    monkeypatch.setitem(globals(), "calls", 5)
    assert_conforms(configurable, seconds=1)


@pytest.fixture
def strided_case(tmp_path):
    path = tmp_path / "strided.json"
    call = {"offsets": numpy.array([0, 2]), "req_pool_indices": numpy.array([1])}
    pool = numpy.zeros((2, 3), "int32")
    kvassay.save_case(path, OP, flat_in=numpy.arange(4)[::2], pool_out=pool, **call)
    return path


@pytest.fixture
def hidden_gpu(monkeypatch, tmp_path):
    """A machine with something called PyTorch, and no GPU."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    (tmp_path / "torch.py").write_text("class cuda:\n    is_available = lambda: False")
    monkeypatch.syspath_prepend(tmp_path)


def test_a_right_kernel_passes_with_the_cases_that_it_promises_to_take(bench):
    assert_conforms(right, seconds=0.5, cases=bench.root / "corpus", only_promised=True)


def test_a_right_kernel_passes_though_the_time_is_too_short_to_test_it():
    assert_conforms(slow, seconds=0.1)


@pytest.mark.parametrize("kernel", [IDLE[0], wrapped_wrongly], ids=["in a list", "wrapped"])
def test_a_wrong_kernel_fails_with_the_finding(kernel, tmp_path):
    with pytest.raises(AssertionError, match="(?s)wrong values in pool_out.*Replay it with"):
        assert_conforms(kernel, seconds=0.2, out=tmp_path)
    assert list(tmp_path.glob("findings/*.py"))


def test_a_named_case_that_is_skipped_fails(strided_case):
    with pytest.raises(AssertionError, match="(?s)not tested.*strided.json.*flat_in"):
        assert_conforms(contiguous, cases=strided_case)


def test_a_kernel_that_skips_nearly_all_calls_fails_with_the_count_and_the_reason():
    with pytest.raises(AssertionError, match=r"(?s)not tested.*\d[^\n]*no tokens yet"):
        assert_conforms(picky, seconds=0.2)


@pytest.mark.usefixtures("hidden_gpu")
def test_a_kernel_for_a_gpu_skips_without_one():
    with pytest.raises(unittest.SkipTest):
        assert_conforms(for_a_gpu)


@pytest.mark.usefixtures("hidden_gpu")
@pytest.mark.parametrize("kernel", [for_a_gpu, right], ids=["for a GPU", "for the CPU"])
@pytest.mark.parametrize("by_variable", [False, True])
def test_a_gpu_may_be_required(kernel, by_variable, monkeypatch):
    if by_variable:
        monkeypatch.setenv("KVASSAY_REQUIRE_GPU", "1")
    with pytest.raises((AssertionError, unittest.SkipTest), match="GPU") as raised:
        assert_conforms(kernel, **({} if by_variable else {"require_gpu": True}))
    assert raised.type is AssertionError


def test_the_argument_overrides_the_variable(monkeypatch):
    monkeypatch.setenv("KVASSAY_REQUIRE_GPU", "1")
    assert_conforms(right, seconds=0.1, require_gpu=False)


def test_a_failure_that_only_sounds_like_a_missing_gpu_does_not_skip(bench):
    plugin = bench.folder / bench.write("mine.py", "raise OSError('no GPU answers')")
    with pytest.raises((AssertionError, unittest.SkipTest), match="OSError") as raised:
        assert_conforms(plugin)
    assert raised.type is AssertionError


def test_it_wants_a_kernel_that_can_be_imported(monkeypatch):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # A worker could run a test of pytest's again.
    with pytest.raises(ValueError, match="top level"):
        assert_conforms(kvassay.kernel(OP)(scatter))
    with pytest.raises(TypeError, match="is not a kernel"):
        assert_conforms(scatter)


def test_a_script_may_test_itself(bench):
    example = (bench.root / "examples/scatter.py").read_text()
    ending = "import kvassay.testing\nkvassay.testing.assert_conforms(scatter, seconds=0.2)\n"
    done = bench.python(bench.write("script.py", example + ending))
    assert done.returncode == 0, done.stderr
