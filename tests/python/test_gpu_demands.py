"""What must fail, and not skip or fall back, when it is told to need a GPU and has none."""

import os
import subprocess
from pathlib import Path

import pytest

PROGRAMS = Path(os.environ["KVASSAY_BUILD_DIR"]) / "bin"
NO_GPU = os.environ | {"CUDA_VISIBLE_DEVICES": ""}

# Runs a job at once, as the only task of its array, and logs to where Slurm would.
SBATCH = """\
#!/usr/bin/env bash
while [[ $1 == -* ]]; do
  case $1 in
    --output=*) log=${1#*=} ;;
    --wait) waits=true ;;
  esac
  shift
done
echo 7
SLURM_ARRAY_TASK_ID=1 SLURM_CPUS_PER_TASK=1 bash "$@" >"${log/\\%a/1}" 2>&1 ||
  { status=$? && [[ -z $waits ]] || exit $status; }
"""


@pytest.mark.parametrize(
    ("program", "test"),
    [
        ("kvassay-test-cli", "CInterface.KeepsTheContractOnAGpu"),
        ("kvassay-test-device-cuda", "Capturer.RefusesWrongSizesAndCalls"),
    ],
)
@pytest.mark.parametrize(("demand", "status"), [("", 0), ("0", 0), ("1", 1)])
def test_our_gpu_tests_skip_unless_a_gpu_is_required(program, test, demand, status):
    if program.endswith("cuda") and not (PROGRAMS / program).exists():
        pytest.skip("this build has no CUDA")
    done = subprocess.run(
        [PROGRAMS / program, f"--gtest_filter={test}"],
        env=NO_GPU | {"KVASSAY_REQUIRE_GPU": demand},
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stdout
    assert ("KVASSAY_REQUIRE_GPU is set" if status else "[  SKIPPED ] 1 test") in done.stdout


def test_a_slurm_night_that_asks_for_gpus_and_gets_none_is_no_pass(bench):
    sbatch = bench.folder / bench.write("sbatch", SBATCH)
    sbatch.chmod(0o755)
    options = ["--shards", "1", "--time", "20", "--gpus", "1", "--wait"]
    flags = ["--op", "scatter_req_token_ids", "--skip", "benchmarks,properties"]
    done = subprocess.run(
        [bench.root / "deploy/slurm/submit", *options, bench.folder / "shared", *flags],
        env=NO_GPU
        | {"PATH": f"{bench.folder}:{os.environ['PATH']}", "KVASSAY": str(PROGRAMS / "kvassay")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2, done.stdout + done.stderr
    assert "--gpus asks for" in (bench.folder / "shared/latest/shard-1.log").read_text()
