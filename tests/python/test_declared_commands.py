"""Every command on an op that a user has declared."""

import json
import os
import subprocess

import ml_dtypes
import numpy
import pytest

import kvassay

SCALE = """
    import os, time
    from kvassay import Choice, Float, In, Index, Offsets, Out

    @kvassay.op(
        x=In("rows hidden", "float16|bfloat16"),
        picks=Index("tokens", "int32", into="rows"),
        factor=Float(0.5, 2),
        shift=Choice(None, 1),
        out=Out("tokens hidden", like="x"),
        sizes={"hidden": "4 * packs"},
        workloads={"small": {"rows": 64, "tokens": 64, "hidden": 256}},
    )
    def gather(x, picks, factor, shift):
        \"""Scales the picked rows.\"""
        return x[picks] * factor + (shift or 0)

    @kvassay.kernel(gather)
    def kernel(x, picks, factor, shift, out):
        out[...] = x[picks].astype("float32") * numpy.float32(factor) + (shift or 0)
        time.sleep(float(os.environ.get("DELAY", 0)) if out.shape == (64, 256) else 0)
        if "WRONG" in os.environ:
            out[:, 20:] = 0
    """


def with_promises(promises, *changes):
    source = SCALE.replace("kernel(gather)", f"kernel(gather, {promises})")
    return source.replace(*changes) if changes else source


def test_an_op_may_have_the_name_of_a_built_in_one(bench, monkeypatch):
    plugin = bench.plugin(SCALE.replace("gather", "kv_store"))
    assert set(bench.assert_clean(plugin)["ops"]) == {"kv_store"}
    done = bench.kvassay("replay", "--plugin", plugin, bench.root / "corpus/kv_store/far-slot.json")
    assert done.returncode == 2 and "for the built-in op kv_store" in done.stdout + done.stderr

    monkeypatch.setenv("WRONG", "1")
    finding = bench.first_finding(plugin)
    assert finding["cause"] == "hidden >= 24"
    path = f"kvassay-out/{finding['file']}"
    assert bench.kvassay("replay", "--plugin", plugin, path).returncode == 1
    assert bench.kvassay("replay", "--backend", "reference", path).returncode == 2


def test_a_finding_is_shrunk_shown_and_reproduced(bench, monkeypatch):
    monkeypatch.setenv("WRONG", "1")
    plugin = bench.plugin(SCALE)
    finding = bench.first_finding(plugin)
    assert finding["cause"] == "hidden >= 24"
    path = f"kvassay-out/{finding['file']}"
    case = json.loads((bench.folder / path).read_text())
    assert (case["args"]["x"]["shape"], case["args"]["picks"]["shape"]) == ([1, 24], [1])
    assert "out[" in bench.reproduce(finding).stderr
    assert bench.reproduce(finding, mended=("20:", "24:")).returncode == 0
    assert (
        "def show_fault" in bench.kvassay("reproducer", "--full", path, "--plugin", plugin).stdout
    )
    assert json.loads(bench.kvassay("shrink", path, "--plugin", plugin).stdout)["op"] == "gather"

    # The case carries its spec, so it can be read without the plug-in, but never passed without it.
    assert "Op: gather" in bench.kvassay("show", path).stdout
    for backend in ("reference", "emulator"):
        done = bench.kvassay("replay", "--backend", backend, path)
        assert done.returncode == 2
        assert "declared by a plug-in" in done.stdout


def test_its_page_and_its_errors_are_listed(bench):
    plugin = bench.plugin(SCALE)
    page = bench.kvassay("ops", "--plugin", plugin).stdout
    assert "Scales the picked rows." in page
    assert "indices into rows" in page
    rules = [
        line.split()[0] for line in bench.kvassay("errors", "--plugin", plugin).stdout.splitlines()
    ]
    assert {"gather.x.rank", "gather.out.shape", "gather.hidden.value"} <= set(rules)
    example = json.loads(
        bench.kvassay("errors", "--plugin", plugin, "--example", "gather.hidden.value").stdout
    )
    assert example["args"]["x"]["shape"][1] % 4 != 0
    done = bench.kvassay("fuzz", "--plugin", plugin, "--op", "gathre")
    assert done.returncode == 2
    assert "there is no op called gathre" in done.stderr


