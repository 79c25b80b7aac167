"""A finding's script fails for the finding's reason, on its own, and gives away no secret."""

import os
import subprocess
import sys
import textwrap

import numpy
import pytest

import kvassay
from kvassay._secrets import may_be_published

KERNEL = """
@kvassay.kernel("scatter_req_token_ids", compile_time=0)
def scatter(flat_in, offsets, req_pool_indices, pool_out):
    pool_out[1, :2] = flat_in
    {fault}
"""
WRONG = "AssertionError: pool_out[0] is 1, not 0"
# It fails at once under kvassay, and so that a script has to repeat it, at the 300th call of one.
NOW_AND_THEN = "import itertools\ncalls = itertools.count(1 if __name__ == '__main__' else 300)"


def make(bench, top, fault, *flags):
    """Runs `kvassay reproducer` on a plug-in that is right for one case but for `fault`."""
    kvassay.save_case(
        bench.folder / "case.json",
        "scatter_req_token_ids",
        flat_in=numpy.array([7, 8]),
        offsets=numpy.array([0, 2]),
        req_pool_indices=numpy.array([1]),
        pool_out=numpy.zeros((2, 3), "int32"),
    )
    top = textwrap.dedent(top)
    top = top if "kvassay" in top else f"import kvassay\n{top}"
    bench.write("mine.py", top + KERNEL.format(fault=fault))
    return bench.kvassay("reproducer", "--full", "case.json", "--plugin", "mine.py", *flags)


