"""Faults that are planted in Python kernels, and what the user is told of each."""

import json
import re

import pytest

SCATTER = """
def reach(tensor, index):
    '''An element by its offset, unchecked, as a pointer would.'''
    start = tensor.ctypes.data + index * tensor.itemsize
    return numpy.ctypeslib.as_ctypes_type(tensor.dtype).from_address(start)

@kvassay.kernel("scatter_req_token_ids", {support})
def scatter(flat_in, offsets, req_pool_indices, pool_out):
    for request, row in enumerate(req_pool_indices.tolist()):
        begin, end = offsets[request : request + 2].tolist()
        for column in range(min(end - begin, pool_out.shape[1])):
            {store}
"""
RIGHT = "pool_out[row, column] = flat_in[begin + column].astype('int32')"


def scatter(bench, store=RIGHT, support=""):
    return bench.plugin(SCATTER.format(store=store, support=support))


def assert_reproduces(bench, finding, message, mended=None):
    broken = bench.reproduce(finding)
    assert broken.returncode != 0
    assert re.search(message, broken.stderr), broken.stderr
    if mended:
        fixed = bench.reproduce(finding, mended=mended)
        assert fixed.returncode == 0, fixed.stderr


def test_a_right_kernel_is_clean_and_told_what_was_not_tested(bench):
    summary = bench.assert_clean(scatter(bench))
    assert summary["backend"] == "plugin mine.py"
    assert summary["refused"] == summary["bad_data"] == 0
    assert "calls that break a rule (`errors`)" in bench.last.stdout
    assert "wrong indices and lengths (`bad_data`)" in bench.last.stdout


def test_a_wrong_value_is_one_small_finding_that_replays(bench):
    plugin = scatter(bench, RIGHT + " + (column == 2)", 'strides="any"')
    (finding,) = bench.fuzz(plugin)["finding_list"]
    assert (finding["what"], finding["input"]) == ("wrong values in pool_out", "valid")
    assert finding["hits"] > 1
    case = json.loads((bench.folder / "kvassay-out" / finding["file"]).read_text())
    assert case["args"]["pool_out"]["shape"] == [1, 3]
    assert bench.python(*finding["replay"].split()[1:]).returncode == 1
    assert_reproduces(bench, finding, r"pool_out\[2\] is", ("column == 2", "0"))


def test_the_strides_of_each_tensor_are_a_finding_of_their_own(bench):
    store = "reach(pool_out, row * pool_out.strides[0] // 4 + column).value = "
    plugin = scatter(bench, store + "reach(flat_in, begin + column).value", 'strides="any"')
    findings = bench.fuzz(plugin, time=6)["finding_list"]
    assert {each["cause"] for each in findings} == {
        "the layout of flat_in",
        "the layout of pool_out",
    }
    for finding in findings:
        assert_reproduces(bench, finding, "(AssertionError|StrayWrite): pool_out")


def test_a_stray_write_on_bad_data_is_kept_apart_from_valid_input(bench):
    store = "if -2 <= row <= len(pool_out) and 0 <= begin and end <= len(flat_in): "
    store += "reach(pool_out, row * pool_out.shape[1] + column).value = flat_in[begin + column]"
    promises = 'bad_data="survives", strides="contiguous"'  # As `reach` follows no strides.
    finding = bench.first_finding(scatter(bench, store, promises))
    assert finding["input"] == "bad_data"
    assert re.fullmatch("a write (past the end|before the start) of .*", finding["what"])
    assert "On bad data:" in bench.last.stdout
    assert_reproduces(bench, finding, "pool_out was written at", ("-2 <= row <=", "0 <= row <"))


def test_a_stray_read_shows_where_the_result_is_unspecified(bench):
    store = "if 0 <= row < len(pool_out) and 0 <= begin and end <= len(flat_in) + 1: "
    store += "pool_out[row, column] = numpy.int64(reach(flat_in, begin + column).value).astype('i')"
    promises = 'bad_data="survives", strides="contiguous"'  # As `reach` follows no strides.
    finding = bench.first_finding(scatter(bench, store, promises))
    assert finding["what"] == "a read past the end of flat_in"
    assert_reproduces(bench, finding, "depends on memory", ("len(flat_in) + 1", "len(flat_in)"))