def test_a_kernel_narrows_sizes_and_scalars(bench):
    check = "assert len(picks) == 1 and x.shape[1] in (8, 400) and factor <= 1 and shift is None; "
    limits = 'limits={"tokens": [1], "packs": [2, 100], "factor": (0.5, 1), "shift": [None]}'
    summary = bench.assert_clean(
        bench.plugin(with_promises(limits, "out[...] =", check + "out[...] =")), time=1
    )
    assert summary["skipped"] == 0


def test_a_kernel_narrows_the_lengths_of_requests(bench):
    plugin = bench.plugin("""
        from kvassay import In, Offsets, Out

        @kvassay.op(
            x=In("tokens", "int8"),
            ends=Offsets("batch", "int32", total="tokens"),
            out=Out("batch", "int32"),
        )
        def sums(x, ends):
            return numpy.diff(numpy.concatenate([[0], x.cumsum()])[ends])

        @kvassay.kernel(sums, limits={"ends": [1]})
        def decode_only(x, ends, out):
            out[...] = x
        """)
    assert bench.assert_clean(plugin, time=1)["skipped"] == 0


def test_an_optional_result_and_a_size_that_only_a_result_has(bench):
    source = """
        from kvassay import In, Index, Out

        @kvassay.op(
            ids=Index("tokens", "int32", into="experts"),
            weights=In("tokens", "int32", values=range(5)),
            counts=Out("experts", "int32"),
            loads=Out("experts", "int64", optional=True),
        )
        def histogram(ids, weights, experts):
            return numpy.bincount(ids, None, experts), numpy.bincount(ids, weights, experts)

        @kvassay.kernel(histogram)
        def kernel(ids, weights, counts, loads):
            for result, terms in [(counts, 1), (loads, weights)]:
                if result is not None:
                    result[...] = 0
                    numpy.add.at(result, ids, terms)
        """
    bench.assert_clean(bench.plugin(source), time=1)
    without = source.replace("counts, loads)", "counts)").replace(", (loads, weights)", "")
    assert bench.assert_clean(bench.plugin(without), time=1)["skipped"] == 0
    wrong = bench.plugin(source.replace("(loads, weights)", "(loads, 1)"))
    assert bench.first_finding(wrong, "--shrink-time", 0)["what"] == "wrong values in loads"


@pytest.mark.slow
def test_promises_about_calls_that_break_the_declaration(bench):
    for promises in ('errors="survives"', 'bad_data="survives"', 'strides="any", far_offsets=True'):
        bench.assert_clean(bench.plugin(with_promises(promises)), time=1)
    finding = bench.first_finding(bench.plugin(with_promises('errors="any"')), "--shrink-time", 0)
    assert finding["what"] == "a call ran that should be refused"

    # This one trusts `picks` for the number of rows of `out`.
    careless = "out = numpy.lib.stride_tricks.as_strided(out, (len(picks), out.shape[1])); "
    plugin = bench.plugin(
        with_promises('errors={"out.shape": "survives"}', "out[...] =", careless + "out[...] =")
    )
    assert "a write past the end of out" in bench.first_finding(plugin, "--shrink-time", 0)["what"]


def test_a_tolerance_replaces_the_bounds(bench):
    coarse = SCALE.replace("float32(factor)", "float32(factor * 1.05)")
    assert (
        bench.first_finding(bench.plugin(coarse), "--shrink-time", 0)["what"]
        == "wrong values in out"
    )
    bench.assert_clean(
        bench.plugin(coarse.replace("sizes=", "tolerance=(0.06, 0.06), sizes=")), time=1
    )


