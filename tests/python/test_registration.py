"""What a user hears of a mistake in a plug-in."""

import re
import textwrap

import pytest

import kvassay


def scatter(flat_in, offsets, req_pool_indices, pool_out):
    kvassay.run("scatter_req_token_ids", **locals())


right = kvassay.kernel("scatter_req_token_ids")(scatter)


@kvassay.kernel("scatter_req_token_ids")
def idle(**call):
    pass


@pytest.mark.parametrize(
    ("support", "message"),
    [
        ({"strides": "some"}, "strides: must be one of contiguous, rows, any"),
        ({"strides": {"pool": "any"}}, "strides.pool: matches no tensor"),
        ({"errors": {"*.dtpye": "exact"}}, "matches no rule"),
        ({"limits": {"batch": 4}}, "limits.batch: unknown key; the keys here are tokens, requests"),
        ({"limits": {"requests": []}}, "at least one value"),
        ({"recompiles": {"requests": [-1]}}, "must be from 0"),
        ({"dtypes": ["float8"]}, "must be one of bool"),
        ({"alignment": 24}, "power of 2"),
        ({"tensors": "jax"}, "tensors must be"),
        ({"device": "cuda"}, "numpy tensors lie on cpu"),
    ],
)
def test_a_wrong_promise_is_refused_when_it_is_made(support, message):
    with pytest.raises(ValueError, match=message):
        kvassay.kernel("scatter_req_token_ids", **support)(scatter)


def test_numpy_takes_bfloat16_only_with_ml_dtypes(bench):
    source = (
        "import sys; sys.modules['ml_dtypes'] = None; import kvassay\n"
        "kvassay.kernel('attention_merge', dtypes=['bfloat16'])(lambda **call: None)"
    )
    assert "NumPy has bfloat16 only with ml_dtypes" in bench.python("-c", source).stderr


def test_a_wrong_op_or_signature_is_refused():
    with pytest.raises(ValueError, match="no op called scatter; the ops are"):
        kvassay.kernel("scatter")(scatter)
    with pytest.raises(TypeError, match="must also take offsets, req_pool_indices"):
        kvassay.kernel("scatter_req_token_ids")(lambda flat_in, pool_out: None)
    with pytest.raises(TypeError, match="no keyword `tokens`"):
        kvassay.kernel("scatter_req_token_ids")(lambda tokens: None)
    with pytest.raises(TypeError, match="must take `status`"):
        kvassay.kernel("scatter_req_token_ids", bad_data="flags")(scatter)
    with pytest.raises(TypeError, match="name the op"):
        kvassay.kernel(scatter)


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        ("absent.py", "there is no such file"),
        ("absent", "no such file or module; the adapters are sglang"),
        ("absent.so", "absent.so"),
        ("kernel.cu", "`kvassay build`"),
        ("empty.py", "it has no kernel"),
        ("broken.py", "ZeroDivisionError: division by zero\nat broken.py:2"),
        ("exits.py", "SystemExit"),
        (__file__, "right and idle are all for scatter_req_token_ids; choose one"),
        (f"{__file__}:wrong", "no kernel called wrong; it has: right, idle"),
    ],
)
def test_a_plugin_that_cannot_be_loaded_says_why(bench, plugin, message):
    bench.write("empty.py", "")
    bench.write("broken.py", "\n1 / 0")
    bench.write("exits.py", "raise SystemExit")
    done = bench.kvassay("fuzz", "--plugin", plugin)
    assert done.returncode == 2
    assert message in done.stderr


def test_a_run_in_which_one_op_is_always_skipped_does_not_pass(bench):
    plugin = bench.plugin("""
        @kvassay.kernel("topk_capture")
        def picky(**call):
            raise kvassay.Unsupported("not today")

        @kvassay.kernel("topk_commit")
        def commit(**call):
            kvassay.run("topk_commit", **call)
    """)
    done = bench.kvassay("fuzz", "--plugin", plugin, "--time", 0.5)
    assert done.returncode == 2
    assert "not today" in done.stdout
    assert (
        "has no kernel for plan" in bench.kvassay("fuzz", "--plugin", plugin, "--op", "plan").stderr
    )


PARTS = """
import functools

def right(op):
    return lambda **call: kvassay.run(op, **call)

def logged(function):
    @functools.wraps(function)
    def wrapper(**call):
        return function(**call)
    return wrapper

@kvassay.kernel("topk_commit")
def commit(**call):
    kvassay.run("topk_commit", **call)
"""
WRONG = "def capture(**call): call['device_buffer'][...] = 12345"
REGISTER = "kvassay.kernel('topk_capture')"


def with_commit(bench, text):
    return bench.plugin(PARTS + textwrap.dedent(text))


def findings_in_capture(bench, plugin):
    flags = ["--op", "topk_capture", "--first", "--jobs", 1, "--shrink-time", 0]
    return bench.fuzz(plugin, *flags, time=200)["finding_list"]


