"""Mistakes in a declaration are named, and never blamed on the kernel."""

import json
import re

import pytest

import kvassay
from kvassay import Choice, Float, In, Index, InOut, Int, Lengths, Out, PageTable, Rule

X = In("tokens hidden", "float32")
OUT = Out("tokens hidden", like="x")


def reference(**arguments):
    return arguments["x"]


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ({"out": Out("tokens hiden", like="x")}, "out: there is no axis or size called hiden"),
        ({"at": Index("tokens", "int32", into="pol")}, "at: there is no axis or size called pol"),
        ({"sizes": {"hiden": [4]}}, "sizes.hiden: no tensor has an axis of this name"),
        ({"sizes": {"hidden": "tokens", "tokens": "hidden"}}, "leads in a circle"),
        ({"sizes": {"hidden": []}}, "sizes.hidden: must allow at least one value"),
        ({"sizes": {"hidden": "tokens / 2"}}, 'sizes.hidden: cannot read "tokens / 2"'),
        ({"out": Out("tokens, hidden", like="x")}, "out.shape: takes spaces between axes"),
        ({"out": Out("tokens", like="y")}, "out: is like y, which is no tensor"),
        ({"out": Out("tokens")}, "out: needs either its dtypes or `like`"),
        ({"out": Out("tokens", "half")}, "out.dtypes[0]: must be one of"),
        ({"out": In("tokens", "int8")}, "no Out and no InOut"),
        ({"at": Index("tokens", "float32", into="hidden")}, "at: float32 is not an integer dtype"),
        (
            {"at": Index("tokens", "uint8", into="hidden", skip=-1)},
            "at: uint8 cannot hold its `skip`",
        ),
        ({"eps": Float(1, 0)}, "eps.values: must be two finite numbers"),
        ({"status": Int(0, 1)}, "status: kvassay uses this name itself"),
        (
            {
                "at": Index("tokens", "int32", into="hidden", unique=True),
                "sizes": {"tokens": [9], "hidden": [8]},
            },
            "the sizes cannot all hold: at needs tokens <= hidden",
        ),
        ({"rules": {"idle": Rule("hidden >= 0")}}, "rules.idle: no call was found that breaks"),
        (
            {"rules": {"even": Rule("hidden % 2 == 0", ValueError, "got {hiden}")}},
            "rules.even: its message has {hiden}, but the op has no size of that name",
        ),
        ({"rules": {"odd": Rule("width > 2")}}, "rules.odd: there is no axis or size called width"),
        (
            {"sizes": {"hidden": [8]}, "workloads": {"wide": {"hidden": 9}}},
            "workloads.wide: its sizes cannot all hold: hidden is 9, and the op has 8",
        ),
        (
            {
                "lengths": Lengths("tokens", "int32", most=4),
                "table": PageTable(
                    "hidden", "int32", into="tokens", page="hidden", lengths="lengths"
                ),
            },
            "table: must have the axes of lengths",
        ),
    ],
)
def test_a_wrong_declaration_names_its_argument(declaration, message):
    with pytest.raises(
        ValueError, match=f"in the declaration of reference: .*{re.escape(message)}"
    ):
        kvassay.op(**{"x": X, "out": OUT} | declaration)(reference)


def test_a_real_argument_in_recompiles_is_sent_to_limits():
    with pytest.raises(TypeError, match=re.escape('limits={"eps": (1e-06, 1e-06)}')):
        kvassay.kernel("norm_scale_shift", recompiles={"eps": [1e-6]})


def test_a_renamed_op_keeps_its_reference_and_leaves_the_first_alone():
    first = kvassay.op(x=X, out=OUT)(reference)
    second = first.renamed("second")
    assert (first.name, second.name) == ("reference", "second")
    assert second.spec == first.spec.replace('"name": "reference"', '"name": "second"')
    assert second.function is reference


def test_signatures_must_fit_the_declaration():
    with pytest.raises(TypeError, match="`eps` is 1e-05. An argument is an In"):
        kvassay.op(x=X, eps=1e-5, out=OUT)

    def takes_its_result(x, out): ...
    def takes_another(x, weight): ...

    with pytest.raises(TypeError, match="takes `out`, but must return that Out"):
        kvassay.op(x=X, out=OUT)(takes_its_result)
    with pytest.raises(TypeError, match="takes `weight`, which is not declared"):
        kvassay.op(x=X, out=OUT)(takes_another)
    with pytest.raises(TypeError, match="must take `cache`, and change it in place"):
        kvassay.op(x=X, weight=X, cache=InOut("tokens", "int8"))(takes_another)


@pytest.mark.parametrize(
    ("promises", "message"),
    [
        ({"limits": {"hidden": [12]}}, "hidden is 12, and the op has 8, 16"),
        ({"limits": {"eps": (2, 3)}}, "none of the values of eps"),
        ({"limits": {"width": 4}}, "limits.width: unknown key"),
        ({"dtypes": ["float64"]}, "none of the dtypes of x"),
    ],
)
def test_limits_that_leave_no_call_are_refused(promises, message):
    x = In("tokens hidden", "float16|float32")
    op = kvassay.op(x=x, eps=Float(0, 1), kind=Choice("a"), out=OUT, sizes={"hidden": [8, 16]})
    with pytest.raises(ValueError, match=message):
        kvassay.kernel(op(reference), **promises)(lambda **arguments: None)


