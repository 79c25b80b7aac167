"""`fuzz` and `replay` pass only what they have tested, and report each fault once."""

import json
import re
import signal
import subprocess
import sys
import textwrap

import pytest

SCATTER = """
import random, time

@kvassay.kernel("scatter_req_token_ids", compile_time=0, {support})
def scatter(flat_in, offsets, req_pool_indices, pool_out):
    for request, row in enumerate(req_pool_indices):
        tokens = flat_in[offsets[request] : offsets[request + 1]][: pool_out.shape[1]]
        if len(tokens) > 0:
            pool_out[row, : len(tokens)] = tokens
    if pool_out.size == 0:
        return
    requests, tokens, columns = len(req_pool_indices), len(flat_in), pool_out.shape[1]
{faults}
"""
THREE_REQUESTS = "if requests == 3 and tokens > 0: pool_out[0, 0] += 1"
WIDE_ROWS = "if columns > 8: pool_out[0, 8] += 2"
REFUSES_TOKENS = "if tokens > 0: raise kvassay.Unsupported('no tokens yet')"
CASE = "corpus/scatter_req_token_ids/fixed-pool_out-3d.json"


def scatter(bench, *faults, support=""):
    body = textwrap.indent("\n".join(faults), "    ")
    return bench.plugin(SCATTER.format(faults=body, support=support))


def summary_of(bench):
    return json.loads((bench.folder / "kvassay-out/summary.json").read_text())


def status_in_a_shell(bench, command):
    return subprocess.run(["sh", "-c", command], cwd=bench.folder, capture_output=True).returncode


def test_no_command_makes_up_an_exit_status_of_its_own(bench):
    made = re.compile(r"(?:return|[?:]) (?:campaign::)?ExitStatus::(\w+)")
    statuses = {
        file.name: found
        for folder in ("campaign", "cli")
        for file in (bench.root / folder).rglob("*.*")
        if file.name != "verdict.cpp" and (found := made.findall(file.read_text()))
    }
    # These are `--help` and `bench --list`, which test nothing.
    assert statuses == {"main.cpp": ["kAllWell"], "bench.cpp": ["kAllWell"]}


def test_two_faults_that_look_alike_are_two_findings(bench):
    findings = bench.fuzz(scatter(bench, THREE_REQUESTS, WIDE_ROWS), time=4)["finding_list"]
    assert [each["what"] for each in findings] == ["wrong values in pool_out"] * 2
    assert sorted(each["cause"] for each in findings) == ["pool_out.shape[1] >= 9", "requests = 3"]
    assert all(each["caveats"] == [] for each in findings)
    # Each case shows its own fault, and not the other.
    by_cause = {each["cause"]: each["replay"] for each in findings}
    scatter(bench, WIDE_ROWS)
    assert status_in_a_shell(bench, by_cause["requests = 3"]) == 0
    assert status_in_a_shell(bench, by_cause["pool_out.shape[1] >= 9"]) == 1


@pytest.mark.slow
def test_a_fault_at_some_lengths_hides_none_at_another(bench):
    # A row's width caps the length, so growing either alone does not show that 8 tokens pass.
    fault = (
        "for row, length in zip(req_pool_indices, numpy.minimum(numpy.diff(offsets), columns)):\n"
        "    if {}: pool_out[row, 0] += 1"
    )
    remainder, full = fault.format("length > 4 and length % 4 == 3"), fault.format("length == 64")
    findings = bench.fuzz(scatter(bench, remainder, full), time=4)["finding_list"]
    replays = {"multiple of 4" in each["cause"]: each["replay"] for each in findings}
    assert len(findings) == len(replays) == 2, bench.last.stdout
    scatter(bench, full)
    assert status_in_a_shell(bench, replays[True]) == 0
    assert status_in_a_shell(bench, replays[False]) == 1


def test_a_fault_on_one_row_hides_no_other(bench):
    on_row_zero = "if tokens > 0 and 0 in req_pool_indices: pool_out[0, 0] += 1"
    findings = bench.fuzz(scatter(bench, on_row_zero, WIDE_ROWS))["finding_list"]
    causes = sorted(each["cause"] for each in findings)
    assert causes == ["a 0 in req_pool_indices", "pool_out.shape[1] >= 9"]


@pytest.mark.parametrize(
    "fault",
    [
        "pool_out[0, 0] += 2",
        "if tokens % 4 == 3: pool_out[0, 0] += 1",
        "if requests * columns > 20: pool_out[0, 0] += 1",
    ],
)
def test_one_fault_is_one_finding(bench, fault):
    (finding,) = bench.fuzz(scatter(bench, fault, support='strides="any"'))["finding_list"]
    assert "layout" not in finding["cause"]