def test_a_read_of_the_next_row_shows_though_it_is_inside_the_tensor(bench):
    plugin = bench.plugin("""
        @kvassay.kernel("plan_offsets", bad_data="survives")
        def seeds(**call):
            kvassay.run("plan_offsets", **call)
            table = call["req_to_token"]
            for request, row in enumerate(call["req_pool_indices"].tolist()):
                last = int(call["prefix_lens"][request]) - 1
                has_seed = call["extend_seq_lens"][request] > 0 and row > 0
                if has_seed and table.shape[1] <= last < table.size - row * table.shape[1]:
                    call["out_write_seed_slot_indices"][request] = table[row:].flat[last]
    """)
    finding = bench.first_finding(plugin)
    assert finding["what"] == "a read of a row of req_to_token that the call does not name"


def test_results_that_vary_by_chance_are_no_stray_read(bench):
    plugin = bench.plugin("""
        import random

        @kvassay.kernel("scatter_req_token_ids", bad_data="survives")
        def scatter(**call):
            status = numpy.zeros(1, "int32")
            kvassay.run("scatter_req_token_ids", **call | {"status": status})
            if status[0]:
                call["pool_out"][...] = random.randrange(2)
    """)
    assert bench.assert_clean(plugin, time=4)["bad_data"] > 50


def test_a_crash_ends_only_a_worker_and_names_its_line(bench):
    plugin = scatter(bench, f"{RIGHT} if column < 40 else reach(flat_in, 1 << 26).value")
    summary = bench.fuzz(plugin, "--shrink-time", 8, time=4)
    (finding,) = summary["finding_list"]
    assert finding["what"] == "the worker died of SIGSEGV"
    assert re.search(r"at mine.py:\d+ in scatter", finding["details"])
    assert finding["hits"] > 1


def test_workers_are_forked_once_pytorch_is_imported(bench, monkeypatch):
    bench.write("torch.py", "open('imports', 'a').write('.')")
    monkeypatch.setenv("PYTHONPATH", str(bench.folder), prepend=":")
    plugin = scatter(bench, f"{RIGHT} if column < 40 else reach(flat_in, 1 << 26).value")
    bench.write(plugin, "import torch\n" + (bench.folder / plugin).read_text())
    (finding,) = bench.fuzz(plugin, "--shrink-time", 2)["finding_list"]
    assert finding["what"] == "the worker died of SIGSEGV"
    assert "mine.py" in finding["details"]
    assert finding["hits"] > 3
    # The run and the finding's replay command each import it twice, and the finding's script once.
    assert len((bench.folder / "imports").read_text()) == 5


def test_a_hang_is_a_finding(bench):
    plugin = scatter(bench, "while column == 1: pass\n            " + RIGHT, "compile_time=0")
    finding = bench.first_finding(plugin, "--timeout", 1, "--shrink-time", 3)
    assert finding["what"] == "a hang"
    assert "mine.py" in finding["details"]


def test_compiling_is_no_hang_and_is_asked_only_for_the_listed_values(bench):
    plugin = bench.plugin("""
        import functools, time

        @functools.cache
        def compile_for(capacity):
            assert capacity in (3, 64)
            time.sleep(2)

        @kvassay.kernel("plan", recompiles={"verify_capacity": [3, 64]})
        def plan(**call):
            compile_for(call["verify_capacity"])
            kvassay.run("plan", **call)
    """)
    summary = bench.assert_clean(plugin, "--timeout", 1, "--jobs", 1, time=6)
    assert summary["skipped"] < summary["valid"]