@pytest.mark.parametrize(
    "dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "uint16", "uint32", "uint64"]
)
@pytest.mark.parametrize("count", [6, 1 << 17])
def test_a_live_call_of_any_dtype_is_saved_and_replayed(bench, dtype, count):
    source = f"""
        @kvassay.op(x=kvassay.In("n", "{dtype}"), out=kvassay.Out("n", like="x"))
        def reverse(x):
            return x[::-1]

        @kvassay.kernel(reverse)
        def kernel(x, out):
            assert x.dtype.name == "{dtype}"
            open("seen", "wb").write(x.tobytes())
            out[...] = x[::-1]
        """
    plugin = bench.plugin(source)
    kind = numpy.dtype(getattr(ml_dtypes, dtype, dtype))
    largest = numpy.iinfo(kind).max if kind.kind == "u" else -ml_dtypes.finfo(kind).max
    x = numpy.resize(numpy.array([0, 1, largest], kind), count)

    def reverse(x): ...

    op = kvassay.op(x=kvassay.In("n", dtype), out=kvassay.Out("n", like="x"))(reverse)
    kvassay.save_case(bench.folder / "live.json", op, x=x)
    done = bench.kvassay("replay", "--plugin", plugin, "live.json")
    assert done.returncode == 0, done.stdout + done.stderr
    assert (bench.folder / "seen").read_bytes() == x.tobytes()


def test_kernels_are_timed_against_each_other_and_compared(bench, monkeypatch):
    rival = SCALE[SCALE.index("    @kvassay.kernel") :].replace("def kernel", "def rival")
    plugin = bench.plugin(SCALE + "\n" + rival.replace('"DELAY"', '"NONE"'))
    assert bench.kvassay("bench", "--plugin", plugin, "--list").stdout == "gather/small\n"
    assert bench.kvassay("bench", "--plugin", plugin, "--out", "old.json").returncode == 0
    (row,) = json.loads((bench.folder / "old.json").read_text())["workloads"]
    assert [each["subject"] for each in row["timings"]] == ["kernel", "rival"]
    assert row["device_bytes"] == 2 * 64 * 256 * 2 + 64 * 4

    monkeypatch.setenv("DELAY", "0.05")
    bench.kvassay("bench", "--plugin", plugin, "--out", "new.json")
    done = bench.kvassay("compare", "old.json", "new.json", "--threshold", 1000)
    assert done.returncode == 1
    assert [line.split()[1] for line in done.stdout.splitlines() if "SLOWER" in line] == ["kernel"]

    monkeypatch.setenv("WRONG", "1")
    done = bench.kvassay("bench", "--plugin", plugin)
    assert done.returncode == 1
    assert "kernel FAILED its check" in done.stdout


PARTLY_USED = """
    from kvassay import In, Index, InOut, Int, Out

    SIZES = {"batch": 8, "width": 64, "dim": 16}
    TABLE, ROWS = In("batch width dim", "float64"), Out("batch dim", "float64")
    CACHE = {"k": In("batch dim", "float64"), "cache": InOut("batch width dim", "float64")}

    def timed(**arguments):
        return kvassay.op(**arguments, workloads={"w": SIZES})

    @timed(table=TABLE, at=Index("batch", "int64", into="width"), out=ROWS)
    def index_of_each_row(table, at):
        return table[numpy.arange(len(at)), at]

    @timed(table=TABLE, at=Index("4", "int64", into="batch*width"), out=Out("4 dim", "float64"))
    def index_into_two_axes(table, at):
        return table.reshape(-1, table.shape[2])[at]

    @timed(
        table=TABLE,
        row=Index("4", "int64", into="batch"),
        at=Index("4", "int64", into="width"),
        out=Out("4 dim", "float64"),
    )
    def paired_indices(table, row, at):
        return table[row, at]

    @timed(
        k=In("width dim", "float64"),
        slots=Index("width", "int64", into="batch", unique=True, skip=-1),
        cache=InOut("batch dim", "float64"),
    )
    def padded_tokens(k, slots, cache):
        cache[slots[slots >= 0]] = k[slots >= 0]

    @timed(**CACHE, at=Int(0, 63), constraints=["at < width"])
    def partly_written(k, cache, at):
        cache[:, at] = k

    @timed(**CACHE, out=ROWS)
    def partly_written_and_all_read(k, cache):
        cache[:, 0] = k
        return cache.max(axis=1)

    a = kvassay.kernel(index_of_each_row)(lambda table, at: table[numpy.arange(len(at)), at])
    b = kvassay.kernel(index_into_two_axes)(lambda table, at: table.reshape(-1, 16)[at])
    c = kvassay.kernel(paired_indices)(lambda table, row, at: table[row, at])

    @kvassay.kernel(padded_tokens)
    def d(k, slots, cache):
        cache[slots[slots >= 0]] = k[slots >= 0]

    @kvassay.kernel(partly_written)
    def e(k, cache, at):
        cache[:, at] = k

    @kvassay.kernel(partly_written_and_all_read)
    def f(k, cache):
        cache[:, 0] = k
        return cache.max(axis=1)
    """