@pytest.mark.slow
@pytest.mark.parametrize("chance", [0.01, 0.7])
def test_a_random_fault_is_one_finding_and_is_not_blamed_on_a_layout(bench, chance):
    fault = f"if random.SystemRandom().random() < {chance}: pool_out[0, 0] += 1"
    plugin = scatter(bench, fault, support='strides="any"')
    (finding,) = bench.fuzz(plugin, "--shrink-time", 10, time=4)["finding_list"]
    assert finding["cause"] == ""
    assert finding["needs"]["intermittent"]
    assert "wrong values in pool_out in some runs" in bench.last.stdout
    assert "--repeat" in finding["replay"]
    assert not any("replay command" in caveat for caveat in finding["caveats"])


@pytest.mark.slow
def test_a_wrong_grouping_of_heads_is_one_finding(bench):
    plugin = bench.plugin("""
        @kvassay.kernel("attention_varlen", dtypes=["float32", "int32"], compile_time=0)
        def attention(q, k, v, cu_seqlens_q, cu_seqlens_k, out):
            k, v = (numpy.tile(each, (1, q.shape[1] // k.shape[1], 1)) for each in (k, v))
            kvassay.run("attention_varlen", **locals())
    """)
    (finding,) = bench.fuzz(plugin, "--jobs", 1)["finding_list"]
    assert "kv_heads" in finding["cause"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("condition", "cause"), [(">", "more keys than queries"), ("!=", "keys != queries")]
)
def test_a_fault_that_compares_two_sizes_is_one_finding_that_says_so(bench, condition, cause):
    plugin = bench.plugin(f"""
        @kvassay.op(
            q=kvassay.In("queries", "float32"),
            k=kvassay.In("keys", like="q"),
            out=kvassay.Out("queries keys", like="q"),
        )
        def scores(q, k):
            return numpy.outer(q, k)

        @kvassay.kernel(scores)
        def kernel(q, k):
            return numpy.outer(q, k) + (len(k) {condition} len(q))
    """)
    (finding,) = bench.fuzz(plugin, "--jobs", 1, time=0.3)["finding_list"]
    assert finding["cause"] == cause


def test_a_finding_says_so_if_its_replay_command_passes(bench):
    # The fault goes once the fuzzing has ended. It stays in the script, which would try for long.
    fault = """
        import os, sys
        if not os.path.exists("kvassay-out/summary.json") or "kvassay._host" not in sys.modules:
            pool_out[0, 0] += 1
    """
    finding = bench.first_finding(scatter(bench, textwrap.dedent(fault)), "--shrink-time", 0)
    assert "Its replay command was run, and did not fail." in finding["caveats"]
    assert "Its replay command was run, and did not fail." in bench.last.stdout


@pytest.mark.slow
def test_a_kernel_that_deadlocks_in_one_call_of_a_hundred_fails(bench):
    plugin = scatter(bench, "if random.SystemRandom().random() < 0.01: time.sleep(1e6)")
    finding = bench.first_finding(plugin, "--timeout", 2, "--shrink-time", 1)
    assert finding["what"] == "a hang"
    assert "a hang in some runs" in bench.last.stdout
    assert "--repeat" in finding["replay"]


