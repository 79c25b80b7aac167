"""The ways in which a night could pass although it should not.

A night without fuzzing ends as soon as its work is done, so its long time limit costs nothing.
"""

import json
import shlex
import shutil
import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from conftest import ROOT
from nights import BIN, QUICK, SCATTER, Team, await_line, breakdowns, statuses

PLUGIN = ROOT / "tests/plugins/scatter_with_faults.py"
EMULATOR_AS_CUDA = f'exec "{BIN}/kvassay-worker-emulator" "$@"'
REPLAY_ONLY = ["--op", SCATTER, "--skip", "properties,benchmarks,fuzzing"]


@pytest.fixture
def team(tmp_path, monkeypatch):
    monkeypatch.setenv("KVASSAY_PYTHON", sys.executable)
    shutil.copy(PLUGIN, tmp_path / "mine.py")
    return Team(tmp_path)


def replay_night(team, faults, *flags, status, plugin="mine.py", time=600, **options):
    base = ["--plugin", plugin, "--jobs", "1", "--skip", "fuzzing"]
    env = {"FAULTS": faults}
    return team.night(*flags, time=time, env=env, status=status, base=base, **options)


def write_case(team, name, tokens, requests=1, columns=2):
    """Saves a call in which the last request has all the tokens."""

    def tensor(data, dtype="int64", shape=None):
        return {"dtype": dtype, "shape": shape or [len(data)], "data": data}

    args = {
        "flat_in": tensor(tokens),
        "offsets": tensor([0] * requests + [len(tokens)]),
        "req_pool_indices": tensor(list(range(requests))),
        "pool_out": tensor([0] * (columns * requests), "int32", [requests, columns]),
    }
    path = team.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"format": "kvassay-case/1", "op": SCATTER, "args": args}))


def mute_all(team):
    for finding in team.summary()["finding_list"]:
        team.run("mute", finding["id"], "--state", "out", "--reason", "a fix is on its way")


def new_findings(summary):
    return [finding for finding in summary["finding_list"] if finding["status"] == "new"]


def test_an_open_finding_fails_every_night_and_a_muted_one_covers_only_its_fault(team):
    write_case(team, "cases/three.json", [5, 6], requests=3)
    flags = ["--corpus", "cases"]
    first = replay_night(team, "three_requests", *flags, status=1)
    assert statuses(first) == ["new"]
    (finding,) = first["finding_list"]
    assert finding["caveats"] == []
    faulty = {"FAULTS": "three_requests"}
    team.run(*shlex.split(finding["replay"])[1:], env=faulty, status=1)
    script = [sys.executable, team.folder / "out" / finding["reproducer"]]
    assert subprocess.run(script, cwd=team.folder, capture_output=True).returncode == 1

    second = replay_night(team, "three_requests", *flags, status=1)
    assert statuses(second) == ["known"]
    assert "cases/three.json" in second["finding_list"][0]["failing_files"]
    assert "reproducer" in second["finding_list"][0]
    assert ElementTree.parse(team.folder / "out/junit.xml").getroot().get("failures") == "1"
    team.run("report", "out", status=1)

    mute_all(team)
    assert replay_night(team, "three_requests", *flags, status=0)["verdict"] == "clean"
    worse = replay_night(team, "three_requests,always", *flags, status=1)
    assert new_findings(worse)
    assert set(statuses(replay_night(team, "", *flags, status=0))) == {"fixed"}


def test_a_muted_fault_at_some_lengths_does_not_cover_another_length(team):
    for length in (7, 8):
        write_case(team, f"{length}.json", [5] * length, columns=length)
    replay_night(team, "last_of_three", "--corpus", "7.json", status=1)
    mute_all(team)
    night = replay_night(team, "last_of_three,eight_tokens", "--corpus", "8.json", status=1)
    assert [each["failing_files"] for each in new_findings(night)] == [["8.json"]]