def test_a_floor_counts_only_what_a_call_uses_at_the_speed_of_the_caches(bench):
    done = bench.kvassay("bench", "--plugin", bench.plugin(PARTLY_USED), "--out", "times.json")
    assert done.returncode == 0, done.stdout + done.stderr
    results = json.loads((bench.folder / "times.json").read_text())
    row, index = 16 * 8, 8
    assert {each["name"]: each["device_bytes"] for each in results["workloads"]} == {
        "index_of_each_row/w": 2 * 8 * row + 8 * index,
        "index_into_two_axes/w": 2 * 4 * row + 4 * index,
        "paired_indices/w": 2 * 4 * row + 2 * 4 * index,
        "padded_tokens/w": 2 * 8 * row + 64 * index,
        "partly_written/w": 2 * 8 * row,
        "partly_written_and_all_read/w": (2 + 64) * 8 * row,
    }
    ceilings = results["ceilings"]
    fastest = max(each["bytes_per_us"] for each in ceilings["cached"])
    assert fastest > ceilings["device_bytes_per_us"]


@pytest.mark.slow
def test_nights_keep_its_findings_and_time_it(bench, monkeypatch):
    plugin = bench.plugin(SCALE)

    def night(seconds, *flags):
        done = bench.kvassay(
            "nightly",
            "--plugin",
            plugin,
            "--time",
            seconds,
            "--jobs",
            1,
            "--out",
            "nights",
            "--threshold",
            1000,
            *flags,
        )
        return done.returncode, done.stdout + done.stderr

    # With this much time the benchmarks are never cut short, and the night ends when they do.
    only_timed = (600, "--skip", "fuzzing")
    assert "no baseline to compare with yet" in night(*only_timed)[1]
    monkeypatch.setenv("DELAY", "0.05")
    status, text = night(*only_timed)
    assert status == 1
    assert "it has slowed" in text
    monkeypatch.delenv("DELAY")
    assert night(*only_timed)[0] != 1

    monkeypatch.setenv("WRONG", "1")
    status, text = night(15, "--skip", "benchmarks")
    assert status == 1
    assert "wrong values in out" in text
    assert bench.kvassay("report", "nights").returncode == 1
    monkeypatch.delenv("WRONG")
    status, text = night(15, "--skip", "benchmarks")
    assert status == 0, text
    assert "fixed" in text.lower()


COPY = """
    import os
    from kvassay import In, Out

    @kvassay.op(
        x=In("rows width", "int32"),
        out=Out("rows width", like="x"),
        sizes={"rows": range(1, 65), "width": range(1, 65)},
        workloads={"wide": {"rows": 2, "width": 40}, "tall": {"rows": 50, "width": 2}},
    )
    def copy(x):
        return x

    @kvassay.kernel(copy)
    def kernel(x, out):
        rows, width = x.shape
        out[...] = x + eval(os.environ["IS_WRONG"])

    @kvassay.kernel(copy)
    def rival(x, out):
        out[...] = x + ("RIVAL_IS_WRONG" in os.environ)

    __all__ = ["kernel"]
    """


def findings_of_a_night(bench, monkeypatch, is_wrong):
    """Runs a night whose only calls are the workloads, and gives each finding by its status."""
    monkeypatch.setenv("IS_WRONG", is_wrong)
    flags = ("--time", 600, "--jobs", 1, "--skip", "fuzzing", "--threshold", 1000)
    done = bench.kvassay("nightly", "--plugin", bench.plugin(COPY), "--out", "nights", *flags)
    assert done.returncode == 1, done.stdout + done.stderr
    findings = json.loads((bench.folder / "nights/summary.json").read_text())["finding_list"]
    return sorted((each["status"], each["what"], each["failing_files"]) for each in findings)