def test_a_case_from_a_pipe_can_be_repeated(bench):
    arguments = ["replay", "--backend", "reference", "--repeat", "3", "/dev/stdin"]
    done = subprocess.run(
        [sys.executable, "-m", "kvassay", *arguments],
        input=(bench.root / CASE).read_text(),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_few_cases_are_no_pass(bench):
    plugin = scatter(bench, "time.sleep(0.05)")
    done = bench.kvassay("fuzz", "--plugin", plugin, "--time", 0.3, "--jobs", 1)
    assert done.returncode == 2
    assert re.search(r"Not tested: scatter\w+: it ran only \d+ of the 100 valid", done.stdout)
    assert "did what they should" not in done.stdout
    assert summary_of(bench)["verdict"] == "incomplete"


def test_a_short_run_can_go_on_until_it_has_tested_each_op(bench):
    summary = bench.fuzz(scatter(bench), time=0.001)
    assert summary["verdict"] == "clean"
    assert summary["valid"] >= 100


def test_skipping_nearly_all_calls_is_no_pass(bench):
    plugin = scatter(bench, REFUSES_TOKENS)
    done = bench.kvassay("fuzz", "--plugin", plugin, "--time", 1, "--until-tested")
    assert done.returncode == 2
    assert "plain calls that it promises to take" in done.stdout
    reason = "the kernel does not take it: no tokens yet"
    counts = {each["reason"]: each["count"] for each in summary_of(bench)["skip_reasons"]}
    assert sum(counts.values()) == summary_of(bench)["skipped"]
    assert f"{counts[reason]:,}  {reason}" in done.stdout


def test_a_named_case_that_is_skipped_is_no_pass(bench):
    other_op = bench.root / "corpus/topk_get/fixed-start_len-minus-one.json"
    replay = ["replay", "--plugin", scatter(bench), bench.root / CASE, other_op]
    done = bench.kvassay(*replay)
    assert done.returncode == 2
    assert f"Not tested: {other_op}: the plug-in has no kernel for topk_get" in done.stdout
    assert "1  the plug-in has no kernel for topk_get" in done.stdout
    assert done.stdout.endswith("1 passed, 0 failed, 1 skipped\n")
    assert bench.kvassay(*replay, "--only-promised").returncode == 0


def test_a_named_case_that_is_unchecked_is_no_pass(bench):
    case = json.loads((bench.root / CASE).read_text()) | {"expect": {}}
    blank = bench.write("blank.json", json.dumps(case))
    for flags in ([], ["--only-promised"]):
        done = bench.kvassay("replay", "--plugin", scatter(bench), bench.root / CASE, blank, *flags)
        assert done.returncode == 2
        assert "Not tested: blank.json" in done.stdout


def test_a_promised_case_of_the_corpus_may_not_be_skipped(bench):
    done = bench.kvassay("replay", "--plugin", scatter(bench, REFUSES_TOKENS))
    assert done.returncode == 2
    assert re.search(r"Not tested: .*: the kernel does not take it: no tokens yet", done.stdout)


def test_a_gpu_can_be_required(bench):
    for command in ("fuzz", "replay"):
        done = bench.kvassay(command, "--backend", "emulator", "--require-gpu")
        assert done.returncode == 2
        assert "a GPU is required" in done.stderr


def test_a_refused_run_does_not_leave_an_earlier_summary(bench):
    bench.assert_clean(scatter(bench), time=0.1)
    assert bench.kvassay("fuzz", "--plugin", "missing.py").returncode == 2
    assert not (bench.folder / "kvassay-out/summary.json").exists()


def test_two_runs_cannot_share_a_folder_and_an_interrupted_one_does_not_pass(bench):
    arguments = ["fuzz", "--plugin", scatter(bench), "--time", "300", "--jobs", "1"]
    with subprocess.Popen(
        [sys.executable, "-m", "kvassay", *arguments],
        cwd=bench.folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as first:
        try:
            assert any("Fuzzing" in line for line in first.stderr)
            second = bench.kvassay(*arguments)
        finally:
            first.send_signal(signal.SIGTERM)
        output = first.communicate()[0]
    assert second.returncode == 2
    assert "another run of kvassay is writing there" in second.stderr
    assert first.returncode == 2
    assert "Not tested: the rest of the run: it was interrupted" in output


DOUBLE = """
import time

@kvassay.op(x=kvassay.In("n d", "float32"), y=kvassay.Out("n d", like="x"))
def double(x):
    return 2 * x

@kvassay.kernel(double, compile_time=0)
def mine({}):
    {}
"""


@pytest.mark.parametrize("body", ["y[...] = 7; return 2 * x", "y = 2 * x; return y"])
def test_a_returned_value_does_not_hide_a_result_that_was_to_be_written(bench, body):
    finding = bench.first_finding(bench.plugin(DOUBLE.format("x, y", body)))
    assert bench.reproduce(finding).returncode == 1


def test_a_kernel_that_names_no_result_may_return_it(bench):
    bench.assert_clean(bench.plugin(DOUBLE.format("**call", "return 2 * call['x']")), time=1)


@pytest.mark.slow
def test_a_hang_in_large_calls_alone_is_found(bench):
    body = "time.sleep(1000 if x.size > 2**16 else 0); return 2 * x"
    finding = bench.first_finding(
        bench.plugin(DOUBLE.format("x", body)), "--shrink-time", 0, "--timeout", 8
    )
    assert "hang" in finding["what"]


def test_a_missing_package_leaves_a_kernel_untested_and_is_no_finding(bench):
    body = "return __import__('a_package_that_is_missing') if len(x) == 2 else 2 * x"
    plugin = bench.plugin(DOUBLE.format("x", body))
    run = bench.kvassay("fuzz", "--plugin", plugin, "--time", 2, "--until-tested")
    assert run.returncode == 2
    assert "No module named 'a_package_that_is_missing'" in run.stdout


def test_the_reference_cannot_pass_in_place_of_our_kernels(bench):
    assert bench.kvassay("fuzz", "--plugin", "kvassay", "--time", 1).returncode == 2