REFUSING = """
@kvassay.kernel("scatter_req_token_ids", errors={{"pool_out.dtype": {strictness!r}}}, {more})
def scatter(**call):
    if call["pool_out"].dtype != "int32":
        {refuse}
        return
    bounds, pool = call["offsets"], call["pool_out"]
    for request in numpy.flatnonzero(numpy.diff(bounds)):
        tokens = call["flat_in"][bounds[request] : bounds[request + 1]][: pool.shape[1]]
        pool[call["req_pool_indices"][request], : len(tokens)] = tokens
"""
EXACT = "raise TypeError('kv-canary: scatter_req_token_ids pool_out must be int32, got torch.' + "
EXACT += "str(call['pool_out'].dtype))"
WRITES = "call['pool_out'][...] = 1; " + EXACT


@pytest.mark.parametrize(
    ("strictness", "refuse", "more"),
    [
        ("exact", EXACT, ""),
        ("kind", "raise TypeError('no')", ""),
        ("any", "raise KeyError", ""),
        ("exact", WRITES, "refusal_may_write=True"),
    ],
)
def test_a_refusal_that_is_as_promised_passes(bench, strictness, refuse, more):
    plugin = bench.plugin(REFUSING.format(strictness=strictness, refuse=refuse, more=more))
    summary = bench.assert_clean(plugin, time=1)
    assert summary["rules_fired"] == summary["rules_total"] == 1


@pytest.mark.parametrize(
    ("strictness", "refuse", "what", "shown"),
    [
        ("exact", "raise TypeError('no')", "the wrong error was raised", "the message is 'no'"),
        ("kind", "raise KeyError", "the wrong error was raised", "KeyError"),
        ("any", "pass", "a call ran that should be refused", "the call ran"),
        ("exact", WRITES, "in a refused call, wrong values in pool_out", "was written"),
    ],
)
def test_a_refusal_that_is_not_is_a_finding(bench, strictness, refuse, what, shown):
    plugin = bench.plugin(REFUSING.format(strictness=strictness, refuse=refuse, more=""))
    finding = bench.first_finding(plugin)
    assert (finding["what"], finding["input"]) == (what, "refused")
    assert_reproduces(bench, finding, shown)


def test_an_exception_on_a_valid_call_is_a_finding(bench):
    finding = bench.first_finding(scatter(bench, RIGHT + " + 0 // (column - 1)"))
    assert finding["what"] == "ZeroDivisionError from a call that should run"
    assert_reproduces(bench, finding, "ZeroDivisionError", ("column - 1", "1"))


ATTENTION = """
@kvassay.kernel("attention_varlen", dtypes=["float32", "int32"], limits={{"head_dim": [4, 16]}})
def attention(q, k, v, cu_seqlens_q, cu_seqlens_k):
    assert q.dtype == "float32" and cu_seqlens_q.dtype == "int32" and q.shape[2] in (4, 16)
    out = numpy.zeros((*q.shape[:2], v.shape[2]), "float32")
    k, v = (each.repeat(q.shape[1] // k.shape[1], 1).astype("float64") for each in (k, v))
    for i in range(len(cu_seqlens_q) - 1):
        rows, keys = slice(*cu_seqlens_q[i : i + 2]), slice(*cu_seqlens_k[i : i + 2])
        scores = numpy.einsum("qhd,khd->qhk", q[rows], k[keys]) * q.shape[2] ** {power}
        weights = numpy.exp(scores - scores.max(2, keepdims=True, initial=-numpy.inf))
        out[rows] = numpy.einsum("qhk,khd->qhd", weights / weights.sum(2)[..., None], v[keys])
    return {result}
"""


def test_floats_may_be_returned_and_keep_to_the_declared_sizes(bench):
    summary = bench.assert_clean(bench.plugin(ATTENTION.format(power=-0.5, result="out")))
    assert summary["skipped"] < summary["valid"]


def test_a_float_outside_its_bound_is_a_finding(bench):
    finding = bench.first_finding(bench.plugin(ATTENTION.format(power=-0.49, result="out")))
    assert_reproduces(bench, finding, r"out\[\d+\] is", ("-0.49", "-0.5"))


