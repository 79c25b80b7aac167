"""The installed Slurm scripts, on a real Slurm if this machine has one."""

import json

import pytest
import slurm_cluster
from installations import BUILD, install, run

pytestmark = pytest.mark.skipif(
    not slurm_cluster.can_start(), reason="needs root, slurmctld, slurmd, munge and iproute2"
)

SHORT = ("--backend", "emulator", "--op", "scatter_req_token_ids", "--skip", "benchmarks")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with slurm_cluster.Cluster(tmp_path_factory.mktemp("slurm")) as started:
        yield started


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    return install(BUILD, tmp_path_factory.mktemp("installed")) / "share/kvassay/slurm/submit"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "100%j of nights"


@pytest.fixture
def submit(cluster, script, folder):
    def call(*options, status=0):
        command = [*cluster.login, script, "--cpus", 1, *options, folder.name, *SHORT]
        return run(*command, cwd=folder.parent, status=status, timeout=300)

    return call


def summary(folder):
    slurm_cluster.wait_until((folder / "latest").exists, seconds=120)
    return json.loads((folder / "latest/summary.json").read_text())


def test_each_night_is_merged_into_the_state(submit, folder):
    for _ in range(2):
        printed = submit("--shards", 2, "--time", 20, "--wait")
        assert summary(folder)["verdict"] == "clean"
        assert (folder / "latest/summary.md").read_text() in printed
    assert len(list(folder.glob("nights/*/report.html"))) == 2
    assert len(list(folder.glob("nights/*/shard-?.log"))) == 4


def test_a_shard_that_never_ran_is_named(cluster, submit, folder):
    # The node has room for two.
    job = submit("--shards", 3, "--time", 20, "--mail", "team").split()[4].rstrip(".")
    cluster.ask("scancel", f"{job}_3")
    assert summary(folder)["verdict"] == "incomplete"
    assert "shard 3" in (folder / "latest/summary.md").read_text().lower()
    slurm_cluster.wait_until(cluster.mailbox.exists)
    assert "kvassay-merge Failed" in cluster.mailbox.read_text()


def test_a_cancelled_shard_reports_what_it_had_and_blames_no_kernel(cluster, submit, folder):
    job = submit("--shards", 1, "--time", 600).split()[4].rstrip(".")
    slurm_cluster.wait_until(lambda: cluster.ask("squeue", "-h", "-j", job, "-o", "%M") > "0:14")
    cluster.ask("scancel", job)
    assert summary(folder)["verdict"] == "incomplete"
    assert (folder / "latest/shard-1/report.html").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--shards", 0), "a whole number from 1"),
        (("--time", "1h"), "a whole number from 1"),
        (("--nodes", 2), "no option --nodes"),
        (("--gpus", 1), "Invalid generic resource"),
    ],
)
def test_a_refused_night_leaves_nothing(cluster, submit, folder, options, message):
    assert message in submit(*options, status=2)
    assert not list(folder.glob("nights/*"))
    assert not cluster.ask("squeue", "--noheader", "--states=pending")
