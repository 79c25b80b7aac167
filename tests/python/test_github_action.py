"""Runs the shell steps of the action for users, as action.yml does."""

import json
import os
import shutil
import subprocess
import sys

import pytest

FAULTY = """
    @kvassay.kernel("scatter_req_token_ids")
    def scatter(flat_in, offsets, req_pool_indices, pool_out):
        raise KeyError("a fault")
"""


class Runner:
    """Stands in for GitHub's runner and its cache. The workbench is the user's repository."""

    def __init__(self, bench):
        self.bench = bench
        self.folder = bench.folder / ".kvassay/runs/kernels"
        self.cache = bench.folder / "cache"
        (bench.folder / "bin").mkdir()
        command = f'#!/bin/sh\nexec "{sys.executable}" -m kvassay "$@"\n'
        (bench.folder / bench.write("bin/kvassay", command)).chmod(0o755)

    def step(self, name, event, **inputs):
        variables = {
            "PATH": f"{self.bench.folder}/bin:{os.environ['PATH']}",
            "GITHUB_EVENT_NAME": event,
            "GITHUB_SHA": "0123abc",
            "GITHUB_OUTPUT": "outputs",
            "GITHUB_STEP_SUMMARY": "page.md",
            "NAME": "kernels",
            "PLUGIN": "mine.py",
            "TIME": "15",
            "ARGUMENTS": "--skip=benchmarks\n\n  --jobs=1 \n",
            **dict.fromkeys(["MUTE", "REASON", "DROP"], ""),
        }
        return subprocess.run(
            [self.bench.root / "deploy/github/step", name],
            cwd=self.bench.folder,
            env=os.environ | variables | inputs,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, event, **inputs):
        outputs = self.bench.folder / self.bench.write("outputs", "")
        assert self.step("plan", event, **inputs).returncode == 0
        plan = dict(line.split("=") for line in outputs.read_text().splitlines())
        assert "wheel-key" not in plan
        state = self.bench.folder / plan["folder"] / "state"
        if self.cache.exists():
            shutil.copytree(self.cache, state)
        done = self.step("campaign", event, **inputs)
        if plan["is-night"] == "true" and (self.folder / "report/summary.json").exists():
            shutil.copytree(state, self.cache, dirs_exist_ok=True)
        return done

    def findings(self):
        return json.loads((self.folder / "report/summary.json").read_text())["finding_list"]


@pytest.fixture
def runner(bench):
    return Runner(bench)


def test_a_pull_request_passes_with_a_right_kernel_and_saves_no_state(runner, bench):
    done = runner.run("pull_request", PLUGIN=str(bench.root / "examples/scatter.py"))
    assert done.returncode == 0, done.stdout
    assert "0123abc" in (bench.folder / "page.md").read_text()
    assert not runner.cache.exists()


def test_nights_keep_their_findings_and_their_mutes(runner, bench):
    bench.plugin(FAULTY)
    first = runner.run("workflow_dispatch")
    assert first.returncode == 1, first.stdout
    finding = runner.findings()[0]
    assert finding["status"] == "new"

    reason = "$(touch ran) `touch ran` \"; touch ran; '"
    runner.run("workflow_dispatch", MUTE=finding["id"], REASON=reason)
    (again,) = (each for each in runner.findings() if each["id"] == finding["id"])
    assert (again["status"], again["muted"]) == ("known", reason)
    assert json.dumps(reason) in (runner.cache / "history.json").read_text()
    assert not (bench.folder / "ran").exists()


def test_a_scheduled_night_that_has_lost_its_state_fails(runner):
    done = runner.run("schedule")
    assert done.returncode == 2
    assert "no state of an earlier night" in done.stdout


@pytest.mark.parametrize("name", ["", "../..", "a\nis-night=true"])
def test_a_name_that_is_no_plain_word_is_refused(runner, name):
    done = runner.step("plan", "pull_request", NAME=name)
    assert done.returncode == 2
    assert "The input 'name'" in done.stdout