@pytest.mark.parametrize(
    ("result", "what"),
    [
        ("None", "out was neither written nor returned"),
        ("out[None]", "out has the wrong dtype or shape"),
    ],
)
def test_a_malformed_result_is_named(bench, result, what):
    finding = bench.first_finding(bench.plugin(ATTENTION.format(power=-0.5, result=result)))
    assert finding["what"] == what


def test_it_is_a_backend_for_replay_shrink_and_reproducer(bench):
    plugin = scatter(bench, RIGHT + " + 1")
    replayed = bench.kvassay("replay", "--plugin", plugin)
    assert re.search(r"[1-9]\d* failed, [1-9]\d* skipped\n$", replayed.stdout)
    assert "the plug-in has no kernel for plan" in replayed.stdout
    case = re.search(r"FAIL (\S+):", replayed.stdout)[1]
    assert bench.kvassay("shrink", case, "--plugin", plugin, "--out", "small.json").returncode == 0
    script = bench.kvassay("reproducer", "--full", "small.json", "--plugin", plugin).stdout
    assert "pool_out[0] is" in bench.python(bench.write("report.py", script)).stderr
    assert bench.kvassay("replay", "--plugin", scatter(bench)).returncode == 0


def test_a_reproducer_finds_the_modules_beside_the_plugin(bench):
    (bench.folder / "package").mkdir()
    bench.write("package/__init__.py", "")
    bench.write("package/helper.py", "def copy(pool): pool += 1")
    source = "import kvassay\nfrom .helper import copy\n@kvassay.kernel('scatter_req_token_ids')\n"
    plugin = bench.write("package/mine.py", source + "def scatter(**call): copy(call['pool_out'])")
    script = bench.folder / "kvassay-out" / bench.first_finding(plugin)["reproducer"]
    assert "pool_out[0] is" in bench.python(script).stderr


def test_a_reproducer_keeps_a_wrapper_that_was_put_on_afterwards(bench):
    plugin = bench.plugin("""
        import functools

        def right(flat_in, offsets, req_pool_indices, pool_out):
            kvassay.run("scatter_req_token_ids", **locals())

        wrong = kvassay.kernel("scatter_req_token_ids")(functools.wraps(right)(lambda **_: None))
    """)
    script = bench.folder / "kvassay-out" / bench.first_finding(plugin)["reproducer"]
    assert "pool_out[0] is" in bench.python(script).stderr


@pytest.mark.parametrize(
    ("op", "size", "tensor"),
    [
        ("scatter_req_token_ids", "tokens", "flat_in"),
        ("write", "tokens", "input_ids"),
        ("attention_varlen", "queries", "q"),
        ("attention_varlen", "keys", "k"),
        ("attention_merge", "queries", "out_a"),
    ],
)
def test_totals_keep_to_their_compiled_values(bench, op, size, tensor):
    plugin = bench.plugin(f"""
        @kvassay.kernel({op!r}, recompiles={{{size!r}: [16, 128]}}, dtypes=["float32"])
        def counted(**call):
            assert len(call[{tensor!r}]) in (16, 128)
            kvassay.run({op!r}, **call)
    """)
    assert bench.assert_clean(plugin, time=1)["valid"] > 10


def test_one_result_may_be_written_and_the_other_returned(bench):
    plugin = bench.plugin("""
        @kvassay.kernel("attention_merge")
        def merge(out_a, lse_a, out_b, lse_b, out):
            lse = numpy.empty_like(lse_a)
            kvassay.run("attention_merge", **locals())
            return lse
    """)
    bench.assert_clean(plugin, time=1)


def test_a_call_to_refuse_keeps_to_the_other_promises(bench):
    plugin = bench.plugin("""
        @kvassay.kernel("topk_capture", dtypes=["int32"], limits={"kd": [8]}, errors="exact")
        def capture(**call):
            assert call["device_buffer"].shape[2:3] in ((), (8,))
            kvassay.run("topk_capture", **call)
    """)
    assert bench.assert_clean(plugin, time=1)["refused"] > 0