def test_a_muted_product_of_sizes_is_known_in_other_shapes(team):
    for requests, columns in [(4, 11), (14, 3), (2, 21)]:
        write_case(team, f"{requests}.json", [5], requests=requests, columns=columns)
    replay_night(team, "large_pool", "--corpus", "4.json", status=1)
    mute_all(team)
    replay_night(team, "large_pool", "--corpus", "14.json", "--corpus", "2.json", status=0)


def forget_the_cause(team):
    """Leaves the one finding as a night does that has no time to examine it."""
    path = team.folder / "out/state/history.json"
    history = json.loads(path.read_text())
    (record,) = history["findings"]
    record["is_examined"] = False
    record["needs"]["patterns"][0]["needs"] = []
    path.write_text(json.dumps(history))


def test_a_muted_finding_that_was_not_examined_hides_nothing(team):
    write_case(team, "three.json", [5, 6], requests=3)
    write_case(team, "other.json", [4242])
    replay_night(team, "three_requests", "--corpus", "three.json", status=1)
    mute_all(team)
    forget_the_cause(team)
    flags = ["--corpus", "other.json"]
    # The kernel is too slow for this night to work out the cause.
    night = replay_night(team, "three_requests,token_4242,slow", *flags, time=20, status=None)
    assert any("may hide another fault" in gap["why"] for gap in breakdowns(night))
    assert night["verdict"] != "clean"
    assert new_findings(replay_night(team, "three_requests,token_4242", *flags, status=1))


def test_a_case_that_passed_before_is_new_even_if_it_looks_like_a_muted_fault(team):
    for token in (4242, 4343):
        write_case(team, f"cases/{token}.json", [token])
    flags = ["--corpus", "cases"]
    replay_night(team, "token_4242", *flags, status=1)
    mute_all(team)
    (finding,) = new_findings(replay_night(team, "token_4242,token_4343", *flags, status=1))
    assert finding["failing_files"] == ["cases/4343.json"]
    assert not new_findings(replay_night(team, "token_4242,token_4343", *flags, status=1))


def test_a_saved_input_that_starts_to_fail_is_new_even_if_it_looks_like_a_muted_fault(team):
    write_case(team, "known.json", [4242])
    replay_night(team, "token_4242", "--corpus", "known.json", status=1)
    mute_all(team)
    # The fuzzer saves only inputs that have passed, and names them like this.
    write_case(team, f"out/state/inputs/plugin-mine-py/{SCATTER}/0123456789abcdef.json", [4343])
    (finding,) = new_findings(replay_night(team, "token_4242,token_4343", status=1))
    assert "It fails cases that passed on an earlier night." in finding["caveats"]


def test_a_regression_case_that_hangs_is_named(team):
    write_case(team, "stuck.json", [4242])
    flags = ["--corpus", "stuck.json", "--timeout"]
    night = replay_night(team, "hangs_on_4242", *flags, 1, time=90, status=1)
    (finding,) = night["finding_list"]
    assert (finding["kind"], finding["failing_files"]) == ("hang", ["stuck.json"])

    short = replay_night(team, "hangs_on_4242", *flags, 600, time=15, status=2, out="short")
    assert any("stuck.json" in gap["what"] and "may hang" in gap["why"] for gap in short["gaps"])


def test_a_night_that_cannot_finish_the_corpus_is_incomplete(team):
    night = team.night(time=1, status=2, base=["--backend", "emulator", "--jobs", 1])
    names = [gap["what"] for gap in breakdowns(night)]
    assert any(name.startswith("corpus on emulator") for name in names)
    assert "fuzzing of attention_varlen on emulator" in names
    assert "fuzzing" not in [stage["name"] for stage in night["stages"]]


def test_an_op_that_skips_most_calls_is_untested_and_every_report_says_why(team):
    base = ["--plugin", "mine.py", "--jobs", 1]
    night = team.night(time=12, env={"FAULTS": "skips"}, status=2, base=base)
    assert f"fuzzing of {SCATTER} on plugin mine.py" in [gap["what"] for gap in breakdowns(night)]
    for stage in night["stages"]:
        assert sum(stage["skips"].values()) == stage["skipped"]
    assert "no tokens yet" in team.run("report", "out", status=2)
    for name in ("summary.json", "junit.xml", "report.html", "summary.md"):
        assert "no tokens yet" in (team.folder / "out" / name).read_text()


