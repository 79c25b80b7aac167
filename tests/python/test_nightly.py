import json
import shlex
import signal

import pytest
from nights import PLANTED_BUG, QUICK, SCATTER, Team, await_line, breakdowns, statuses


@pytest.fixture
def team(tmp_path):
    return Team(tmp_path)


@pytest.mark.slow
def test_a_planted_bug_reads_as_clean_new_and_fixed(team):
    first = team.night(time=10)
    assert (first["verdict"], first["findings"]) == ("clean", 0)
    assert first["rules_fired"] == first["rules_total"] > 0
    assert first["ops"][SCATTER]["saved_inputs"] > 0

    second = team.night("--skip", "corpus,fuzzing", time=200, env=PLANTED_BUG, status=1)
    assert statuses(second) == ["new"]
    finding = second["finding_list"][0]
    assert "past the end of flat_in" in finding["what"]
    replay = shlex.split(finding["replay"])[1:]
    assert "1 failed" in team.run(*replay, env=PLANTED_BUG, status=1)
    assert finding["id"] in team.run("findings", "--state", "out")

    team.run("promote", finding["id"][:-3], "--state", "out", "--name", "overrun")
    assert (team.folder / "corpus" / SCATTER / "overrun.json").exists()
    team.run("replay", "--backend", "emulator", "corpus", env=PLANTED_BUG, status=1)

    third = team.night("--skip", "fuzzing", "--corpus", "corpus", time=200)
    assert statuses(third) == ["fixed"]
    assert [night["verdict"] for night in third["trend"]] == ["clean", "failed", "clean"]
    # Of a night that is not short of time, as no stage of it is then cut off.
    scatter, other = (third["coverage"][f"optimized/canary/{op}.cu"] for op in (SCATTER, "write"))
    assert len(scatter["missed"]) < scatter["lines"] / 4
    assert len(other["missed"]) == other["lines"]

    team.run("mute", finding["id"], "--state", "out", "--reason", "a fix is on its way")
    muted = team.night("--skip", "corpus,fuzzing", time=200, env=PLANTED_BUG)
    assert statuses(muted) == ["back again"]
    assert "a fix is on its way" in (team.folder / "out/report.html").read_text()


def test_ctrl_c_ends_with_a_report_and_a_second_run_is_kept_out(team):
    run = team.start("nightly", "--time", 1000, "--out", "out", *QUICK)
    await_line(run, "0 findings")
    assert "another run" in team.run("nightly", "--out", "out", *QUICK, status=2)
    run.stderr.close()  # As when it ends `tee` too.
    run.send_signal(signal.SIGINT)
    assert "interrupted" in run.communicate(timeout=30)[0].splitlines()[-1]
    summary = team.summary()
    assert summary["interrupted"]
    assert summary["ops"][SCATTER]["valid"] > 0
    assert summary["ops"][SCATTER]["saved_inputs"] > 0

    page = team.folder / "out/report.html"
    written = page.read_text()
    page.unlink()
    team.run("report", "out", status=2)
    assert page.read_text() == written


@pytest.mark.slow
def test_merge_names_a_missing_shard_and_is_idempotent(team):
    team.night("--shard", "1/2", time=8, out="a")
    team.night("--shard", "2/2", "--skip", "fuzzing", time=200, out="b", env=PLANTED_BUG, status=1)
    assert "0 nights" in team.run("findings", "--state", "b")

    team.run("merge", "a", "lost", "--out", "out", status=2)
    assert [gap["what"] for gap in breakdowns(team.summary())] == ["shard 2 of 2"]
    assert team.files("out/state/inputs")

    team.run("merge", "a", "b", "--out", "out", status=1)
    whole = team.summary()
    assert (whole["number"], statuses(whole), breakdowns(whole)) == (1, ["new"], [])
    assert whole["execs"] == team.summary("a")["execs"] + team.summary("b")["execs"]
    before = team.files("out")
    team.run("merge", "b", "a", "a", "--out", "out", status=1)
    assert team.files("out") == before
    assert "overwrite" in team.run("merge", "a", "b", "--out", "a", status=2)

    team.night("--shard", "1/2", "--skip", "fuzzing", time=200, out="a")
    team.run("merge", "a", "b", "--out", "out", status=1)  # The finding of night 1 is still open.
    assert "b is left over from night 1" in breakdowns(team.summary())[0]["why"]
    assert team.summary()["number"] == 2


def test_merge_removes_only_the_pending_cases_that_a_shard_has_seen(team):
    shard = ("--shard", "1/1", "--skip", "fuzzing", "--state", "state")
    team.night(*shard, time=200, out="a", env=PLANTED_BUG, status=1)
    found, *_ = team.files("state/pending")
    unseen = found.with_name("0123456789abcdef.json")
    unseen.write_bytes(found.read_bytes())
    team.run("merge", "a", "--out", "out", "--state", "state", status=1)
    assert list(team.files("state/pending")) == [unseen]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "is damaged"), ("[" * 100_000, "is damaged"), ('{"format": "kvassay-state/9"}', "later")],
    ids=["empty", "deep", "later"],
)
def test_a_state_that_cannot_be_read_is_left_alone(team, text, cause):
    (team.folder / "state").mkdir()
    (team.folder / "state/history.json").write_text(text)
    assert cause in team.run("nightly", "--out", "out", "--state", "state", *QUICK, status=2)
    assert (team.folder / "state/history.json").read_text() == text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("nightly --out o --shard 0/2", "I from 1 to N"),
        ("nightly --out o --shard 3/2", "I from 1 to N"),
        ("nightly --out o --shard 1", "I from 1 to N"),
        ("nightly --out o --skip lunch", "lunch"),
        ("nightly --out o --corpus nowhere", "nowhere"),
        ("nightly --out o --backend emulator --state mine", "no state folder"),
        ("nightly --out o --backend emulator --state o/", "two folders"),
        ("merge nowhere --out o", "every shard is missing"),
        ("report mine", "summary.json"),
        ("findings --state mine", "no state folder"),
        ("mute x --state mine", "needs a --reason"),
    ],
)
def test_wrong_usage_is_named(team, arguments, cause):
    (team.folder / "mine").mkdir()
    (team.folder / "mine/notes.json").write_text(json.dumps({}))
    assert cause in team.run(*arguments.split(), status=2)