def script_for(bench, top, fault, *flags):
    done = make(bench, top, fault, *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_elsewhere(bench, script, **variables):
    """As a bug report's reader would: without kvassay, and without our environment."""
    folder = bench.folder / "elsewhere"
    folder.mkdir(exist_ok=True)
    (folder / "report.py").write_text(script)
    (folder / "kvassay.py").write_text("raise ImportError('kvassay is not installed')")
    kept = {name: os.environ[name] for name in ["PATH", "LD_LIBRARY_PATH"] if name in os.environ}
    return subprocess.run(
        [sys.executable, "report.py"],
        cwd=folder,
        env=kept | variables,
        capture_output=True,
        text=True,
        timeout=600,
    )


@pytest.mark.parametrize(
    ("top", "fault"),
    [
        ("import os, kvassay", "pool_out[0, 0] += len(os.sep)"),
        ("import kvassay\nimport patch\nimport numpy", "pool_out[0, 0] += numpy.extra"),
        ("import numpy, patch\nassert patch", "pool_out[0, 0] += numpy.extra"),
        ("ONES = []\ndef fill(): ONES.append(1)\nfill()", "pool_out[0, 0] += sum(ONES)"),
        ("from time import time\ndef run(): return time() > 0", "pool_out[0, 0] += run()"),
        ("import os", "pool_out[0, 0] += os.path.basename(__file__) == 'mine.py'"),
    ],
    ids=["joint import", "unused import", "used import", "call", "our names", "__file__"],
)
def test_a_script_has_all_that_the_kernel_depends_on_but_kvassay(bench, top, fault):
    bench.write("patch.py", "import numpy\nnumpy.extra = 1")
    assert WRONG in run_elsewhere(bench, script_for(bench, top, fault)).stderr


def test_a_script_keeps_a_call_without_which_the_kernel_would_be_wrong_in_another_way(bench):
    top = "SHIFT = [5]\ndef set_up(): SHIFT[0] = 0\nset_up()"
    script = script_for(bench, top, "pool_out[0, 0] += SHIFT[0] + 1")
    assert WRONG in run_elsewhere(bench, script).stderr
    assert run_elsewhere(bench, script.replace("SHIFT[0] + 1", "SHIFT[0]")).returncode == 0


def test_a_script_leaves_out_what_the_kernel_does_not_need(bench):
    script = script_for(bench, "def log_in(word): pass\nlog_in('sesame')", "pool_out[0, 0] += 1")
    assert "sesame" not in script


@pytest.mark.parametrize(
    ("top", "test"),
    [
        ("import os\nFAULTS = os.environ.get('FAULTS', '').split(',')", "'total' in FAULTS"),
        ("import os", "os.getenv('FAULTS') is not None"),
        ("import os\nALL = dict(os.environ)", "'FAULTS' in ALL"),
        ("import ctypes", "ctypes.CDLL(None).getenv(b'FAULTS') != 0"),
    ],
    ids=["at import", "in a call", "among all", "in C"],
)
def test_a_script_holds_just_the_variables_that_the_fault_needs(bench, monkeypatch, top, test):
    monkeypatch.setenv("FAULTS", "rare,total")
    monkeypatch.setenv("NEVER_READ", "first")
    monkeypatch.setenv("READ_IN_VAIN", "second")
    top += "\nimport os as system"
    script = script_for(bench, top, f"system.getenv('READ_IN_VAIN'); pool_out[0, 0] += {test}")
    assert "os.environ.update({'FAULTS': 'rare,total'})" in script
    assert WRONG in run_elsewhere(bench, script).stderr


def test_a_secret_that_the_fault_needs_is_named_and_not_given(bench, monkeypatch):
    monkeypatch.setenv("HUB_TOKEN", "opensesame")
    script = script_for(bench, "import os", "raise OSError('bad: ' + os.environ['HUB_TOKEN'])")
    assert "opensesame" not in script
    assert "may be secret:\n# HUB_TOKEN\n" in script
    assert "OSError: bad: mine" in run_elsewhere(bench, script, HUB_TOKEN="mine").stderr


def test_a_secret_whose_name_sounds_like_the_machine_s_is_not_given(bench, monkeypatch):
    monkeypatch.setenv("NVIDIA_API_KEY", "opensesame")
    script = script_for(bench, "import os", "raise OSError(os.environ['NVIDIA_API_KEY'])")
    assert "opensesame" not in script


def test_a_secret_that_the_plugin_sets_is_not_given(bench):
    top = "import os\nos.environ['HUB_TOKEN'] = 'opensesame'"
    assert "opensesame" not in script_for(bench, top, "pool_out[0, 0] += len(os.sep)")


@pytest.mark.parametrize(
    ("name", "value", "is_public"),
    [
        ("FAULTS", "rare,total", True),
        ("MAX_TOKENS", "256", True),
        ("TORCH_CUDA_ARCH_LIST", "8.0;9.0a", True),
        ("ALLOCATOR", "expandable_segments:True,dtype=bfloat16", True),
        ("DB_PASSWORD", "word", False),
        ("API_KEYS", "one,two", False),
        ("MY_PIN", "1234", False),
        ("HUB", "hf_qWeRtYuIoP12aSdFgH", False),
        ("ACCOUNT", "3f2b8c1e-5a77-4d0b-9e61-0c4d2f9a7b13", False),
        ("DATABASE", "postgres://me:word@db/main", False),
    ],
)
def test_only_a_plain_value_with_a_plain_name_is_published(name, value, is_public):
    assert may_be_published(name, value) == is_public


def test_a_script_repeats_a_call_that_seldom_fails(bench):
    script = script_for(bench, NOW_AND_THEN, "pool_out[0, 0] += next(calls) >= 300")
    assert WRONG in run_elsewhere(bench, script).stderr


def test_a_script_repeats_a_call_that_seldom_hangs(bench):
    top = f"import time\n{NOW_AND_THEN}"
    script = script_for(bench, top, "time.sleep(1e6 * (next(calls) >= 300))", "--timeout", 2)
    done = run_elsewhere(bench, script)
    assert done.returncode == 1
    assert "Timeout (0:00:02)" in done.stderr
    assert "in scatter" in done.stderr


def test_a_script_shows_that_a_call_ran_which_should_be_refused(bench):
    plugin = bench.plugin("""
        @kvassay.kernel("scatter_req_token_ids", errors="any")
        def scatter(flat_in, offsets, req_pool_indices, pool_out):
            pool_out[...] = 12345
    """)
    case = bench.root / "corpus/scatter_req_token_ids/error-pool_out-3d.json"
    done = bench.kvassay("reproducer", "--full", case, "--plugin", plugin)
    assert done.returncode == 0, done.stderr
    assert "the call ran, but should raise" in run_elsewhere(bench, done.stdout).stderr


def test_a_script_shows_a_crash(bench):
    script = script_for(bench, "import os", "os.abort()")
    assert run_elsewhere(bench, script).returncode == -6


def test_a_kernel_that_passes_its_memory_limit_is_not_run_again_without_one(bench):
    greedy = "kept = b'x' * (200 << 20); time.sleep(10)"
    done = make(bench, "import time", greedy, "--worker-memory", "50MiB")
    assert (done.returncode, done.stdout) == (2, "")
    assert "There is no script, as nothing would stop the script" in done.stderr


def test_a_script_stops_repeating_a_call_that_leaks(bench):
    script = script_for(bench, "KEPT = []", "pool_out[0, 0] += 1; assert len(KEPT) < 14")
    leaking = script.replace("pool_out[0, 0] += 1", "KEPT.append(b'x' * (128 << 20))")
    assert run_elsewhere(bench, leaking).stdout == "It passed.\n"


def test_a_script_that_fails_for_another_reason_says_so(bench):
    top = "import sys, kvassay\nIS_WORKER = 'kvassay._worker_loop' in sys.modules"
    done = make(bench, top, "pool_out[0, 0] += 1 // IS_WORKER")
    assert done.returncode == 2
    assert "does not show this fault: when it was run, it raised ZeroDivisionError" in done.stderr
    assert "def scatter" in done.stdout


MERGE = """
import numpy
import kvassay

@kvassay.kernel("attention_merge", {promise})
def merge(out_a, lse_a, out_b, lse_b):
    lse = numpy.logaddexp(lse_a, lse_b)
    weight_a, weight_b = (numpy.exp(each - lse).T[..., None] for each in (lse_a, lse_b))
    out = (out_a * weight_a + out_b * weight_b).astype(out_a.dtype)
    {fault}
    return out, lse
"""


def save_merge(bench, out_a):
    lse = numpy.zeros(out_a.shape[1::-1], "float32")
    inputs = {"out_a": out_a, "lse_a": lse, "out_b": numpy.ones_like(out_a), "lse_b": lse.copy()}
    results = {"out": numpy.zeros_like(out_a), "lse": lse.copy()}
    kvassay.save_case(bench.folder / "case.json", "attention_merge", **inputs, **results)


def merge_script(bench, fault, promise=""):
    plugin = bench.write("mine.py", MERGE.format(fault=fault, promise=promise))
    return bench.kvassay("reproducer", "--full", "case.json", "--plugin", plugin)


def test_a_script_holds_the_large_tensors_that_lie_beside_a_case(bench):
    save_merge(bench, numpy.random.default_rng(1).normal(size=(1100, 8, 128)).astype("float16"))
    (tensors,) = bench.folder.glob("*.safetensors")
    done = merge_script(bench, "out[-1, -1, -1] += 1")
    assert done.returncode == 0, done.stderr
    tensors.unlink()
    assert "AssertionError: out[1126399] is" in run_elsewhere(bench, done.stdout).stderr
    assert run_elsewhere(bench, done.stdout.replace("-1] += 1", "-1] += 0")).returncode == 0


def test_a_script_demands_non_finite_results_only_of_a_kernel_that_promises_them(bench):
    save_merge(bench, numpy.array([[[1, numpy.inf]]], "float16"))
    clamp = "out = numpy.nan_to_num(out)"
    script = merge_script(bench, clamp, "keeps_non_finite=True").stdout
    assert "out[1] is 65504.0, not infinite or NaN" in run_elsewhere(bench, script).stderr
    assert run_elsewhere(bench, script.replace(clamp, "pass")).returncode == 0

    assert "does not fail" in merge_script(bench, clamp).stderr
    script = merge_script(bench, f"{clamp}; out[0, 0, 0] += 1").stdout
    assert "out[0] is 2.0" in run_elsewhere(bench, script).stderr
    assert run_elsewhere(bench, script.replace("0] += 1", "0] += 0")).returncode == 0
