"""What a kernel owes when it promises nothing. Most of these tests replay one small case."""

import json
import re

import pytest

COPY = """
from kvassay import Float, In, Index, InOut

@kvassay.op(
    rows=In("tokens width", "float32"),
    slots=Index("tokens", "int64", into="pool", unique=True),
    scale=Float(1, 4),
    cache=InOut("pool width", like="rows"),
)
def store(rows, slots, scale, cache):
    cache[slots] = rows * scale REFERENCE

STATE = {}

@kvassay.kernel(store, PROMISES)
def kernel(rows, slots, scale, cache):
    BODY
"""
RIGHT = "cache[slots] = rows * scale"
REFUSING = "if not rows.flags.c_contiguous: raise ValueError('strided')"
STRIDED = {"rows": {"strides": [1, 2]}}
FAR = {"far_axis": "pool", "far_lead": 1 << 30}


def write_plugin(bench, *lines, promises="", reference=""):
    text = COPY.replace("BODY", "\n    ".join(lines)).replace("REFERENCE", reference)
    return bench.plugin(text.replace("PROMISES", promises))


def replay(bench, *lines, layouts=None, conditions=None, first=1, second=2, **keywords):
    plugin = write_plugin(bench, *lines, **keywords)
    saved = bench.python(
        "-c",
        "import kvassay, mine, numpy as np;"
        "kvassay.save_case('case.json', mine.store,"
        f"rows=np.float32([[{first}, {second}], [3, 4]]),"
        "slots=np.int64([2, 1]), scale=2.0, cache=np.full((3, 2), 7, 'float32'))",
    )
    assert saved.returncode == 0, saved.stderr
    case = json.loads((bench.folder / "case.json").read_text()) | (conditions or {})
    for name, layout in (layouts or {}).items():
        case["args"][name] |= layout
    bench.write("case.json", json.dumps(case))
    run = bench.kvassay("replay", "--plugin", plugin, "case.json")
    return run.returncode, run.stdout + run.stderr


@pytest.mark.parametrize(
    ("lines", "promises", "status", "says"),
    [
        ([RIGHT], "", 0, "1 passed"),
        ([REFUSING, RIGHT], "", 2, "the kernel refused strided tensors"),
        ([REFUSING, RIGHT], "strides='any'", 1, "ValueError from a call that should run"),
        ([RIGHT, REFUSING], "", 1, "had already written"),
        (["raise ValueError('always')"], "", 1, "ValueError from a call that should run"),
        ([REFUSING.replace("strided", "CUDA error: x"), RIGHT], "", 1, "CUDA error"),
        (["cache[slots] = rows.ravel('K').reshape(2, 2) * scale"], "", 1, "wrong values in cache"),
        ([RIGHT], "strides='contiguous'", 2, "does not take the strides"),
    ],
)
def test_a_strided_call_is_right_or_cleanly_refused(bench, lines, promises, status, says):
    outcome = replay(bench, *lines, layouts=STRIDED, promises=promises)
    assert outcome[0] == status and says in outcome[1], outcome


@pytest.mark.parametrize(
    ("strides", "gaps"),
    [
        ("contiguous", ["strided tensors"]),
        ({"rows": "contiguous", "slots": "contiguous", "cache": "contiguous"}, ["strided tensors"]),
        ({"*": "contiguous", "rows": "rows"}, ["strides in slots, cache"]),
        ({"*": "any", "slots": "contiguous"}, ["strides in slots"]),
        ({"*": "contiguous", "rows": "any", "slots": "any", "cache": "any"}, []),
        ("any", []),
    ],
)
def test_the_summary_names_the_tensors_that_were_never_strided(bench, strides, gaps):
    bench.assert_clean(write_plugin(bench, RIGHT, promises=f"strides={strides!r}"))
    assert re.findall(r"^ +(.*) \(`strides`\)$", bench.last.stdout, re.MULTILINE) == gaps
    assert "Not tested" not in bench.last.stdout  # Those words go with exit status 2.


DOUBLE = """
@kvassay.op(
    x=kvassay.In("n", "float32|float16|float64"),
    unused=kvassay.In("n", "int32|int64"),
    y=kvassay.Out("n", like="x"),
)
def double(x, unused):
    return 2 * x

@kvassay.kernel(double, dtypes={})
def kernel(x, unused):
    return 2 * x
"""
MERGE = """
@kvassay.kernel("attention_merge", dtypes={})
def kernel(out_a, lse_a, out_b, lse_b):
    raise kvassay.Unsupported("only its promises matter")
"""