WITH_REFERENCE = """
    import os
    from kvassay import In, Out

    @kvassay.op(x=In("tokens hidden", "float32"), out=Out("tokens hidden", "{dtype}"))
    def double(x):
        if x.shape[1] == 3:
            {body}
        return 2 * x if "{dtype}" == "float32" else x > 0

    @kvassay.kernel(double)
    def kernel(x, out):
        out[...] = x + x if "{dtype}" == "float32" else x > 0
    """


@pytest.mark.parametrize(
    ("body", "dtype", "message"),
    [
        ("raise KeyError('oops')", "float32", "raised KeyError: 'oops'\n  at mine.py:10 in double"),
        ("return x[:, :2]", "float32", "for out, which is declared as"),
        ("return x, x", "float32", "returned 2 value(s), and must return out"),
        ("return None", "float32", "returned 0 value(s)"),
        ("return x * 0 + 128", "int8", "gave 128.0 in out, which its dtype int8 cannot hold"),
        ("os.abort()", "float32", "crashed"),
    ],
)
def test_a_failing_reference_is_no_finding_and_no_pass(bench, body, dtype, message):
    plugin = bench.plugin(WITH_REFERENCE.format(body=body, dtype=dtype))
    done = bench.kvassay("fuzz", "--plugin", plugin, "--time", 60, "--jobs", 1)
    assert done.returncode == 2, done.stdout
    assert message in done.stderr
    assert re.search(r"in a call with x float\d\d \[\d+, 3\]", done.stderr)
    assert json.loads((bench.folder / "kvassay-out/summary.json").read_text())["findings"] == 0

    case = {"x": {"dtype": "float32", "shape": [1, 3], "fill": 1}}
    bench.write("case.json", json.dumps({"format": "kvassay-case/1", "op": "double", "args": case}))
    done = bench.kvassay("replay", "--plugin", plugin, "--only-promised", "case.json")
    assert done.returncode == 2
    assert "SKIP case.json: the reference" in done.stdout


def test_a_reference_may_decline_a_call(bench):
    body = "raise kvassay.Unsupported('three')"
    summary = bench.assert_clean(
        bench.plugin(WITH_REFERENCE.format(body=body, dtype="float32")), time=1
    )
    assert summary["skipped"] > 0


def test_a_reference_of_nothing_but_nan_tests_nothing(bench):
    source = WITH_REFERENCE.format(body="return x * numpy.nan", dtype="float32")
    done = bench.kvassay(
        "fuzz", "--plugin", bench.plugin(source.replace("== 3", "> 0")), "--time", 1
    )
    assert done.returncode == 2
    assert "nothing but NaN" in done.stdout


@pytest.mark.parametrize(
    ("judge", "body", "message"),
    [
        (None, "y += 1; return x * numpy.random.rand()", "gives another out each time"),
        (None, "y = y + 1; return x", "has not changed y in any of"),
        (None, "y += 1; return x * numpy.nan", "has given nothing but NaN in out"),
        ("lambda out: None", "y += 1; return x", "takes even random bits"),
        ("lambda x, out: out == x / 3", "y += 1; return x / 3", "their own judge turns down"),
        ("lambda out: typo", "y += 1; return x", "its judge raised NameError"),
    ],
)
def test_a_reference_that_could_not_tell_a_wrong_kernel_is_the_mistake(bench, judge, body, message):
    plugin = bench.plugin(f"""
        from kvassay import In, InOut, Out

        out = Out("n", like="x", judge={judge})

        @kvassay.op(x=In("n", "float16"), y=InOut("n", "int8"), out=out)
        def step(x, y):
            {body}

        @kvassay.kernel(step)
        def kernel(x, y, out):
            y += 1
            out[...] = x
        """)
    done = bench.kvassay("fuzz", "--plugin", plugin, "--time", 60)
    assert done.returncode == 2, done.stdout
    assert message in done.stderr


def test_a_reference_that_reads_junk_is_the_mistake(bench):
    plugin = bench.plugin("""
        from kvassay import In, Lengths, Out, PageTable

        @kvassay.op(
            cache=In("pages page", "float32"),
            lengths=Lengths("batch", "int32", least=1, most="page"),
            table=PageTable("batch 1", "int32", into="pages", page="page", lengths="lengths"),
            out=Out("batch page", like="cache"),
        )
        def whole_pages(cache, table):
            return cache[table[:, 0]]

        @kvassay.kernel(whole_pages)
        def kernel(cache, lengths, table):
            return cache[table[:, 0]]
        """)
    done = bench.kvassay("fuzz", "--plugin", plugin, "--time", 60)
    assert done.returncode == 2
    assert "lets out depend on a part of cache that no request's length reaches" in done.stderr