@pytest.mark.parametrize(
    "text",
    [
        f"@logged\n@{REGISTER}\n{WRONG}",
        f"@functools.partial(logged)\n@logged\n@{REGISTER}\n{WRONG}",
        f"{WRONG}\nKERNELS = [kvassay.kernel(op)(capture) for op in ['topk_capture']]",
        f"{WRONG}\nKERNELS = {{'top-k, first': ({REGISTER}(capture),)}}",
        f"class Ops:\n    @staticmethod\n    @{REGISTER}\n    {WRONG}",
        f"import types\n{WRONG}\nops = types.SimpleNamespace(first={REGISTER}(capture))",
        f"KEPT = []\nfor op in ['topk_capture']:\n    @kvassay.kernel(op)\n    {WRONG}\n"
        "    KEPT.append(capture)\ndel capture",
    ],
    ids=["decorator", "decorators", "list", "dict", "class", "object", "loop"],
)
def test_a_kernel_is_tested_wherever_it_is_kept(bench, text):
    (finding,) = findings_in_capture(bench, with_commit(bench, text))
    assert finding["what"] == "wrong values in device_buffer"
    if "del capture" not in text:
        assert "AssertionError: device_buffer[" in bench.reproduce(finding).stderr


def test_a_kernel_of_an_imported_module_is_tested(bench):
    bench.write("other.py", f"import kvassay\n@{REGISTER}\n{WRONG}")
    (finding,) = findings_in_capture(bench, with_commit(bench, "import other"))
    assert "AssertionError: device_buffer[" in bench.reproduce(finding).stderr


def test_a_wrapper_above_a_right_kernel_is_part_of_what_is_tested(bench):
    plugin = with_commit(
        bench,
        f"""
        def cleared(function):
            @functools.wraps(function)
            def wrapper(**call):
                function(**call)
                call["device_buffer"][...] = 0
            return wrapper

        @cleared
        @{REGISTER}
        def capture(**call):
            kvassay.run("topk_capture", **call)
        """,
    )
    (finding,) = findings_in_capture(bench, plugin)
    assert finding["what"] == "wrong values in device_buffer"


LOST = r"the kernel for topk_capture that is registered at mine.py:\d+ cannot be tested"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"@(lambda f: lambda **call: f(**call))\n@{REGISTER}\n{WRONG}", LOST),
        (f"@functools.partial\n@{REGISTER}\n{WRONG}", LOST),
        (f"@{REGISTER}\n{WRONG}\n{WRONG}", LOST),
        (f"@{REGISTER}\n{WRONG}\ncapture = {REGISTER}(right('topk_capture'))", LOST),
        ("for op in ['topk_capture', 'topk_get']:\n    k = kvassay.kernel(op)(right(op))", LOST),
        (f"@{REGISTER}\n{WRONG}\n__all__ = ['commit', 'captrue']", "lists 'captrue', which"),
        (f"@{REGISTER}\n{WRONG}\n__all__ = ['commit']", "leaves out capture, so topk_capture"),
        (f"{REGISTER}\n{WRONG}", r"for topk_capture at mine.py:\d+ has not registered a function"),
        (f"{WRONG}\nBOTH = [{REGISTER}(capture) for _ in 'ab']", r"BOTH\[0\] and BOTH\[1\] are"),
    ],
    ids=["closure", "object", "redefined", "reused", "loop", "typo", "omitted", "no @", "rivals"],
)
def test_a_kernel_that_would_be_left_out_refuses_the_run(bench, text, message):
    plugin = with_commit(bench, text)
    done = bench.kvassay("fuzz", "--plugin", plugin)
    assert done.returncode == 2
    assert re.search(message, done.stderr), done.stderr


@pytest.mark.parametrize(
    ("ending", "choice", "ops"),
    [
        ("", ":commit", {"topk_commit"}),
        ("", ":BOTH[1],commit", {"topk_capture", "topk_commit"}),
        (
            "good = BOTH[1]\n__all__ = ['good', 'commit', 'logged']",
            "",
            {"topk_capture", "topk_commit"},
        ),
    ],
)
def test_the_user_may_choose_among_kernels(bench, ending, choice, ops):
    both = f"BOTH = [{REGISTER}(each) for each in (capture, right('topk_capture'))]"
    plugin = with_commit(bench, f"{WRONG}\n{both}\n{ending}")
    assert set(bench.assert_clean(plugin + choice, "--jobs", 1, time=0.2)["ops"]) == ops


def test_the_kernels_of_a_package_s_other_modules_are_not_the_plugin_s(bench):
    (bench.folder / "package").mkdir()
    bench.write("package/__init__.py", "from . import first, second")
    bench.write("package/first.py", f"import kvassay\n@{REGISTER}\n{WRONG}")
    bench.write("package/second.py", "import kvassay\n" + PARTS)
    assert set(bench.assert_clean("package/second.py", "--jobs", 1, time=0.2)["ops"]) == {
        "topk_commit"
    }


@pytest.mark.parametrize("op", ["attention_varlen", "attention_paged"])
def test_a_kernel_may_take_only_one_query_a_request(bench, op):
    plugin = bench.plugin(f"""
        @kvassay.kernel("{op}", limits={{"queries_per_request": [1]}})
        def decode(**call):
            if call["cu_seqlens_q"] is not None:
                assert (numpy.diff(call["cu_seqlens_q"]) == 1).all()
            else:
                assert len(call["out"]) == len(call["cache_seqlens"])
            kvassay.run("{op}", **call)
        """)
    summary = bench.assert_clean(plugin, time=1)
    assert summary["skipped"] < summary["valid"] / 2