@pytest.mark.parametrize(
    ("plugin", "dtypes", "gap"),
    [
        (DOUBLE, ["float32"], {"float16", "float64"}),
        (DOUBLE, ["int32"], {"int64"}),
        (DOUBLE, ["float16", "float32", "float64"], set()),
        (MERGE, ["float16"], {"bfloat16", "float32"}),
    ],
    ids=["floats", "integers", "all", "built-in"],
)
def test_the_summary_names_the_dtypes_that_were_left_out(bench, plugin, dtypes, gap):
    done = bench.kvassay("fuzz", "--plugin", bench.plugin(plugin.format(dtypes)), "--time", 1)
    assert "Not covered in" in done.stdout, done.stderr
    listed = re.findall(r"tensors of (.*) \(`dtypes`\)", done.stdout)
    assert [set(each.split(", ")) for each in listed] == [gap] * bool(gap)


@pytest.mark.parametrize("condition", [{"graph": True}, {"stream": 1}])
def test_a_case_that_asks_for_a_stream_does_not_pass_without_one(bench, condition):
    status, output = replay(bench, RIGHT, conditions=condition)
    assert status == 2 and "the kernel is not run" in output


def test_a_far_pool_shows_an_offset_that_wraps(bench):
    assert replay(bench, "assert len(cache) == 2**30 + 3", RIGHT, conditions=FAR)[0] == 0
    wrapping = "cache[slots * 2 % 2**31 // 2] = rows * scale"
    assert replay(bench, wrapping)[0] == 0
    status, output = replay(bench, wrapping, conditions=FAR)
    assert status == 1 and "were not written" in output


def test_an_op_that_depends_on_its_slots_is_not_blamed_for_a_far_lead(bench):
    by_slot = "+ slots[:, None] % 1000"
    status, output = replay(bench, RIGHT + by_slot, reference=by_slot, conditions=FAR)
    assert status == 2 and "also failed at small offsets" in output


def test_a_far_axis_must_be_one_that_the_op_has(bench):
    status, output = replay(bench, RIGHT, conditions=FAR | {"far_axis": "width"})
    assert status == 2 and "store has no such axis that can be moved far" in output


@pytest.mark.parametrize(
    ("first", "promises", "status"), [(60000, "", 1), (70000, "", 2), (70000, "extremes=True", 1)]
)
def test_a_wrong_result_on_extreme_input_counts_only_if_promised(bench, first, promises, status):
    clamping = "cache[slots] = numpy.minimum(rows, 50000) * scale"
    outcome = replay(bench, clamping, first=first, promises=promises)
    assert outcome[0] == status and ("extreme input" in outcome[1]) == (status == 2), outcome


def test_a_finding_shows_its_call_and_what_would_rule_it_out(bench):
    plugin = write_plugin(bench, "if cache.flags.c_contiguous: " + RIGHT)
    bench.first_finding(plugin)
    for text in [
        "The call has rows float32 [",
        "] holding ",
        "were not written",
        'state strides="contiguous"',
    ]:
        assert text in bench.last.stdout


def test_a_fault_that_needs_an_earlier_call_is_saved_with_it(bench):
    plugin = write_plugin(bench, "cache[slots] = rows * STATE.setdefault(rows.shape, scale)")
    finding = bench.first_finding(plugin)
    assert finding["cause"] == "an earlier call with another scale", bench.last.stdout
    case = f"kvassay-out/{finding['file']}"
    assert bench.kvassay("replay", "--plugin", plugin, case).returncode == 1
    assert bench.kvassay("replay", "--plugin", write_plugin(bench, RIGHT), case).returncode == 0


@pytest.mark.parametrize("trouble", ["raise MemoryError", "__import__('time').sleep(600)"])
def test_a_kernel_that_cannot_afford_a_far_pool_has_it_skipped(bench, trouble):
    plugin = write_plugin(bench, f"if len(cache) > 1 << 22: {trouble}", RIGHT)
    summary = bench.assert_clean(plugin, "--jobs", 1, time=3)
    assert any("large call" in each["reason"] for each in summary["skip_reasons"])


@pytest.mark.parametrize(("first", "status"), [(1e-39, 0), (1e-36, 1)])
def test_only_what_is_subnormal_in_float32_may_be_flushed(bench, first, status):
    lines = ["cache[slots] = rows * scale * (abs(rows) > 1e-30)"]
    found, said = replay(bench, *lines, first=first, second=0)
    assert found == status, said