def test_workloads_that_fail_from_one_fault_give_one_finding(bench, monkeypatch):
    both = ["the workload copy/tall", "the workload copy/wide"]
    for status in ("new", "known"):
        found = findings_of_a_night(bench, monkeypatch, "width >= 2")
        assert found == [(status, "wrong values in out", both)]


def test_a_known_finding_hides_no_workload_that_passed_before(bench, monkeypatch):
    tall, wide = ["the workload copy/tall"], ["the workload copy/wide"]
    # The prober does not try the width of 40, so this finding's needs cover the wide workload.
    found = findings_of_a_night(bench, monkeypatch, "width != 40")
    assert found == [("new", "wrong values in out", tall)]
    found = findings_of_a_night(bench, monkeypatch, "True")
    assert found == [("known", "wrong values in out", tall), ("new", "wrong values in out", wide)]


def test_a_kernel_that_is_only_timed_gets_a_finding_of_its_own(bench, monkeypatch):
    monkeypatch.setenv("RIVAL_IS_WRONG", "1")
    found = findings_of_a_night(bench, monkeypatch, "False")
    assert found == 2 * [("new", "it fails its check", [])]

    # A workload that has an open finding keeps it for as long as it fails.
    monkeypatch.delenv("RIVAL_IS_WRONG")
    found = findings_of_a_night(bench, monkeypatch, "True")
    assert found == 2 * [("known", "it fails its check", [])]


@pytest.fixture
def softmax_library(bench):
    def build(name, *change):
        source = (bench.root / "examples/softmax.cpp").read_text()
        assert not change or change[0] in source
        bench.write("softmax.cpp", source.replace(*change) if change else source)
        includes = [f"-I{kvassay.include_dir()}", f"-I{os.environ['KVASSAY_EIGEN']}"]
        includes.append(f"-I{kvassay.include_dir()}/../share/kvassay/include")
        command = [os.environ["KVASSAY_CXX"], "-std=c++20", "-O1", "-shared", "-fPIC", *includes]
        subprocess.run([*command, "softmax.cpp", "-o", name], cwd=bench.folder, check=True)
        return name

    return build


@pytest.mark.slow
def test_ops_and_kernels_of_either_language_meet(bench, softmax_library):
    right = softmax_library("right.so")
    wrong = softmax_library("wrong.so", "float largest = -INFINITY", "float largest = 0")
    bench.assert_clean(right, time=1)
    assert bench.first_finding(wrong, "--shrink-time", 0)["what"] == "wrong values in out"
    assert bench.kvassay("bench", "--plugin", right).returncode == 0

    python_kernel = """
        @kvassay.kernel(kvassay.load_op("right.so", "softmax"))
        def kernel(logits, temperature):
            weights = numpy.exp((logits - logits.max(1, keepdims=True)) / temperature)
            return weights / weights.sum(1, keepdims=True)
        """
    bench.assert_clean(bench.plugin(python_kernel), time=1)
    assert bench.first_finding(
        bench.plugin(python_kernel.replace("/ temperature", "")), "--shrink-time", 0
    )

    python_op = """
        @kvassay.op(
            logits=kvassay.In("tokens vocabulary", "float32"),
            temperature=kvassay.Float(0.5, 2),
            out=kvassay.Out("tokens vocabulary", like="logits"),
        )
        def softmax(logits, temperature):
            weights = numpy.exp((logits - logits.max(1, keepdims=True)) / temperature)
            return weights / weights.sum(1, keepdims=True)

        kernel = kvassay.load_kernel("right.so", softmax)
        """
    bench.assert_clean(bench.plugin(python_op), time=1)
    assert bench.first_finding(bench.plugin(python_op.replace(right, wrong)), "--shrink-time", 0)