def test_a_case_that_is_asked_for_or_used_to_pass_may_not_be_skipped(team):
    write_case(team, "named.json", [7])
    night = replay_night(team, "skips", "--corpus", "named.json", status=2, out="named")
    assert [gap["what"] for gap in breakdowns(night)] == ["named.json on plugin mine.py"]

    replay_night(team, "", status=0)
    (gap,) = breakdowns(replay_night(team, "skips", status=2))
    assert "no tokens yet" in gap["why"]
    team.run("drop", gap["part"], "--state", "out")
    replay_night(team, "skips", status=0)


def test_a_case_that_is_too_large_to_run_is_named(team):
    write_case(team, "large.json", [7] * 20_000)
    night = replay_night(team, "", "--corpus", "large.json", "--max-memory", "100KiB", status=2)
    assert "--max-memory" in {gap["what"]: gap["why"] for gap in breakdowns(night)}["large.json"]


def test_an_op_that_is_gone_keeps_nights_incomplete_until_it_is_dropped(team):
    replay_night(team, "", status=0)
    history = team.folder / "out/state/history.json"
    state = json.loads(history.read_text())
    state["expected"]["plugin mine.py/ops/verify"] = 1  # As if it had had that kernel too.
    history.write_text(json.dumps(state))
    replay_night(team, "", "--op", SCATTER, status=0)
    (gap,) = breakdowns(replay_night(team, "", status=2))
    team.run(*shlex.split(gap["why"].partition("run: ")[2])[1:])
    replay_night(team, "", status=0)
    assert "do not expect" in team.run("drop", gap["part"], "--state", "out", status=2)


def test_a_lost_gpu_keeps_nights_incomplete_until_it_is_dropped(team):
    env = team.workers(cuda=EMULATOR_AS_CUDA)
    assert team.night(time=600, env=env, base=REPLAY_ONLY)["backend"] == "cuda,emulator"
    (team.folder / "workers/kvassay-worker-cuda").unlink()
    for _ in range(2):
        night = team.night(time=600, env=env, status=2, base=REPLAY_ONLY)
        assert [gap["part"] for gap in breakdowns(night)] == ["cuda"]
    assert f"cuda/ops/{SCATTER}" in team.run("drop", "--state", "out").splitlines()
    team.run("drop", "cuda", "--state", "out")
    team.night(time=600, env=env, base=REPLAY_ONLY)


def test_a_cuda_worker_that_crashes_is_a_breakdown_even_on_the_first_night(team):
    env = team.workers(cuda="kill -SEGV $$")
    night = team.night(time=600, env=env, status=2, base=REPLAY_ONLY)
    assert [gap["what"] for gap in breakdowns(night)] == ["Anything on a GPU"]


def test_sigterm_leaves_an_incomplete_shard_that_never_merges_into_a_clean_night(team):
    flags = ["--shard", "1/1", "--time", 1000, "--out", "a", "--skip", "corpus"]
    run = team.start("nightly", *flags, *QUICK)
    await_line(run, "0 findings")
    run.send_signal(signal.SIGTERM)
    run.communicate(timeout=120)
    assert (run.returncode, team.summary("a")["verdict"]) == (2, "incomplete")
    team.run("merge", "a", "--out", "out", status=2)
    assert ElementTree.parse(team.folder / "out/junit.xml").getroot().get("errors") != "0"


def test_shards_that_divide_different_corpora_do_not_merge_into_a_clean_night(team):
    write_case(team, "named.json", [7])
    replay_night(team, "", "--shard", "1/2", status=0, out="a")
    replay_night(team, "", "--shard", "2/2", "--corpus", "named.json", status=0, out="b")
    team.run("merge", "a", "b", "--out", "out", status=2)
    assert [gap["what"] for gap in breakdowns(team.summary())] == ["part of the corpus"]


