"""What a user hears of a mistake in a plug-in."""

import pytest

import kvassay
import kvassay.testing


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


def test_the_helper_passes_a_right_kernel(bench):
    kvassay.testing.assert_conforms(right, seconds=1, cases=bench.root / "corpus")


def test_the_helper_fails_with_the_finding(tmp_path):
    with pytest.raises(AssertionError, match="(?s)wrong values in pool_out.*Replay it with"):
        kvassay.testing.assert_conforms(idle, seconds=1, out=tmp_path)
    assert list(tmp_path.glob("findings/*.py"))


def test_the_helper_wants_a_kernel_that_can_be_imported():
    with pytest.raises(ValueError, match="top level"):
        kvassay.testing.assert_conforms(kvassay.kernel("scatter_req_token_ids")(scatter))


def test_a_script_may_test_itself(bench):
    example = (bench.root / "examples/scatter.py").read_text()
    ending = "import kvassay.testing\nkvassay.testing.assert_conforms(scatter, seconds=1)\n"
    done = bench.python(bench.write("script.py", example + ending))
    assert done.returncode == 0, done.stderr