TESTS = """
    import pytest
    from kvassay.testing import assert_conforms
    import kvassay
    from mine import gather

    @pytest.fixture
    def width():
        return 20

    def make(most):
        @kvassay.kernel(gather)
        def kernel(x, picks, factor, shift, out):
            out[:, :most] = (x[picks].astype("float32") * factor + (shift or 0))[:, :most]
        return kernel

    @pytest.mark.parametrize("most", [None, 20])
    def test_closure(most):
        assert_conforms(make(most), seconds=0.5, seed=1)

    def test_second_kernel(width):
        assert_conforms(make(None), seconds=0.5)
        assert_conforms(make(width), seconds=0.5, seed=1, expected="gather: wrong values in out")

    def test_mended():
        assert_conforms(make(None), seconds=0.5, expected="wrong values in out")

    def test_other_settings():
        import os
        assert_conforms(make(os.getpid()), seconds=0.5)
    """


@pytest.mark.slow
def test_pytest_takes_closures_and_expected_findings(bench):
    bench.plugin(SCALE)
    done = bench.python(
        "-m", "pytest", "-q", "--tb=short", "-rA", bench.write("test_mine.py", TESTS)
    )
    assert "PASSED test_mine.py::test_closure[None]" in done.stdout, done.stdout
    assert "PASSED test_mine.py::test_second_kernel" in done.stdout
    assert "3 failed, 2 passed" in done.stdout
    assert "AssertionError: gather: wrong values in out, given hidden >= 24\n" in done.stdout
    assert "AssertionError: the expected finding did not show" in done.stdout
    assert "it made a kernel with other settings" in done.stdout


DEFINITION = {
    "name": "pooled-rows",
    "axes": {
        "batch": {"type": "var"},
        "rows": {"type": "var"},
        "picked": {"type": "var"},
        "bounds": {"type": "var"},
        "width": {"type": "const", "value": 16},
    },
    "constraints": ["bounds == batch + 1", "picked == indptr[-1].item()"],
    "inputs": {
        "table": {"shape": ["rows", "width"], "dtype": "float16"},
        "indptr": {"shape": ["bounds"], "dtype": "int32"},
        "indices": {"shape": ["picked"], "dtype": "int32"},
        "scale": {"shape": None, "dtype": "float32"},
    },
    "outputs": {"output": {"shape": ["batch", "width"], "dtype": "float16"}},
    "reference": "def run(table, indptr, indices, scale):\n"
    "    sums = table.new_zeros(len(indices) + 1, 16)\n"
    "    sums[1:] = table[indices.long()].cumsum(0)\n"
    "    return sums[indptr.long()].diff(dim=0) * scale\n",
}


def test_a_definition_says_which_domains_it_needs(bench):
    path = bench.folder / "pooled.json"
    path.write_text(json.dumps(DEFINITION), encoding="utf-8-sig")
    with pytest.raises(
        ValueError, match=r'(?s)indices=Index\("picked", "int32", into=.*scale=Float'
    ):
        kvassay.import_definition(path)
    op = kvassay.import_definition(
        path, indices=kvassay.Index("picked", "int32", into="rows"), scale=kvassay.Float(0, 1)
    )
    spec = json.loads(op.spec)
    assert (spec["name"], spec["sizes"]) == ("pooled_rows", {"width": [16]})
    assert spec["args"][1] == {
        "name": "indptr",
        "is": "Offsets",
        "shape": "batch",
        "dtypes": ["int32"],
        "total": "picked",
    }
    path.write_text("{}")
    with pytest.raises(ValueError, match="is no FlashInfer-Bench definition"):
        kvassay.import_definition(path)


def test_an_imported_definition_is_fuzzed(bench):
    pytest.importorskip("torch")
    bench.write("pooled.json", json.dumps(DEFINITION))
    source = """
        indices = kvassay.Index("picked", "int32", into="rows")
        op = kvassay.import_definition("pooled.json", indices=indices, scale=kvassay.Float(0, 1))

        @kvassay.kernel(op)
        def kernel(table, indptr, indices, scale, output):
            for row, first, end in zip(output, indptr, indptr[1:]):
                row[...] = table[indices[first:end]].sum(0, "float32") * scale
        """
    bench.assert_clean(bench.plugin(source))
    assert bench.first_finding(
        bench.plugin(source.replace(":end]", ":end][:8]")), "--shrink-time", 0
    )