def test_a_stage_that_checks_nothing_leaves_the_night_incomplete(team):
    env = team.workers(cuda=EMULATOR_AS_CUDA, bench="exec sleep 1000")
    flags = ["--backend", "cuda", "--op", SCATTER, "--skip", "properties,fuzzing"]
    night = team.night(time=20, env=env, status=2, base=flags)
    assert any(gap["what"].startswith("benchmarks on cuda") for gap in breakdowns(night))


@pytest.mark.parametrize(
    "flags",
    [
        "--plugin gone.py",
        "--backend emulator --gpus 1",
        "--corpus nowhere",
        "--time soon",
        "--no-such-flag",
    ],
)
def test_a_refused_run_leaves_no_report_that_could_pass(team, flags):
    replay_night(team, "", "--shard", "1/1", status=0, out="a")
    team.run("merge", "a", "--out", "out")
    team.run("nightly", "--out", "a", *flags.split(), status=2)
    assert "was refused" in team.run("report", "a", status=2)
    team.run("merge", "a", "--out", "out", status=2)
    team.run("report", "out", status=2)
    assert not (team.folder / "out/junit.xml").exists()


def test_two_plug_ins_of_one_name_share_no_findings_but_a_moved_one_keeps_its_own(team):
    for name in ("a", "b"):
        (team.folder / name).mkdir()
        shutil.copy(PLUGIN, team.folder / name / "mine.py")
    first = replay_night(team, "always", plugin="a/mine.py", status=1)
    mute_all(team)
    assert "fixed" not in statuses(replay_night(team, "", plugin="b/mine.py", status=0))
    other = new_findings(replay_night(team, "always", plugin="b/mine.py", status=1))
    assert {finding["backend"] for finding in other} == {"plugin mine.py in b"}

    (team.folder / "a").rename(team.folder / "moved")
    moved = replay_night(team, "", plugin="moved/mine.py", status=1)
    fixed = {finding["id"] for finding in moved["finding_list"] if finding["status"] == "fixed"}
    assert fixed == {finding["id"] for finding in first["finding_list"]}


def test_a_huge_exception_stays_out_of_the_history(team):
    night = replay_night(team, "shouts", status=1, time=60)
    assert "RuntimeError" in night["finding_list"][0]["what"]
    for name in ("state/history.json", "summary.json"):
        assert (team.folder / "out" / name).stat().st_size < 200_000


def test_a_muted_fault_that_shows_sometimes_does_not_cover_one_that_always_shows(team):
    for token in range(150):
        write_case(team, f"cases/{token}.json", [token])
    flags = ["--corpus", "cases"]
    assert statuses(replay_night(team, "sometimes", *flags, status=1)) == ["new"]
    assert statuses(replay_night(team, "sometimes", *flags, status=1)) == ["flaky"]
    mute_all(team)
    replay_night(team, "sometimes", *flags, status=0)
    assert new_findings(replay_night(team, "sometimes,always", *flags, status=1))
    assert set(statuses(replay_night(team, "", *flags, status=0))) == {"fixed"}


def test_a_state_and_a_shard_of_the_first_release_carry_on(team):
    """The first release wrote night-2 with this plug-in. Its one finding was muted."""
    shutil.copytree(ROOT / "tests/stored/night-2", team.folder / "out")
    (stored,) = team.summary()["finding_list"]
    assert stored["muted"] in team.run("findings", "--state", "out")
    team.run("report", "out")
    team.run("merge", "out", "--out", "merged", status=1)  # That state has not muted it.

    night = replay_night(team, "three_requests", status=0)
    (finding,) = night["finding_list"]
    assert (finding["id"], finding["status"]) == (stored["id"], "known")
    assert "= 3" in finding["cause"]
    kept = [sighting | {"is_intermittent": False} for sighting in stored["history"]]
    assert finding["history"][:-1] == kept
    assert [past["number"] for past in night["trend"]] == [1, 2, 3]
    assert new_findings(replay_night(team, "three_requests,always", status=1))
